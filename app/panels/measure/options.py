"""Forms for the measurement options of a case and of a structure."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtWidgets import QComboBox, QFormLayout, QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.widgets.factories import create_button, create_combo_box
from wormtrail.core.measure.cardiothoracic import PROJECTIONS
from wormtrail.core.measure.inputs import MeasurementInput
from wormtrail.core.model.role import StructureRole, infer_role
from wormtrail.core.project.measurement import update_measurement_options
from wormtrail.core.text import format_count

_ROLE_NAMES = {
    StructureRole.NONE: "None",
    StructureRole.CAVITY: "Ventricular cavity",
    StructureRole.WALL: "Epicardium or wall",
    StructureRole.LUNG: "Lung",
    StructureRole.HEART: "Heart on a radiograph",
}


class _OptionsForm(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._form_layout = QFormLayout(self)
        self._form_layout.setContentsMargins(0, 0, 0, 0)

    def _add_combo_box(self, label: str, tooltip: str) -> QComboBox:
        combo_box = create_combo_box({})
        combo_box.setToolTip(tooltip)
        combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._form_layout.addRow(label, combo_box)
        return combo_box

    def _set_items(self, combo_box: QComboBox, items: Mapping[Any, str], current_value: object) -> None:
        """Fill `combo_box` with the texts in `items`, by value. Hide its row if it has only one item."""
        previous_items = [(combo_box.itemData(i), combo_box.itemText(i)) for i in range(combo_box.count())]
        if previous_items != list(items.items()):
            combo_box.clear()
            for value, text in items.items():
                combo_box.addItem(text, value)
        combo_box.setCurrentIndex(list(items).index(current_value) if current_value in items else 0)
        self._form_layout.setRowVisible(combo_box, len(items) > 1)


class CaseOptionsForm(_OptionsForm):
    """The cardiac phases of a cine, and the projection and diameters of a chest radiograph."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.diastole_combo = self._add_combo_box("End-diastole", "The phase of the end-diastolic volume")
        self.systole_combo = self._add_combo_box("End-systole", "The phase of the end-systolic volume")
        self.projection_combo = self._add_combo_box("Projection", "The image's header does not state it")
        self.reset_button = create_button("Reset the diameters to the outlines", self._reset_diameters)
        self._form_layout.addRow(self.reset_button)
        self.diastole_combo.activated.connect(self._store_diastole)
        self.systole_combo.activated.connect(self._store_systole)
        self.projection_combo.activated.connect(self._store_projection)

    def show_options(
        self, measurement_input: MeasurementInput, *, has_ventricle: bool, has_diameters: bool
    ) -> None:
        """Show the stored options. Rows that do not apply to the case are hidden."""
        series, options = measurement_input.series, measurement_input.options
        phases = {phase: f"Phase {phase + 1}" for phase in range(series.phase_count if has_ventricle else 0)}
        self._set_items(self.diastole_combo, {None: "Largest volume", **phases}, options.end_diastole)
        self._set_items(self.systole_combo, {None: "Smallest volume", **phases}, options.end_systole)
        needs_projection = has_diameters and not series.metadata.view_position
        projections = {projection: projection for projection in (PROJECTIONS if needs_projection else ())}
        self._set_items(self.projection_combo, {"": "Unknown", **projections}, options.projection)
        self._form_layout.setRowVisible(self.reset_button, bool(options.cardiac or options.thoracic))

    def _store_diastole(self) -> None:
        self._update_options("Choose the end-diastole", end_diastole=self.diastole_combo.currentData())

    def _store_systole(self) -> None:
        self._update_options("Choose the end-systole", end_systole=self.systole_combo.currentData())

    def _store_projection(self) -> None:
        self._update_options("Choose the projection", projection=self.projection_combo.currentData())

    def _reset_diameters(self) -> None:
        self._update_options("Reset the diameters", cardiac=None, thoracic=None)

    def _update_options(self, undo_label: str, **changes: object) -> None:
        if case_id := self._session.selection.case_id:
            update_measurement_options(self._session.project, case_id, undo_label, **changes)


class StructureOptionsForm(_OptionsForm):
    """The current structure's role, its enclosing structure, and the structure to compare it with."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.role_combo = self._add_combo_box(
            "Type", "Its role in ventricular function or the cardiothoracic ratio"
        )
        self.container_combo = self._add_combo_box("Inside", "The two structures' outlines then never cross")
        self.comparison_combo = self._add_combo_box(
            "Compare with", "The agreement of the two outlines on this image"
        )
        self.role_combo.activated.connect(self._store_role)
        self.container_combo.activated.connect(self._store_container)

    def show_options(self) -> None:
        structure = self._session.selection.structure
        self.setVisible(structure is not None)
        if structure is None:
            return
        other_names: dict[str | None, str] = {None: "None"}
        for other in self._session.project.structures.list_all():
            if other.id != structure.id:
                other_names[other.id] = other.name
        role_names = {role.value: name for role, name in _ROLE_NAMES.items()}
        self._set_items(self.role_combo, role_names, structure.role or infer_role(structure.name))
        self._set_items(self.container_combo, other_names, structure.parent_id)
        self._set_items(self.comparison_combo, other_names, self.comparison_combo.currentData())

    def _store_role(self) -> None:
        if structure_id := self._session.selection.structure_id:
            role = StructureRole(self.role_combo.currentData())
            self._session.project.structures.update(structure_id, role=role)

    def _store_container(self) -> None:
        session = self._session
        inner_id, outer_id = session.selection.structure_id, self.container_combo.currentData()
        if inner_id is None:
            return
        with session.notifier.report_errors():
            adjusted_count = session.document.apply_edit(
                "Keep inside", lambda working_copy: working_copy.outlines.nest_structure(inner_id, outer_id)
            )
            if adjusted_count:
                session.notifier.show_warning(
                    t"Adjusted {format_count(adjusted_count, 'outline')} that crossed the other structure. "
                    t"Undo restores the previous shapes."
                )
        self.show_options()
