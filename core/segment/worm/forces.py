"""The forces of eq. 8 on a worm that follows a shape estimate."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.geometry.distance_maps import find_nearest_edges
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.segment.worm.lookahead import (
    COST_CHANNEL,
    FLOW_X_CHANNEL,
    FLOW_Y_CHANNEL,
    STIFFNESS_CHANNEL,
)
from wormtrail.core.segment.worm.tracing import ON_EDGE_DISTANCE_PIXELS

# The cost of a counterclockwise step.
_FLOW_COST = 10.0


@compile_kernel
def _count_segments(contour: Contour, start_index: int, length: float) -> int:
    """Return the number of segments from `start_index` that span `length`, at most half of `contour`."""
    segment_count = 0
    while length > 0 and segment_count < len(contour) // 2:
        start, end = (
            contour[(start_index + segment_count) % len(contour)],
            contour[(start_index + segment_count + 1) % len(contour)],
        )
        length -= np.hypot(end[0] - start[0], end[1] - start[1])
        segment_count += 1
    return segment_count


@compile_kernel
def update_cost_map(
    cost_map: Float32Array,
    distance_map: Float32Array,
    contour: Contour,
    vertex_index: int,
    head: FloatArray,
    window_radius: int,
    alpha: float,
    stiffnesses: tuple[float, float],
) -> int:
    """Write the forces around `head` into `cost_map`, and return the vertex of `contour` nearest to `head`.

    `vertex_index` is the previous result, and `stiffnesses` are gamma 1 and gamma 2 of eq. 10.
    Only the arc of `contour` ahead of the worm attracts, and only clockwise. Otherwise the worm would return
    along the opposite side of a thin shape wherever its own side has a gap.
    """
    previous_index, min_distance = vertex_index, np.inf
    for offset in range(_count_segments(contour, previous_index, 1.5 * window_radius) + 1):
        index = (previous_index + offset) % len(contour)
        head_distance = np.hypot(contour[index, 0] - head[0], contour[index, 1] - head[1])
        if head_distance < min_distance:
            vertex_index, min_distance = index, head_distance
    left, top = max(int(head[0]) - window_radius, 0), max(int(head[1]) - window_radius, 0)
    columns = min(int(head[0]) + window_radius + 1, cost_map.shape[1]) - left
    rows = min(int(head[1]) + window_radius + 1, cost_map.shape[0]) - top
    segment_count = _count_segments(contour, vertex_index, 1.4 * window_radius) + 1
    shape_distances, nearest_segments = find_nearest_edges(
        contour, vertex_index - 1, segment_count, left, top, rows, columns
    )
    flows = np.empty((segment_count, 2), np.float32)
    for segment in range(segment_count):
        start, end = (vertex_index - 1 + segment) % len(contour), (vertex_index + segment) % len(contour)
        dx, dy = contour[end, 0] - contour[start, 0], contour[end, 1] - contour[start, 1]
        scale = _FLOW_COST / (np.hypot(dx, dy) + 1e-6)
        flows[segment, 0], flows[segment, 1] = scale * dx, scale * dy
    for y in range(rows):
        for x in range(columns):
            i, row, column = np.uint64(y * columns + x), np.uint64(top + y), np.uint64(left + x)
            edge_distance = distance_map[row, column]
            cost_map[row, column, COST_CHANNEL] = edge_distance + np.float32(alpha) * shape_distances[i]
            cost_map[row, column, STIFFNESS_CHANNEL] = (
                stiffnesses[0] if edge_distance <= ON_EDGE_DISTANCE_PIXELS else stiffnesses[1]
            )
            cost_map[row, column, FLOW_X_CHANNEL] = flows[np.uint64(nearest_segments[i]), 0]
            cost_map[row, column, FLOW_Y_CHANNEL] = flows[np.uint64(nearest_segments[i]), 1]
    return vertex_index
