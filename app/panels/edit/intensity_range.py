"""The controls of the intensity range, which the threshold previews and applies."""

from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from wormtrail.app.controllers.voxel_editing.options import EditOptions
from wormtrail.app.controllers.voxel_editing.threshold import ThresholdController
from wormtrail.app.panels.edit.fields import create_number_field
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.factories import create_button, create_label, create_slider
from wormtrail.app.widgets.layouts import create_column, create_row

_BOUND_TITLES = ("From", "To")
_VALUE_LIMITS = (-1e7, 1e7)
_SLIDER_STEP_COUNT = 1000
_SAMPLE_STRIDE = 4


class IntensityRangeControls(QWidget):
    """The slider limits cover the values of the first displayed image and the current intensity range."""

    def __init__(self, session: Session, options: EditOptions, threshold: ThresholdController) -> None:
        super().__init__()
        self._selection, self._options = session.selection, options
        self._slider_span = (0.0, 1.0)
        self.fields = [
            create_number_field(session.view_state, title, _VALUE_LIMITS) for title in _BOUND_TITLES
        ]
        self.sliders = [create_slider(partial(self._handle_slider_move, index)) for index in range(2)]
        grid = QGridLayout()
        for index, (title, slider, field) in enumerate(
            zip(_BOUND_TITLES, self.sliders, self.fields, strict=True)
        ):
            slider.setRange(0, _SLIDER_STEP_COUNT)
            slider.setAccessibleName(title)
            field.setFixedWidth(96)
            field.valueChanged.connect(partial(self._set_bound, index))
            for column, widget in enumerate((create_label(title, wrap=False), slider, field)):
                grid.addWidget(widget, index, column)
        self.limit_checkbox = QCheckBox("Limit the brush and region growing")
        self.limit_checkbox.setFocusPolicy(self.sliders[0].focusPolicy())
        self.limit_checkbox.clicked.connect(options.set_range_enabled)
        add_button = create_button("Add the range", threshold.add_range)
        add_button.setToolTip("Add every voxel of the series that is in the range to the structure.")
        restrict_button = create_button("Trim to the range", threshold.restrict_to_range)
        restrict_button.setToolTip("Remove the structure's voxels that are outside the range.")
        self.setLayout(create_column(grid, self.limit_checkbox, create_row(add_button, restrict_button)))
        session.selection.series_changed.connect(self._fit_to_image)
        options.changed.connect(self._update_controls)
        self._fit_to_image()

    def _fit_to_image(self) -> None:
        if image := self._selection.image:
            samples = image.pixels[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
            self._slider_span = float(samples.min()), float(samples.max())
            for field in self.fields:
                with QSignalBlocker(field):
                    field.setDecimals(0 if np.array_equal(samples, samples.round()) else 3)
                field.setSuffix(f" {image.unit}".rstrip())
        self._update_controls()

    def _handle_slider_move(self, index: int, position: int) -> None:
        value = float(np.interp(position, (0, _SLIDER_STEP_COUNT), self._slider_span))
        self._set_bound(index, round(value, self.fields[index].decimals()))

    def _set_bound(self, index: int, value: float) -> None:
        """Set the lower (`index` 0) or upper (1) bound, and clamp the other bound so that lower <= upper."""
        lower, upper = self._options.intensity_range
        self._options.set_range(*((min(lower, value), value) if index else (value, max(upper, value))))

    def _update_controls(self) -> None:
        bounds = self._options.intensity_range
        self._slider_span = min(self._slider_span[0], bounds.lower), max(self._slider_span[1], bounds.upper)
        for field, slider, value in zip(self.fields, self.sliders, bounds, strict=True):
            with QSignalBlocker(field), QSignalBlocker(slider):
                field.setValue(value)
                if not slider.isSliderDown():
                    slider.setValue(
                        round(float(np.interp(value, self._slider_span, (0, _SLIDER_STEP_COUNT))))
                    )
        self.limit_checkbox.setChecked(self._options.is_range_enabled)
