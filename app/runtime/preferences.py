"""User preferences that are independent of the project, such as the window layout."""

from PySide6.QtCore import QSettings

from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.core.project.user_data import get_user_data_directory


def open_preferences() -> QSettings:
    return QSettings(str(get_user_data_directory() / "window.ini"), QSettings.Format.IniFormat)


def get_bool_preference(key: PreferenceKey, default: bool) -> bool:
    return bool(open_preferences().value(key, default, bool))
