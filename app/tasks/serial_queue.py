"""A first-in, first-out queue of tasks on one worker."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from wormtrail.app.tasks.worker import Worker


class SerialQueue[Item](QObject):
    """Processes items one at a time. `start_task(item)` starts `worker`, or returns to skip the item.

    The queue advances when a task succeeds or fails. Cancelling `worker` clears the queue.
    """

    changed = Signal()

    def __init__(self, start_task: Callable[[Item], object], parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker(self)
        self.current_item: Item | None = None
        """The item whose task is running, or whose `on_success` callback is."""
        self._pending_items: list[Item] = []
        self._start_task = start_task
        self._is_cancelling_one = False
        self.worker.succeeded.connect(self._start_next_task)
        self.worker.failed.connect(self._start_next_task)
        self.worker.cancelled.connect(self._handle_cancellation)

    @property
    def items(self) -> list[Item]:
        """The current item, followed by the pending items."""
        return [*([] if self.current_item is None else [self.current_item]), *self._pending_items]

    def append(self, item: Item) -> None:
        self._pending_items.append(item)
        if self.current_item is None:
            self._start_next_task()
        else:
            self.changed.emit()

    def remove_where(self, predicate: Callable[[Item], bool]) -> None:
        """Remove the matching items. If the running task's item matches, cancel that task only."""
        self._pending_items = [item for item in self._pending_items if not predicate(item)]
        if self.current_item is not None and self.worker.is_busy and predicate(self.current_item):
            self._is_cancelling_one = True
            self.worker.cancel()

    def _handle_cancellation(self) -> None:
        if not self._is_cancelling_one:
            self._pending_items.clear()
        self._is_cancelling_one = False
        self._start_next_task()

    def _start_next_task(self) -> None:
        try:
            while self._pending_items and not self.worker.is_busy:
                self.current_item = self._pending_items.pop(0)
                self._start_task(self.current_item)
        finally:
            if not self.worker.is_busy:
                self.current_item = None
            self.changed.emit()
