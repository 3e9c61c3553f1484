"""The measurements of a contour from which its overlap with the truth is estimated.

Each is larger for a less reliable contour. A boundary error is multiplied by perimeter / area, which converts
it to a fraction of the area, and most values are logarithms.
"""

import math

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.procrustes import compute_thickness
from wormtrail.core.model.shape_set import ShapeSet
from wormtrail.core.segment.auto.confidence import compute_candidate_disagreement
from wormtrail.core.segment.auto.prediction import BoundaryPrediction, BoundaryPredictor
from wormtrail.core.segment.auto.search import Detection

type Evidence = dict[str, float]

_SEGMENT_FRACTION = 1 / 6
"""The length of the segment with the highest mean error, as a fraction of the contour."""
_TYPICAL_LIMITS = {"shape_distance": math.log(0.12), "size_distance": math.log1p(2)}
"""About 0.12 radii from the nearest example, and two standard deviations from the mean size."""


def measure_contour(predictor: BoundaryPredictor, coarse_contour: ContourBatch) -> Evidence:
    """Return the evidence of one pass of the coarse network along the single `coarse_contour`."""
    prediction = predictor.predict_boundary(predictor.appearance.coarse_stage, coarse_contour)
    return _summarize_prediction("coarse", prediction, _compute_error_scale(coarse_contour))


def measure_detection(detection: Detection) -> Evidence:
    """Return the evidence of auto's search, and of the region model and calibration if the prior has them."""
    contour, predictor = detection.fine_prediction.contours, detection.predictor
    error_scale, appearance = _compute_error_scale(contour), predictor.appearance
    evidence = {
        **_summarize_prediction("coarse", detection.coarse_prediction, error_scale),
        **_summarize_prediction("fine", detection.fine_prediction, error_scale),
        "disagreement": compute_candidate_disagreement(detection, error_scale),
    }
    if appearance.region_model and appearance.example_error:
        errors = appearance.region_model.estimate_errors(predictor.images, contour)
        evidence["region_error"] = math.log(errors.mean() * contour.radii[0] * error_scale)
        evidence["example_error"] = math.log(appearance.example_error)
    return evidence


def compare_with_examples(contour: ContourBatch, shapes: ShapeSet, expected_radii: FloatArray) -> Evidence:
    """Return the distances in shape and size from the single `contour` to the examples `shapes`."""
    stride = shapes.points.shape[1] // contour.points.shape[1]
    differences = shapes.points[:, ::stride] - contour.normalized_points
    normal_differences = np.einsum("epa,pa->ep", differences, contour.normals[0])
    nearest_distance = math.sqrt((normal_differences**2).mean(axis=1).min())
    log_ratios = np.log(expected_radii / contour.radii[0])
    # The added variance keeps a few similar examples from making every other size an outlier.
    size_deviation = math.sqrt(log_ratios.var() + 0.01 + 0.05 / len(shapes))
    return {
        "shape_distance": math.log(nearest_distance + 0.01),
        "size_distance": math.log1p(abs(log_ratios.mean()) / size_deviation),
        "example_scarcity": len(shapes) ** -0.5,
    }


def is_atypical(evidence: Evidence) -> bool:
    """Return whether the shape or the size in `evidence` is far from that of the examples."""
    return any(evidence[name] > limit for name, limit in _TYPICAL_LIMITS.items())


def estimate_example_error(predictor: BoundaryPredictor, contour: ContourBatch) -> float:
    """Return the fine network's mean deviation on the true `contour` of an example, relative to the area."""
    prediction = predictor.predict_boundary(predictor.appearance.fine_stage, contour, (-2, 2))
    return float(np.sqrt(prediction.variances[0]).mean()) * _compute_error_scale(contour)


def _compute_error_scale(contour: ContourBatch) -> float:
    """Return perimeter / area of the single `contour`."""
    return 2 / max(compute_thickness(contour.points[0]), 1e-6)


def _summarize_prediction(prefix: str, prediction: BoundaryPrediction, error_scale: float) -> Evidence:
    """Return the evidence for the first contour of `prediction`, with names that start with `prefix`."""
    offsets = prediction.offsets[0]
    errors = np.sqrt(prediction.variances[0] + offsets**2)
    segment_length = round(_SEGMENT_FRACTION * len(errors))
    sums = np.concatenate((errors, errors[:segment_length])).cumsum()
    max_segment_error = (sums[segment_length:] - sums[:-segment_length]).max() / segment_length
    scale_per_point = error_scale / len(errors)
    return {
        f"{prefix}_error": math.log(sums[len(errors) - 1] * scale_per_point),
        f"{prefix}_segment_error": math.log(max_segment_error * error_scale),
        f"{prefix}_offset": math.log(np.abs(offsets).sum() * scale_per_point + 0.01),
        f"{prefix}_misfit": math.log(0.02 - min(prediction.scores[0], 0)),
    }
