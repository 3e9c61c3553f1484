"""Checking an uncertain click result against the adjacent slices, before propagation starts from it.

A click in a nearly obliterated cavity can find the outer wall, although the cavity is distinct nearby.
"""

from contextlib import suppress
from dataclasses import replace

from wormtrail.core.geometry.arrays import Point
from wormtrail.core.geometry.contour import contains_point
from wormtrail.core.geometry.editing.regions import compute_enclosed_area
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.priors.prior import Prior
from wormtrail.core.progress import ignore_progress
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.propagation.propagator import ContourPropagator
from wormtrail.core.segment.run import Result, SegmentationFailed

_SLICE_OFFSETS = (-2, -1, 1, 2)
_MAX_CONFIDENCE_LOSS = 0.1
_MAX_AREA_RATIO = 0.3
"""The ratio to the clicked result's area below which a propagated result contradicts it."""
_REASON = "The click was ambiguous, so the outline was propagated from a nearby slice."


def find_click_alternative(
    series: Series, prior: Prior, index: ImageIndex, click: Point, clicked: Outline
) -> Result | None:
    """Return a result at `index` much smaller than `clicked`, propagated from a nearby slice, or None."""
    slice_index, phase = index
    neighbors = {}
    for z in (slice_index + offset for offset in _SLICE_OFFSETS):
        if 0 <= z < series.slice_count and series.grid[z][phase]:
            with suppress(SegmentationFailed):
                neighbors[z] = segment_image(series.image(z, phase), prior, click)
    min_confidence = (clicked.confidence or 0) - _MAX_CONFIDENCE_LOSS
    for z, neighbor in sorted(neighbors.items(), key=lambda item: -item[1].confidence):
        if neighbor.confidence < min_confidence:
            break
        slice_range = range(min(z, slice_index), max(z, slice_index) + 1)
        propagator = ContourPropagator(
            series, prior, slice_range, range(phase, phase + 1), ignore_progress, detects_ends=False
        )
        result = dict(propagator.iter_results({(z, phase): neighbor.contours}))[index]
        is_smaller = compute_enclosed_area(result.contours) < _MAX_AREA_RATIO * compute_enclosed_area(
            clicked.contours
        )
        if is_smaller and contains_point(result.contour, click):
            return replace(result, reason=_REASON)
    return None
