"""The learned boundary cost: a distribution over boundary offsets along the normal of each contour point."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.network import CircularConvNet, apply_softmax
from wormtrail.core.appearance.sampling import WarpedImageBatch, compute_mean_and_std, standardize_samples
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel

NORMAL_OFFSETS = np.arange(-8.0, 9.0)
"""The output classes, in steps along the outward normal. One more class means that the boundary is absent."""

# The windows at each point: (sample spacing in steps, tangential rows, normal columns, row spacing ratio).
_WINDOWS = ((1.0, 4, 20, 2.0), (2.5, 5, 14, 1.6), (7.0, 3, 10, 1.6))
_WINDOW_SIZES = np.array([rows * columns for _, rows, columns, _ in _WINDOWS])
_IMAGE_FEATURE_COUNT = int((_WINDOW_SIZES + 2).sum())
_GEOMETRY_FEATURE_COUNT = 6
_HARMONICS = (1, 2, 3, 5)
BOUNDARY_FEATURE_COUNT = _IMAGE_FEATURE_COUNT + _GEOMETRY_FEATURE_COUNT + 2 * len(_HARMONICS)


@dataclass(frozen=True, eq=False)
class BoundaryStage:
    """A network that classifies the boundary offset at one scale."""

    step_length: float
    """The distance between offset classes, in radii."""
    network: CircularConvNet

    def __post_init__(self) -> None:
        input_weights, *_, output_weights = self.network.weights
        sizes = (input_weights.shape[0], output_weights.shape[1])
        expected = (BOUNDARY_FEATURE_COUNT, len(NORMAL_OFFSETS) + 1)
        if sizes != expected:
            raise ValueError(f"a boundary network has (inputs, outputs) = {sizes}, expected {expected}")

    def predict_probabilities(self, images: WarpedImageBatch, contours: ContourBatch) -> Float32Array:
        """Return (contours, points, len(NORMAL_OFFSETS) + 1) class probabilities."""
        samples = sample_windows(images, contours, self.step_length * contours.radii)
        return apply_softmax(self.network(compute_boundary_features(samples, contours)))


def sample_windows(
    images: WarpedImageBatch, contours: ContourBatch, step_lengths: FloatArray
) -> Float32Array:
    """Return (contours, points, samples) intensities around each point, standardized for each contour."""
    step_vectors = contours.normals * step_lengths[:, None, None]
    windows = [
        images.sample_grids(contours.points, step_vectors * spacing, rows, columns, row_spacing_ratio)
        for spacing, rows, columns, row_spacing_ratio in _WINDOWS
    ]
    samples = np.concatenate(windows, axis=2)
    standardize_samples(samples.reshape(len(samples), -1), images.gammas)
    return samples


def compute_boundary_features(samples: Float32Array, contours: ContourBatch) -> Float32Array:
    """Return (contours, points, BOUNDARY_FEATURE_COUNT) network inputs for `samples` from `sample_windows`.

    They are each contrast-normalized window with its mean and deviation, the local geometry, and a positional
    encoding.
    """
    features = np.empty((*samples.shape[:2], BOUNDARY_FEATURE_COUNT), np.float32)
    _normalize_window_contrast(
        samples.reshape(-1, samples.shape[2]), features.reshape(-1, BOUNDARY_FEATURE_COUNT)
    )
    _fill_geometry_features(contours.normalized_points, contours.normals, features)
    features[..., -2 * len(_HARMONICS) :] = compute_positional_encoding(samples.shape[1])
    return features


@cache
def compute_positional_encoding(point_count: int) -> Float32Array:
    """Return the (point_count, 8) cosines and sines of each point's position along a contour."""
    angles = np.outer(np.arange(point_count) * (2 * np.pi / point_count), _HARMONICS)
    return np.hstack((np.cos(angles), np.sin(angles)), dtype=np.float32)


@compile_kernel
def _normalize_window_contrast(samples: Float32Array, features: Float32Array) -> None:
    for point in range(len(samples)):
        start = 0
        for index, size in enumerate(_WINDOW_SIZES):
            window, target = samples[point, start : start + size], features[point, start + 2 * index :]
            mean, deviation = compute_mean_and_std(window)
            scale = np.float32(1) / (deviation + np.float32(0.03))
            for i in range(size):
                target[i] = (window[i] - mean) * scale
            target[size], target[size + 1] = mean, np.float32(2) * np.sqrt(deviation) - np.float32(1.4)
            start += size


@compile_kernel
def _fill_geometry_features(shapes: FloatArray, normals: FloatArray, features: Float32Array) -> None:
    """Write each point's position, normal, curvature and tangent-to-center distance into `features`."""
    point_count = shapes.shape[1]
    for contour_index in range(len(shapes)):
        for point in range(point_count):
            x, y = shapes[contour_index, point, 0], shapes[contour_index, point, 1]
            nx, ny = normals[contour_index, point, 0], normals[contour_index, point, 1]
            normal_delta_x = (
                normals[contour_index, point + 1 - point_count, 0] - normals[contour_index, point - 1, 0]
            )
            normal_delta_y = (
                normals[contour_index, point + 1 - point_count, 1] - normals[contour_index, point - 1, 1]
            )
            for index, value in enumerate(
                (x, y, nx, ny, 2 * (nx * normal_delta_y - ny * normal_delta_x), x * nx + y * ny)
            ):
                features[contour_index, point, _IMAGE_FEATURE_COUNT + index] = value
