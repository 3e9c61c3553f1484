"""Training of the volume model's networks."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from typing import cast

import numpy as np

from wormtrail.core.appearance.network import CircularConvNet
from wormtrail.core.appearance.training.optimizer import SoapOptimizer
from wormtrail.core.appearance.volume.example import VolumeExample, crop_example
from wormtrail.core.appearance.volume.features import FEATURE_COUNTS, remove_orientation
from wormtrail.core.appearance.volume.grid import align_axes, compute_grid_axes, find_thick_axis
from wormtrail.core.appearance.volume.model import VOLUME_FEATURES_VERSION, VolumeModel
from wormtrail.core.appearance.volume.network import Perceptron
from wormtrail.core.appearance.volume.sampling import PreparedExample, Sampler
from wormtrail.core.appearance.volume.stages import Stage
from wormtrail.core.appearance.volume.statistics import StructureStatistics, has_hounsfield_units
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.jit.matrix import multiply_matrices
from wormtrail.core.progress import Cancelled, ProgressCallback, ignore_progress

_ACTIVITY = "Training the volume model"
_UPDATE_COUNTS = (300, 800, 1400)
_ORIENTED_FRACTIONS = ((0.7, 0.0), (1.0, 0.0), (0.6,))
"""For each stage and each of its networks, the fraction of the samples that keep their orientation."""
_HIDDEN_WIDTHS = (96, 64, 32)
_BATCH_SIZE = 512
_LEARNING_RATE = 0.006
_UPDATES_PER_REFILL = 5
_SAMPLES_PER_VARIANT = 1200
_BUFFER_VARIANT_COUNT = 50
_POLL_INTERVAL_S = 0.1
_MIN_SYMMETRY_CORRELATION = 0.8


def train_volume_model(
    examples: Sequence[VolumeExample],
    progress: ProgressCallback = ignore_progress,
    *,
    training_scale: float = 1.0,
) -> VolumeModel:
    """Train deterministically, in two threads. `training_scale` multiplies the number of updates.

    `progress` is called in the calling thread. Raise `WormtrailError` if `examples` is empty, or if an
    example has no labeled voxel.
    """
    statistics, prepared = prepare_examples(examples, progress)
    update_counts = [int(np.ceil(training_scale * count)) for count in _UPDATE_COUNTS]
    completed, is_cancelled = [0] * len(Stage), Event()

    def train_stage_ensemble(stage: Stage) -> tuple[Perceptron, ...]:
        def count_update() -> None:
            if is_cancelled.is_set():
                raise Cancelled
            completed[stage] += 1

        return train_stage(prepared, stage, statistics, update_counts[stage], count_update)

    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(train_stage_ensemble, stage) for stage in reversed(Stage)]
        try:
            while wait(futures, _POLL_INTERVAL_S).not_done:
                progress(sum(completed) / sum(update_counts), _ACTIVITY)
        finally:
            is_cancelled.set()
    networks = tuple(future.result() for future in reversed(futures))
    progress(1, _ACTIVITY)
    return VolumeModel(VOLUME_FEATURES_VERSION, statistics, networks)


def prepare_examples(
    examples: Sequence[VolumeExample], progress: ProgressCallback = ignore_progress
) -> tuple[StructureStatistics, list[PreparedExample]]:
    """Crop `examples`, and measure their sizes and positions."""
    if not examples:
        raise WormtrailError("A volume model needs at least one example.")
    crops = []
    for uncropped in examples:
        progress(0, _ACTIVITY)
        crops.append(crop_example(uncropped))
    axes = _compute_model_axes(crops)
    prepared, spacings, deviations, volumes, positions = [], [], [], [], []
    for crop in crops:
        progress(0, _ACTIVITY)
        example, geometry = PreparedExample.from_example(crop, axes), crop.volume.geometry
        prepared.append(example)
        spacings.append(geometry.spacing[np.abs(example.basis).argmax(axis=1)])
        deviations.append(np.sqrt(np.diag(example.basis @ example.pose.covariance @ example.basis.T)))
        volumes.append(crop.labels.voxel_count * geometry.spacing.prod())
        interior = example.interior_points
        central = interior[np.linalg.norm(interior - example.pose.center, axis=1).argmin()]
        positions.append(
            geometry.slice_origins[0] + central @ compute_grid_axes(geometry) - crop.tissue_centroid
        )
    arrays = np.median(spacings, axis=0), np.array(deviations), np.array(volumes), np.array(positions)
    is_ct = all(has_hounsfield_units(example.image.values) for example in prepared)
    medians = [np.median(example.image.values[example.mask.values > 0]) for example in prepared if is_ct]
    return StructureStatistics(axes, *arrays, np.array(medians, np.float64)), prepared


def train_stage(
    examples: Sequence[PreparedExample],
    stage: Stage,
    statistics: StructureStatistics,
    update_count: int,
    on_update: Callable[[], None],
) -> tuple[Perceptron, ...]:
    """Train one ensemble from a replay buffer, which is refilled with one variant of an example at a time."""
    rng = np.random.default_rng(int(stage))
    mirror_axis = find_mirror_axis(examples, statistics)
    samplers = [Sampler(example, stage, statistics, mirror_axis) for example in examples]
    networks = tuple(
        Perceptron.from_widths((FEATURE_COUNTS[stage], *_HIDDEN_WIDTHS), rng)
        for _ in _ORIENTED_FRACTIONS[stage]
    )
    # The optimizer reads only `weights` and `biases`.
    optimizers = [SoapOptimizer(cast(CircularConvNet, network), multiply_matrices) for network in networks]
    capacity = _BUFFER_VARIANT_COUNT * _SAMPLES_PER_VARIANT
    features, labels = np.empty((capacity, FEATURE_COUNTS[stage]), np.float32), np.empty(capacity, np.float32)
    variant_count = 0
    for update in range(update_count):
        while variant_count < min(len(samplers), 8) + update // _UPDATES_PER_REFILL:
            start = variant_count % _BUFFER_VARIANT_COUNT * _SAMPLES_PER_VARIANT
            rows = slice(start, start + _SAMPLES_PER_VARIANT)
            sampler = samplers[variant_count % len(samplers)]
            features[rows], labels[rows] = sampler.draw_samples(_SAMPLES_PER_VARIANT, rng)
            variant_count += 1
        rate = _LEARNING_RATE * min((update + 1) / 10, 1, 1.5 * (1 - update / update_count))
        for network, optimizer, fraction in zip(
            networks, optimizers, _ORIENTED_FRACTIONS[stage], strict=True
        ):
            batch = rng.integers(min(variant_count * _SAMPLES_PER_VARIANT, capacity), size=_BATCH_SIZE)
            inputs = features[batch]
            remove_orientation(inputs, stage, slice(int(fraction * _BATCH_SIZE), None))
            optimizer.apply_gradients(network.compute_gradients(inputs, labels[batch]), rate)
        on_update()
    return networks


def find_mirror_axis(examples: Sequence[PreparedExample], statistics: StructureStatistics) -> int | None:
    """Return the index of the model's left-right axis if `examples` are symmetric along it, or else None."""
    axis = int(np.abs(statistics.axes[:, 0]).argmax())
    correlation = np.median([example.measure_symmetry(axis) for example in examples])
    return axis if correlation >= _MIN_SYMMETRY_CORRELATION else None


def _compute_model_axes(examples: Sequence[VolumeExample]) -> FloatArray:
    """Return the patient's axes, rotated so that the first is the mean normal of thick slices."""
    normals = [
        normal for example in examples if (normal := find_thick_axis(example.volume.geometry)) is not None
    ]
    if not normals:
        return np.eye(3)[::-1].copy()
    direction = np.linalg.eigh(np.array(normals).T @ np.array(normals))[1][:, -1]
    first = int(np.abs(direction).argmax())
    return align_axes(np.eye(3)[[first, first - 1, first - 2]], direction)
