"""The worm without a shape force (alpha = 0), which follows only the edges around the click.

The size and edge polarity of the structure are unknown, so the worm runs at several resolutions and initial
headings, and the most salient loop is selected.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.geometry.contour import compute_normals, compute_signed_area
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.segment.run import SegmentationFailed, SegmentationStep
from wormtrail.core.segment.worm.graph import EdgeGraph
from wormtrail.core.segment.worm.lookahead import COST_CHANNEL, FLOW_X_CHANNEL, FLOW_Y_CHANNEL
from wormtrail.core.segment.worm.settings import BODY_LENGTH_RANGE, WormSettings
from wormtrail.core.segment.worm.tracing import Worm, advance_worm, build_cost_map

# Half the image width at zoom 1, in working pixels.
_HALF_SIDE_PIXELS = 96
_ZOOMS = (0.5, 1, 2, 4, 8)
_MIN_STEP_PIXELS = 0.6
# Canny's high thresholds, as multiples of the mean gradient.
_CANNY_THRESHOLDS = (1.2, 2.5)
_MAX_STEP_COUNT = 900
# The costs of a step along an edge of the wrong polarity, and of a step against the direction of rotation.
_POLARITY_COST = 5.0
_CIRCLING_COST = 12.0
_SALIENCY_TOLERANCE = 0.06
# Two opposite indices into `HEADINGS`.
_INITIAL_HEADINGS = (1, 5)
# The penalty weight of edges between the click and the loop.
_INTERIOR_EDGE_WEIGHT = 0.7
# The edge strength at which saturation begins, as a multiple of the mean gradient.
_SATURATION_KNEE = 3.0


@dataclass(frozen=True, eq=False)
class _TracingAttempt:
    graph: EdgeGraph
    cost_map: Float32Array
    heading: int

    def create_worm(self, click: FloatArray, settings: WormSettings) -> Worm:
        start = self.graph.patch.from_canonical(click)
        return Worm(self.graph, self.cost_map, start, self.heading, settings.body_length, _MAX_STEP_COUNT)


def trace_without_prior(
    view: CanonicalView, click: FloatArray, settings: WormSettings, emit_steps: bool
) -> Generator[SegmentationStep, None, Worm]:
    """Return the best closed worm around the canonical `click`, yielding only that worm's steps.

    Raises `SegmentationFailed` if no attempt closes a valid loop.
    """
    best_attempt = _find_best_attempt(view, click, settings)
    worm = best_attempt.create_worm(click, settings)
    yield from advance_worm(worm, _MAX_STEP_COUNT + 1, "Tracing the edges", () if emit_steps else None)
    return worm


def build_image_graph(view: CanonicalView) -> EdgeGraph:
    """Return the graph of all edges in the image."""
    return EdgeGraph.from_patch(
        view.resample_image(max(view.size.max() / (4 * _HALF_SIDE_PIXELS), 1.0)), _CANNY_THRESHOLDS[0]
    )


def _find_best_attempt(view: CanonicalView, click: FloatArray, settings: WormSettings) -> _TracingAttempt:
    closed_loops, failure_reasons = [], []
    for attempt in _iter_attempts(view, click, settings):
        worm = attempt.create_worm(click, settings)
        worm.advance(_MAX_STEP_COUNT + 1)
        if failure_reason := worm.get_failure_reason(attempt.graph.patch.from_canonical(click)):
            failure_reasons.append(failure_reason)
        else:
            closed_loops.append(
                (compute_loop_saliency(worm, click), abs(compute_signed_area(worm.loop)), attempt)
            )
    if not closed_loops:
        failure_reason = (
            max(failure_reasons, key=failure_reasons.count)
            if failure_reasons
            else "there are no edges near the click"
        )
        raise SegmentationFailed(
            t"The worm could not close a contour: {failure_reason}. "
            t"Click elsewhere, or outline a few examples and build a prior."
        )
    # Among similarly salient loops, prefer the finest resolution, then the smallest (innermost) loop.
    min_saliency = max(saliency for saliency, _, _ in closed_loops) - _SALIENCY_TOLERANCE
    finalists = [(area, attempt) for saliency, area, attempt in closed_loops if saliency >= min_saliency]
    return min(finalists, key=lambda pair: (pair[1].graph.patch.step, pair[0]))[1]


def _iter_graphs(view: CanonicalView, click: FloatArray) -> Iterator[EdgeGraph]:
    for zoom in _ZOOMS:
        step = view.size.max() / (2 * _HALF_SIDE_PIXELS * zoom)
        if step < _MIN_STEP_PIXELS and zoom > 1:
            return
        half_extent = _HALF_SIDE_PIXELS * step * (2 if zoom <= 1 else 1)
        border = (BODY_LENGTH_RANGE[1] + 2) * step
        min_corner, max_corner = (
            np.maximum(click - half_extent, -border),
            np.minimum(click + half_extent, view.size + border),
        )
        patch = view.extract_patch(min_corner, max_corner, step)
        for threshold in _CANNY_THRESHOLDS:
            yield EdgeGraph.from_patch(patch, threshold)


def _iter_attempts(
    view: CanonicalView, click: FloatArray, settings: WormSettings
) -> Iterator[_TracingAttempt]:
    for graph in _iter_graphs(view, click):
        if graph.edges.any():
            for cost_map in _iter_cost_maps(graph, graph.patch.from_canonical(click), settings):
                yield from (_TracingAttempt(graph, cost_map, heading) for heading in _INITIAL_HEADINGS)


def _iter_cost_maps(graph: EdgeGraph, click: FloatArray, settings: WormSettings) -> Iterator[Float32Array]:
    """Yield an edge-following and a circling cost map for each of the two edge polarities."""
    radial = np.indices(graph.edges.shape, np.float32)[::-1] - click[:, None, None].astype(np.float32)
    radial /= np.sqrt((radial**2).sum(axis=0)) + 1
    edge_normals = graph.gradient_field[:2] * (
        (graph.distance_map < 2) * (_POLARITY_COST / (graph.gradient_field[2] + 1e-9))
    )
    base_map = build_cost_map(graph.distance_map, settings)
    for normals in (edge_normals, -edge_normals):
        # For a concave shape: follow the edges with the interior always on the same side.
        following_map = base_map.copy()
        following_map[..., FLOW_X_CHANNEL] = -normals[1] - radial[1] / 2
        following_map[..., FLOW_Y_CHANNEL] = normals[0] + radial[0] / 2
        yield following_map
        # For a boundary with gaps: circle the click, and penalize edges of the wrong polarity.
        circling_map = base_map.copy()
        circling_map[..., FLOW_X_CHANNEL] = -_CIRCLING_COST * radial[1]
        circling_map[..., FLOW_Y_CHANNEL] = _CIRCLING_COST * radial[0]
        circling_map[..., COST_CHANNEL] -= np.minimum((normals * radial).sum(axis=0), 0)
        yield circling_map


def compute_loop_saliency(worm: Worm, click: FloatArray) -> float:
    """Return the loop's edge strength (at most 1) minus that between the loop and the canonical `click`."""
    click = worm.graph.patch.from_canonical(click)
    loop, field = worm.loop, worm.graph.gradient_field
    x, y = loop.astype(int).T
    normal_gradients = (field[:2, y, x].T * compute_normals(loop)).sum(axis=1) * (
        worm.graph.distance_map[y, x] < 1.5
    )
    x, y = (click + (loop[::4] - click) * np.linspace(0, 0.8, 40)[:, None, None]).astype(int).T
    interior_gradients = field[2, y, x].max(axis=-1)
    strength, clutter = (
        abs((gradients / np.hypot(gradients, _SATURATION_KNEE)).mean())
        for gradients in (normal_gradients, interior_gradients)
    )
    return float(strength - _INTERIOR_EDGE_WEIGHT * clutter)
