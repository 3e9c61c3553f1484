"""Validation of the polygons that annotation files contain."""

from collections.abc import Sequence

import numpy as np
import shapely

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.geometry.contour import collect_edges, compute_signed_area
from wormtrail.core.geometry.editing.regions import clip_to_outer
from wormtrail.core.io import limits

CLIPPED_NOTE = "An outline extended beyond the image, and was clipped to it."
# A hand-drawn contour can have a few small loops. Repairing many crossings takes quadratic time and memory.
_MAX_CROSSING_COUNT = 200
_MAX_LOOP_AREA_FRACTION = 0.02
_MAX_COORDINATE = 1e6
# Maximum distance, in pixels, of a smoothed mask boundary beyond the outermost pixel center.
_BORDER_TOLERANCE_PIXELS = 1.0
_SELF_INTERSECTION_MESSAGE = (
    "A contour is self-intersecting. Its points must be in order along the boundary of one region."
)


def check_polygon(contour: Contour, *, allow_loops: bool = False) -> None:
    """Raise `WormtrailError` unless the (n, 2) `contour` has a well-defined area.

    With `allow_loops`, a self-intersecting contour is rejected only if it has too many crossings to repair.
    """
    if not 3 <= len(contour) <= limits.MAX_CONTOUR_POINTS:
        raise WormtrailError(
            t"A contour has {len(contour):,} points, but needs from 3 to {limits.MAX_CONTOUR_POINTS:,}."
        )
    if not (np.abs(contour) <= _MAX_COORDINATE).all():
        raise WormtrailError(
            t"A contour has a coordinate that is not a number within ±{_MAX_COORDINATE:,.0f}."
        )
    is_simple = shapely.is_simple(shapely.linearrings(contour))
    if not is_simple and _has_too_many_crossings(contour):
        raise WormtrailError(_SELF_INTERSECTION_MESSAGE)
    if allow_loops:
        return
    signed_area = abs(compute_signed_area(contour))
    even_odd_area = signed_area if is_simple else shapely.make_valid(shapely.Polygon(contour)).area
    if even_odd_area < 1e-6:
        raise WormtrailError("A contour encloses no area: its points lie on one line.")
    if abs(even_odd_area - signed_area) > _MAX_LOOP_AREA_FRACTION * even_odd_area:
        raise WormtrailError(_SELF_INTERSECTION_MESSAGE)


def _has_too_many_crossings(contour: Contour) -> bool:
    edges = shapely.linestrings(collect_edges([contour]))
    tree = shapely.STRtree(edges)
    # Each crossing is counted twice. Batches start small: in a shuffled list, most edges intersect.
    crossing_count, start, batch_size = 0, 0, 1
    while start < len(edges) and crossing_count <= 2 * _MAX_CROSSING_COUNT:
        crossing_count += tree.query(edges[start : start + batch_size], "crosses").shape[1]
        start, batch_size = start + batch_size, min(2 * batch_size, 32)
    return crossing_count > 2 * _MAX_CROSSING_COUNT


def exceeds_image(contours: Sequence[Contour], shape: tuple[int, int]) -> bool:
    """Return whether a vertex of `contours` lies clearly outside an image of `shape` (rows, columns)."""
    points = np.concatenate(contours)
    max_point = np.array(shape[::-1]) - 1 + _BORDER_TOLERANCE_PIXELS
    return bool(points.min() < -_BORDER_TOLERANCE_PIXELS or (points.max(axis=0) > max_point).any())


def clip_to_image(contours: Sequence[Contour], shape: tuple[int, int]) -> tuple[Contour, ...]:
    """Return the part of `contours` on an image of `shape`. Raise `WormtrailError` if there is none."""
    rows, columns = shape
    border = np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)]) - 0.5
    if not (clipped_contours := clip_to_outer(contours, [border])):
        raise WormtrailError(t"An outline lies outside the image of {columns} x {rows} pixels.")
    return clipped_contours
