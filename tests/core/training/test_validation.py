import numpy as np
import pytest
from scipy import ndimage

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.outline import Method
from wormtrail.core.progress import Cancelled
from wormtrail.core.training import validation
from wormtrail.core.training.outliers import ExampleShape, find_outliers
from wormtrail.core.training.validation import (
    LearningCurveTrend,
    ValidationReport,
    ValidationTrial,
    cross_validate,
)


def make_ellipse_example(seed, patient="", scale=1.0, angle=0.5, spacing=None):
    rng = np.random.default_rng(seed)
    contour = create_ellipse((48, 40), scale * rng.uniform((24, 13), (28, 15)), angle + rng.normal(0, 0.05))
    pixels = ndimage.gaussian_filter(rasterise([contour], (80, 100)) * 100.0, 1) + rng.normal(0, 3, (80, 100))
    return Example(Image(pixels, spacing and Spacing(spacing, spacing)), (contour,), patient)


def test_folds_exclude_the_test_patient_and_a_mislabeled_example_scores_lowest(monkeypatch):
    examples = [make_ellipse_example(seed, f"patient {seed % 3}") for seed in range(6)]
    examples[4] = Example(examples[4].image, make_ellipse_example(4, scale=0.7).contours, examples[4].patient)
    training_patients = {}
    fractions = []
    original_build = validation.build_prior
    original_segment = validation.segment_image

    def record_build(training_examples, *args, **options):
        prior = original_build(training_examples, *args, **options)
        training_patients[prior] = {example.patient for example in training_examples}
        return prior

    def check_and_segment(image, prior, *args, **options):
        assert (
            next(example.patient for example in examples if example.image is image)
            not in training_patients[prior]
        )
        return original_segment(image, prior, *args, **options)

    monkeypatch.setattr(validation, "build_prior", record_build)
    monkeypatch.setattr(validation, "segment_image", check_and_segment)
    result = cross_validate(
        examples,
        [Method.SHRAC, Method.WORM],
        lambda fraction, _: fractions.append(fraction),
        time_budget_seconds=1e9,
    )
    assert sorted(map(len, training_patients.values())) == [1, 1, 1, 2, 2, 2]
    assert fractions == sorted(fractions)
    for trials in result.trials_by_method.values():
        assert sorted(trial.example_index for trial in trials) == list(range(6))
    worst, *others = sorted(result.primary_trials, key=lambda trial: trial.dice)
    assert worst.example_index == 4
    assert np.median([trial.dice for trial in others]) > 0.93


def test_exhausted_time_budget_gives_a_partial_report():
    result = cross_validate(
        [make_ellipse_example(seed) for seed in range(3)], [Method.SHRAC], time_budget_seconds=0
    )
    assert (len(result.primary_trials), result.example_count) == (1, 3)


def test_only_reference_examples_are_tested():
    examples = [make_ellipse_example(seed, f"patient {seed // 2}") for seed in range(4)]
    report = cross_validate(examples, [Method.SHRAC], time_budget_seconds=1e9, reference_indices={3})
    assert [trial.example_index for trial in report.primary_trials] == [3]
    with pytest.raises(WormtrailError, match="none of the 4 examples"):
        cross_validate(examples, reference_indices=())


def test_validation_requires_two_patients_and_can_be_cancelled():
    with pytest.raises(WormtrailError, match="two patients"):
        cross_validate([make_ellipse_example(0, "one"), make_ellipse_example(1, "one")])

    def cancel_validation(fraction, activity):
        raise Cancelled

    with pytest.raises(Cancelled):
        cross_validate([make_ellipse_example(0), make_ellipse_example(1)], progress=cancel_validation)


@pytest.mark.parametrize(
    ("gains", "expected_trend"),
    [
        ([0.03, 0.02, 0.05, 0.01, 0.02], LearningCurveTrend.IMPROVING),
        ([0.001, -0.002, 0.003, 0.0, 0.001], LearningCurveTrend.PLATEAUED),
        ([0.2, -0.2, 0.1, -0.1, 0.03], LearningCurveTrend.INCONCLUSIVE),
        ([0.03, 0.03], LearningCurveTrend.INCONCLUSIVE),
    ],
)
def test_trend_follows_the_dice_gain_from_doubling(gains, expected_trend):
    full, half = (
        [ValidationTrial(i, i, 0.7 + gain * factor, False, None) for i, gain in enumerate(gains)]
        for factor in (1, 0)
    )
    assert ValidationReport(len(gains), {Method.AUTO: full}, half).trend is expected_trend


def test_outliers_include_wrong_shape_and_size_but_not_magnification():
    inliers = [make_ellipse_example(seed, spacing=1.0) for seed in range(12)]
    outliers = [
        make_ellipse_example(20, angle=-0.5),
        make_ellipse_example(21, scale=0.4, spacing=1.0),
        make_ellipse_example(22, scale=0.4, spacing=2.5),
    ]
    assert find_outliers([ExampleShape.from_example(example) for example in inliers]) == {}
    reasons = find_outliers([ExampleShape.from_example(example) for example in inliers + outliers])
    assert reasons == {12: "Its shape is unlike the others", 13: "Much smaller than the others"}
