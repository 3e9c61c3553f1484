"""Vectorized marching cubes on the case table of scikit-image, whose implementation holds the GIL."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import FloatArray, IntArray

ISO_LEVEL = 0.499
"""The isosurface level. Below 0.5, no value equals it, and voxels that share an edge are connected."""
# A cell owns a vertex slot on each of the three edges at its first corner, and one at its center.
_SLOT_COUNT, _CENTER_SLOT = 4, 3
_CASE_COUNT = 256


def extract_isosurface(occupancy: NDArray[Any]) -> tuple[FloatArray, IntArray]:
    """Return the closed surface of the boolean or fractional [z, y, x] `occupancy` at `ISO_LEVEL`.

    All border values must be 0. The result is (n, 3) vertices as (x, y, z), and (m, 3) triangles that are
    counterclockwise as seen from outside.
    """
    is_inside = occupancy if occupancy.dtype == np.bool_ else occupancy > ISO_LEVEL
    strides = np.array([occupancy.shape[1] * occupancy.shape[2], occupancy.shape[2], 1])
    cells, cases = _find_surface_cells(is_inside, strides)
    corners, is_triangle, has_vertex = _build_case_table()
    owner_indices, slots = np.nonzero(has_vertex[cases])
    vertex_cells = cells[owner_indices]
    cell_indices, triangle_indices = np.nonzero(is_triangle[cases])
    key_offsets = corners @ (*(strides * _SLOT_COUNT), 1)
    corner_keys = key_offsets[cases[cell_indices], triangle_indices] + cells[cell_indices, None] * _SLOT_COUNT
    vertex_keys = vertex_cells * _SLOT_COUNT + slots
    triangles = np.searchsorted(vertex_keys, corner_keys).astype(np.int64, copy=False)
    start, end = (
        occupancy.ravel()[indices].astype(np.float64)
        for indices in (vertex_cells, vertex_cells + np.append(strides, 0)[slots])
    )
    fractions = np.divide(
        ISO_LEVEL - start, end - start, np.full(len(slots), 0.5), where=slots != _CENTER_SLOT
    )
    directions = np.vstack((np.eye(3)[::-1], np.ones(3)))[slots]
    origins = np.column_stack(np.unravel_index(vertex_cells, occupancy.shape)[::-1])
    return origins + fractions[:, None] * directions, triangles


def _find_surface_cells(
    is_inside: NDArray[np.bool_], strides: IntArray
) -> tuple[IntArray, NDArray[np.uint8]]:
    """Return the flat index of the first corner and the case number of each cell that the surface crosses."""
    # A cell that wraps around the end of a row or slice has only border corners.
    cases = is_inside.ravel().view(np.uint8)
    for stride, weight in zip(strides[::-1], (2, 4, 16), strict=True):
        weighted = cases[stride:] * np.uint8(weight)
        cases = np.add(weighted, cases[:-stride], out=weighted)
    cells = np.flatnonzero((cases != 0) & (cases != _CASE_COUNT - 1))
    return cells, cases[cells]


@cache
def _build_case_table() -> tuple[IntArray, NDArray[np.bool_], NDArray[np.bool_]]:
    """Triangulate a single cell for each case, whose bit 4z + 2y + x is set if that corner is inside.

    Return the [case, triangle, corner, 4] cell offset (z, y, x) and slot of each vertex, whether each
    [case, triangle] exists, and whether each [case, slot] of the cell itself has a vertex.
    """
    from skimage.measure import marching_cubes  # slow to import

    corners_by_case = {}
    has_vertex = np.zeros((_CASE_COUNT, _SLOT_COUNT), np.bool_)
    for case in range(1, _CASE_COUNT - 1):
        vertices, triangles, _, _ = marching_cubes((case >> np.arange(8) & 1).reshape(2, 2, 2), ISO_LEVEL)
        is_fractional = np.abs(vertices - vertices.round()) > 0.01
        slots = np.where(is_fractional.all(axis=1), _CENTER_SLOT, is_fractional.argmax(axis=1))
        offsets = np.where(is_fractional, 0, vertices.round()).astype(np.int64)
        corners_by_case[case] = np.column_stack((offsets, slots))[triangles]
        has_vertex[case, slots[~offsets.any(axis=1)]] = True
    corners = np.zeros((_CASE_COUNT, max(map(len, corners_by_case.values())), 3, 4), np.int64)
    is_triangle = np.zeros(corners.shape[:2], np.bool_)
    for case, case_corners in corners_by_case.items():
        corners[case, : len(case_corners)], is_triangle[case, : len(case_corners)] = case_corners, True
    return corners, is_triangle, has_vertex
