"""Handling uncaught exceptions."""

import logging
import platform
from importlib.metadata import version
from types import TracebackType

from PySide6.QtCore import QObject, Qt, Signal

from wormtrail.core.errors import WormtrailError
from wormtrail.core.logs import format_traceback
from wormtrail.core.messages import Message

_logger = logging.getLogger(__name__)


class CrashHandler(QObject):
    """Install `handle_exception` as `sys.excepthook`. The application continues after the exception."""

    error_reported = Signal(Message)
    """The message of a `WormtrailError`, or a notice that an earlier crash has recurred."""
    crashed = Signal(str)
    """A report with no patient identity. Emitted once per distinct traceback."""
    _traceback_received = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._reported_tracebacks: set[str] = set()
        # Queued, because the exception may be raised in another thread or during a paint event.
        self._traceback_received.connect(self._report_crash, Qt.ConnectionType.QueuedConnection)

    def handle_exception(
        self, _error_type: type[BaseException], error: BaseException, _traceback: TracebackType | None
    ) -> None:
        if isinstance(error, WormtrailError):
            self.error_reported.emit(error.message)
        else:
            self._traceback_received.emit(format_traceback(error))

    def _report_crash(self, traceback_text: str) -> None:
        # An exception in a paint event recurs on every frame, and would keep reopening the dialog.
        if traceback_text in self._reported_tracebacks:
            self.error_reported.emit(Message("The last action failed again. Your work is saved."))
            return
        self._reported_tracebacks.add(traceback_text)
        environment = (
            f"Wormtrail {version('wormtrail')}, Python {platform.python_version()}, {platform.system()}"
        )
        report = f"{environment}\n{traceback_text}"
        _logger.error("Uncaught exception in %s", report)
        self.crashed.emit(report)
