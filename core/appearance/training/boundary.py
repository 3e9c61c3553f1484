"""Training of a boundary stage on perturbed contours with known offsets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.boundary import (
    BOUNDARY_FEATURE_COUNT,
    NORMAL_OFFSETS,
    BoundaryStage,
    compute_boundary_features,
    sample_windows,
)
from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.pose import PoseModel
from wormtrail.core.appearance.training.augmentation import AugmentedBatch, Augmenter, sample_periodic_noise
from wormtrail.core.appearance.training.corruption import add_clutter, occlude_boundary_segments
from wormtrail.core.appearance.training.optimizer import (
    SoapOptimizer,
    compute_learning_rate,
    compute_loss_gradients,
    initialize_network,
)
from wormtrail.core.appearance.training.pose import mine_hard_negatives
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.geometry.contour import compute_normals, get_next_vertices, get_previous_vertices
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT
from wormtrail.core.jit.compiler import compile_kernel

_LAYER_WIDTHS = (96, 48)
_POINTS_PER_BATCH = 768
_BATCHES_PER_DRAW = 4
_HARD_NEGATIVE_INTERVAL = 3
_TARGET_STD_STEPS = 0.5
_LOG_STEP_STD = 0.15


@dataclass(frozen=True)
class BoundaryTrainingConfig:
    step_length: float
    """The distance between offset classes, in radii."""
    error_range: tuple[float, float]
    """The range of the contour errors to train on, in steps."""
    point_count: int
    update_count: int
    pose_model: PoseModel | None = None
    """If given, the stage also trains on this model's hard negatives and on occluded boundary segments."""


def train_boundary_stage(
    augmenter: Augmenter,
    config: BoundaryTrainingConfig,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
) -> BoundaryStage:
    """Train a stage with SOAP. The increments passed to `report_progress` sum to about 1."""
    network = initialize_network(BOUNDARY_FEATURE_COUNT, _LAYER_WIDTHS, len(NORMAL_OFFSETS) + 1, rng)
    stage = BoundaryStage(config.step_length, network)
    optimizer = SoapOptimizer(network)
    batch_size = _POINTS_PER_BATCH // config.point_count
    noise = rng.standard_normal(2**21, np.float32)
    for first_update in range(0, config.update_count, _BATCHES_PER_DRAW):
        features, targets = _generate_training_samples(
            augmenter, config, stage, batch_size * _BATCHES_PER_DRAW, noise, rng
        )
        for index in range(_BATCHES_PER_DRAW):
            batch_slice = slice(index * batch_size, (index + 1) * batch_size)
            learning_rate = compute_learning_rate(first_update + index, config.update_count)
            optimizer.apply_gradients(
                compute_loss_gradients(network, features[batch_slice], targets[batch_slice]), learning_rate
            )
        report_progress(_BATCHES_PER_DRAW / config.update_count)
    return stage


