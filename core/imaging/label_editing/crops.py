"""Boxes and sub-grids, which limit an edit to the voxels that it can affect."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.geometry.volume import VolumeGeometry, VoxelBox


class MaskCrop(NamedTuple):
    mask: Mask
    offset: tuple[int, int, int]
    """The (slice, row, column) index of the first element of `mask` within the volume."""

    @property
    def box(self) -> VoxelBox:
        return create_box(np.array(self.offset), np.add(self.offset, self.mask.shape))


def create_box(start: np.ndarray, stop: np.ndarray) -> VoxelBox:
    z, y, x = (slice(int(first), int(last)) for first, last in zip(start, stop, strict=True))
    return z, y, x


def get_box_offset(box: VoxelBox) -> tuple[int, int, int]:
    return box[0].start, box[1].start, box[2].start


def get_box_shape(box: VoxelBox) -> tuple[int, int, int]:
    z, y, x = (axis.stop - axis.start for axis in box)
    return z, y, x


def join_boxes(*boxes: VoxelBox) -> VoxelBox:
    """Return the smallest box that contains all voxels of `boxes`. At least one must be non-empty."""
    bounds = np.array([[(axis.start, axis.stop) for axis in box] for box in boxes if all(get_box_shape(box))])
    return create_box(bounds[..., 0].min(axis=0), bounds[..., 1].max(axis=0))


def find_nearest_voxel(geometry: VolumeGeometry, point: FloatArray) -> tuple[int, int, int] | None:
    """Return the (slice, row, column) index at the patient `point`, or None if it is outside the grid."""
    x, y, z = np.floor(geometry.patient_to_voxel(point) + 0.5).astype(int).tolist()
    is_inside = all(0 <= index < size for index, size in zip((z, y, x), geometry.shape, strict=True))
    return (z, y, x) if is_inside else None


def compute_enclosing_box(geometry: VolumeGeometry, points: FloatArray, margin_mm: float) -> VoxelBox:
    """Return a box of the grid with every voxel within `margin_mm` of the hull of the (n, 3) `points`.

    The box is empty if the points are far outside the grid.
    """
    relative_points = points - geometry.slice_origins[0]
    depths, positions = relative_points @ geometry.normal, geometry.slice_positions
    first_slice = max(np.searchsorted(positions, depths.min() - margin_mm, "right") - 1, 0)
    stop_slice = min(np.searchsorted(positions, depths.max() + margin_mm) + 1, len(positions))
    to_in_plane = geometry.patient_to_in_plane
    xy = relative_points @ to_in_plane
    shifts = (geometry.slice_origins[first_slice:stop_slice] - geometry.slice_origins[0]) @ to_in_plane
    margins = margin_mm * np.linalg.norm(to_in_plane, axis=0)
    left, top = np.floor(xy.min(axis=0) - shifts.max(axis=0) - margins)
    right, bottom = np.ceil(xy.max(axis=0) - shifts.min(axis=0) + margins) + 1
    return create_box(
        np.clip((first_slice, top, left), 0, geometry.shape),
        np.clip((stop_slice, bottom, right), 0, geometry.shape),
    )


def expand_box(geometry: VolumeGeometry, box: VoxelBox, margin_mm: float) -> VoxelBox:
    """Return `box` with at least `margin_mm` and one voxel added on each side, clipped to the grid."""
    z, y, x = box
    corners = product((x.start - 1, x.stop), (y.start - 1, y.stop), range(z.start - 1, z.stop + 1))
    return compute_enclosing_box(geometry, geometry.voxel_to_patient(np.array(list(corners))), margin_mm)


def crop_geometry(geometry: VolumeGeometry, box: VoxelBox) -> VolumeGeometry:
    """Return the grid of the voxels in `box`, which must span at least two slices."""
    origins = compute_box_origins(geometry, box)
    return replace(geometry, shape=get_box_shape(box), slice_origins=origins)


def compute_box_origins(geometry: VolumeGeometry, box: VoxelBox) -> FloatArray:
    """Return the (slice_count, 3) patient coordinates of the first voxel of `box` on each of its slices."""
    return geometry.slice_origins[box[0]] + box[1].start * geometry.y_step + box[2].start * geometry.x_step
