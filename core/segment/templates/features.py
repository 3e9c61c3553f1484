"""Template features: gradient and intensity profiles along the normals of a contour."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.imaging.gradients import (
    apply_gaussian_blur,
    compute_gradients,
    compute_peak_offset,
    saturate_gradients,
)
from wormtrail.core.imaging.resampling import resample_grid
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.canonical_view import CanonicalView, ImagePatch
from wormtrail.core.priors.parameters import PROFILE_CHANNEL_COUNT, PROFILE_OFFSETS, compute_profile_probes

_PROFILE_OFFSETS = np.array(PROFILE_OFFSETS)
_BORDER_PIXELS = max(map(abs, PROFILE_OFFSETS)) + 2
_BLUR_SIGMA = 0.6
_SATURATION_KNEE = 1.5
# The SIMD block size, in elements. Loop lengths are multiples of it, to avoid a scalar remainder.
_VECTOR_BLOCK_SIZE = 32


def extract_source_patch(
    view: CanonicalView, box: FloatArray, min_step: float, max_step: float
) -> ImagePatch:
    """Extract a patch for resampling the (2, 2) `box` at any step from `min_step` to `max_step`."""
    min_corner, max_corner = np.add(box, np.array([[-_BORDER_PIXELS], [_BORDER_PIXELS]]) * max_step).clip(
        0, view.size
    )
    return view.extract_patch(min_corner, max_corner, max(min_step / 2, 1.0))


def compute_feature_patch(source: ImagePatch, box: FloatArray, step: float) -> ImagePatch:
    """Return (3, rows, columns) x gradient, y gradient and intensity for contours in the canonical `box`."""
    origin = box[0] - _BORDER_PIXELS * step
    columns, rows = (box[1] - origin) / step + _BORDER_PIXELS + 2
    ratio = step / source.step
    x, y = source.from_canonical(origin)
    xs, ys = x + ratio * np.arange(int(columns)), y + ratio * np.arange(int(rows))
    return ImagePatch(
        _compute_feature_channels(resample_grid(source.pixels, xs, ys, ratio, ratio)), origin, step
    )


def sample_contour_profile(view: CanonicalView, contour: Contour, radius: float) -> Float32Array:
    """Return the (points, offsets, channels) profile of canonical landmarks, resampled to `radius` pixels."""
    step = float(compute_center_and_radius(contour)[1]) / radius
    box = np.array([contour.min(axis=0), contour.max(axis=0)])
    patch = compute_feature_patch(extract_source_patch(view, box, step, step), box, step)
    points, normals = compute_profile_probes(patch.from_canonical(contour))
    return sample_profiles(patch.pixels, points[None], normals)[0]


@compile_kernel
def _compute_feature_channels(pixels: Float32Array) -> Float32Array:
    smoothed = apply_gaussian_blur(pixels, _BLUR_SIGMA)
    features = compute_gradients(smoothed)
    saturate_gradients(features, _SATURATION_KNEE)
    values, intensities = smoothed.reshape(-1), features[2].reshape(-1)
    mean, mean_deviation = np.float32(values.sum() / len(values)), np.float32(1e-30)
    for value in values:
        mean_deviation += abs(value - mean) / np.float32(len(values))
    for i in range(len(values)):
        intensities[i] = (values[i] - mean) / (abs(values[i] - mean) + mean_deviation)
    return features


@compile_kernel
def _get_probe_pixel(
    features: Float32Array, points: FloatArray, normals: FloatArray, point: int, offset_index: int
) -> tuple[int, int]:
    x = int(np.floor(points[point, 0] + _PROFILE_OFFSETS[offset_index] * normals[point, 0] + 0.5))
    y = int(np.floor(points[point, 1] + _PROFILE_OFFSETS[offset_index] * normals[point, 1] + 0.5))
    return min(max(x, 0), features.shape[2] - 1), min(max(y, 0), features.shape[1] - 1)


@compile_kernel
def sample_profiles(features: Float32Array, points: FloatArray, normals: FloatArray) -> Float32Array:
    """Return (poses, points, offsets, channels) profiles for (poses, points, 2) `points`.

    `normals` is (points, 2). A pose's score is the dot product of its profile with the template's weights.
    """
    profiles = np.empty(
        (len(points), points.shape[1], len(_PROFILE_OFFSETS), PROFILE_CHANNEL_COUNT), np.float32
    )
    for pose in range(len(points)):
        for point in range(points.shape[1]):
            for offset_index in range(len(_PROFILE_OFFSETS)):
                x, y = _get_probe_pixel(features, points[pose], normals, point, offset_index)
                normal_gradient = (
                    normals[point, 0] * features[0, y, x] + normals[point, 1] * features[1, y, x]
                )
                profiles[pose, point, offset_index, 0], profiles[pose, point, offset_index, 1] = (
                    normal_gradient,
                    abs(normal_gradient),
                )
                tangent_gradient = (
                    normals[point, 0] * features[1, y, x] - normals[point, 1] * features[0, y, x]
                )
                profiles[pose, point, offset_index, 2], profiles[pose, point, offset_index, 3] = (
                    abs(tangent_gradient),
                    features[2, y, x],
                )
    return profiles


@compile_kernel
def split_polyphase(features: Float32Array) -> Float32Array:
    """Split `features` by row and column parity into (channels, 4, rows / 2, columns / 2) components."""
    channels, rows, columns = features.shape
    polyphase = np.zeros((channels, 4, (rows + 1) // 2, (columns + 1) // 2), np.float32)
    for channel in range(channels):
        for y in range(rows):
            for column_parity in range(2):
                component = y % 2 * 2 + column_parity
                for x in range((columns + 1 - column_parity) // 2):
                    polyphase[channel, component, y // 2, x] = features[
                        channel, y, np.uint64(2 * x + column_parity)
                    ]
    return polyphase


@compile_kernel
def find_best_shift(
    features: Float32Array,
    polyphase: Float32Array,
    points: FloatArray,
    normals: FloatArray,
    weights: FloatArray,
    left: int,
    top: int,
    position_scores: FloatArray,
) -> tuple[float, float, float]:
    """Return the (x, y) shift that maximizes the template score plus `position_scores`, and that sum.

    `position_scores[0, 0]` belongs to the shift (`left`, `top`). The peak is several pixels wide, so the
    search uses a stride of 2 and parabolic interpolation.
    """
    rows, columns = (position_scores.shape[0] + 1) // 2, (position_scores.shape[1] + 1) // 2
    shifted_points = np.empty((1, len(points), 2))
    for i in range(len(points)):
        shifted_points[0, i, 0], shifted_points[0, i, 1] = points[i, 0] + left, points[i, 1] + top
    scores = _score_even_shifts(features, polyphase, shifted_points[0], normals, weights, rows, columns)
    x, y, best_score = 0, 0, -np.inf
    for row in range(rows):
        for column in range(columns):
            if scores[row, column] + position_scores[2 * row, 2 * column] > best_score:
                x, y, best_score = column, row, scores[row, column] + position_scores[2 * row, 2 * column]
    shift_x, shift_y = 2.0 * x, 2.0 * y
    if 0 < x < columns - 1:
        shift_x += 2 * compute_peak_offset(scores[y, x - 1], scores[y, x], scores[y, x + 1])
    if 0 < y < rows - 1:
        shift_y += 2 * compute_peak_offset(scores[y - 1, x], scores[y, x], scores[y + 1, x])
    for i in range(len(points)):
        shifted_points[0, i, 0] += shift_x
        shifted_points[0, i, 1] += shift_y
    profiles, flat_weights = (
        sample_profiles(features, shifted_points, normals).reshape(-1),
        weights.reshape(-1),
    )
    refined_score = position_scores[int(shift_y + 0.5), int(shift_x + 0.5)]
    for i in range(len(profiles)):
        refined_score += profiles[i] * flat_weights[i]
    return (
        (left + shift_x, top + shift_y, refined_score)
        if refined_score > best_score
        else (left + 2.0 * x, top + 2.0 * y, best_score)
    )


@compile_kernel
def _score_even_shifts(
    features: Float32Array,
    polyphase: Float32Array,
    points: FloatArray,
    normals: FloatArray,
    weights: FloatArray,
    rows: int,
    columns: int,
) -> Float32Array:
    """Return the template score at every second shift. Entries beyond `rows` and `columns` are undefined."""
    # One loop over the flattened image vectorizes better than many short rows, despite the unused entries.
    _, _, height, stride = polyphase.shape
    flat = polyphase.reshape(len(polyphase), -1)
    length = (
        ((rows - 1) * stride + columns + _VECTOR_BLOCK_SIZE - 1) // _VECTOR_BLOCK_SIZE * _VECTOR_BLOCK_SIZE
    )
    scores = np.zeros((length // stride + 1) * stride, np.float32)
    for point in range(len(points)):
        nx, ny = np.float32(normals[point, 0]), np.float32(normals[point, 1])
        for offset_index in range(len(_PROFILE_OFFSETS)):
            x, y = _get_probe_pixel(features, points, normals, point, offset_index)
            start = ((y % 2 * 2 + x % 2) * height + y // 2) * stride + x // 2
            signed_weight, absolute_weight = (
                np.float32(weights[point, offset_index, 0]),
                np.float32(weights[point, offset_index, 1]),
            )
            tangent_weight, intensity_weight = (
                np.float32(weights[point, offset_index, 2]),
                np.float32(weights[point, offset_index, 3]),
            )
            for i in range(min(length, flat.shape[1] - start)):
                index = np.uint64(start + i)
                dx, dy, value = flat[0, index], flat[1, index], flat[2, index]
                normal_gradient, tangent_gradient = nx * dx + ny * dy, abs(nx * dy - ny * dx)
                scores[i] += (
                    signed_weight * normal_gradient
                    + absolute_weight * abs(normal_gradient)
                    + tangent_weight * tangent_gradient
                    + intensity_weight * value
                )
    return scores.reshape(-1, stride)
