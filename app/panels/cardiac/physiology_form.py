"""The fields for the patient's height, weight and heart rate."""

from functools import partial

from PySide6.QtWidgets import QLineEdit, QWidget

from wormtrail.app.controllers.cardiac_view import CardiacViewController
from wormtrail.app.widgets.factories import create_label
from wormtrail.app.widgets.layouts import create_row
from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.physiology import Physiology

_FIELDS = {
    "height_cm": ("Height", "cm"),
    "weight_kg": ("Weight", "kg"),
    "heart_rate_bpm": ("Heart rate", "bpm"),
}
"""The title and the unit, by field name in `Physiology` and in `MeasurementOptions`."""


class PhysiologyForm(QWidget):
    """A value from the header is the placeholder of an empty field."""

    def __init__(self, controller: CardiacViewController) -> None:
        super().__init__()
        self._controller = controller
        self.fields = {field_name: QLineEdit() for field_name in _FIELDS}
        layout = create_row()
        for field_name, (title, unit) in _FIELDS.items():
            field = self.fields[field_name]
            field.setFixedWidth(48)
            field.setAccessibleName(f"{title} in {unit}")
            field.editingFinished.connect(partial(self._store_value, field_name))
            layout.addWidget(create_label(f"{title} ({unit})", "muted", wrap=False))
            layout.addWidget(field)
        self.setLayout(layout)
        controller.overview_changed.connect(self._show_values)
        self._show_values()

    def _store_value(self, field_name: str) -> None:
        field, (title, _) = self.fields[field_name], _FIELDS[field_name]
        if not field.isModified():
            return
        field.setModified(False)
        try:
            self._controller.store_physiology(field_name, title, field.text())
        except WormtrailError:
            self._show_values()
            raise

    def _show_values(self) -> None:
        overview = self._controller.overview
        physiology = overview and Physiology.from_measurement_input(overview.measurement_input)
        for field_name, field in self.fields.items():
            if overview and field.isModified():
                continue
            value = getattr(physiology, field_name, None)
            is_typed = overview and getattr(overview.measurement_input.options, field_name)
            text = f"{value:.4g}" if value else ""
            field.setText(text if is_typed else "")
            field.setPlaceholderText("" if is_typed else text)
