"""A batch of contours with cached geometry for the learned models."""

from functools import cached_property

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray, IntArray
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT, compute_center_and_radius

COARSE_LANDMARK_COUNT = LANDMARK_COUNT // 2
"""Pose regression and the coarse boundary stage use every second landmark."""


class ContourBatch:
    def __init__(self, points: FloatArray) -> None:
        self.points = np.ascontiguousarray(points)
        """(contours, points, 2), clockwise and in correspondence with the prior's shapes."""
        self.centers, self.radii = compute_center_and_radius(self.points)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def normals(self) -> FloatArray:
        return compute_normals(self.points)

    @cached_property
    def normalized_points(self) -> FloatArray:
        """The contours centered at the origin and scaled to radius 1."""
        return (self.points - self.centers[:, None]) / self.radii[:, None, None]

    def select_contours(self, indices: IntArray) -> ContourBatch:
        return ContourBatch(self.points[indices])


def select_coarse_landmarks(contours: FloatArray) -> FloatArray:
    """Subsample (..., LANDMARK_COUNT, 2) `contours` to (..., COARSE_LANDMARK_COUNT, 2)."""
    return contours[..., :: LANDMARK_COUNT // COARSE_LANDMARK_COUNT, :]


def upsample_coarse_values(coarse_values: FloatArray) -> FloatArray:
    """Repeat (COARSE_LANDMARK_COUNT,) `coarse_values` to (LANDMARK_COUNT,)."""
    return np.repeat(coarse_values, LANDMARK_COUNT // COARSE_LANDMARK_COUNT)
