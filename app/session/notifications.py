"""Non-modal messages to the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.redaction import Redactor
from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import MessageSource


class Notifier(QObject):
    """Emits redacted messages. An empty string clears the previous message."""

    status_posted = Signal(str)
    warning_posted = Signal(str)

    def __init__(self, redactor: Redactor) -> None:
        super().__init__(redactor)
        self._redactor = redactor
        redactor.changed.connect(self._clear_messages)

    def show_status(self, message: MessageSource) -> None:
        """Show `message` briefly in the status bar."""
        self.status_posted.emit(self._redactor.format_message(message))

    def show_warning(self, message: MessageSource) -> None:
        """Show `message` over the image."""
        self.warning_posted.emit(self._redactor.format_message(message))

    def clear_warning(self) -> None:
        self.warning_posted.emit("")

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Catch a `WormtrailError` raised in the block, and show it as a warning."""
        try:
            yield
        except WormtrailError as error:
            self.show_warning(error.message)

    def _clear_messages(self) -> None:
        """Clear the visible messages, which were formatted under the previous redaction setting."""
        self.status_posted.emit("")
        self.clear_warning()
