"""Jaccard overlap of the worm and of ShRAC on the test patients, and how many results are flagged for review.

--held-back runs two-fold cross-validation on the training patients instead. Use it to choose between changes,
so that the test patients stay unseen.
"""

import sys
from typing import NamedTuple

import numpy as np
from real_tasks import TASKS, load_examples, load_test_clicks
from report import print_table

from wormtrail.core.geometry.arrays import Point
from wormtrail.core.geometry.distance_maps import sample_interior_point
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.example import Example
from wormtrail.core.model.outline import Method
from wormtrail.core.model.training_set import assign_patient_indices
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.initialization import initialize_from_templates
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.run import SegmentationFailed
from wormtrail.core.segment.settings import BoundaryCost, Settings
from wormtrail.core.training.build import build_prior

SETTINGS_BY_NAME = {
    "auto": Settings(),
    "worm": Settings(Method.WORM),
    "ShRAC": Settings(Method.SHRAC),
    "worm, edges": Settings(Method.WORM, boundary_cost=BoundaryCost.EDGES),
    "ShRAC, edges": Settings(Method.SHRAC, boundary_cost=BoundaryCost.EDGES),
}


class Trial(NamedTuple):
    example: Example
    prior: Prior
    click: Point


def segment_or_none(*args, **kwargs):
    """Return the result of `segment_image`, or None if it raises `SegmentationFailed`."""
    try:
        return segment_image(*args, **kwargs)
    except SegmentationFailed:
        return None


def compute_result_jaccard(result, example):
    """Return the overlap of `result` with `example`, or 0 if `result` is None."""
    return compute_contour_jaccard([result.contour], example.contours) if result else 0.0


def compute_initial_contour(example, prior, click):
    """Return the methods' initial contour from template matching, in pixels."""
    view = CanonicalView(example.image)
    return view.to_pixels(initialize_from_templates(view, prior, view.from_pixels(click)).contour)


def create_test_trials(task, include_appearance=True):
    prior = build_prior(load_examples(task, "train"), include_appearance=include_appearance)
    clicks = load_test_clicks(task)
    return [Trial(example, prior, clicks[example.name]) for example in load_examples(task, "test")]


def create_cross_validation_trials(task):
    examples = load_examples(task, "train")
    rng = np.random.default_rng(0)
    examples_with_folds = list(zip(examples, assign_patient_indices(examples) % 2, strict=True))
    priors = [
        build_prior([example for example, fold in examples_with_folds if fold != held_out_fold])
        for held_out_fold in (0, 1)
    ]
    return [
        Trial(example, priors[fold], tuple(sample_interior_point(example.boundary, rng)))
        for example, fold in examples_with_folds
    ]


def evaluate_settings(trials, settings):
    """Return an (n, 2) array: each trial's overlap, and whether it failed or was flagged for review."""
    outcomes = []
    for example, prior, click in trials:
        result = segment_or_none(example.image, prior, click, settings=settings)
        outcomes.append((compute_result_jaccard(result, example), result is None or bool(result.reason)))
    return np.array(outcomes)


def count_review_flags(outcomes):
    """Return the texts "FLAGGED of TOTAL" for the poor results and for the good ones."""
    overlaps, flags = outcomes.T
    return [f"{group.sum():.0f} of {len(group)}" for group in (flags[overlaps < 0.7], flags[overlaps > 0.9])]


def main():
    create_trials = create_cross_validation_trials if "--held-back" in sys.argv else create_test_trials
    outcomes_by_task = {}

    def evaluate_task(task):
        trials = create_trials(task)
        initial_overlaps = [
            compute_contour_jaccard([compute_initial_contour(*trial)], trial.example.contours)
            for trial in trials
        ]
        outcomes_by_task[task] = [
            evaluate_settings(trials, settings) for settings in SETTINGS_BY_NAME.values()
        ]
        mean_overlaps = [outcomes[:, 0].mean() for outcomes in outcomes_by_task[task]]
        return task, np.mean(initial_overlaps), *mean_overlaps

    print_table(["task", "template alone", *SETTINGS_BY_NAME], map(evaluate_task, TASKS))
    flag_rows = [
        [name, *count_review_flags(np.concatenate(outcomes))]
        for name, *outcomes in zip(SETTINGS_BY_NAME, *outcomes_by_task.values(), strict=True)
    ]
    print_table(["method", "marked, of those under 0.7", "marked, of those over 0.9"], flag_rows)


if __name__ == "__main__":
    main()
