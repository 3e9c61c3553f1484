"""Review flags, rank correlation and interval coverage of the confidence, on the test patients.

It builds 18 priors.
"""

from dataclasses import dataclass

import numpy as np
from real_tasks import TASKS, load_examples, load_test_clicks, sample_evenly
from report import print_table
from scipy.stats import spearmanr

from wormtrail.core.geometry.overlap import compute_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.confidence import OverlapEstimate, get_overlap_estimate
from wormtrail.core.model.outline import Method
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.run import SegmentationFailed
from wormtrail.core.segment.settings import Settings
from wormtrail.core.training.build import build_prior

TRAINING_SIZES = {"3": 3, "10": 10, "All": None}
"""The number of training examples by label."""


@dataclass(frozen=True)
class Trial:
    task: str
    size_label: str
    method: Method
    overlap: float
    estimate: OverlapEstimate
    is_flagged: bool


def compute_overlap(contours, example):
    shape = example.image.shape
    return compute_jaccard(rasterise(contours, shape), rasterise(example.contours, shape))


def iter_trials(task, size_label, prior):
    """Segment the test cases of `task` with every method. A failure counts as a flagged overlap of 0."""
    clicks = load_test_clicks(task)
    for example in load_examples(task, "test"):
        for method in Method:
            try:
                result = segment_image(example.image, prior, clicks[example.name], settings=Settings(method))
            except SegmentationFailed:
                yield Trial(task, size_label, method, 0, OverlapEstimate(0, 0, 0), True)
            else:
                overlap = compute_overlap(result.contours, example)
                estimate = get_overlap_estimate(result.outline())
                yield Trial(task, size_label, method, overlap, estimate, bool(result.reason))


def summarize_trials(trials):
    """Return the three flag counts, the mean and minimum rank correlation by task, and the coverage."""
    tasks, overlaps, confidences, flags = map(
        np.array,
        zip(
            *((trial.task, trial.overlap, trial.estimate.expected, trial.is_flagged) for trial in trials),
            strict=True,
        ),
    )
    correlations = [spearmanr(overlaps[tasks == task], confidences[tasks == task])[0] for task in set(tasks)]
    coverage = np.mean([trial.estimate.lower <= trial.overlap <= trial.estimate.upper for trial in trials])
    bands = (overlaps < 0.7, overlaps < 0.8, overlaps > 0.9)
    flag_counts = [f"{flags[band].sum()} of {band.sum()}" for band in bands]
    return *flag_counts, f"{np.mean(correlations):.2f}", f"{min(correlations):.2f}", f"{coverage:.0%}"


def print_trials(trials):
    groups = {}
    for trial in trials:
        groups.setdefault((trial.method.value, trial.size_label), []).append(trial)
    header = ["Method", "Examples", "Flagged, below 0.7", "Below 0.8", "Above 0.9"]
    header += ["Rank correlation", "Lowest task", "In the range"]
    print_table(header, [[*key, *summarize_trials(group)] for key, group in groups.items()])


def main():
    trials = []
    for task in TASKS:
        examples = load_examples(task, "train")
        for label, size in TRAINING_SIZES.items():
            trials += iter_trials(task, label, build_prior(sample_evenly(examples, size)))
    print_trials(trials)


if __name__ == "__main__":
    main()
