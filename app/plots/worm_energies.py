"""The three energies of the worm's body, plotted against its step count."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, override

import numpy as np

from wormtrail.app.plots.base import Plot, Readout, create_pen, set_polylines
from wormtrail.core.geometry.arrays import FloatArray

if TYPE_CHECKING:
    from wormtrail.core.segment.run import SegmentationStep

_PLOT_HEIGHT_PX = 150
# In the order of the fields of `WormEnergies`.
_COLORS_BY_NAME = {"Shape": "#c9a6ff", "Image": "#6ec6ff", "Bending": "#8be0a4"}
# The lead-in is far from any edge, so the axis ends at this percentile of the energies, times a margin.
_AXIS_PERCENTILE = 85
_AXIS_MARGIN = 1.6


class WormEnergyPlot(Plot):
    def __init__(self) -> None:
        super().__init__("Worm energies", "At each step, the worm minimizes the sum of these three energies.")
        self.setFixedHeight(_PLOT_HEIGHT_PX)
        self.add_axes("Step", "Energy")
        self.curves = [self.add_curve(create_pen(color)) for color in _COLORS_BY_NAME.values()]
        self.set_legend(list(zip(_COLORS_BY_NAME, self.curves, strict=True)))
        self._step_counts: FloatArray = np.empty(0)
        self._energies: FloatArray = np.empty((0, len(self.curves)))
        self._lap_numbers = self._step_indices = np.empty(0, np.int64)
        self._visible_rows = np.empty(0, np.int64)

    def set_steps(self, steps: Sequence[SegmentationStep]) -> None:
        """Load the energies of a search. `show_step` selects the part that is drawn."""
        indices = [index for index, step in enumerate(steps) if step.worm_energies]
        self._step_indices = np.array(indices, np.int64)
        self._step_counts = np.array([steps[index].worm_step_count for index in indices], np.float64)
        self._energies = np.array([steps[index].worm_energies for index in indices], np.float64)
        # The step count restarts with each lap.
        self._lap_numbers = np.cumsum(np.diff(self._step_counts, prepend=0) <= 0)
        max_energy = _AXIS_MARGIN * np.percentile(self._energies.max(axis=1), _AXIS_PERCENTILE)
        self.set_bounds([(0, 0), (self._step_counts.max(), max(max_energy, 1))])

    def show_step(self, step_index: int) -> None:
        """Draw the lap that contains `step_index`, up to that step."""
        rows = np.flatnonzero(self._step_indices <= step_index)
        rows = self._visible_rows = rows[self._lap_numbers[rows] == self._lap_numbers[rows[-1:]]]
        for curve, energies in zip(self.curves, self._energies[rows].T, strict=True):
            set_polylines(curve, [np.column_stack((self._step_counts[rows], energies))])

    @override
    def get_readout(self, position: FloatArray) -> Readout | None:
        rows = self._visible_rows
        if not len(rows):
            return None
        row = rows[np.abs(self._step_counts[rows] - self.to_data(position)[0]).argmin()]
        terms = (
            f"{name.lower()} {energy:.1f}"
            for name, energy in zip(_COLORS_BY_NAME, self._energies[row], strict=True)
        )
        return Readout(f"Step {self._step_counts[row]:.0f}\n{', '.join(terms)}")
