"""Shape-based interpolation between drawn slices (Raya and Udupa, 1990), along any axis of the grid."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress


def find_interpolation_axis(mask: Mask) -> int | None:
    """Return the array axis across which the slices of `mask` were drawn, or None if no axis has a gap.

    Among the axes with empty layers between occupied ones, select the axis with the densest layers.
    """
    layers_by_axis = {axis: _list_occupied_layers(mask, axis) for axis in range(3)}
    axes_with_gaps = [axis for axis, layers in layers_by_axis.items() if (np.diff(layers) > 1).any()]
    return min(axes_with_gaps, key=lambda axis: len(layers_by_axis[axis]), default=None)


def interpolate_slices(
    mask: Mask, geometry: VolumeGeometry, axis: int, progress: ProgressCallback = ignore_progress
) -> Mask:
    """Fill the empty layers along the array `axis` that lie between occupied ones, which stay unchanged.

    Signed distance maps are blended by the true positions of the layers. Their centroids are aligned first,
    so that sections that do not overlap are joined too.
    """
    result = mask.copy()
    layers = np.moveaxis(result, axis, 0)
    positions = geometry.slice_positions if axis == 0 else np.arange(len(layers))
    spacing = np.delete(geometry.spacing, axis)
    gaps = [(first, last) for first, last in pairwise(_list_occupied_layers(mask, axis)) if last - first > 1]
    for first, last in iter_with_progress(gaps, progress, "Interpolating"):
        first_map, last_map = (_compute_signed_distances(layers[index], spacing) for index in (first, last))
        displacement = np.argwhere(layers[last]).mean(axis=0) - np.argwhere(layers[first]).mean(axis=0)
        for index in range(first + 1, last):
            fraction = (positions[index] - positions[first]) / (positions[last] - positions[first])
            blend = (1 - fraction) * ndimage.shift(
                first_map, fraction * displacement, order=1, mode="nearest"
            )
            blend += fraction * ndimage.shift(
                last_map, (fraction - 1) * displacement, order=1, mode="nearest"
            )
            layers[index] = blend[1:-1, 1:-1] > 0
    return result


def _list_occupied_layers(mask: Mask, axis: int) -> np.ndarray:
    return np.flatnonzero(np.moveaxis(mask, axis, 0).any(axis=(1, 2)))


def _compute_signed_distances(layer: Mask, spacing: FloatArray) -> FloatArray:
    """Return distances in mm, positive inside, with a border of one background pixel."""
    padded = np.pad(layer, 1)
    return _compute_depths(padded, spacing) - _compute_depths(~padded, spacing)


def _compute_depths(mask: Mask, spacing: FloatArray) -> FloatArray:
    """Return distances to the nearest background pixel's edge, because its center would bias the blend."""
    distances, nearest_indices = ndimage.distance_transform_edt(mask, spacing, return_indices=True)
    step_counts = np.abs(nearest_indices - np.indices(mask.shape)).max(axis=0)
    return distances * (1 - 0.5 / np.maximum(step_counts, 1))
