"""Running the cyclic garbage collector on the GUI thread only, with full collections deferred until idle."""

import ctypes
import gc
import sys
from collections.abc import Callable

from PySide6.QtCore import QElapsedTimer, QObject, QTimer
from PySide6.QtGui import QCursor

_POLL_INTERVAL_MS = 50
_IDLE_DELAY_MS = 3000
# The `mallopt` parameter. By default glibc gives each thread an arena that retains tens of freed megabytes.
_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


class GarbageCollector(QObject):
    """Replaces automatic collection, which runs in any thread and would destroy Qt objects in a worker.

    Generations 0 and 1 are collected when the interpreter's own allocation threshold is exceeded. The cost of
    a full collection grows with the project, so it waits until the user is inactive and `is_idle()` is true.
    """

    def __init__(self, parent: QObject, is_idle: Callable[[], bool]) -> None:
        super().__init__(parent)
        gc.disable()
        if _GLIBC:
            _GLIBC.mallopt(_M_ARENA_MAX, 1)
        self._is_idle = is_idle
        self._is_full_collection_due = False
        self._inactivity_timer = QElapsedTimer()
        self.record_activity()
        poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        poll_timer.timeout.connect(self._collect_if_due)
        poll_timer.start()

    def record_activity(self) -> None:
        """Postpone the next full collection by `_IDLE_DELAY_MS`."""
        self._cursor_position = QCursor.pos()
        self._inactivity_timer.start()

    def _collect_if_due(self) -> None:
        if gc.get_count()[0] > gc.get_threshold()[0]:
            # This promotes the survivors to generation 2, which only a full collection examines.
            gc.collect(1)
            self._is_full_collection_due = True
        elif self._is_full_collection_due and self._inactivity_timer.hasExpired(_IDLE_DELAY_MS):
            if QCursor.pos() == self._cursor_position and self._is_idle():
                run_full_collection()
                self._is_full_collection_due = False
            self.record_activity()


def run_full_collection() -> None:
    """Collect all generations and, with glibc, return the freed memory to the operating system."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
