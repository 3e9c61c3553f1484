"""The dialog that reports an uncaught exception."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

from wormtrail.app.runtime.crash_handler import CrashHandler
from wormtrail.app.runtime.logs import get_log_path


class CrashDialog(QMessageBox):
    """Opens whenever `handler` emits `crashed`."""

    def __init__(self, parent: QWidget, handler: CrashHandler) -> None:
        super().__init__(parent)
        self.setWindowTitle("Something went wrong")
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(
            "Wormtrail could not finish the last action.\n\nAll completed edits are saved, and you can "
            f"continue. A report without patient data is in\n{get_log_path()}"
        )
        self.setStandardButtons(QMessageBox.StandardButton.Close)
        self.setDefaultButton(QMessageBox.StandardButton.Close)
        handler.crashed.connect(self._show_report)

    def _show_report(self, report: str) -> None:
        self.setDetailedText(report)
        self.open()
