"""The request, step and result types of the segmentation methods.

A method is a generator that yields steps to draw and returns a result. Methods work in canonical coordinates;
`methods.start_segmentation` converts from and to image pixels.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.settings import BoundaryCost

if TYPE_CHECKING:
    from wormtrail.core.segment.auto.prediction import BoundaryPredictor
    from wormtrail.core.segment.auto.search import Detection

type PointTransform = Callable[[FloatArray], FloatArray]


class SegmentationFailed(WormtrailError):
    """No contour was found. The message gives the reason."""


@dataclass(frozen=True, eq=False)
class SegmentationRequest:
    """The inputs of a method, in canonical coordinates."""

    view: CanonicalView
    prior: Prior | None
    click: FloatArray | None = None
    """A point inside the structure."""
    initial_contour: Contour | None = None
    """A clockwise contour to refine: a dragged ellipse, or an outline on this or an adjacent image."""
    correction_points: FloatArray | None = None
    """(n, 2) points that the corrected `initial_contour` must pass through."""
    emit_steps: bool = False
    """Whether to yield steps for the animation."""
    other_contours: tuple[Contour, ...] | None = None
    """The clockwise holes and components that accompany `initial_contour`, or None if they are unknown."""
    boundary_cost: BoundaryCost = BoundaryCost.LEARNED
    inside_points: FloatArray = field(default_factory=lambda: np.empty((0, 2)))
    """(n, 2) points that a result without a prior must contain."""
    outside_points: FloatArray = field(default_factory=lambda: np.empty((0, 2)))
    """(n, 2) points that a result without a prior must exclude."""

    @property
    def initial_contours(self) -> tuple[Contour, ...]:
        return () if self.initial_contour is None else (self.initial_contour, *(self.other_contours or ()))


class WormEnergies(NamedTuple):
    """The three weighted terms of the worm's eq. 8, integrated along its body."""

    shape: float
    image: float
    internal: float


@dataclass(frozen=True, eq=False)
class SegmentationStep:
    """One self-contained frame of the animation."""

    caption: str
    trail: FloatArray | None = None
    """(n, 2): the open path that the worm has traced."""
    body: FloatArray | None = None
    """(n, 2): the worm's open look-ahead path."""
    shape_estimate: tuple[Contour, ...] = ()
    """The current shape estimate."""
    search_grid: FloatArray | None = None
    """(control points, candidates, 2): the search space."""
    candidates: tuple[Contour, ...] = ()
    energies: tuple[float, ...] = ()
    """The energy of each candidate; lower is better."""
    best_index: int | None = None
    shape_positions: FloatArray | None = None
    """(candidates, 2): the positions of the candidates in the shape space."""
    worm_step_count: int | None = None
    """The number of steps that the worm has taken in its current attempt."""
    worm_energies: WormEnergies | None = None

    def apply_transform(self, transform: PointTransform) -> SegmentationStep:
        return replace(
            self,
            trail=None if self.trail is None else transform(self.trail),
            body=None if self.body is None else transform(self.body),
            search_grid=None if self.search_grid is None else transform(self.search_grid),
            shape_estimate=tuple(map(transform, self.shape_estimate)),
            candidates=tuple(map(transform, self.candidates)),
        )


@dataclass(frozen=True, eq=False)
class SearchContext:
    """Intermediate results of a method, which `assess_result` would otherwise compute again."""

    predictor: BoundaryPredictor | None = None
    landmarks: Contour | None = None
    """(LANDMARK_COUNT, 2): the contour in correspondence with the prior's shapes."""
    detection: Detection | None = None
    """The outcome of auto's search, which makes the other fields unnecessary."""


@dataclass(frozen=True, eq=False)
class Result:
    """A segmented outline with its confidence."""

    contour: Contour
    """The main outer boundary. `contours` adds the holes and secondary components."""
    confidence: float
    """From 0 to 1: the estimated Jaccard index with the truth, or a score if `confidence_spread` is None."""
    reason: str = ""
    """The reason that the result needs review, or an empty string."""
    vertex_confidence: FloatArray | None = None
    alternatives: tuple[Contour, ...] = ()
    """The other candidates, best first."""
    is_absent: bool = False
    """Whether the structure was not detected, in which case `contour` is only the best available candidate.
    """
    contour_results: tuple[Result, ...] = ()
    """The result of each contour alone, starting with `contour`. Empty if the method models only that one."""
    revised_indices: frozenset[int] = frozenset({0})
    """The indices of the request's `initial_contours` that this result replaces."""
    confidence_spread: float | None = None
    """The standard deviation of the log-odds of `confidence`, or None if it is not a calibrated estimate."""
    context: SearchContext | None = None
    """Input to `assess_result`, which discards it."""

    @property
    def contours(self) -> tuple[Contour, ...]:
        """All contours, which are filled by the even-odd rule."""
        return tuple(result.contour for result in self.contour_results or (self,))

    @property
    def main_result(self) -> Result:
        """The result for `contour` alone, whose confidence and reason ignore the other contours."""
        return self.contour_results[0] if self.contour_results else self

    @property
    def status(self) -> ReviewStatus:
        return ReviewStatus.NEEDS_REVIEW if self.reason else ReviewStatus.PROPOSED

    def outline(self, origin: OutlineOrigin | None = None) -> Outline:
        """Convert the result to a proposed outline, for storage or export."""
        arrays = [
            result.vertex_confidence
            for result in self.contour_results or (self,)
            if result.vertex_confidence is not None
        ]
        vertex_confidence = tuple(np.concatenate(arrays).tolist()) if arrays else ()
        origin = replace(
            origin or OutlineOrigin(OutlineSource.SEGMENTED), confidence_spread=self.confidence_spread
        )
        return Outline(
            self.contours, self.status, origin, float(self.confidence), vertex_confidence, self.reason
        )

    def apply_transform(self, transform: PointTransform) -> Result:
        alternatives = tuple(map(transform, self.alternatives))
        contour_results = tuple(result.apply_transform(transform) for result in self.contour_results)
        return replace(
            self, contour=transform(self.contour), alternatives=alternatives, contour_results=contour_results
        )


type SegmentationRun = Generator[SegmentationStep, None, Result]


def run_to_completion[T](run: Generator[object, None, T]) -> T:
    """Exhaust `run`, discarding its steps, and return its result."""
    while True:
        try:
            next(run)
        except StopIteration as stop:
            return stop.value
