"""Learning the edge polarity at each landmark."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray, limit_samples
from wormtrail.core.geometry.contour import compute_normals, smooth_contour
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.imaging.gradients import apply_gaussian_blur, compute_gradients, saturate_gradients
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.priors.parameters import EdgeSigns

_WORKING_RADIUS_PIXELS = 30.0
_BORDER_PIXELS = 10
_MAX_EXAMPLE_COUNT = 60
_SMOOTHING_SIGMA = 2.0
# Offsets along the normal, in pixels: the boundary first, then the background samples.
_NORMAL_OFFSETS_PIXELS = np.array([0, -8, -6, -4, 4, 6, 8])
_BACKGROUND_WEIGHT = 0.5


def learn_edge_signs(training_set: TrainingSet) -> tuple[EdgeSigns, ...]:
    """Return the edge signs of each shape cluster."""
    clusters = training_set.shapes.cluster_labels
    return tuple(
        _learn_cluster_signs(training_set, np.flatnonzero(clusters == cluster))
        for cluster in range(clusters.max() + 1)
    )


def _learn_cluster_signs(training_set: TrainingSet, member_indices: IntArray) -> EdgeSigns:
    indices = limit_samples(member_indices, _MAX_EXAMPLE_COUNT)
    strengths = np.array(
        [_sample_normal_gradients(training_set.views[i], training_set.landmarks[i]) for i in indices]
    )
    rising, falling = (
        _compute_excess_strength(rectified) for rectified in (strengths.clip(0), (-strengths).clip(0))
    )
    scale = max(np.maximum(rising, falling).mean(), 1e-9)
    return EdgeSigns((rising - falling) / (2 * scale), (rising + falling) / (2 * scale))


def _compute_excess_strength(strengths: FloatArray) -> FloatArray:
    """Return the mean of `strengths` on the boundary minus the weighted background, for each landmark."""
    boundary, background = strengths[:, :1].mean(axis=(0, 1)), strengths[:, 1:].mean(axis=(0, 1))
    return smooth_contour((boundary - _BACKGROUND_WEIGHT * background)[:, None], _SMOOTHING_SIGMA)[:, 0].clip(
        0
    )


def _sample_normal_gradients(view: CanonicalView, landmarks: Contour) -> FloatArray:
    """Return the (offsets, landmarks) intensity gradient along the outward normal."""
    step = float(compute_center_and_radius(landmarks)[1]) / _WORKING_RADIUS_PIXELS
    patch = view.extract_patch(
        landmarks.min(axis=0) - _BORDER_PIXELS * step, landmarks.max(axis=0) + _BORDER_PIXELS * step, step
    )
    field = compute_gradients(apply_gaussian_blur(patch.pixels, 1.2))
    saturate_gradients(field, 1.0)
    normals = compute_normals(landmarks)
    positions = patch.from_canonical(landmarks) + _NORMAL_OFFSETS_PIXELS[:, None, None] * normals
    x, y = np.moveaxis(positions.round().astype(int), -1, 0)
    return field[0, y, x] * normals[:, 0] + field[1, y, x] * normals[:, 1]
