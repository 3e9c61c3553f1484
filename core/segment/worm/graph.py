"""The weighted graph: Canny edges and their Euclidean distance transform (section II-B)."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray, Mask
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.imaging.gradients import (
    apply_gaussian_blur,
    compute_gradients,
    compute_peak_offset,
    sample_bilinear,
)
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.canonical_view import ImagePatch
from wormtrail.core.priors.parameters import EdgeSigns

MAX_EDGE_DISTANCE = 4.0
"""The maximum distance, in working pixels, at which an edge attracts the shape estimate or a guided worm."""
_BLUR_SIGMA = 1.2
# The assumed position error of a Canny edge, in pixels.
_EDGE_STD_PIXELS = 0.8
# The minimum cosine between the normals of an edge and the expected boundary (about 40 degrees).
_MIN_NORMAL_COSINE = 0.75
# The ratio of signed to absolute edge strength above which edges of the opposite sign are removed.
_MIN_SIGN_CONSISTENCY = 0.35


class BoundaryEstimate(NamedTuple):
    """The probable boundary position for each landmark of a contour, in canonical coordinates."""

    points: Contour
    stds: FloatArray
    """The standard deviation of each point along its normal. It is infinite if no boundary is in range."""
    energy: float = 0.0
    """The image energy of the contour, for comparing shape clusters. Lower is better."""


class WeightedGraph(Protocol):
    """The image force of eq. 8, on the grid of `patch`."""

    @property
    def patch(self) -> ImagePatch: ...

    @property
    def edges(self) -> Mask: ...

    @property
    def distance_map(self) -> Float32Array: ...

    def locate_boundary(self, landmarks: Contour) -> BoundaryEstimate:
        """Return the boundary points that attract the canonical `landmarks` in eq. 14."""

    def snap_to_boundary(self, points: FloatArray) -> FloatArray:
        """Return the (n, 2) grid `points`, with those on the boundary moved to its subpixel position."""


@dataclass(frozen=True, eq=False)
class EdgeGraph:
    patch: ImagePatch
    gradient_field: Float32Array
    """(3, rows, columns): the result of `compute_gradients`."""
    edges: Mask
    distance_map: Float32Array

    @classmethod
    def from_patch(cls, patch: ImagePatch, threshold: float) -> EdgeGraph:
        """Detect all edges. `threshold` is Canny's high threshold, as a multiple of the mean gradient."""
        field = compute_gradients(apply_gaussian_blur(patch.pixels, _BLUR_SIGMA))
        edges = detect_canny_edges(field, threshold / 2, threshold)
        return cls(patch, field, edges, compute_distance_transform(edges, np.inf))

    @classmethod
    def from_expected_contour(
        cls,
        patch: ImagePatch,
        threshold: float,
        expected_contour: Contour,
        signs: EdgeSigns,
        band_radius: float,
    ) -> EdgeGraph:
        """Keep only the edges within `band_radius` pixels of `expected_contour` that match its orientation.

        The distance map is clipped at `MAX_EDGE_DISTANCE`.
        """
        field = compute_gradients(apply_gaussian_blur(patch.pixels, _BLUR_SIGMA))
        edges = detect_canny_edges(field, threshold / 2, threshold)
        has_consistent_sign = np.abs(signs.signed) > _MIN_SIGN_CONSISTENCY * signs.absolute
        edges = _filter_plausible_edges(
            edges,
            field,
            expected_contour,
            compute_normals(expected_contour),
            np.sign(signs.signed) * has_consistent_sign,
            band_radius,
        )
        return cls(patch, field, edges, compute_distance_transform(edges, MAX_EDGE_DISTANCE))

    def locate_boundary(self, landmarks: Contour) -> BoundaryEstimate:
        """Return the edge points reached by descending `distance_map` along the normals of `landmarks`."""
        points, stds = _find_edge_points(
            self.distance_map, self.patch.from_canonical(landmarks), compute_normals(landmarks)
        )
        return BoundaryEstimate(self.patch.to_canonical(points), stds * self.patch.step)

    def snap_to_boundary(self, points: FloatArray) -> FloatArray:
        """Return the (n, 2) grid `points`, with those on `edges` moved to the subpixel gradient maximum."""
        return snap_to_gradient_peaks(points, self.edges, self.gradient_field)


@compile_kernel
def _find_edge_points(
    distance_map: Float32Array, points: Contour, normals: FloatArray
) -> tuple[Contour, FloatArray]:
    edge_points, stds = points.copy(), np.full(len(points), np.inf)
    for i in range(len(points)):
        x, y, nx, ny = points[i, 0], points[i, 1], normals[i, 0], normals[i, 1]
        distance = sample_bilinear(distance_map, x, y)[0]
        if distance < MAX_EDGE_DISTANCE:
            inner, outer = (
                sample_bilinear(distance_map, x - nx, y - ny)[0],
                sample_bilinear(distance_map, x + nx, y + ny)[0],
            )
            offset = max(distance, 1.0) * (inner - outer) / 2
            edge_points[i, 0], edge_points[i, 1], stds[i] = x + offset * nx, y + offset * ny, _EDGE_STD_PIXELS
    return edge_points, stds


