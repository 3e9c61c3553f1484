"""Boolean operations on outlines. No result self-intersects, so its area is well defined."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_signed_area, contains_point, orient_clockwise

type Contours = tuple[Contour, ...]
type _Region = Any

# Minimum area of a self-intersection loop, relative to the contour's. Smaller loops are drawing errors.
_MIN_LOOP_AREA_FRACTION = 0.03
_MIN_CONTOUR_AREA = 1e-6
# A hole may protrude slightly from its outer contour, and a duplicate may differ by rounding.
_MIN_NESTED_FRACTION = 0.99


def is_point_inside(contours: Sequence[Contour], point: FloatArray) -> bool:
    """Return whether `point` is inside the outline `contours`, by the even-odd rule."""
    return sum(contains_point(contour, point) for contour in contours) % 2 == 1


def get_largest_contour(contours: Sequence[Contour]) -> Contour:
    return max(contours, key=lambda contour: abs(compute_signed_area(contour)))


def compute_enclosed_area(contours: Sequence[Contour]) -> float:
    return float(_to_region(contours).area)


def compute_intersection_area(first: Sequence[Contour], second: Sequence[Contour]) -> float:
    return float((_to_region(first) & _to_region(second)).area)


def compute_area_outside(inner: Sequence[Contour], outer: Sequence[Contour]) -> float:
    """Return the area of `inner` outside `outer`. Holes of `outer` count as inside, like a wall's cavity."""
    return float((_to_region(inner) - _to_filled_region(outer)).area)


def clip_to_outer(inner: Sequence[Contour], outer: Sequence[Contour]) -> Contours:
    """Return the intersection of `inner` and `outer`. Holes of `outer` count as inside."""
    return _to_contours(_to_region(inner) & _to_filled_region(outer))


def expand_to_enclose(inner: Sequence[Contour], outer: Sequence[Contour]) -> Contours:
    """Return `outer` extended to contain `inner`. Holes of `outer` count as inside, and are preserved."""
    return _to_contours(_to_region(outer) | (_to_region(inner) - _to_filled_region(outer)))


def confine_contour(
    contour: Contour, container: Contour | None, obstacles: Sequence[Contour], gap: float
) -> Contour | None:
    """Return the largest component of `contour` inside `container` and outside `obstacles`, or None.

    If nothing needs clipping, `contour` itself is returned. Otherwise the clearance is `gap`.
    """
    region, obstacle_region = _to_region([contour]), _to_filled_region(obstacles)
    container_region = None if container is None else _to_region([container])
    is_contained = container_region is None or container_region.contains_properly(region)
    if is_contained and not region.intersects(obstacle_region):
        return contour
    if container_region is not None:
        region &= container_region.buffer(-gap)
    pieces = _to_contours(region - obstacle_region.buffer(gap))
    # A component that surrounds an obstacle cannot be one contour.
    return pieces[0] if pieces and not _to_region(pieces[:1]).intersects(obstacle_region) else None


def remove_self_intersections(contours: Sequence[Contour]) -> Contours:
    """Return the boundaries of the area that `contours` enclose, without degenerate contours.

    If no contour intersects itself or another, the input arrays themselves are returned.
    """
    rings = tuple(contour for contour in contours if len(contour) > 2)
    if not rings or shapely.is_simple(
        shapely.multilinestrings([shapely.linearrings(ring) for ring in rings])
    ):
        return tuple(ring for ring in rings if abs(compute_signed_area(ring)) > _MIN_CONTOUR_AREA)
    return _to_contours(_to_region(rings))


def add_region(contours: Sequence[Contour], added: Contour) -> Contours:
    """Return the union of `contours` and `added`, which becomes an island if it is disjoint."""
    return _to_contours(_to_region(contours) | _to_region([added]))


def subtract_region(contours: Sequence[Contour], removed: Contour) -> Contours:
    """Return `contours` minus `removed`, which becomes a hole if it is entirely inside."""
    return _to_contours(_to_region(contours) - _to_region([removed]))


def unite_outlines(outlines: Sequence[Sequence[Contour]]) -> Contours:
    """Return the union of `outlines`, each filled by the even-odd rule. A single one is unchanged."""
    if len(outlines) == 1:
        return tuple(outlines[0])
    return _to_contours(shapely.union_all([_to_region(outline) for outline in outlines]))


def subtract_outline(contours: Sequence[Contour], removed: Sequence[Contour]) -> Contours:
    return _to_contours(_to_region(contours) - _to_region(removed))


