"""Distance maps of polygons, and selection of interior points."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel

_DEPTH_GRID_SIZE = 48


@compile_kernel
def find_nearest_edges(
    contour: Contour, first_edge: int, edge_count: int, left: int, top: int, rows: int, columns: int
) -> tuple[Float32Array, NDArray[np.int32]]:
    """Return each pixel's distance to the nearest of `edge_count` edges, and the index of that edge.

    The edges start at vertex `first_edge` and wrap around, and the indices are relative to it. Both arrays
    are flat, in row-major order, and cover `rows` by `columns` pixels from (`left`, `top`).
    """
    pixel_count = rows * columns
    xs, ys, distances = (
        np.empty(pixel_count, np.float32),
        np.empty(pixel_count, np.float32),
        np.empty(pixel_count, np.float32),
    )
    nearest_edges = np.empty(pixel_count, np.int32)
    for y in range(rows):
        for x in range(columns):
            i = np.uint64(y * columns + x)
            xs[i], ys[i], distances[i], nearest_edges[i] = x, y, np.inf, 0
    for edge in range(edge_count):
        start, end = (first_edge + edge) % len(contour), (first_edge + edge + 1) % len(contour)
        x0, y0 = np.float32(contour[start, 0] - left), np.float32(contour[start, 1] - top)
        ex, ey = np.float32(contour[end, 0] - left) - x0, np.float32(contour[end, 1] - top) - y0
        inverse_squared_length = np.float32(1) / (ex * ex + ey * ey + np.float32(1e-12))
        for j in range(pixel_count):
            dx, dy = xs[j] - x0, ys[j] - y0
            fraction = min(max((dx * ex + dy * ey) * inverse_squared_length, np.float32(0)), np.float32(1))
            offset_x, offset_y = dx - fraction * ex, dy - fraction * ey
            squared_distance = offset_x * offset_x + offset_y * offset_y
            # Edge indices increase, so max() selects the latest improvement. A branch would not vectorize.
            nearest_edges[j] = max(
                nearest_edges[j], np.int32(edge) if squared_distance < distances[j] else np.int32(0)
            )
            distances[j] = min(distances[j], squared_distance)
    for j in range(pixel_count):
        distances[j] = np.sqrt(distances[j])
    return distances, nearest_edges


@compile_kernel
def compute_signed_distance_map(contour: Contour, rows: int, columns: int) -> FloatArray:
    """Return the exact distance from each pixel center to `contour`, negative inside, as (rows, columns)."""
    # Numba gives a literal 0 its own type, and would compile the kernel a second time.
    zero: int = np.int64(0)  # type: ignore[assignment]
    distances = find_nearest_edges(contour, zero, len(contour), zero, zero, rows, columns)[0]
    result = np.ones((rows, columns))
    for i in range(len(contour)):
        x0, y0, x1, y1 = contour[i - 1, 0], contour[i - 1, 1], contour[i, 0], contour[i, 1]
        for y in range(max(int(np.ceil(min(y0, y1))), 0), min(int(np.ceil(max(y0, y1))), rows)):
            crossing = max(int(np.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0))), 0)
            if crossing < columns:
                result[y, crossing] *= -1
    for y in range(rows):
        sign = 1.0
        for x in range(columns):
            sign *= result[y, x]
            result[y, x] = sign * distances[y * columns + x]
    return result


def find_innermost_point(contour: Contour) -> FloatArray:
    """Return the (x, y) interior point farthest from `contour`, searched on a coarse grid."""
    points, depths = _compute_depth_grid([contour])
    return points[depths.argmax()]


def sample_interior_point(
    contour: Contour, rng: np.random.Generator, other_contours: Sequence[Contour] = ()
) -> FloatArray:
    """Simulate a click: return a random (x, y) point with at least half the maximum depth in the outline.

    `other_contours` are the holes and additional components besides `contour`.
    """
    points, depths = _compute_depth_grid([contour, *other_contours])
    # If no grid point is inside a thin contour, the maximum depth is negative: use the nearest point.
    return np.asarray(rng.choice(points[depths >= min(depths.max() / 2, depths.max())]))


def _compute_depth_grid(contours: Sequence[Contour]) -> tuple[FloatArray, FloatArray]:
    """Return the points of a grid over `contours` and their signed distances to them, positive inside."""
    vertices = np.concatenate(contours)
    min_corner, cell_size = vertices.min(axis=0), max(np.ptp(vertices, axis=0).max(), 1e-9) / _DEPTH_GRID_SIZE
    distances = [
        compute_signed_distance_map((contour - min_corner) / cell_size, _DEPTH_GRID_SIZE, _DEPTH_GRID_SIZE)
        for contour in contours
    ]
    depths = -np.abs(distances).min(axis=0) * np.sign(distances).prod(axis=0)
    return min_corner + cell_size * np.indices(depths.shape)[::-1].reshape(2, -1).T, depths.ravel()