@compile_kernel
def detect_canny_edges(field: Float32Array, low_threshold: float, high_threshold: float) -> Mask:
    """Apply non-maximum suppression and hysteresis to the (3, rows, columns) gradient `field`."""
    _, rows, columns = field.shape
    magnitude = field[2]
    weak, edges = np.zeros((rows, columns), np.bool_), np.zeros((rows, columns), np.bool_)
    stack, stack_size = np.empty((rows * columns, 2), np.int32), 0
    for y in range(2, rows - 2):
        left, middle, right = magnitude[y, 1:], magnitude[y, 2:], magnitude[y, 3:]
        above, below = magnitude[y - 1, 1:], magnitude[y + 1, 1:]
        gradient_x, gradient_y, is_maximum = field[0, y, 2:], field[1, y, 2:], weak[y, 2:]
        for x in range(columns - 4):
            # Branch-free interpolation of both neighbors along the gradient, scaled by its major component.
            dx, dy, same_sign = abs(gradient_x[x]), abs(gradient_y[x]), gradient_x[x] * gradient_y[x] > 0
            w, e, n, s = left[x], right[x], above[x + 1], below[x + 1]
            nw, ne, sw, se = above[x], above[x + 2], below[x], below[x + 2]
            major, minor = max(dx, dy), min(dx, dy)
            ahead_axial = (w if same_sign else e) if dx > dy else n
            behind_axial = (e if same_sign else w) if dx > dy else s
            ahead = (major - minor) * ahead_axial + minor * (nw if same_sign else ne)
            behind = (major - minor) * behind_axial + minor * (se if same_sign else sw)
            is_maximum[x] = (
                (middle[x] > low_threshold) & (major * middle[x] > ahead) & (major * middle[x] >= behind)
            )
    for row in range(rows):
        for column in range(columns):
            if weak[row, column] and magnitude[row, column] > high_threshold:
                weak[row, column] = False
                stack[0, 0], stack[0, 1], stack_size = column, row, 1
            while stack_size:
                stack_size -= 1
                current_x, current_y = stack[stack_size, 0], stack[stack_size, 1]
                edges[current_y, current_x] = True
                for y in range(current_y - 1, current_y + 2):
                    for x in range(current_x - 1, current_x + 2):
                        if weak[y, x]:
                            weak[y, x] = False
                            stack[stack_size, 0], stack[stack_size, 1] = x, y
                            stack_size += 1
    return edges


@compile_kernel
def _filter_plausible_edges(
    edges: Mask,
    field: Float32Array,
    expected_contour: Contour,
    normals: FloatArray,
    signs: FloatArray,
    band_radius: float,
) -> Mask:
    """Return the `edges` near a point of `expected_contour` whose gradient matches its normal and sign."""
    rows, columns = edges.shape
    plausible = np.zeros((rows, columns), np.bool_)
    for i in range(len(expected_contour)):
        center_x, center_y = expected_contour[i, 0], expected_contour[i, 1]
        for y in range(max(int(center_y - band_radius) + 1, 0), min(int(center_y + band_radius) + 1, rows)):
            half_width = np.sqrt(max(band_radius * band_radius - (y - center_y) ** 2, 0.0))
            for x in range(
                max(int(center_x - half_width) + 1, 0), min(int(center_x + half_width) + 1, columns)
            ):
                if edges[y, np.uint64(x)]:
                    cosine = (field[0, y, x] * normals[i, 0] + field[1, y, x] * normals[i, 1]) / field[
                        2, y, x
                    ]
                    plausible[y, x] |= (abs(cosine) > _MIN_NORMAL_COSINE) & (cosine * signs[i] >= 0)
    return plausible


@compile_kernel
def compute_distance_transform(edges: Mask, max_distance: float) -> Float32Array:
    """Return the exact Euclidean distance to `edges`, clipped at `max_distance` or rows + columns."""
    rows, columns = edges.shape
    cap, one = np.float32(min(max_distance, rows + columns)), np.float32(1)
    row_distances = np.empty((rows, columns), np.float32)
    for y in range(rows):
        run_length = cap
        for x in range(columns):
            run_length = np.float32(0) if edges[y, x] else min(run_length + one, cap)
            row_distances[y, x] = run_length
        for x in range(columns - 1, -1, -1):
            run_length = min(run_length + one, row_distances[y, x])
            row_distances[y, x] = run_length * run_length
    distance = row_distances.copy()
    for y in range(rows):
        squared_distances = distance[y]
        for row_offset in range(1, rows):
            above, below = row_distances[max(y - row_offset, 0)], row_distances[min(y + row_offset, rows - 1)]
            squared_offset, unresolved_count = np.float32(row_offset * row_offset), 0
            for x in range(columns):
                squared_distances[x] = min(squared_distances[x], min(above[x], below[x]) + squared_offset)
                unresolved_count += squared_distances[x] > squared_offset
            if not unresolved_count:
                break
        for x in range(columns):
            squared_distances[x] = np.sqrt(squared_distances[x])
    return distance


@compile_kernel
def snap_to_gradient_peaks(points: FloatArray, edges: Mask, field: Float32Array) -> FloatArray:
    """Return the (n, 2) grid `points`, with those on `edges` moved to the subpixel gradient maximum."""
    snapped = points.copy()
    for i in range(len(points)):
        x, y = int(points[i, 0]), int(points[i, 1])
        if edges[y, x]:
            peak = field[2, y, x]
            dx, dy = field[0, y, x] / peak, field[1, y, x] / peak
            ahead, behind = (
                sample_bilinear(field[2], x + dx, y + dy)[0],
                sample_bilinear(field[2], x - dx, y - dy)[0],
            )
            shift = compute_peak_offset(behind, peak, ahead)
            snapped[i, 0], snapped[i, 1] = x + shift * dx, y + shift * dy
    return snapped
