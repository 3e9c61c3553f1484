"""The keyhole technique for holes in RTSTRUCT contours.

Programs disagree on whether a nested contour is filled or subtracted, but all subtract a hole that is joined
to its outer contour by a zero-width channel.
"""

from collections.abc import Sequence

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import contains_point, orient_clockwise


def join_holes(contours: Sequence[Contour]) -> list[Contour]:
    """Join each hole in `contours`, which are (n, 2) arrays, to its enclosing contour with a keyhole."""
    enclosing = _find_enclosing_contours(contours)
    joined = {
        index: orient_clockwise(contour)
        for index, contour in enumerate(contours)
        if len(enclosing[index]) % 2 == 0
    }
    for index, hole in enumerate(contours):
        if index in joined:
            continue
        parents = [
            parent for parent in enclosing[index] if len(enclosing[parent]) == len(enclosing[index]) - 1
        ]
        if parents:
            joined[parents[0]] = _insert_keyhole(joined[parents[0]], orient_clockwise(hole)[::-1])
        else:  # Intersecting contours have no nesting order.
            joined[index] = hole
    return list(joined.values())


def _find_enclosing_contours(contours: Sequence[Contour]) -> list[list[int]]:
    """Return, for each contour, the indices of the contours that contain its first vertex."""
    minima = np.array([np.min(contour, axis=0) for contour in contours]).T
    maxima = np.array([np.max(contour, axis=0) for contour in contours]).T
    enclosing = []
    for index, contour in enumerate(contours):
        x, y = contour[0]
        candidates = np.flatnonzero(
            (minima[0] <= x) & (x <= maxima[0]) & (minima[1] <= y) & (y <= maxima[1])
        ).tolist()
        enclosing.append(
            [other for other in candidates if other != index and contains_point(contours[other], contour[0])]
        )
    return enclosing


def _find_nearest_vertex(contour: Contour, point: FloatArray) -> int:
    return int(((contour[:, 0] - point[0]) ** 2 + (contour[:, 1] - point[1]) ** 2).argmin())


def _insert_keyhole(outer: Contour, hole: Contour) -> Contour:
    hole_index = _find_nearest_vertex(hole, outer[_find_nearest_vertex(outer, hole[0])])
    outer_index = _find_nearest_vertex(outer, hole[hole_index])
    return np.concatenate(
        (outer[: outer_index + 1], hole[hole_index:], hole[: hole_index + 1], outer[outer_index:])
    )


def split_loops(contour: Contour) -> list[Contour]:
    """Split the (n, 2) `contour` at repeated vertices. The loops fill the same pixels (even-odd rule)."""
    loops = []
    path: dict[tuple[float, float], None] = {}
    for vertex in map(tuple, contour.tolist()):
        if vertex in path:
            loop = [path.popitem()[0]]
            while loop[-1] != vertex:
                loop.append(path.popitem()[0])
            loops.append(loop[::-1])
        path[vertex] = None
    return [np.array(loop) for loop in (list(path), *loops) if len(loop) >= 3]
