"""Message boxes, confirmations, and opening a modal dialog."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QMessageBox, QWidget


def create_message_box(parent: QWidget | None, title: str, text: str) -> QMessageBox:
    """Create a message box that displays `text` as plain text."""
    box = QMessageBox(parent)
    box.setWindowTitle(title)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    return box


def open_dialog(dialog: QDialog) -> None:
    """Show `dialog` as window-modal without blocking. It is deleted when it closes."""
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()


def ask_confirmation(parent: QWidget, question: str, accept_text: str) -> bool:
    """Return whether the user clicks the button labeled `accept_text`. The default button is Cancel."""
    box = create_message_box(parent, accept_text, question)
    accept_button = box.addButton(accept_text, QMessageBox.ButtonRole.AcceptRole)
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.exec()
    box.deleteLater()
    return box.clickedButton() is accept_button
