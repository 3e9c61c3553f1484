"""The candidates of a search, plotted among the examples in the shape space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, override

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import Signal

from wormtrail.app.plots.base import Readout, create_pen, set_points, set_polylines
from wormtrail.app.plots.energy import EnergyPlot, format_mode_position, render_energy
from wormtrail.app.viewer.search_rendering import get_candidate_color
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.contour import orient_clockwise
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.workflows.segmentation import SegmentationOutcome

if TYPE_CHECKING:
    from wormtrail.core.segment.run import SegmentationStep

_GRID_SIZE = 96
_MARGIN_FRACTION = 0.15
# The numbers of consecutive candidates are on different sides, because their markers can coincide.
_LABEL_ANCHORS = ((-0.2, 1), (1.2, 1), (1.2, 0), (-0.2, 0), (0.5, 1.2), (0.5, -0.2))


@dataclass(frozen=True, eq=False)
class CandidateMap:
    """The data of `CandidatePlot`, in shape radii. Safe to compute in any thread."""

    energy_image: NDArray[np.uint8]
    bounds: FloatArray
    """(2, 2): the minimum and maximum corner, which enclose all examples and final candidates."""
    example_positions: FloatArray
    candidate_positions: FloatArray

    @classmethod
    def from_outcome(cls, outcome: SegmentationOutcome) -> Self:
        assert outcome.prior
        space, view = outcome.prior.shape_space, CanonicalView(outcome.job.image)
        positions = np.array(
            [space.project_contour(orient_clockwise(view.from_pixels(c))) for c in outcome.candidates]
        )
        margin = _MARGIN_FRACTION * np.ptp([*space.bounds, *positions], axis=0)
        minimum = np.minimum(space.bounds[0], positions.min(axis=0) - margin)
        maximum = np.maximum(space.bounds[1], positions.max(axis=0) + margin)
        grid = np.stack(np.meshgrid(*np.linspace(minimum, maximum, _GRID_SIZE).T), axis=-1)
        kernel_energy = space.compute_energies(grid.reshape(-1, 2))[0].reshape(_GRID_SIZE, _GRID_SIZE)
        return cls(render_energy(kernel_energy), np.array([minimum, maximum]), space.positions, positions)


class CandidatePlot(EnergyPlot):
    """Shows either the final candidates or, during playback, their latest refinement."""

    candidate_selected = Signal(int)

    def __init__(self) -> None:
        super().__init__("Candidates", "Click a candidate to select it. Blue marks likely shapes.")
        self.setMaximumHeight(self.minimumHeight())
        self.candidate_map: CandidateMap | None = None
        self._pickable_positions: FloatArray = np.empty((0, 2))
        self.path_curves: list[pg.PlotCurveItem] = []
        # The markers get new brushes on every frame, which would fill pyqtgraph's symbol cache.
        self.candidate_markers = self.add_scatter(get_candidate_color(0), diameter=9, useCache=False)
        self.candidate_markers.setPen(create_pen(theme.BACKGROUND))
        self.selection_marker = self.add_ring("white", diameter=15)
        self.number_labels: list[pg.TextItem] = []
        self.set_legend(
            [
                ("Likely", self._energy_swatch),
                ("Example", self.example_markers),
                ("Candidate", self.candidate_markers),
            ]
        )

    def set_candidate_map(self, candidate_map: CandidateMap | None) -> None:
        """Show the energy and the examples of `candidate_map`, with no candidates yet."""
        self.candidate_map = candidate_map
        self._show_paths(np.empty((0, 1, 2)))
        self._clear_selection()
        if candidate_map:
            self.set_energy(candidate_map.energy_image, candidate_map.bounds, candidate_map.example_positions)
        else:
            self.energy_image.clear()
            set_points(self.example_markers, ())
        self.reset_zoom()

    def show_candidates(self, selected_index: int) -> None:
        if self.candidate_map:
            positions = self._pickable_positions = self.candidate_map.candidate_positions
            self._show_paths(positions[:, None])
            set_points(self.selection_marker, positions[selected_index])

    def show_steps(self, steps: Sequence[SegmentationStep]) -> None:
        """Show each candidate's position in the last of `steps`, and its move from the previous one."""
        if self.candidate_map is None:
            return
        recent = [step.shape_positions for step in steps if step.shape_positions is not None][-2:]
        if len(recent) == 2 and len(recent[0]) != len(recent[1]):
            del recent[0]
        paths = np.stack(recent, axis=1) if recent else np.empty((0, 1, 2))
        # An early iterate can lie outside the bounds, so it is clipped to remain visible.
        self._show_paths(paths.clip(*self.candidate_map.bounds))
        self._clear_selection()

    @override
    def get_readout(self, position: FloatArray) -> Readout | None:
        if self.candidate_map is None:
            return None
        index = self.find_nearest_point(self._pickable_positions, position)
        if index is None:
            return Readout(format_mode_position(self.to_data(position)))
        point, suffix = self._pickable_positions[index], " (best)" if index == 0 else ""
        return Readout(f"Candidate {index + 1}{suffix}\n{format_mode_position(point)}", point)

    @override
    def handle_click(self, position: FloatArray) -> None:
        if (index := self.find_nearest_point(self._pickable_positions, position)) is not None:
            self.candidate_selected.emit(index)

    def _clear_selection(self) -> None:
        self._pickable_positions = np.empty((0, 2))
        set_points(self.selection_marker, ())

    def _show_paths(self, paths: FloatArray) -> None:
        """Draw the (candidates, steps, 2) `paths`, with a marker at the end of each."""
        for index in range(len(self.path_curves), len(paths)):
            self.path_curves.append(self.add_curve(create_pen(get_candidate_color(index), 1.2)))
            label = pg.TextItem(
                str(index + 1), get_candidate_color(index), anchor=_LABEL_ANCHORS[index % len(_LABEL_ANCHORS)]
            )
            self.number_labels.append(self._add_item(label))
        for index, label in enumerate(self.number_labels):
            label.setVisible(index < len(paths))
            if index < len(paths):
                label.setPos(*paths[index, -1])
        for index, curve in enumerate(self.path_curves):
            set_polylines(curve, list(paths[index : index + 1]))
        # Reversed, so that the best candidate is drawn on top.
        brushes = [pg.mkBrush(get_candidate_color(index)) for index in reversed(range(len(paths)))]
        set_points(self.candidate_markers, paths[::-1, -1], brush=brushes)
