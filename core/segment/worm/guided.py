"""The worm with a prior: it is attracted to a shape estimate that is refitted as the trail grows."""

from collections.abc import Generator
from functools import partial

import numpy as np

from wormtrail.core.appearance.contour_batch import select_coarse_landmarks
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.contour import (
    compute_normals,
    compute_perimeter,
    compute_signed_area,
    subdivide_contour,
)
from wormtrail.core.geometry.correspondence import compute_center_and_radius, match_landmarks
from wormtrail.core.geometry.distance_maps import find_innermost_point
from wormtrail.core.model.canonical_view import CanonicalView, ImagePatch
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.initialization import Initialization, compute_working_pixel_size
from wormtrail.core.segment.run import SegmentationFailed, SegmentationStep
from wormtrail.core.segment.worm.boundary_graph import AdaptiveBoundaryGraph, BoundaryGraph, BoundaryLocator
from wormtrail.core.segment.worm.forces import update_cost_map
from wormtrail.core.segment.worm.graph import MAX_EDGE_DISTANCE, EdgeGraph, WeightedGraph
from wormtrail.core.segment.worm.locators import EdgeLocator, blend_with_boundary, predict_boundary
from wormtrail.core.segment.worm.settings import BODY_LENGTH_RANGE, WormSettings
from wormtrail.core.segment.worm.shape_estimate import ShapeEstimate
from wormtrail.core.segment.worm.tracing import Worm, WormState, advance_worm, quantize_heading

# Canny's high threshold, in mean gradients. It is low because the prior filters out most edges.
_CANNY_THRESHOLD = 0.7
# The radius of the band around the initial contour in which Canny edges are kept.
_BAND_PIXELS = 5.0
# The number of refits to the edges, or to the coarse network's boundary, before the worm starts.
_EDGE_REFIT_COUNT = 5
_LEARNED_REFIT_COUNT = 2
# The grid step for the learned cost, in working pixels. Its boundary is subpixel, so the grid can be coarser.
_LEARNED_GRID_FACTOR = 1.5
_STEPS_PER_REFIT = 24
_MAX_LAP_COUNT = 3
# A loop's maximum distance from the click in pixels, and its minimum area relative to the estimate.
_CLICK_TOLERANCE_PIXELS = 2.0
_MIN_AREA_FRACTION = 0.6
# The factor on alpha in each attempt.
_ALPHA_FACTORS = (1, 2, 6)
_COARSE_LAP_COUNT = 2
# The extent of the graph beyond an approximate contour, in radii.
_COARSE_BORDER_RADII = 1.0
# The weight of the shape term of eq. 16, relative to the image energy, in selecting a shape cluster.
_CLUSTER_SHAPE_WEIGHT = 0.005


