"""The worm's stepwise tracing, which stops when the trail intersects itself."""

from collections.abc import Generator
from enum import IntEnum
from typing import Final

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray, IntArray
from wormtrail.core.geometry.contour import (
    compute_signed_area,
    contains_point,
    orient_clockwise,
    resample_contour,
    smooth_contour,
)
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.segment.run import SegmentationStep, WormEnergies
from wormtrail.core.segment.worm.graph import EdgeGraph, WeightedGraph
from wormtrail.core.segment.worm.lookahead import (
    COST_CHANNEL,
    HEADINGS,
    MOVE_LENGTHS,
    STIFFNESS_CHANNEL,
    build_state_lattices,
    find_optimal_body,
)
from wormtrail.core.segment.worm.settings import WormSettings

ON_EDGE_DISTANCE_PIXELS = 0.5
_SMOOTHING_SIGMA = 2.0
_MIN_AREA_PIXELS = 30
# The number of recent steps that are penalized, which prevents small loops around short edges.
_RECENT_STEP_COUNT = 16
_RECENT_TRAIL_COST = 20.0


class WormState(IntEnum):
    RUNNING = 0
    CLOSED = 1
    OUT_OF_BOUNDS = 2
    STEP_LIMIT_REACHED = 3


# Plain integers for the kernels.
_RUNNING, _CLOSED, _OUT_OF_BOUNDS, _STEP_LIMIT_REACHED = map(int, WormState)


class Worm[GraphType: WeightedGraph = EdgeGraph]:
    """The trail and look-ahead body of one tracing attempt. Positions are in graph pixels."""

    def __init__(
        self,
        graph: GraphType,
        cost_map: Float32Array,
        start: FloatArray,
        heading: int,
        body_length: int,
        max_steps: int,
    ) -> None:
        self.graph: Final = graph
        self._cost_map = cost_map
        self._lattices = build_state_lattices(body_length)
        self._path = np.empty((max_steps + 1, 3), np.int64)
        self._path[0] = (*start.round().clip(0, np.array(cost_map.shape[1::-1]) - 1), heading)
        self._body = np.tile(self._path[0], (body_length, 1))
        self._visit_order = np.zeros(cost_map.shape[:2], np.int64)
        self._trail_length = 1
        self._loop_start = 0
        self.state = WormState.RUNNING

    @property
    def trail(self) -> FloatArray:
        return self._path[: self._trail_length, :2].astype(np.float64)

    @property
    def body(self) -> FloatArray:
        return self._body[:, :2].astype(np.float64)

    @property
    def loop(self) -> Contour:
        """The trail without its lead-in."""
        return self.trail[self._loop_start :]

    def advance(self, step_count: int) -> None:
        """Take up to `step_count` steps, and update `state`."""
        state, self._trail_length, self._loop_start = _advance_trail(
            self._cost_map,
            *self._lattices,
            self._path,
            self._trail_length,
            self._visit_order,
            self._body,
            step_count,
        )
        self.state = WormState(state)

    def compute_energies(self, has_shape_force: bool) -> WormEnergies:
        """Return the terms of eq. 8 for `body`. With `has_shape_force`, the cost map includes that force."""
        x, y, headings = self._body.T
        cells, lengths = self._cost_map[y, x], MOVE_LENGTHS[headings]
        external = float(lengths @ cells[:, COST_CHANNEL])
        image = float(lengths @ self.graph.distance_map[y, x]) if has_shape_force else external
        is_turn = np.diff(headings, prepend=self._path[max(self._trail_length - 2, 0), 2]) != 0
        return WormEnergies(max(external - image, 0.0), image, float(is_turn @ cells[:, STIFFNESS_CHANNEL]))

    def get_failure_reason(
        self, interior_point: FloatArray, min_area: float = _MIN_AREA_PIXELS, tolerance: float = 0.0
    ) -> str:
        """Return the reason that the stopped worm has no valid loop around `interior_point`, or ""."""
        if self.state is WormState.OUT_OF_BOUNDS:
            return "it left the search region"
        if self.state is not WormState.CLOSED:
            return "it reached the step limit"
        loop = self.loop
        if abs(compute_signed_area(loop)) < min_area:
            return "its loop is too small for the structure"
        if (
            not contains_point(loop, interior_point)
            and np.hypot(*(loop - interior_point).T).min() >= tolerance
        ):
            return "its loop does not enclose the click"
        return ""

    def extract_contour(self, smoothing_sigma: float = _SMOOTHING_SIGMA) -> tuple[Contour, FloatArray]:
        """Return the smoothed canonical subpixel loop, and each vertex's edge support (0 to 1)."""
        graph = self.graph
        subpixel_loop = orient_clockwise(graph.snap_to_boundary(self.loop))
        contour = smooth_contour(resample_contour(subpixel_loop, len(subpixel_loop)), smoothing_sigma)
        x, y = contour.round().astype(int).T
        edge_support = (1.5 - graph.distance_map[y, x].astype(np.float64) / 2).clip(0, 1)
        return graph.patch.to_canonical(contour), edge_support


