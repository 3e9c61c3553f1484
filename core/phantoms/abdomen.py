"""A synthetic portal-venous abdominal CT, with a hypodense lesion in the liver."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.volume import Volume
from wormtrail.core.phantoms.structure_names import LESION, LIVER

_SHAPE = (60, 160, 208)
_SPACING_MM = (1.7, 1.7, 3.0)
"""Voxel spacing along x, y and z, in mm."""
_AIR_HU, _LUNG_HU, _FAT_HU, _MUSCLE_HU, _LESION_HU, _LIVER_HU = -1000, -820, -100, 50, 45, 110
_SPLEEN_HU, _VESSEL_HU, _KIDNEY_HU, _MARROW_HU, _CORTEX_HU = 125, 175, 190, 220, 650
_PARTIAL_VOLUME_SIGMAS = (0.4, 0.6, 0.6)
_NOISE_HU = 11


@dataclass(frozen=True, eq=False)
class VolumePhantom:
    volume: Volume
    ground_truth: dict[str, Mask]
    """[slice, row, column] masks by structure name."""


def generate_abdominal_ct(seed: int) -> VolumePhantom:
    """Return an axial stack centered on the patient origin. `seed` determines only the noise."""
    axes = [
        (np.arange(size) - (size - 1) / 2) * step
        for size, step in zip(_SHAPE, _SPACING_MM[::-1], strict=True)
    ]
    z, y, x = np.meshgrid(*axes, indexing="ij", sparse=True)

    def compute_radius(center: tuple[float, ...], radii: tuple[float, ...]) -> FloatArray:
        """Return the squared radius, which is 1 on an ellipsoid in LPS, or on a cylinder along z if 2D."""
        terms = (((axis - c) / r) ** 2 for axis, c, r in zip((x, y, z), center, radii, strict=False))
        return np.broadcast_to(sum(terms), _SHAPE)

    cavity = compute_radius((0, -4), (138, 94))
    right_kidney, left_kidney = (
        compute_radius((dx, 48, dz), (25, 22, 46)) for dx, dz in ((-66, -56), (68, -42))
    )
    vertebra, aorta = compute_radius((0, 58), (20, 17)), compute_radius((12, 26), (11, 11))
    right_lobe, left_lobe = (
        compute_radius((-78, -6, 2), (58, 72, 72)),
        compute_radius((-8, -48, 26), (72, 32, 38)),
    )
    is_liver = np.exp(-2 * right_lobe) + np.exp(-2 * left_lobe) > np.exp(-2)
    is_liver &= (cavity < 0.95) & (right_kidney > 1.5) & (vertebra > 2.5)
    is_lesion = (compute_radius((-88, -18, 12), (17, 14, 16)) < 1) | (
        compute_radius((-78, -26, 5), (11, 11, 12)) < 1
    )
    # Each portal branch is a tube around a line through the hilum.
    is_portal_vein = is_liver & (
        (np.hypot(y - 4 + 0.3 * (x + 40), z + 8) < 5 + 0.05 * (x + 40))
        | (np.hypot(x + 46 + 0.3 * y, z + 8 + 0.7 * y) < 4 + 0.04 * y)
    )
    is_bone_level = (z + 90) % 32 < 25
    layers = [
        (compute_radius((0, 0), (166, 122)) < 1, _FAT_HU),
        (compute_radius((0, 0), (152, 108)) < 1, _MUSCLE_HU),
        (cavity < 1, _FAT_HU),
        (
            (cavity < 1) & (z > 84 - 0.009 * ((np.abs(x) - 66) ** 2 + (y + 8) ** 2)) & (np.abs(x) > 28),
            _LUNG_HU,
        ),
        ((np.abs(cavity - 1.09) < 0.05) & ((z + 0.45 * y + 200) % 30 < 11) & (y > -62), _CORTEX_HU),
        (compute_radius((0, 86), (48, 19)) < 1, _MUSCLE_HU),
        (compute_radius((104, 20, 14), (22, 38, 42)) < 1, _SPLEEN_HU),
        (compute_radius((66, -30, -14), (30, 26, 38)) < 1, _MUSCLE_HU),
        (is_liver, _LIVER_HU),
        (is_portal_vein, _VESSEL_HU),
        (is_lesion, _LESION_HU),
        (np.minimum(right_kidney, left_kidney) < 1, _KIDNEY_HU),
        (np.minimum(right_kidney, left_kidney) < 0.16, _MUSCLE_HU),
        (aorta < 1, _VESSEL_HU),
        (vertebra < 1, _MUSCLE_HU),
        ((vertebra < 1) & is_bone_level, _CORTEX_HU),
        ((vertebra < 0.75) & is_bone_level, _MARROW_HU),
    ]
    values = np.full(_SHAPE, _AIR_HU, np.float32)
    for mask, attenuation in layers:
        values[mask] = attenuation
    values = ndimage.gaussian_filter(values, _PARTIAL_VOLUME_SIGMAS)
    values += np.random.default_rng([seed, 5]).normal(0, _NOISE_HU, _SHAPE)
    affine = np.diag([*_SPACING_MM, 1])
    affine[:3, 3] = x.min(), y.min(), z.min()
    geometry = VolumeGeometry.from_affine(_SHAPE, affine)
    volume = Volume(values.round().clip(min=-1024).astype(np.int16), geometry, "CT", "HU")
    return VolumePhantom(volume, {LIVER: is_liver, LESION: is_lesion})
