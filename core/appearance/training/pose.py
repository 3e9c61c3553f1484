"""Ridge regression of the pose stages and of the classifier that rejects false detections."""

from collections.abc import Callable, Iterator

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch, select_coarse_landmarks
from wormtrail.core.appearance.pose import (
    CLASSIFIER_CROP_RADIUS,
    PoseModel,
    PoseStage,
    compute_pose_features,
    sample_crops,
)
from wormtrail.core.appearance.training.augmentation import AugmentedBatch, Augmenter, sample_periodic_noise
from wormtrail.core.appearance.training.corruption import occlude_crops
from wormtrail.core.geometry.arrays import Float32Array, FloatArray

# For each stage: the crop radius and the pose error (both in radii), and the mean fraction of the true shape
# already recovered. Each stage trains on newly sampled errors, because with few examples the previous stage
# leaves no residual.
_STAGE_CONFIGS = ((2.6, 0.3, 0.0), (2.3, 0.17, 0.3), (2.0, 0.09, 0.5), (1.9, 0.05, 0.6))
_BATCH_SIZE = 500
_STAGE_RIDGE_PENALTY = 0.08
_CLASSIFIER_RIDGE_PENALTY = 0.1
_LABEL_STD_RADII = 0.2
_NEGATIVE_SHIFT_STDS = (0.5, 1.0, 2.0)


def train_pose_model(
    augmenter: Augmenter, batch_count: int, rng: np.random.Generator, report_progress: Callable[[float], None]
) -> PoseModel:
    """Fit each stage and the classifier on `batch_count` batches. Progress increments sum to 1."""

    def iter_batches() -> Iterator[AugmentedBatch]:
        for _ in range(batch_count):
            yield augmenter.sample_batch(_BATCH_SIZE, rng)
            report_progress(1 / (batch_count * (len(_STAGE_CONFIGS) + 1)))

    def extract_features(batch: AugmentedBatch, contours: ContourBatch, crop_radius: float) -> Float32Array:
        return compute_pose_features(
            occlude_crops(sample_crops(batch.images, contours, crop_radius), rng), contours, crop_radius
        )

    def build_regression_samples(
        batch: AugmentedBatch, crop_radius: float, error_std: float, shape_fraction: float
    ) -> tuple[Float32Array, FloatArray]:
        initial_contours = ContourBatch(
            _sample_initial_contours(augmenter, batch, error_std, shape_fraction, rng)
        )
        displacements = select_coarse_landmarks(batch.true_contours) - initial_contours.points
        targets = displacements / initial_contours.radii[:, None, None]
        return extract_features(batch, initial_contours, crop_radius), targets.reshape(_BATCH_SIZE, -1)

    stages = tuple(
        PoseStage(
            config[0],
            _fit_ridge_regression(
                (build_regression_samples(batch, *config) for batch in iter_batches()), _STAGE_RIDGE_PENALTY
            ),
        )
        for config in _STAGE_CONFIGS
    )

    def build_classifier_samples(batch: AugmentedBatch) -> tuple[Float32Array, FloatArray]:
        points = _sample_initial_contours(augmenter, batch, 0.05, 0.6, rng)
        is_negative = np.arange(_BATCH_SIZE) % 3 > 0
        points[is_negative] = mine_hard_negatives(
            augmenter, batch.select_samples(is_negative), stages[1::2], rng
        ).points
        errors = points - select_coarse_landmarks(batch.true_contours)
        distances = np.linalg.norm(errors, axis=2).mean(axis=1, keepdims=True)
        labels = np.exp(-0.5 * (distances / _LABEL_STD_RADII) ** 2)
        return extract_features(batch, ContourBatch(points), CLASSIFIER_CROP_RADIUS), labels

    return PoseModel(
        stages,
        _fit_ridge_regression(map(build_classifier_samples, iter_batches()), _CLASSIFIER_RIDGE_PENALTY)[:, 0],
    )


def mine_hard_negatives(
    augmenter: Augmenter, batch: AugmentedBatch, stages: tuple[PoseStage, ...], rng: np.random.Generator
) -> ContourBatch:
    """Run `stages` from distant starts. Most results lie on other anatomy that resembles the structure."""
    sample_count = len(batch.true_contours)
    scales = np.exp(rng.normal(0, 0.45, (sample_count, 1, 1)))
    points = select_coarse_landmarks(augmenter.align_mean_shapes(batch)) * scales
    contours = ContourBatch(
        points
        + rng.normal(size=(sample_count, 1, 2)) * rng.choice(_NEGATIVE_SHIFT_STDS, (sample_count, 1, 1))
    )
    for stage in stages:
        contours = stage.regress_contours(batch.images, contours)
    return contours


def _fit_ridge_regression(batches: Iterator[tuple[Float32Array, FloatArray]], penalty: float) -> Float32Array:
    gram, moments = np.zeros(()), np.zeros(())
    for features, targets in batches:
        gram = gram + features.T @ features
        moments = moments + features.T @ targets.astype(np.float32)
    # The last feature is the constant 1: its sum of squares is the sample count, and its penalty is
    # negligible.
    penalties = np.append(np.full(len(gram) - 1, penalty * gram[-1, -1]), 1)
    # SciPy's Cholesky solver is faster, but holds the GIL long enough to block the GUI thread.
    return np.linalg.solve(gram + np.diag(penalties), moments).astype(np.float32)


def _sample_initial_contours(
    augmenter: Augmenter,
    batch: AugmentedBatch,
    error_std: float,
    shape_fraction: float,
    rng: np.random.Generator,
) -> FloatArray:
    sample_count = len(batch.true_contours)
    means = augmenter.align_mean_shapes(batch)
    shapes = means + rng.uniform(0, min(2 * shape_fraction, 1), (sample_count, 1, 1)) * (
        batch.true_contours - means
    )
    shapes += sample_periodic_noise(sample_count, rng, 1.5, 2) * min(shape_fraction, 0.3 * error_std)
    scales = np.exp(rng.normal(0, 0.75 * error_std, (sample_count, 1, 1)))
    shifts = rng.normal(0, error_std, (sample_count, 1, 2))
    return select_coarse_landmarks(shapes) * scales + shifts