def _generate_training_samples(
    augmenter: Augmenter,
    config: BoundaryTrainingConfig,
    stage: BoundaryStage,
    sample_count: int,
    noise: Float32Array,
    rng: np.random.Generator,
) -> tuple[Float32Array, Float32Array]:
    """Return the features and target distributions for `sample_count` perturbed contours."""
    batch = augmenter.sample_batch(sample_count, rng)
    points = _perturb_true_contours(augmenter, batch, config, rng)[:, :: LANDMARK_COUNT // config.point_count]
    if config.pose_model:
        is_negative = np.arange(sample_count) % _HARD_NEGATIVE_INTERVAL == 0
        points[is_negative] = _generate_hard_negatives(
            augmenter, batch.select_samples(is_negative), config.pose_model, stage, rng
        )
    contours = ContourBatch(points)
    step_lengths = config.step_length * contours.radii * np.exp(rng.normal(0, _LOG_STEP_STD, sample_count))
    samples = sample_windows(batch.images, contours, step_lengths)
    if config.pose_model:
        samples = occlude_boundary_segments(samples, rng)
    features = compute_boundary_features(add_clutter(samples, noise, rng), contours)
    offsets = (
        _compute_boundary_offsets(batch.dense_contours, contours.points, contours.normals)
        / step_lengths[:, None]
    )
    return features, _encode_targets(offsets)


def _perturb_true_contours(
    augmenter: Augmenter, batch: AugmentedBatch, config: BoundaryTrainingConfig, rng: np.random.Generator
) -> FloatArray:
    """Simulate the output of earlier stages: oversmoothed, biased to the mean, and offset by a few steps."""
    sample_count = len(batch.true_contours)
    error = config.step_length * rng.uniform(*config.error_range, (sample_count, 1, 1))
    to_mean = augmenter.align_mean_shapes(batch) - batch.true_contours
    distance = np.sqrt((to_mean**2).mean(axis=(1, 2), keepdims=True))
    blend_factors = rng.uniform(-0.2, 0.9, error.shape)
    contours = batch.true_contours + to_mean * np.minimum(error / (distance + 1e-9), 1) * blend_factors
    tangents = (get_next_vertices(contours) - get_previous_vertices(contours)) / 2
    contours += tangents * (0.6 * sample_periodic_noise(sample_count, rng, 1.5)).clip(-1, 1)
    for _ in range(2):
        laplacian = (get_next_vertices(contours) + get_previous_vertices(contours)) / 2 - contours
        contours += laplacian * rng.uniform(0, 0.5, error.shape)
    # Cubed noise is heavy-tailed: small almost everywhere and large on one segment.
    normal_noise = (
        0.45 * sample_periodic_noise(sample_count, rng, 1.2)
        + 0.12 * sample_periodic_noise(sample_count, rng, 0.8).clip(-2.7, 2.7) ** 3
    )
    return contours + error * (
        compute_normals(contours) * normal_noise + 0.6 * sample_periodic_noise(sample_count, rng, 1.5, 2)
    )


def _generate_hard_negatives(
    augmenter: Augmenter,
    batch: AugmentedBatch,
    pose_model: PoseModel,
    stage: BoundaryStage,
    rng: np.random.Generator,
) -> FloatArray:
    """Return contours on other structures, moved to the boundary that `stage` currently predicts."""
    negatives = mine_hard_negatives(augmenter, batch, pose_model.stages[1::2][: rng.integers(3)], rng)
    probabilities = stage.predict_probabilities(batch.images, negatives)[..., :-1]
    displacements = (probabilities @ NORMAL_OFFSETS / probabilities.sum(axis=-1))[
        ..., None
    ] * negatives.normals
    contours = negatives.points + stage.step_length * negatives.radii[:, None, None] * displacements
    return (2 * contours + get_next_vertices(contours) + get_previous_vertices(contours)) / 4


@compile_kernel
def _compute_boundary_offsets(
    true_contours: FloatArray, contours: FloatArray, normals: FloatArray
) -> FloatArray:
    """Return the offset along each normal at which it exits the true contour, or else passes closest to it.

    The offset is infinite if neither exists.
    """
    offsets = np.full(contours.shape[:2], np.inf)
    vertex_count = true_contours.shape[1]
    for contour_index in range(len(contours)):
        true_contour = true_contours[contour_index]
        for point in range(contours.shape[1]):
            (x, y), (nx, ny) = contours[contour_index, point], normals[contour_index, point]
            # Search only the corresponding segment: the opposite side of a thin structure is close.
            matching_vertex, min_cost = point * vertex_count // contours.shape[1], np.inf
            vertex = (matching_vertex - vertex_count // 8) % vertex_count
            previous_lateral = previous_axial = np.inf
            for _ in range(vertex_count // 4):
                dx, dy = true_contour[vertex, 0] - x, true_contour[vertex, 1] - y
                lateral, axial = dy * nx - dx * ny, dx * nx + dy * ny
                if previous_lateral <= 0 < lateral:
                    crossing = previous_axial + (axial - previous_axial) * previous_lateral / (
                        previous_lateral - lateral
                    )
                    if abs(crossing) < min_cost:
                        min_cost, offsets[contour_index, point] = abs(crossing), crossing
                elif abs(axial) + 3 * abs(lateral) < min_cost:
                    min_cost, offsets[contour_index, point] = (
                        abs(axial) + 3 * abs(lateral),
                        axial - abs(lateral),
                    )
                previous_lateral, previous_axial = lateral, axial
                vertex = vertex + 1 if vertex + 1 < vertex_count else 0
    return offsets


def _encode_targets(offsets: FloatArray) -> Float32Array:
    """Encode `offsets` as Gaussian soft labels. They saturate at the outer classes, then become "absent"."""
    max_offset = NORMAL_OFFSETS[-1]
    differences = (offsets.clip(-max_offset, max_offset)[..., None] - NORMAL_OFFSETS).astype(np.float32)
    gaussian = np.exp(np.maximum(-0.5 * (differences / _TARGET_STD_STEPS) ** 2, -20))
    absence = (np.abs(offsets[..., None]) / max_offset - 1.3).clip(0, 1).astype(np.float32)
    return np.concatenate(
        (gaussian * ((1 - absence) / gaussian.sum(axis=-1, keepdims=True)), absence), axis=-1
    )
