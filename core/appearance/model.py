"""The appearance model: the part of a prior that the auto method uses."""

from dataclasses import dataclass

from wormtrail.core.appearance.boundary import BoundaryStage
from wormtrail.core.appearance.contour_batch import COARSE_LANDMARK_COUNT
from wormtrail.core.appearance.deformation import DeformationModel
from wormtrail.core.appearance.pose import PoseModel
from wormtrail.core.appearance.region import RegionModel
from wormtrail.core.geometry.arrays import FloatArray

FEATURES_VERSION = 1
"""The version of the feature extraction. Weights are valid only for the version that they were trained on."""


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    features_version: int
    start_shapes: FloatArray
    """(starts, COARSE_LANDMARK_COUNT, 2): mean shapes of radius 1, positioned around a click at the origin.
    """
    pose_model: PoseModel
    coarse_stage: BoundaryStage
    fine_stage: BoundaryStage
    deformation_model: DeformationModel
    region_model: RegionModel | None = None
    example_error: float | None = None
    """The fine stage's typical uncertainty on its own examples, relative to their area."""

    def __post_init__(self) -> None:
        if self.features_version != FEATURES_VERSION:
            raise ValueError(
                f"feature version {self.features_version} is not supported, expected {FEATURES_VERSION}"
            )
        if self.example_error is not None and not self.example_error > 0:
            raise ValueError(f"example_error is {self.example_error}, expected a positive number")
        if self.start_shapes.shape[1:] != (COARSE_LANDMARK_COUNT, 2) or not len(self.start_shapes):
            raise ValueError(
                f"start_shapes has shape {self.start_shapes.shape}, "
                f"expected (n, {COARSE_LANDMARK_COUNT}, 2) with n > 0"
            )
