"""The polar representation of a star-shaped contour, whose vertices correspond between contours."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray

ANGLE_COUNT = 72
_ANGLES = np.arange(ANGLE_COUNT) * (2 * np.pi / ANGLE_COUNT)
RAY_DIRECTIONS = np.column_stack((np.cos(_ANGLES), np.sin(_ANGLES)))


def interpolate_at_rays(contour: Contour, center: FloatArray, vertex_values: FloatArray) -> FloatArray:
    """Return (ANGLE_COUNT,) values on the rays from `center`, given a value for each vertex of `contour`."""
    x, y = (contour - center).T
    return np.interp(_ANGLES, np.arctan2(y, x), vertex_values, period=2 * np.pi)


def to_radii(contour: Contour, center: FloatArray) -> FloatArray:
    """Return the (ANGLE_COUNT,) distances from `center` to the densely sampled `contour`."""
    return interpolate_at_rays(contour, center, np.linalg.norm(contour - center, axis=1))


def from_radii(radii: FloatArray, center: FloatArray) -> Contour:
    """Return the (..., ANGLE_COUNT, 2) points at the (..., ANGLE_COUNT) `radii` from `center`."""
    return center + radii[..., None] * RAY_DIRECTIONS
