"""The auto method: a multi-candidate search like ShRAC's, with learned pose regression and boundary costs."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_signed_area, contains_point, subdivide_contour
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.geometry.editing.regions import remove_self_intersections
from wormtrail.core.geometry.procrustes import match_nearest_mean
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.shape_set import ShapeSet
from wormtrail.core.segment.auto import confidence, multistart
from wormtrail.core.segment.auto.correction import correct_contour, correct_contour_without_prior
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.auto.search import Detection, SearchConstraints, evaluate_contour, search_contour
from wormtrail.core.segment.postprocessing import clip_to_view
from wormtrail.core.segment.run import (
    Result,
    SearchContext,
    SegmentationFailed,
    SegmentationRequest,
    SegmentationRun,
    SegmentationStep,
    run_to_completion,
)

_ROTATED_REASON = "The structure matches the examples only when the image is rotated."
_SIZE_REASON = "The structure is much smaller or larger than the examples."
_MIN_AREA_PIXELS = 4
_ABSENT_REASON = "The appearance differs from the examples. Verify the structure, laterality and modality."


def run_auto(
    request: SegmentationRequest,
    shapes: ShapeSet,
    appearance: AppearanceModel,
    *,
    allow_fallback: bool = True,
) -> SegmentationRun:
    """Correct or refine `request.initial_contour`, or detect the structure if it is None.

    With `allow_fallback`, a click that finds nothing is retried at other rotations and sizes.
    """
    view, initial_contour = request.view, request.initial_contour
    if initial_contour is not None and request.correction_points is not None:
        return apply_corrections(view, appearance, initial_contour, request.correction_points)
    if initial_contour is not None:
        contours = multistart.initialize_near_outline(initial_contour, appearance.deformation_model.means)
        constraints = SearchConstraints(contours.radii[:1], request.click)
        detection = yield from search_contour(
            BoundaryPredictor.from_contours(view, appearance, contours),
            contours,
            constraints,
            request.emit_steps,
        )
        return create_result(request, detection)
    expected_radii = shapes.compute_expected_radii(view)
    detection, fallback_reason = yield from _detect_structure(
        request, shapes, appearance, expected_radii, allow_fallback
    )
    result = create_result(request, detection)
    reduced_confidence = result.confidence * confidence.MISMATCH_CONFIDENCE_FACTOR
    if result.is_absent:
        return replace(result, confidence=reduced_confidence)
    if confidence.is_position_outlier(result.contour, shapes, view):
        reason = "The position differs from the examples. Verify the laterality."
        return replace(result, confidence=reduced_confidence, reason=reason)
    if confidence.is_size_outlier(detection.contour, expected_radii):
        return replace(result, reason=_SIZE_REASON)
    return replace(result, reason=fallback_reason or result.reason)


def _detect_structure(
    request: SegmentationRequest,
    shapes: ShapeSet,
    appearance: AppearanceModel,
    expected_radii: FloatArray,
    allow_fallback: bool,
) -> Generator[SegmentationStep, None, tuple[Detection, str]]:
    """Return the best detection, and a review reason if it required another rotation or scale."""
    view, click = request.view, request.click
    radii = multistart.select_start_radii(expected_radii)
    if click is None:
        contours = multistart.initialize_at_example_positions(shapes, view, radii)
    else:
        contours = multistart.initialize_around_click(click, appearance.start_shapes, radii)
    predictor = BoundaryPredictor.from_contours(view, appearance, contours)
    constraints = SearchConstraints(expected_radii, click)
    default_detection = yield from search_contour(predictor, contours, constraints, request.emit_steps)
    if click is None or not allow_fallback or not confidence.is_structure_absent(default_detection):
        return default_detection, ""
    # Reflections are excluded: they would match the left lung to the right one.
    attempts = [
        (predictor.rotate_view(quarter_turns, click), contours, _ROTATED_REASON)
        for quarter_turns in (1, 2, 3)
    ]
    for extra_radii in multistart.extrapolate_radii(radii):
        resized = multistart.initialize_around_click(click, appearance.start_shapes, extra_radii)
        attempts.append((BoundaryPredictor.from_contours(view, appearance, resized), resized, _SIZE_REASON))
    fallbacks = [
        (
            run_to_completion(search_contour(attempt_predictor, attempt_contours, constraints, False)),
            fallback_reason,
        )
        for attempt_predictor, attempt_contours, fallback_reason in attempts
    ]
    best, fallback_reason = max(fallbacks, key=lambda fallback: confidence.estimate_jaccard(fallback[0]))
    # Accept a fallback only if it is confident: a faint structure of the expected size is more probable.
    return (
        (default_detection, "")
        if _get_review_reason(best, confidence.estimate_jaccard(best))
        else (best, fallback_reason)
    )


def apply_corrections(
    view: CanonicalView, appearance: AppearanceModel, outline: Contour, correction_points: FloatArray
) -> Result:
    """Deform `outline` through the (n, 2) `correction_points`. With none, only estimate its confidence."""
    means = appearance.deformation_model.means
    landmarks = match_nearest_mean(outline, means)[0]
    predictor = BoundaryPredictor.from_contours(view, appearance, ContourBatch(landmarks[None]))
    contour = outline
    if len(correction_points):
        contour = _clean_contour(view, correct_contour(predictor, outline, landmarks, correction_points))
    detection = evaluate_contour(predictor, match_nearest_mean(contour, means)[0])
    vertex_confidence = confidence.compute_vertex_confidence(detection, contour)
    # The user has confirmed the contour near each correction point.
    correction_distances = (
        np.linalg.norm(contour[:, None] - correction_points, axis=2).min(axis=1, initial=np.inf)
        / compute_center_and_radius(contour)[1]
    )
    jaccard = confidence.estimate_jaccard(detection)
    return Result(
        contour,
        jaccard,
        _get_review_reason(detection, jaccard),
        np.maximum(vertex_confidence, np.exp(-((correction_distances / 0.25) ** 2))),
    )


def correct_without_prior(request: SegmentationRequest) -> Result:
    """Deform the request's initial contour through its correction points, with no confidence estimate."""
    assert request.initial_contour is not None and request.correction_points is not None
    contour = correct_contour_without_prior(request.initial_contour, request.correction_points)
    return Result(_clean_contour(request.view, contour), 0)


