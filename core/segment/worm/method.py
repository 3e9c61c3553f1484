"""The worm method: initialization, tracing and postprocessing."""

from collections.abc import Generator

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, IntArray
from wormtrail.core.geometry.correspondence import match_landmarks
from wormtrail.core.geometry.distance_maps import find_innermost_point
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.initialization import initialize_from_request, initialize_with_cost
from wormtrail.core.segment.postprocessing import apply_margins, clip_to_view, estimate_confidence
from wormtrail.core.segment.run import (
    Result,
    SearchContext,
    SegmentationRequest,
    SegmentationRun,
    SegmentationStep,
)
from wormtrail.core.segment.worm.graph import WeightedGraph
from wormtrail.core.segment.worm.guided import GuidedTracer
from wormtrail.core.segment.worm.region_guided import find_region_candidates, trace_candidates
from wormtrail.core.segment.worm.settings import WormSettings
from wormtrail.core.segment.worm.tracing import Worm
from wormtrail.core.segment.worm.unguided import compute_loop_saliency, trace_without_prior

# The confidence below which a result without a prior is marked for review.
_UNGUIDED_REVIEW_THRESHOLD = 0.7
# The default alpha with the learned cost. Below 1, a certain boundary outweighs the shape estimate.
_LEARNED_COST_ALPHA = 0.2
# In steps. The learned boundary is less noisy than edges.
_LEARNED_COST_SMOOTHING_SIGMA = 1.0


def run_worm(request: SegmentationRequest, settings: WormSettings) -> SegmentationRun:
    """Trace the boundary around the click. With a prior or an initial contour, the click is optional."""
    has_start = request.click is not None or request.initial_contour is not None
    has_labeled_points = len(request.inside_points) or len(request.outside_points)
    uses_regions = request.prior is None and has_start and (settings.alpha != 0 or has_labeled_points)
    if uses_regions and (candidates := find_region_candidates(request)):
        return (yield from trace_candidates(request, candidates, settings))
    worm: Worm[WeightedGraph]
    if request.prior is None or settings.alpha == 0:
        worm, result = yield from _segment_without_prior(request, settings)
    else:
        worm, result = yield from _segment_with_prior(request, request.prior, settings)
    if request.emit_steps:
        trail = worm.graph.patch.to_canonical(worm.loop)
        yield SegmentationStep(
            "Closed contour, with the lead-in removed", trail, shape_estimate=(result.contour,)
        )
    return result


def _segment_without_prior(
    request: SegmentationRequest, settings: WormSettings
) -> Generator[SegmentationStep, None, tuple[Worm, Result]]:
    if request.click is not None:
        interior_point = request.click
    elif request.initial_contour is not None:
        interior_point = find_innermost_point(request.initial_contour)
    elif request.prior is not None:
        interior_point = find_innermost_point(initialize_from_request(request, request.prior).contour)
    else:
        raise WormtrailError("Without a prior, the worm needs a click inside the structure.")
    worm = yield from trace_without_prior(request.view, interior_point, settings, request.emit_steps)
    contour, edge_support = worm.extract_contour()
    confidence = float(np.clip(compute_loop_saliency(worm, interior_point), 0, 1) * edge_support.mean())
    reason = "No prior: verify the contour." if confidence < _UNGUIDED_REVIEW_THRESHOLD else ""
    return worm, Result(clip_to_view(request.view, contour), confidence, reason, edge_support)


def _segment_with_prior(
    request: SegmentationRequest, prior: Prior, settings: WormSettings
) -> Generator[SegmentationStep, None, tuple[Worm[WeightedGraph], Result]]:
    view = request.view
    initialization, predictor = initialize_with_cost(request, prior)
    default_alpha = _LEARNED_COST_ALPHA if predictor else prior.worm.alpha
    alpha = default_alpha if settings.alpha is None else settings.alpha
    tracer = GuidedTracer(view, prior, predictor, settings, request.emit_steps)
    if initialization.is_approximate:
        initialization = yield from tracer.approach_boundary(initialization, alpha)
    interior_point = find_innermost_point(initialization.contour) if request.click is None else request.click
    worm = yield from tracer.trace_loop(initialization, interior_point, alpha)
    if predictor:
        contour, edge_support = worm.extract_contour(_LEARNED_COST_SMOOTHING_SIGMA)
        # The learned boundary is already in correspondence, which is faster than `match_landmarks`.
        boundary = worm.graph.locate_boundary(initialization.contour)
        landmarks = contour[_find_nearest_indices(boundary.points, contour)]
    else:
        contour, edge_support = worm.extract_contour()
        landmarks = match_landmarks(contour, prior.mean_shapes[initialization.cluster])
        margins = prior.worm.margins[initialization.cluster]
        # The trail's vertices are not landmarks, so each uses the margin of the nearest landmark.
        contour = apply_margins(contour, margins[_find_nearest_indices(contour, landmarks)])
        landmarks = apply_margins(landmarks, margins)
    confidence, reason = estimate_confidence(view, prior, landmarks, initialization.cluster, request.click)
    context = SearchContext(predictor, landmarks)
    return worm, Result(clip_to_view(view, contour), confidence, reason, edge_support, context=context)


def _find_nearest_indices(points: Contour, targets: Contour) -> IntArray:
    """Return the index of the nearest of `targets` for each of `points`."""
    return ((targets**2).sum(axis=1) - 2 * points @ targets.T).argmin(axis=1)
