"""The plane of the two principal shape modes, with the examples over a shape energy."""

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray

from wormtrail.app.plots.base import Plot, set_image, set_points
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import FloatArray

_PLOT_HEIGHT_PX = 164
_BAND_COUNT = 8
_LIKELY_RGB = (52, 112, 170)
_UNLIKELY_RGB = (15, 18, 22)
_MAX_LARGE_MARKER_COUNT = 40


class EnergyPlot(Plot):
    """Data coordinates are in shape radii, as in `ShapeSpace`. The axes show percentages."""

    def __init__(self, name: str, usage_hint: str) -> None:
        super().__init__(name, usage_hint)
        self.setMinimumHeight(_PLOT_HEIGHT_PX)
        self.add_axes("Mode 1 (% of radius)", "Mode 2 (% of radius)", tick_scale=100)
        self.energy_image = self.add_image()
        self.example_markers = self.add_scatter(theme.TEXT, diameter=5)
        self._energy_swatch = pg.ScatterPlotItem(symbol="s", size=10, pen=None, brush=_LIKELY_RGB)

    def set_energy(self, image: NDArray[np.uint8], bounds: FloatArray, example_positions: FloatArray) -> None:
        """Show an `image` from `render_energy` over the (2, 2) `bounds`, and the (n, 2) examples."""
        set_image(self.energy_image, image, bounds)
        self.example_markers.setSize(5 if len(example_positions) < _MAX_LARGE_MARKER_COUNT else 3)
        set_points(self.example_markers, example_positions)
        self.set_bounds(bounds)


def render_energy(energy: FloatArray) -> NDArray[np.uint8]:
    """Convert a (rows, columns) `energy` to RGB, brighter where a shape is more likely.

    The bands have equal areas, because the kernel and PCA energies have no common scale.
    """
    thresholds = np.quantile(energy, np.arange(1, _BAND_COUNT) / _BAND_COUNT)
    fractions = np.searchsorted(thresholds, energy)[..., None] / (_BAND_COUNT - 1)
    return (_LIKELY_RGB + np.sqrt(fractions) * np.subtract(_UNLIKELY_RGB, _LIKELY_RGB)).astype(np.uint8)


def format_mode_position(point: FloatArray) -> str:
    return f"Mode 1: {point[0]:+z.1%}, mode 2: {point[1]:+z.1%}"
