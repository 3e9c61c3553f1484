"""Widgets for non-modal messages."""

from collections.abc import Callable, Mapping
from typing import override

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QWidget

from wormtrail.app.widgets import theme
from wormtrail.app.widgets.factories import create_action, create_button, create_label, create_tool_button
from wormtrail.app.widgets.icons import get_icon
from wormtrail.app.widgets.layouts import create_row

_MAX_TOAST_WIDTH_PX = 520
_TOAST_BASE_DURATION_MS = 4000
_TOAST_MS_PER_CHARACTER = 60


class Banner(QFrame):
    """A persistent message bar above the image, with optional buttons."""

    def __init__(self, *, closable: bool = True) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self.message_label = create_label()
        self._button_layout = QHBoxLayout()
        layout = create_row(self.message_label, self._button_layout)
        layout.setStretch(0, 1)
        layout.setContentsMargins(10, 5, 6, 5)
        self.dismiss_action = create_action(self, "Close", self.hide, "close")
        if closable:
            layout.addWidget(create_tool_button(self.dismiss_action))
        self.setLayout(layout)
        self.hide()

    def show_message(self, text: str, buttons: Mapping[str, Callable[[], object]] | None = None) -> None:
        """Show `text` with `buttons`, which maps titles to callbacks. An empty `text` hides the banner."""
        while (item := self._button_layout.takeAt(0)) and (previous_button := item.widget()):
            previous_button.hide()
            previous_button.deleteLater()
        for title, on_click in (buttons or {}).items():
            self._button_layout.addWidget(button := create_button(title, on_click))
            button.show()
        self.message_label.setText(text)
        self.setVisible(bool(text))


class Toast(QFrame):
    """A warning near the top of its parent, hidden after a timeout or on a click."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setProperty("role", "notice")
        self.message_label = create_label()
        icon_label = create_label()
        icon_label.setPixmap(get_icon("alert-outline", theme.WARNING).pixmap(20, 20))
        layout = create_row(icon_label, self.message_label)
        layout.setStretch(1, 1)
        layout.setContentsMargins(12, 8, 12, 8)
        self.setLayout(layout)
        self._hide_timer = QTimer(self, singleShot=True)
        self._hide_timer.timeout.connect(self.hide)
        self.hide()
        parent.installEventFilter(self)

    def show_message(self, text: str) -> None:
        self.message_label.setText(text)
        self.setVisible(bool(text))
        self.raise_()
        self._update_geometry()
        self._hide_timer.start(_TOAST_BASE_DURATION_MS + _TOAST_MS_PER_CHARACTER * len(text))

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_geometry()
        return False

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.hide()

    def _update_geometry(self) -> None:
        parent = self.parentWidget()
        assert parent
        text_width = self.fontMetrics().horizontalAdvance(self.message_label.text()) + 64
        width = min(text_width, _MAX_TOAST_WIDTH_PX, parent.width() - 24)
        self.setGeometry((parent.width() - width) // 2, 64, width, self.heightForWidth(width))
