"""Shape normalization and automatic landmark correspondence between contours."""

from collections.abc import Sequence

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray
from wormtrail.core.geometry.contour import compute_normals, orient_clockwise, resample_contour
from wormtrail.core.jit.compiler import compile_kernel

LANDMARK_COUNT = 96
_OVERSAMPLING = 4
_NORMAL_WEIGHT = 0.15
_STEP_PENALTY = 0.001
# Minimum distance between the means of distinct clusters, in pooled standard deviations.
_MIN_CLUSTER_SEPARATION = 2.2
_MIN_CLUSTER_DISTANCE = 0.15


def compute_center_and_radius(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean point (..., 2) and root-mean-square radius (...) of the (..., n, 2) `points`."""
    poses = _compute_poses(np.array(points, np.float64, order="C").reshape(-1, *points.shape[-2:]))
    poses = poses.reshape(*points.shape[:-2], 3)
    return poses[..., :2].copy(), poses.T[2].T.copy()


@compile_kernel
def _compute_poses(contours: FloatArray) -> FloatArray:
    poses = np.empty((len(contours), 3))
    for index, contour in enumerate(contours):
        x, y, sum_of_squares = contour[:, 0].mean(), contour[:, 1].mean(), 0.0
        for point in range(len(contour)):
            sum_of_squares += (contour[point, 0] - x) ** 2 + (contour[point, 1] - y) ** 2
        poses[index, 0], poses[index, 1], poses[index, 2] = x, y, np.sqrt(sum_of_squares / len(contour))
    return poses


def normalize_shapes(points: FloatArray) -> FloatArray:
    """Return the (..., n, 2) `points` centered on the origin and scaled to a root-mean-square radius of 1."""
    center, radius = compute_center_and_radius(points)
    return (points - center[..., None, :]) / radius[..., None, None]


def match_landmarks(contour: Contour, reference: Contour) -> Contour:
    """Return the points on `contour` that correspond to the vertices of `reference`.

    `reference` must be normalized and clockwise. The result has its shape, in the coordinates of `contour`.
    """
    oversampled = resample_contour(orient_clockwise(contour), len(reference) * _OVERSAMPLING)
    normalized = normalize_shapes(oversampled)
    # Circular cross-correlation scores all cyclic shifts at once.
    upsampled_reference = np.zeros_like(normalized)
    upsampled_reference[::_OVERSAMPLING] = reference
    correlation = np.fft.irfft(
        (np.fft.rfft(normalized, axis=0) * np.fft.rfft(upsampled_reference, axis=0).conj()).sum(axis=1)
    )
    order = np.roll(np.arange(len(oversampled)), -int(correlation.argmax()))
    reference_features = np.hstack((reference, _NORMAL_WEIGHT * compute_normals(reference)))
    candidate_features = np.hstack((normalized, _NORMAL_WEIGHT * compute_normals(normalized)))[order]
    return oversampled[order[_compute_dtw_path(reference_features, candidate_features)]]


@compile_kernel
def _compute_dtw_path(reference_features: FloatArray, candidate_features: FloatArray) -> IntArray:
    """Match each reference row to a candidate row by banded dynamic time warping, penalizing uneven steps."""
    landmark_count, band = len(reference_features), len(candidate_features) // 12
    cost = np.full((landmark_count, 2 * band + 1), np.inf)
    backpointers = np.zeros(cost.shape, np.int64)
    for i in range(landmark_count):
        # The contour is closed, so the band narrows toward both ends.
        half_width = min(band, 1 + 2 * min(i, landmark_count - 1 - i))
        for shift in range(band - half_width, band + half_width + 1):
            best_cost = np.inf if i else 0.0
            for previous_shift in range(max(shift - 3, 0), min(shift + 2, 2 * band) + 1 if i else 0):
                candidate = cost[i - 1, previous_shift] + _STEP_PENALTY * (shift - previous_shift) ** 2
                if candidate < best_cost:
                    best_cost, backpointers[i, shift] = candidate, previous_shift
            row = (i * _OVERSAMPLING + shift - band) % len(candidate_features)
            for column in range(reference_features.shape[1]):
                best_cost += (reference_features[i, column] - candidate_features[row, column]) ** 2
            cost[i, shift] = best_cost
    matched_rows = np.empty(landmark_count, np.int64)
    shift = int(cost[-1].argmin())
    for i in range(landmark_count - 1, -1, -1):
        matched_rows[i] = (i * _OVERSAMPLING + shift - band) % len(candidate_features)
        shift = backpointers[i, shift]
    return matched_rows


def establish_correspondence(contours: Sequence[Contour]) -> FloatArray:
    """Return corresponding landmarks on all `contours`, with shape (contours, LANDMARK_COUNT, 2).

    The landmarks stay in the coordinates of their own contour.
    """
    reference = normalize_shapes(resample_contour(orient_clockwise(contours[0]), LANDMARK_COUNT))
    for _ in range(3):
        points = np.array([match_landmarks(contour, reference) for contour in contours])
        reference = normalize_shapes(resample_contour(normalize_shapes(points).mean(axis=0), LANDMARK_COUNT))
    return points


def cluster_shapes(shapes: FloatArray) -> IntArray:
    """Return a 0-based cluster label for each of the normalized (k, n, 2) `shapes`.

    Splits recursively along the first principal component, but only between well-separated clusters, such as
    left and right lungs.
    """
    residuals = (shapes - shapes.mean(axis=0)).reshape(len(shapes), -1) / np.sqrt(shapes.shape[1])
    labels = np.zeros(len(shapes), np.int64)
    if len(shapes) < 2:
        return labels
    in_second_cluster = np.linalg.svd(residuals, full_matrices=False)[0][:, 0] > 0
    if in_second_cluster.all() or not in_second_cluster.any():
        return labels
    means = np.array([residuals[~in_second_cluster].mean(axis=0), residuals[in_second_cluster].mean(axis=0)])
    mean_distance = np.linalg.norm(means[0] - means[1])
    pooled_std = np.sqrt(
        ((residuals - means[in_second_cluster.astype(int)]) ** 2).sum() / max(len(shapes) - 2, 1)
    )
    if mean_distance < max(_MIN_CLUSTER_SEPARATION * pooled_std, _MIN_CLUSTER_DISTANCE):
        return labels
    labels[~in_second_cluster] = cluster_shapes(shapes[~in_second_cluster])
    labels[in_second_cluster] = cluster_shapes(shapes[in_second_cluster]) + labels.max() + 1
    return labels
