"""Edits of a whole structure. Each works on a crop around its voxels, and returns new labels."""

from collections.abc import Callable, Sequence

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.label_editing import components, interpolation, morphology, planes
from wormtrail.core.imaging.label_editing.crops import (
    crop_geometry,
    expand_box,
    find_nearest_voxel,
    get_box_offset,
    join_boxes,
)
from wormtrail.core.imaging.label_editing.thresholds import IntensityRange, threshold_values
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.progress import ProgressCallback, ignore_progress


def apply_margin(
    labels: LabelVolume,
    geometry: VolumeGeometry,
    margin_mm: float,
    progress: ProgressCallback = ignore_progress,
) -> LabelVolume:
    """Grow `labels` by `margin_mm`, or shrink them if it is negative."""
    operation = morphology.dilate_mask if margin_mm > 0 else morphology.erode_mask
    return _edit_crop(
        labels,
        geometry,
        max(margin_mm, 0),
        lambda mask, grid: operation(mask, grid, abs(margin_mm), progress),
    )


def smooth_labels(labels: LabelVolume, geometry: VolumeGeometry, sigma_mm: float) -> LabelVolume:
    margin_mm = morphology.GAUSSIAN_RADIUS_SIGMAS * sigma_mm
    return _edit_crop(
        labels, geometry, margin_mm, lambda mask, grid: morphology.smooth_mask(mask, grid, sigma_mm)
    )


def fill_holes(labels: LabelVolume) -> LabelVolume:
    """Fill the background that is enclosed within a slice, which includes every closed cavity."""
    return LabelVolume(components.fill_holes(labels.mask, per_slice=True), labels.offset)


def fill_cavities(labels: LabelVolume) -> LabelVolume:
    """Fill only the background that is enclosed in 3D, which preserves the lumen of a tube."""
    return LabelVolume(components.fill_holes(labels.mask), labels.offset)


def restrict_to_range(
    labels: LabelVolume, values: np.ndarray, intensity_range: IntensityRange
) -> LabelVolume:
    """Remove the voxels whose intensity in the uncropped `values` is outside `intensity_range`."""
    return LabelVolume.from_mask(
        labels.mask & threshold_values(values[labels.box], intensity_range), labels.offset
    )


def keep_largest_island(labels: LabelVolume, geometry: VolumeGeometry) -> LabelVolume:
    return _edit_crop(labels, geometry, 0, components.select_largest_component)


def select_island(labels: LabelVolume, geometry: VolumeGeometry, point: FloatArray) -> LabelVolume:
    """Return the component at the patient `point`. Raise `WormtrailError` if there is none."""
    if voxel := find_nearest_voxel(geometry, point):
        z, y, x = (index - start for index, start in zip(voxel, labels.offset, strict=True))
        is_in_box = all(0 <= index < size for index, size in zip((z, y, x), labels.mask.shape, strict=True))
        if is_in_box and labels.mask[z, y, x]:
            return LabelVolume.from_mask(components.select_components(labels.mask, (z, y, x)), labels.offset)
    raise WormtrailError("The click is outside the current structure. Click inside one of its islands.")


def interpolate_labels(
    labels: LabelVolume, geometry: VolumeGeometry, progress: ProgressCallback = ignore_progress
) -> LabelVolume:
    """Fill the gaps between drawn slices. Raise `WormtrailError` if no axis of the grid has any."""
    axis = interpolation.find_interpolation_axis(labels.mask)
    if axis is None:
        raise WormtrailError(
            "There are no empty slices between the drawn slices. "
            "Draw on parallel slices, or use the 3D draft."
        )
    return _edit_crop(
        labels, geometry, 0, lambda mask, grid: interpolation.interpolate_slices(mask, grid, axis, progress)
    )


def fill_section(geometry: VolumeGeometry, plane: ImagePlane, contours: Sequence[Contour]) -> LabelVolume:
    """Return the voxels that `plane` intersects inside the zero or more `contours`, in plane pixels."""
    if not contours:
        return LabelVolume(np.zeros((0, 0, 0), np.bool_))
    return LabelVolume.from_mask(*planes.fill_contours(geometry, plane, contours))


def replace_section(
    labels: LabelVolume, geometry: VolumeGeometry, plane: ImagePlane, section: LabelVolume
) -> LabelVolume:
    """Replace the voxels of `labels` that `plane` intersects with `section`."""
    remainder = labels.mask & ~planes.select_plane_voxels(geometry, labels.box, plane)
    return unite_labels(LabelVolume.from_mask(remainder, labels.offset), section)


def unite_labels(first: LabelVolume, second: LabelVolume) -> LabelVolume:
    if not second.voxel_count:
        return first
    box = join_boxes(first.box, second.box)
    return LabelVolume.from_mask(first.extract_box(box) | second.extract_box(box), get_box_offset(box))


def subtract_labels(first: LabelVolume, second: LabelVolume) -> LabelVolume:
    return LabelVolume.from_mask(first.mask & ~second.extract_box(first.box), first.offset)


def intersect_labels(first: LabelVolume, second: LabelVolume) -> LabelVolume:
    return LabelVolume.from_mask(first.mask & second.extract_box(first.box), first.offset)


def _edit_crop(
    labels: LabelVolume,
    geometry: VolumeGeometry,
    margin_mm: float,
    operation: Callable[[Mask, VolumeGeometry], Mask],
) -> LabelVolume:
    box = expand_box(geometry, labels.box, margin_mm)
    return LabelVolume.from_mask(
        operation(labels.extract_box(box), crop_geometry(geometry, box)), get_box_offset(box)
    )
