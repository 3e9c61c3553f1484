"""The ShRAC method: initialization, search and postprocessing."""

from dataclasses import replace

import numpy as np
import shapely

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import compute_signed_area, subdivide_contour
from wormtrail.core.geometry.correspondence import compute_center_and_radius, match_landmarks
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.initialization import Initialization, initialize_with_cost
from wormtrail.core.segment.postprocessing import apply_margins, clip_to_view, estimate_confidence
from wormtrail.core.segment.run import (
    Result,
    SearchContext,
    SegmentationFailed,
    SegmentationRequest,
    SegmentationRun,
    SegmentationStep,
)
from wormtrail.core.segment.settings import BoundaryCost
from wormtrail.core.segment.shrac.costs import EdgeCost, LearnedCost
from wormtrail.core.segment.shrac.search import ShracCandidate, ShracSearch
from wormtrail.core.segment.shrac.settings import Polarity, ShracSettings, StartShape
from wormtrail.core.segment.shrac.valleys import find_lung_ellipse

# The maximum coordinate difference between duplicate candidates, in working pixels.
_DUPLICATE_TOLERANCE_PIXELS = 1.5


def run_shrac(request: SegmentationRequest, settings: ShracSettings) -> SegmentationRun:
    """Segment from the user's contour, or from `settings.start_shape` at the click or the examples' position.

    Raises `WormtrailError` without a prior, and `SegmentationFailed` if the contour collapses or no lung
    centerline is found.
    """
    prior, view = request.prior, request.view
    if prior is None:
        raise WormtrailError("ShRAC needs a prior. Outline a few examples and build one, or use the worm.")
    if settings.polarity is not Polarity.LEARNED:
        request = replace(request, boundary_cost=BoundaryCost.EDGES)
    if request.initial_contour is None and settings.start_shape is StartShape.LUNG_CENTERLINE:
        # Without a click, the first example selects the side.
        position = prior.shapes.centers[0] * view.size if request.click is None else request.click
        request = replace(request, initial_contour=find_lung_ellipse(view, position))
    initialization, predictor = initialize_with_cost(request, prior)
    if request.initial_contour is None and settings.start_shape is StartShape.BOUNDING_POLYGON:
        initialization = _create_bounding_polygon(prior, initialization)
    if request.emit_steps:
        yield SegmentationStep("Initial contour", shape_estimate=(initialization.contour,))
    if predictor:
        cost: EdgeCost | LearnedCost = LearnedCost(predictor, prior, initialization, settings)
    else:
        cost = EdgeCost(view, prior, initialization, settings)
    search = ShracSearch(cost, prior, settings, request.click)
    candidates_by_scale = yield from search.run(initialization, request.emit_steps)
    candidates = _filter_distinct_candidates(
        [candidate for scale_candidates in reversed(candidates_by_scale) for candidate in scale_candidates]
    )
    if not candidates or candidates[0] is not candidates_by_scale[-1][0]:
        raise SegmentationFailed(
            "The ShRAC contour collapsed. Draw the initial contour closer to the structure."
        )
    candidates = candidates[: settings.candidates + 1]
    contours = cost.patch.to_canonical(
        subdivide_contour(np.array([candidate.points for candidate in candidates]))
    )
    if not predictor:
        contours = np.array(
            [
                apply_margins(contour, prior.shrac.margins[candidate.cluster])
                for contour, candidate in zip(contours, candidates, strict=True)
            ]
        )
    best, *others = contours
    confidence, reason = estimate_confidence(view, prior, best, candidates[0].cluster, request.click)
    alternatives = tuple(clip_to_view(view, other) for other in others)
    context = SearchContext(predictor, best)
    return Result(clip_to_view(view, best), confidence, reason, alternatives=alternatives, context=context)


def _create_bounding_polygon(prior: Prior, initialization: Initialization) -> Initialization:
    """Return the convex hull of the cluster's examples in the pose of `initialization` (section 4.3)."""
    points = prior.shapes.points[prior.shapes.cluster_labels == initialization.cluster].reshape(-1, 2)
    center, radius = compute_center_and_radius(initialization.contour)
    hull = shapely.get_coordinates(shapely.multipoints(points).convex_hull)[:-1]
    return Initialization(
        match_landmarks(hull, prior.mean_shapes[initialization.cluster]) * radius + center,
        initialization.cluster,
        is_approximate=True,
    )


def _filter_distinct_candidates(candidates: list[ShracCandidate]) -> list[ShracCandidate]:
    distinct: list[ShracCandidate] = []
    for candidate in candidates:
        is_distinct = all(
            np.abs(candidate.points - other.points).max() > _DUPLICATE_TOLERANCE_PIXELS for other in distinct
        )
        if is_distinct and compute_signed_area(candidate.points) > 1:
            distinct.append(candidate)
    return distinct
