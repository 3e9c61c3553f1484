"""Conversion between contours and masks. `rasterise(trace(mask), mask.shape)` equals `mask` exactly."""

from collections.abc import Iterable

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray, Mask
from wormtrail.core.geometry.contour import collect_edges, compute_normals, smooth_contour

# Maximum displacement, in pixels, of a vertex from the midpoint of an inside and an outside pixel center.
_MAX_SHIFT_PIXELS = 0.45
# Shorter contours enclose only a few pixels, and smoothing would remove their shape.
_MIN_SMOOTHED_VERTEX_COUNT = 16


def rasterise(contours: Iterable[Contour], shape: tuple[int, int]) -> Mask:
    """Return the mask of the pixels whose centers are inside `contours`, by the even-odd rule.

    Each contour is an (n, 2) array of (x, y) pixel coordinates. `shape` is (rows, columns).
    """
    rows, columns = shape
    edges = collect_edges(contours)
    first_rows, stop_rows = np.ceil(np.sort(edges[..., 1], axis=1)).clip(0, rows).astype(np.int64).T
    row_counts = stop_rows - first_rows
    edge_indices = np.repeat(np.arange(len(edges)), row_counts)
    y = np.arange(len(edge_indices)) - (np.cumsum(row_counts) - stop_rows)[edge_indices]
    (x0, x1), (y0, y1) = edges[edge_indices].T
    x = np.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0)).clip(0, columns).astype(np.int64)
    # Each row has an even number of crossings, so the flat mask alternates between outside and inside runs.
    run_lengths = np.diff(np.sort(y * columns + x), prepend=0, append=rows * columns)
    return np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths).reshape(shape)


def trace(mask: Mask) -> tuple[Contour, ...]:
    """Return the boundaries of `mask`, including holes, as (n, 2) arrays of (x, y) pixel coordinates.

    The contours are smoothed, but no pixel center changes between inside and outside.
    """
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return ()
    crop = np.pad(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    offset = (columns[0] - 1, rows[0] - 1)
    return tuple(_smooth_staircase(contour + offset) for contour in find_isocontours(crop, 0.5))


def find_isocontours(values: FloatArray | Float32Array | Mask, level: float) -> list[Contour]:
    """Return the (x, y) contours of `values` at `level`, by marching squares.

    All border values must be on the same side of `level`, so that every contour is closed.
    """
    # Deferred: the import is slow, and neither startup nor segmentation needs it.
    from skimage.measure import find_contours

    return [path[:-1, ::-1] for path in find_contours(values, level)]


def _smooth_staircase(midpoints: Contour) -> Contour:
    if len(midpoints) < _MIN_SMOOTHED_VERTEX_COUNT:
        return midpoints
    free_axes = midpoints % 1 != 0
    contour = midpoints
    # The step length grows with the square root of the contour length. A larger sigma would round corners.
    sigma = float(np.clip(np.sqrt(len(midpoints)) / 6, 1.2, 5))
    for _ in range(3):
        smoothed = smooth_contour(contour, sigma)
        normals = compute_normals(smoothed)
        # Move each vertex along its free axis to the smoothed tangent, damped where they are nearly parallel.
        axis_components = (normals * free_axes).sum(axis=1)
        shifts = (
            ((smoothed - midpoints) * normals).sum(axis=1)
            * axis_components
            / np.maximum(axis_components**2, 0.1)
        )
        contour = midpoints + free_axes * shifts.clip(-_MAX_SHIFT_PIXELS, _MAX_SHIFT_PIXELS)[:, None]
    return contour
