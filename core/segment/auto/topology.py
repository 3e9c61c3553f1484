"""The auto method for a structure with holes or several components, with one model per contour.

One outer contour, the anchor, is found as if it were the whole structure. Each other contour is then searched
at its expected pose, and confined so that holes stay inside their parents and components stay disjoint.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_signed_area
from wormtrail.core.geometry.editing.regions import confine_contour
from wormtrail.core.geometry.editing.reshaping import find_nearest_contour
from wormtrail.core.geometry.topology import (
    compute_pose,
    find_enclosing_indices,
    from_relative_poses,
    match_poses,
    to_relative_poses,
)
from wormtrail.core.priors.prior import Prior
from wormtrail.core.priors.secondary import SecondaryContourModel
from wormtrail.core.segment.auto import confidence, multistart
from wormtrail.core.segment.auto.method import (
    apply_corrections,
    create_result,
    run_auto,
)
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.auto.search import SearchConstraints, search_contour
from wormtrail.core.segment.run import (
    Result,
    SegmentationFailed,
    SegmentationRequest,
    SegmentationRun,
    SegmentationStep,
)

_GAP_PIXELS = 0.5
"""The clearance between a confined contour and the contour that it intersected, in pixels."""
# The minimum remaining area fractions of a confined contour: to be retained, and to need no review.
_MIN_RETAINED_FRACTION = 0.5
_MIN_UNFLAGGED_FRACTION = 0.95


def run_auto_with_topology(request: SegmentationRequest, prior: Prior) -> SegmentationRun:
    """Like `run_auto`, but for all contours of `prior`. Only the steps of the best hypothesis are yielded."""
    main_model = SecondaryContourModel(0, 0, np.zeros((len(prior.shapes), 3)), prior.shapes, prior.appearance)
    models = (main_model, *prior.secondary_models)
    if request.correction_points is not None and request.other_contours is None:
        # The caller has only the main boundary, so the other contours are found before any is corrected.
        request = _complete_initial_contours(request, models)
    best = _select_best_hypothesis(request, models)
    yield from best.steps
    return best.to_result()


type _Models = tuple[SecondaryContourModel, ...]


def _complete_initial_contours(request: SegmentationRequest, models: _Models) -> SegmentationRequest:
    best = _select_best_hypothesis(replace(request, correction_points=None), models)
    contours = tuple(result.contour for index, result in best.results.items() if index != best.anchor_index)
    return replace(request, other_contours=contours)


def _select_best_hypothesis(request: SegmentationRequest, models: _Models) -> _Hypothesis:
    """Try each component that the click or the initial contour may denote, and return the best outline."""
    hypotheses = list(_create_hypotheses(request, models))
    max_match_count = max(len(hypothesis.initial_indices) for hypothesis in hypotheses)
    hypotheses = [
        hypothesis for hypothesis in hypotheses if len(hypothesis.initial_indices) == max_match_count
    ]
    errors = []
    # The fallback search is slow, and a click in one component would trigger it for all the others.
    for allow_fallback in (False, True) if len(hypotheses) > 1 else (True,):
        completed = []
        for template in hypotheses:
            hypothesis = _Hypothesis(request, models, template.anchor_index, template.initial_indices)
            try:
                hypothesis.find_contours(allow_fallback)
            except SegmentationFailed as error:
                errors.append(error)
            else:
                completed.append(hypothesis)
        best = max(completed, key=lambda hypothesis: hypothesis.score, default=None)
        if best and (allow_fallback or request.click is None or not best.anchor_result.is_absent):
            return best
    raise errors[0]


def _create_hypotheses(request: SegmentationRequest, models: _Models) -> Iterator[_Hypothesis]:
    if request.click is None and request.initial_contour is None:
        yield _Hypothesis(request, models, 0, {})
        return
    mean_poses = np.zeros((len(models), 3))
    for index, model in enumerate(models):
        mean_poses[index] = from_relative_poses(model.relative_poses.mean(0), mean_poses[model.parent_index])
    depths, contours = [model.depth for model in models], request.initial_contours
    poses = np.array([compute_pose(contour) for contour in contours]).reshape(-1, 3)
    actual_depths = [len(indices) for indices in find_enclosing_indices(contours)]
    for anchor_index in (index for index, depth in enumerate(depths) if depth == 0):
        matches: dict[int, int] = {}
        if contours:
            expected_poses = to_relative_poses(mean_poses, mean_poses[anchor_index])
            actual_poses = to_relative_poses(poses, poses[0])
            matches = match_poses(expected_poses, depths, actual_poses, [0, *actual_depths[1:]])[0]
        yield _Hypothesis(request, models, anchor_index, matches)


@dataclass(eq=False)
class _Hypothesis:
    """The outline if the click or `request.initial_contour` denotes the contour `anchor_index`."""

    request: SegmentationRequest
    models: _Models
    anchor_index: int
    initial_indices: dict[int, int]
    """The index in `request.initial_contours` by contour index, for the contours that were matched."""
    results: dict[int, Result] = field(default_factory=dict)
    """By contour index. An absent contour has no entry."""
    unmodeled_results: dict[int, Result] = field(default_factory=dict)
    """The corrected contours that match no model, by their index in `request.initial_contours`."""
    missing_reason: str = ""
    steps: list[SegmentationStep] = field(default_factory=list)

    @property
    def anchor_result(self) -> Result:
        return self.results[self.anchor_index]

    @property
    def score(self) -> float:
        return sum(result.confidence for result in self.results.values() if not result.is_absent)

    def find_contours(self, allow_fallback: bool) -> None:
        """Fill `results`. Raises `SegmentationFailed` if the anchor is not found."""
        if self.request.correction_points is not None:
            self._correct_contours(self.request.correction_points)
            return
        anchor = self.models[self.anchor_index]
        assert anchor.appearance
        self.results[self.anchor_index] = self._record_steps(
            run_auto(self.request, anchor.shapes, anchor.appearance, allow_fallback=allow_fallback)
        )
        for index, model in enumerate(self.models):
            if index != self.anchor_index and (model.depth == 0 or model.parent_index in self.results):
                self._find_contour(index)

    def to_result(self) -> Result:
        """Combine the results, with the confidence and the review reason of the least certain."""
        results = [self.results[index] for index in sorted(self.results)]
        results += self.unmodeled_results.values()
        least_certain = min(results, key=lambda result: (not result.reason, result.confidence))
        min_confidence = min(result.confidence for result in results)
        return replace(
            results[0],
            confidence=min_confidence * (confidence.MISMATCH_CONFIDENCE_FACTOR if self.missing_reason else 1),
            reason=self.missing_reason or least_certain.reason,
            is_absent=self.anchor_result.is_absent,
            contour_results=tuple(results),
            revised_indices=frozenset((*self.initial_indices.values(), *self.unmodeled_results)),
        )

    def _correct_contours(self, points: FloatArray) -> None:
        """Apply each of `points` to the nearest contour. No contour is added."""
        contours = self.request.initial_contours
        nearest_indices = np.array([find_nearest_contour(contours, point)[0] for point in points])

        def correct_contour(model: SecondaryContourModel, initial_index: int) -> Result:
            assert model.appearance
            contour_points = points[nearest_indices == initial_index]
            return apply_corrections(
                self.request.view, model.appearance, contours[initial_index], contour_points
            )

        for index in sorted(self.initial_indices, key=lambda index: index != self.anchor_index):
            self.results[index] = correct_contour(self.models[index], self.initial_indices[index])
        for initial_index in sorted({*nearest_indices.tolist()} - {*self.initial_indices.values()}):
            # The main model supplies only the smoothness: its confidence does not apply to this contour.
            contour = correct_contour(self.models[0], initial_index).contour
            self.unmodeled_results[initial_index] = Result(contour, 1, "", np.ones(len(contour)))
        corrected, self.results = self.results, {self.anchor_index: self.anchor_result}
        for index in sorted(corrected.keys() - {self.anchor_index}):
            self._add_confined_result(index, corrected[index])

    def _find_contour(self, index: int) -> None:
        view, model = self.request.view, self.models[index]
        assert model.appearance
        if index in self.initial_indices:
            initial_contour = self.request.initial_contours[self.initial_indices[index]]
            means = model.appearance.deformation_model.means
            starts = multistart.initialize_near_outline(initial_contour, means)
            radii = starts.radii[:1]
        else:
            poses = self._predict_poses(index)
            radii = np.exp(poses[:, 2])
            start_radii = multistart.select_start_radii(radii)
            starts = multistart.initialize_at_positions(model.shapes, poses[:, :2], start_radii)
        predictor = BoundaryPredictor.from_contours(view, model.appearance, starts)
        detection = self._record_steps(
            search_contour(predictor, starts, SearchConstraints(radii), self.request.emit_steps)
        )
        is_optional = len(model.shapes) < len(self.models[0].shapes)
        if confidence.is_structure_clearly_absent(detection):
            if not is_optional:
                self._report_missing(index)
        elif is_optional and confidence.is_structure_absent(detection):
            self._report_missing(index)
        else:
            try:
                self._add_confined_result(index, create_result(replace(self.request, click=None), detection))
            except SegmentationFailed:
                self._report_missing(index)

    def _predict_poses(self, index: int) -> FloatArray:
        """Return the (examples, 3) poses that the examples predict for contour `index`."""
        model, anchor = self.models[index], self.models[self.anchor_index]
        if model.parent_index in self.results:
            parent_pose = compute_pose(self.results[model.parent_index].contour)
            return from_relative_poses(model.relative_poses, parent_pose)
        # The main boundary is not known, so its pose follows from the anchor's.
        inverse_poses = to_relative_poses(np.zeros(3), anchor.relative_poses)
        main_poses = from_relative_poses(inverse_poses, compute_pose(self.anchor_result.contour))
        return from_relative_poses(model.relative_poses, main_poses.mean(axis=0)) if index else main_poses

    def _add_confined_result(self, index: int, result: Result) -> None:
        """Store `result`, clipped to its parent and by the other contours of its depth."""
        model = self.models[index]
        parent = self.results.get(model.parent_index) if model.depth else None
        obstacles = [
            other.contour for key, other in self.results.items() if self.models[key].depth == model.depth
        ]
        if index not in self.initial_indices:
            obstacles += self._list_unmatched_contours(model.depth)
        contour = confine_contour(result.contour, parent.contour if parent else None, obstacles, _GAP_PIXELS)
        if contour is result.contour:
            self.results[index] = result
            return
        fraction = (
            0 if contour is None else abs(compute_signed_area(contour) / compute_signed_area(result.contour))
        )
        if contour is None or fraction < _MIN_RETAINED_FRACTION:
            self._report_missing(index)
            return
        assert result.vertex_confidence is not None
        nearest_indices = np.linalg.norm(contour[:, None] - result.contour, axis=2).argmin(axis=1)
        result = replace(result, contour=contour, vertex_confidence=result.vertex_confidence[nearest_indices])
        if fraction < _MIN_UNFLAGGED_FRACTION:
            reason = "Two contours crossed, so one was clipped. Review where they meet."
            result = replace(result, confidence=result.confidence * fraction, reason=reason)
        self.results[index] = result

    def _list_unmatched_contours(self, depth: int) -> list[Contour]:
        """Return the initial contours at `depth` that match no model, which the caller will keep."""
        contours = self.request.initial_contours
        return [
            contours[index]
            for index, enclosing_indices in enumerate(find_enclosing_indices(contours))
            if len(enclosing_indices) == depth and index not in self.initial_indices.values()
        ]

    def _report_missing(self, index: int) -> None:
        noun = "hole" if self.models[index].depth % 2 else "part"
        self.missing_reason = f"A {noun} that the examples have was not found. Verify that it is absent."

    def _record_steps[T](self, run: Generator[SegmentationStep, None, T]) -> T:
        """Exhaust `run`, and record its steps with the contours that are already finished."""
        finished_contours = tuple(result.contour for result in self.results.values())
        while True:
            try:
                step = next(run)
            except StopIteration as stop:
                return stop.value
            self.steps.append(replace(step, shape_estimate=(*step.shape_estimate, *finished_contours)))
