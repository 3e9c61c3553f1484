"""Conversions between outlines, masks and volumes that annotation readers and writers share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.model.notes import merge_notes
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import ImageIndex, Outlined
from wormtrail.core.text import replace_control_characters

UNREVIEWED_MARKER = "Unreviewed"
"""Prefix of the description of exported outlines that the user has not accepted."""
# Maximum misalignment between the pixel and voxel grids. It exceeds the rounding of header positions.
_GRID_TOLERANCE_VOXELS = 0.25


def is_reviewed(*structures: Outlined) -> bool:
    """Return whether every outline of `structures` is accepted."""
    return all(
        outline.status is ReviewStatus.ACCEPTED
        for structure in structures
        for outline in structure.outlines.values()
    )


def list_export_notes(*structures: Outlined) -> tuple[str, ...]:
    """Return the distinct notes of `structures`, each as one line."""
    return merge_notes(*(map(replace_control_characters, structure.notes) for structure in structures))


def create_imported_outline(contours: Iterable[Contour], reviewed: bool = True) -> Outline:
    """Create an imported outline, which is accepted if `reviewed` is true and proposed otherwise."""
    return Outline(
        tuple(contours),
        ReviewStatus.ACCEPTED if reviewed else ReviewStatus.PROPOSED,
        OutlineOrigin(OutlineSource.IMPORTED),
    )


def trace_imported_mask(mask: Mask, reviewed: bool = True) -> Outline:
    """Create the imported outline of `mask`, which is voxel-based and so is measured by counting pixels."""
    return replace(create_imported_outline(trace(mask), reviewed), is_voxel_based=True)


def add_import_notes(structure: Outlined, notes: Iterable[str], review_reason: str = "") -> Outlined:
    """Attach the non-empty `notes` to `structure`, and to its outlines so that a project keeps them.

    A `review_reason` marks the outlines as needing review.
    """
    notes = tuple(filter(None, notes))
    if not (notes or review_reason):
        return structure
    outlines = {}
    for index, outline in structure.outlines.items():
        origin = replace(outline.origin, notes=tuple(dict.fromkeys((*outline.origin.notes, *notes))))
        outlines[index] = replace(outline, origin=origin)
        if review_reason:
            outlines[index] = replace(outlines[index], status=ReviewStatus.NEEDS_REVIEW, reason=review_reason)
    all_notes = filter(None, dict.fromkeys((*structure.notes, *notes, review_reason)))
    return replace(structure, outlines=outlines, notes=tuple(all_notes))


def format_hex_color(rgb: Sequence[Any] | None) -> str:
    """Return "#rrggbb" for three 8-bit channels, or "" for anything else."""
    if not rgb or len(rgb) != 3:
        return ""
    return f"#{bytes(min(max(int(channel), 0), 255) for channel in rgb).hex()}"


def compute_contour_union(
    regions: Sequence[Sequence[Contour]], shape: tuple[int, int]
) -> tuple[Contour, ...]:
    """Return the contours of the union of `regions` on an image of `shape` (rows, columns).

    Overlapping regions are rasterized and traced, since they would cancel under the even-odd rule.
    """
    if len(regions) > 1:
        coverage = np.sum([rasterise(region, shape) for region in regions], axis=0)
        if coverage.max() > 1:
            return trace(coverage > 0)
    return tuple(contour for region in regions for contour in region)


def compute_mask_at(
    outlines: Mapping[ImageIndex, Outline], index: ImageIndex, shape: tuple[int, int]
) -> Mask:
    """Rasterize the outline at `index` to `shape` (rows, columns). The mask is empty if there is none."""
    return rasterise(outlines[index].contours, shape) if index in outlines else np.zeros(shape, np.bool_)


def extract_plane_values(
    plane: ImagePlane, shape: tuple[int, int], volume: NDArray[np.generic], voxel_to_patient: FloatArray
) -> NDArray[np.generic] | None:
    """Sample an (x, y, z) `volume` at the pixels of an image of `shape` (rows, columns) on `plane`.

    `voxel_to_patient` is the volume's 4 x 4 affine to LPS millimeters. The volume may be flipped, permuted or
    cropped; pixels outside it are 0. Return None if its voxels do not coincide with the pixels.
    """
    rows, columns = shape
    patient_to_voxel = np.linalg.inv(voxel_to_patient)[:3]
    pixel_to_voxel = (
        patient_to_voxel @ np.array([[*plane.x_step, 0], [*plane.y_step, 0], [*plane.origin, 1]]).T
    )
    rounded = np.rint(pixel_to_voxel).astype(np.int64)
    y_axis, x_axis = np.abs(rounded[:, [1, 0]]).argmax(axis=0)
    is_aligned = x_axis != y_axis and (np.abs(rounded[:, :2]).sum(axis=0) == 1).all()
    if (
        not is_aligned
        or (np.abs(pixel_to_voxel - rounded) @ (columns, rows, 1)).max() > _GRID_TOLERANCE_VOXELS
    ):
        return None
    z_axis = 3 - x_axis - y_axis
    x_signs, y_signs, first_voxel = rounded.T
    values = np.zeros(shape, volume.dtype)
    if 0 <= first_voxel[z_axis] < volume.shape[z_axis]:
        volume_slice = volume.transpose(z_axis, y_axis, x_axis)[first_voxel[z_axis]]
        target_rows, source_rows = _compute_overlap(
            rows, first_voxel[y_axis], y_signs[y_axis], volume_slice.shape[0]
        )
        target_columns, source_columns = _compute_overlap(
            columns, first_voxel[x_axis], x_signs[x_axis], volume_slice.shape[1]
        )
        values[target_rows, target_columns] = volume_slice[:: y_signs[y_axis], :: x_signs[x_axis]][
            source_rows, source_columns
        ]
    return values


def _compute_overlap(pixel_count: int, first_voxel: int, sign: int, voxel_count: int) -> tuple[slice, slice]:
    """Return the overlapping pixel and voxel ranges on one axis, with the voxels flipped if `sign` < 0."""
    offset = first_voxel if sign > 0 else voxel_count - 1 - first_voxel
    start = max(-offset, 0)
    stop = max(min(pixel_count, voxel_count - offset), start)
    return slice(start, stop), slice(start + offset, stop + offset)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Append a number to each name that repeats an earlier one, ignoring letter case."""
    names_by_key: dict[str, str] = {}
    for name in names:
        unique_name, count = name, 1
        while unique_name.casefold() in names_by_key:
            count += 1
            unique_name = f"{name} {count}"
        names_by_key[unique_name.casefold()] = unique_name
    return list(names_by_key.values())
