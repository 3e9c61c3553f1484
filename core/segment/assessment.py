"""The last step of every 2D method: estimating the overlap of its result with the truth."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from wormtrail.core.appearance.contour_batch import ContourBatch, select_coarse_landmarks
from wormtrail.core.geometry.contour import compute_signed_area, contains_point
from wormtrail.core.geometry.procrustes import match_nearest_mean
from wormtrail.core.geometry.topology import find_enclosing_indices
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.auto.confidence import (
    CLICK_OUTSIDE_REASON,
    INDISTINCT_REASON,
    MISMATCH_CONFIDENCE_FACTOR,
)
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.evidence import (
    Evidence,
    compare_with_examples,
    is_atypical,
    measure_contour,
    measure_detection,
)
from wormtrail.core.segment.regressions import select_regression
from wormtrail.core.segment.run import Result, SearchContext, SegmentationRequest

# With few examples the estimates of accurate contours are lower, and the threshold with them.
_REVIEW_THRESHOLDS = {3: 0.9, 10: 0.915}
"""By example count."""
_ATYPICAL_REASON = "The shape or size differs from the examples. Verify that the contour is complete."


def assess_result(request: SegmentationRequest, result: Result) -> Result:
    """Return `result`, which is in canonical coordinates, with its final confidence and review reason.

    The confidence stays uncalibrated if the prior has no appearance model, and after correction clicks, which
    overrule that model.
    """
    prior = request.prior
    if prior is None or prior.appearance is None or request.correction_points is not None:
        return replace(result, context=None)
    if not result.contour_results:
        return _assess_contour(request, prior, result)
    parts = tuple(_assess_contour(request, prior, part) for part in result.contour_results)
    confidence = _combine_confidences(parts)
    least_certain = min(parts, key=lambda part: (not part.reason, part.confidence))
    return replace(
        result,
        confidence=min(confidence, result.confidence) if result.reason else confidence,
        confidence_spread=max(part.confidence_spread or 0 for part in parts),
        reason=result.reason or least_certain.reason,
        contour_results=parts,
        context=None,
    )


def compute_review_threshold(example_count: int) -> float:
    """Return the estimated Jaccard index below which a contour needs review."""
    return float(np.interp(example_count, list(_REVIEW_THRESHOLDS), list(_REVIEW_THRESHOLDS.values())))


def collect_evidence(request: SegmentationRequest, prior: Prior, result: Result) -> Evidence:
    """Measure `result.contour`, reusing what its method computed. `prior` must have an appearance model."""
    context, shapes = result.context or SearchContext(), prior.shapes
    if detection := context.detection:
        contour, evidence = detection.fine_prediction.contours, measure_detection(detection)
        for model in prior.secondary_models:
            if model.appearance is detection.predictor.appearance:
                shapes = model.shapes
    else:
        assert prior.appearance
        landmarks = context.landmarks
        if landmarks is None:
            landmarks = match_nearest_mean(result.contour, prior.mean_shapes)[0]
        contour = ContourBatch(select_coarse_landmarks(landmarks[None]))
        predictor = context.predictor or BoundaryPredictor.from_contours(
            request.view, prior.appearance, contour
        )
        evidence = measure_contour(predictor, contour)
    return evidence | compare_with_examples(contour, shapes, shapes.compute_expected_radii(request.view))


def _assess_contour(request: SegmentationRequest, prior: Prior, result: Result) -> Result:
    evidence = collect_evidence(request, prior, result)
    log_odds, spread = select_regression(evidence).predict_log_odds(evidence)
    # A degenerate contour can give NaN evidence.
    confidence, reason = float(expit(log_odds)) if np.isfinite(log_odds) else 0.0, result.reason
    if result.context and result.context.detection:
        if reason:
            # Auto has reduced its own estimate if the contour probably encloses another structure.
            confidence = min(confidence, result.confidence)
    elif request.click is not None and not contains_point(result.contour, request.click):
        confidence, reason = confidence * MISMATCH_CONFIDENCE_FACTOR, CLICK_OUTSIDE_REASON
    if not reason and confidence < compute_review_threshold(len(prior.shapes)):
        reason = _ATYPICAL_REASON if is_atypical(evidence) else INDISTINCT_REASON
    return replace(result, confidence=confidence, confidence_spread=spread, reason=reason, context=None)


def _combine_confidences(parts: tuple[Result, ...]) -> float:
    """Return the Jaccard index of the whole outline, by adding the error areas of its contours `parts`."""
    contours = [part.contour for part in parts]
    areas = np.abs([compute_signed_area(contour) for contour in contours])
    signs = [(-1) ** len(indices) for indices in find_enclosing_indices(contours)]
    error_area = areas @ [1 / max(part.confidence, 1e-3) - 1 for part in parts]
    return float(1 / (1 + error_area / max(areas @ signs, 1e-9)))
