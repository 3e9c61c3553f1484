"""The search space around a contour, and its pruning by orientation (sections 3.2 and 3.3).

A grid is (control points, candidates, 2), ordered from inside to outside, with the contour at the middle
index.
"""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_normals, compute_signed_area
from wormtrail.core.geometry.correspondence import match_landmarks, normalize_shapes
from wormtrail.core.geometry.distance_maps import compute_signed_distance_map
from wormtrail.core.geometry.raster import find_isocontours
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.segment.shrac.energy import ImageTerm, compute_point_energy, compute_segment_energy
from wormtrail.core.segment.shrac.settings import SearchMode, ShracSettings

_MAX_SEGMENT_ANGLE = np.radians(50)
_MAX_DEPTH_FRACTION = 0.8
_STEP_FACTOR_RANGE = (0.6, 2.0)


def build_search_grid(
    points: Contour,
    search_radius: float,
    steps_per_side: int,
    normal_deviations: FloatArray,
    settings: ShracSettings,
) -> FloatArray:
    """Return a (points, 2 * steps_per_side + 1, 2) grid that extends `search_radius` pixels to each side.

    With `settings.varied_steps`, the (points,) `normal_deviations` of the examples scale straight search
    lines.
    """
    fractions = np.linspace(-1, 1, 2 * steps_per_side + 1)
    if settings.search is SearchMode.LEVEL_SETS:
        return _build_level_set_grid(points, search_radius, fractions)
    offsets = search_radius * fractions[:, None] * _compute_search_directions(points, settings)[:, None]
    if settings.varied_steps and normal_deviations.any():
        offsets *= (normal_deviations / normal_deviations.mean()).clip(*_STEP_FACTOR_RANGE)[:, None, None]
    return points[:, None] + offsets


def _compute_search_directions(points: Contour, settings: ShracSettings) -> FloatArray:
    if settings.search is SearchMode.FIXED:
        angle = np.radians(settings.direction)
        return np.tile((np.cos(angle), np.sin(angle)), (len(points), 1))
    if settings.search is SearchMode.RADIAL:
        rays = points - points.mean(axis=0)
        return rays / np.maximum(np.hypot(rays[:, :1], rays[:, 1:]), 1e-9)
    return compute_normals(points)


def _build_level_set_grid(points: Contour, search_radius: float, fractions: FloatArray) -> FloatArray:
    corner = points.min(axis=0) - search_radius - 2
    columns, rows = (points.max(axis=0) + search_radius + 4 - corner).astype(int)
    distances = compute_signed_distance_map(points - corner, rows, columns)
    # Compress the inner levels, because none exist beyond the depth of the shape.
    levels = fractions * np.where(
        fractions < 0, min(search_radius, -_MAX_DEPTH_FRACTION * min(distances.min(), 0)), search_radius
    )
    reference = normalize_shapes(points)
    level_contours = []
    for level in levels:
        components = [contour + corner for contour in find_isocontours(distances, level)] if level else []
        largest = max(components, key=lambda component: abs(compute_signed_area(component)), default=None)
        level_contours.append(points if largest is None else match_landmarks(largest, reference))
    return np.stack(level_contours, axis=1)


def compute_transition_costs(term: ImageTerm, grid: FloatArray, settings: ShracSettings) -> FloatArray:
    """Return the (points, candidates, next candidates) image energy of each segment, infinite if pruned."""
    min_cosine = np.cos(_MAX_SEGMENT_ANGLE) if settings.orientation_pruning else -2.0
    return _compute_segment_costs(term, grid, min_cosine)


@compile_kernel
def _compute_segment_costs(term: ImageTerm, grid: FloatArray, min_cosine: float) -> FloatArray:
    point_count, candidate_count, _ = grid.shape
    middle = candidate_count // 2
    costs = np.full((point_count, candidate_count, candidate_count), np.inf)
    field, weights, end_costs = term.field, term.edge_weights, np.zeros(candidate_count)
    for i in range(point_count):
        next_index = (i + 1) % point_count
        starts, ends = grid[i], grid[next_index]
        for k in range(candidate_count if len(term.profile_costs) else 0):
            end_costs[k] = compute_point_energy(term, next_index, ends[k, 0], ends[k, 1])[0]
        tangent_x, tangent_y = ends[middle, 0] - starts[middle, 0], ends[middle, 1] - starts[middle, 1]
        for j in range(candidate_count):
            for k in range(candidate_count):
                x, y = starts[j, 0], starts[j, 1]
                dx, dy = ends[k, 0] - x, ends[k, 1] - y
                length_product = np.sqrt(
                    (dx * dx + dy * dy) * (tangent_x * tangent_x + tangent_y * tangent_y)
                )
                if dx * tangent_x + dy * tangent_y >= min_cosine * length_product:
                    costs[i, j, k] = (
                        compute_segment_energy(field, x, y, dx, dy, weights[i, 0], weights[i, 1])[0]
                        if len(weights)
                        else end_costs[k]
                    )
    return costs
