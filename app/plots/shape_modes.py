"""The aligned examples, their mean, and the mean deformed along the principal modes."""

from typing import TYPE_CHECKING, override

import numpy as np
import shapely
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor, QPainterPath
from PySide6.QtWidgets import QGraphicsPathItem, QGridLayout, QSlider, QWidget

from wormtrail.app.plots.base import Plot, Readout, create_pen, set_polylines
from wormtrail.app.viewer.overlay import to_qpolygon
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.factories import (
    WheelEventFilter,
    create_action,
    create_combo_box,
    create_label,
    create_tool_button,
)
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.text import format_count

if TYPE_CHECKING:
    from wormtrail.core.priors.prior import Prior

_MAX_MODE_COUNT = 4
_SLIDER_STEPS_PER_SD = 20
_MAX_WEIGHT_SD = 3
_MAX_PLOTTED_EXAMPLES = 80
_MARGIN_FRACTION = 0.08
_PLOT_HEIGHT_PX = 220
_FILL_OPACITY = 0.15


class ShapePlot(Plot):
    """Data coordinates are in shape radii, with y pointing down as on the image."""

    def __init__(self) -> None:
        super().__init__("Shape modes")
        self.add_axes("x (% of radius)", "y (% of radius)", tick_scale=100)
        self.view_box.setAspectLocked()
        self.view_box.invertY()
        self.setMinimumHeight(_PLOT_HEIGHT_PX)
        self._mean_contours: tuple[Contour, ...] = ()
        self._deformed_vertices: FloatArray = np.empty((0, 2))
        self._deformed_fill = self._add_item(QGraphicsPathItem())
        self._deformed_fill.setPen(Qt.PenStyle.NoPen)
        self.example_curves = self.add_curve(create_pen(theme.MUTED))
        self.mean_curve = self.add_curve(create_pen("white", 1.3, style=Qt.PenStyle.DashLine))
        self.deformed_curve = self.add_curve(create_pen(theme.ACCENT))
        self.set_color(theme.ACCENT)
        self.set_legend(
            [("Examples", self.example_curves), ("Mean", self.mean_curve), ("Deformed", self.deformed_curve)]
        )

    def set_color(self, color: str) -> None:
        self.deformed_curve.setPen(create_pen(color, 2))
        fill_color = QColor(color)
        fill_color.setAlphaF(_FILL_OPACITY)
        self._deformed_fill.setBrush(fill_color)
        if self.legend:
            self.legend.update()

    def set_shapes(self, examples: FloatArray, mean_contours: tuple[Contour, ...]) -> None:
        """Show the (examples, points, 2) `examples`, subsampled if there are many, and their mean."""
        plotted_examples = examples[:: len(examples) // _MAX_PLOTTED_EXAMPLES + 1]
        opacity = max(0.15, 0.8 / np.sqrt(len(plotted_examples)))
        self.example_curves.setPen(create_pen(theme.TEXT, opacity=opacity))
        set_polylines(self.example_curves, list(plotted_examples), closed=True)
        self._mean_contours = mean_contours
        set_polylines(self.mean_curve, mean_contours, closed=True)
        minimum, maximum = examples.min(axis=(0, 1)), examples.max(axis=(0, 1))
        margin = _MARGIN_FRACTION * (maximum - minimum).max()
        self.set_bounds([minimum - margin, maximum + margin])

    def set_deformed_contours(self, contours: tuple[Contour, ...]) -> None:
        self._deformed_vertices = np.concatenate(contours or [np.empty((0, 2))])
        set_polylines(self.deformed_curve, contours, closed=True)
        path = QPainterPath()
        for contour in contours:
            path.addPolygon(to_qpolygon(contour))
        self._deformed_fill.setPath(path)
        self.clear_readout()

    @override
    def get_readout(self, position: FloatArray) -> Readout:
        index = self.find_nearest_point(self._deformed_vertices, position)
        point = self.to_data(position) if index is None else self._deformed_vertices[index]
        coordinates = f"x: {point[0]:+z.0%}, y: {point[1]:+z.0%}"
        if index is None or not self._mean_contours:
            return Readout(coordinates)
        distance = min(
            shapely.LinearRing(mean).distance(shapely.Point(point)) for mean in self._mean_contours
        )
        return Readout(f"{coordinates}\n{distance:.1%} of the radius from the mean", point)


class ShapeModesView(QWidget):
    """The shape plot, with one slider for the weight of each leading mode."""

    def __init__(self) -> None:
        super().__init__()
        self._prior: Prior | None = None
        self.deformed_contours: tuple[Contour, ...] = ()
        self.cluster_combo = create_combo_box({})
        self.cluster_combo.activated.connect(self._show_cluster)
        self.plot = ShapePlot()
        self.sliders = [self._create_slider(mode_index) for mode_index in range(_MAX_MODE_COUNT)]
        self._name_labels = [create_label(wrap=False) for _ in self.sliders]
        self._weight_labels = [create_label(role="muted", wrap=False) for _ in self.sliders]
        self._rows = list(zip(self._name_labels, self.sliders, self._weight_labels, strict=True))
        slider_grid = QGridLayout()
        for row_index, row in enumerate(self._rows):
            for column_index, widget in enumerate(row):
                slider_grid.addWidget(widget, row_index, column_index)
        slider_grid.setColumnMinimumWidth(2, self.fontMetrics().horizontalAdvance("+0.0 SD "))
        self.explained_variance_label = create_label(role="muted", wrap=False)
        reset_button = create_tool_button(
            create_action(self, "Reset to the mean", self._reset_weights, "restore")
        )
        footer = create_row(self.explained_variance_label, None, reset_button)
        layout = create_column(self.cluster_combo, self.plot, slider_grid, footer)
        layout.setStretchFactor(self.plot, 1)
        self.setLayout(layout)

    def set_prior(self, prior: Prior) -> None:
        self._prior = prior
        example_counts = np.bincount(prior.shapes.cluster_labels).tolist()
        self.cluster_combo.clear()
        for cluster_number, count in enumerate(example_counts, start=1):
            self.cluster_combo.addItem(f"Shape cluster {cluster_number}: {format_count(count, 'example')}")
        self.cluster_combo.setVisible(len(example_counts) > 1)
        self._show_cluster()

    def _create_slider(self, mode_index: int) -> QSlider:
        slider, limit = QSlider(Qt.Orientation.Horizontal), _MAX_WEIGHT_SD * _SLIDER_STEPS_PER_SD
        WheelEventFilter(slider)
        slider.setRange(-limit, limit)
        slider.setAccessibleName(f"Mode {mode_index + 1}")
        slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        slider.valueChanged.connect(self._apply_weights)
        return slider

    def _show_cluster(self) -> None:
        if self._prior is None:
            return
        shapes, cluster_index = self._prior.shapes, self.cluster_combo.currentIndex()
        model = self._prior.implicit_models[cluster_index]
        examples = shapes.points[shapes.cluster_labels == cluster_index]
        self.plot.set_shapes(examples, model.reconstruct_contours())
        # n examples span n - 1 modes. Any further modes come from the model's regularization.
        variance_ratios = model.explained_variance_ratios[: min(_MAX_MODE_COUNT, len(examples) - 1)]
        for mode_index, row in enumerate(self._rows):
            for widget in row:
                widget.setVisible(mode_index < len(variance_ratios))
        for mode_index, ratio in enumerate(variance_ratios):
            self._name_labels[mode_index].setText(f"Mode {mode_index + 1}, {ratio:.0%}")
        self.explained_variance_label.setText(
            f"Explained variance: {variance_ratios.sum():.0%}"
            if len(variance_ratios)
            else "One example shows no variation."
        )
        self._reset_weights()

    def _reset_weights(self) -> None:
        for slider in self.sliders:
            with QSignalBlocker(slider):
                slider.setValue(0)
        self._apply_weights()

    def _apply_weights(self) -> None:
        weights = [slider.value() / _SLIDER_STEPS_PER_SD for slider in self.sliders]
        for label, weight in zip(self._weight_labels, weights, strict=True):
            label.setText(f"{weight:+.1f} SD" if weight else "mean")
        if self._prior:
            model = self._prior.implicit_models[self.cluster_combo.currentIndex()]
            self.deformed_contours = model.reconstruct_contours(weights)
            self.plot.set_deformed_contours(self.deformed_contours)
