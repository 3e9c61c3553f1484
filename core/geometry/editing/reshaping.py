"""Drawing and reshaping of a single contour. Coordinates must have the same unit along x and y."""

import numpy as np
import shapely

from wormtrail.core.geometry.arrays import Contour, FloatArray, Point
from wormtrail.core.geometry.contour import (
    collect_edges,
    compute_arc_lengths,
    compute_edge_lengths,
    compute_perimeter,
    compute_signed_area,
    find_closest_points,
    get_next_vertices,
    get_previous_vertices,
    interpolate_path,
    resample_contour,
    smooth_contour,
    to_closed_path,
)

_SPLINE_VERTEX_COUNT = 200
_SMOOTHED_VERTEX_COUNT_RANGE = (64, 400)
_SMOOTHING_SIGMA_FRACTION = 0.009


def remove_repeated_points(points: FloatArray) -> FloatArray:
    """Return the (n, 2) `points` without consecutive duplicates."""
    return points[np.concatenate(([True], np.diff(points, axis=0).any(axis=1)))]


def interpolate_spline(knots: FloatArray) -> Contour:
    """Return a closed centripetal Catmull-Rom spline through the (n, 2) `knots`.

    The tangents are scaled to approximate circular arcs. Fewer than three distinct knots are returned as is.
    """
    knots = knots[compute_edge_lengths(knots) > 0]
    if len(knots) < 3:
        return knots
    lengths = compute_edge_lengths(knots)
    interval = np.sqrt(lengths)[:, None]
    velocity = (get_next_vertices(knots) - knots) / interval
    previous_interval, previous_velocity = get_previous_vertices(interval), get_previous_vertices(velocity)
    tangent = (velocity * previous_interval + previous_velocity * interval) / (interval + previous_interval)
    # Unscaled Catmull-Rom tangents flatten every curve, which would underestimate the drawn area.
    turning_angle = np.abs(np.angle((velocity @ (1, 1j)) / (previous_velocity @ (1, 1j)))).clip(
        max=np.pi / 2
    )[:, None]
    tangent /= np.cos(turning_angle / 2) * np.cos(turning_angle / 4) ** 2
    segment_vertex_counts = np.ceil(_SPLINE_VERTEX_COUNT * lengths / lengths.sum()).astype(int)
    segment_indices = np.repeat(np.arange(len(knots)), segment_vertex_counts)
    t = np.concatenate([np.arange(count) / count for count in segment_vertex_counts])[:, None]
    start, end = knots[segment_indices], get_next_vertices(knots)[segment_indices]
    start_tangent, end_tangent = (
        (tangent * interval)[segment_indices],
        (get_next_vertices(tangent) * interval)[segment_indices],
    )
    cubic_term = t * (1 - t) * ((1 - t) * (start_tangent - end + start) - t * (end_tangent - end + start))
    return start + t * (end - start) + cubic_term


def smooth_stroke(path: FloatArray, spacing: float) -> FloatArray:
    """Resample the open `path` at intervals of `spacing` and smooth mouse jitter. The endpoints are fixed."""
    path = remove_repeated_points(path)
    arc_lengths = compute_arc_lengths(path)
    resampled = interpolate_path(
        path, arc_lengths, np.linspace(0, arc_lengths[-1], max(round(arc_lengths[-1] / spacing), 1) + 1)
    )
    for _ in range(3):
        resampled[1:-1] = (resampled[:-2] + 2 * resampled[1:-1] + resampled[2:]) / 4
    return resampled


def smooth_proportionally(contour: Contour) -> Contour:
    """Smooth `contour` once, with a kernel width proportional to its perimeter."""
    vertex_count = int(np.clip(len(contour), *_SMOOTHED_VERTEX_COUNT_RANGE))
    return smooth_contour(resample_contour(contour, vertex_count), _SMOOTHING_SIGMA_FRACTION * vertex_count)


def find_nearest_contour(contours: tuple[Contour, ...], point: Point | FloatArray) -> tuple[int, float]:
    """Return the index of the contour whose boundary is nearest to `point`, and the distance."""
    query = np.array([point], np.float64)
    distances = [np.linalg.norm(find_closest_points(contour, query)[0] - query) for contour in contours]
    return int(np.argmin(distances)), float(min(distances))


def find_nearest_vertex(contour: Contour, point: Point | FloatArray) -> tuple[int, float]:
    """Return the index of the vertex nearest to `point`, and the distance."""
    distances = np.hypot(*(contour - point).T)
    return int(distances.argmin()), float(distances.min())


def insert_vertex(contour: Contour, point: Point | FloatArray) -> tuple[Contour, int]:
    """Insert a vertex at the projection of `point` onto `contour`. Return the new contour and its index."""
    (projection,), (position,) = find_closest_points(contour, np.array([point], np.float64))
    index = min(int(position) + 1, len(contour))
    return np.insert(contour, index, projection, axis=0), index


