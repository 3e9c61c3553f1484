"""The thread that runs one task, and the registry of all such threads."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import override

from PySide6.QtCore import QDeadlineTimer, QThread, Signal

from wormtrail.core.progress import Cancelled

POLL_INTERVAL_MS = 50

# Qt aborts if a running QThread is destroyed, so each is referenced here until it finishes.
_running_threads: set[TaskThread] = set()


class ProgressToken:
    """A task's latest progress and its cancellation flag.

    The GUI thread polls `progress`, because one signal per report would flood the event queue.
    """

    is_cancelled = False
    progress: tuple[float, str] | None = None

    def report_progress(self, fraction: float, activity: str) -> None:
        """Record the progress, as a `ProgressCallback`. Raise `Cancelled` if the task is cancelled."""
        self.raise_if_cancelled()
        self.progress = fraction, activity

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise Cancelled


@dataclass(frozen=True)
class TaskOutcome:
    """The return value of a task's function, or the exception that it raised."""

    result: object = None
    error: Exception | None = None


class TaskThread(QThread, ProgressToken):
    """Runs `function(self)`, which must neither access a widget nor modify the open project."""

    item_sent = Signal(int, object)
    """`request_id`, and a partial result or the final `TaskOutcome`."""

    def __init__(self, request_id: int, function: Callable[[TaskThread], object]) -> None:
        super().__init__()
        self.request_id = request_id
        self.item_handled = threading.Event()
        self._function = function

    def register_and_start(self) -> None:
        _release_finished_threads()
        _running_threads.add(self)
        self.start()

    def send_item(self, item: object) -> None:
        """Pass a partial result to the worker's `on_item` callback."""
        self.raise_if_cancelled()
        self.item_sent.emit(self.request_id, item)

    def send_item_and_wait(self, item: object) -> None:
        """Send `item` and block until `on_item` returns, so that user input is processed between items."""
        self.item_handled.clear()
        self.send_item(item)
        while not self.item_handled.wait(POLL_INTERVAL_MS / 1000):
            self.raise_if_cancelled()

    @override
    def run(self) -> None:
        try:
            outcome = TaskOutcome(result=self._function(self))
        except Exception as error:
            outcome = TaskOutcome(error=error)
        self.item_sent.emit(self.request_id, outcome)


def is_any_task_running() -> bool:
    _release_finished_threads()
    return bool(_running_threads)


def cancel_all_tasks(timeout_ms: int | None = None) -> bool:
    """Cancel all tasks. Return True if every thread finishes within `timeout_ms`."""
    for thread in _running_threads:
        thread.is_cancelled = True
    deadline = QDeadlineTimer(-1 if timeout_ms is None else timeout_ms)
    _running_threads.difference_update([thread for thread in _running_threads if thread.wait(deadline)])
    return not _running_threads


def _release_finished_threads() -> None:
    _running_threads.difference_update(
        [thread for thread in _running_threads if thread.isFinished() and thread.wait()]
    )
