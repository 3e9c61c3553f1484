"""An inline progress bar for a worker."""

from PySide6.QtWidgets import QProgressBar, QWidget

from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.factories import create_action, create_label, create_tool_button, set_progress
from wormtrail.app.widgets.layouts import create_column, create_row


class ProgressWidget(QWidget):
    """The activity, progress and cancel button of `worker`. Visible only while the worker is busy."""

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self._activity_label = create_label("Starting", "muted")
        self._progress_bar = QProgressBar(textVisible=False)
        self.cancel_button = create_tool_button(create_action(self, "Cancel", worker.cancel, "close"))
        self.setLayout(
            create_row(create_column(self._activity_label, self._progress_bar), self.cancel_button)
        )
        self.hide()
        worker.progressed.connect(self._show_progress)
        worker.busy_changed.connect(self._reset_progress)

    def _reset_progress(self, is_busy: bool) -> None:
        self._show_progress(0, "Starting")
        self.setVisible(is_busy)

    def _show_progress(self, fraction: float, activity: str) -> None:
        self._activity_label.setText(activity)
        set_progress(self._progress_bar, fraction)
