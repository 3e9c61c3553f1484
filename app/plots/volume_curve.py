"""A structure's volume over the phases of a cine."""

from typing import override

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal

from wormtrail.app.plots.base import Plot, Readout, create_pen, set_points
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.measure.volume_curve import VolumeCurve

_PLOT_HEIGHT_PX = 176
_HEADROOM_FACTOR = 1.25
_MIN_RANGE_ML = 1e-6
_PHASE_MARGIN_FRACTION = 0.05
_MAX_PHASE_TICK_COUNT = 12
_PHASE_TICK_STEPS = (1, 5, 10, 20, 50)


class VolumeCurvePlot(Plot):
    """Data coordinates are the 1-based phase number and the volume in ml."""

    phase_selected = Signal(int)
    """The 0-based phase under a click or a drag."""
    prefers_readout_at_bottom = True

    def __init__(self) -> None:
        super().__init__("Volume curve", "Click or drag to go to a phase.")
        self.setFixedHeight(_PLOT_HEIGHT_PX)
        self.add_axes("Phase", "Volume (ml)")
        self.curve: VolumeCurve | None = None
        cursor_pen = create_pen(theme.MUTED, style=Qt.PenStyle.DotLine)
        self.phase_line = self._add_item(pg.InfiniteLine(pen=cursor_pen))
        self.volume_line = self.add_curve(create_pen(theme.ACCENT, 1.5))
        self.final_markers = self.add_scatter(theme.ACCENT, diameter=5)
        self.provisional_markers = self.add_scatter(theme.WARNING, diameter=5)
        self.phase_labels: list[pg.TextItem] = []

    def set_curve(self, curve: VolumeCurve | None, structure_name: str = "") -> None:
        """Show `curve`, or hide the plot if it is None."""
        self.curve = curve
        self.setVisible(curve is not None)
        if curve is None:
            self.reset_zoom()
            return
        # NaN interrupts the line at phases that have no volume.
        points = np.full((curve.phase_count, 2), np.nan)
        points[:, 0] = np.arange(curve.phase_count) + 1
        for volume in curve.volumes:
            points[volume.phase, 1] = volume.volume_ml
        self.volume_line.setData(*points.T)
        provisional_phases = [volume.phase for volume in curve.volumes if volume.provisional]
        final_phases = [volume.phase for volume in curve.volumes if not volume.provisional]
        set_points(self.provisional_markers, points[provisional_phases])
        set_points(self.final_markers, points[final_phases])
        self._show_phase_labels(curve, points)
        provisional_entries = [("Provisional", self.provisional_markers)] if provisional_phases else []
        self.set_legend([(structure_name, self.volume_line), *provisional_entries])
        self._fit_axes(curve)

    def set_current_phase(self, phase_index: int) -> None:
        self.phase_line.setValue(phase_index + 1)

    @override
    def get_readout(self, position: FloatArray) -> Readout | None:
        if self.curve is None:
            return None
        phase_index = self._get_phase_at(position)
        label = self.curve.phase_labels.get(phase_index)
        title = f"Phase {phase_index + 1} ({label})" if label else f"Phase {phase_index + 1}"
        volume = next((volume for volume in self.curve.volumes if volume.phase == phase_index), None)
        if volume is None:
            return Readout(f"{title}: not measured")
        suffix = ", provisional" if volume.provisional else ""
        point = np.array([phase_index + 1, volume.volume_ml])
        return Readout(f"{title}: {volume.volume_ml:.1f} ml{suffix}", point)

    @override
    def handle_click(self, position: FloatArray) -> None:
        if self.curve:
            self.phase_selected.emit(self._get_phase_at(position))

    @override
    def handle_drag(self, previous_position: FloatArray, position: FloatArray) -> None:
        self.handle_click(position)

    def _get_phase_at(self, position: FloatArray) -> int:
        assert self.curve
        return min(max(round(self.to_data(position)[0]), 1), self.curve.phase_count) - 1

    def _show_phase_labels(self, curve: VolumeCurve, points: FloatArray) -> None:
        while self.phase_labels:
            self.view_box.removeItem(self.phase_labels.pop())
        for phase_index, text in curve.phase_labels.items():
            if np.isfinite(points[phase_index, 1]):
                label = self._add_item(pg.TextItem(text, theme.TEXT, anchor=(0.5, 1)))
                label.setFont(self._small_font)
                label.setPos(*points[phase_index])
                self.phase_labels.append(label)

    def _fit_axes(self, curve: VolumeCurve) -> None:
        tick_step = next(
            (step for step in _PHASE_TICK_STEPS if curve.phase_count <= step * _MAX_PHASE_TICK_COUNT),
            _PHASE_TICK_STEPS[-1],
        )
        phase_numbers = sorted({1, *range(tick_step, curve.phase_count + 1, tick_step)})
        self.axes["bottom"].setTicks([[(number, str(number)) for number in phase_numbers]])
        margin = _PHASE_MARGIN_FRACTION * (curve.phase_count - 1)
        max_volume = max(_MIN_RANGE_ML, *(volume.volume_ml for volume in curve.volumes))
        self.set_bounds([(1 - margin, 0), (curve.phase_count + margin, _HEADROOM_FACTOR * max_volume)])
