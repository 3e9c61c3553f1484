"""The controls for the slab thickness and the fill opacity."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QSpinBox, QWidget

from wormtrail.app.session.view_state import ViewState
from wormtrail.app.widgets.factories import create_label, create_slider
from wormtrail.app.widgets.layouts import create_row

_MAX_SLAB_THICKNESS_MM = 100
_MIN_OPACITY_PERCENT = 5


class DisplayBar(QWidget):
    """Each control is visible only while its mode is enabled."""

    def __init__(self, view_state: ViewState) -> None:
        super().__init__()
        self._view_state = view_state
        self.slab_spin_box = QSpinBox(minimum=1, maximum=_MAX_SLAB_THICKNESS_MM, suffix=" mm")
        self.slab_spin_box.setKeyboardTracking(False)
        self.slab_spin_box.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.slab_spin_box.valueChanged.connect(view_state.set_slab_thickness)
        self.slab_spin_box.editingFinished.connect(view_state.focus_requested)
        self.opacity_slider = create_slider(lambda percent: view_state.set_fill_opacity(percent / 100))
        with QSignalBlocker(self.opacity_slider):
            self.opacity_slider.setRange(_MIN_OPACITY_PERCENT, 100)
        self.opacity_slider.setPageStep(10)
        self.opacity_slider.setFixedWidth(140)
        self._slab_label = create_label("MIP thickness", "muted", wrap=False)
        self._opacity_label = create_label("Fill opacity", "muted", wrap=False)
        self.slab_spin_box.setAccessibleName(self._slab_label.text())
        self.opacity_slider.setAccessibleName(self._opacity_label.text())
        layout = create_row(
            self._slab_label, self.slab_spin_box, self._opacity_label, self.opacity_slider, None
        )
        layout.setContentsMargins(6, 2, 6, 2)
        self.setLayout(layout)
        view_state.settings_changed.connect(self._update_controls)
        self._update_controls()

    def _update_controls(self) -> None:
        thickness_mm, opacity = self._view_state.slab_thickness_mm, self._view_state.fill_opacity
        for label, control, value in (
            (self._slab_label, self.slab_spin_box, round(thickness_mm)),
            (self._opacity_label, self.opacity_slider, round(100 * opacity)),
        ):
            label.setVisible(value > 0)
            control.setVisible(value > 0)
            with QSignalBlocker(control):
                control.setValue(value)
        self.setVisible(bool(thickness_mm or opacity))
