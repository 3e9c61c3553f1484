"""The scale of `confidence`, an estimate of the Jaccard index with the truth, and its wording."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from wormtrail.core.model.outline import Outline
from wormtrail.core.model.segmentation import VolumeSegmentation

CONFIDENCE_EXPLANATION = (
    "The expected overlap (Jaccard index) with the outline that the examples' author would draw. About 8 in "
    "10 results fall in the range, which is wider with few examples. Without a prior there is no estimate."
)
NEXT_EXAMPLE_HINT = "Outline or correct this case next: the prior has the most to learn from it."
_INTERVAL_Z_SCORE = 1.2816
"""The half-width of a central 80% interval, in standard deviations."""


@dataclass(frozen=True, order=True)
class OverlapEstimate:
    """A median Jaccard index and its 80% prediction interval. Estimates are ordered by `expected`."""

    expected: float
    lower: float
    upper: float

    @classmethod
    def from_confidence(cls, confidence: float, spread: float) -> OverlapEstimate:
        """Create the estimate whose log-odds are normal with the standard deviation `spread`."""
        factor = math.exp(_INTERVAL_Z_SCORE * spread)
        lower = confidence / (confidence + (1 - confidence) * factor)
        upper = confidence / (confidence + (1 - confidence) / factor)
        return cls(confidence, lower, upper)


def get_overlap_estimate(outline: Outline | VolumeSegmentation) -> OverlapEstimate | None:
    """Return the estimate for `outline`, or None if its confidence is uncalibrated or predates an edit."""
    confidence, spread = outline.confidence, outline.origin.confidence_spread
    if confidence is None or spread is None or not (0 <= confidence <= 1 and 0 <= spread <= 10):
        return None
    # Refining an outline estimates both confidences again, whereas a manual edit clears `vertex_confidence`.
    if outline.edited and not (isinstance(outline, Outline) and outline.vertex_confidence):
        return None
    return OverlapEstimate.from_confidence(confidence, spread)


def find_lowest_estimate(outlines: Iterable[Outline | VolumeSegmentation]) -> OverlapEstimate | None:
    """Return the lowest estimate of `outlines`, or None if none has one."""
    return min(filter(None, map(get_overlap_estimate, outlines)), default=None)


def select_next_example[Key](estimates: Mapping[Key, OverlapEstimate | None]) -> Key | None:
    """Return the key of the lowest of `estimates` (uncertainty sampling), or None if all are None."""
    candidates = {key: estimate for key, estimate in estimates.items() if estimate}
    return min(candidates, key=candidates.__getitem__, default=None)


def format_confidence(estimate: OverlapEstimate | None, *, compact: bool = False) -> str:
    """Return text such as "Expected overlap 82-95%", or only the interval if `compact`."""
    if estimate is None:
        return "" if compact else "No overlap estimate"
    # The bounds are rounded outward, but the text never promises a perfect outline.
    lower, upper = min(math.floor(100 * estimate.lower), 98), min(math.ceil(100 * estimate.upper), 99)
    interval = f"{lower}\N{EN DASH}{upper}%"
    return interval if compact else f"Expected overlap {interval}"
