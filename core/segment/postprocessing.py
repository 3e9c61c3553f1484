"""Postprocessing for the worm and ShRAC: margin correction and confidence estimation."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_normals, contains_point
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.templates.features import sample_contour_profile

_LOGISTIC_MIDPOINT = 0.82
_LOGISTIC_SLOPE = 10.0


def apply_margins(contour: Contour, margins: FloatArray) -> Contour:
    """Move each vertex of the (n, 2) `contour` outward by its entry of (n,) `margins`, in radii."""
    return contour + compute_normals(contour) * (margins * compute_center_and_radius(contour)[1])[:, None]


def clip_to_view(view: CanonicalView, contour: Contour) -> Contour:
    return contour.clip(0, view.size)


def estimate_confidence(
    view: CanonicalView, prior: Prior, contour: Contour, cluster: int, click: FloatArray | None
) -> tuple[float, str]:
    """Return a score from 0 to 1 and a review reason, or "", for a `contour` of canonical landmarks.

    Both are neutral if `prior` has an appearance model, because `assess_result` then replaces them.
    """
    if prior.appearance:
        return 1.0, ""
    relative_score = _compute_relative_score(view, prior, contour, cluster)
    confidence = float(1 / (1 + np.exp(-_LOGISTIC_SLOPE * (relative_score - _LOGISTIC_MIDPOINT))))
    if click is not None and not contains_point(contour, click):
        return confidence / 2, "The contour does not enclose the click."
    return confidence, "The boundary appearance differs from the examples." if confidence < 0.5 else ""


def _compute_relative_score(view: CanonicalView, prior: Prior, contour: Contour, cluster: int) -> float:
    """Return the template score on `contour` divided by the reference score on the examples."""
    templates = prior.templates
    index = int(np.argmax(templates.cluster_labels == cluster))
    profile = sample_contour_profile(view, contour, templates.radius)
    score = (profile * templates.weights[index]).sum() + templates.biases[index]
    return float(score / max(templates.reference_scores[index], 0.5))
