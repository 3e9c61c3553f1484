"""A smooth implicit surface through the boundary that the user has drawn (Turk and O'Brien, 1999)."""

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, Mask, limit_samples
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.segment.interactive.grid import BlockGrid

_BAND_WIDTH_VOXELS = 2
_MAX_BOUNDARY_SAMPLE_COUNT = 600
_MAX_CORRECTION_SAMPLE_COUNT = 200
_MAX_EVALUATION_POINT_COUNT = 20_000
_CHUNK_COUNT = 128
_RIDGE = 1e-3
# The radius of a stroke's local correction, as a fraction of the structure's extent.
_CORRECTION_RADIUS = 0.3
# The minimum ratio of the boundary's shortest to longest principal axis that determines a surface.
_MIN_AXIS_RATIO = 0.2


def interpolate_signed_distance(
    foreground: Mask, background: Mask, is_outlined: Mask, geometry: VolumeGeometry
) -> Float32Array | None:
    """Return approximate distances in mm, positive inside, to a surface that separates the two masks.

    The surface is a triharmonic spline through the points where the masks touch within `is_outlined`.
    Return None if there are none, or if they are nearly coplanar.
    """
    inside, outside = foreground & is_outlined, background & is_outlined
    is_near_boundary = inside & ndimage.binary_dilation(outside, iterations=_BAND_WIDTH_VOXELS)
    is_near_boundary |= outside & ndimage.binary_dilation(inside, iterations=_BAND_WIDTH_VOXELS)
    indices = _sample_voxels(is_near_boundary, _MAX_BOUNDARY_SAMPLE_COUNT)
    if len(indices) < 4:
        return None
    points = geometry.voxel_to_patient(indices[:, ::-1])
    variances, axes = np.linalg.eigh(np.cov(points.T))
    if variances[0] < _MIN_AXIS_RATIO**2 * variances[-1]:
        return None
    # Whitening makes the spline as stiff along an elongated structure as across it.
    whitening = axes / np.sqrt(12 * variances)
    targets = ndimage.distance_transform_edt(~outside, geometry.spacing)[*indices.T]
    targets -= ndimage.distance_transform_edt(~inside, geometry.spacing)[*indices.T]
    surface = _interpolate_samples(indices, targets, geometry, whitening, is_local=False)
    # A stroke gives only a sign, so it is used only where the spline contradicts it.
    margin_mm = np.abs(targets).mean()
    signs = foreground.astype(np.float32) - background
    is_violated = ~is_near_boundary & (signs * surface < 0)
    if not is_violated.any():
        return surface
    # Refitting the spline would overshoot far from the stroke, so a local residual is added instead.
    corrections = _sample_voxels(is_violated, _MAX_CORRECTION_SAMPLE_COUNT)
    residuals = np.append(np.zeros(len(indices)), (signs * margin_mm - surface)[*corrections.T])
    return surface + _interpolate_samples(
        np.vstack((indices, corrections)), residuals, geometry, whitening, is_local=True
    )


def _sample_voxels(mask: Mask, max_count: int) -> np.ndarray:
    return limit_samples(np.random.default_rng(0).permutation(np.argwhere(mask)), max_count)


def _interpolate_samples(
    indices: np.ndarray,
    targets: FloatArray,
    geometry: VolumeGeometry,
    whitening: FloatArray,
    *,
    is_local: bool,
) -> Float32Array:
    """Interpolate `targets`, which are given at the (n, 3) array `indices`, on the whole grid.

    If `is_local`, use a Gaussian process with an exponential kernel, and otherwise a triharmonic spline.
    """
    grid = BlockGrid.from_geometry(geometry, _MAX_EVALUATION_POINT_COUNT)
    voxels = np.stack(np.meshgrid(*grid.centers, indexing="ij")[::-1], axis=-1)
    samples, queries = (
        (geometry.voxel_to_patient(coordinates) - geometry.slice_origins[0]) @ whitening
        for coordinates in (indices[:, ::-1], voxels.reshape(-1, 3))
    )

    def compute_basis(points: FloatArray) -> FloatArray:
        """Return a column for each sample's kernel, and four more for the spline's affine term."""
        squared = np.abs((points**2).sum(axis=1)[:, None] - 2 * points @ samples.T + (samples**2).sum(axis=1))
        if is_local:
            return np.exp(-np.sqrt(squared) / _CORRECTION_RADIUS)
        return np.column_stack((squared * np.sqrt(squared), np.ones(len(points)), points))

    basis, sample_count = compute_basis(samples), len(samples)
    system = np.zeros((basis.shape[1],) * 2)
    system[:sample_count] = basis + _RIDGE * np.eye(*basis.shape)
    system[sample_count:, :sample_count] = basis[:, sample_count:].T
    weights = np.linalg.solve(system, np.pad(targets, (0, len(system) - sample_count)))
    values = np.concatenate(
        [compute_basis(chunk) @ weights for chunk in np.array_split(queries, _CHUNK_COUNT)]
    )
    return grid.upsample(values.reshape(voxels.shape[:3]).astype(np.float32))
