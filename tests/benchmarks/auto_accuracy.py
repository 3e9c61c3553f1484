"""Accuracy of the auto method on the test patients: learning curve, clicks, corrections and wrong targets.

It builds 30 priors, which takes about seven minutes.
"""

from dataclasses import dataclass

import numpy as np
from real_tasks import TASKS, load_examples, load_test_clicks, sample_evenly
from report import print_table
from scipy.ndimage import distance_transform_edt

from wormtrail.core.geometry.contour import find_closest_points, resample_contour
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.run import SegmentationFailed
from wormtrail.core.training.build import build_prior

TRAINING_SIZES = {"1": 1, "3": 3, "10": 10, "30": 30, "All": None}
"""The number of training examples by label."""
CORRECTION_COUNT = 3


@dataclass(frozen=True)
class Evaluation:
    """One prior's results on a task's test cases, from one click each."""

    prior: Prior
    results: list
    overlaps: list


def compute_mask_jaccard(contour, example):
    shape = example.image.shape
    return compute_jaccard(rasterise([contour], shape), rasterise(example.contours, shape))


def find_worst_point(contour, reference):
    """Return the point of `reference` at the largest error, in either direction between the two contours."""
    reference = resample_contour(reference, 400)
    closest_on_reference = find_closest_points(reference, contour)[0]
    closest_on_contour = find_closest_points(contour, reference)[0]
    offsets = np.vstack((closest_on_contour - reference, closest_on_reference - contour))
    return tuple(np.vstack((reference, closest_on_reference))[np.hypot(*offsets.T).argmax()])


def simulate_corrections(example, prior, contour):
    """Return 1 - Jaccard for `contour`, and after each correction click at the worst point."""
    errors = [1 - compute_mask_jaccard(contour, example)]
    points = ()
    for _ in range(CORRECTION_COUNT):
        points += (find_worst_point(contour, example.boundary),)
        result = segment_image(example.image, prior, initial_contour=contour, correction_points=points)
        contour = result.contour
        errors.append(1 - compute_mask_jaccard(contour, example))
    return errors


def sample_click(example, rng):
    """Return a random (x, y) inside the structure, at least half its maximum depth from the boundary."""
    depth = distance_transform_edt(rasterise(example.contours, example.image.shape))
    return tuple(rng.choice(np.argwhere(depth >= depth.max() / 2))[::-1])


def is_flagged_or_failed(image, prior, click):
    try:
        return bool(segment_image(image, prior, click).reason)
    except SegmentationFailed:
        return True


def evaluate_prior(prior, test_cases):
    """Segment `test_cases`, which are (example, click) pairs, with `prior`."""
    results = [segment_image(example.image, prior, click) for example, click in test_cases]
    overlaps = [
        compute_mask_jaccard(result.contour, example)
        for result, (example, _) in zip(results, test_cases, strict=True)
    ]
    return Evaluation(prior, results, overlaps)


def measure_click_sensitivity(evaluation, examples, rng):
    """Return the mean Jaccard with and without a click, and two quantiles of the agreement of two clicks."""
    prior = evaluation.prior
    overlaps_without_click = [
        compute_mask_jaccard(segment_image(example.image, prior).contour, example) for example in examples
    ]
    agreements = [
        compute_contour_jaccard(
            [segment_image(example.image, prior, sample_click(example, rng)).contour], [result.contour]
        )
        for example, result in zip(examples, evaluation.results, strict=True)
    ]
    return (
        np.mean(evaluation.overlaps),
        np.mean(overlaps_without_click),
        np.median(agreements),
        np.quantile(agreements, 0.05),
    )


def measure_corrections(evaluation, examples):
    """Return the mean error after each number of corrections, and the residual error in percent."""
    errors = [
        simulate_corrections(example, evaluation.prior, result.contour)
        for example, result in zip(examples, evaluation.results, strict=True)
    ]
    mean_errors = np.mean(errors, axis=0)
    return *mean_errors, f"{mean_errors[-1] / mean_errors[0]:.0%}"


def format_flag_count(flags):
    return f"{sum(flags)} of {len(flags)}"


def print_wrong_target_flags(priors, test_cases_by_task):
    """Print how often a click on another task's structure is flagged for review."""
    other_lung_flags, other_dataset_flags = [], []
    for task, prior in priors.items():
        for other_task, test_cases in test_cases_by_task.items():
            if other_task.split("/")[0] != task.split("/")[0]:
                other_dataset_flags += [
                    is_flagged_or_failed(example.image, prior, click) for example, click in test_cases[::8]
                ]
            elif other_task != task and "lung" in task:
                other_lung_flags += [
                    is_flagged_or_failed(example.image, prior, click) for example, click in test_cases
                ]
    rows = [
        ["The other lung", format_flag_count(other_lung_flags)],
        ["Another modality or region", format_flag_count(other_dataset_flags)],
    ]
    print_table(["Click on", "Marked"], rows)


def main():
    rng = np.random.default_rng(0)
    learning_curve_rows, click_rows, correction_rows = [], [], []
    priors, test_cases_by_task = {}, {}
    for task in TASKS:
        training_examples, test_examples = load_examples(task, "train"), load_examples(task, "test")
        clicks = load_test_clicks(task)
        test_cases = [(example, clicks[example.name]) for example in test_examples]
        evaluations = {
            label: evaluate_prior(build_prior(sample_evenly(training_examples, size)), test_cases)
            for label, size in TRAINING_SIZES.items()
        }
        mean_overlaps = [np.mean(evaluation.overlaps) for evaluation in evaluations.values()]
        learning_curve_rows.append([task, *mean_overlaps])
        click_rows.append([task, *measure_click_sensitivity(evaluations["All"], test_examples, rng)])
        correction_rows.append([task, *measure_corrections(evaluations["All"], test_examples)])
        priors[task] = evaluations["All"].prior
        test_cases_by_task[task] = test_cases
    print_table(["Task", *TRAINING_SIZES], learning_curve_rows)
    print_table(["Task", "Click", "No click", "Two clicks agree: median", "5th percentile"], click_rows)
    print_table(["Task", "1 - Jaccard", "1 click", "2 clicks", "3 clicks", "Left"], correction_rows)
    print_wrong_target_flags(priors, test_cases_by_task)


if __name__ == "__main__":
    main()