def resolve_overlaps(outlines: Sequence[Sequence[Contour]]) -> Contours:
    """Combine `outlines` into holes and islands where nested, and into their union where crossing or equal.

    If none cross or are equal, the input arrays themselves are returned.
    """
    contours = tuple(contour for outline in outlines for contour in outline)
    if len(outlines) < 2 or shapely.is_simple(
        shapely.multilinestrings(list(map(shapely.linearrings, contours)))
    ):
        return contours
    regions = sorted((_to_region(outline) for outline in outlines), key=lambda region: -region.area)
    regions = [region for region in regions if region.area]
    tree, depths, has_overlap = shapely.STRtree(regions), [0] * len(regions), False
    for index, region in enumerate(regions):
        for other_index in tree.query(region):
            other = regions[other_index]
            shared_area = (region & other).area if other_index < index else 0
            if (
                shared_area >= _MIN_NESTED_FRACTION * region.area
                and shared_area < _MIN_NESTED_FRACTION * other.area
            ):
                depths[index] = max(depths[index], depths[other_index] + 1)
            elif shared_area > _MIN_CONTOUR_AREA:
                has_overlap = True
    if not has_overlap:
        return contours
    result = shapely.Polygon()
    for depth in range(max(depths) + 1):
        layer = shapely.union_all([region for region, d in zip(regions, depths, strict=True) if d == depth])
        result = result - layer if depth % 2 else result | layer
    return _to_contours(result)


def get_disjoint_components(contours: Sequence[Contour], other: Contour) -> Contours:
    """Return the connected components of `contours`, with their holes, that do not intersect `other`."""
    other_region = _to_region([other])
    return _to_contours(
        shapely.MultiPolygon(
            [
                polygon
                for polygon in _get_polygons(_to_region(contours))
                if not polygon.intersects(other_region)
            ]
        )
    )


def remove_component_at(contours: Sequence[Contour], point: FloatArray) -> Contours:
    """Remove the innermost hole or island that contains `point`, and all contours inside it.

    The largest contour is never removed.
    """
    sorted_by_area = sorted(contours, key=lambda contour: abs(compute_signed_area(contour)))
    target = next((contour for contour in sorted_by_area[:-1] if contains_point(contour, point)), None)
    if target is None:
        return tuple(contours)
    return tuple(
        contour for contour in contours if contour is not target and not contains_point(target, contour[0])
    )


def push_boundary(contours: Sequence[Contour], path: FloatArray, radius: float, *, outward: bool) -> Contours:
    """Sweep a disk of `radius` along the (n, 2) `path`. Add its area if `outward`, or else subtract it."""
    region, swept_region = (
        _to_region(contours),
        shapely.buffer(shapely.linestrings(path), radius, quad_segs=12),
    )
    # Ignore negligible changes, or repeated strokes over the same path would accumulate vertices.
    if (swept_region - region if outward else swept_region & region).area < 1e-3 * radius**2:
        return tuple(contours)
    result = _to_contours(region | swept_region if outward else region - swept_region)
    # Remove the small islands and holes that the disk creates. Those elsewhere are intentional.
    neighborhood = shapely.buffer(swept_region, 0.01 * radius)
    is_fragment = [
        abs(compute_signed_area(contour)) < radius**2
        and neighborhood.intersects(shapely.linearrings(contour))
        for contour in result
    ]
    return tuple(contour for index, contour in enumerate(result) if index == 0 or not is_fragment[index])


def _to_region(contours: Sequence[Contour]) -> _Region:
    # Divide and conquer, because adding many islands one at a time takes quadratic time.
    if len(contours) > 1:
        return _to_region(contours[: len(contours) // 2]) ^ _to_region(contours[len(contours) // 2 :])
    return _to_valid_polygon(contours[0]) if contours else shapely.Polygon()


def _to_filled_region(contours: Sequence[Contour]) -> _Region:
    return shapely.union_all([_to_valid_polygon(contour) for contour in contours])


def _to_valid_polygon(contour: Contour) -> _Region:
    polygon = shapely.Polygon(contour)
    if polygon.is_valid:
        return polygon
    components = _get_polygons(shapely.make_valid(polygon, method="structure", keep_collapsed=False))
    min_area = _MIN_LOOP_AREA_FRACTION * sum(component.area for component in components)
    return shapely.MultiPolygon(
        [
            shapely.Polygon(
                component.exterior,
                [hole for hole in component.interiors if shapely.Polygon(hole).area > min_area],
            )
            for component in components
            if component.area > min_area
        ]
    )


def _get_polygons(region: _Region) -> list[_Region]:
    return [
        component
        for component in shapely.get_parts(region)
        if component.geom_type == "Polygon" and not component.is_empty
    ]


def _to_contours(region: _Region) -> Contours:
    """Return the rings of `region` as clockwise contours, in descending order of area."""
    rings = (
        ring for component in _get_polygons(region) for ring in (component.exterior, *component.interiors)
    )
    contours = (orient_clockwise(np.array(ring.coords)[:-1]) for ring in rings)
    return tuple(
        sorted(
            (contour for contour in contours if compute_signed_area(contour) > _MIN_CONTOUR_AREA),
            key=compute_signed_area,
            reverse=True,
        )
    )
