"""The page that replaces the viewer until a study is open."""

from collections.abc import Callable
from pathlib import Path
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication, QFrame, QWidget

from wormtrail.app.dialogs.projects import ProjectPrompts
from wormtrail.app.dialogs.studies import StudyPrompts
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.widgets.factories import create_button, create_label
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.project.user_data import load_recent_projects

_MAX_RECENT_PROJECTS = 4


class WelcomePage(QFrame):
    def __init__(
        self,
        redactor: Redactor,
        project_prompts: ProjectPrompts,
        study_prompts: StudyPrompts,
        open_sample: Callable[[], None],
    ) -> None:
        super().__init__()
        self._project_prompts = project_prompts
        self.setProperty("role", "well")
        logo = create_label()
        logo.setPixmap(QApplication.windowIcon().pixmap(84, 84))
        labels = (
            logo,
            create_label("Drop a study here", "title"),
            create_label(
                "DICOM files, folders and ZIP archives, NIfTI, NRRD, MetaImage, PNG, TIFF or JPEG", "muted"
            ),
        )
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = create_row(
            None,
            create_button(
                "Open a folder…", study_prompts.choose_directory, "folder-open-outline", primary=True
            ),
            create_button("Open files…", study_prompts.choose_files, "file-outline"),
            create_button("Try the sample", open_sample, "school-outline"),
            None,
        )
        buttons.setContentsMargins(0, 14, 0, 14)
        self._recent_list = QWidget()
        self._recent_row = create_row(None, self._recent_list, None)
        self.setLayout(create_column(None, *labels, buttons, self._recent_row, None, margin=12))
        redactor.changed.connect(self._update_recent_projects)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._update_recent_projects()

    def _update_recent_projects(self) -> None:
        paths = load_recent_projects()[:_MAX_RECENT_PROJECTS]
        links = create_column(*(self._create_link(path, number) for number, path in enumerate(paths, 1)))
        links.setSpacing(0)
        previous_list, self._recent_list = self._recent_list, QWidget()
        self._recent_list.setLayout(links)
        self._recent_row.replaceWidget(previous_list, self._recent_list)
        previous_list.hide()
        previous_list.deleteLater()

    def _create_link(self, path: Path, number: int) -> QWidget:
        title, tooltip = self._project_prompts.format_recent_project(path, number)
        link = create_button(title, lambda: self._project_prompts.open_project(path), "history")
        link.setProperty("role", "link")
        link.setToolTip(tooltip)
        return link
