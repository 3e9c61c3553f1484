"""Accuracy of each drawing tool from a few clicks on the true boundary, and of outlier detection."""

from itertools import pairwise

import numpy as np
from real_tasks import TASKS, load_examples, sample_evenly
from report import print_table

from wormtrail.core.geometry.contour import resample_contour
from wormtrail.core.geometry.editing.regions import remove_self_intersections
from wormtrail.core.geometry.editing.reshaping import interpolate_spline
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.segment.live_wire import LiveWire
from wormtrail.core.training.outliers import ExampleShape, find_outliers

CLICK_COUNT = 10
IMAGE_COUNT = 12
INLIER_COUNT = 20


def trace_live_wire(image, clicks):
    """Return the closed live-wire contour through `clicks`, an (n, 2) array of (x, y) in pixels."""
    live_wire = LiveWire(image, np.zeros(2), np.array(image.shape[::-1], float))
    segments = pairwise([*clicks, clicks[0]])
    return np.vstack([live_wire.find_path(tuple(start), tuple(end))[:-1] for start, end in segments])


def compute_tool_overlaps(example):
    """Return the Jaccard overlaps of the polygon, the spline and the live wire with `example`."""
    clicks = resample_contour(example.boundary, CLICK_COUNT)
    contours = (clicks, interpolate_spline(clicks), trace_live_wire(example.image, clicks))
    return [
        compute_contour_jaccard(remove_self_intersections([contour]), [example.boundary])
        for contour in contours
    ]


def count_flagged_shapes(task, shapes_by_task):
    """Return the texts "FLAGGED of TOTAL" for the shapes of `task`, and for one shape of each other task."""
    shapes = shapes_by_task[task]
    inliers = sample_evenly(shapes, INLIER_COUNT)
    outliers = [other_shapes[0] for other_task, other_shapes in shapes_by_task.items() if other_task != task]
    detected_count = sum(len(inliers) in find_outliers([*inliers, outlier]) for outlier in outliers)
    return f"{len(find_outliers(shapes))} of {len(shapes)}", f"{detected_count} of {len(outliers)}"


def main():
    examples_by_task = {task: load_examples(task, "train") for task in TASKS}
    shapes_by_task = {
        task: [ExampleShape.from_example(example) for example in sample_evenly(examples, 60)]
        for task, examples in examples_by_task.items()
    }

    def evaluate_task(task):
        examples = sample_evenly(examples_by_task[task], IMAGE_COUNT)
        mean_overlaps = np.mean([compute_tool_overlaps(example) for example in examples], axis=0)
        return task, *mean_overlaps, *count_flagged_shapes(task, shapes_by_task)

    print(f"Jaccard from {CLICK_COUNT} evenly spaced clicks, and the examples flagged as outliers.\n")
    header = ["task", "polygon", "spline", "live wire", "true examples flagged", "other structures flagged"]
    print_table(header, map(evaluate_task, TASKS))


if __name__ == "__main__":
    main()
