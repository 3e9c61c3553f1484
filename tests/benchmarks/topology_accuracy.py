"""Accuracy of the auto method on annular and two-component structures, on held-back training patients.

It builds four priors, from ten examples each. The baseline learns only each example's largest contour.
"""

from dataclasses import replace

import numpy as np
from auto_accuracy import format_flag_count, sample_click
from real_tasks import load_examples, require_data_directory, sample_evenly
from report import print_table

from wormtrail.core.geometry.overlap import compute_dice
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.example import Example
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.training.build import build_prior

STRUCTURES = {
    "Myocardium": ("acdc/epicardium", "acdc/endocardium", lambda outer, inner: outer & ~inner),
    "Both lungs": ("montgomery/right_lung", "montgomery/left_lung", np.logical_or),
}
"""The two tasks of each structure, and the function that combines their masks."""
EXAMPLE_COUNT = 10


def to_mask(example):
    return rasterise(example.contours, example.image.shape)


def split_examples(first_task, second_task, combine_masks):
    """Return ten examples from every second training patient, and all examples of the other patients."""
    examples = [
        Example.from_mask(first.image, combine_masks(to_mask(first), to_mask(second)), first.patient)
        for first, second in zip(
            load_examples(first_task, "train"), load_examples(second_task, "train"), strict=True
        )
    ]
    training_patients = sorted({example.patient for example in examples})[::2]
    return (
        sample_evenly(
            [example for example in examples if example.patient in training_patients], EXAMPLE_COUNT
        ),
        [example for example in examples if example.patient not in training_patients],
    )


def evaluate_prior(prior, examples, clicks):
    """Return the mean and minimum Dice, and the counts of two-contour results and of flagged results."""
    results = [
        segment_image(example.image, prior, click) for example, click in zip(examples, clicks, strict=True)
    ]
    dices = [
        compute_dice(rasterise(result.contours, example.image.shape), to_mask(example))
        for result, example in zip(results, examples, strict=True)
    ]
    flags = [bool(result.reason) for result in results]
    return (
        np.mean(dices),
        min(dices),
        format_flag_count([len(result.contours) == 2 for result in results]),
        format_flag_count(flags),
        format_flag_count([is_flagged for is_flagged, dice in zip(flags, dices, strict=True) if dice < 0.7]),
    )


def main():
    require_data_directory()
    rows = []
    for name, definition in STRUCTURES.items():
        training_examples, test_examples = split_examples(*definition)
        rng = np.random.default_rng(0)
        clicks = [sample_click(example, rng) for example in test_examples]
        prior = build_prior(training_examples)
        baseline = build_prior(
            [replace(example, contours=(example.boundary,)) for example in training_examples]
        )
        rows += [
            [name, "Largest contour only", *evaluate_prior(baseline, test_examples, clicks)],
            [name, "All contours", *evaluate_prior(prior, test_examples, clicks)],
            [name, "All contours, no click", *evaluate_prior(prior, test_examples, [None] * len(clicks))],
        ]
    print_table(
        ["Structure", "Prior", "Mean Dice", "Minimum", "Two contours", "Marked", "Marked, Dice under 0.7"],
        rows,
    )


if __name__ == "__main__":
    main()
