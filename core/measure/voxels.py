"""The grid on which voxels are measured, and the boundary of a set of voxels."""

from dataclasses import replace

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.image import LengthBasis
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.series import Series
from wormtrail.core.model.volume import compute_volume_geometry


def find_boundary_faces(labels: LabelVolume) -> FloatArray:
    """Return the (n, 3) voxel coordinates (x, y, z) of the faces between inside and outside voxels.

    The coordinate along a face's normal is a half-integer, and the other two are integers.
    """
    faces = []
    for axis in range(3):
        is_face = np.diff(labels.mask, axis=axis, prepend=False, append=False)
        indices = np.column_stack(np.unravel_index(np.flatnonzero(is_face), is_face.shape))
        faces.append(indices + labels.offset - np.eye(3)[axis] / 2)
    return np.concatenate(faces)[:, ::-1]


def compute_measurement_grid(series: Series) -> tuple[VolumeGeometry | None, bool]:
    """Return the voxel grid of `series` in mm, and whether its orientation in the patient is known.

    The grid follows a manual calibration. It is None without a pixel spacing or slice positions.
    """
    spacing, positions = series.first_image_info.spacing, series.slice_positions
    if spacing is None or positions is None or series.slice_count < 2:
        return None, False
    try:
        geometry = compute_volume_geometry(series)
    except WormtrailError:
        x_step, y_step, normal = np.diag([spacing.between_columns, spacing.between_rows, 1.0])
        shape = series.slice_count, series.row_count, series.column_count
        return VolumeGeometry(shape, x_step, y_step, np.outer(positions, normal)), False
    if spacing.basis is LengthBasis.USER:
        _, row_spacing, column_spacing = geometry.spacing
        geometry = replace(
            geometry,
            x_step=geometry.x_step * spacing.between_columns / column_spacing,
            y_step=geometry.y_step * spacing.between_rows / row_spacing,
        )
    return geometry, True
