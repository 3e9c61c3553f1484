"""Fit the coefficients of `core/segment/regressions.py` on held-out training patients.

It prints them, with the figures of leave-one-dataset-out cross-validation. It builds 30 priors.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from confidence_accuracy import Trial, compute_overlap, print_trials
from real_tasks import TASKS, load_examples, require_data_directory, sample_evenly
from scipy import ndimage, optimize, special
from volume_accuracy import load_cases

from wormtrail.core.geometry.distance_maps import sample_interior_point
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.confidence import OverlapEstimate
from wormtrail.core.model.outline import Method
from wormtrail.core.segment.assessment import collect_evidence, compute_review_threshold
from wormtrail.core.segment.auto.method import run_auto
from wormtrail.core.segment.regressions import REGRESSIONS, OverlapRegression
from wormtrail.core.segment.run import SegmentationFailed, SegmentationRequest, run_to_completion
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.shrac.method import run_shrac
from wormtrail.core.segment.worm.method import run_worm
from wormtrail.core.training.build import build_prior
from wormtrail.core.training.volume_examples import extract_slice_examples

VOLUME_TASKS = {
    "acdc/right_ventricle": "1",
    "chaos_mr/liver": "1",
    "chaos_mr/right_kidney": "2",
    "prostatex/prostate": "1+2",
}
"""The label values of the volume tasks whose slices add harder structures."""
MAX_CASE_COUNT = 70
JACCARD_RANGE = (0.3, 0.985)
HUBER_DELTAS = (0.6, 0.2)
"""For the log-odds, and for their differences within one prior."""
RANKING_WEIGHT = 3
"""The loss weight of the differences within one prior, which determine the order of a worklist."""
RIDGE_PENALTY = 0.02


@dataclass(frozen=True)
class Sample:
    task: str
    size_label: str
    method: Method
    is_standard: bool
    """False for a degraded image or a search without a click."""
    evidence: dict
    overlap: float


def load_training_examples(task):
    if task not in VOLUME_TASKS:
        return load_examples(task, "train")
    dataset, structure = task.split("/")
    directory = require_data_directory() / "volumes" / dataset / "train"
    cases = load_cases(directory, {"structure": structure, "labels": VOLUME_TASKS[task]})
    return [
        replace(example, patient=str(index), contours=(example.boundary,))
        for index, (volume, _) in enumerate(cases)
        for example in extract_slice_examples(volume)
    ]


def degrade_image(example, rng):
    """Return the image of `example` with random blur and correlated noise."""
    mask, pixels = rasterise(example.contours, example.image.shape), example.image.pixels
    radius, contrast = np.sqrt(mask.sum() / np.pi), pixels[ndimage.find_objects(mask.view(np.uint8))[0]].std()
    noise = rng.standard_normal(pixels.shape, np.float32)
    noise = ndimage.gaussian_filter(noise, max(0.5, radius * rng.uniform(0.01, 0.04)))
    pixels = ndimage.gaussian_filter(pixels, radius * rng.uniform(0.005, 0.04))
    return replace(example.image, pixels=pixels + noise * (contrast * rng.uniform(0.1, 0.4) / noise.std()))


def start_method(method, request):
    if method is Method.AUTO:
        return run_auto(request, request.prior.shapes, request.prior.appearance)
    settings = Settings()
    return run_worm(request, settings.worm) if method is Method.WORM else run_shrac(request, settings.shrac)


def iter_samples(task, size_label, prior, examples, methods=tuple(Method)):
    """Segment `examples`. Of every four, one is also degraded and one is also searched without a click."""
    rng = np.random.default_rng(0)
    for index, example in enumerate(sample_evenly(examples, MAX_CASE_COUNT)):
        click = sample_interior_point(example.boundary, rng)
        variants = [(example.image, click, True)]
        if index % 4 == 0:
            variants.append((degrade_image(example, rng), click, False))
        elif index % 4 == 1:
            variants.append((example.image, None, False))
        for method, (image, point, is_standard) in product(methods, variants):
            view = CanonicalView(image)
            request = SegmentationRequest(view, prior, None if point is None else view.from_pixels(point))
            try:
                result = run_to_completion(start_method(method, request))
            except SegmentationFailed:
                continue
            overlap = compute_overlap([view.to_pixels(result.contour)], example)
            evidence = collect_evidence(request, prior, result)
            yield Sample(task, size_label, method, is_standard, evidence, overlap)


def compute_log_odds(samples):
    return special.logit(np.clip([sample.overlap for sample in samples], *JACCARD_RANGE))


def fit_regression(samples, names):
    """Fit a ridge regression with the Huber loss and non-negative weights. The spread is left at 0."""
    inputs = -np.array([[sample.evidence[name] for name in names] for sample in samples])
    means, deviations, targets = inputs.mean(axis=0), inputs.std(axis=0), compute_log_odds(samples)
    table = np.column_stack((np.ones(len(samples)), (inputs - means) / deviations, targets))
    groups = {}
    for sample, row in zip(samples, table, strict=True):
        if sample.is_standard:
            groups.setdefault((sample.task, sample.size_label, sample.method), []).append(row)
    differences = np.vstack([rows - np.median(rows, axis=0) for rows in groups.values()])
    row_counts, table = (len(table), len(differences)), np.vstack((table, differences))
    deltas, base_weights = np.repeat(HUBER_DELTAS, row_counts), np.repeat((1, RANKING_WEIGHT), row_counts)
    row_weights = base_weights
    # Iteratively reweighted least squares.
    for _ in range(4):
        penalty = np.sqrt(RIDGE_PENALTY * row_weights.sum()) * np.eye(len(names), len(names) + 2, 1)
        system = np.vstack((table * np.sqrt(row_weights)[:, None], penalty))
        solution = optimize.nnls(system[:, :-1], system[:, -1])[0]
        row_weights = base_weights / np.maximum(np.abs(table @ [*solution, -1]) / deltas, 1)
    weights = solution[1:] / deviations
    intercept = round(float(solution[0] - weights @ means), 3)
    return OverlapRegression(intercept, dict(zip(names, weights.round(3).tolist(), strict=True)), (0, 0))


def fit_spread(samples, residuals):
    """Return the spread coefficients whose interval holds 80% of `residuals`, by quantile regression."""
    inputs = np.array([(1, sample.evidence["example_scarcity"]) for sample in samples])

    def compute_pinball_loss(coefficients):
        errors = np.abs(residuals) - special.ndtri(0.9) * (inputs @ coefficients)
        return np.maximum(0.8 * errors, -0.2 * errors).mean()

    solution = optimize.minimize(compute_pinball_loss, (0.4, 0.2), method="Powell", bounds=[(0, 2)] * 2)
    return tuple(solution.x.round(2).tolist())


def print_regression(samples, names):
    """Print the regression of `samples` on the evidence `names`, and its cross-validated figures."""
    datasets = np.array([sample.task.split("/")[0] for sample in samples])
    predictions = np.empty(len(samples))
    for dataset in set(datasets):
        regression = fit_regression([samples[index] for index in np.flatnonzero(datasets != dataset)], names)
        for index in np.flatnonzero(datasets == dataset):
            predictions[index] = regression.predict_log_odds(samples[index].evidence)[0]
    spread_coefficients = fit_spread(samples, compute_log_odds(samples) - predictions)
    regression = replace(fit_regression(samples, names), spread_coefficients=spread_coefficients)
    print(regression, end="\n\n")
    trials = []
    for sample, confidence in zip(samples, special.expit(predictions), strict=True):
        estimate = OverlapEstimate.from_confidence(
            confidence, regression.predict_log_odds(sample.evidence)[1]
        )
        label = sample.size_label + (", volume slices" if sample.task in VOLUME_TASKS else "")
        is_flagged = confidence < compute_review_threshold(round(sample.evidence["example_scarcity"] ** -2))
        if sample.is_standard:
            trials.append(Trial(sample.task, label, sample.method, sample.overlap, estimate, is_flagged))
    print_trials(trials)


def print_regressions(samples):
    for title, regression in REGRESSIONS.items():
        print(title)
        selected = [sample for sample in samples if (sample.method is Method.AUTO) == ("auto" in title)]
        print_regression(selected, list(regression.weights))


def main():
    samples = []
    for task in (*TASKS, *VOLUME_TASKS):
        examples = load_training_examples(task)
        patients = sorted({example.patient for example in examples})[::2]
        training = [example for example in examples if example.patient in patients]
        held_out = [example for example in examples if example.patient not in patients]
        for label, size in {"3": 3, "10": 10, "All": None}.items():
            samples += iter_samples(task, label, build_prior(sample_evenly(training, size)), held_out)
    print_regressions(samples)


if __name__ == "__main__":
    main()
