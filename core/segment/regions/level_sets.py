"""The nested connected components that contain a seed, over all thresholds of a cost image."""

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, Mask
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.segment.regions.polygons import VERTEX_COUNT, resample_polygon

# The minimum ratio between the areas of consecutive components.
_AREA_RATIO = 1.2
_MAX_COMPONENT_COUNT = 32
# A pixel's bucket in the priority queue is this factor times the square root of its cost above the seed's.
_BUCKET_SCALE = 48
_BUCKET_COUNT = 2048


@compile_kernel
def dilate_image(pixels: Float32Array, radius: int) -> Float32Array:
    """Return the maximum of `pixels` in an octagon of `radius`. The outermost pixels are not changed."""
    rows, columns = pixels.shape
    result = pixels.copy()
    for iteration in range(radius):
        source = result.copy()
        for y in range(1, rows - 1):
            above, row, below, target = source[y - 1], source[y], source[y + 1], result[y, 1:]
            for x in range(columns - 2):
                target[x] = max(max(row[x], row[x + 1]), max(row[x + 2], max(above[x + 1], below[x + 1])))
            if iteration % 2:
                for x in range(columns - 2):
                    target[x] = max(target[x], max(max(above[x], above[x + 2]), max(below[x], below[x + 2])))
    return result


@compile_kernel
def _trace_outer_boundary(region: Mask, first_index: int, corners: FloatArray) -> int:
    """Write the clockwise boundary of `region` into `corners` by crack following, and return its length.

    `first_index` is the flat index of the region's first pixel in row-major order.
    """
    start_x, start_y = first_index % region.shape[1], first_index // region.shape[1]
    x, y, dx, dy = start_x, start_y, 1, 0
    for count in range(len(corners)):
        corners[count, 0], corners[count, 1] = x - 0.5 + dx / 2, y - 0.5 + dy / 2
        x, y = x + dx, y + dy
        if x == start_x and y == start_y:
            return count + 1
        if not region[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2]:
            dx, dy = -dy, dx
        elif region[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2]:
            dx, dy = dy, -dx
    return len(corners)


@compile_kernel
def trace_level_sets(cost_image: Float32Array, x: int, y: int, min_area: int, max_area: int) -> FloatArray:
    """Return the outer boundaries of the components of `cost_image` <= threshold that contain (`x`, `y`).

    The seed must not be an outermost pixel. Areas are in pixels, and costs in typical gradients.
    """
    rows, columns = cost_image.shape
    costs = cost_image.reshape(-1)
    region, is_queued = np.zeros((rows, columns), np.bool_), np.ones((rows, columns), np.bool_)
    is_queued[1:-1, 1:-1] = False
    flat_region, flat_queued = region.reshape(-1), is_queued.reshape(-1)
    corners = np.empty((2 * max_area + 4, 2))
    polygons, polygon_count = np.empty((_MAX_COMPONENT_COUNT, VERTEX_COUNT, 2)), 0
    # Each bucket is a linked list of pixels that ends with -1.
    bucket_heads, successors = np.full(_BUCKET_COUNT, -1, np.int32), np.empty(rows * columns, np.int32)
    first_index, bucket, next_area = y * columns + x, 0, float(min_area)
    seed_cost = costs[first_index]
    bucket_heads[0], successors[first_index], flat_queued[first_index] = first_index, -1, True
    for area in range(max_area):
        if bucket_heads[bucket] < 0:
            if area >= next_area:
                length = _trace_outer_boundary(region, first_index, corners)
                resample_polygon(corners[:length], polygons[polygon_count])
                polygon_count, next_area = polygon_count + 1, area * _AREA_RATIO
            while bucket < _BUCKET_COUNT and bucket_heads[bucket] < 0:
                bucket += 1
            if bucket == _BUCKET_COUNT or polygon_count == _MAX_COMPONENT_COUNT:
                break
        pixel = np.int64(bucket_heads[bucket])
        bucket_heads[bucket] = successors[pixel]
        flat_region[pixel], first_index = True, min(first_index, pixel)
        for offset in (-1, 1, -columns, columns):
            neighbor = np.uint64(pixel + offset)
            if not flat_queued[neighbor]:
                position = _BUCKET_SCALE * np.sqrt(max(costs[neighbor] - seed_cost, np.float32(0)))
                target = np.uint64(max(int(min(position, _BUCKET_COUNT - 1)), bucket))
                successors[neighbor], flat_queued[neighbor] = bucket_heads[target], True
                bucket_heads[target] = neighbor
    return polygons[:polygon_count]
