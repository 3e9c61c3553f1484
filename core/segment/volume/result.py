"""The inputs and outputs of a volume segmentation. Points are (x, y, z) voxel coordinates."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.segmentation import UncertainRegion, VoxelPoint


@dataclass(frozen=True, eq=False)
class VolumeConstraints:
    """The user's constraints. A fixed slice overrides a click on it."""

    inside_clicks: tuple[VoxelPoint, ...] = ()
    outside_clicks: tuple[VoxelPoint, ...] = ()
    fixed_slices: Mapping[int, NDArray[np.bool_]] = field(default_factory=dict)
    """The (row_count, column_count) mask of each drawn slice, by slice index."""


@dataclass(frozen=True, eq=False)
class VolumeStep:
    """One frame of the animation."""

    caption: str
    labels: LabelVolume


@dataclass(frozen=True, eq=False)
class VolumeResult:
    labels: LabelVolume
    confidence: float
    """0 to 1: the estimated Dice overlap of `labels` with an expert's."""
    reason: str = ""
    """The reason that the result needs review, or empty."""
    uncertainty: tuple[UncertainRegion, ...] = ()
    """In descending order of `error_mm3`."""
    agreement: float = 0.0
    """0 to 1: the mean Dice overlap of `labels` with the predictions of the two coarse stages."""


type VolumeRun = Generator[VolumeStep, None, VolumeResult]