class GuidedTracer:
    """Runs the worm on one image, with the learned cost of `predictor` or, if it is None, with the edges.

    All points are in canonical coordinates.
    """

    def __init__(
        self,
        view: CanonicalView,
        prior: Prior,
        predictor: BoundaryPredictor | None,
        settings: WormSettings,
        emit_steps: bool = False,
    ) -> None:
        self._view = view
        self._prior = prior
        self._predictor = predictor
        self._settings = settings
        self._emit_steps = emit_steps

    def approach_boundary(
        self, initialization: Initialization, alpha: float
    ) -> Generator[SegmentationStep, None, Initialization]:
        """Return the shape estimate after coarse laps from the approximate contour of `initialization`.

        Every shape cluster is tried, and only the steps of the best are yielded.
        """
        attempts = [
            self._run_coarse_laps(
                Initialization(match_landmarks(initialization.contour, mean), cluster, is_approximate=True),
                alpha,
            )
            for cluster, mean in enumerate(self._prior.mean_shapes)
        ]
        _, result, steps = min(attempts, key=lambda attempt: attempt[0])
        yield from steps
        return result

    def build_graph(self, initialization: Initialization) -> tuple[WeightedGraph, ShapeEstimate]:
        """Return the weighted graph around `initialization`, and the shape estimate before the first step."""
        step = compute_working_pixel_size(self._prior, initialization)
        estimate = self._create_estimate(initialization, step)
        if predictor := self._predictor:
            landmarks = select_coarse_landmarks(initialization.contour)
            for _ in range(_LEARNED_REFIT_COUNT):
                boundary = predict_boundary(predictor, predictor.appearance.coarse_stage, landmarks)
                estimate.refit(boundary)
                landmarks = blend_with_boundary(estimate.contour, boundary, step)
            landmarks = subdivide_contour(landmarks)
            boundary = predict_boundary(predictor, predictor.appearance.fine_stage, landmarks)
            border = _BAND_PIXELS + self._settings.body_length
            return BoundaryGraph(boundary, _LEARNED_GRID_FACTOR * step, border), estimate
        patch = self._extract_patch(
            initialization, step, _BAND_PIXELS + MAX_EDGE_DISTANCE + BODY_LENGTH_RANGE[1]
        )
        graph = EdgeGraph.from_expected_contour(
            patch,
            _CANNY_THRESHOLD,
            patch.from_canonical(initialization.contour),
            self._prior.edge_signs[initialization.cluster],
            _BAND_PIXELS,
        )
        for _ in range(_EDGE_REFIT_COUNT):
            estimate.refit(graph.locate_boundary(estimate.contour))
        return graph, estimate

    def trace_loop(
        self, initialization: Initialization, interior_point: FloatArray, alpha: float
    ) -> Generator[SegmentationStep, None, Worm[WeightedGraph]]:
        """Trace one loop from `interior_point`, and return the closed worm.

        `alpha` weights the shape force of eq. 8, and is increased after each failed attempt. Raises
        `SegmentationFailed` if all attempts fail.
        """
        for alpha_factor in _ALPHA_FACTORS:
            graph, estimate = self.build_graph(initialization)
            caption = "Tracing the boundary" if alpha_factor == 1 else "Retrying with a stronger shape prior"
            worm = yield from self._run_lap(graph, estimate, interior_point, alpha * alpha_factor, caption)
            failure_reason = worm.get_failure_reason(
                graph.patch.from_canonical(interior_point),
                _MIN_AREA_FRACTION * compute_signed_area(estimate.contour) / graph.patch.step**2,
                _CLICK_TOLERANCE_PIXELS,
            )
            if not failure_reason:
                return worm
        raise SegmentationFailed(t"The worm could not close a contour: {failure_reason}.")

    def _run_coarse_laps(
        self, initialization: Initialization, alpha: float
    ) -> tuple[float, Initialization, list[SegmentationStep]]:
        """Return the energy and the landmarks of the final shape estimate, and the worm's steps."""
        step = compute_working_pixel_size(self._prior, initialization)
        radius = float(compute_center_and_radius(initialization.contour)[1])
        border = _COARSE_BORDER_RADII * radius / step + self._settings.body_length
        locator: BoundaryLocator
        if predictor := self._predictor:
            locator = partial(predict_boundary, predictor, predictor.appearance.coarse_stage)
        else:
            signs = self._prior.edge_signs[initialization.cluster]
            locator = EdgeLocator(self._extract_patch(initialization, step, border), signs)
        estimate = self._create_estimate(initialization, step)
        graph = AdaptiveBoundaryGraph(locator, estimate.contour, step, border)
        steps: list[SegmentationStep] = []
        for lap in range(_COARSE_LAP_COUNT):
            caption = f"Moving the shape estimate, lap {lap + 1} of {_COARSE_LAP_COUNT}"
            steps += self._run_lap(graph, estimate, find_innermost_point(estimate.contour), alpha, caption)
        energy = locator(estimate.contour).energy + _CLUSTER_SHAPE_WEIGHT * estimate.shape_energy
        return energy, Initialization(subdivide_contour(estimate.contour), initialization.cluster), steps

    def _run_lap(
        self, graph: WeightedGraph, estimate: ShapeEstimate, start: FloatArray, alpha: float, caption: str
    ) -> Generator[SegmentationStep, None, Worm[WeightedGraph]]:
        """Run a worm from `start` until it stops, and refit `estimate` every `_STEPS_PER_REFIT` steps."""
        patch, settings = graph.patch, self._settings
        contour, head = patch.from_canonical(estimate.contour), patch.from_canonical(start)
        vertex_index = int(np.hypot(*(contour - head).T).argmin())
        heading = quantize_heading(compute_normals(contour)[vertex_index])
        cost_map = np.zeros((*graph.distance_map.shape, 4), np.float32)
        max_steps = int(_MAX_LAP_COUNT * compute_perimeter(contour))
        worm = Worm(graph, cost_map, head, heading, settings.body_length, max_steps)
        trail = worm.trail
        while True:
            vertex_index = update_cost_map(
                cost_map,
                graph.distance_map,
                contour,
                vertex_index,
                trail[-1],
                _STEPS_PER_REFIT + settings.body_length,
                float(alpha),
                (float(settings.stiffness_on_edges), float(settings.stiffness_in_gaps)),
            )
            yield from advance_worm(worm, _STEPS_PER_REFIT, caption, (contour,) if self._emit_steps else None)
            if worm.state is not WormState.RUNNING:
                return worm
            trail = worm.trail
            estimate.refit(graph.locate_boundary(estimate.contour), patch.to_canonical(trail))
            contour = patch.from_canonical(estimate.contour)

    def _create_estimate(self, initialization: Initialization, step: float) -> ShapeEstimate:
        model = self._prior.implicit_models[initialization.cluster]
        return ShapeEstimate(model, initialization, step, self._settings)

    def _extract_patch(self, initialization: Initialization, step: float, border: float) -> ImagePatch:
        """Extract the bounding box of `initialization` with a `border` of working pixels."""
        contour = initialization.contour
        return self._view.extract_patch(
            contour.min(axis=0) - border * step, contour.max(axis=0) + border * step, step
        )
