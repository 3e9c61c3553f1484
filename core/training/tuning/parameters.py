"""Tuning of the worm and ShRAC by grid search on examples that are held out of the shape model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray, Mask, limit_samples
from wormtrail.core.geometry.contour import (
    compute_normals,
    find_closest_points,
    smooth_contour,
    subdivide_contour,
)
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT, compute_center_and_radius
from wormtrail.core.geometry.distance_maps import find_innermost_point
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.priors.parameters import ShracParameters, WormParameters
from wormtrail.core.priors.prior import Prior
from wormtrail.core.progress import ProgressCallback, ignore_progress
from wormtrail.core.segment.initialization import Initialization
from wormtrail.core.segment.run import SegmentationFailed, run_to_completion
from wormtrail.core.segment.shrac.costs import EdgeCost
from wormtrail.core.segment.shrac.search import ShracSearch
from wormtrail.core.segment.shrac.settings import ShracSettings
from wormtrail.core.segment.worm.guided import GuidedTracer
from wormtrail.core.segment.worm.settings import WormSettings
from wormtrail.core.training.tuning.edge_signs import learn_edge_signs
from wormtrail.core.training.tuning.templates import find_nearest_shapes, learn_templates

# The grid search values. The first is the default, unless another has a significantly lower error.
_ALPHAS = (1.5, 0.6, 3.0)
_IMAGE_WEIGHTS = (1.5, 0.4, 5.0)
_NON_DEFAULT_PENALTY = 0.25
_MAX_TRIAL_COUNT = 36
_MAX_SHAPES_PER_CLUSTER = 60
_INITIAL_POSE_STD_RADII = 0.05
_MAX_OFFSET_RADII = 0.15
_MARGIN_SMOOTHING_SIGMA = 2.5
# The trial count at which the shrinkage factor of a margin is 0.5.
_MARGIN_SHRINKAGE_COUNT = 4


@dataclass(frozen=True, eq=False)
class _TuningTrial:
    view: CanonicalView
    prior: Prior
    initialization: Initialization
    true_contour: Contour


def build_tuned_prior(training_set: TrainingSet, progress: ProgressCallback = ignore_progress) -> Prior:
    """Build a prior for the worm and ShRAC, without an appearance model."""
    edge_signs = learn_edge_signs(training_set)
    templates = learn_templates(training_set, lambda fraction, activity: progress(fraction / 2, activity))
    zero_margins = np.zeros((len(edge_signs), LANDMARK_COUNT))
    defaults = WormParameters(_ALPHAS[0], zero_margins), ShracParameters(_IMAGE_WEIGHTS[0], zero_margins)
    prior = Prior(training_set.shapes, templates, edge_signs, *defaults)
    trials = _create_trials(training_set, prior)
    worm_offsets, shrac_offsets = [], []
    for trial_index, trial in enumerate(trials):
        progress((1 + trial_index / len(trials)) / 2, "Tuning the worm and ShRAC")
        worm_offsets.append(
            [_compute_normal_offsets(contour, trial.true_contour) for contour in _iter_worm_contours(trial)]
        )
        shrac_offsets.append(
            [_compute_normal_offsets(contour, trial.true_contour) for contour in _iter_shrac_contours(trial)]
        )
    clusters = np.array([trial.initialization.cluster for trial in trials])
    worm = WormParameters(*_select_parameter(_ALPHAS, np.array(worm_offsets), clusters, len(edge_signs)))
    shrac = ShracParameters(
        *_select_parameter(_IMAGE_WEIGHTS, np.array(shrac_offsets), clusters, len(edge_signs))
    )
    return replace(prior, worm=worm, shrac=shrac)


def _create_trials(training_set: TrainingSet, prior: Prior) -> list[_TuningTrial]:
    """Initialize each trial with a template near the true pose, so that localization errors are excluded."""
    rng = np.random.default_rng(0)
    templates = prior.templates
    clusters = training_set.shapes.cluster_labels
    fold_priors = [_exclude_examples(prior, training_set.patient_indices % 2 == fold) for fold in (0, 1)]
    trials = []
    for index in limit_samples(np.argsort(clusters, kind="stable"), _MAX_TRIAL_COUNT):
        true_contour = training_set.landmarks[index]
        cluster_templates = templates.shapes[templates.cluster_labels == clusters[index]]
        shape = cluster_templates[
            find_nearest_shapes(training_set.shapes.points[index][None], cluster_templates)[0][0]
        ]
        center, radius = compute_center_and_radius(true_contour)
        pose_error = rng.normal(0, _INITIAL_POSE_STD_RADII, 3)
        initialization = Initialization(
            center + radius * (shape * np.exp(pose_error[2]) + pose_error[:2]), int(clusters[index])
        )
        trials.append(
            _TuningTrial(
                training_set.views[index],
                fold_priors[training_set.patient_indices[index] % 2],
                initialization,
                true_contour,
            )
        )
    return trials


def _exclude_examples(prior: Prior, is_held_out: Mask) -> Prior:
    """Return `prior` without the held-out shapes, except in clusters that would become empty."""
    indices = []
    for cluster in range(len(prior.edge_signs)):
        in_cluster = prior.shapes.cluster_labels == cluster
        member_indices = np.flatnonzero(
            in_cluster & ~is_held_out if (in_cluster & ~is_held_out).any() else in_cluster
        )
        indices.append(limit_samples(member_indices, _MAX_SHAPES_PER_CLUSTER))
    return replace(prior, shapes=prior.shapes.select_examples(np.concatenate(indices)))


def _iter_worm_contours(trial: _TuningTrial) -> Iterator[Contour | None]:
    tracer = GuidedTracer(trial.view, trial.prior, None, WormSettings())
    interior_point = find_innermost_point(trial.true_contour)
    for alpha in _ALPHAS:
        run = tracer.trace_loop(trial.initialization, interior_point, alpha)
        try:
            yield run_to_completion(run).extract_contour()[0]
        except SegmentationFailed:
            yield None


def _iter_shrac_contours(trial: _TuningTrial) -> Iterator[Contour]:
    for image_weight in _IMAGE_WEIGHTS:
        settings = ShracSettings(candidates=1, image_weight=image_weight)
        cost = EdgeCost(trial.view, trial.prior, trial.initialization, settings)
        search = ShracSearch(cost, trial.prior, settings)
        final_candidates = run_to_completion(search.run(trial.initialization, emit_steps=False))[-1]
        yield cost.patch.to_canonical(subdivide_contour(final_candidates[0].points))


def _select_parameter(
    values: tuple[float, ...], offsets: FloatArray, clusters: IntArray, cluster_count: int
) -> tuple[float, FloatArray]:
    """Return the entry of `values` with the lowest mean error after margin correction, and its margins.

    `offsets` is (trials, values, LANDMARK_COUNT), and `clusters` holds the shape cluster of each trial.
    """
    margins = np.array(
        [
            [
                _estimate_margins(offsets[clusters == cluster, value_index])
                for value_index in range(len(values))
            ]
            for cluster in range(cluster_count)
        ]
    )
    errors = np.nan_to_num(np.abs(offsets - margins[clusters]), nan=_MAX_OFFSET_RADII).mean(axis=(0, 2))
    errors[1:] *= 1 + _NON_DEFAULT_PENALTY / np.sqrt(len(offsets))
    best_index = int(errors.argmin())
    return values[best_index], margins[:, best_index].copy()


def _compute_normal_offsets(contour: Contour | None, true_contour: Contour) -> FloatArray:
    """Return the outward offset from `contour` to each true landmark, in radii. NaN if `contour` is None."""
    if contour is None:
        return np.full(LANDMARK_COUNT, np.nan)
    offsets = (
        (true_contour - find_closest_points(contour, true_contour)[0]) * compute_normals(true_contour)
    ).sum(axis=1)
    return (offsets / compute_center_and_radius(true_contour)[1]).clip(-_MAX_OFFSET_RADII, _MAX_OFFSET_RADII)


def _estimate_margins(offsets: FloatArray) -> FloatArray:
    """Return the smoothed median of `offsets` at each landmark, shrunk toward zero for few trials."""
    offsets = offsets[np.isfinite(offsets[:, 0])]
    if not len(offsets):
        return np.zeros(LANDMARK_COUNT)
    medians = smooth_contour(np.median(offsets, axis=0)[:, None], _MARGIN_SMOOTHING_SIGMA)[:, 0]
    shrinkage_factor = len(offsets) / (len(offsets) + _MARGIN_SHRINKAGE_COUNT)
    return np.sqrt(shrinkage_factor) * medians.mean() + shrinkage_factor * (medians - medians.mean())
