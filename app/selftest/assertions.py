"""Assertions that fail a check by raising `WormtrailError`."""

from collections.abc import Sequence

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.messages import MessageSource


def require_condition(condition: object, message: MessageSource) -> None:
    if not condition:
        raise WormtrailError(message)


def require_overlap(
    label: str, contours: Sequence[Contour], ground_truth: Sequence[Contour], min_jaccard: float
) -> str:
    """Require a Jaccard index of at least `min_jaccard`. Return `label` followed by the measured index."""
    jaccard = compute_contour_jaccard(contours, ground_truth)
    require_condition(
        jaccard >= min_jaccard,
        t"{label}: the Jaccard index is {jaccard:.2f}, below the minimum of {min_jaccard}.",
    )
    return f"{label} {jaccard:.2f}"
