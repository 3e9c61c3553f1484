"""Learning the templates that initialize the worm and ShRAC."""

from typing import NamedTuple

import numpy as np

from wormtrail.core.geometry.arrays import (
    Contour,
    Float32Array,
    FloatArray,
    IntArray,
    Mask,
    limit_samples,
    sample_evenly,
)
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.geometry.correspondence import compute_center_and_radius, normalize_shapes
from wormtrail.core.geometry.distance_maps import sample_interior_point
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.priors.parameters import (
    PROFILE_CHANNEL_COUNT,
    PROFILE_OFFSETS,
    TEMPLATE_POINT_COUNT,
    TemplateSet,
    compute_profile_probes,
    compute_template_radius,
)
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.segment.templates.features import (
    compute_feature_patch,
    extract_source_patch,
    sample_contour_profile,
    sample_profiles,
)
from wormtrail.core.segment.templates.search import SCALE_RATIO, compute_match_contours, match_templates

# A template is added while the fit error exceeds the next threshold. Each template slows the search, so only
# a structure with large rotation or bending gets more than five.
_MAX_FIT_ERRORS_PIXELS = (0.35,) * 4 + (0.8,) * 7
# Sample limits for the random poses.
_MAX_PATCH_COUNT = 240
_POSES_PER_PATCH = 32
# Search limits for hard negative mining.
_MAX_SEARCH_COUNT = 200
_SEARCHES_PER_EXAMPLE = 3
# The weight of a mined pose relative to a random one.
_MINED_SAMPLE_WEIGHT = 1.5
_MAX_REFERENCE_OUTLINES = 24
_HARMONIC_COUNT = 5
# The ridge penalty is doubled at `_RIDGE_DOUBLING_COUNT` examples.
_RIDGE_PENALTY = 0.5
_RIDGE_DOUBLING_COUNT = 30
# The standard deviation of the Gaussian that maps a pose error to its label, in pixels.
_LABEL_STD_PIXELS = 0.9


class _PoseSamples(NamedTuple):
    """Regression samples from the poses on one image."""

    features: Float32Array
    labels: FloatArray
    is_mined: Mask
    """True for poses that a search returned, and False for random poses."""


def learn_templates(training_set: TrainingSet, progress: ProgressCallback) -> TemplateSet:
    """For each shape cluster, regress the accuracy of a pose on its boundary profiles.

    Initial templates are fitted to random poses. The poses that they match are then added as hard negatives
    (such as the whole heart for a ventricle) or positives, and the templates are fitted again.
    """
    shapes = training_set.shapes
    member_indices = [
        np.flatnonzero(shapes.cluster_labels == cluster) for cluster in range(shapes.cluster_labels.max() + 1)
    ]
    template_shapes = [
        _select_template_shapes(
            shapes.points[indices], compute_template_radius(shapes.compute_cluster_means())
        )
        for indices in member_indices
    ]
    radius = compute_template_radius(template_shapes[0])
    clusters = np.repeat(np.arange(len(member_indices)), list(map(len, template_shapes)))
    sample_sets = [
        _sample_cluster_poses(training_set, *pair, radius)
        for pair in zip(member_indices, template_shapes, strict=True)
    ]
    outline_profiles = [_sample_outline_profiles(training_set, indices, radius) for indices in member_indices]

    def fit_templates() -> TemplateSet:
        fits = map(
            _fit_template_weights, sample_sets, outline_profiles, map(len, member_indices), strict=True
        )
        weights, biases, reference_scores = (np.array(array)[clusters] for array in zip(*fits, strict=True))
        return TemplateSet(np.concatenate(template_shapes), clusters, weights, biases, reference_scores)

    initial_templates = fit_templates()
    rng = np.random.default_rng(0)
    search_indices = sample_evenly(
        np.arange(len(training_set)), min(_MAX_SEARCH_COUNT, _SEARCHES_PER_EXAMPLE * len(training_set))
    )
    for search_count, index in enumerate(search_indices):
        progress(search_count / len(search_indices), "Training the templates")
        samples, mined_clusters = _mine_poses(training_set, index, initial_templates, rng)
        for cluster, cluster_samples in enumerate(sample_sets):
            cluster_samples.append(_PoseSamples(*(array[mined_clusters == cluster] for array in samples)))
    return fit_templates()


