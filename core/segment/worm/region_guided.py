"""The worm without a prior: a candidate region from `RegionSearch` takes the place of the shape estimate."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.geometry.contour import (
    compute_normals,
    compute_perimeter,
    compute_signed_area,
    contains_point,
    get_next_vertices,
    resample_contour,
)
from wormtrail.core.geometry.distance_maps import find_innermost_point, find_nearest_edges
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.segment.postprocessing import clip_to_view
from wormtrail.core.segment.regions.closed_paths import find_closed_paths
from wormtrail.core.segment.regions.polygons import VERTEX_COUNT, regularize_polygons
from wormtrail.core.segment.regions.ranking import RegionCandidate, compute_overlaps
from wormtrail.core.segment.regions.search import RegionSearch
from wormtrail.core.segment.run import (
    Result,
    SegmentationFailed,
    SegmentationRequest,
    SegmentationStep,
    run_to_completion,
)
from wormtrail.core.segment.worm.graph import EdgeGraph, compute_distance_transform
from wormtrail.core.segment.worm.lookahead import COST_CHANNEL, FLOW_X_CHANNEL, FLOW_Y_CHANNEL
from wormtrail.core.segment.worm.settings import BODY_LENGTH_RANGE, WormSettings
from wormtrail.core.segment.worm.tracing import Worm, advance_worm, build_cost_map, quantize_heading

# The region's radius in working pixels, and the minimum size of a working pixel in image pixels.
_RADIUS_PIXELS = 45
_MIN_STEP_PIXELS = 0.5
# Canny's high threshold, in mean gradients.
_CANNY_THRESHOLD = 0.7
# The maximum distance of an edge from the region's boundary, in working pixels.
_BAND_PIXELS = 5.0
# The maximum displacement and stiffness of the closed path that adapts a region to the working resolution.
_SNAP_PIXELS = 5.0
_SNAP_STIFFNESS = 0.1
# The `Cue.ALIGNMENT` at the working resolution above which a boundary is distinct.
_DISTINCT_ALIGNMENT = 0.85
# The minimum cosine between the gradient of an edge and the region's normal.
_MIN_NORMAL_COSINE = 0.7
# The band and cosine for a distinct boundary. They admit the edges in corners that the region rounds off.
_DISTINCT_BAND_PIXELS = 9.0
_DISTINCT_MIN_NORMAL_COSINE = 0.3
# The ratio of signed to absolute edge strength above which edges of the opposite sign are removed.
_MIN_SIGN_CONSISTENCY = 0.6
_DEFAULT_ALPHA = 0.3
# The factor on alpha in each attempt.
_ALPHA_FACTORS = (1, 10)
# The cost of a counterclockwise step.
_FLOW_COST = 10.0
# A loop's minimum area, relative to the region's.
_MIN_AREA_FRACTION = 0.8
# The Jaccard index above which two traced contours are duplicates.
_DUPLICATE_OVERLAP = 0.9
# The confidence below which a result is marked for review. It is high because a click is ambiguous.
_REVIEW_THRESHOLD = 0.95


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """The edges near a region's boundary. Positions are in the pixels of `graph`."""

    graph: EdgeGraph
    polygon: Contour
    boundary_distances: Float32Array
    """(rows, columns): the distance to `polygon`."""
    normals: Float32Array
    """(rows, columns, 2): the outward normal of the nearest side of `polygon`."""
    alignment: float
    """See `Cue.ALIGNMENT`."""

    @classmethod
    def from_region(cls, view: CanonicalView, polygon: Contour) -> RegionGraph:
        """Keep the Canny edges that match the position, direction and polarity of the canonical `polygon`."""
        step = max(np.sqrt(compute_signed_area(polygon) / np.pi) / _RADIUS_PIXELS, _MIN_STEP_PIXELS)
        border = step * (_SNAP_PIXELS + _DISTINCT_BAND_PIXELS + BODY_LENGTH_RANGE[1] + 2)
        patch = view.extract_patch(polygon.min(axis=0) - border, polygon.max(axis=0) + border, step)
        graph, polygon = EdgeGraph.from_patch(patch, _CANNY_THRESHOLD), patch.from_canonical(polygon)
        polarity = _estimate_polarity(graph, polygon)
        # Only a distinct boundary is adapted. A faint one is more reliable at its original resolution.
        snapped = _snap_to_edges(graph, polygon, polarity)
        fluxes, magnitudes = _sample_fluxes(graph, snapped)
        alignment = float(((fluxes / (magnitudes + 1e-6)) ** 6).mean())
        band, min_cosine = _BAND_PIXELS, _MIN_NORMAL_COSINE
        if alignment > _DISTINCT_ALIGNMENT:
            polygon, band, min_cosine = snapped, _DISTINCT_BAND_PIXELS, _DISTINCT_MIN_NORMAL_COSINE
        distances, side_indices = find_nearest_edges(polygon, 0, len(polygon), 0, 0, *graph.edges.shape)
        distances, side_indices = (
            distances.reshape(graph.edges.shape),
            side_indices.reshape(graph.edges.shape),
        )
        normals = (
            compute_normals((polygon + get_next_vertices(polygon)) / 2)
            .astype(np.float32)
            .take(side_indices, axis=0)
        )
        y, x = np.nonzero(graph.edges & (distances < band))
        fluxes = (graph.gradient_field[:2, y, x].T * normals[y, x]).sum(axis=1)
        cosines = fluxes / graph.gradient_field[2, y, x]
        is_plausible = (polarity * cosines if polarity else np.abs(cosines)) > min_cosine
        edges = np.zeros_like(graph.edges)
        edges[y, x] = is_plausible
        graph = replace(graph, edges=edges, distance_map=compute_distance_transform(edges, band))
        return cls(graph, polygon, distances, normals, alignment)

    def build_cost_map(self, alpha: float, settings: WormSettings) -> Float32Array:
        """Return the image force plus `alpha` times the shape force, with a clockwise flow."""
        cost_map = build_cost_map(self.graph.distance_map, settings)
        cost_map[..., COST_CHANNEL] += alpha * self.boundary_distances
        cost_map[..., FLOW_X_CHANNEL] = -_FLOW_COST * self.normals[..., 1]
        cost_map[..., FLOW_Y_CHANNEL] = _FLOW_COST * self.normals[..., 0]
        return cost_map


