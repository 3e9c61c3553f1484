"""The Edit tab."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QSizePolicy, QWidget

from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.controllers.voxel_editing.options import BRUSH_DIAMETER_RANGE
from wormtrail.app.controllers.voxel_editing.threshold import ThresholdController
from wormtrail.app.panels.edit.fields import create_number_field
from wormtrail.app.panels.edit.intensity_range import IntensityRangeControls
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.factories import create_button, create_combo_box, create_label
from wormtrail.app.widgets.layouts import create_column, create_row

_DRAFT_HINT = (
    "Outline the structure in the three planes, or paint a few strokes. Correct the draft and run it again."
)
_DISTANCE_RANGE = (0.1, 50.0)
_DEFAULT_DISTANCE = 2.0


class EditPanel(QWidget):
    def __init__(
        self,
        session: Session,
        editing: VoxelEditingController,
        threshold: ThresholdController,
        *,
        draft_action: QAction,
        interpolate_action: QAction,
        cleanup_actions: Sequence[QAction],
    ) -> None:
        super().__init__()
        self._session, self._editing = session, editing
        options = editing.options
        self.diameter_field = create_number_field(session.view_state, "Brush diameter", BRUSH_DIAMETER_RANGE)
        self.diameter_field.valueChanged.connect(options.set_brush_diameter)
        self.shape_combo = create_combo_box({"disc": "Disc", "sphere": "Sphere"})
        self.shape_combo.currentIndexChanged.connect(lambda index: options.set_sphere(bool(index)))
        self.range_controls = IntensityRangeControls(session, options, threshold)
        self.distance_field = create_number_field(session.view_state, "Distance", _DISTANCE_RANGE)
        self.distance_field.setValue(_DEFAULT_DISTANCE)
        self.other_combo = create_combo_box({})
        self.other_combo.setAccessibleName("Other structure")
        self.other_combo.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._combine_buttons = [
            create_button(
                "Add", lambda: editing.combine_structure(self.other_combo.currentData(), subtract=False)
            ),
            create_button(
                "Subtract", lambda: editing.combine_structure(self.other_combo.currentData(), subtract=True)
            ),
        ]
        combine_row = create_row(self.other_combo, *self._combine_buttons)
        combine_row.setStretch(0, 1)
        distance_row = create_row(
            create_button("Smooth", lambda: editing.smooth_structure(self.distance_field.value())),
            create_button("Grow", lambda: editing.apply_margin(self.distance_field.value())),
            create_button("Shrink", lambda: editing.apply_margin(-self.distance_field.value())),
            self.distance_field,
        )
        distance_controls = QWidget()
        distance_controls.setLayout(distance_row)
        _follow_enabled_state(distance_controls, cleanup_actions[0])
        draft_button = _create_action_button(draft_action, primary=True)
        draft_button.setToolTip(f"{draft_action.toolTip()}\n{_DRAFT_HINT}")
        self.setLayout(
            create_column(
                create_row(create_label("Brush", wrap=False), self.diameter_field, self.shape_combo),
                create_label("Intensity range", "heading"),
                self.range_controls,
                create_label("Whole structure", "heading"),
                create_row(draft_button, _create_action_button(interpolate_action)),
                distance_controls,
                create_row(*map(_create_action_button, cleanup_actions)),
                combine_row,
                create_label(f"3D draft: {_DRAFT_HINT}", "muted"),
                None,
                margin=8,
            )
        )
        options.changed.connect(self._update_fields)
        session.selection.image_changed.connect(self._update_fields)
        for signal in (
            session.document.changed,
            session.document.replaced,
            session.selection.structure_changed,
        ):
            signal.connect(self._update_other_structures)
        self._update_fields()
        self._update_other_structures()

    def _update_fields(self) -> None:
        self.setEnabled(self._session.selection.image is not None)
        with QSignalBlocker(self.diameter_field):
            self.diameter_field.setValue(self._editing.options.brush_diameter)
        suffix = f" {self._editing.length_unit}"
        for field in (self.diameter_field, self.distance_field):
            if field.suffix() != suffix:
                field.setSuffix(suffix)

    def _update_other_structures(self) -> None:
        combo, current_id = self.other_combo, self._session.selection.structure_id
        structures = self._session.project.structures.list_all()
        items = [(structure.name, structure.id) for structure in structures if structure.id != current_id]
        if items != [(combo.itemText(index), combo.itemData(index)) for index in range(combo.count())]:
            selected_id = combo.currentData()
            combo.clear()
            for name, structure_id in items:
                combo.addItem(name, structure_id)
            combo.setCurrentIndex(max(combo.findData(selected_id), 0))
        for widget in (combo, *self._combine_buttons):
            widget.setEnabled(bool(items))


def _create_action_button(action: QAction, *, primary: bool = False) -> QPushButton:
    button = create_button(action.iconText(), action.trigger, primary=primary)
    button.setToolTip(action.text())
    _follow_enabled_state(button, action)
    return button


def _follow_enabled_state(widget: QWidget, action: QAction) -> None:
    widget.setEnabled(action.isEnabled())
    action.enabledChanged.connect(widget.setEnabled)
