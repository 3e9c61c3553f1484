"""Measurement, resampling and smoothing of closed polygons."""

from collections.abc import Iterable

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask, Point


def get_next_vertices(contour: Contour) -> Contour:
    """Return the cyclic successor of each vertex of `contour`, which has shape (..., n, 2)."""
    return np.concatenate((contour[..., 1:, :], contour[..., :1, :]), axis=-2)


def get_previous_vertices(contour: Contour) -> Contour:
    """Return the cyclic predecessor of each vertex of `contour`, which has shape (..., n, 2)."""
    return np.concatenate((contour[..., -1:, :], contour[..., :-1, :]), axis=-2)


def collect_edges(contours: Iterable[Contour]) -> FloatArray:
    """Return the start and end points of all edges of `contours`, with shape (edges, 2, 2)."""
    contours = [contour for contour in contours if len(contour)]
    starts = np.concatenate([np.empty((0, 2)), *contours])
    lengths = np.array([len(contour) for contour in contours], np.int64)
    successors = np.arange(1, len(starts) + 1)
    successors[lengths.cumsum() - 1] -= lengths
    return np.stack((starts, starts[successors]), axis=1)


def _compute_cross_products(contour: Contour) -> FloatArray:
    next_vertices = get_next_vertices(contour)
    return contour[:, 0] * next_vertices[:, 1] - next_vertices[:, 0] * contour[:, 1]


def compute_signed_area(contour: Contour) -> float:
    """Return the shoelace area, which is positive if `contour` is clockwise on screen (y down)."""
    return float(_compute_cross_products(contour).sum() / 2)


def orient_clockwise(contour: Contour) -> Contour:
    """Return `contour`, reversed if necessary so that it is clockwise on screen."""
    return contour if compute_signed_area(contour) >= 0 else contour[::-1].copy()


def compute_edge_lengths(contour: Contour) -> FloatArray:
    """Return the distance from each vertex to its successor, with shape (..., n)."""
    edges = get_next_vertices(contour) - contour
    return np.hypot(edges[..., 0], edges[..., 1])


def compute_perimeter(contour: Contour) -> float:
    return float(compute_edge_lengths(contour).sum())


def compute_centroid(contour: Contour) -> FloatArray:
    """Return the (x, y) centroid of the enclosed area, or the mean vertex if the area is zero."""
    cross_products = _compute_cross_products(contour)
    if abs(cross_products.sum()) < 1e-12:
        return contour.mean(axis=0)
    return cross_products @ (contour + get_next_vertices(contour)) / (3 * cross_products.sum())


def compute_arc_lengths(path: FloatArray) -> FloatArray:
    """Return the cumulative arc length at each vertex of the open (n, 2) `path`, starting at 0."""
    steps = path[1:] - path[:-1]
    return np.concatenate(([0.0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()))


def interpolate_path(path: FloatArray, parameters: FloatArray, query_parameters: FloatArray) -> FloatArray:
    """Interpolate `path` linearly at `query_parameters`.

    `parameters` has one increasing value per vertex, such as its arc length. The result has shape (k, 2).
    """
    return np.column_stack([np.interp(query_parameters, parameters, path[:, axis]) for axis in (0, 1)])


def to_closed_path(contour: Contour) -> FloatArray:
    """Return `contour` with its first vertex repeated at the end, with shape (n + 1, 2)."""
    return np.concatenate((contour, contour[:1]))


def resample_contour(contour: Contour, vertex_count: int) -> Contour:
    """Return `vertex_count` vertices at equal arc-length intervals, starting at the first vertex."""
    path = to_closed_path(contour)
    distances = compute_arc_lengths(path)
    return interpolate_path(path, distances, np.arange(vertex_count) * (distances[-1] / vertex_count))


def compute_normals(contour: Contour) -> FloatArray:
    """Return unit vertex normals of shape (..., n, 2), which point outward if `contour` is clockwise."""
    # Use complex numbers, because NumPy is slow along an axis of length 2.
    tangent = np.ascontiguousarray(
        get_next_vertices(contour) - get_previous_vertices(contour), np.float64
    ).view(np.complex128)
    return (tangent * (-1j / np.maximum(np.abs(tangent), 1e-12))).view(np.float64)


def smooth_contour(contour: Contour, sigma: float) -> Contour:
    """Low-pass filter `contour` without shrinking it. `sigma` is the Gaussian width in vertices."""
    frequency = 2 * np.pi * np.fft.rfftfreq(len(contour))
    gaussian = np.exp(-0.5 * (sigma * frequency) ** 2)
    # Twicing (adding back the smoothed residual) flattens the passband, which preserves wide curves.
    response = gaussian * (2 - gaussian)
    return np.fft.irfft(np.fft.rfft(contour, axis=0) * response[:, None], len(contour), axis=0)


def subdivide_contour(contour: Contour) -> Contour:
    """Double the vertex count by four-point interpolatory subdivision: (..., n, 2) to (..., 2n, 2)."""
    next_vertices = get_next_vertices(contour)
    midpoints = (
        9 * (contour + next_vertices) - get_previous_vertices(contour) - get_next_vertices(next_vertices)
    ) / 16
    return np.stack((contour, midpoints), axis=-2).reshape(*contour.shape[:-2], -1, 2)


def contains_point(contour: Contour, point: Point | FloatArray) -> bool:
    """Return whether `point` is inside `contour`, by the even-odd rule."""
    return bool(contains_point_batch(contour, point))


def contains_point_batch(contours: FloatArray, point: Point | FloatArray) -> Mask:
    """Return whether `point` is inside each of the (..., n, 2) `contours`, by the even-odd rule."""
    start = contours - point
    end = get_next_vertices(start)
    ends_below = end[..., 1] > 0
    crosses = (start[..., 1] > 0) != ends_below
    crosses_on_right = (start[..., 0] * end[..., 1] > end[..., 0] * start[..., 1]) == ends_below
    return np.logical_xor.reduce(crosses & crosses_on_right, axis=-1)


def find_closest_points(contour: Contour, points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Project the (k, 2) `points` onto `contour`.

    Returns the projections, with shape (k, 2), and their fractional vertex indices, with shape (k,).
    """
    edges = get_next_vertices(contour) - contour
    dx, dy = points[:, :1] - contour[:, 0], points[:, 1:] - contour[:, 1]
    fractions = ((dx * edges[:, 0] + dy * edges[:, 1]) / np.maximum((edges**2).sum(axis=1), 1e-24)).clip(0, 1)
    edge_indices = ((dx - fractions * edges[:, 0]) ** 2 + (dy - fractions * edges[:, 1]) ** 2).argmin(axis=1)
    nearest_fractions = fractions[np.arange(len(points)), edge_indices]
    return contour[edge_indices] + nearest_fractions[:, None] * edges[
        edge_indices
    ], edge_indices + nearest_fractions


def create_ellipse(center: Point, radii: Point, angle: float = 0.0, vertex_count: int = 96) -> Contour:
    """Return a clockwise ellipse whose first semi-axis is rotated by `angle` radians from the x axis."""
    angles = np.arange(vertex_count) * (2 * np.pi / vertex_count)
    points = (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)) * np.exp(1j * angle)
    return np.column_stack((points.real + center[0], points.imag + center[1]))