def _sample_fluxes(graph: EdgeGraph, polygon: Contour) -> tuple[FloatArray, Float32Array]:
    """Return the gradient's outward component and its magnitude at each vertex of `polygon`."""
    x, y = polygon.round().astype(int).T
    return (graph.gradient_field[:2, y, x].T * compute_normals(polygon)).sum(axis=1), graph.gradient_field[
        2, y, x
    ]


def _estimate_polarity(graph: EdgeGraph, polygon: Contour) -> float:
    """Return 1 if `polygon` is consistently darker inside, -1 if it is brighter, and otherwise 0."""
    fluxes, _ = _sample_fluxes(graph, polygon)
    return (
        float(np.sign(fluxes.sum()))
        if abs(fluxes.sum()) > _MIN_SIGN_CONSISTENCY * np.abs(fluxes).sum()
        else 0.0
    )


def _snap_to_edges(graph: EdgeGraph, polygon: Contour, polarity: float) -> Contour:
    # The square root keeps a strong edge from outweighing a weak one.
    field = graph.gradient_field[:2] / np.sqrt(graph.gradient_field[2] + 1)
    offsets = np.arange(-_SNAP_PIXELS, _SNAP_PIXELS + 1)
    paths = find_closed_paths(
        np.stack(tuple(field), axis=-1), polygon[None], np.array([polarity]), offsets, _SNAP_STIFFNESS
    )
    return np.asarray(regularize_polygons(paths, 0.0)[0])


