"""The multi-start search for the contour on one image, given the contour on an adjacent image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_signed_area, orient_clockwise
from wormtrail.core.geometry.editing.regions import compute_intersection_area
from wormtrail.core.geometry.procrustes import match_nearest_mean
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.segment.auto import confidence, multistart
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.auto.search import Detection, SearchConstraints, evaluate_contour, search_contour
from wormtrail.core.segment.propagation.intensity import RegionIntensity
from wormtrail.core.segment.run import run_to_completion

# The additional initial contours: shrunken ones for a tapering end, and shifted ones for a misaligned slice.
_TAPERED_SCALES = np.array([0.4, 0.6])
_SHIFTED_SCALE = 0.85
_SHIFTS_RADII = 0.7 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
_MAX_SCORE_LOSS = 0.3
"""The loss of score relative to the neighbor above which the additional initial contours are searched."""
# The weights of the penalties in a candidate's score, in log-odds.
_ABSENCE_WEIGHT = 2.0
_DISPLACEMENT_WEIGHT = 1.5
_GROWTH_WEIGHT = 1.5
_SHRINKAGE_WEIGHT = 0.5
_INTENSITY_WEIGHT = 1.5
# The overlap coefficient, area ratios and relative intensity change up to which there is no penalty.
_EXPECTED_OVERLAP = 0.9
_EXPECTED_AREA_RATIOS = (0.5, 1.1)
_EXPECTED_INTENSITY_CHANGE = 0.15


@dataclass(frozen=True, eq=False)
class Candidate:
    """A contour with the evidence for it. The evidence is independent of the confidence calibration."""

    contour: Contour
    """(LANDMARK_COUNT, 2) in pixels, in correspondence with the prior's shapes."""
    quality: float
    """The log-odds of the uncalibrated Jaccard estimate."""
    absence_probability: float
    """The expected fraction of the contour that has no matching boundary."""
    intensity: RegionIntensity
    detection: Detection | None = None
    """The source of the evidence, in canonical coordinates."""

    @cached_property
    def area(self) -> float:
        return max(abs(compute_signed_area(self.contour)), 1e-6)

    def compute_overlap_coefficient(self, other: Candidate) -> float:
        """Return the area of the intersection with `other`, divided by the smaller area."""
        return compute_intersection_area([self.contour], [other.contour]) / min(self.area, other.area)


@dataclass(frozen=True, eq=False)
class CandidateSearch:
    """Finds and evaluates contours on the image of `view`."""

    view: CanonicalView
    appearance: AppearanceModel

    def evaluate_contour(self, contour: Contour) -> Candidate:
        """Return the evidence for the (n, 2) pixel `contour`, without moving it."""
        canonical_contour = orient_clockwise(self.view.from_pixels(contour))
        landmarks = match_nearest_mean(canonical_contour, self.appearance.deformation_model.means)[0]
        predictor = BoundaryPredictor.from_contours(self.view, self.appearance, ContourBatch(landmarks[None]))
        return self._create_candidate(evaluate_contour(predictor, landmarks))

    def find_candidate(self, neighbor: Candidate, *, is_tapering: bool = False) -> Candidate:
        """Return the candidate that best continues `neighbor`. `is_tapering` doubles the cost of growth."""
        starts = multistart.initialize_near_outline(
            orient_clockwise(self.view.from_pixels(neighbor.contour)), self.appearance.deformation_model.means
        )
        predictor = BoundaryPredictor.from_contours(self.view, self.appearance, starts)
        center, radius = starts.centers[0], starts.radii[0]

        def search_from(points: FloatArray, expected_scale: float) -> Candidate:
            constraints = SearchConstraints(np.array([expected_scale * radius]))
            return self._create_candidate(
                run_to_completion(search_contour(predictor, ContourBatch(points), constraints, False))
            )

        nearest = search_from(starts.points, 1)
        if _score_candidate(nearest, neighbor, is_tapering) > neighbor.quality - _MAX_SCORE_LOSS:
            return nearest
        shape = starts.points[0] - center
        candidates = [
            nearest,
            search_from(center + _TAPERED_SCALES[:, None, None] * shape, _TAPERED_SCALES.mean()),
            search_from(center + _SHIFTED_SCALE * shape + radius * _SHIFTS_RADII[:, None], _SHIFTED_SCALE),
        ]
        return max(candidates, key=lambda candidate: _score_candidate(candidate, neighbor, is_tapering))

    def _create_candidate(self, detection: Detection) -> Candidate:
        jaccard = np.clip(confidence.estimate_jaccard(detection), 1e-6, 1 - 1e-6)
        return Candidate(
            self.view.to_pixels(detection.contour),
            float(np.log(jaccard / (1 - jaccard))),
            float(detection.coarse_prediction.absence_probabilities[0].mean()),
            RegionIntensity.from_contour(self.view, detection.contour),
            detection,
        )


def _score_candidate(candidate: Candidate, neighbor: Candidate, is_tapering: bool) -> float:
    """Return the quality of `candidate`, less the penalties for its differences from `neighbor`."""
    area_ratio = candidate.area / neighbor.area
    min_ratio, max_ratio = _EXPECTED_AREA_RATIOS
    growth = np.log(area_ratio / max_ratio)
    penalties = (
        (_ABSENCE_WEIGHT, candidate.absence_probability),
        (_DISPLACEMENT_WEIGHT, _EXPECTED_OVERLAP - candidate.compute_overlap_coefficient(neighbor)),
        (_GROWTH_WEIGHT, 2 * growth if is_tapering else growth),
        (_SHRINKAGE_WEIGHT, np.log(min_ratio / area_ratio)),
        (
            _INTENSITY_WEIGHT,
            candidate.intensity.compute_fading(neighbor.intensity) - _EXPECTED_INTENSITY_CHANGE,
        ),
    )
    return float(candidate.quality - sum(weight * max(excess, 0) for weight, excess in penalties))
