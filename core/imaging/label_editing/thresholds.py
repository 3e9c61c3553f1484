"""Selecting voxels by intensity."""

from typing import NamedTuple

import numpy as np

from wormtrail.core.geometry.arrays import Mask
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress


class IntensityRange(NamedTuple):
    """Inclusive bounds, in modality values."""

    lower: float
    upper: float


def threshold_values(
    values: np.ndarray, intensity_range: IntensityRange, progress: ProgressCallback = ignore_progress
) -> Mask:
    """Return the mask of the [slice, row, column] `values` that are within `intensity_range`."""
    lower, upper = intensity_range
    if values.dtype.kind == "i":
        # Comparing with a float would convert every value.
        lower, upper = int(np.ceil(lower)), int(np.floor(upper))
    mask = np.empty(values.shape, np.bool_)
    for index in iter_with_progress(range(len(values)), progress, "Thresholding"):
        np.logical_and(values[index] >= lower, values[index] <= upper, out=mask[index])
    return mask
