"""Data augmentation: random warps of the examples, and smooth noise for perturbing contours."""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.sampling import ImagePyramids, WarpedImageBatch, extract_context_patch
from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.geometry.contour import find_closest_points, get_next_vertices
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT, compute_center_and_radius
from wormtrail.core.model.training_set import TrainingSet

_CONTEXT_RADII = 5.0
"""The extent of the patch around each example, in radii."""
_UPSAMPLING_FACTOR = 2
_ROTATION_STD = 0.15
_SHEAR_STD = 0.11
_QUADRATIC_WARP_STD = 0.05
_LOG_GAMMA_STD = 0.4


@dataclass(frozen=True, eq=False)
class AugmentedBatch:
    images: WarpedImageBatch
    true_contours: FloatArray
    """(samples, LANDMARK_COUNT, 2): the ground truth, near the origin and with a radius of about 1."""
    dense_contours: FloatArray
    """`true_contours` with `_UPSAMPLING_FACTOR` times as many points."""

    def select_samples(self, mask: Mask) -> AugmentedBatch:
        images = self.images
        selected_images = WarpedImageBatch(
            images.pyramids, images.pyramid_indices[mask], images.warps[mask], images.gammas[mask]
        )
        return AugmentedBatch(selected_images, self.true_contours[mask], self.dense_contours[mask])


class Augmenter:
    """Generates randomly warped training samples from a training set."""

    def __init__(self, training_set: TrainingSet) -> None:
        self.shapes = training_set.shapes
        self._cluster_means = self.shapes.compute_cluster_means()
        self._centers, self._radii = compute_center_and_radius(training_set.landmarks)
        dense_contours = np.array(
            [
                _upsample_landmarks(*pair)
                for pair in zip(training_set.landmarks, training_set.boundaries, strict=True)
            ]
        )
        self._dense_contours = (dense_contours - self._centers[:, None]) / self._radii[:, None, None]
        self._pyramids = ImagePyramids(
            [
                extract_context_patch(
                    view, center - _CONTEXT_RADII * radius, center + _CONTEXT_RADII * radius, radius
                )
                for view, center, radius in zip(training_set.views, self._centers, self._radii, strict=True)
            ]
        )

    def sample_batch(self, sample_count: int, rng: np.random.Generator) -> AugmentedBatch:
        """Draw `sample_count` examples, each with a random rotation, shear, quadratic warp and gamma."""
        example_indices = rng.integers(len(self.shapes), size=sample_count)
        linear = build_rotation_matrices(rng.normal(0, _ROTATION_STD, sample_count)) @ (
            np.eye(2) + rng.normal(0, _SHEAR_STD, (sample_count, 2, 2))
        )
        quadratic = rng.normal(0, _QUADRATIC_WARP_STD, (sample_count, 2, 3)).clip(
            -2 * _QUADRATIC_WARP_STD, 2 * _QUADRATIC_WARP_STD
        )
        shapes, inverse = self._dense_contours[example_indices], np.linalg.inv(linear).mT
        true_contours = shapes @ inverse
        for _ in range(5):
            x, y = true_contours[..., 0], true_contours[..., 1]
            true_contours = (
                shapes - np.stack((x * x, x * y, y * y), axis=-1).clip(-6, 6) @ quadratic.mT
            ) @ inverse
        translations = self._centers[example_indices] - self._pyramids.origins[example_indices]
        warps = np.dstack(
            (translations, np.dstack((linear, quadratic)) * self._radii[example_indices, None, None])
        )
        warps /= self._pyramids.pixel_sizes[example_indices, None, None]
        warped_images = WarpedImageBatch(
            self._pyramids, example_indices, warps, np.exp(rng.normal(0, _LOG_GAMMA_STD, sample_count))
        )
        return AugmentedBatch(warped_images, true_contours[:, ::_UPSAMPLING_FACTOR], true_contours)

    def align_mean_shapes(self, batch: AugmentedBatch) -> FloatArray:
        """Return the cluster mean of each sample in `batch`, at the center and radius of its true contour."""
        centers, radii = compute_center_and_radius(batch.true_contours)
        return (
            self._cluster_means[self.shapes.cluster_labels[batch.images.pyramid_indices]]
            * radii[:, None, None]
            + centers[:, None]
        )


def _upsample_landmarks(landmarks: FloatArray, boundary: FloatArray) -> FloatArray:
    """Interpolate between `landmarks`, and project the points onto `boundary`."""
    interpolated = np.stack(
        [
            landmarks + fraction * (get_next_vertices(landmarks) - landmarks)
            for fraction in np.arange(_UPSAMPLING_FACTOR) / _UPSAMPLING_FACTOR
        ],
        1,
    )
    return find_closest_points(boundary, interpolated.reshape(-1, 2))[0]


def build_rotation_matrices(angles: FloatArray) -> FloatArray:
    """Return (n, 2, 2) matrices for (n,) `angles` in radians."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)


def sample_periodic_noise(
    sample_count: int, rng: np.random.Generator, spectral_decay: float, channel_count: int = 1
) -> FloatArray:
    """Return (sample_count, LANDMARK_COUNT, channel_count) periodic noise with standard deviation 1.

    The amplitude of harmonic k is proportional to `k ** -spectral_decay`.
    """
    harmonics = np.arange(13)
    angles = np.outer(np.arange(LANDMARK_COUNT) * (2 * np.pi / LANDMARK_COUNT), harmonics)
    weights = np.maximum(harmonics, 1.5) ** -spectral_decay
    basis = np.hstack((np.cos(angles) * weights, np.sin(angles) * weights)) / np.linalg.norm(weights)
    return basis @ rng.normal(size=(sample_count, basis.shape[1], channel_count))
