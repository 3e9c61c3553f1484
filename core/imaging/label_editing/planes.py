"""The voxels that a plane intersects, and contours filled in that plane."""

from collections.abc import Sequence

import numpy as np
import shapely

from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry, VoxelBox
from wormtrail.core.imaging.label_editing.crops import (
    MaskCrop,
    compute_box_origins,
    compute_enclosing_box,
    get_box_offset,
    get_box_shape,
)

# The contact tolerance in mm: a reformat may round to a voxel that is only tangent to its plane.
_CONTACT_TOLERANCE_MM = 1e-6


def select_plane_voxels(geometry: VolumeGeometry, box: VoxelBox, plane: ImagePlane) -> Mask:
    """Return the voxels of `box` that `plane` intersects.

    These are all the voxels that a nearest-neighbor reformat can show: one layer if the plane is aligned
    with the grid.
    """
    slice_count, row_count, column_count = get_box_shape(box)
    normal = plane.normal
    dx, dy = geometry.x_step @ normal, geometry.y_step @ normal
    in_plane_distances = np.arange(row_count)[:, None] * dy + np.arange(column_count) * dx
    face_coordinates = box[0].start - 0.5 + np.arange(slice_count + 1)
    faces = geometry.voxel_to_patient(
        np.column_stack(np.broadcast_arrays(box[2].start, box[1].start, face_coordinates))
    )
    face_distances = (plane.origin - faces) @ normal
    half_extent = (abs(dx) + abs(dy)) / 2 + _CONTACT_TOLERANCE_MM
    lower = np.minimum(face_distances[:-1], face_distances[1:]) - half_extent
    upper = np.maximum(face_distances[:-1], face_distances[1:]) + half_extent
    return (in_plane_distances >= lower[:, None, None]) & (in_plane_distances <= upper[:, None, None])


def project_voxels(geometry: VolumeGeometry, box: VoxelBox, mask: Mask, plane: ImagePlane) -> FloatArray:
    """Return the (n, 3) points of `plane` that represent the voxels of `mask`, which covers `box`.

    The projection is orthogonal in voxel coordinates, so that the point lies in or near its voxel even if
    the slices are thick.
    """
    z, y, x = np.unravel_index(np.flatnonzero(mask), mask.shape)
    centers = (
        compute_box_origins(geometry, box)[z] + np.outer(y, geometry.y_step) + np.outer(x, geometry.x_step)
    )
    steps, normal = geometry.affine[:3, :3], plane.normal
    direction = steps @ (normal @ steps)
    return centers - np.outer((centers - plane.origin) @ normal, direction / (direction @ normal))


def fill_contours(geometry: VolumeGeometry, plane: ImagePlane, contours: Sequence[Contour]) -> MaskCrop:
    """Return the voxels that `plane` intersects inside `contours`, by the even-odd rule.

    Each contour is an (n, 2) array of (x, y) in the pixels of `plane`. There must be at least one.
    """
    vertices = plane.pixel_to_patient(np.concatenate(contours))
    box = compute_enclosing_box(geometry, vertices, geometry.spacing.max())
    mask = select_plane_voxels(geometry, box, plane)
    x, y = plane.patient_to_pixel(project_voxels(geometry, box, mask, plane)).T
    interiors = [shapely.contains_xy(shapely.Polygon(contour), x, y) for contour in contours]
    mask[mask] = np.logical_xor.reduce(interiors)
    return MaskCrop(mask, get_box_offset(box))
