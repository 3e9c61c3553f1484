"""Number fields that return the keyboard focus to the image."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDoubleSpinBox

from wormtrail.app.session.view_state import ViewState
from wormtrail.app.widgets.factories import WheelEventFilter


def create_number_field(view_state: ViewState, name: str, value_range: tuple[float, float]) -> QDoubleSpinBox:
    field = QDoubleSpinBox(decimals=1)
    field.setKeyboardTracking(False)
    field.setAccessibleName(name)
    field.setRange(*value_range)
    field.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    WheelEventFilter(field)
    field.lineEdit().returnPressed.connect(view_state.focus_requested)
    return field
