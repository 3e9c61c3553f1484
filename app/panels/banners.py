"""The banners above the image: save errors, recovery, scan results and errors in the current study."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.projects import format_project_title
from wormtrail.app.controllers.studies import StudyController
from wormtrail.app.dialogs.import_launcher import open_import_dialog
from wormtrail.app.dialogs.projects import ProjectPrompts
from wormtrail.app.dialogs.studies import StudyPrompts
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.layouts import create_column
from wormtrail.app.widgets.modal_dialogs import create_message_box
from wormtrail.app.widgets.notifications import Banner
from wormtrail.core.project.cases import StudyChangedError, StudyMissingError
from wormtrail.core.project.user_data import find_recoverable_projects
from wormtrail.core.text import format_count

if TYPE_CHECKING:
    from wormtrail.core.io.scan import ScanResult

_MAX_LISTED_FILES = 8


class BannerArea(QWidget):
    def __init__(
        self,
        session: Session,
        studies: StudyController,
        project_prompts: ProjectPrompts,
        study_prompts: StudyPrompts,
    ) -> None:
        super().__init__()
        self._session, self._studies = session, studies
        self._project_prompts, self._study_prompts = project_prompts, study_prompts
        self.save_error_banner = Banner(closable=False)
        self.recovery_banner, self.scan_banner, self.study_banner = Banner(), Banner(), Banner()
        self._study_notice: tuple[str | None, str] = (None, "")
        """The case id and the text that `study_banner` last showed."""
        self._scan_result: ScanResult | None = None
        layout = create_column(
            self.save_error_banner, self.recovery_banner, self.scan_banner, self.study_banner
        )
        layout.setSpacing(0)
        self.setLayout(layout)
        studies.scanned.connect(self._show_scan_result)
        session.document.changed.connect(self._update_save_error)
        session.document.replaced.connect(self._reset_banners)
        session.selection.image_changed.connect(self._update_study_notice)
        session.redactor.changed.connect(self._reformat_messages)

    def offer_recovery(self) -> None:
        """Offer to open or delete an autosaved project, if there is one."""
        path = next(iter(find_recoverable_projects()), None)
        if path is None:
            self.recovery_banner.hide()
            return
        self.recovery_banner.show_message(
            f"{format_project_title(path)} can be recovered.",
            {
                "Open it": partial(self._project_prompts.open_project, path),
                "Delete it": partial(self._delete_autosaved_project, path),
            },
        )

    def _delete_autosaved_project(self, path: Path) -> None:
        if self._project_prompts.delete_autosaved_project(path):
            self.offer_recovery()

    def _reset_banners(self) -> None:
        self.recovery_banner.hide()
        self.scan_banner.hide()
        self._update_save_error()

    def _reformat_messages(self) -> None:
        self._update_save_error()
        if self._scan_result and self.scan_banner.isVisible():
            self._show_scan_result(self._scan_result)

    def _update_save_error(self) -> None:
        project = self._session.project
        error_text = self._session.redactor.format_message(project.save_error)
        if error_text or self.save_error_banner.isVisible():
            self.save_error_banner.show_message(
                f"Your latest changes are not saved. {error_text}" if error_text else "",
                {"Try again": project.save, "Save as…": self._project_prompts.save_project_as},
            )

    def _update_study_notice(self) -> None:
        selection = self._session.selection
        text = ""
        buttons: dict[str, Callable[[], object]] = {}
        if loaded_image := selection.loaded_image:
            text = " ".join(loaded_image.series.notes)
            if isinstance(loaded_image.error, StudyMissingError | StudyChangedError):
                text = "This study's files have been moved or deleted."
                buttons["Relink…"] = self._study_prompts.choose_relink_directory
            if isinstance(loaded_image.error, StudyChangedError):
                text = "This study has changed since it was outlined."
                buttons["Use the changed images"] = partial(
                    self._studies.accept_changed_images, loaded_image.place.case
                )
        # A dismissed notice stays hidden while the user scrolls through the series.
        if (notice := (selection.case_id, text)) != self._study_notice:
            self._study_notice = notice
            self.study_banner.show_message(text, buttons)

    def _show_scan_result(self, scan_result: ScanResult) -> None:
        self._scan_result = scan_result
        sentences, buttons = [], {}
        unreadable_files = scan_result.unreadable_files
        if len(unreadable_files) == 1 and not self._session.redactor.is_enabled:
            sentences.append(str(unreadable_files[0]))
        elif unreadable_files:
            sentences.append(f"{format_count(len(unreadable_files), 'file')} could not be read.")
            buttons["Show details"] = partial(self._show_unreadable_files, scan_result)
        if scan_result.outline_files:
            sentences.append(f"There are outlines in {format_count(len(scan_result.outline_files), 'file')}.")
            buttons["Import them…"] = partial(self._import_outlines, scan_result)
        self.scan_banner.show_message(" ".join(sentences), buttons)

    def _show_unreadable_files(self, scan_result: ScanResult) -> None:
        redactor, summaries = self._session.redactor, []
        for number, file in enumerate(scan_result.unreadable_files, 1):
            name = f"File {number}" if redactor.is_enabled else file.path.name
            summaries.append(f"{name}: {redactor.format_message(file.reason)}")
        details = summaries if redactor.is_enabled else map(str, scan_result.unreadable_files)
        message_box = create_message_box(self, "Unreadable files", "\n\n".join(summaries[:_MAX_LISTED_FILES]))
        message_box.setDetailedText("\n".join(details))
        message_box.exec()

    def _import_outlines(self, scan_result: ScanResult) -> None:
        self.scan_banner.hide()
        paths = list(dict.fromkeys(file.path for file in scan_result.outline_files))
        open_import_dialog(self._session, self, paths)
