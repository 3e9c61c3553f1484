"""Shape-based interpolation between two outlines."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import distance_transform_edt

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import (
    compute_perimeter,
    compute_signed_area,
    orient_clockwise,
    resample_contour,
)
from wormtrail.core.geometry.raster import rasterise, trace

_GRID_SIZE = 192
_MARGIN_CELLS = 2
_CELLS_PER_VERTEX = 6
_MIN_VERTEX_COUNT = 12


def interpolate_outlines(
    first: Sequence[Contour], second: Sequence[Contour], fractions: Sequence[float]
) -> list[tuple[Contour, ...]]:
    """Return an outline for each of `fractions`, where 0 is `first` and 1 is `second`.

    Interpolates the bounding boxes linearly, and the shapes within them by their signed distance maps. The
    outlines therefore need not overlap, and holes and islands can appear or vanish. An outline is empty if no
    area remains.
    """
    (first_box, first_depth), (second_box, second_depth) = (
        _compute_normalized_depth_map(first),
        _compute_normalized_depth_map(second),
    )
    outlines = []
    for fraction in fractions:
        min_corner, max_corner = first_box + fraction * (second_box - first_box)
        traced = sorted(
            map(orient_clockwise, trace(first_depth + fraction * (second_depth - first_depth) > 0)),
            key=compute_signed_area,
        )
        resampled = (
            resample_contour(
                contour, max(round(compute_perimeter(contour) / _CELLS_PER_VERTEX), _MIN_VERTEX_COUNT)
            )
            for contour in traced
        )
        outlines.append(
            tuple(
                min_corner + (contour + 0.5 - _MARGIN_CELLS) * (max_corner - min_corner) / _GRID_SIZE
                for contour in resampled
            )[::-1]
        )
    return outlines


def _compute_normalized_depth_map(contours: Sequence[Contour]) -> tuple[FloatArray, FloatArray]:
    """Return the bounding box corners and a signed distance map (positive inside) fitted to the box."""
    points = np.concatenate(contours)
    min_corner, max_corner = points.min(axis=0), points.max(axis=0)
    scale, padded_size = (
        _GRID_SIZE / np.maximum(max_corner - min_corner, 1e-9),
        _GRID_SIZE + 2 * _MARGIN_CELLS,
    )
    mask = rasterise(
        [(contour - min_corner) * scale - 0.5 + _MARGIN_CELLS for contour in contours],
        (padded_size, padded_size),
    )
    depth = np.where(mask, distance_transform_edt(mask) - 0.5, 0.5 - distance_transform_edt(~mask))
    return np.array([min_corner, max_corner]), depth
