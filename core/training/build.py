"""The entry point that builds a prior from examples."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from wormtrail.core.appearance.contour_batch import select_coarse_landmarks
from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.appearance.training.jobs import submit_training_jobs
from wormtrail.core.appearance.training.start_shapes import compute_start_shapes
from wormtrail.core.appearance.volume.example import VolumeExample
from wormtrail.core.appearance.volume.training import train_volume_model
from wormtrail.core.model.example import Example
from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.priors.prior import Prior
from wormtrail.core.priors.secondary import SecondaryContourModel
from wormtrail.core.progress import Cancelled, ProgressCallback, ignore_progress
from wormtrail.core.training.calibration import calibrate_appearance
from wormtrail.core.training.secondary_contours import ContourGroup, group_contours
from wormtrail.core.training.tuning.parameters import build_tuned_prior
from wormtrail.core.training.volume_examples import extract_slice_examples, infer_labeled_slices

_THREAD_COUNT = 3
_PROGRESS_INTERVAL_SECONDS = 0.05
# The `training_scale` factor for the 2D models, which are secondary if there is a volume model.
_SLICE_TRAINING_SCALE = 0.3
_SLICE_PROGRESS_FRACTION = 0.25


def build_prior(
    examples: Sequence[Example | VolumeExample],
    progress: ProgressCallback = ignore_progress,
    *,
    include_appearance: bool = True,
    training_scale: float = 1.0,
) -> Prior:
    """Learn a prior from `examples`. It is deterministic on one machine with cached kernels.

    Each `VolumeExample` trains the volume model. The 2D models learn from each `Example`, or from slices of
    the volumes if there is none. With `include_appearance=False` the build is much faster, and the prior
    supports only the worm and ShRAC. `training_scale` multiplies the training iterations of the appearance
    and volume models; 0.25 gives a usable prior. Raises `WormtrailError` if there are no examples or one is
    invalid.

    A hole or a secondary component that at least half of the 2D examples have gets its own appearance model.
    """
    progress(0, "Aligning the examples")
    volumes = [example for example in examples if isinstance(example, VolumeExample)]
    images = [example for example in examples if isinstance(example, Example)]
    images = images or [image for volume in volumes for image in extract_slice_examples(volume)]
    # The matrices are small, so concurrent jobs are faster than multithreaded BLAS.
    with threadpool_limits(1):
        training_set = TrainingSet.from_examples(images)
        groups = group_contours(images)
        if not include_appearance:
            prior = _build_2d_prior(training_set, groups, None, progress)
        elif volumes := [complete for volume in volumes if (complete := infer_labeled_slices(volume))]:
            prior = _build_volume_prior(training_set, groups, volumes, training_scale, progress)
        else:
            prior = _build_2d_prior(training_set, groups, training_scale, progress)
    return replace(prior, modalities=tuple(sorted({example.image.modality for example in images})))


def _build_volume_prior(
    training_set: TrainingSet,
    groups: Sequence[ContourGroup],
    volumes: Sequence[VolumeExample],
    training_scale: float,
    progress: ProgressCallback,
) -> Prior:
    """Train the 2D models and the volume model concurrently, because neither occupies both cores alone."""
    slice_fraction, stop_event = 0.0, threading.Event()

    def record_slice_progress(fraction: float, _: str) -> None:
        nonlocal slice_fraction
        if stop_event.is_set():
            raise Cancelled
        slice_fraction = max(slice_fraction, fraction)

    def report_progress(volume_fraction: float, activity: str) -> None:
        progress(volume_fraction + _SLICE_PROGRESS_FRACTION * (slice_fraction - volume_fraction), activity)

    with ThreadPoolExecutor(1) as executor:
        slice_scale = training_scale * _SLICE_TRAINING_SCALE
        future = executor.submit(_build_2d_prior, training_set, groups, slice_scale, record_slice_progress)
        try:
            model = train_volume_model(volumes, report_progress, training_scale=training_scale)
            while wait([future], _PROGRESS_INTERVAL_SECONDS).not_done:
                report_progress(1, "Training the appearance model")
            prior = replace(future.result(), volume_model=model)
        finally:
            stop_event.set()
    progress(1, "Training the appearance model")
    return prior


def _build_2d_prior(
    training_set: TrainingSet,
    groups: Sequence[ContourGroup],
    training_scale: float | None,
    progress: ProgressCallback,
) -> Prior:
    """Learn each of `groups`, or `training_set` if it is empty. `training_scale=None` omits the networks."""
    training_sets = [TrainingSet.from_examples(group.examples) for group in groups] or [training_set]
    appearances: list[AppearanceModel | None]
    if training_scale is None:
        prior, appearances = build_tuned_prior(training_sets[0], progress), [None] * len(training_sets)
    else:
        prior, appearances = _train_concurrently(training_sets, training_scale, progress)
        appearances = [
            appearance and _add_wall_start_shapes(appearance, index, groups, training_sets)
            for index, appearance in enumerate(appearances)
        ]
    secondary_models = tuple(
        SecondaryContourModel(
            group.parent_index,
            group.depth,
            group.relative_poses,
            training_sets[index].shapes,
            appearances[index],
        )
        for index, group in enumerate(groups[1:], 1)
    )
    return replace(prior, appearance=appearances[0], secondary_models=secondary_models)


def _add_wall_start_shapes(
    appearance: AppearanceModel,
    index: int,
    groups: Sequence[ContourGroup],
    training_sets: Sequence[TrainingSet],
) -> AppearanceModel:
    """Return the `appearance` of contour `index` with start shapes for a click between it and its holes."""
    holes = []
    for group, training_set in zip(groups, training_sets, strict=False):
        if (group.parent_index, group.depth) == (index, 1):
            x, y, log_radius = group.relative_poses.mean(axis=0)
            holes.append(training_set.shapes.compute_cluster_means()[0] * np.exp(log_radius) + (x, y))
    if not holes:
        return appearance
    wall_shapes = select_coarse_landmarks(compute_start_shapes(appearance.deformation_model.means, holes))
    return replace(appearance, start_shapes=np.concatenate((appearance.start_shapes, wall_shapes)))


def _train_concurrently(
    training_sets: Sequence[TrainingSet], training_scale: float, progress: ProgressCallback
) -> tuple[Prior, list[AppearanceModel | None]]:
    """Return the prior of the first of `training_sets` without its appearance, and the appearance of each."""
    increments: list[float] = []
    stop_event = threading.Event()

    def report_progress(increment: float) -> None:
        if stop_event.is_set():
            raise Cancelled
        increments.append(increment / len(training_sets))

    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        try:
            getters = [
                submit_training_jobs(training_set, training_scale, executor, report_progress)
                for training_set in training_sets
            ]
            tuned_future = executor.submit(build_tuned_prior, training_sets[0], lambda *_: report_progress(0))
            future: Future[tuple[Prior, list[AppearanceModel | None]]] = executor.submit(
                lambda: (
                    tuned_future.result(),
                    [
                        calibrate_appearance(get_appearance(), training_set)
                        for get_appearance, training_set in zip(getters, training_sets, strict=True)
                    ],
                )
            )
            while wait([future], _PROGRESS_INTERVAL_SECONDS).not_done:
                progress(min(sum(increments), 1), "Training the appearance model")
            return future.result()
        finally:
            stop_event.set()
            executor.shutdown(cancel_futures=True)
