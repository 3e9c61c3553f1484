"""Jaccard overlap without a prior: from a click, after a second click, and from a dragged ellipse.

The second click is the innermost point of the largest wrong region. The drag spans the reference's bounding
box, with each side displaced outward by a Gaussian of mean 2% and standard deviation 5% of the box's size.

--held-back uses 24 training images of each task instead. Use it to choose between changes.
"""

import sys
import time
from functools import partial

import nibabel
import numpy as np
from real_tasks import (
    DATA_DIRECTORY,
    TASKS,
    load_examples,
    load_test_clicks,
    require_data_directory,
    sample_evenly,
)
from report import print_table
from scipy import ndimage

from wormtrail.core import Example, Image, find_outline, open_series, pair_outlines, rasterise
from wormtrail.core.geometry.contour import contains_point, create_ellipse
from wormtrail.core.geometry.distance_maps import sample_interior_point
from wormtrail.core.geometry.overlap import compute_jaccard
from wormtrail.core.segment.run import SegmentationFailed

COLUMNS = (
    "click",
    "best candidate",
    "second click",
    "ellipse alone",
    "from the ellipse",
    "click ms",
    "ellipse ms",
)
VOLUME_LABELS = {
    "chaos_ct/liver": [1],
    "chaos_mr/liver": [1],
    "chaos_mr/right_kidney": [2],
    "prostatex/prostate": [1, 2],
}


def add_random_clicks(examples):
    rng = np.random.default_rng(0)
    return [(example, tuple(sample_interior_point(example.boundary, rng))) for example in examples]


def load_image_trials(task, split):
    """Return (example, click) pairs."""
    examples = load_examples(task, split)
    if split == "train":
        return add_random_clicks(sample_evenly(examples, 24))
    clicks = load_test_clicks(task)
    return [(example, clicks[example.name]) for example in examples]


def load_slice_trials(task, split):
    """Return (example, click) pairs for the slices at the quartiles of the structure in each volume."""
    directory, examples = DATA_DIRECTORY / "volumes" / task.split("/")[0] / split, []
    for path in sorted((directory / "images").iterdir()):
        values = np.asarray(nibabel.load(path).dataobj).T
        mask = np.isin(
            np.asarray(nibabel.load(directory / "labels" / path.name).dataobj).T, VOLUME_LABELS[task]
        )
        for index in np.percentile(np.nonzero(mask)[0], (25, 50, 75), method="nearest"):
            examples.append(Example.from_mask(Image(values[index]), mask[index]))
    return add_random_clicks(examples)


def load_tumor_trials():
    directory = DATA_DIRECTORY / "dicom" / "rtstruct_ct"
    series = open_series(directory / "image")
    (tumor,) = pair_outlines([series], [directory / "RS.dcm"]).pairs[0].structures
    return add_random_clicks(
        Example(series.image(*index), outline.contours) for index, outline in tumor.outlines.items()
    )


def simulate_drag(contour, rng):
    minimum, maximum, size = contour.min(axis=0), contour.max(axis=0), np.ptp(contour, axis=0)
    minimum, maximum = minimum - size * rng.normal(0.02, 0.05, 2), maximum + size * rng.normal(0.02, 0.05, 2)
    return create_ellipse((minimum + maximum) / 2, (maximum - minimum) / 2)


def find_timed_outline(*args, **kwargs):
    """Return the result of `find_outline`, or None if it fails, and its CPU milliseconds."""
    start_time = time.process_time()
    try:
        result = find_outline(*args, **kwargs)
    except SegmentationFailed:
        result = None
    return result, 1000 * (time.process_time() - start_time)


def apply_second_click(image, click, contour, reference):
    """Return the contour after a click at the innermost wrong pixel."""
    mask = rasterise([contour], image.shape)
    depths = np.maximum(*map(ndimage.distance_transform_cdt, (mask & ~reference, reference & ~mask)))
    row, column = np.unravel_index(depths.argmax(), depths.shape)
    points = {"inside_points" if reference[row, column] else "outside_points": [(float(column), float(row))]}
    click = click if contains_point(contour, click) else None
    result, _ = find_timed_outline(image, None, click, initial_contour=contour, **points)
    return result.contour if result else contour


def evaluate_trial(example, click, rng):
    """Return the values of `COLUMNS`, followed by 1 if the click's result fails or is flagged."""
    image, reference = example.image, rasterise(example.contours, example.image.shape)

    def compute_overlap(contour):
        return compute_jaccard(rasterise([contour], image.shape), reference)

    result, click_ms = find_timed_outline(image, None, click)
    click_overlaps = [0, 0, 0]
    if result:
        overlaps = [compute_overlap(contour) for contour in (result.contour, *result.alternatives)]
        corrected = apply_second_click(image, click, result.contour, reference)
        click_overlaps = [overlaps[0], max(overlaps), compute_overlap(corrected)]
    ellipse = simulate_drag(example.boundary, rng)
    ellipse_result, ellipse_ms = find_timed_outline(image, initial_contour=ellipse)
    ellipse_overlaps = (
        compute_overlap(ellipse),
        compute_overlap(ellipse_result.contour) if ellipse_result else 0,
    )
    return *click_overlaps, *ellipse_overlaps, click_ms, ellipse_ms, not result or bool(result.reason)


def summarize_rows(name, rows):
    """Return `name`, the mean overlaps and the median times."""
    return name, *rows[:, :5].mean(axis=0), *(round(value) for value in np.median(rows[:, 5:7], axis=0))


def main():
    require_data_directory()
    split, rows_by_task = "train" if "--held-back" in sys.argv else "test", {}
    loaders = {task: partial(load_image_trials, task, split) for task in TASKS}
    loaders |= {task: partial(load_slice_trials, task, split) for task in VOLUME_LABELS}
    loaders["rtstruct_ct/tumor"] = load_tumor_trials

    def evaluate_task(task):
        rng = np.random.default_rng(1)
        rows_by_task[task] = np.array([evaluate_trial(*trial, rng) for trial in loaders[task]()])
        return summarize_rows(task, rows_by_task[task])

    print_table(["task", *COLUMNS], map(evaluate_task, loaders))
    task_rows = np.array([summarize_rows(task, rows_by_task[task])[1:] for task in TASKS])
    print_table(["tasks", *COLUMNS], [summarize_rows("the six 2D tasks", task_rows)])
    overlaps, flags = np.concatenate(list(rows_by_task.values()))[:, [0, -1]].T
    for name, group in (("under 0.7", flags[overlaps < 0.7]), ("over 0.9", flags[overlaps > 0.9])):
        print(f"Flagged {group.sum():.0f} of {len(group)} results from a click with an overlap {name}.")


if __name__ == "__main__":
    main()
