"""Region growing from a seed point."""

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.label_editing.brush import rasterize_stroke
from wormtrail.core.imaging.label_editing.components import select_components
from wormtrail.core.imaging.label_editing.crops import MaskCrop, find_nearest_voxel
from wormtrail.core.imaging.label_editing.thresholds import IntensityRange, threshold_values

_SEED_RADIUS_VOXELS = 2
_NOISE_SIGMA_VOXELS = 1.0
_OPENING_RADIUS_FRACTION = 0.08
# The erosion threshold. It is below 1, so that a few noisy voxels do not create a hole.
_MIN_CORE_FRACTION = 0.9


def grow_region(
    values: np.ndarray,
    geometry: VolumeGeometry,
    seed_point: FloatArray,
    radius_mm: float,
    intensity_range: IntensityRange | None = None,
) -> MaskCrop:
    """Return the voxels of similar intensity that are connected to the patient point `seed_point`.

    The region stays within `radius_mm` of the seed, and is empty if the seed is outside the grid or outside
    `intensity_range`. Without a range, the range is estimated, and noise and thin leaks are removed.
    """
    ball = rasterize_stroke(geometry, seed_point, seed_point, radius_mm)
    if (seed := find_nearest_voxel(geometry, seed_point)) is None:
        return MaskCrop(np.zeros_like(ball.mask), ball.offset)
    z, y, x = np.subtract(seed, ball.offset).tolist()
    crop = values[ball.box]
    if intensity_range:
        is_similar = threshold_values(crop, intensity_range)
    else:
        sigmas = _NOISE_SIGMA_VOXELS * geometry.spacing.min() / geometry.spacing
        crop = ndimage.gaussian_filter(crop, sigmas, output=np.float32, truncate=2)
        is_similar = threshold_values(crop, _estimate_range(crop, ball.mask, (z, y, x)))
        is_similar = _remove_thin_regions(is_similar, radius_mm / geometry.spacing, (z, y, x))
    return MaskCrop(select_components(is_similar & ball.mask, (z, y, x)), ball.offset)


def _remove_thin_regions(mask: Mask, radii_voxels: FloatArray, seed: tuple[int, int, int]) -> Mask:
    """Remove leaks by morphological opening of `mask`, unless `seed` is in a thin region like a vessel."""
    size = 2 * np.round(_OPENING_RADIUS_FRACTION * radii_voxels).astype(int) + 1
    is_core = ndimage.uniform_filter(mask.astype(np.float32), size) > _MIN_CORE_FRACTION
    opened = mask & ndimage.maximum_filter(is_core, size)
    return opened if opened[seed] else mask


def _estimate_range(values: np.ndarray, ball: Mask, seed: tuple[int, int, int]) -> IntensityRange:
    """Return a range around the seed's intensity that ends halfway to the surrounding tissue.

    Otsu's method splits the differences from that intensity into the seed's tissue and the others.
    """
    z, y, x = seed
    rows, columns = (slice(max(i - _SEED_RADIUS_VOXELS, 0), i + _SEED_RADIUS_VOXELS + 1) for i in (y, x))
    center = float(np.median(values[z, rows, columns]))
    differences = np.abs(values[ball] - center)
    # Without the limit, a few voxels of air or bone would form the second class.
    counts, edges = np.histogram(differences.clip(max=np.percentile(differences, 75)), 128)
    weights, sums = np.cumsum(counts), np.cumsum(counts * edges[:-1])
    between_class_variances = (sums * weights[-1] - sums[-1] * weights) ** 2.0 / np.maximum(
        weights * (weights[-1] - weights), 1
    )
    # The variance is constant across the empty bins between well-separated classes.
    best_edges = edges[1:][between_class_variances == between_class_variances.max()]
    tolerance = max(float(best_edges.mean()), abs(float(values[seed]) - center) * 1.001)
    return IntensityRange(center - tolerance, center + tolerance)
