"""Cascaded pose regression: from HOG features around a coarse contour to the displacement of each point."""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.contour_batch import COARSE_LANDMARK_COUNT, ContourBatch
from wormtrail.core.appearance.hog import (
    CELLS_PER_SIDE,
    CROP_SIZE,
    GRID_FEATURE_COUNT,
    HOG_CHANNEL_COUNT,
    fill_hog_features,
)
from wormtrail.core.appearance.sampling import WarpedImageBatch, standardize_samples
from wormtrail.core.geometry.arrays import Float32Array

CLASSIFIER_CROP_RADIUS = 2.2
_PROBE_OFFSETS = np.resize([0.0, 0.15, 0.0, -0.15], (COARSE_LANDMARK_COUNT, 1))
"""The offset of each landmark's probe along the outward normal, in radii."""
_IMAGE_FEATURE_COUNT = GRID_FEATURE_COUNT + COARSE_LANDMARK_COUNT * HOG_CHANNEL_COUNT
POSE_FEATURE_COUNT = _IMAGE_FEATURE_COUNT + COARSE_LANDMARK_COUNT + 1
"""The image features, the (x, y) of every second point, and a constant."""


@dataclass(frozen=True, eq=False)
class PoseStage:
    """One linear regressor of the cascade."""

    crop_radius: float
    """Half the side of the crop, in radii."""
    weights: Float32Array

    def __post_init__(self) -> None:
        if self.weights.shape != (POSE_FEATURE_COUNT, 2 * COARSE_LANDMARK_COUNT):
            raise ValueError(
                f"a pose stage has weights of shape {self.weights.shape}, "
                f"expected {(POSE_FEATURE_COUNT, 2 * COARSE_LANDMARK_COUNT)}"
            )

    def regress_contours(self, images: WarpedImageBatch, contours: ContourBatch) -> ContourBatch:
        """Return the coarse `contours` moved by the predicted displacements."""
        crops = sample_crops(images, contours, self.crop_radius)
        displacements = compute_pose_features(crops, contours, self.crop_radius) @ self.weights
        return ContourBatch(
            contours.points + displacements.reshape(contours.points.shape) * contours.radii[:, None, None]
        )


@dataclass(frozen=True, eq=False)
class PoseModel:
    """The regression cascade, and a linear classifier on the same features."""

    stages: tuple[PoseStage, ...]
    classifier_weights: Float32Array

    def __post_init__(self) -> None:
        if not self.stages or self.classifier_weights.shape != (POSE_FEATURE_COUNT,):
            raise ValueError(
                f"the pose model has {len(self.stages)} stages and classifier_weights of shape "
                f"{self.classifier_weights.shape}, expected at least 1 and ({POSE_FEATURE_COUNT},)"
            )

    def compute_classifier_scores(self, images: WarpedImageBatch, contours: ContourBatch) -> Float32Array:
        """Return (contours,) scores: about 1 where the context resembles the examples, else about 0."""
        crops = sample_crops(images, contours, CLASSIFIER_CROP_RADIUS)
        return compute_pose_features(crops, contours, CLASSIFIER_CROP_RADIUS) @ self.classifier_weights


def sample_crops(images: WarpedImageBatch, contours: ContourBatch, crop_radius: float) -> Float32Array:
    """Return (contours, CROP_SIZE, CROP_SIZE) standardized crops that extend `crop_radius` radii each way."""
    steps = np.zeros((len(contours), 1, 2))
    steps[:, 0, 0] = contours.radii * (2 * crop_radius / (CROP_SIZE - 2))
    crops = images.sample_grids(contours.centers[:, None], steps, CROP_SIZE, CROP_SIZE)[:, 0]
    standardize_samples(crops, images.gammas)
    return crops.reshape(-1, CROP_SIZE, CROP_SIZE)


def compute_pose_features(crops: Float32Array, contours: ContourBatch, crop_radius: float) -> Float32Array:
    """Return (contours, POSE_FEATURE_COUNT) features: HOG on a grid and along the contour, and the shape."""
    cells_per_radius = CELLS_PER_SIDE / 2 / crop_radius
    center_cell = (CELLS_PER_SIDE - 1) / 2
    probes = (contours.normalized_points + _PROBE_OFFSETS * contours.normals) * cells_per_radius + center_cell
    features = np.empty((len(contours), POSE_FEATURE_COUNT), np.float32)
    fill_hog_features(crops, np.fmin(np.fmax(probes, 0), CELLS_PER_SIDE - 1.001), features)
    features[:, _IMAGE_FEATURE_COUNT:-1] = 4 * contours.normalized_points[:, ::2].reshape(len(contours), -1)
    features[:, -1] = 1
    return features
