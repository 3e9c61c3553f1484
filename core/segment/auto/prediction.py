"""Inference with the appearance model on one image."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import numpy as np

from wormtrail.core.appearance.boundary import NORMAL_OFFSETS, BoundaryStage
from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.appearance.sampling import ImagePyramids, WarpedImageBatch, extract_context_patch
from wormtrail.core.geometry.arrays import Float32Array, FloatArray, IntArray
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.canonical_view import CanonicalView

_CONTEXT_RADII = 2.5
_SCORE_STD_STEPS = 2.5
"""The width of the Gaussian that weights boundary offsets in a contour's score."""


@dataclass(frozen=True, eq=False)
class BoundaryPrediction:
    """The predicted boundary for a batch of contours. Arrays are (contours, points) unless noted."""

    contours: ContourBatch
    step_lengths: FloatArray
    """(contours,): the stage's step in the units of the contours."""
    offsets: FloatArray
    """The expected boundary offset along the outward normal."""
    variances: FloatArray
    absence_probabilities: FloatArray
    """The probability that no matching boundary is within range."""
    scores: FloatArray
    """(contours,): the mean log-probability that the contour is on the boundary."""

    def select_contours(self, indices: IntArray) -> BoundaryPrediction:
        arrays = (self.step_lengths, self.offsets, self.variances, self.absence_probabilities, self.scores)
        return BoundaryPrediction(
            self.contours.select_contours(indices), *(array[indices] for array in arrays)
        )


@dataclass(frozen=True, eq=False)
class BoundaryPredictor:
    """Applies an appearance model to a patch of one image."""

    appearance: AppearanceModel
    pyramids: ImagePyramids
    contour_to_view: FloatArray
    """(2, 3): maps a contour's (1, x, y) to canonical (x, y). It is the identity unless rotated."""

    @classmethod
    def from_contours(
        cls, view: CanonicalView, appearance: AppearanceModel, contours: ContourBatch
    ) -> BoundaryPredictor:
        """Extract the region of `view` that bounds a search from `contours`."""
        radii = contours.radii
        xs, ys = contours.points.T
        min_corner, max_corner = np.array([xs.min(), ys.min()]), np.array([xs.max(), ys.max()])
        margin = _CONTEXT_RADII * radii.max()
        patch = extract_context_patch(view, min_corner - margin, max_corner + margin, median(radii.tolist()))
        return cls(appearance, ImagePyramids([patch]), np.eye(2, 3, 1))

    def rotate_view(self, quarter_turns: int, pivot: FloatArray) -> BoundaryPredictor:
        """Return a predictor for the image rotated about `pivot` by `quarter_turns` times 90 degrees."""
        rotation = np.linalg.matrix_power(np.array([[0.0, -1.0], [1.0, 0.0]]), quarter_turns)
        return replace(self, contour_to_view=np.column_stack((pivot - rotation @ pivot, rotation)))

    def to_canonical(self, contours: FloatArray) -> FloatArray:
        return contours @ self.contour_to_view[:, 1:].T + self.contour_to_view[:, 0]

    @cached_property
    def images(self) -> WarpedImageBatch:
        return WarpedImageBatch.from_affine(self.pyramids, self.contour_to_view)

    def compute_classifier_scores(self, contours: ContourBatch) -> FloatArray:
        return self.appearance.pose_model.compute_classifier_scores(self.images, contours).astype(np.float64)

    def predict_boundary(
        self, stage: BoundaryStage, contours: ContourBatch, probe_offsets: tuple[float, ...] = (0,)
    ) -> BoundaryPrediction:
        """Run `stage` on `contours` shifted outward by each of `probe_offsets` steps, and pool the outputs.

        A true boundary is predicted consistently from both sides; a spurious fixed point is not.
        """
        step_lengths = stage.step_length * contours.radii
        shifts = np.array(probe_offsets, np.float64)
        shifted_contours = contours
        if any(probe_offsets):
            displacements = np.outer(shifts, step_lengths)[..., None, None] * contours.normals
            shifted_contours = ContourBatch(
                (contours.points + displacements).reshape(-1, *contours.points.shape[1:])
            )
        return BoundaryPrediction(
            contours,
            step_lengths,
            *_pool_predictions(
                stage.predict_probabilities(self.images, shifted_contours), shifts, step_lengths
            ),
        )

    def fit_contours(self, prediction: BoundaryPrediction) -> ContourBatch:
        """Move contours to the boundary where `prediction` is certain, and to a probable shape elsewhere."""
        return self.appearance.deformation_model.fit_contours(
            prediction.contours, prediction.offsets, prediction.variances
        )


@compile_kernel
def _pool_predictions(
    probabilities: Float32Array, shifts: FloatArray, step_lengths: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the offsets, variances, absence probabilities and scores, pooled over all `shifts`."""
    shape = (len(step_lengths), probabilities.shape[1])
    offsets, variances, absence, scores = (
        np.empty(shape),
        np.empty(shape),
        np.empty(shape),
        np.zeros(len(step_lengths)),
    )
    positions = NORMAL_OFFSETS + shifts.reshape(-1, 1)
    score_weights = np.exp(-0.5 * (positions / _SCORE_STD_STEPS) ** 2)
    for contour_index, point in np.ndindex(shape):
        mass = first_moment = second_moment = 0.0
        for probe in range(len(shifts)):
            weighted_mass = 0.0
            for index in range(len(NORMAL_OFFSETS)):
                probability, position = (
                    probabilities[probe * len(step_lengths) + contour_index, point, index],
                    positions[probe, index],
                )
                mass, first_moment, second_moment = (
                    mass + probability,
                    first_moment + probability * position,
                    second_moment + probability * position**2,
                )
                weighted_mass += probability * score_weights[probe, index]
            scores[contour_index] += np.log(weighted_mass + 0.01) / (len(shifts) * shape[1])
        mean, presence = first_moment / mass, min(mass / len(shifts), 1.0)
        variance = max(second_moment / mass - mean**2, 0.0)
        offsets[contour_index, point], absence[contour_index, point] = (
            mean * step_lengths[contour_index],
            1 - presence,
        )
        variances[contour_index, point] = (
            (variance + 0.05) / (presence + 1e-3) ** 2 + 30 * (1 - presence)
        ) * step_lengths[contour_index] ** 2
    return offsets, variances, absence, scores
