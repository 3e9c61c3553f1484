"""Scoring proposals by their cues, and selecting a few distinct candidates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray, Mask
from wormtrail.core.segment.regions.cues import Cue
from wormtrail.core.segment.regions.polygons import compute_areas, fill_polygon

CLICK_WEIGHTS = {
    Cue.ALIGNMENT: 19.0,
    Cue.EDGE_VARIATION: -6.0,
    Cue.OUTER_EDGE: -5.0,
    Cue.REGION_CONTRAST: 7.0,
    Cue.BACKGROUND: -12.0,
    Cue.BODY_OUTLINE: -40.0,
    Cue.CONCAVITY: -50.0,
    Cue.ELLIPTICITY: 4.5,
    Cue.BORDER: -4.0,
    Cue.RESOLUTION: 3.0,
    Cue.CLOSED_PATH: -5.0,
    Cue.SIZE_DEVIATION: -2.2,
    Cue.CLICK_NEAR_BOUNDARY: -7.0,
}
"""The change in a proposal's log probability per unit of each cue, after a click."""
ELLIPSE_WEIGHTS = {
    Cue.ALIGNMENT: 18.0,
    Cue.EDGE_VARIATION: -7.0,
    Cue.REGION_CONTRAST: 8.0,
    Cue.BACKGROUND: -12.0,
    Cue.CONCAVITY: -42.0,
    Cue.BENDING: -10.0,
    Cue.ELLIPTICITY: 4.0,
    Cue.BORDER: -9.0,
    Cue.RESOLUTION: 6.0,
    Cue.CLOSED_PATH: -2.0,
    Cue.BOX_ERROR: -140.0,
}
"""The same weights after a dragged ellipse."""

_MAX_CANDIDATE_COUNT = 4
# The maximum Jaccard index between two candidates.
_MAX_CANDIDATE_OVERLAP = 0.78
# Pairwise overlaps are computed for the top proposals overall and in each half octave of area.
_OVERALL_SHORTLIST_LENGTH = 64
_SHORTLIST_LENGTH_PER_AREA = 4
# The softmax temperature for the candidates after the first, which favors diversity.
_ALTERNATIVE_TEMPERATURE = 3.0
# The side of the grid on which overlaps are computed.
_GRID_SIZE = 44
# The relative area of each cell of that grid, which is the Jacobian of its radial warp.
_CELL_AREAS = np.add.outer(*[np.linspace(-1, 1, _GRID_SIZE, dtype=np.float32) ** 2] * 2).ravel()


@dataclass(frozen=True, eq=False)
class Proposals:
    polygons: FloatArray
    """(n, `VERTEX_COUNT`, 2), in canonical coordinates."""
    cues: FloatArray
    """(n, `len(Cue)`)."""

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.polygons for part in parts]), np.concatenate([part.cues for part in parts])
        )

    def select_rows(self, rows: Mask | IntArray) -> Self:
        return type(self)(self.polygons[rows], self.cues[rows])

    def compute_scores(self, weights: dict[Cue, float]) -> FloatArray:
        """Return each proposal's log probability, up to a constant."""
        return self.cues[:, list(weights)] @ np.array(list(weights.values()))


@dataclass(frozen=True, eq=False)
class RegionCandidate:
    polygon: Contour
    """Clockwise, in canonical coordinates."""
    expected_overlap: float
    """The mean Jaccard index with all proposals, weighted by their probabilities."""


def select_candidates(proposals: Proposals, scores: FloatArray) -> list[RegionCandidate]:
    """Return distinct candidates, best first, by minimum Bayes risk under the softmax of `scores`.

    Each candidate maximizes the expected squared overlap of the best candidate so far.
    """
    if not len(scores):
        return []
    rows = _select_shortlist(proposals.polygons, scores)
    shortlist, log_probabilities = proposals.select_rows(rows), scores[rows] - scores.max()
    overlaps = compute_overlaps(shortlist.polygons, shortlist.polygons)
    candidates: list[RegionCandidate] = []
    best_overlaps = np.zeros(len(rows))
    while len(candidates) < _MAX_CANDIDATE_COUNT and best_overlaps.min() < _MAX_CANDIDATE_OVERLAP:
        probabilities = np.exp(log_probabilities / (_ALTERNATIVE_TEMPERATURE if candidates else 1))
        is_distinct = best_overlaps < _MAX_CANDIDATE_OVERLAP
        gains = np.maximum(overlaps**2 - best_overlaps**2, 0) @ (probabilities * is_distinct)
        index = np.where(is_distinct, gains, -1).argmax()
        best_overlaps = np.maximum(best_overlaps, overlaps[index])
        best_overlaps[index] = 1
        expected_overlap = float(overlaps[index] @ probabilities / probabilities.sum())
        candidates.append(RegionCandidate(shortlist.polygons[index], expected_overlap))
    return candidates


def compute_overlaps(polygons: FloatArray, other_polygons: FloatArray) -> FloatArray:
    """Return the Jaccard index of each of `polygons` with each of `other_polygons`, on a coarse grid.

    The grid is linear in the square root of the distance from the median center, which resolves small
    and large polygons alike.
    """
    all_polygons = np.concatenate((polygons, other_polygons))
    offsets = all_polygons - np.median(all_polygons.mean(axis=1), axis=0)
    distances = np.sqrt(offsets[..., :1] ** 2 + offsets[..., 1:] ** 2) + 1e-9
    warped = offsets / np.sqrt(distances * distances.max())
    masks = np.empty((len(warped), _GRID_SIZE, _GRID_SIZE), np.bool_)
    for polygon, mask in zip(warped, masks, strict=True):
        fill_polygon(polygon, -1.0, -1.0, 2 / (_GRID_SIZE - 1), mask)
    first, second = np.split(masks.reshape(len(masks), -1).astype(np.float32), [len(polygons)])
    intersections = (first * _CELL_AREAS) @ second.T
    unions = (first @ _CELL_AREAS)[:, None] + second @ _CELL_AREAS - intersections
    return np.asarray(intersections / np.maximum(unions, 1e-9), np.float64)


def _select_shortlist(polygons: FloatArray, scores: FloatArray) -> IntArray:
    order = np.argsort(-scores, kind="stable")
    area_bins = np.floor(2 * np.log2(compute_areas(polygons)[order]))
    is_selected = np.arange(len(order)) < _OVERALL_SHORTLIST_LENGTH
    for area_bin in np.unique(area_bins):
        is_selected[np.flatnonzero(area_bins == area_bin)[:_SHORTLIST_LENGTH_PER_AREA]] = True
    return order[is_selected]
