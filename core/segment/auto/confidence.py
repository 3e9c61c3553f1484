"""Global and per-vertex confidence estimates, and plausibility checks."""

import numpy as np

from wormtrail.core.appearance.contour_batch import select_coarse_landmarks, upsample_coarse_values
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_normals, compute_perimeter, compute_signed_area
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.shape_set import ShapeSet
from wormtrail.core.segment.auto.search import Detection

REVIEW_THRESHOLD = 0.91
"""Applies to `estimate_jaccard`, for a fallback search and after correction clicks."""
MISMATCH_CONFIDENCE_FACTOR = 0.6
"""Multiplies the confidence of a contour that probably encloses another structure."""
CLICK_OUTSIDE_REASON = "The contour does not enclose the click."
INDISTINCT_REASON = "The boundary is indistinct. Verify the contour."
# A regression of the Jaccard log-odds on `compute_confidence_features`, fitted once on held-out patients of
# five structures.
_REGRESSION_WEIGHTS = np.array([0.8, -0.43, -0.37, -0.5])
_REGRESSION_INTERCEPT = -1.25
_MIN_CLASSIFIER_SCORE = 0.35
_MAX_ABSENCE_PROBABILITY = 0.3
_CLEAR_ABSENCE_PROBABILITY = 0.5
_MAX_SIZE_RATIO = 2.5
_ERROR_SCALE_RADII = 0.05
"""The expected vertex error at which the confidence is 0.5, in radii."""


def estimate_jaccard(detection: Detection) -> float:
    """Estimate the Jaccard index of `detection` quickly, to rank hypotheses. `assess_result` refines it."""
    return float(
        1
        / (1 + np.exp(-_REGRESSION_INTERCEPT - _REGRESSION_WEIGHTS @ compute_confidence_features(detection)))
    )


def compute_confidence_features(detection: Detection) -> FloatArray:
    """Return the classifier score and the logarithms of three error estimates, each relative to the area."""
    contour = detection.contour
    perimeter_per_area = compute_perimeter(contour) / max(abs(compute_signed_area(contour)), 1e-9)
    coarse_error, fine_error = (
        np.sqrt(prediction.variances[0]).mean() * perimeter_per_area
        for prediction in (detection.coarse_prediction, detection.fine_prediction)
    )
    disagreement = compute_candidate_disagreement(detection, perimeter_per_area)
    return np.array([detection.classifier_score, *np.log([coarse_error, fine_error]), disagreement])


def compute_candidate_disagreement(detection: Detection, perimeter_per_area: float) -> float:
    """Return the logarithm of the mean area between `detection` and its candidates, relative to its area."""
    contour = detection.contour
    normal_offsets = np.einsum(
        "cpa,pa->cp",
        detection.coarse_prediction.contours.points - select_coarse_landmarks(contour),
        select_coarse_landmarks(compute_normals(contour)),
    )
    candidate_distances = np.abs(normal_offsets).mean(axis=1)
    disagreement = np.average(
        np.minimum(candidate_distances * perimeter_per_area, 0.5),
        weights=np.exp(detection.candidate_scores - detection.candidate_scores[0]),
    )
    return float(np.log(disagreement + 0.02))


def compute_vertex_confidence(detection: Detection, contour: Contour) -> FloatArray:
    """Return a confidence from 0 to 1 for each vertex of `contour`, the postprocessed `detection.contour`."""
    coarse, fine = detection.coarse_prediction, detection.fine_prediction
    # Variance below one coarse step is quantization, not uncertainty.
    variances = fine.variances[0] + upsample_coarse_values(
        np.maximum(coarse.variances[0] - coarse.step_lengths[0] ** 2, 0)
    )
    error_scale = max(_ERROR_SCALE_RADII * float(compute_center_and_radius(detection.contour)[1]), 1.5)
    nearest_indices = (np.sum(detection.contour**2, axis=1) - 2 * contour @ detection.contour.T).argmin(
        axis=1
    )
    smoothed_variances = variances.take(nearest_indices[:, None] + (-1, 0, 1), mode="wrap") @ (
        0.25,
        0.5,
        0.25,
    )
    return 1 / (1 + smoothed_variances / error_scale**2)


def is_structure_absent(detection: Detection) -> bool:
    """Return whether `detection` is a false positive rather than an inaccurate contour of the structure."""
    return bool(
        detection.classifier_score < _MIN_CLASSIFIER_SCORE
        or detection.coarse_prediction.absence_probabilities[0].mean() > _MAX_ABSENCE_PROBABILITY
    )


def is_structure_clearly_absent(detection: Detection) -> bool:
    """Return whether most of the boundary is missing, so that `detection` is unusable as a proposal."""
    return bool(detection.coarse_prediction.absence_probabilities[0].mean() > _CLEAR_ABSENCE_PROBABILITY)


def is_size_outlier(contour: Contour, expected_radii: FloatArray) -> bool:
    """Return whether the radius of `contour` is far outside the range of `expected_radii`."""
    radius = compute_center_and_radius(contour)[1]
    return not expected_radii.min() / _MAX_SIZE_RATIO <= radius <= expected_radii.max() * _MAX_SIZE_RATIO


def is_position_outlier(contour: Contour, shapes: ShapeSet, view: CanonicalView) -> bool:
    """Return whether `contour` is far from the positions of every cluster, as on the contralateral side."""
    center = compute_center_and_radius(contour)[0] / view.size
    for cluster in range(shapes.cluster_labels.max() + 1):
        centers = shapes.centers[shapes.cluster_labels == cluster]
        tolerance = 0.12 + 0.15 / np.sqrt(len(centers)) + 3.5 * centers.std(axis=0)
        if (np.abs(center - centers.mean(axis=0)) <= tolerance).all():
            return False
    return True
