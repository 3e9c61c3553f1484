"""The voxels that a brush covers between two positions of the mouse."""

import math

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry, VoxelBox
from wormtrail.core.imaging.label_editing.balls import compute_row_intervals
from wormtrail.core.imaging.label_editing.crops import (
    MaskCrop,
    compute_box_origins,
    compute_enclosing_box,
    get_box_offset,
    get_box_shape,
)
from wormtrail.core.imaging.label_editing.planes import project_voxels, select_plane_voxels

# The depth of the groove between consecutive spheres of a stroke, as a fraction of the smallest spacing.
_MAX_GROOVE_DEPTH = 0.02


def rasterize_stroke(
    geometry: VolumeGeometry,
    start: FloatArray,
    end: FloatArray,
    radius_mm: float,
    disc_plane: ImagePlane | None = None,
) -> MaskCrop:
    """Return the voxels that a brush covers as it moves from the patient point `start` to `end`.

    The brush is a disc in `disc_plane`, or a sphere if that is None. At any radius, it
    covers the voxels that its center passes through.
    """
    box = compute_enclosing_box(geometry, np.array([start, end]), radius_mm)
    if disc_plane is None:
        mask = _sweep_sphere(geometry, box, start, end, radius_mm)
    else:
        mask = select_plane_voxels(geometry, box, disc_plane)
        points = project_voxels(geometry, box, mask, disc_plane) - start
        direction = end - start
        fractions = (points @ direction / max(float(direction @ direction), 1e-12)).clip(0, 1)
        mask[mask] = np.linalg.norm(points - np.outer(fractions, direction), axis=1) <= radius_mm
    path = geometry.patient_to_voxel(_sample_segment(start, end, geometry.spacing.min() / 2))
    indices = np.floor(path[:, ::-1] + 0.5).astype(np.intp) - get_box_offset(box)
    mask[*indices[((indices >= 0) & (indices < mask.shape)).all(axis=1)].T] = True
    return MaskCrop(mask, get_box_offset(box))


def _sweep_sphere(
    geometry: VolumeGeometry, box: VoxelBox, start: FloatArray, end: FloatArray, radius_mm: float
) -> Mask:
    """The swept volume is convex, so it intersects each row in one interval of columns."""
    _, row_count, column_count = get_box_shape(box)
    row_origins = compute_box_origins(geometry, box)[:, None] + np.outer(range(row_count), geometry.y_step)
    step_mm = math.sqrt(8 * radius_mm * _MAX_GROOVE_DEPTH * geometry.spacing.min())
    centers = _sample_segment(start, end, step_mm)[:, None, None] - row_origins
    first_columns, last_columns = compute_row_intervals(centers, geometry.x_step, radius_mm)
    first, last = (
        bound.clip(-1, column_count).astype(np.int32)[..., None]
        for bound in (first_columns.min(axis=0), last_columns.max(axis=0))
    )
    columns = np.arange(column_count, dtype=np.int32)
    return (columns >= first) & (columns <= last)


def _sample_segment(start: FloatArray, end: FloatArray, max_step_mm: float) -> FloatArray:
    return np.linspace(start, end, math.ceil(np.linalg.norm(end - start) / max_step_mm) + 1)
