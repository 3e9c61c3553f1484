"""A noisy volume with a hollow ellipsoid, whose sections are rings."""

import numpy as np

from wormtrail.core.appearance.volume.example import VolumeExample
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume

SHAPE = (20, 44, 52)
SPACING_MM = (2.5, 1.25, 1.0)
"""Voxel spacing between slices, rows and columns, in mm."""
_RADII_MM = np.array((14.0, 13.0, 16.0))
_CAVITY_RADIUS_FRACTION = 0.45


def create_shell_example(seed: int) -> VolumeExample:
    """Return the volume of the patient `seed`, labeled with the wall of its ellipsoid."""
    rng = np.random.default_rng(seed)
    points = np.moveaxis(np.indices(SHAPE), 0, -1) * SPACING_MM
    center = points.mean(axis=(0, 1, 2)) + rng.uniform(-3, 3, 3)
    radii = np.linalg.norm((points - center) / (_RADII_MM * rng.uniform(0.9, 1.1, 3)), axis=-1)
    wall = (radii < 1) & (radii > _CAVITY_RADIUS_FRACTION)
    values = (100 + 120 * wall + rng.normal(0, 12, SHAPE)).astype(np.int16)
    geometry = VolumeGeometry.from_affine(SHAPE, np.diag((*SPACING_MM[::-1], 1)))
    return VolumeExample(Volume(values, geometry), LabelVolume.from_mask(wall), patient=str(seed))
