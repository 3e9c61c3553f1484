"""Kernels for batches of clockwise polygons of shape (count, `VERTEX_COUNT`, 2)."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask
from wormtrail.core.jit.compiler import compile_kernel

VERTEX_COUNT = 64


@compile_kernel
def resample_polygon(polygon: Contour, result: Contour) -> None:
    """Fill `result` with vertices at equal arc-length intervals along the closed `polygon`."""
    count = len(polygon)
    lengths = np.empty(count)
    for i in range(count):
        following = i + 1 if i + 1 < count else 0
        dx, dy = polygon[following, 0] - polygon[i, 0], polygon[following, 1] - polygon[i, 1]
        lengths[i] = np.sqrt(dx * dx + dy * dy) + 1e-9
    interval, edge, distance = lengths.sum() / len(result), 0, 0.0
    for i in range(len(result)):
        while distance > lengths[edge] and edge < count - 1:
            distance -= lengths[edge]
            edge += 1
        following, fraction = edge + 1 if edge + 1 < count else 0, distance / lengths[edge]
        for axis in range(2):
            result[i, axis] = polygon[edge, axis] + fraction * (
                polygon[following, axis] - polygon[edge, axis]
            )
        distance += interval


@compile_kernel
def compute_vertex_normal(polygon: Contour, index: int) -> tuple[float, float]:
    """Return the outward unit normal at a vertex of `polygon`."""
    following = (index + 1) % VERTEX_COUNT
    dx, dy = polygon[following, 0] - polygon[index - 1, 0], polygon[following, 1] - polygon[index - 1, 1]
    scale = 1 / (np.sqrt(dx * dx + dy * dy) + 1e-9)
    return dy * scale, -dx * scale


@compile_kernel
def regularize_polygons(polygons: FloatArray, offset: float) -> FloatArray:
    """Return `polygons` smoothed, moved outward by `offset`, and resampled at equal intervals."""
    result, smoothed = np.empty_like(polygons), np.empty((VERTEX_COUNT, 2))
    for index in range(len(polygons)):
        polygon = polygons[index]
        for i in range(VERTEX_COUNT):
            normal = compute_vertex_normal(polygon, i)
            for axis in range(2):
                neighbor_sum = polygon[i - 1, axis] + polygon[(i + 1) % VERTEX_COUNT, axis]
                smoothed[i, axis] = 0.6 * polygon[i, axis] + 0.2 * neighbor_sum + offset * normal[axis]
        resample_polygon(smoothed, result[index])
    return result


@compile_kernel
def fill_polygon(polygon: Contour, left: float, top: float, cell_size: float, mask: Mask) -> None:
    """Overwrite `mask`, whose first cell is centered at (`left`, `top`), with the interior of `polygon`."""
    rows, columns = mask.shape
    mask[:] = False
    for i in range(len(polygon)):
        x0, y0 = (polygon[i - 1, 0] - left) / cell_size, (polygon[i - 1, 1] - top) / cell_size
        x1, y1 = (polygon[i, 0] - left) / cell_size, (polygon[i, 1] - top) / cell_size
        for y in range(max(int(np.ceil(min(y0, y1))), 0), min(int(np.ceil(max(y0, y1))), rows)):
            x = max(int(np.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0))), 0)
            if x < columns:
                mask[y, x] = not mask[y, x]
    for y in range(rows):
        is_inside = False
        for x in range(columns):
            is_inside ^= mask[y, x]
            mask[y, x] = is_inside


def compute_areas(polygons: FloatArray) -> FloatArray:
    """Return the signed area of each polygon."""
    x, y = polygons[..., 0], polygons[..., 1]
    return np.asarray((x * np.roll(y, -1, axis=-1) - y * np.roll(x, -1, axis=-1)).sum(axis=-1) / 2)


def fit_ellipses(polygons: FloatArray) -> FloatArray:
    """Return the ellipse of each polygon: its Fourier series, truncated after the first harmonic."""
    angles = np.arange(VERTEX_COUNT) * (2 * np.pi / VERTEX_COUNT)
    basis = np.stack((np.full(VERTEX_COUNT, np.sqrt(0.5)), np.cos(angles), np.sin(angles)))
    return np.asarray(basis.T @ (basis @ polygons) * (2 / VERTEX_COUNT))
