"""Checkable actions."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction

from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.runtime.preferences import get_bool_preference, open_preferences
from wormtrail.app.widgets.factories import create_action


def create_toggle_action(
    parent: QObject, text: str, set_value: Callable[[bool], object], icon_name: str = "", shortcut: str = ""
) -> QAction:
    """Return an action that calls `set_value` with its checked state each time it is triggered."""
    action: QAction = create_action(
        parent, text, lambda: set_value(action.isChecked()), icon_name, shortcut, checkable=True
    )
    return action


def bind_preference(action: QAction, key: PreferenceKey, *, default: bool) -> bool:
    """Restore the checked state of `action` from `key`, and save each later change. Return that state."""
    action.setChecked(get_bool_preference(key, default))
    action.toggled.connect(lambda is_checked: open_preferences().setValue(key, is_checked))
    return action.isChecked()
