"""Hiding patient identity, including file and case names, which often contain it."""

from PySide6.QtCore import QObject, Signal

from wormtrail.core.messages import Message, MessageSource
from wormtrail.core.project.records import Case


class Redactor(QObject):
    """Formats all displayed text that may identify a patient, and redacts it if `is_enabled`."""

    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.is_enabled = False

    def set_enabled(self, enabled: bool) -> None:
        self.is_enabled = enabled
        self.changed.emit()

    def format_message(self, message: MessageSource) -> str:
        return Message(message).format(redact=self.is_enabled)

    def format_case_name(self, case: Case) -> str:
        return f"Case {case.order}" if self.is_enabled else case.name
