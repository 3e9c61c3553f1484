"""Modal tasks: the caller waits for the result while the window keeps painting."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from importlib import import_module
from typing import Any, override

from PySide6.QtCore import QDeadlineTimer, QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication, QDialog, QProgressBar

from wormtrail.app.tasks.thread import POLL_INTERVAL_MS, ProgressToken
from wormtrail.app.tasks.worker import suspend_delivery
from wormtrail.app.widgets.factories import create_button, create_label, set_progress
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.errors import WormtrailError
from wormtrail.core.progress import Cancelled, ProgressCallback

# Most tasks finish within this blocking timeout, and then need no nested event loop.
_BLOCKING_WAIT_SECONDS = 0.015
# The dialog is delayed so that it does not flicker for short tasks.
_DIALOG_DELAY_MS = 400
_COMPLETION_POLL_INTERVAL_MS = 2


def run_modal_task[Result](
    title: str, function: Callable[[ProgressCallback], Result], token: ProgressToken | None = None
) -> Result:
    """Run `function` in another thread, and return its result or raise its exception.

    User input is queued until it finishes, or until a progress dialog offers to cancel it. Cancellation
    raises `WormtrailError`.
    """
    token = token or ProgressToken()
    with suspend_delivery(), ThreadPoolExecutor(1) as executor:
        future = executor.submit(function, token.report_progress)
        if not wait([future], _BLOCKING_WAIT_SECONDS).done:
            _wait_with_input_queued(future)
        if not future.done():
            dialog = ProgressDialog(title, future, token)
            dialog.exec()
            dialog.deleteLater()
    try:
        return future.result()
    except Cancelled:
        raise WormtrailError("Cancelled. Nothing was changed.") from None


def import_module_modally(module_name: str) -> None:
    """Import a slow module without blocking the GUI thread, in case it has not been preloaded yet."""
    run_modal_task("Loading", lambda _: import_module(module_name))


def _wait_with_input_queued(future: Future[Any]) -> None:
    loop, deadline = QEventLoop(), QDeadlineTimer(_DIALOG_DELAY_MS)
    timer = QTimer(loop, interval=_COMPLETION_POLL_INTERVAL_MS)
    timer.timeout.connect(lambda: loop.quit() if future.done() or deadline.hasExpired() else None)
    timer.start()
    loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    timer.stop()
    timer.timeout.disconnect()


class ProgressDialog(QDialog):
    """Stays open until `future` is done, because a cancelled task may be past its last cancellation point."""

    def __init__(self, title: str, future: Future[Any], token: ProgressToken) -> None:
        super().__init__(QApplication.activeModalWidget() or QApplication.activeWindow())
        self.setWindowTitle(title)
        self.setMinimumWidth(340)
        self._future, self._token = future, token
        self._activity_label, self._progress_bar = create_label(role="muted"), QProgressBar(textVisible=False)
        self._cancel_button = create_button("Cancel", self.reject)
        # A queued Enter or Space that was meant for the image must not cancel the edit.
        self._cancel_button.setAutoDefault(False)
        self._cancel_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        footer = create_row(self._activity_label, None, self._cancel_button)
        self.setLayout(create_column(create_label(title), self._progress_bar, footer, margin=14))
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._poll_task)
        self._poll_timer.start()
        set_progress(self._progress_bar, 0)

    @override
    def reject(self) -> None:
        self._token.is_cancelled = True
        self._cancel_button.setEnabled(False)

    def _poll_task(self) -> None:
        fraction, activity = self._token.progress or (0, "")
        self._activity_label.setText(activity)
        set_progress(self._progress_bar, fraction)
        if self._future.done():
            self._poll_timer.stop()
            self.accept()
