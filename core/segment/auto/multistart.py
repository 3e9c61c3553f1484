"""Initial coarse contours: around a click, near an outline, or at the positions of the examples."""

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch, select_coarse_landmarks
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.geometry.procrustes import match_nearest_mean
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.shape_set import ShapeSet

_SIZE_RATIO = 1.35
"""The ratio of consecutive initial radii. Pose regression reliably corrects half of this step."""
_MAX_SIZE_COUNT = 8


def select_start_radii(radii: FloatArray) -> FloatArray:
    """Return geometrically spaced radii that span `radii`, with a wider margin for fewer examples."""
    log_radii = np.log(radii)
    margin = 0.05 + (0.2 + 2 * log_radii.std()) / np.sqrt(len(log_radii)) + 0.3 / len(log_radii) ** 2
    low, high = log_radii.min() - 1.5 * margin, log_radii.max() + 0.5 * margin
    size_count = min(int(np.ceil((high - low) / np.log(_SIZE_RATIO))), _MAX_SIZE_COUNT)
    return np.exp(low + (np.arange(size_count) + 0.5) * (high - low) / size_count)


def extrapolate_radii(radii: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the next three radii below the ascending `radii`, and the next three above."""
    factors = _SIZE_RATIO ** np.arange(1.5, 4)
    return radii[0] / factors, radii[-1] * factors


def initialize_around_click(click: FloatArray, start_shapes: FloatArray, radii: FloatArray) -> ContourBatch:
    """Return each of the normalized `start_shapes` at each of `radii`, translated to `click`."""
    return ContourBatch(
        (radii[:, None, None, None] * start_shapes + click).reshape(-1, *start_shapes.shape[1:])
    )


def initialize_at_example_positions(shapes: ShapeSet, view: CanonicalView, radii: FloatArray) -> ContourBatch:
    """Return `initialize_at_positions` for the examples' relative positions in `view`."""
    return initialize_at_positions(shapes, shapes.centers * view.size, radii)


def initialize_at_positions(shapes: ShapeSet, positions: FloatArray, radii: FloatArray) -> ContourBatch:
    """Return each cluster mean at each of `radii`, at the mean of its `positions` and at four offsets.

    `positions` has one canonical (x, y) for each example of `shapes`.
    """
    starts = []
    for cluster, mean in enumerate(select_coarse_landmarks(shapes.compute_cluster_means())):
        centers = positions[shapes.cluster_labels == cluster]
        spread = np.maximum(1.5 * centers.std(axis=0), 0.3 * np.median(radii))
        shifts = spread * [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
        starts += [mean * radius + centers.mean(axis=0) + shift for radius in radii for shift in shifts]
    return ContourBatch(np.array(starts))


def initialize_near_outline(outline: Contour, means: FloatArray) -> ContourBatch:
    """Return `outline`, a smaller and a larger copy, and `means` in its pose, in that order."""
    points = select_coarse_landmarks(match_nearest_mean(outline, means)[0])
    center, radius = compute_center_and_radius(points)
    shapes = [(points - center) * scale for scale in (1, 0.75, 1.2)]
    return ContourBatch(np.concatenate((shapes, select_coarse_landmarks(means) * radius)) + center)
