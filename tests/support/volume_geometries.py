"""Voxel grids that are anisotropic, oblique, tilted, uneven or mirrored, and phantoms on them."""

import numpy as np
from scipy.spatial.transform import Rotation

from wormtrail.core.geometry.volume import VolumeGeometry

SHAPE = (22, 46, 38)
_ORIGIN = np.array([-31.0, 12.5, 104.0])
_AXIAL_STEPS = np.diag([0.9, 0.7, 2.0])


def _create_geometry(steps, slice_coordinates=None):
    z = np.arange(SHAPE[0]) if slice_coordinates is None else slice_coordinates
    return VolumeGeometry(SHAPE, steps[0], steps[1], _ORIGIN + np.outer(z, steps[2]))


UNIFORM_GEOMETRIES = {
    "anisotropic": _create_geometry(_AXIAL_STEPS),
    "descending": _create_geometry(_AXIAL_STEPS * (1, 1, -1)),
    "sagittal": _create_geometry(np.array([(0, 0.9, 0), (0, 0, -0.7), (-2.0, 0, 0)])),
    "oblique": _create_geometry(Rotation.from_euler("xyz", (24, -17, 31), degrees=True).apply(_AXIAL_STEPS)),
    "tilted": _create_geometry(
        np.array([(0.9, 0, 0), (0, 0.7 * np.cos(0.3), -0.7 * np.sin(0.3)), (0, 0, 2)])
    ),
}
GEOMETRIES = UNIFORM_GEOMETRIES | {
    "uneven": _create_geometry(_AXIAL_STEPS, np.cumsum([0] + [0.5] * 8 + [1.0] * 7 + [1.5] * 6))
}


def compute_voxel_centers(geometry):
    """Return [slice, row, column, 3] patient coordinates, without the transforms under test."""
    z, y, x = np.indices(geometry.shape)
    return geometry.slice_origins[z] + x[..., None] * geometry.x_step + y[..., None] * geometry.y_step


def create_ball_mask(geometry, center, radius_mm):
    return np.linalg.norm(compute_voxel_centers(geometry) - center, axis=-1) <= radius_mm
