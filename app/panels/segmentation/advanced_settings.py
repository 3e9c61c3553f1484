"""Editors for the papers' parameters, which are stored per structure."""

from collections.abc import Callable
from enum import StrEnum

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QFormLayout, QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.layers.edges import EdgeLayer
from wormtrail.app.widgets.factories import WheelEventFilter, create_button, create_combo_box, create_label
from wormtrail.core.project.method_settings import get_default_parameters
from wormtrail.core.project.records import SettingValue
from wormtrail.core.project.schema import BOUNDARY_COST_KEY
from wormtrail.core.segment.settings import BoundaryCost
from wormtrail.core.segment.shrac.settings import (
    IMAGE_WEIGHT_RANGE,
    MAX_CANDIDATES,
    Polarity,
    SearchMode,
    StartShape,
)
from wormtrail.core.segment.worm.settings import BODY_LENGTH_RANGE, MAX_ALPHA

_DEFAULT_PARAMETERS = get_default_parameters()
"""The default values by stored name, which also keys the editors. See `core/project/schema.py`."""
_DECIMAL_STEP = 0.05
_WEIGHT_RANGE = (0, 10)


class AdvancedSettingsForm(QWidget):
    """Calls `store_settings` with the changed values by stored name. None restores a default."""

    def __init__(
        self,
        session: Session,
        edge_layer: EdgeLayer,
        store_settings: Callable[[dict[str, SettingValue | None]], None],
    ) -> None:
        super().__init__()
        self._selection, self._edge_layer, self._store_settings = (
            session.selection,
            edge_layer,
            store_settings,
        )
        self.editors: dict[str, QDoubleSpinBox | QComboBox | QCheckBox] = {}
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.edges_checkbox = QCheckBox("Show the edges")
        self.distance_checkbox = QCheckBox("Show the distance to the edges")
        self._add_combo_box(BOUNDARY_COST_KEY, "Boundary cost", BoundaryCost)
        self.editors[BOUNDARY_COST_KEY].setToolTip(
            "What the worm and ShRAC follow: the boundary appearance learned from the examples, or edges."
        )
        self._add_worm_rows()
        self._add_shrac_rows()
        self._form.addRow(
            create_button("Reset to the defaults", lambda: store_settings(dict.fromkeys(_DEFAULT_PARAMETERS)))
        )
        session.selection.structure_changed.connect(self._update_editors)
        session.document.changed.connect(self._update_editors)
        self._update_editors()

    def _add_worm_rows(self) -> None:
        self._form.addRow(create_label("Worm", "heading"))
        for name, title, value_range, tooltip in (
            ("alpha", "Alpha", (0, MAX_ALPHA), "The weight of the shape prior. 0 ignores the prior."),
            (
                "body_length",
                "Body length",
                BODY_LENGTH_RANGE,
                "The number of steps that the worm looks ahead.",
            ),
            (
                "stiffness_on_edges",
                "Stiffness on edges",
                _WEIGHT_RANGE,
                "Gamma 1: the bending cost on an edge.",
            ),
            ("stiffness_in_gaps", "Stiffness in gaps", _WEIGHT_RANGE, "Gamma 2: the bending cost in a gap."),
            ("trail_weight", "Trail weight", _WEIGHT_RANGE, "Lambda 1: the trail's weight in the shape fit."),
            ("edge_weight", "Edge weight", _WEIGHT_RANGE, "Lambda 2: the edges' weight in the shape fit."),
        ):
            self._add_spin_box(name, title, value_range, tooltip)
        for checkbox in (self.edges_checkbox, self.distance_checkbox):
            checkbox.toggled.connect(self._update_edge_layer)
            self._form.addRow(checkbox)

    def _add_shrac_rows(self) -> None:
        self._form.addRow(create_label("ShRAC", "heading"))
        self._add_combo_box("search", "Search along", SearchMode)
        self._add_spin_box("direction", "Fixed direction", (-180, 180), "In degrees from the horizontal.")
        self._add_spin_box(
            "candidates", "Candidates", (1, MAX_CANDIDATES), "The number of contours to refine."
        )
        self._add_spin_box(
            "image_weight", "Image weight", IMAGE_WEIGHT_RANGE, "Relative to the shape's weight."
        )
        self._add_combo_box("polarity", "Edge polarity", Polarity)
        self._add_combo_box("start_shape", "Start from", StartShape)
        self._add_checkbox("varied_steps", "Search further where examples vary")
        self._add_checkbox("orientation_pruning", "Prune by orientation")
        self._add_checkbox("cluster_pruning", "Prune clustered solutions")
        self._add_checkbox("iqn", "Refinement only (IQN)")

    def _add_spin_box(self, name: str, title: str, value_range: tuple[float, float], tooltip: str) -> None:
        minimum, maximum = value_range
        default = _DEFAULT_PARAMETERS[name]
        has_unit_steps = isinstance(default, int) or maximum - minimum > 100
        spin_box = QDoubleSpinBox(
            decimals=0 if has_unit_steps else 2, singleStep=1 if has_unit_steps else _DECIMAL_STEP
        )
        spin_box.setToolTip(tooltip)
        spin_box.setKeyboardTracking(False)
        WheelEventFilter(spin_box)
        spin_box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        # One step below `minimum` selects the value that is learned from the examples.
        spin_box.setRange(minimum - _DECIMAL_STEP if default is None else minimum, maximum)
        spin_box.setSpecialValueText("Learned" if default is None else "")
        value_type = int if isinstance(default, int) else float
        spin_box.valueChanged.connect(
            lambda value: self._store_settings({name: None if value < minimum else value_type(value)})
        )
        self.editors[name] = spin_box
        self._form.addRow(title, spin_box)

    def _add_combo_box(self, name: str, title: str, options: type[StrEnum]) -> None:
        combo_box = create_combo_box({option: option.replace("-", " ").capitalize() for option in options})
        combo_box.currentIndexChanged.connect(lambda: self._store_settings({name: combo_box.currentData()}))
        self.editors[name] = combo_box
        self._form.addRow(title, combo_box)

    def _add_checkbox(self, name: str, title: str) -> None:
        checkbox = QCheckBox(title)
        checkbox.toggled.connect(lambda is_checked: self._store_settings({name: is_checked}))
        self.editors[name] = checkbox
        self._form.addRow(checkbox)

    def _update_edge_layer(self) -> None:
        self._edge_layer.set_visible(
            edges=self.edges_checkbox.isChecked(), distance=self.distance_checkbox.isChecked()
        )

    def _update_editors(self) -> None:
        structure = self._selection.structure
        values = _DEFAULT_PARAMETERS | (structure.settings if structure else {})
        for name, editor in self.editors.items():
            with QSignalBlocker(editor):
                if isinstance(editor, QCheckBox):
                    editor.setChecked(bool(values[name]))
                elif isinstance(editor, QComboBox):
                    editor.setCurrentIndex(editor.findData(str(values[name])))
                else:
                    editor.setValue(editor.minimum() if values[name] is None else float(values[name]))
