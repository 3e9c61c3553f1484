"""The intersection of a ball with rows of voxels, which the sphere brush and the margins share."""

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray

# The rounding tolerance in mm, which includes a voxel that lies exactly at the radius.
_RADIUS_TOLERANCE_MM = 1e-6


def compute_row_intervals(
    centers: FloatArray, x_step: FloatArray, radius_mm: float
) -> tuple[FloatArray, FloatArray]:
    """Return the first and the last column within `radius_mm` of each of the (..., 3) `centers`.

    Each center is relative to column 0 of its row. A row that misses the ball gives (inf, -inf).
    """
    squared_step = x_step @ x_step
    middle = centers @ x_step / squared_step
    squared_distance = np.einsum("...i,...i", centers, centers) - middle**2 * squared_step
    squared_half_width = ((radius_mm + _RADIUS_TOLERANCE_MM) ** 2 - squared_distance) / squared_step
    half_width = np.where(squared_half_width >= 0, np.sqrt(np.abs(squared_half_width)), -np.inf)
    return np.ceil(middle - half_width), np.floor(middle + half_width)
