"""Initial placements of the mean shapes relative to a click."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import distance_transform_edt

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.raster import rasterise

_GRID_SIZE = 96
_CAPTURE_RANGE_RADII = 0.4
"""The maximum initial position error that pose regression corrects."""


def compute_start_shapes(means: FloatArray, holes: Sequence[Contour] = ()) -> FloatArray:
    """Return translated copies of `means`, such that each deep interior point is near the origin in one.

    `holes`, in the frame of `means`, are not interior.
    """
    return np.array([mean - anchor for mean in means for anchor in _compute_anchor_points(mean, holes)])


def _compute_anchor_points(shape: Contour, holes: Sequence[Contour]) -> FloatArray:
    scale = (_GRID_SIZE / 2 - 2) / np.abs(shape).max()
    grid_contours = [contour * scale + _GRID_SIZE / 2 for contour in (shape, *holes)]
    depth = distance_transform_edt(rasterise(grid_contours, (_GRID_SIZE, _GRID_SIZE)))
    interior_points = (np.argwhere(depth >= 0.4 * depth.max())[:, ::-1] - _GRID_SIZE / 2) / scale
    anchors = interior_points.mean(axis=0, keepdims=True)
    while True:
        # Lloyd's algorithm. Add an anchor while the 90th percentile of the distances is too large.
        for _ in range(8):
            distances = np.linalg.norm(interior_points[:, None] - anchors, axis=2)
            labels = distances.argmin(axis=1)
            anchors = np.array([interior_points[labels == label].mean(axis=0) for label in np.unique(labels)])
        min_distances = distances.min(axis=1)
        if np.quantile(min_distances, 0.9) < _CAPTURE_RANGE_RADII or len(anchors) >= 8:
            return anchors
        anchors = np.vstack((anchors, interior_points[min_distances.argmax()]))
