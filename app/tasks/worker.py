"""A worker that runs one task at a time, and delivers its outcome on the GUI thread."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from wormtrail.app.tasks.thread import POLL_INTERVAL_MS, TaskOutcome, TaskThread
from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import Message
from wormtrail.core.progress import Cancelled

_logger = logging.getLogger(__name__)
_suspension_count = 0


@dataclass(frozen=True)
class _Request:
    thread: TaskThread
    on_success: Callable[[Any], object] | None
    on_item: Callable[[Any], object] | None


class Worker(QObject):
    """Runs the latest task only: `start` cancels the previous one and discards its pending results.

    Every task ends with exactly one of `succeeded`, `failed` and `cancelled`. Signals and callbacks run on
    the GUI thread. An exception other than `WormtrailError`, from the task or from `on_success`, is a
    programming error: it is raised after `failed`, for the application's exception hook.
    """

    succeeded = Signal(object)
    """The task's result, after `on_success` has returned."""
    failed = Signal(Message)
    cancelled = Signal()
    progressed = Signal(float, str)
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._request_id = 0
        self._request: _Request | None = None
        self._pending_items: deque[object] = deque()
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._poll_task)

    @property
    def is_busy(self) -> bool:
        return self._request is not None

    def start[Result](
        self,
        function: Callable[[TaskThread], Result],
        on_success: Callable[[Result], object] | None = None,
        on_item: Callable[[Any], object] | None = None,
    ) -> None:
        """Run `function` in a new thread. `on_item` receives what it passes to `TaskThread.send_item`."""
        was_busy = self._release_request()
        thread = TaskThread(self._request_id, function)
        thread.item_sent.connect(self._receive_item, Qt.ConnectionType.QueuedConnection)
        self._request = _Request(thread, on_success, on_item)
        thread.register_and_start()
        self._poll_timer.start()
        if was_busy:
            self.cancelled.emit()
        else:
            self.busy_changed.emit(True)

    def cancel(self) -> None:
        if self._release_request():
            self.busy_changed.emit(False)
            self.cancelled.emit()

    def _release_request(self) -> bool:
        """Detach from the current task and request its cancellation. Return whether a task was running."""
        request, self._request = self._request, None
        self._request_id += 1
        self._pending_items.clear()
        self._poll_timer.stop()
        if request:
            request.thread.is_cancelled = True
        return request is not None

    def _poll_task(self) -> None:
        if self._request and (progress := self._request.thread.progress):
            self.progressed.emit(*progress)
        self._deliver_items()

    def _receive_item(self, request_id: int, item: object) -> None:
        if request_id == self._request_id:
            self._pending_items.append(item)
            self._deliver_items()

    def _deliver_items(self) -> None:
        while self._pending_items and (request := self._request) and not is_delivery_suspended():
            item = self._pending_items.popleft()
            if isinstance(item, TaskOutcome):
                self._finish_request(request, item)
            elif request.on_item:
                try:
                    request.on_item(item)
                finally:
                    request.thread.item_handled.set()

    def _finish_request(self, request: _Request, outcome: TaskOutcome) -> None:
        self._release_request()
        self.busy_changed.emit(False)
        try:
            if outcome.error:
                raise outcome.error
            if request.on_success:
                request.on_success(outcome.result)
        except Cancelled:
            self.cancelled.emit()
        except WormtrailError as error:
            _logger.info("A task failed: %s", error.message)
            self.failed.emit(error.message)
        except Exception:
            self.failed.emit(Message("The task failed because of an internal error."))
            raise
        else:
            self.succeeded.emit(outcome.result)


@contextmanager
def suspend_delivery() -> Iterator[None]:
    """Defer all workers' callbacks, so that none modifies the project or the selection during the block."""
    global _suspension_count
    _suspension_count += 1
    try:
        yield
    finally:
        _suspension_count -= 1


def is_delivery_suspended() -> bool:
    return _suspension_count > 0


def find_busy_workers(root: QObject) -> list[Worker]:
    """Return the busy workers among the descendants of `root`."""
    return [worker for worker in root.findChildren(Worker) if worker.is_busy]
