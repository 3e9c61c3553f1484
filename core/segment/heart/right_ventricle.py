"""The right ventricle's position: adjacent to the left ventricle, and disjoint from it."""

from contextlib import suppress
from dataclasses import replace

from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.geometry.contour import compute_centroid
from wormtrail.core.geometry.editing.regions import (
    compute_enclosed_area,
    compute_intersection_area,
    get_largest_contour,
    subtract_outline,
)
from wormtrail.core.geometry.overlap import compute_boundary_distances
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.heart import polar
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.run import Result, SegmentationFailed

_CLICK_RADIUS_RATIO = 1.35
"""The distance of the trial clicks from the left ventricle's center, in epicardial radii."""
_CLICK_RAY_STRIDE = 6
_MAX_GAP_RADII = 0.25
"""The maximum distance between the ventricles, in epicardial radii."""
_MAX_OVERLAP_FRACTION = 0.5
_MAX_UNFLAGGED_OVERLAP_FRACTION = 0.15


def locate_right_ventricle(image: Image, prior: Prior, epicardium: Contour) -> Result | None:
    """Return the most confident result of clicks around `epicardium` that adjoins it, or None."""
    center = compute_centroid(epicardium)
    clicks = polar.from_radii(_CLICK_RADIUS_RATIO * polar.to_radii(epicardium, center), center)
    results = []
    for x, y in clicks[::_CLICK_RAY_STRIDE].tolist():
        if image.contains_point((x, y)):
            with suppress(SegmentationFailed):
                results.append(segment_image(image, prior, (x, y)))
    adjacent_results = [
        result
        for result in results
        if not result.is_absent
        and _is_adjacent(result.contour, epicardium)
        and _compute_overlap_fraction(result.contour, epicardium) < _MAX_OVERLAP_FRACTION
    ]
    return max(adjacent_results, key=lambda result: result.confidence, default=None)


def separate_right_ventricle(outline: Outline, epicardium: Contour) -> Outline | None:
    """Return the part of `outline` outside `epicardium`, or None if most of it is inside."""
    contour = get_largest_contour(outline.contours)
    overlap_fraction = _compute_overlap_fraction(contour, epicardium)
    if overlap_fraction > _MAX_OVERLAP_FRACTION:
        return None
    reason = ""
    if overlap_fraction > 0:
        remainder = get_largest_contour(subtract_outline([contour], [epicardium]))
        outline = replace(outline, contours=(remainder,), vertex_confidence=(), is_voxel_based=False)
        if overlap_fraction > _MAX_UNFLAGGED_OVERLAP_FRACTION:
            reason = "The outline was reshaped, because it overlapped the left ventricle."
    elif not _is_adjacent(contour, epicardium):
        reason = "The outline does not adjoin the left ventricle."
    return replace(outline, status=ReviewStatus.NEEDS_REVIEW, reason=reason) if reason else outline


def _compute_overlap_fraction(contour: Contour, epicardium: Contour) -> float:
    return compute_intersection_area([contour], [epicardium]) / max(compute_enclosed_area([contour]), 1e-6)


def _is_adjacent(contour: Contour, epicardium: Contour) -> bool:
    radius = polar.to_radii(epicardium, compute_centroid(epicardium)).mean()
    return bool(compute_boundary_distances([contour], [epicardium]).min() <= _MAX_GAP_RADII * radius)
