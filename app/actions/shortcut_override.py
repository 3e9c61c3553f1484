"""The keys that a focused widget receives instead of the window's shortcuts."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QWidget,
)

_Key = Qt.Key

_INPUT_WIDGET_TYPES = (QLineEdit, QAbstractSpinBox, QComboBox, QAbstractSlider, QAbstractItemView)
_EDITING_KEYS = (_Key.Key_Return, _Key.Key_Enter, _Key.Key_Escape, _Key.Key_Delete, _Key.Key_Space)
_ARROW_KEYS = (_Key.Key_Up, _Key.Key_Down, _Key.Key_Left, _Key.Key_Right)


def is_key_used_by_widget(widget: QWidget | None, key: int) -> bool:
    """Return whether `widget` handles `key`, so that Enter in a search box does not accept an outline."""
    if isinstance(widget, QAbstractButton):
        return key == _Key.Key_Space
    return isinstance(widget, _INPUT_WIDGET_TYPES) and key in (*_EDITING_KEYS, *_ARROW_KEYS)