def create_result(request: SegmentationRequest, detection: Detection) -> Result:
    """Clean the contour of `detection` and check it. Raises `SegmentationFailed` if it is degenerate."""
    contour = _clean_contour(request.view, subdivide_contour(detection.contour))
    jaccard = confidence.estimate_jaccard(detection)
    is_absent = confidence.is_structure_absent(detection)
    reason = _ABSENT_REASON if is_absent else ""
    if request.click is not None and not contains_point(contour, request.click):
        jaccard *= confidence.MISMATCH_CONFIDENCE_FACTOR
        reason = confidence.CLICK_OUTSIDE_REASON
    return Result(
        contour,
        jaccard,
        reason,
        confidence.compute_vertex_confidence(detection, contour),
        is_absent=is_absent,
        context=SearchContext(detection=detection),
    )


def _get_review_reason(detection: Detection, jaccard: float) -> str:
    if confidence.is_structure_absent(detection):
        return _ABSENT_REASON
    if jaccard < confidence.REVIEW_THRESHOLD:
        return confidence.INDISTINCT_REASON
    return ""


def _clean_contour(view: CanonicalView, contour: Contour) -> Contour:
    """Clip `contour` to `view`, remove self-intersections and return the largest component."""
    components = (
        remove_self_intersections([clip_to_view(view, contour)]) if np.isfinite(contour).all() else ()
    )
    largest = max(components, key=lambda component: abs(compute_signed_area(component)), default=None)
    if largest is None or abs(compute_signed_area(largest)) < _MIN_AREA_PIXELS:
        raise SegmentationFailed("No structure that matches the examples was found.")
    return largest
