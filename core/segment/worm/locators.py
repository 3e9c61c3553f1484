"""Estimates of the boundary along the normals of a contour, from the learned cost or from the edges."""

import numpy as np
from scipy import ndimage

from wormtrail.core.appearance.boundary import BoundaryStage
from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.canonical_view import ImagePatch
from wormtrail.core.priors.parameters import EdgeSigns
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.shrac.energy import compute_edge_field, compute_edge_weights
from wormtrail.core.segment.shrac.settings import Polarity
from wormtrail.core.segment.worm.graph import BoundaryEstimate

_BLUR_SIGMA_PIXELS = 1.5
_NORMAL_OFFSETS_PIXELS = np.arange(-12.0, 13.0)
# The softmax temperature of the edge strength, whose mean on the examples' boundaries is about 1.
_TEMPERATURE = 0.1
# The width of the Gaussian that favors edges near the contour.
_WINDOW_STD_PIXELS = 6.0
_SMOOTHING_SIGMA_LANDMARKS = 1.0
_MIN_STD_PIXELS = 0.5
# The outer taps of the three-tap filter in `blend_with_boundary`.
_NEIGHBOR_WEIGHT = 0.15


def predict_boundary(
    predictor: BoundaryPredictor, stage: BoundaryStage, landmarks: Contour
) -> BoundaryEstimate:
    """Return the boundary that the network of `stage` predicts around the canonical `landmarks`."""
    contours = ContourBatch(landmarks[None])
    prediction = predictor.predict_boundary(stage, contours)
    return BoundaryEstimate(
        landmarks + prediction.offsets[0, :, None] * contours.normals[0],
        np.sqrt(prediction.variances[0]),
        float(-prediction.scores[0]),
    )


@compile_kernel
def blend_with_boundary(landmarks: Contour, boundary: BoundaryEstimate, landmark_std: float) -> Contour:
    """Return the inverse-variance mean of `landmarks` and `boundary`, with the displacements smoothed.

    This restores the details that the modes of a shape estimate lack, such as a sharp tip.
    """
    blended = landmarks.copy()
    for i in range(len(landmarks)):
        gain = 1 / (1 + (boundary.stds[i] / landmark_std) ** 2)
        for axis in range(2):
            displacement = gain * (boundary.points[i, axis] - landmarks[i, axis])
            blended[i - 1, axis] += _NEIGHBOR_WEIGHT * displacement
            blended[i, axis] += (1 - 2 * _NEIGHBOR_WEIGHT) * displacement
            blended[i + 1 - len(landmarks), axis] += _NEIGHBOR_WEIGHT * displacement
    return blended


class EdgeLocator:
    """Locates the strongest edges of the examples' polarity, `signs`, on `patch`."""

    def __init__(self, patch: ImagePatch, signs: EdgeSigns) -> None:
        self._patch = patch
        self._field = compute_edge_field(patch.pixels, _BLUR_SIGMA_PIXELS)
        self._weights = compute_edge_weights(signs, Polarity.LEARNED)

    def __call__(self, landmarks: Contour) -> BoundaryEstimate:
        """Return the mean and deviation of a softmax over the edge strength along each landmark's normal."""
        offsets, normals, step = _NORMAL_OFFSETS_PIXELS, compute_normals(landmarks), self._patch.step
        strengths = self._sample_strengths(self._patch.from_canonical(landmarks), normals)
        logits = strengths / _TEMPERATURE - 0.5 * (offsets / _WINDOW_STD_PIXELS) ** 2
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        means = probabilities @ offsets
        stds = np.sqrt(probabilities @ offsets**2 - means**2 + _MIN_STD_PIXELS**2)
        energy = -float(strengths[:, len(offsets) // 2].mean())
        return BoundaryEstimate(landmarks + step * means[:, None] * normals, step * stds, energy)

    def _sample_strengths(self, points: Contour, normals: FloatArray) -> FloatArray:
        """Return the (points, offsets) edge strengths, smoothed along the contour."""
        x, y = points.T[..., None] + normals.T[..., None] * _NORMAL_OFFSETS_PIXELS
        gradient_x, gradient_y = (
            ndimage.map_coordinates(component, (y, x), order=1) for component in self._field[:2]
        )
        gradients = gradient_x * normals[:, :1] + gradient_y * normals[:, 1:]
        strengths = self._weights[:, :1] * gradients + self._weights[:, 1:] * np.abs(gradients)
        return ndimage.gaussian_filter1d(strengths, _SMOOTHING_SIGMA_LANDMARKS, axis=0, mode="wrap")
