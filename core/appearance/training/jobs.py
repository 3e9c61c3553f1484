"""The concurrent jobs that train the appearance model."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import numpy as np

from wormtrail.core.appearance.boundary import BoundaryStage
from wormtrail.core.appearance.contour_batch import COARSE_LANDMARK_COUNT, select_coarse_landmarks
from wormtrail.core.appearance.deformation import DeformationModel
from wormtrail.core.appearance.model import FEATURES_VERSION, AppearanceModel
from wormtrail.core.appearance.training.augmentation import Augmenter
from wormtrail.core.appearance.training.boundary import BoundaryTrainingConfig, train_boundary_stage
from wormtrail.core.appearance.training.pose import train_pose_model
from wormtrail.core.appearance.training.region import train_region_model
from wormtrail.core.appearance.training.start_shapes import compute_start_shapes
from wormtrail.core.geometry.contour import compute_perimeter, compute_signed_area
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT, compute_center_and_radius
from wormtrail.core.model.training_set import TrainingSet

_COARSE_STEP_RADII = 0.04
_FINE_STEP_RADII = 0.014
_MIN_STEP_PIXELS = 0.35
_UPDATE_COUNTS = (480, 440)
_REGION_UPDATE_COUNT = 160
_POSE_BATCH_COUNT = 7
_SEED = 0


def submit_training_jobs(
    training_set: TrainingSet,
    training_scale: float,
    executor: Executor,
    report_progress: Callable[[float], None],
) -> Callable[[], AppearanceModel]:
    """Submit the jobs to `executor`, and return a function that blocks until the model is trained.

    `training_scale` multiplies the iteration counts. The increments passed to `report_progress` sum to about
    1.
    """
    augmenter = Augmenter(training_set)
    coarse_step, fine_step = _compute_step_lengths(training_set)
    # Longer training helps with many examples, and overfits a few.
    training_scale *= np.interp(len(training_set), (10, 60), (1, 2.5))
    coarse_updates, fine_updates = (int(np.ceil(training_scale * updates)) for updates in _UPDATE_COUNTS)
    rngs = np.random.default_rng(_SEED).spawn(4)

    def report_weighted_progress(weight: float, increment: float) -> None:
        report_progress(weight * increment)

    def train_coarse_stage() -> BoundaryStage:
        config = BoundaryTrainingConfig(
            coarse_step, (1.5, 6.0), COARSE_LANDMARK_COUNT, coarse_updates, pose_future.result()
        )
        return train_boundary_stage(augmenter, config, rngs[0], partial(report_weighted_progress, 0.42))

    pose_batch_count = int(np.ceil(training_scale * _POSE_BATCH_COUNT))
    fine_config = BoundaryTrainingConfig(fine_step, (1.0, 4.0), LANDMARK_COUNT, fine_updates)
    pose_future = executor.submit(
        train_pose_model, augmenter, pose_batch_count, rngs[2], partial(report_weighted_progress, 0.2)
    )
    fine_future = executor.submit(
        train_boundary_stage, augmenter, fine_config, rngs[1], partial(report_weighted_progress, 0.33)
    )
    coarse_future = executor.submit(train_coarse_stage)
    region_updates = int(np.ceil(training_scale * _REGION_UPDATE_COUNT))
    region_future = executor.submit(
        train_region_model, augmenter, region_updates, rngs[3], partial(report_weighted_progress, 0.05)
    )
    deformation_model = DeformationModel.from_shapes(training_set.shapes)
    start_shapes = np.ascontiguousarray(
        select_coarse_landmarks(compute_start_shapes(deformation_model.means))
    )
    return lambda: AppearanceModel(
        FEATURES_VERSION,
        start_shapes,
        pose_future.result(),
        coarse_future.result(),
        fine_future.result(),
        deformation_model,
        region_future.result(),
    )


def _compute_step_lengths(training_set: TrainingSet) -> tuple[float, float]:
    """Return the coarse and fine step in radii: shorter for thin shapes, but at least `_MIN_STEP_PIXELS`."""
    thickness = np.mean(
        [
            2 * compute_signed_area(mean) / compute_perimeter(mean)
            for mean in training_set.shapes.compute_cluster_means()
        ]
    )
    thickness_factor = float(np.sqrt(np.clip(thickness, 0.05, 1)))
    median_radius = float(np.median(compute_center_and_radius(training_set.landmarks)[1]))
    fine_step = max(_FINE_STEP_RADII * thickness_factor, _MIN_STEP_PIXELS / median_radius)
    return max(_COARSE_STEP_RADII * thickness_factor, 1.5 * fine_step), fine_step
