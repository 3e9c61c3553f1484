"""Boundary tracing of masks, fast enough to run on every frame of a scrolling view."""

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray, Mask
from wormtrail.core.jit.compiler import compile_kernel

# Maximum vertex displacement from the midpoint of an inside and an outside pixel center, in pixels.
_MAX_SHIFT_PIXELS = 0.45
_MIN_SMOOTHED_VERTEX_COUNT = 16
_SMOOTHING_RADII = (3, 2, 2, 1, 1)
_TIP_RADIUS = 3


def trace_boundaries(mask: Mask, offset: tuple[int, int] = (0, 0)) -> tuple[Contour, ...]:
    """Return the smoothed boundaries of `mask`, including holes, as (n, 2) arrays of (x, y) plus `offset`.

    Rasterizing them gives `mask` exactly. Unlike `raster.trace`, it uses a kernel and smooths less.
    """
    padded = np.zeros((len(mask) + 2, mask.shape[1] + 2), np.bool_)
    padded[1:-1, 1:-1] = mask
    edge_count = np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(
        padded[:, 1:] != padded[:, :-1]
    )
    vertices, stops = _follow_boundaries(padded, int(edge_count))
    vertices += offset[0] - 1, offset[1] - 1
    return tuple(np.split(vertices, stops)[:-1])


@compile_kernel
def _follow_boundaries(mask: NDArray[np.bool_], edge_count: int) -> tuple[FloatArray, IntArray]:
    """Return one vertex per pixel edge of a zero-padded `mask`, and the end index of each contour."""
    vertices, normals = np.empty((edge_count, 2)), np.empty((edge_count, 2))
    stops = np.empty(edge_count // 4, np.int64)
    is_left_edge_visited = np.zeros_like(mask)
    vertex_count = contour_count = 0
    for row in range(1, len(mask) - 1):
        for column in range(1, mask.shape[1] - 1):
            if mask[row, column] <= mask[row, column - 1] or is_left_edge_visited[row, column]:
                continue
            # The state is an inside pixel (x, y) and the direction (dx, dy) of an outside neighbor.
            x, y, dx, dy, start = column, row, -1, 0, vertex_count
            while not (dx == -1 and is_left_edge_visited[y, x]):
                is_left_edge_visited[y, x] |= dx == -1
                vertices[vertex_count, 0], vertices[vertex_count, 1] = x + dx / 2, y + dy / 2
                normals[vertex_count, 0], normals[vertex_count, 1] = dx, dy
                vertex_count += 1
                if not mask[y + dx, x - dy]:
                    dx, dy = -dy, dx
                elif mask[y + dx + dy, x - dy + dx]:
                    x, y, dx, dy = x - dy + dx, y + dx + dy, dy, -dx
                else:
                    x, y = x - dy, y + dx
            if vertex_count - start >= _MIN_SMOOTHED_VERTEX_COUNT:
                _smooth_along_normals(vertices[start:vertex_count], normals[start:vertex_count])
            stops[contour_count] = vertex_count
            contour_count += 1
    return vertices, stops[:contour_count]


@compile_kernel
def _smooth_along_normals(vertices: FloatArray, normals: FloatArray) -> None:
    """Move each vertex along its pixel edge's normal, toward the chord between two nearby vertices."""
    count = len(vertices)
    shifts = np.zeros(count)
    # The tip of a thin structure, where the contour reverses, is not moved.
    is_tip = np.empty(count, np.bool_)
    for index in range(count):
        before, after = vertices[index - _TIP_RADIUS], vertices[index + _TIP_RADIUS - count]
        is_tip[index] = np.hypot(after[0] - before[0], after[1] - before[1]) <= _TIP_RADIUS
    for radius in _SMOOTHING_RADII:
        previous = vertices.copy()
        for index in range(count):
            if is_tip[index]:
                continue
            before, after = previous[index - radius], previous[index + radius - count]
            chord_x, chord_y = after[0] - before[0], after[1] - before[1]
            distance = (before[0] - previous[index, 0]) * chord_y - (before[1] - previous[index, 1]) * chord_x
            slope = normals[index, 0] * chord_y - normals[index, 1] * chord_x
            step = 0.6 * distance * slope / max(slope**2, 0.1 * (chord_x**2 + chord_y**2), 1e-9)
            shift = min(max(shifts[index] + step, -_MAX_SHIFT_PIXELS), _MAX_SHIFT_PIXELS)
            for axis in range(2):
                vertices[index, axis] += (shift - shifts[index]) * normals[index, axis]
            shifts[index] = shift