def find_nearest_shapes(shapes: FloatArray, template_shapes: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return for each of `shapes` the nearest template's index and the RMS distance along its normals."""
    normal_offsets = ((shapes[:, None] - template_shapes) * compute_normals(template_shapes)).sum(axis=-1)
    errors = np.sqrt((normal_offsets**2).mean(axis=-1))
    return errors.argmin(axis=1), errors.min(axis=1)


def _select_template_shapes(shapes: FloatArray, radius: float) -> FloatArray:
    """Return the mean of `shapes` and the fewest additional k-means centroids that fit them."""
    mean = template_shapes = normalize_shapes(shapes.mean(axis=0, keepdims=True))
    for max_error in _MAX_FIT_ERRORS_PIXELS:
        errors = find_nearest_shapes(shapes, template_shapes)[1]
        if np.quantile(errors, 0.75) * radius < max_error:
            break
        template_shapes = np.concatenate(
            (template_shapes, shapes[errors.argsort()[int(0.9 * len(shapes))]][None])
        )
        for _ in range(5):
            assignments = find_nearest_shapes(shapes, template_shapes)[0]
            centroids = [
                normalize_shapes(shapes[assignments == i].mean(axis=0, keepdims=True))
                for i in set(assignments) - {0}
            ]
            template_shapes = np.concatenate((mean, *centroids))
    return template_shapes


def _build_fourier_basis() -> FloatArray:
    """Return a (points, terms) basis for smooth weights, in which higher harmonics are penalized more."""
    orders = np.arange(1, _HARMONIC_COUNT + 1)
    angles = np.outer(np.arange(TEMPLATE_POINT_COUNT), orders) * (2 * np.pi / TEMPLATE_POINT_COUNT)
    amplitudes = 0.7 / np.sqrt(orders)
    terms = np.hstack(
        (np.ones((TEMPLATE_POINT_COUNT, 1)), amplitudes * np.cos(angles), amplitudes * np.sin(angles))
    )
    return terms / TEMPLATE_POINT_COUNT


_FOURIER_BASIS = _build_fourier_basis()


def _project_profiles(profiles: Float32Array) -> Float32Array:
    """Project `profiles` onto the Fourier basis, giving (poses, features) regression inputs."""
    coefficients = _FOURIER_BASIS.T.astype(np.float32) @ profiles.reshape(
        len(profiles), TEMPLATE_POINT_COUNT, -1
    )
    return coefficients.reshape(len(profiles), -1)


def _fit_template_weights(
    sample_sets: list[_PoseSamples], outline_profiles: Float32Array, example_count: int
) -> tuple[FloatArray, float, float]:
    """Return ridge regression weights and a bias that score correct poses 1, and the reference score."""
    inputs, targets, is_mined = map(np.concatenate, zip(*sample_sets, strict=True))
    sample_weights = np.where(is_mined, _MINED_SAMPLE_WEIGHT, 1.0)
    # Use float32 and work in place, because `inputs` dominates the memory use of this step.
    sqrt_weights = np.sqrt(sample_weights, dtype=np.float32)
    input_mean = (sample_weights / sample_weights.sum()).astype(np.float32) @ inputs
    inputs -= input_mean
    inputs *= sqrt_weights[:, None]
    covariance = (inputs.T @ inputs).astype(np.float64)
    penalty = (
        _RIDGE_PENALTY * (1 + _RIDGE_DOUBLING_COUNT / example_count) * np.trace(covariance) / len(covariance)
        + 1e-9
    )
    moments = (sqrt_weights * targets).astype(np.float32) @ inputs
    solution = np.linalg.solve(covariance + penalty * np.eye(len(covariance)), moments)
    # Calibrate on the random poses only, because all mined poses resemble the structure.
    scores = inputs @ solution.astype(np.float32) / sqrt_weights
    positive_score, negative_score = (
        np.average(scores, weights=~is_mined * membership**4) for membership in (targets, 1 - targets)
    )
    gain = 1 / max(positive_score - negative_score, 1e-6)
    weights = (gain * _FOURIER_BASIS @ solution.reshape(_FOURIER_BASIS.shape[1], -1)).reshape(
        -1, len(PROFILE_OFFSETS), PROFILE_CHANNEL_COUNT
    )
    bias = float(-gain * (negative_score + input_mean @ solution))
    return weights, bias, float(np.median((outline_profiles * weights).sum(axis=(1, 2, 3)))) + bias


def _sample_outline_profiles(
    training_set: TrainingSet, member_indices: IntArray, radius: float
) -> Float32Array:
    indices = limit_samples(member_indices, _MAX_REFERENCE_OUTLINES)
    return np.array(
        [sample_contour_profile(training_set.views[i], training_set.landmarks[i], radius) for i in indices]
    )


def _sample_cluster_poses(
    training_set: TrainingSet, member_indices: IntArray, template_shapes: FloatArray, radius: float
) -> list[_PoseSamples]:
    rng = np.random.default_rng(0)
    indices = sample_evenly(
        member_indices, int(np.clip(4 * len(member_indices), _MAX_PATCH_COUNT // 8, _MAX_PATCH_COUNT))
    )
    shapes = template_shapes[find_nearest_shapes(training_set.shapes.points[indices], template_shapes)[0]]
    return [
        _sample_random_poses(training_set.views[i], training_set.landmarks[i], shape, radius, rng)
        for i, shape in zip(indices, shapes, strict=True)
    ]


def _mine_poses(
    training_set: TrainingSet, index: int, initial_templates: TemplateSet, rng: np.random.Generator
) -> tuple[_PoseSamples, IntArray]:
    """Return the poses that `initial_templates` match from a click in example `index`, and their clusters."""
    true_contour = training_set.landmarks[index]
    points, normals = initial_templates.probes
    poses = match_templates(
        training_set.views[index],
        training_set.shapes,
        initial_templates,
        sample_interior_point(true_contour, rng),
    )
    profiles = [
        sample_profiles(
            pose.features.patch.pixels,
            points[None, pose.template_index] * pose.radius + (pose.x, pose.y),
            normals[pose.template_index],
        )
        for pose in poses
    ]
    labels = _compute_pose_labels(
        compute_match_contours(poses, initial_templates), true_contour, initial_templates.radius
    )
    samples = _PoseSamples(_project_profiles(np.concatenate(profiles)), labels, np.full(len(poses), True))
    return samples, initial_templates.cluster_labels[[pose.template_index for pose in poses]]


def _compute_pose_labels(poses: FloatArray, true_contour: Contour, radius: float) -> FloatArray:
    """Return 1 for `poses` with the center and radius of `true_contour`, falling to 0 within a few pixels."""
    centers, sizes = compute_center_and_radius(poses)
    center, size = compute_center_and_radius(true_contour)
    squared_errors = (((centers - center) ** 2).sum(axis=1) / 2 + (sizes - size) ** 2) * (radius / size) ** 2
    return np.exp(-0.5 * squared_errors / _LABEL_STD_PIXELS**2)


def _sample_random_poses(
    view: CanonicalView, true_contour: Contour, shape: Contour, radius: float, rng: np.random.Generator
) -> _PoseSamples:
    """Sample poses of `shape` at geometrically increasing distances from `true_contour`."""
    center, size = compute_center_and_radius(true_contour)
    step = size * SCALE_RATIO ** rng.uniform(-1, 1) / radius
    half_extent = np.ptp(shape, axis=0) * step * radius * SCALE_RATIO
    box = center + size * rng.uniform(-0.3, 0.3, 2) + np.outer((-1, 1), half_extent)
    patch = compute_feature_patch(extract_source_patch(view, box, step, step), box, step)
    errors = (
        np.geomspace(0.02, 0.6, _POSES_PER_PATCH)[:, None] * rng.normal(size=(_POSES_PER_PATCH, 3))
    ).clip(-0.8, 0.8)
    poses = center + size * (shape * np.exp(errors[:, None, 2:] / 2) + errors[:, None, :2])
    profiles = sample_profiles(
        patch.pixels, compute_profile_probes(patch.from_canonical(poses))[0], compute_profile_probes(shape)[1]
    )
    return _PoseSamples(
        _project_profiles(profiles),
        _compute_pose_labels(poses, true_contour, radius),
        np.full(_POSES_PER_PATCH, False),
    )
