"""Retrieving studies from a PACS in the background, and adding each series to the project as it arrives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from wormtrail.app.controllers.studies import StudyController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.messages import Message
from wormtrail.core.text import format_count

if TYPE_CHECKING:
    from wormtrail.core.io.pacs.servers import PacsLogin, PacsServer
    from wormtrail.core.io.scan import ScanResult
    from wormtrail.core.workflows.pacs import RetrievalRequest

_MAX_LISTED_ERRORS = 3


class PacsController(QObject):
    """Runs the retrieval, which outlives the search dialog."""

    interruption_changed = Signal()

    def __init__(self, session: Session, studies: StudyController) -> None:
        super().__init__(session.document)
        self._session, self._studies = session, studies
        self._requests: list[RetrievalRequest] = []
        self._has_selected_series = False
        self.interruption = Message()
        """The reason that the latest retrieval is incomplete, or empty."""
        self.entered_logins: dict[PacsServer, PacsLogin] = {}
        """The logins whose secrets the user has entered. They stay in memory until the window closes."""
        self.worker = Worker(self)
        self.worker.failed.connect(self._set_interruption)
        self.worker.cancelled.connect(self._handle_cancellation)
        session.document.replaced.connect(self.worker.cancel)

    def retrieve_studies(self, requests: Sequence[RetrievalRequest]) -> None:
        """Retrieve `requests` after any that are running. Select the first series if none are."""
        self._studies.about_to_open.emit()
        if not self.worker.is_busy:
            self._requests, self._has_selected_series = [], False
        self._requests = [*self._requests, *requests]
        self.resume_retrieval()

    def resume_retrieval(self) -> None:
        """Repeat the latest retrieval, which transfers only what is missing."""
        self._set_interruption(Message())
        self.worker.start(
            partial(_retrieve_and_scan, self._requests), self._finish_retrieval, self._add_series
        )

    def _add_series(self, scan_result: ScanResult) -> None:
        self._studies.add_series(scan_result, select=not self._has_selected_series)
        self._has_selected_series |= bool(scan_result.series)

    def _finish_retrieval(self, result: tuple[int, list[Message]]) -> None:
        series_count, errors = result
        self._session.notifier.show_status(t"Retrieved {format_count(series_count, 'series')}.")
        if (other_count := len(errors) - _MAX_LISTED_ERRORS) > 0:
            errors = [*errors[:_MAX_LISTED_ERRORS], Message(t"Further errors: {other_count:,}.")]
        self._set_interruption(Message.join(" ", errors))

    def _handle_cancellation(self) -> None:
        if not self.worker.is_busy:
            self._set_interruption(Message("The retrieval was cancelled. Incomplete series are not opened."))

    def _set_interruption(self, message: Message) -> None:
        self.interruption = message
        self.interruption_changed.emit()


def _retrieve_and_scan(requests: Sequence[RetrievalRequest], task: TaskThread) -> tuple[int, list[Message]]:
    """Send a `ScanResult` for each complete group of series. Return their series count, and the errors."""
    # Slow to import.
    from wormtrail.core.io.scan import ScanResult, scan
    from wormtrail.core.workflows.pacs import get_study_store, iter_retrievals

    series_count, errors = 0, list[Message]()
    previous = ScanResult((), (), ())
    for group in iter_retrievals(requests, get_study_store(), task.report_progress, task.raise_if_cancelled):
        series_count += len(group.directories)
        errors += group.errors
        result = scan(group.directories)
        if result.series or result.unreadable_files or result.outline_files:
            # Each result replaces the previous one's banner, so these lists accumulate.
            previous = replace(
                result,
                unreadable_files=previous.unreadable_files + result.unreadable_files,
                outline_files=previous.outline_files + result.outline_files,
            )
            task.send_item(previous)
    return series_count, errors
