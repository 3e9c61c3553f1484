"""Margins and smoothing. Each function returns a new mask on the same grid."""

import math

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import Float32Array, Mask
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.label_editing.balls import compute_row_intervals
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress

GAUSSIAN_RADIUS_SIGMAS = 3.0
_SHRINKAGE_COMPENSATION = 1 + math.sqrt(2)


def dilate_mask(
    mask: Mask, geometry: VolumeGeometry, margin_mm: float, progress: ProgressCallback = ignore_progress
) -> Mask:
    """Return the voxels whose centers are within `margin_mm` of the center of a voxel of `mask`.

    It dilates runs of voxels, so it is exact on tilted and uneven stacks, unlike a distance transform.
    """
    slice_count, row_count, column_count = mask.shape
    # Each run is a pair of consecutive edges: its first column, and the column after its last.
    edges = [np.nonzero(np.diff(layer, prepend=False, append=False)) for layer in mask]
    result = np.zeros_like(mask)
    positions, origins, width = geometry.slice_positions, geometry.slice_origins, column_count + 1
    row_radius = math.ceil(margin_mm * np.linalg.norm(geometry.patient_to_in_plane[:, 1])) + 1
    for target in iter_with_progress(range(slice_count), progress, "Applying the margin"):
        starts: list[np.ndarray] = []
        stops: list[np.ndarray] = []
        for source in np.flatnonzero(np.abs(positions - positions[target]) <= margin_mm + 1e-6):
            shift = origins[source] - origins[target]
            row_offsets = np.arange(-row_radius, row_radius + 1) + round(
                shift @ geometry.patient_to_in_plane[:, 1]
            )
            centers = shift - np.outer(row_offsets, geometry.y_step)
            first, last = compute_row_intervals(centers, geometry.x_step, margin_mm)
            is_hit = first <= last
            edge_rows, edge_columns = edges[source]
            # Rows outside the mask accumulate in a border row on each side.
            row_starts = ((edge_rows[::2, None] + row_offsets[is_hit]).clip(-1, row_count) + 1) * width
            for indices, columns, extension in (
                (starts, edge_columns[::2], first),
                (stops, edge_columns[1::2], last),
            ):
                extended = columns[:, None] + extension[is_hit].astype(np.intp)
                indices.append((row_starts + extended.clip(0, column_count)).ravel())
        start_counts, stop_counts = (
            np.bincount(np.concatenate(indices), minlength=(row_count + 2) * width)
            for indices in (starts, stops)
        )
        result[target] = np.cumsum(start_counts - stop_counts).reshape(-1, width)[1:-1, :-1] > 0
    return result


def erode_mask(
    mask: Mask, geometry: VolumeGeometry, margin_mm: float, progress: ProgressCallback = ignore_progress
) -> Mask:
    """Remove the voxels within `margin_mm` of the background. The border of the grid is not background."""
    return ~dilate_mask(~mask, geometry, margin_mm, progress)


def smooth_mask(mask: Mask, geometry: VolumeGeometry, sigma_mm: float) -> Mask:
    """Remove surface detail smaller than about `sigma_mm`.

    A thresholded Gaussian shrinks every convex surface. As in Taubin's method, a second pass with a negative
    weight cancels that to first order in the curvature.
    """
    blurred = blur_values(mask, geometry, sigma_mm)
    blurred += _SHRINKAGE_COMPENSATION * (blurred - blur_values(blurred, geometry, sigma_mm))
    return blurred > 0.5


def blur_values(values: np.ndarray, geometry: VolumeGeometry, sigma_mm: float) -> Float32Array:
    """Apply a Gaussian along each axis of the grid, weighting slices by their positions and thicknesses."""
    blurred = ndimage.gaussian_filter(
        values.astype(np.float32),
        sigma_mm / geometry.spacing[1:],
        mode="nearest",
        truncate=GAUSSIAN_RADIUS_SIGMAS,
        axes=(1, 2),
    )
    distances = np.abs(geometry.slice_positions[:, None] - geometry.slice_positions) / sigma_mm
    weights = np.exp(-(distances**2) / 2) * (distances <= GAUSSIAN_RADIUS_SIGMAS) * geometry.voxel_volumes_mm3
    weights /= weights.sum(axis=1, keepdims=True)
    return np.tensordot(weights.astype(np.float32), blurred, axes=1)
