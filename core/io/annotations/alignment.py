"""Placement of a label volume on the images of a series, by patient coordinates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.io.annotations.conversion import extract_plane_values
from wormtrail.core.io.annotations.label_maps import compute_export_grid
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress

OFF_GRID_MESSAGE = "The mask's voxels do not lie on the voxel grid of its series."
_OUTSIDE_MESSAGE = "Part of the mask lies outside its series."
_MAX_VOLUME_CHANGE = 0.1
# Maximum overhang of a voxel center beyond the series, in voxels.
_MAX_OVERHANG_VOXELS = 0.4
# Breaks ties the same way throughout the volume, despite rounding errors in the affines.
_TIE_BREAK_VOXELS = 1e-3


@dataclass(frozen=True, eq=False)
class AlignedLabels:
    images: dict[ImageIndex, NDArray[Any]]
    """The (rows, columns) labels of each image that has any."""
    volume_changes: dict[int, float] = field(default_factory=dict)
    """The relative change of each label's volume. Empty unless the labels were resampled."""


def describe_resampling(volume_change: float) -> tuple[str, str]:
    """Return the note on a resampled label, and the reason for review if `volume_change` is large."""
    note = f"The mask was resampled onto the image grid, which changed its volume by {volume_change:+z.1%}."
    return note, note if abs(volume_change) > _MAX_VOLUME_CHANGE else ""


def extract_labels(
    labels: NDArray[Any], voxel_to_patient: FloatArray, series: Series, phase: int
) -> AlignedLabels | None:
    """Return the (x, y, z) `labels` on `phase`, or None unless each nonzero voxel is exactly one pixel."""
    patient_to_voxel = np.linalg.inv(voxel_to_patient)
    images = {}
    voxel_count = 0
    for index, plane in _iter_planes(series, phase):
        if _intersects_volume(patient_to_voxel @ _to_matrix(plane), series.shape, labels.shape):
            values = extract_plane_values(plane, series.shape, labels, voxel_to_patient)
            if values is None:
                return None
            if pixel_count := np.count_nonzero(values):
                images[index] = values
                voxel_count += int(pixel_count)
    return AlignedLabels(images) if voxel_count == np.count_nonzero(labels) else None


def is_within_grid(shape: tuple[int, ...], voxel_to_patient: FloatArray, series: Series, phase: int) -> bool:
    """Return whether every voxel of an (x, y, z) array of `shape` is a pixel of `series`."""
    return extract_labels(np.broadcast_to(True, shape), voxel_to_patient, series, phase) is not None


def resample_labels(
    labels: NDArray[Any],
    voxel_to_patient: FloatArray,
    series: Series,
    phase: int,
    progress: ProgressCallback = ignore_progress,
) -> AlignedLabels:
    """Sample the (x, y, z) `labels` at the pixels of `phase`, by nearest-neighbor interpolation.

    Raise `WormtrailError` if `series` has no voxel grid, or if a nonzero voxel lies outside it.
    """
    from scipy.ndimage import affine_transform  # Deferred: the import is slow, and few masks need it.

    geometry = compute_export_grid(series)
    if geometry is None:
        raise WormtrailError(OFF_GRID_MESSAGE)
    if not labels.any():
        return AlignedLabels({})
    if labels.shape[2] == 1:
        voxel_to_patient = _adopt_slice_spacing(voxel_to_patient, geometry)
    labels, voxel_to_patient = _crop_labels(labels, voxel_to_patient)
    _check_inside(labels, voxel_to_patient, geometry, series.slice_count)
    patient_to_voxel = np.linalg.inv(voxel_to_patient)
    images = {}
    volumes_mm3: dict[int, float] = {}
    for index, plane in iter_with_progress(
        list(_iter_planes(series, phase)), progress, "Resampling the mask"
    ):
        pixel_to_voxel = patient_to_voxel @ _to_matrix(plane)
        if not _intersects_volume(pixel_to_voxel, series.shape, labels.shape):
            continue
        x_step, y_step, origin = pixel_to_voxel[:3].T
        matrix = np.column_stack((np.zeros(3), y_step, x_step))
        (values,) = affine_transform(
            labels, matrix, origin + _TIE_BREAK_VOXELS, (1, *series.shape), order=0, mode="grid-constant"
        )
        for label, pixel_count in _count_labels(values).items():
            images[index] = values
            volumes_mm3[label] = (
                volumes_mm3.get(label, 0) + pixel_count * geometry.voxel_volumes_mm3[index[0]]
            )
    voxel_volume_mm3 = abs(np.linalg.det(voxel_to_patient))
    volume_changes = {
        label: float(volumes_mm3.get(label, 0) / (voxel_count * voxel_volume_mm3) - 1)
        for label, voxel_count in _count_labels(labels).items()
    }
    return AlignedLabels(images, volume_changes)


