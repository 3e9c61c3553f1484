"""Two spin boxes that select a range of slices or phases."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QSpinBox, QWidget

from wormtrail.app.widgets.factories import WheelEventFilter, create_label
from wormtrail.app.widgets.layouts import create_row


class RangeSelector(QWidget):
    """Displays 1-based inclusive numbers for a range of 0-based indices."""

    changed = Signal()
    return_pressed = Signal()

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title_label = create_label(title, "muted", wrap=False)
        self.first_spin_box = self._create_spin_box(f"First of the {title.lower()}")
        self.last_spin_box = self._create_spin_box(f"Last of the {title.lower()}")
        separator = create_label("to", "muted")
        self.setLayout(create_row(self.title_label, None, self.first_spin_box, separator, self.last_spin_box))

    @property
    def selected_range(self) -> range:
        return range(self.first_spin_box.value() - 1, self.last_spin_box.value())

    def set_range(self, selected_range: range, full_range: range) -> None:
        """Show `selected_range` without emitting `changed`. Hide the widget if `full_range` has one index."""
        with QSignalBlocker(self):
            self.first_spin_box.setRange(1, max(selected_range.stop, 1))
            self.last_spin_box.setRange(selected_range.start + 1, max(full_range.stop, 1))
            self.first_spin_box.setValue(selected_range.start + 1)
            self.last_spin_box.setValue(selected_range.stop)
        self.setVisible(len(full_range) > 1)

    def _create_spin_box(self, accessible_name: str) -> QSpinBox:
        spin_box = QSpinBox()
        WheelEventFilter(spin_box)
        spin_box.setAccessibleName(accessible_name)
        spin_box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        spin_box.setMinimumWidth(58)
        spin_box.valueChanged.connect(self.changed)
        spin_box.returnPressed.connect(self.return_pressed)
        return spin_box
