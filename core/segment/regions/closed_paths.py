"""Closed minimal paths in a band around a polygon, by dynamic programming."""

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.segment.regions.polygons import VERTEX_COUNT, compute_vertex_normal

# The number of vertices that the path repeats at each end, which makes it approximately closed.
_OVERLAP = 16
_STAGE_COUNT = VERTEX_COUNT + 2 * _OVERLAP
# The maximum change of the offset index between adjacent vertices.
_MAX_JUMP = 2


@compile_kernel
def _sample_field(field: Float32Array, x: float, y: float) -> tuple[float, float]:
    """Return the bilinear (x, y) vector of the (rows, columns, 2) `field`, replicating the border."""
    x, y = min(max(x, 0.0), field.shape[1] - 1.001), min(max(y, 0.0), field.shape[0] - 1.001)
    left, top = np.uint64(x), np.uint64(y)
    right, bottom, u, v = left + np.uint64(1), top + np.uint64(1), x - left, y - top
    a, b, c, d = (1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v
    return (
        a * field[top, left, 0]
        + b * field[top, right, 0]
        + c * field[bottom, left, 0]
        + d * field[bottom, right, 0],
        a * field[top, left, 1]
        + b * field[top, right, 1]
        + c * field[bottom, left, 1]
        + d * field[bottom, right, 1],
    )


@compile_kernel
def find_closed_paths(
    field: Float32Array,
    polygons: FloatArray,
    polarities: FloatArray,
    offsets: FloatArray,
    stiffness: float,
) -> FloatArray:
    """Move each vertex of `polygons` along its normal by one of `offsets`, to maximize the flux of `field`.

    A polarity is 1 for a dark interior, -1 for a bright one and 0 for either. `stiffness` weights the squared
    difference between the offset indices of adjacent vertices.
    """
    result, offset_count = np.empty_like(polygons), len(offsets)
    costs = np.empty((VERTEX_COUNT, offset_count), np.float32)
    totals = np.full((_STAGE_COUNT + 1, offset_count + 2 * _MAX_JUMP), np.inf, np.float32)
    totals[0] = 0
    single_cost, double_cost = np.float32(stiffness), np.float32(4 * stiffness)
    for index in range(len(polygons)):
        polygon, polarity = polygons[index], polarities[index]
        for i in range(VERTEX_COUNT):
            normal_x, normal_y = compute_vertex_normal(polygon, i)
            for k in range(offset_count):
                x, y = polygon[i, 0] + offsets[k] * normal_x, polygon[i, 1] + offsets[k] * normal_y
                field_x, field_y = _sample_field(field, x, y)
                flux = field_x * normal_x + field_y * normal_y
                costs[i, k] = -flux * polarity if polarity else -abs(flux)
        for stage in range(_STAGE_COUNT):
            previous, current = totals[stage], totals[stage + 1, _MAX_JUMP:]
            stage_costs = costs[(stage - _OVERLAP) % VERTEX_COUNT]
            for k in range(offset_count):
                single_jump = min(previous[k + 1], previous[k + 3]) + single_cost
                double_jump = min(previous[k], previous[k + 4]) + double_cost
                current[k] = stage_costs[k] + min(previous[k + 2], min(single_jump, double_jump))
        state = totals[-1].argmin()
        for stage in range(_STAGE_COUNT - 1, _OVERLAP - 1, -1):
            i = stage - _OVERLAP
            if i < VERTEX_COUNT:
                normal = compute_vertex_normal(polygon, i)
                for axis in range(2):
                    result[index, i, axis] = polygon[i, axis] + offsets[state - _MAX_JUMP] * normal[axis]
            best_state = state
            for other in range(state - _MAX_JUMP, state + _MAX_JUMP + 1):
                if (
                    totals[stage, other] + stiffness * (other - state) ** 2
                    < totals[stage, best_state] + stiffness * (best_state - state) ** 2
                ):
                    best_state = other
            state = best_state
    return result
