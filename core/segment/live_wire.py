"""The live wire: the minimum-cost path along edges from an anchor to the cursor.

It follows Mortensen and Barrett's intelligent scissors. The search runs on a grid of bounded size over the
visible region, and resumes for each new target only until that target is settled.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, IntArray, Point
from wormtrail.core.geometry.editing.reshaping import smooth_stroke
from wormtrail.core.imaging.resampling import resample_grid
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.image import Image

MAX_GRID_SIDE = 512
"""The grid has at most about `MAX_GRID_SIDE ** 2` nodes."""
_BLUR_SIGMA = 1.3
_MAX_STEP_COST = 255
_BUCKET_COUNT = 512
_UNVISITED = 2**30
_SETTLED = -1
_DIRECTIONS = ((1, 0), (1, 1), (0, 1), (-1, 1))
_DIRECTION_LENGTHS = np.hypot(*np.transpose(_DIRECTIONS))
_SNAP_DISTANCE_PENALTY = 60
_SMOOTHING_STEPS = 2.5


class LiveWire:
    """Finds paths between two (x, y) corners of an image. All points are in image pixels."""

    def __init__(self, image: Image, min_corner: FloatArray, max_corner: FloatArray) -> None:
        last_pixel = np.array(image.shape[::-1]) - 1.0
        self.min_corner, self.max_corner = (
            np.clip(min_corner, 0, last_pixel),
            np.clip(max_corner, 0, last_pixel),
        )
        self.grid_spacing = compute_grid_spacing(image, self.max_corner - self.min_corner)
        node_counts = np.maximum(
            np.ceil((self.max_corner - self.min_corner) / self.grid_spacing).astype(int) + 1, 2
        )
        xs, ys = (
            self.min_corner[axis] + self.grid_spacing[axis] * np.arange(node_counts[axis]) for axis in (0, 1)
        )
        self._node_counts = node_counts
        self._width = int(node_counts[0]) + 2
        # A border of settled nodes makes bounds checks unnecessary.
        costs = np.pad(
            _compute_step_costs(resample_grid(image.pixels, xs, ys, *self.grid_spacing)),
            ((1, 1), (1, 1), (0, 0)),
        )
        self._costs = costs.reshape(-1, len(_DIRECTIONS))
        self._initial_distances = np.pad(
            np.full(node_counts[::-1], _UNVISITED, np.int32), 1, constant_values=_SETTLED
        ).ravel()
        self._distances = self._initial_distances.copy()
        self._links = np.empty((len(self._initial_distances) + _BUCKET_COUNT, 2), np.int32)
        self._parents = np.empty(len(self._initial_distances), np.int32)
        self._anchor_node = -1
        self._frontier_distance = 0

    def find_path(self, anchor: Point, target: Point) -> FloatArray:
        """Return the (n, 2) path from `anchor` to `target`, including both."""
        start, end = self._get_node_index(anchor), self._get_node_index(target)
        if start != self._anchor_node:
            self._anchor_node, self._frontier_distance = start, 0
            self._distances[:] = self._initial_distances
            _initialize_queue(start, self._distances, self._links, self._parents)
        state = (self._distances, self._links, self._parents)
        self._frontier_distance = _settle_target(
            end, self._frontier_distance, self._costs, self._width, *state
        )
        rows, columns = np.divmod(_backtrack_path(end, self._parents)[::-1], self._width)
        points = np.column_stack((columns - 1, rows - 1))[1:-1]
        endpoints = (np.array([anchor, target]) - self.min_corner) / self.grid_spacing
        return (
            smooth_stroke(np.vstack((endpoints[0], points, endpoints[1])), _SMOOTHING_STEPS)
            * self.grid_spacing
            + self.min_corner
        )

    def snap_to_edge(self, point: Point, search_radius: float) -> Point:
        """Return the best edge point within `search_radius` pixels of `point`, to avoid a path spike."""
        position = (point - self.min_corner) / self.grid_spacing
        radius = max(search_radius / self.grid_spacing[0], 1.0)
        first, last = (
            np.rint(position + sign * radius).clip(0, self._node_counts - 1).astype(int) for sign in (-1, 1)
        )
        rows, columns = np.mgrid[first[1] : last[1] + 1, first[0] : last[0] + 1].reshape(2, -1)
        edge_costs = (self._costs[(rows + 1) * self._width + columns + 1] / _DIRECTION_LENGTHS).min(axis=1)
        distance = np.hypot(columns - position[0], rows - position[1]) / radius
        best_index = (edge_costs + _SNAP_DISTANCE_PENALTY * distance**2).argmin()
        x, y = np.array([columns[best_index], rows[best_index]]) * self.grid_spacing + self.min_corner
        return float(x), float(y)

    def _get_node_index(self, point: Point) -> int:
        column, row = (
            np.rint((point - self.min_corner) / self.grid_spacing).clip(0, self._node_counts - 1).astype(int)
            + 1
        )
        return int(row * self._width + column)


def compute_grid_spacing(image: Image, size: FloatArray) -> FloatArray:
    """Return the (x, y) node spacing in pixels that gives square cells over a box of `size` pixels."""
    pixel_sides = np.array([1.0, image.aspect_ratio]) / min(1.0, image.aspect_ratio)
    return max(1.0, np.sqrt((size * pixel_sides).prod()) / MAX_GRID_SIDE) / pixel_sides


def _compute_step_costs(pixels: Float32Array) -> NDArray[np.uint8]:
    """Return (rows, columns, directions) costs that are low along locally strong gradient maxima."""
    gradient_y, gradient_x = np.gradient(ndimage.gaussian_filter(pixels, _BLUR_SIGMA))
    magnitude = np.hypot(gradient_x, gradient_y)
    local_mean = ndimage.uniform_filter(magnitude, 31) + 0.5 * magnitude.mean() + np.float32(1e-20)
    non_maximum_penalty = 1 - magnitude / (ndimage.maximum_filter(magnitude, 3) + 1e-3 * local_mean)
    costs = np.empty((*pixels.shape, len(_DIRECTIONS)), np.uint8)
    for direction, (x, y) in enumerate(_DIRECTIONS):
        length = float(_DIRECTION_LENGTHS[direction])
        contrast = (gradient_x * y - gradient_y * x) / (length * local_mean)
        cost = 0.1 + 0.6 / (1 + contrast**2) + 0.3 * non_maximum_penalty
        costs[..., direction] = cost * (length * _MAX_STEP_COST / 1.42)
    return costs


# The priority queue is Dial's circular bucket queue. Each bucket is a circular doubly linked list in `links`
# (next, previous). The list heads are stored after the nodes.


@compile_kernel
def _initialize_queue(
    start: int, distances: NDArray[np.int32], links: NDArray[np.int32], parents: NDArray[np.int32]
) -> None:
    first_head = len(distances)
    for head in range(first_head, len(links)):
        links[head, 0] = links[head, 1] = head
    links[first_head, 0] = links[first_head, 1] = start
    links[start, 0] = links[start, 1] = first_head
    distances[start], parents[start] = 0, start


@compile_kernel
def _settle_target(
    target: int,
    frontier_distance: int,
    costs: NDArray[np.uint8],
    width: int,
    distances: NDArray[np.int32],
    links: NDArray[np.int32],
    parents: NDArray[np.int32],
) -> int:
    """Run Dijkstra's algorithm until `target` is settled, and return the updated `frontier_distance`."""
    offsets = (1, width + 1, width, width - 1)
    while distances[target] != _SETTLED:
        head = len(distances) + frontier_distance % _BUCKET_COUNT
        node = links[head, 0]
        if node == head:
            frontier_distance += 1
            continue
        links[head, 0], links[links[node, 0], 1] = links[node, 0], head
        distances[node] = _SETTLED
        for direction in range(4):
            for neighbor in (node + offsets[direction], node - offsets[direction]):
                distance = (
                    frontier_distance
                    + np.int64(costs[node, direction])
                    + np.int64(costs[neighbor, direction])
                )
                if distance >= distances[neighbor]:
                    continue
                if distances[neighbor] != _UNVISITED:
                    successor, predecessor = links[neighbor, 0], links[neighbor, 1]
                    links[predecessor, 0], links[successor, 1] = successor, predecessor
                distances[neighbor], parents[neighbor] = distance, node
                bucket = len(distances) + distance % _BUCKET_COUNT
                links[neighbor, 0], links[neighbor, 1] = links[bucket, 0], bucket
                links[links[bucket, 0], 1] = neighbor
                links[bucket, 0] = neighbor
    return frontier_distance


@compile_kernel
def _backtrack_path(node: int, parents: NDArray[np.int32]) -> IntArray:
    path = [node]
    while parents[path[-1]] != path[-1]:
        path.append(np.int64(parents[path[-1]]))  # type: ignore[arg-type]
    return np.array(path)
