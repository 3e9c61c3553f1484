"""The weighted graph of an estimated boundary: the learned cost, or the strongest edges near a contour."""

from collections.abc import Callable
from typing import override

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray, Mask
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.canonical_view import ImagePatch
from wormtrail.core.segment.worm.graph import MAX_EDGE_DISTANCE, BoundaryEstimate

# The maximum displacement from a trail pixel to the subpixel boundary, in pixels.
_MAX_SNAP_DISTANCE_PIXELS = 1.0

type BoundaryLocator = Callable[[Contour], BoundaryEstimate]
"""Estimates the boundary position for each of the canonical landmarks of a contour."""


class BoundaryGraph:
    """The expected distance to `boundary`, with pixels of `step` canonical units and a `border` in pixels."""

    def __init__(self, boundary: BoundaryEstimate, step: float, border: float) -> None:
        origin = boundary.points.min(axis=0) - border * step
        columns, rows = ((boundary.points.max(axis=0) - origin) / step + border + 1).astype(int)
        self.distance_map = np.empty((rows, columns), np.float32)
        self.patch = ImagePatch(self.distance_map, origin, step)
        self._displacements = np.empty((rows, columns, 2), np.float32)
        self._set_boundary(boundary)

    @property
    def edges(self) -> Mask:
        """The pixels that the boundary intersects."""
        is_in_band = self.distance_map < MAX_EDGE_DISTANCE
        is_in_band[is_in_band] = np.abs(self._displacements[is_in_band]).max(axis=1) <= 0.5
        return is_in_band

    def locate_boundary(self, landmarks: Contour) -> BoundaryEstimate:
        """Return the points of the boundary that correspond to the canonical `landmarks`."""
        stride = len(self._boundary.points) // len(landmarks)
        return BoundaryEstimate(self._boundary.points[::stride].copy(), self._boundary.stds[::stride].copy())

    def snap_to_boundary(self, points: FloatArray) -> FloatArray:
        """Return the (n, 2) grid `points`, with those next to the boundary moved onto it."""
        return _snap_points(points, self.distance_map, self._displacements)

    def _set_boundary(self, boundary: BoundaryEstimate) -> None:
        self._boundary = boundary
        points, stds = self.patch.from_canonical(boundary.points), boundary.stds / self.patch.step
        _fill_expected_distances(points, stds, self.distance_map, self._displacements)


class AdaptiveBoundaryGraph(BoundaryGraph):
    """A graph whose boundary is estimated again, by `locator`, wherever the shape estimate has moved."""

    def __init__(self, locator: BoundaryLocator, landmarks: Contour, step: float, border: float) -> None:
        super().__init__(locator(landmarks), step, border)
        self._locator = locator

    @override
    def locate_boundary(self, landmarks: Contour) -> BoundaryEstimate:
        self._set_boundary(self._locator(landmarks))
        return self._boundary


@compile_kernel
def _fill_expected_distances(
    points: Contour, stds: FloatArray, distance_map: Float32Array, displacements: Float32Array
) -> None:
    """Write the cost of each pixel into `distance_map`, and its vector to the polygon into `displacements`.

    At a distance d from a boundary point of deviation s, the cost is sqrt(d^2 + s^2) - s, which is flat where
    the boundary is uncertain. Beyond `MAX_EDGE_DISTANCE`, it is that constant and the vector is undefined.
    """
    rows, columns = distance_map.shape
    distance_map[:] = MAX_EDGE_DISTANCE
    for i in range(len(points)):
        x0, y0, x1, y1 = points[i - 1, 0], points[i - 1, 1], points[i, 0], points[i, 1]
        edge_x, edge_y, std = x1 - x0, y1 - y0, (stds[i - 1] + stds[i]) / 2
        inverse_squared_length = 1 / (edge_x * edge_x + edge_y * edge_y + 1e-12)
        left, right = int(min(x0, x1) - MAX_EDGE_DISTANCE) + 1, int(max(x0, x1) + MAX_EDGE_DISTANCE) + 1
        top, bottom = int(min(y0, y1) - MAX_EDGE_DISTANCE) + 1, int(max(y0, y1) + MAX_EDGE_DISTANCE) + 1
        for y in range(max(top, 0), min(bottom, rows)):
            for x in range(max(left, 0), min(right, columns)):
                fraction = ((x - x0) * edge_x + (y - y0) * edge_y) * inverse_squared_length
                fraction = min(max(fraction, 0.0), 1.0)
                dx, dy = x0 + fraction * edge_x - x, y0 + fraction * edge_y - y
                row, column = np.uint64(y), np.uint64(x)
                if dx * dx + dy * dy + std * std < (distance_map[row, column] + std) ** 2:
                    distance_map[row, column] = np.sqrt(dx * dx + dy * dy + std * std) - std
                    displacements[row, column, 0], displacements[row, column, 1] = dx, dy


@compile_kernel
def _snap_points(points: FloatArray, distance_map: Float32Array, displacements: Float32Array) -> FloatArray:
    snapped = points.copy()
    for i in range(len(points)):
        x, y = int(points[i, 0]), int(points[i, 1])
        if distance_map[y, x] < MAX_EDGE_DISTANCE:
            dx, dy = displacements[y, x, 0], displacements[y, x, 1]
            if dx * dx + dy * dy <= _MAX_SNAP_DISTANCE_PIXELS**2:
                snapped[i, 0], snapped[i, 1] = x + dx, y + dy
    return snapped
