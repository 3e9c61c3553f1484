"""Local changes to a result that make it honor the user's constraints."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.grid import (
    find_thick_axis,
    get_voxel_coordinates,
    read_labels,
    select_coordinates,
    threshold_field,
    voxel_to_grid,
)
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume, VoxelMask
from wormtrail.core.model.segmentation import VoxelPoint
from wormtrail.core.segment.volume.adaptation import compute_intensity_log_ratios
from wormtrail.core.segment.volume.cascade import Cascade
from wormtrail.core.segment.volume.result import VolumeConstraints

type _Click = tuple[VoxelPoint, bool]
"""A point, and whether it is inside the structure."""

_ESTIMATE_VOXEL_COUNT = 150_000
_LOCAL_VOXEL_COUNT = 60_000
_MAX_SLICE_CLICK_COUNT = 2
_MIN_SLICE_ERROR_PIXELS = 1.5
_OVERSHOOT = 0.6
"""The surface's overshoot beyond a click, as a fraction of the click's depth in the error region."""
_WIDTH_RATIO = 0.16
"""The ratio of a correction's width to the cube root of the examples' volume."""
_MIN_THROUGH_PLANE_WIDTH = 0.45
_MAX_HOLE_FRACTION = 0.1
"""The maximum size of an enclosed hole to fill, relative to the added region. A larger one is a cavity."""
_MIN_KERNEL_VALUE = 0.05
_MAX_NETWORK_LOGIT = 6
_MAX_EVIDENCE_LOGIT = 2
"""The approximate maximum of `_compute_image_evidence`, which limits the voxels to evaluate."""
# Logistic regression of whether a voxel near a click is misclassified, fitted on held-back patients.
_INTERCEPT = 0.8
_KERNEL_COEFFICIENT = 2.2
_DISTANCE_COEFFICIENT = -2.5
_CLICKED_SLICE_COEFFICIENT = 0.6
_SMOOTHNESS_COEFFICIENT = 2.2
_INTENSITY_COEFFICIENT = 0.25
_NETWORK_COEFFICIENT = 0.3


def read_estimate(labels: LabelVolume, geometry: VolumeGeometry) -> Field:
    """Return `labels`, which are not empty, as a field with a margin of background."""
    source = get_voxel_coordinates(geometry)
    lower, upper = np.array([axis[box][[0, -1]] for axis, box in zip(source, labels.box, strict=True)]).T
    margin = 2 * geometry.spacing + 0.05 * (upper - lower)
    voxel_mm3 = np.prod(upper - lower + geometry.spacing) / _ESTIMATE_VOXEL_COUNT
    return read_labels(labels, source, select_coordinates(source, lower - margin, upper + margin, voxel_mm3))


def validate_constraints(constraints: VolumeConstraints, geometry: VolumeGeometry) -> None:
    """Raise `WormtrailError` if a click or a fixed slice is inconsistent with `geometry`."""
    for click in (*constraints.inside_clicks, *constraints.outside_clicks):
        validate_click(click, geometry)
    shape = geometry.shape
    for slice_index, mask in constraints.fixed_slices.items():
        if not 0 <= slice_index < shape[0] or mask.shape != shape[1:]:
            raise WormtrailError(
                t"The fixed slice {slice_index} of shape {mask.shape} does not fit a volume of shape {shape}."
            )


def validate_click(click: VoxelPoint, geometry: VolumeGeometry) -> None:
    """Raise `WormtrailError` if `click` lies outside the volume."""
    size = geometry.shape[::-1]
    if not all(-0.5 <= value <= count - 0.5 for value, count in zip(click, size, strict=True)):
        x, y, z = click
        raise WormtrailError(t"The click ({x:g}, {y:g}, {z:g}) lies outside the volume of size {size}.")


def apply_constraints(
    cascade: Cascade, geometry: VolumeGeometry, labels: LabelVolume, constraints: VolumeConstraints
) -> LabelVolume:
    """Return `labels`, changed around each constraint that it violates."""
    clicks: list[_Click] = [(click, True) for click in constraints.inside_clicks]
    clicks += [(click, False) for click in constraints.outside_clicks]
    clicks = [
        click for click in clicks if _round_click(click[0], geometry)[0] not in constraints.fixed_slices
    ]
    slice_clicks = [
        click
        for slice_index, mask in sorted(constraints.fixed_slices.items())
        for click in _find_slice_errors(labels, slice_index, mask)
    ]
    for click in (*slice_clicks, *clicks):
        if labels.voxel_count and not _is_honored(labels, click, geometry):
            opposite = [
                voxel_to_grid(geometry, point) for point, is_inside in clicks if is_inside != click[1]
            ]
            labels = _correct_locally(cascade, geometry, labels, click, opposite)
    for click in clicks:
        if not _is_honored(labels, click, geometry):
            voxel = LabelVolume(np.ones((1, 1, 1), np.bool_), _round_click(click[0], geometry))
            labels = _paint(labels, voxel, click[1])
    for slice_index, mask in constraints.fixed_slices.items():
        if np.array_equal(labels.extract_slice(slice_index, mask.shape), mask):
            continue
        for region, is_inside in ((mask, True), (~mask, False)):
            labels = _paint(labels, LabelVolume.from_mask(region[None], (slice_index, 0, 0)), is_inside)
    return labels


def _correct_locally(
    cascade: Cascade, geometry: VolumeGeometry, labels: LabelVolume, click: _Click, opposite: list[FloatArray]
) -> LabelVolume:
    """Reclassify the voxels near `click`, from their position and from the image.

    The target is the class of the click. The change avoids the `opposite` clicks, given in grid space.
    """
    point, is_inside = voxel_to_grid(geometry, click[0]), click[1]
    estimate = read_estimate(labels, geometry)
    width = _measure_depth(estimate, point, is_inside) + _WIDTH_RATIO * np.cbrt(cascade.statistics.volume_mm3)
    lower, upper = point - 2.5 * width, point + 2.5 * width
    source = get_voxel_coordinates(geometry)
    extents = np.minimum(upper, [axis[-1] for axis in source]) - np.maximum(lower, 0)
    coordinates = select_coordinates(source, lower, upper, extents.prod() / _LOCAL_VOXEL_COUNT)
    local = read_labels(labels, source, coordinates)
    is_target = (local.values >= 0.5) == is_inside
    click_index = tuple(np.abs(axis - value).argmin() for axis, value in zip(coordinates, point, strict=True))

    # Errors on thick slices are less correlated between slices than within a slice.
    widths = width * np.clip(np.median(geometry.spacing) / geometry.spacing, _MIN_THROUGH_PLANE_WIDTH, 1)
    kernel = _create_kernel(local, point, widths)
    for other in opposite:
        kernel *= 1 - _create_kernel(local, other, 0.4 * float(np.linalg.norm(other - point)) + 1e-3)
    distances = (
        ndimage.distance_transform_edt(~is_target, local.spacing)
        if is_target.any()
        else np.full(kernel.shape, width)
    )
    displacement = (1 + _OVERSHOOT) * distances[click_index] + 0.5 * local.spacing.min()
    relative_distances = distances / displacement
    logits = _INTERCEPT + _KERNEL_COEFFICIENT * kernel + _DISTANCE_COEFFICIENT * relative_distances
    if find_thick_axis(geometry) is not None:
        axis = int(geometry.spacing.argmax())
        np.moveaxis(logits, axis, 0)[click_index[axis]] += _CLICKED_SLICE_COEFFICIENT
    is_candidate = ~is_target & (kernel > _MIN_KERNEL_VALUE) & (logits > -_MAX_EVIDENCE_LOGIT)
    indices = np.flatnonzero(is_candidate)
    displaced = local.replace_values(~is_target & (kernel > relative_distances))
    evidence = _compute_image_evidence(cascade, estimate, displaced, local.get_points(indices), is_inside)
    is_changed = np.zeros_like(is_target)
    is_changed.flat[indices] = logits.flat[indices] + evidence > 0
    is_changed[click_index] = True
    max_fragment_size = is_changed.sum() * (_MAX_HOLE_FRACTION if is_inside else 1)
    is_changed |= _find_fragments(is_target, is_changed, max_fragment_size) & (kernel > 0.01)
    # On a decimated grid, the overlap with the target closes the gap to the old surface.
    is_painted = is_changed | (is_target & ndimage.binary_dilation(is_changed))
    return _paint(labels, threshold_field(local.replace_values(is_painted), geometry), is_inside)


def _compute_image_evidence(
    cascade: Cascade, estimate: Field, change: Field, points: FloatArray, is_inside: bool
) -> Float32Array:
    """Return the logits that the (n, 3) `points` have the class `is_inside`, apart from their position.

    The boundary network starts from `estimate` with the voxels of `change` set to that class.
    """
    sign = 1 if is_inside else -1
    maps = cascade.create_boundary_maps(estimate, (change.origin, change.end))
    current = estimate.resample(maps.levels[0].coordinates, pad=True)
    changed = current.replace_values(
        current.values + sign * change.resample(current.coordinates, pad=True).values
    )
    network_logits = cascade.compute_logits(replace(maps, estimate=maps.smooth_estimate(changed)), points)[0]
    logits = _NETWORK_COEFFICIENT * np.clip(network_logits, -_MAX_NETWORK_LOGIT, _MAX_NETWORK_LOGIT)
    logits += _INTENSITY_COEFFICIENT * compute_intensity_log_ratios(maps, current, points)
    logits += _SMOOTHNESS_COEFFICIENT * (maps.smooth_estimate(current).sample(points) - 0.5)
    return sign * logits


def _find_fragments(is_target: VoxelMask, is_changed: VoxelMask, max_size: float) -> VoxelMask:
    """Return the components of the opposite class, under `max_size` voxels, that the change disconnects."""
    components = ndimage.label(~is_target & ~is_changed)[0]
    sizes = np.bincount(components.ravel())
    is_fragment = np.zeros(len(sizes), np.bool_)
    is_fragment[components[ndimage.binary_dilation(is_changed)]] = True
    is_fragment &= sizes < min(max_size, int(sizes[1:].max(initial=0)))
    is_fragment[0] = False
    return is_fragment[components]


def _measure_depth(estimate: Field, point: FloatArray, is_inside: bool) -> float:
    """Return the distance in mm from `point` to the nearest sample of its class."""
    indices = np.flatnonzero((estimate.values >= min(0.5, float(estimate.values.max()))) == is_inside)
    if not len(indices):
        return float(estimate.spacing.max())
    return float(np.linalg.norm(estimate.get_points(indices) - point, axis=1).min())


def _create_kernel(field: Field, center: FloatArray, sigmas: FloatArray | float) -> Float32Array:
    z, y, x = (
        np.exp(-0.5 * np.minimum(np.abs(axis - value) / sigma, 6) ** 2).astype(np.float32)
        for axis, value, sigma in zip(
            np.ix_(*field.coordinates), center, np.broadcast_to(sigmas, 3), strict=True
        )
    )
    return np.asarray(z * y * x)


def _find_slice_errors(labels: LabelVolume, slice_index: int, mask: VoxelMask) -> list[_Click]:
    """Return clicks at the deepest differences of `labels` from `mask`, to correct the other slices."""
    actual = labels.extract_box(
        (slice(slice_index, slice_index + 1), slice(0, mask.shape[0]), slice(0, mask.shape[1]))
    )[0]
    if np.array_equal(actual, mask):
        return []
    clicks: list[_Click] = []
    for errors, is_inside in ((mask & ~actual, True), (actual & ~mask, False)):
        depths = ndimage.distance_transform_edt(np.pad(errors, 1))[1:-1, 1:-1]
        for _ in range(_MAX_SLICE_CLICK_COUNT):
            y, x = np.unravel_index(depths.argmax(), depths.shape)
            if depths[y, x] < _MIN_SLICE_ERROR_PIXELS:
                break
            clicks.append(((float(x), float(y), float(slice_index)), is_inside))
            radius = int(4 * depths[y, x])
            depths[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius] = 0
    return clicks


def _round_click(point: VoxelPoint, geometry: VolumeGeometry) -> tuple[int, int, int]:
    """Return the (slice, row, column) index of the voxel at `point`."""
    z, y, x = (
        min(max(round(value), 0), count - 1) for value, count in zip(point[::-1], geometry.shape, strict=True)
    )
    return z, y, x


def _is_honored(labels: LabelVolume, click: _Click, geometry: VolumeGeometry) -> bool:
    z, y, x = (slice(index, index + 1) for index in _round_click(click[0], geometry))
    return bool(labels.extract_box((z, y, x)).item()) == click[1]


def _paint(labels: LabelVolume, region: LabelVolume, is_inside: bool) -> LabelVolume:
    """Add `region` to `labels`, or subtract it."""
    if not region.mask.size:
        return labels
    boxes = [labels.box, region.box] if labels.mask.size else [region.box]
    z, y, x = (
        slice(min(axis.start for axis in axes), max(axis.stop for axis in axes))
        for axes in zip(*boxes, strict=True)
    )
    mask, offset = labels.extract_box((z, y, x)), (z.start, y.start, x.start)
    target = tuple(
        slice(axis.start - start, axis.stop - start) for axis, start in zip(region.box, offset, strict=True)
    )
    if is_inside:
        mask[target] |= region.mask
        return LabelVolume(mask, offset)
    mask[target] &= ~region.mask
    return LabelVolume.from_mask(mask, offset)
