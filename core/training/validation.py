"""Patient-grouped cross-validation of a prior, with a learning-curve estimate."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from wormtrail.core.appearance.volume.example import VolumeExample
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, IntArray, Mask, limit_samples
from wormtrail.core.geometry.distance_maps import sample_interior_point
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.model.example import Example
from wormtrail.core.model.interior import find_interior_voxels
from wormtrail.core.model.outline import Method
from wormtrail.core.model.training_set import assign_patient_indices
from wormtrail.core.priors.prior import Prior
from wormtrail.core.progress import ProgressCallback, ignore_progress
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.run import run_to_completion
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.volume.method import segment_volume
from wormtrail.core.training.build import build_prior
from wormtrail.core.training.secondary_contours import select_significant_contours
from wormtrail.core.training.volume_examples import infer_labeled_slices

GOOD_DICE = 0.9
POOR_DICE = 0.8
MIN_TESTED_PATIENTS = 5
_MAX_FOLD_COUNT = 5
_MAX_TESTS_PER_FOLD = 16
# Ten full builds would take minutes. Shorter training is slightly less accurate, so scores are conservative.
_TRAINING_SCALE = 0.3
# The minimum gain in mean Dice that justifies doubling the number of examples.
_MIN_DICE_GAIN = 0.005


class LearningCurveTrend(StrEnum):
    """Whether doubling the training set improves the mean Dice."""

    IMPROVING = "more examples would help"
    PLATEAUED = "more examples would help little"
    INCONCLUSIVE = "unclear"


@dataclass(frozen=True, eq=False)
class ValidationTrial:
    """The segmentation of one example from a click, with a prior that excludes its patient."""

    example_index: int
    patient_index: int
    dice: float
    """0 if the segmentation failed."""
    is_flagged: bool
    """Whether the segmentation failed or was marked for review."""
    contour: Contour | None
    """None if the segmentation failed, and for a volume."""
    other_contours: tuple[Contour, ...] = ()
    """The holes and secondary components."""


@dataclass(frozen=True, eq=False)
class ValidationReport:
    example_count: int
    trials_by_method: dict[Method, list[ValidationTrial]]
    """The first method is the primary one, to which `trend` refers."""
    half_set_trials: list[ValidationTrial]
    """The primary trials repeated with half of the training patients. Empty if there are too few."""

    @property
    def primary_trials(self) -> list[ValidationTrial]:
        return next(iter(self.trials_by_method.values()))

    @property
    def tested_patient_count(self) -> int:
        return len({trial.patient_index for trial in self.primary_trials})

    @property
    def dice_gain(self) -> float | None:
        """The mean Dice with the full training set minus that with the half set."""
        return (
            compute_mean_dice(self.primary_trials) - compute_mean_dice(self.half_set_trials)
            if self.half_set_trials
            else None
        )

    @property
    def trend(self) -> LearningCurveTrend:
        if not self.half_set_trials or self.tested_patient_count < MIN_TESTED_PATIENTS:
            return LearningCurveTrend.INCONCLUSIVE
        # Results are correlated within a patient, so the patient is the independent unit.
        gains: dict[int, list[float]] = {}
        for full, half in zip(self.primary_trials, self.half_set_trials, strict=True):
            gains.setdefault(full.patient_index, []).append(full.dice - half.dice)
        means = np.array([np.mean(patient_gains) for patient_gains in gains.values()])
        gain, standard_error = means.mean(), means.std(ddof=1) / np.sqrt(len(means))
        if gain > max(_MIN_DICE_GAIN, standard_error):
            return LearningCurveTrend.IMPROVING
        return (
            LearningCurveTrend.PLATEAUED
            if gain + standard_error < 2 * _MIN_DICE_GAIN
            else LearningCurveTrend.INCONCLUSIVE
        )


def compute_mean_dice(trials: Sequence[ValidationTrial]) -> float:
    return float(np.mean([trial.dice for trial in trials]))


def cross_validate(
    examples: Sequence[Example] | Sequence[VolumeExample],
    methods: Sequence[Method] = tuple(Method),
    progress: ProgressCallback = ignore_progress,
    *,
    time_budget_seconds: float = 90.0,
    reference_indices: Collection[int] | None = None,
) -> ValidationReport:
    """Hold out up to five groups of patients in turn, and segment them with priors built from the rest.

    A fold that is predicted to end after `time_budget_seconds` is not started, so a large set is tested only
    in part. Raises `WormtrailError` if `examples` come from fewer than two patients.

    Only the examples at `reference_indices` are tested, or all if it is None. The others only train.

    Volumes test only `Method.AUTO`, as a click runs it, by the Dice of all labeled slices together.
    """
    if any(isinstance(example, VolumeExample) for example in examples):
        if not all(isinstance(example, VolumeExample) for example in examples):
            volume_count = sum(isinstance(example, VolumeExample) for example in examples)
            raise WormtrailError(
                t"Cross-validation requires examples that are all images or all volumes, "
                t"but {volume_count} of {len(examples)} are volumes."
            )
        methods = [Method.AUTO]
    patient_indices = assign_patient_indices(examples)
    if len(set(patient_indices)) < 2:
        raise WormtrailError(
            t"Cross-validation requires examples from at least two patients, not {len(set(patient_indices))}."
        )
    is_reference = np.array(
        [reference_indices is None or index in reference_indices for index in range(len(examples))]
    )
    if not is_reference.any():
        raise WormtrailError(t"reference_indices selects none of the {len(examples)} examples.")
    folds = list(_iter_folds(patient_indices, is_reference))
    trials: dict[Method, list[ValidationTrial]] = {method: [] for method in methods}
    half_set_trials: list[ValidationTrial] = []
    start_time = time.monotonic()
    planned_fold_count = len(folds)
    for fold_index, (training_indices, half_indices, test_indices) in enumerate(folds):
        if fold_index >= planned_fold_count:
            break
        fold = _Fold(examples, patient_indices, test_indices, progress, fold_index, planned_fold_count)
        prior = fold.train_prior(training_indices, Method.AUTO in methods, 0.0, 0.5)
        for method_index, method in enumerate(methods):
            trials[method] += fold.iter_trials(prior, method, 0.5 + 0.2 * method_index / len(methods))
        if all(len(fold_half_indices) for _, fold_half_indices, _ in folds):
            half_set_trials += fold.iter_trials(
                fold.train_prior(half_indices, methods[0] is Method.AUTO, 0.7, 0.97), methods[0], 0.97
            )
        seconds_per_fold = (time.monotonic() - start_time) / (fold_index + 1)
        planned_fold_count = min(planned_fold_count, int(time_budget_seconds / max(seconds_per_fold, 1e-9)))
    return ValidationReport(len(examples), trials, half_set_trials)


def _iter_folds(
    patient_indices: IntArray, is_reference: Mask
) -> Iterator[tuple[IntArray, IntArray, IntArray]]:
    """Yield the example indices of each fold: the training set, half of its patients, and the test set."""
    rng = np.random.default_rng(0)
    order = rng.permutation(patient_indices.max() + 1)
    reference_patients = order[np.isin(order, patient_indices[is_reference])]
    for test_patients in np.array_split(reference_patients, min(_MAX_FOLD_COUNT, len(reference_patients))):
        training_patients = rng.permutation(np.setdiff1d(order, test_patients))
        training_indices, half_indices, test_indices = (
            np.flatnonzero(np.isin(patient_indices, group))
            for group in (training_patients, training_patients[: len(training_patients) // 2], test_patients)
        )
        test_indices = test_indices[is_reference[test_indices]]
        # Evenly spaced examples cover the most patients.
        yield training_indices, half_indices, limit_samples(test_indices, _MAX_TESTS_PER_FOLD)


@dataclass(frozen=True, eq=False)
class _Fold:
    examples: Sequence[Example | VolumeExample]
    patient_indices: IntArray
    test_indices: IntArray
    progress: ProgressCallback
    fold_index: int
    fold_count: int

    def train_prior(
        self, indices: IntArray, include_appearance: bool, start_fraction: float, end_fraction: float
    ) -> Prior:
        def report_progress(fraction: float, _: str) -> None:
            self._report_progress(
                start_fraction + fraction * (end_fraction - start_fraction), f"training on {len(indices)}"
            )

        examples = [self.examples[index] for index in indices]
        return build_prior(
            examples, report_progress, include_appearance=include_appearance, training_scale=_TRAINING_SCALE
        )

    def iter_trials(self, prior: Prior, method: Method, fraction: float) -> Iterator[ValidationTrial]:
        for index in self.test_indices.tolist():
            self._report_progress(fraction, f"testing {method}")
            example, patient = self.examples[index], int(self.patient_indices[index])
            if isinstance(example, VolumeExample):
                yield ValidationTrial(index, patient, *_test_volume(example, prior, index), None)
                continue
            contours = select_significant_contours(example)
            # A click at the exact center would overestimate the accuracy.
            x, y = sample_interior_point(contours[0], np.random.default_rng(index), contours[1:])
            try:
                result = segment_image(example.image, prior, (x, y), settings=Settings(method))
            except WormtrailError:
                yield ValidationTrial(index, patient, 0.0, True, None)
            else:
                jaccard = compute_contour_jaccard(result.contours, contours)
                yield ValidationTrial(
                    index,
                    patient,
                    2 * jaccard / (1 + jaccard),
                    bool(result.reason),
                    result.contour,
                    result.contours[1:],
                )

    def _report_progress(self, fraction: float, activity: str) -> None:
        self.progress(
            (self.fold_index + fraction) / self.fold_count,
            f"Fold {self.fold_index + 1} of {self.fold_count}: {activity}",
        )


def _test_volume(example: VolumeExample, prior: Prior, seed: int) -> tuple[float, bool]:
    """Return the Dice of a simulated click, and whether the result failed or is marked for review."""
    if prior.volume_model is None:
        return 0.0, True
    example = infer_labeled_slices(example) or example
    geometry = example.volume.geometry
    voxels = find_interior_voxels(example.labels, geometry)
    x, y, z = voxels[np.random.default_rng(seed).integers(len(voxels))].tolist()
    try:
        result = run_to_completion(
            segment_volume(example.volume, prior.volume_model, (x, y, z), slice_prior=prior)
        )
    except WormtrailError:
        return 0.0, True
    indices = sorted(example.labeled_slices or range(geometry.shape[0]))
    expected, actual = (
        labels.to_dense(geometry.shape)[indices] for labels in (example.labels, result.labels)
    )
    return float(2 * (expected & actual).sum() / (expected.sum() + actual.sum())), bool(result.reason)