def find_region_candidates(request: SegmentationRequest) -> list[RegionCandidate]:
    """Return the candidates for `request`, which has a click or an initial contour, best first.

    Raises `SegmentationFailed` if no candidate separates its inside points from its outside points.
    """
    search, click, initial_contour = RegionSearch(request.view), request.click, request.initial_contour
    if not (len(request.inside_points) or len(request.outside_points)):
        if initial_contour is not None:
            return search.find_in_ellipse(initial_contour)
        assert click is not None
        return search.find_around_click(click)
    if click is None:
        assert initial_contour is not None
        click = find_innermost_point(initial_contour)
    candidates = search.find_corrections(
        click, initial_contour, request.inside_points, request.outside_points
    )
    if not candidates:
        raise SegmentationFailed(
            t"No contour separates the inside points ({len(request.inside_points)}) from the outside points "
            t"({len(request.outside_points)}). Use the editing tools."
        )
    return candidates


def trace_candidates(
    request: SegmentationRequest, candidates: list[RegionCandidate], settings: WormSettings
) -> Generator[SegmentationStep, None, Result]:
    """Trace each of `candidates` with a worm, and yield the steps of the first."""
    polygons = tuple(candidate.polygon for candidate in candidates)
    regions = [RegionGraph.from_region(request.view, polygon) for polygon in polygons]
    tracing = _trace_region(request, polygons[0], regions[0], settings, request.emit_steps)
    while True:
        try:
            step = next(tracing)
        except StopIteration as stop:
            contour, edge_support = stop.value
            break
        yield replace(step, shape_estimate=(), candidates=polygons, best_index=0)
    alternatives = tuple(
        run_to_completion(_trace_region(request, polygon, region, settings, False))[0]
        for polygon, region in zip(polygons[1:], regions[1:], strict=True)
    )
    contours = _remove_duplicates([contour, *alternatives])
    confidence = candidates[0].expected_overlap * regions[0].alignment
    reason = "No prior: verify the contour." if confidence < _REVIEW_THRESHOLD else ""
    return Result(contour, confidence, reason, edge_support, tuple(contours[1:]))


def _trace_region(
    request: SegmentationRequest,
    polygon: Contour,
    region: RegionGraph,
    settings: WormSettings,
    emit_steps: bool,
) -> Generator[SegmentationStep, None, tuple[Contour, FloatArray | None]]:
    """Return the worm's contour and edge support, or `polygon` and None if it closes no valid loop."""
    graph, click = region.graph, request.click
    if click is None or not contains_point(polygon, click):
        click = find_innermost_point(polygon)
    start = graph.patch.from_canonical(click)
    column, row = start.round().astype(int)
    heading = quantize_heading(region.normals[row, column].astype(np.float64))
    max_steps = int(2 * compute_perimeter(region.polygon))
    min_area = _MIN_AREA_FRACTION * compute_signed_area(region.polygon)
    for factor in _ALPHA_FACTORS:
        cost_map = region.build_cost_map(factor * (settings.alpha or _DEFAULT_ALPHA), settings)
        worm = Worm(graph, cost_map, start, heading, settings.body_length, max_steps)
        caption = (
            "Tracing the edges of the best candidate" if factor == 1 else "Retrying closer to the candidate"
        )
        yield from advance_worm(worm, max_steps + 1, caption, (region.polygon,) if emit_steps else None)
        if not worm.get_failure_reason(start, min_area):
            contour, edge_support = worm.extract_contour()
            if _separates_points(contour, request):
                if emit_steps:
                    yield SegmentationStep(
                        "Closed contour, with the lead-in removed", graph.patch.to_canonical(worm.loop)
                    )
                return clip_to_view(request.view, contour), edge_support
    return clip_to_view(request.view, polygon), None


def _remove_duplicates(contours: list[Contour]) -> list[Contour]:
    """Omit each contour that repeats an earlier one, which happens when two worms find the same edges."""
    polygons = np.array([resample_contour(contour, VERTEX_COUNT) for contour in contours])
    is_duplicate = np.tril(compute_overlaps(polygons, polygons) > _DUPLICATE_OVERLAP, -1).any(axis=1)
    return list(compress(contours, ~is_duplicate))


def _separates_points(contour: Contour, request: SegmentationRequest) -> bool:
    has_inside_points = all(contains_point(contour, point) for point in request.inside_points)
    return has_inside_points and not any(contains_point(contour, point) for point in request.outside_points)