def advance_worm[GraphType: WeightedGraph](
    worm: Worm[GraphType], step_count: int, caption: str, shape_estimate: tuple[Contour, ...] | None
) -> Generator[SegmentationStep]:
    """Advance `worm`. Unless `shape_estimate` is None, yield a canonical frame with it after each step."""
    if shape_estimate is None:
        worm.advance(step_count)
        return
    for _ in range(step_count):
        worm.advance(1)
        if worm.state is not WormState.RUNNING:
            return
        trail = worm.trail
        yield SegmentationStep(
            caption,
            trail,
            worm.body,
            shape_estimate,
            worm_step_count=len(trail) - 1,
            worm_energies=worm.compute_energies(has_shape_force=bool(shape_estimate)),
        ).apply_transform(worm.graph.patch.to_canonical)


def build_cost_map(distance_map: Float32Array, settings: WormSettings) -> Float32Array:
    """Return a (rows, columns, 4) cost map with the image force of eq. 8 and the stiffness of eq. 10."""
    cost_map = np.zeros((*distance_map.shape, 4), np.float32)
    cost_map[..., COST_CHANNEL] = distance_map
    cost_map[..., STIFFNESS_CHANNEL] = np.where(
        distance_map <= ON_EDGE_DISTANCE_PIXELS, settings.stiffness_on_edges, settings.stiffness_in_gaps
    )
    return cost_map


def quantize_heading(direction: FloatArray) -> int:
    """Return the index in `HEADINGS` that is closest to the (dx, dy) `direction`."""
    return round(np.arctan2(direction[1], direction[0]) * len(HEADINGS) / (2 * np.pi)) % len(HEADINGS)


@compile_kernel
def _find_body_avoiding_trail(
    cost_map: Float32Array,
    recent_trail: IntArray,
    head: IntArray,
    states: IntArray,
    extent: IntArray,
    body: IntArray,
) -> None:
    """Call `find_optimal_body` with a temporary penalty on `recent_trail`."""
    # The barrier is two pixels wide, so that a diagonal move cannot cross it.
    saved_costs = np.empty(2 * len(recent_trail), np.float32)
    for i in range(len(saved_costs)):
        x, y = recent_trail[i // 2, 0] + i % 2, recent_trail[i // 2, 1]
        saved_costs[i] = cost_map[y, x, COST_CHANNEL]
        cost_map[y, x, COST_CHANNEL] += _RECENT_TRAIL_COST
    find_optimal_body(cost_map, head[0], head[1], states, extent, body)
    for i in range(len(saved_costs) - 1, -1, -1):
        cost_map[recent_trail[i // 2, 1], recent_trail[i // 2, 0] + i % 2, COST_CHANNEL] = saved_costs[i]


@compile_kernel
def _advance_trail(
    cost_map: Float32Array,
    states: IntArray,
    extents: IntArray,
    path: IntArray,
    trail_length: int,
    visit_order: IntArray,
    body: IntArray,
    step_count: int,
) -> tuple[int, int, int]:
    """Return the state, the trail length and the loop's start index. `visit_order` is 1-based."""
    rows, columns = visit_order.shape
    for _ in range(step_count):
        x, y, heading = path[trail_length - 1, 0], path[trail_length - 1, 1], path[trail_length - 1, 2]
        if min(x, y, columns - 1 - x, rows - 1 - y) < len(body):
            return _OUT_OF_BOUNDS, trail_length, 0
        if trail_length == len(path):
            return _STEP_LIMIT_REACHED, trail_length, 0
        visit_order[y, x] = trail_length
        _find_body_avoiding_trail(
            cost_map,
            path[max(trail_length - _RECENT_STEP_COUNT, 0) : max(trail_length - 3, 0)],
            path[trail_length - 1],
            states[heading],
            extents[heading],
            body,
        )
        next_x, next_y = body[0, 0], body[0, 1]
        if visit_order[next_y, next_x]:
            return _CLOSED, trail_length, visit_order[next_y, next_x] - 1
        # Two diagonal moves can intersect without sharing a pixel.
        horizontal_visit, vertical_visit = visit_order[y, next_x], visit_order[next_y, x]
        if (
            next_x != x
            and next_y != y
            and min(horizontal_visit, vertical_visit) > 0
            and abs(horizontal_visit - vertical_visit) == 1
        ):
            return _CLOSED, trail_length, max(horizontal_visit, vertical_visit) - 1
        path[trail_length, 0], path[trail_length, 1], path[trail_length, 2] = next_x, next_y, body[0, 2]
        trail_length += 1
    return _RUNNING, trail_length, 0
