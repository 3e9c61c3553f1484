"""Initialization of the worm and ShRAC: the shape cluster, position and scale of the structure.

The worm's paper assumes registered shapes, and ShRAC's has a rule for lungs only. Template matching and pose
regression work for any structure.
"""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.contour_batch import ContourBatch, select_coarse_landmarks
from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import subdivide_contour
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.geometry.procrustes import compute_thickness, match_nearest_mean
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.auto import multistart
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.auto.search import SearchConstraints, merge_candidates
from wormtrail.core.segment.run import SegmentationFailed, SegmentationRequest
from wormtrail.core.segment.settings import BoundaryCost
from wormtrail.core.segment.templates.search import compute_match_contours, match_templates

# The maximum distance from the best match, in radii, for inclusion in the softmax-weighted average.
_BLEND_DISTANCE_RADII = 0.35
_BLEND_TEMPERATURE = 0.1
_WORKING_RADIUS_RANGE_PIXELS = (30.0, 120.0)
_THICKNESS_PIXELS = 10.0
# The distance within which regressed contours are merged, in radii.
_POSE_MERGE_DISTANCE_RADII = 0.15
_CLASSIFIER_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Initialization:
    contour: Contour
    """(LANDMARK_COUNT, 2) in canonical coordinates, in correspondence with the prior's shapes."""
    cluster: int
    is_approximate: bool = False
    """Whether the contour may be far from the boundary, as with a user-drawn contour."""


def initialize_with_cost(
    request: SegmentationRequest, prior: Prior
) -> tuple[Initialization, BoundaryPredictor | None]:
    """Return the initialization, and the predictor of the learned cost or None for the edge cost."""
    appearance = prior.appearance if request.boundary_cost is BoundaryCost.LEARNED else None
    if appearance is None:
        return initialize_from_request(request, prior), None
    if request.initial_contour is None:
        return _regress_pose(request, prior, appearance)
    initialization = initialize_from_request(request, prior)
    contours = ContourBatch(initialization.contour[None])
    return initialization, BoundaryPredictor.from_contours(request.view, appearance, contours)


def _regress_pose(
    request: SegmentationRequest, prior: Prior, appearance: AppearanceModel
) -> tuple[Initialization, BoundaryPredictor]:
    """Locate the structure with the pose regression cascade."""
    view, click = request.view, request.click
    expected_radii = prior.shapes.compute_expected_radii(view)
    radii = multistart.select_start_radii(expected_radii)
    if click is None:
        contours = multistart.initialize_at_example_positions(prior.shapes, view, radii)
    else:
        contours = multistart.initialize_around_click(click, appearance.start_shapes, radii)
    predictor = BoundaryPredictor.from_contours(view, appearance, contours)
    scores = np.zeros(len(contours))
    for stage in appearance.pose_model.stages:
        contours, scores = merge_candidates(
            stage.regress_contours(predictor.images, contours), scores, _POSE_MERGE_DISTANCE_RADII
        )
    if len(contours) > 1:
        scores += _CLASSIFIER_WEIGHT * predictor.compute_classifier_scores(contours)
        scores += SearchConstraints(expected_radii, click).score_contours(contours)
    best_index = scores.argmax()
    deviations = select_coarse_landmarks(prior.mean_shapes) - contours.normalized_points[best_index]
    cluster = int((deviations**2).sum(axis=(1, 2)).argmin())
    return Initialization(subdivide_contour(contours.points[best_index]), cluster), predictor


def initialize_from_request(request: SegmentationRequest, prior: Prior) -> Initialization:
    """Match `request.initial_contour` to the nearest shape cluster, or use the templates if it is None.

    Raises `SegmentationFailed` if the contour is degenerate.
    """
    if request.initial_contour is None:
        return initialize_from_templates(request.view, prior, request.click)
    if (thickness := compute_thickness(request.initial_contour)) < 0.5:
        raise SegmentationFailed(t"The initial contour is too thin: its thickness is {thickness:.2f} pixels.")
    return Initialization(
        *match_nearest_mean(request.initial_contour, prior.mean_shapes), is_approximate=True
    )


def initialize_from_templates(view: CanonicalView, prior: Prior, click: FloatArray | None) -> Initialization:
    """Return a weighted mean of the best match and its neighbors, which interpolates between the scales."""
    templates = prior.templates
    matches = match_templates(view, prior.shapes, templates, click)
    best = matches[0]
    cluster = int(templates.cluster_labels[matches[0].template_index])
    matches = [match for match in matches if templates.cluster_labels[match.template_index] == cluster]
    contours = compute_match_contours(matches, templates).reshape(len(matches), -1)
    distances = np.sqrt(2 * ((contours - contours[0]) ** 2).mean(axis=1))
    is_near = distances <= _BLEND_DISTANCE_RADII * best.radius * best.features.patch.step
    weights = is_near * np.exp([(match.score - best.score) / _BLEND_TEMPERATURE for match in matches])
    return Initialization((weights / weights.sum() @ contours).reshape(-1, 2), cluster)


def compute_working_pixel_size(prior: Prior, initialization: Initialization) -> float:
    """Return the pixel size for the worm and ShRAC, in canonical units. It is smaller for thin shapes."""
    radius = np.clip(
        _THICKNESS_PIXELS / compute_thickness(prior.mean_shapes[initialization.cluster]),
        *_WORKING_RADIUS_RANGE_PIXELS,
    )
    return float(compute_center_and_radius(initialization.contour)[1] / radius)
