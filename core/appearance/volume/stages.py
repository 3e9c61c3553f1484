"""The stages of the cascade, and the extent and resolution of each. Training and inference share them."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.appearance.volume.pose import Pose
from wormtrail.core.appearance.volume.statistics import StructureStatistics
from wormtrail.core.geometry.arrays import Float32Array, FloatArray

_BAND_THRESHOLD = 0.04
_AUGMENTATION_STRENGTHS = (1.0, 1.0, 0.8)
_CT_AUGMENTATION_STRENGTHS = (0.6, 0.4, 0.4)


class Stage(IntEnum):
    LOCATE = 0
    """Classifies the neighborhood of a click."""
    REGION = 1
    """Classifies the neighborhood of an estimate, normalized by its centroid, size and intensity."""
    BOUNDARY = 2
    """Classifies the voxels near an estimate's surface, from profiles along its normal."""


def compute_search_bounds(stage: Stage, pose: Pose) -> tuple[FloatArray, FloatArray]:
    """Return the corners of the box that `stage` classifies."""
    return pose.compute_bounds(4.5 if stage == Stage.LOCATE else 3.5)


def compute_step(stage: Stage, statistics: StructureStatistics, pose: Pose) -> float:
    """Return the finest stencil's step in mm: a fraction of the structure's size, or of a voxel."""
    scale = float(np.clip(pose.radius / statistics.radius, 0.4, 2.5))
    voxel_size = float(statistics.spacing.min())
    if stage == Stage.BOUNDARY:
        pixel_size = min(float(statistics.spacing[1:].min()), 1.2 * voxel_size)
        return float(max(np.cbrt(statistics.volume_mm3) / 55, 0.7 * pixel_size) * np.sqrt(scale))
    return max(statistics.radius / 17, 0.5 * voxel_size) * scale


def get_context_spacing(statistics: StructureStatistics) -> float:
    """Return the largest spacing, in mm, to which the image is decimated before the boundary stage."""
    return statistics.radius / 13


def get_augmentation_strength(stage: Stage, statistics: StructureStatistics) -> float:
    """Return the factor on the intensity and stencil noise in training. Calibrated CT numbers need less."""
    return (_CT_AUGMENTATION_STRENGTHS if statistics.hounsfield_units.size else _AUGMENTATION_STRENGTHS)[
        stage
    ]


def is_in_band(smoothed_estimate: Float32Array) -> NDArray[np.bool_]:
    """Return the mask of the values in the narrow band that the boundary stage classifies."""
    return np.abs(smoothed_estimate - 0.5) < 0.5 - _BAND_THRESHOLD
