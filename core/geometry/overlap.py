"""Overlap and boundary distance metrics."""

from collections.abc import Sequence

import numpy as np
import shapely

from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask
from wormtrail.core.geometry.contour import collect_edges, compute_perimeter, resample_contour
from wormtrail.core.geometry.raster import rasterise

_OVERLAP_GRID_SIZE = 256
_DISTANCE_SAMPLE_COUNT = 400


def compute_jaccard(first: Mask, second: Mask) -> float:
    """Return the Jaccard index (intersection over union), which is 1 for two empty masks."""
    union = np.count_nonzero(first | second)
    return float(np.count_nonzero(first & second) / union) if union else 1.0


def compute_dice(first: Mask, second: Mask) -> float:
    """Return the Dice coefficient, which is 1 for two empty masks."""
    jaccard = compute_jaccard(first, second)
    return 2 * jaccard / (1 + jaccard)


def compute_contour_jaccard(first: Sequence[Contour], second: Sequence[Contour]) -> float:
    """Return the Jaccard index of two outlines in any common unit, rasterized over their bounding box."""
    points = np.concatenate([*first, *second])
    min_corner, scale = points.min(axis=0), _OVERLAP_GRID_SIZE / np.maximum(np.ptp(points, axis=0), 1e-12)
    grid_shape = (_OVERLAP_GRID_SIZE, _OVERLAP_GRID_SIZE)
    masks = [
        rasterise([(contour - min_corner) * scale - 0.5 for contour in outline], grid_shape)
        for outline in (first, second)
    ]
    return compute_jaccard(*masks)


def compute_boundary_distances(source: Sequence[Contour], target: Sequence[Contour]) -> FloatArray:
    """Return the distances from evenly spaced points on `source` to `target`, in the unit of the contours."""
    lengths = np.array([compute_perimeter(contour) for contour in source])
    counts = np.ceil(_DISTANCE_SAMPLE_COUNT * lengths / lengths.sum()).astype(int)
    points = np.concatenate(
        [resample_contour(contour, max(count, 1)) for contour, count in zip(source, counts, strict=True)]
    )
    edge_tree = shapely.STRtree(shapely.linestrings(collect_edges(target)))
    return edge_tree.query_nearest(shapely.points(points), return_distance=True, all_matches=False)[1]


def compute_mean_boundary_distance(first: Sequence[Contour], second: Sequence[Contour]) -> float:
    """Return the average symmetric boundary distance: the mean of the two directed mean distances."""
    forward = compute_boundary_distances(first, second).mean()
    backward = compute_boundary_distances(second, first).mean()
    return float(forward + backward) / 2
