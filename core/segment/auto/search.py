"""The coarse-to-fine search from many initial contours to one detection."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch, select_coarse_landmarks
from wormtrail.core.geometry.arrays import FloatArray, IntArray
from wormtrail.core.geometry.contour import contains_point_batch, subdivide_contour
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.segment.auto.prediction import BoundaryPrediction, BoundaryPredictor
from wormtrail.core.segment.run import SegmentationStep

# Merge thresholds for contours, in radii. The first is well within the capture range of pose regression.
_POSE_MERGE_DISTANCE_RADII = 0.15
_BOUNDARY_MERGE_DISTANCE_RADII = 0.04
# For each coarse round: the probe offsets and the maximum candidate count.
_COARSE_ROUNDS = (((0,), 8), ((0,), 5), ((-3, 3), 3))
_FINE_ROUNDS = ((0,), (-2, 2))
_VOTE_TEMPERATURE = 0.2
_SIZE_WEIGHT = 0.05
_CLASSIFIER_WEIGHT = 0.5
_BEAM_WIDTH = 0.9
"""The maximum score difference from the best candidate. Candidates beyond it are pruned."""


@dataclass(frozen=True, eq=False)
class SearchConstraints:
    """Prior knowledge of the size and position of the structure."""

    expected_radii: FloatArray
    interior_point: FloatArray | None = None
    """A point that the contour should enclose."""

    @cached_property
    def _log_radius_statistics(self) -> tuple[float, float]:
        log_radii = np.log(self.expected_radii)
        return log_radii.mean(), log_radii.std() + 0.1

    def score_contours(self, contours: ContourBatch) -> FloatArray:
        """Return (contours,) scores that penalize an atypical radius and excluding `interior_point`."""
        mean, deviation = self._log_radius_statistics
        scores = -_SIZE_WEIGHT * np.log1p(((np.log(contours.radii) - mean) / deviation) ** 2)
        if self.interior_point is None:
            return scores
        return scores - ~contains_point_batch(contours.points, self.interior_point)


@dataclass(frozen=True, eq=False)
class Detection:
    """A contour in canonical coordinates, with the predictions that support it."""

    contour: FloatArray
    classifier_score: float
    coarse_prediction: BoundaryPrediction
    """For the candidates of the last coarse round, best first."""
    candidate_scores: FloatArray
    fine_prediction: BoundaryPrediction
    """Its contour is in the coordinates of `predictor`, which may be rotated."""
    predictor: BoundaryPredictor


def search_contour(
    predictor: BoundaryPredictor, contours: ContourBatch, constraints: SearchConstraints, emit_steps: bool
) -> Generator[SegmentationStep, None, Detection]:
    """Refine the coarse `contours` by pose regression and both boundary stages, and return the best."""
    appearance = predictor.appearance
    scores = np.zeros(len(contours))
    for stage in appearance.pose_model.stages:
        if emit_steps:
            yield SegmentationStep("Estimating position and size", candidates=tuple(contours.points))
        contours, scores = merge_candidates(
            stage.regress_contours(predictor.images, contours), scores, _POSE_MERGE_DISTANCE_RADII
        )
    for probe_offsets, max_count in _COARSE_ROUNDS:
        classifier_scores = predictor.compute_classifier_scores(contours)
        scores = scores + _CLASSIFIER_WEIGHT * classifier_scores + constraints.score_contours(contours)
        survivors = _rank_candidates(scores)[:max_count]
        coarse = predictor.predict_boundary(
            appearance.coarse_stage, contours.select_contours(survivors), probe_offsets
        )
        total_scores = scores[survivors] + coarse.scores
        ranking = _rank_candidates(total_scores)
        if emit_steps:
            candidates = tuple(coarse.contours.points)
            energies = tuple(map(float, -total_scores))
            yield SegmentationStep(
                "Ranking the candidates", candidates=candidates, energies=energies, best_index=int(ranking[0])
            )
        coarse = coarse.select_contours(ranking)
        contours, scores = merge_candidates(
            predictor.fit_contours(coarse), total_scores[ranking], _BOUNDARY_MERGE_DISTANCE_RADII
        )
    contours = ContourBatch(subdivide_contour(contours.points[:1]))
    for probe_offsets in _FINE_ROUNDS:
        if emit_steps:
            yield SegmentationStep("Refining the boundary", shape_estimate=(contours.points[0],))
        fine = predictor.predict_boundary(appearance.fine_stage, contours, probe_offsets)
        contours = predictor.fit_contours(fine)
    coarse = replace(coarse, contours=ContourBatch(predictor.to_canonical(coarse.contours.points)))
    return Detection(
        predictor.to_canonical(contours.points[0]),
        classifier_scores[survivors[ranking[0]]],
        coarse,
        total_scores[ranking],
        fine,
        predictor,
    )


def evaluate_contour(predictor: BoundaryPredictor, contour: FloatArray) -> Detection:
    """Return the predictions for the (LANDMARK_COUNT, 2) `contour` without moving it."""
    contours = ContourBatch(select_coarse_landmarks(contour[None]))
    appearance = predictor.appearance
    coarse = predictor.predict_boundary(appearance.coarse_stage, contours, _COARSE_ROUNDS[-1][0])
    fine = predictor.predict_boundary(appearance.fine_stage, ContourBatch(contour[None]), _FINE_ROUNDS[-1])
    return Detection(
        contour, float(predictor.compute_classifier_scores(contours)[0]), coarse, np.zeros(1), fine, predictor
    )


def _rank_candidates(scores: FloatArray) -> IntArray:
    """Return the indices of the `scores` within `_BEAM_WIDTH` of the maximum, best first."""
    order = np.argsort(-scores, kind="stable")
    return order[scores[order] >= scores[order[0]] - _BEAM_WIDTH]


def merge_candidates(
    contours: ContourBatch, scores: FloatArray, merge_distance: float
) -> tuple[ContourBatch, FloatArray]:
    """Average the `contours` within `merge_distance` radii, and combine their `scores` by log-sum-exp."""
    if len(contours) == 1:
        return contours, scores
    votes = np.exp((scores - scores.max()) / _VOTE_TEMPERATURE)
    points, votes = _pool_votes(
        contours.points.reshape(len(contours), -1), merge_distance * contours.radii, votes
    )
    return ContourBatch(points.reshape(len(points), -1, 2)), scores.max() + _VOTE_TEMPERATURE * np.log(votes)


@compile_kernel
def _pool_votes(
    contours: FloatArray, merge_distances: FloatArray, votes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Merge each flattened contour into the first one within its RMS merge distance, weighted by `votes`."""
    contour_count, length = contours.shape
    sums, totals = np.zeros((contour_count, length)), np.zeros(contour_count)
    for source in range(contour_count):
        for target in range(source + 1):
            squared_distance = 0.0
            for i in range(length):
                squared_distance += (contours[source, i] - contours[target, i]) ** 2
            if target == source or 2 * squared_distance <= length * merge_distances[source] ** 2:
                totals[target] += votes[source]
                for i in range(length):
                    sums[target, i] += votes[source] * contours[source, i]
                break
    has_votes = totals > 0
    return sums[has_votes] / totals[has_votes].reshape(-1, 1), totals[has_votes]
