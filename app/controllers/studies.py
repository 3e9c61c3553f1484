"""Adding studies to the project, and relinking those that have moved."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.project.project import Project
from wormtrail.core.text import format_count

if TYPE_CHECKING:
    from wormtrail.core.io.scan import ScanResult


class StudyController(QObject):
    """Scans files in the background, and then updates the project's cases."""

    about_to_open = Signal()
    scanned = Signal(object)
    """The `ScanResult` with only its unreadable files and outline files; `series` is empty."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self._session = session
        self._scanned_paths: list[Path] = []
        self.worker = Worker(self)
        self.worker.failed.connect(session.notifier.show_warning)
        session.document.replaced.connect(self.worker.cancel)

    def open_studies(self, paths: Sequence[Path]) -> None:
        """Add the series in `paths`, and select the first. A running scan restarts with all paths."""
        self.about_to_open.emit()
        self._scanned_paths = [*self._scanned_paths, *paths] if self.worker.is_busy else list(paths)
        self.worker.start(partial(_scan_paths, self._scanned_paths), self.add_series)

    def relink_studies(self, directory: Path) -> None:
        """Search `directory` for the project's missing series."""
        self._scanned_paths = []
        self.worker.start(partial(_scan_paths, [directory]), self._relink_series)

    def accept_changed_images(self, case_id: str) -> None:
        """Adopt the case's modified files, which marks its outlines for review."""
        self._session.document.apply_edit(
            "Use the changed images", lambda working_copy: working_copy.cases.accept_changed_images(case_id)
        )

    def add_series(self, scan_result: ScanResult, *, select: bool = True) -> None:
        """Add the series of `scan_result` to the project. Show the first if `select` is true."""
        session = self._session
        if scan_result.series:
            # Not undoable, so that repeated Undo cannot close the study.
            case_ids = session.document.apply_edit(
                "Add studies", lambda working_copy: working_copy.cases.add(scan_result.series), undoable=False
            )
            if select:
                session.navigator.open_case(case_ids[0])
            session.notifier.show_status(t"Opened {format_count(len(set(case_ids)), 'series')}.")
        elif not scan_result.unreadable_files and not scan_result.outline_files:
            session.notifier.show_warning(
                "No images were found. Wormtrail opens DICOM, NIfTI, NRRD, MetaImage, PNG, TIFF and JPEG."
            )
        self.scanned.emit(replace(scan_result, series=()))

    def _relink_series(self, scan_result: ScanResult) -> None:
        notifier, loaded_image = self._session.notifier, self._session.selection.loaded_image

        def relink_cases(working_copy: Project) -> tuple[int, int]:
            cases = working_copy.cases
            missing_ids = {case.id for case in cases.list_all() if cases.is_missing(case.id)}
            if loaded_image and loaded_image.error:
                missing_ids.add(loaded_image.place.case)
            return len(missing_ids), len(cases.relink(scan_result.series, sorted(missing_ids)))

        missing_count, relinked_count = self._session.document.apply_edit("Relink studies", relink_cases)
        notifier.clear_warning()
        if not missing_count:
            notifier.show_status("No study is missing.")
        elif relinked_count < missing_count:
            notifier.show_warning(
                t"The selected directory contains {relinked_count} of the {missing_count} missing series."
            )
        else:
            notifier.show_status(t"Relinked {format_count(relinked_count, 'series')}.")


def _scan_paths(paths: Sequence[Path], task: TaskThread) -> ScanResult:
    from wormtrail.core.io.scan import scan  # Slow to import.

    return scan(paths, task.report_progress)
