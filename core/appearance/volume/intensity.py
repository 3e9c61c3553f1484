"""Intensity normalization from the image itself, which needs no modality."""

import numpy as np

from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.pose import Pose
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel

_MAX_SAMPLE_COUNT = 3000
_NEIGHBORHOOD_DEVIATIONS = 3.1
_CLICK_POINT_COUNT = 200


def measure_intensity(
    image: Field,
    click: FloatArray,
    pose: Pose,
    estimate: Field | None,
    step: float,
    reference_range: tuple[float, float],
) -> tuple[float, float]:
    """Return the structure's median value, and the neighborhood's typical difference from it.

    The median is weighted toward `click`, so that a leak into other tissue does not bias it further.
    """
    neighborhood = image.sample(
        pose.center + _NEIGHBORHOOD_DEVIATIONS * _BALL_POINTS @ np.linalg.cholesky(pose.covariance).T
    )
    if estimate is None:
        reference = float(np.median(image.sample(click + 2 * step * _BALL_POINTS[:_CLICK_POINT_COUNT])))
    else:
        indices = np.flatnonzero(estimate.values >= min(0.5, float(estimate.values.max())))
        points = estimate.get_points(indices[:: len(indices) // _MAX_SAMPLE_COUNT + 1])
        weights = 1 / (((points - click) ** 2).sum(axis=1) + (0.4 * pose.radius) ** 2) ** 1.5
        reference = float(np.quantile(image.sample(points), 0.5, weights=weights, method="inverted_cdf"))
    reference = float(np.clip(reference, *reference_range))
    differences = np.abs(neighborhood - reference)
    contrast = max(float(np.quantile(differences, 0.6)), 0.05 * float(differences.mean()), 1e-12)
    return reference, contrast


def _create_ball_points() -> FloatArray:
    """Return fixed points that fill the unit ball uniformly, from an additive recurrence."""
    points = 2 * (np.arange(1, 4000)[:, None] * 1.2207440846 ** -np.arange(1.0, 4) % 1) - 1
    points = points[np.linalg.norm(points, axis=1) < 1]
    return np.asarray(points)


_BALL_POINTS = _create_ball_points()


@compile_kernel
def normalize_intensity(values: Float32Array, reference: np.float32, contrast: np.float32) -> Float32Array:
    """Apply a softsign curve, so that air and bone do not dominate the soft-tissue contrast."""
    result = np.empty_like(values)
    source, target = values.reshape(-1), result.reshape(-1)
    for i in range(len(source)):
        difference = source[i] - reference
        target[i] = np.float32(2.5) * difference / (np.float32(1.5) * contrast + abs(difference))
    return result