def compute_falloff_weights(contour: Contour, vertex: int, radius: float) -> FloatArray:
    """Return raised-cosine vertex weights: 1 at index `vertex`, and 0 beyond the arc length `radius`."""
    arc_lengths = compute_arc_lengths(to_closed_path(contour))
    arc_distances = np.abs(arc_lengths[:-1] - arc_lengths[vertex])
    normalized_distances = np.minimum(arc_distances, arc_lengths[-1] - arc_distances) / max(
        min(radius, arc_lengths[-1] / 2), 1e-9
    )
    return np.where(normalized_distances < 1, np.cos(np.pi / 2 * normalized_distances) ** 2, 0.0)


def drag_vertex(contour: Contour, vertex: int, shift: FloatArray, radius: float) -> Contour:
    """Move the vertex at index `vertex` by `shift`, with a falloff over the arc length `radius`."""
    return contour + compute_falloff_weights(contour, vertex, radius)[:, None] * shift


def splice_stroke(contour: Contour, stroke: FloatArray, tolerance: float) -> Contour:
    """Replace the section of `contour` between the endpoints of the open `stroke` with that stroke.

    An endpoint farther than `tolerance` from the contour is an overshoot, and is trimmed to the crossing.
    """
    stroke = _trim_overshoot(contour, stroke, tolerance)
    projections, (start, end) = find_closest_points(contour, stroke[[0, -1]])
    vertex_count = len(contour)
    forward_indices = np.arange(int(end) + 1, np.ceil(start + vertex_count * (start <= end))).astype(int)
    backward_indices = np.arange(np.ceil(end + vertex_count * (end <= start)) - 1, int(start), -1).astype(int)
    # Blend the endpoints onto the contour, so that the joints are continuous.
    snapped_stroke = stroke.copy()
    for projection, path in zip(projections, (snapped_stroke, snapped_stroke[::-1]), strict=True):
        offset, arc_lengths = projection - path[0], compute_arc_lengths(path)
        blend_length = max(min(3 * float(np.linalg.norm(offset)), arc_lengths[-1] / 3), 1e-9)
        path += np.clip(1 - arc_lengths / blend_length, 0, 1)[:, None] ** 2 * offset
    candidates = (
        np.concatenate((snapped_stroke, contour[indices % vertex_count]))
        for indices in (forward_indices, backward_indices)
    )
    # The larger candidate encloses the structure, and the smaller only the corrected area.
    return max(candidates, key=lambda candidate: abs(compute_signed_area(candidate)))


def _trim_overshoot(contour: Contour, stroke: FloatArray, tolerance: float) -> FloatArray:
    crossings = _find_crossings(contour, stroke)
    is_overshoot = (
        np.hypot(*(find_closest_points(contour, stroke[[0, -1]])[0] - stroke[[0, -1]]).T) > tolerance
    )
    first, last = 0.0, len(stroke) - 1.0
    if len(crossings) == 1:
        is_overshoot &= (crossings[0] < last / 2, crossings[0] >= last / 2)
    if len(crossings):
        first, last = (
            (crossings[0] if is_overshoot[0] else first),
            (crossings[-1] if is_overshoot[1] else last),
        )
    positions = np.concatenate(([first], np.arange(int(first) + 1, np.ceil(last)), [last]))
    return interpolate_path(stroke, np.arange(len(stroke), dtype=np.float64), positions)


def _find_crossings(contour: Contour, stroke: FloatArray) -> FloatArray:
    """Return the sorted fractional vertex indices of `stroke` at which it crosses `contour`."""
    stroke_edges, contour_edges = collect_edges([stroke])[:-1], collect_edges([contour])
    stroke_indices, contour_indices = shapely.STRtree(shapely.linestrings(contour_edges)).query(
        shapely.linestrings(stroke_edges)
    )
    (start, end), (edge_start, edge_end) = (
        (stroke_edges[stroke_indices] @ (1, 1j)).T,
        (contour_edges[contour_indices] @ (1, 1j)).T,
    )
    stroke_vector, edge_vector, offset = end - start, edge_end - edge_start, edge_start - start
    with np.errstate(divide="ignore", invalid="ignore"):
        determinant = (stroke_vector.conj() * edge_vector).imag
        stroke_fraction, edge_fraction = (
            (offset.conj() * edge_vector).imag / determinant,
            (offset.conj() * stroke_vector).imag / determinant,
        )
    crosses = (stroke_fraction >= 0) & (stroke_fraction < 1) & (edge_fraction >= 0) & (edge_fraction < 1)
    return np.sort((stroke_indices + stroke_fraction)[crosses])


def is_sliver(contour: Contour, width: float) -> bool:
    """Return whether the mean width of `contour` (2 * area / perimeter) is at most `width`."""
    return len(contour) < 3 or 2 * abs(compute_signed_area(contour)) <= width * compute_perimeter(contour)