def _iter_planes(series: Series, phase: int) -> Iterator[tuple[ImageIndex, ImagePlane]]:
    for slice_index, image_infos in enumerate(series.grid):
        if (image_info := image_infos[phase]) and image_info.plane:
            yield (slice_index, phase), image_info.plane


def _to_matrix(plane: ImagePlane) -> FloatArray:
    """Return the (4, 3) matrix from (x, y, 1) to homogeneous patient coordinates."""
    return np.array([[*plane.x_step, 0], [*plane.y_step, 0], [*plane.origin, 1]]).T


def _intersects_volume(
    pixel_to_voxel: FloatArray, image_shape: tuple[int, int], volume_shape: tuple[int, ...]
) -> bool:
    """Return whether the bounding box of an image, in voxel coordinates, overlaps the volume."""
    rows, columns = image_shape
    corners = pixel_to_voxel[:3] @ np.array(list(product((0, columns - 1), (0, rows - 1), (1,)))).T
    corners += _TIE_BREAK_VOXELS
    return bool((corners.max(axis=1) >= -0.5).all() and (corners.min(axis=1) + 0.5 < volume_shape).all())


def _adopt_slice_spacing(voxel_to_patient: FloatArray, geometry: VolumeGeometry) -> FloatArray:
    """Give a 2D mask that is parallel to the slices their spacing, since its own thickness is arbitrary."""
    in_plane_steps = voxel_to_patient[:3, :2]
    if np.abs(geometry.normal @ in_plane_steps).max() > 1e-3 * np.abs(in_plane_steps).max():
        return voxel_to_patient
    affine = voxel_to_patient.copy()
    affine[:3, 2] = geometry.normal * geometry.spacing[0]
    return affine


def _crop_labels(labels: NDArray[Any], voxel_to_patient: FloatArray) -> tuple[NDArray[Any], FloatArray]:
    x, y, z = (np.flatnonzero(labels.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1)))
    affine = voxel_to_patient.copy()
    affine[:, 3] = voxel_to_patient @ (x[0], y[0], z[0], 1)
    return np.ascontiguousarray(labels[x[0] : x[-1] + 1, y[0] : y[-1] + 1, z[0] : z[-1] + 1]), affine


def _check_inside(
    labels: NDArray[Any], voxel_to_patient: FloatArray, geometry: VolumeGeometry, slice_count: int
) -> None:
    """Raise `WormtrailError` if a nonzero voxel lies beyond the first `slice_count` slices of `geometry`."""
    steps, origin = voxel_to_patient[:3, :3], voxel_to_patient[:3, 3]
    margins = 0.5 + _MAX_OVERHANG_VOXELS * np.abs(np.linalg.solve(geometry.affine[:3, :3], steps)).sum(axis=1)
    last_voxel = np.array((geometry.shape[2], geometry.shape[1], slice_count)) - 1
    for x, plane in enumerate(labels != 0):
        # The series is convex, so the two ends of each row suffice.
        y = np.flatnonzero(plane.any(axis=1))
        for z in (plane[y].argmax(axis=1), plane.shape[1] - 1 - plane[y, ::-1].argmax(axis=1)):
            voxels = geometry.patient_to_voxel(np.column_stack((np.full(len(y), x), y, z)) @ steps.T + origin)
            if (voxels < -margins).any() or (voxels > last_voxel + margins).any():
                raise WormtrailError(_OUTSIDE_MESSAGE)


def _count_labels(labels: NDArray[Any]) -> Counter[int]:
    values, counts = np.unique_counts(labels[labels != 0])
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
