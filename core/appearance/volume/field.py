"""Scalar fields on regular grids, with separable resampling and trilinear sampling.

Points are in grid space: millimeters along the (slice, row, column) axes of a volume, from its first voxel.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.jit.matrix import multiply_matrices

type AxisCoordinates = tuple[FloatArray, ...]
"""The increasing grid-space coordinates of the samples along each of the three axes."""


@dataclass(frozen=True, eq=False)
class Field:
    values: Float32Array
    origin: FloatArray
    """(3,) position of `values[0, 0, 0]`."""
    spacing: FloatArray

    @classmethod
    def from_coordinates(cls, values: Float32Array, coordinates: AxisCoordinates) -> Self:
        """Create a field from evenly spaced `coordinates`, at least two on each axis."""
        origin = np.array([axis[0] for axis in coordinates])
        return cls(values, origin, np.array([axis[1] for axis in coordinates]) - origin)

    @property
    def coordinates(self) -> AxisCoordinates:
        axes = zip(self.origin, self.spacing, self.values.shape, strict=True)
        return tuple(start + step * np.arange(count) for start, step, count in axes)

    @property
    def end(self) -> FloatArray:
        """(3,) position of `values[-1, -1, -1]`."""
        return self.origin + self.spacing * (np.array(self.values.shape) - 1)

    def replace_values(self, values: np.ndarray) -> Field:
        return Field(np.ascontiguousarray(values, np.float32), self.origin, self.spacing)

    def get_points(self, flat_indices: np.ndarray) -> FloatArray:
        """Return the (n, 3) positions of the samples at `flat_indices`."""
        return self.origin + self.spacing * np.column_stack(np.unravel_index(flat_indices, self.values.shape))

    def compute_bounds(self, threshold: float) -> tuple[FloatArray, FloatArray]:
        """Return the corners of the box around the values >= `threshold`, or around the maximum."""
        mask = self.values >= min(threshold, float(self.values.max()))
        projection = mask.any(axis=0)
        lines = mask.any(axis=(1, 2)), projection.any(axis=1), projection.any(axis=0)
        lower, upper = np.array([np.flatnonzero(line)[[0, -1]] for line in lines]).T
        return self.origin + self.spacing * lower, self.origin + self.spacing * upper

    def crop(self, lower: FloatArray, upper: FloatArray) -> Field:
        """Return the samples that cover the box from `lower` to `upper`, at least two on each axis."""
        shape = np.array(self.values.shape)
        start = np.clip(np.floor((lower - self.origin) / self.spacing), 0, shape - 2).astype(int)
        stop = np.clip(np.ceil((upper - self.origin) / self.spacing) + 1, start + 2, shape).astype(int)
        values = np.ascontiguousarray(self.values[tuple(map(slice, start, stop, strict=True))])
        return Field(values, self.origin + start * self.spacing, self.spacing)

    def resample(self, coordinates: AxisCoordinates, sigma: float = 0.0, *, pad: bool = False) -> Field:
        """Blur by a Gaussian of `sigma` mm, and interpolate at `coordinates`.

        Beyond the grid, the values are zero with `pad`, and otherwise those of the nearest sample.
        """
        z, y, x = (
            _create_resampling_matrix(count, (target - start) / step, sigma / step, pad)
            for count, start, step, target in zip(
                self.values.shape, self.origin, self.spacing, coordinates, strict=True
            )
        )
        values = np.ascontiguousarray(self.values)
        # The product along the rows is dense, so it runs where the array is smallest.
        is_reduced = len(z) * len(y) < values.shape[0] * values.shape[1]
        if not is_reduced:
            values = _resample_columns(values, x)
        values = _multiply_sparse(z, values.reshape(1, len(values), -1)).reshape(len(z), *values.shape[1:])
        values = _multiply_sparse(y, values)
        if is_reduced:
            values = _resample_columns(values, x)
        return Field.from_coordinates(values, coordinates)

    def blur(self, sigma: float) -> Field:
        """Blur by a Gaussian of `sigma` mm, onto a grid about as coarse as `sigma`."""
        counts = np.ceil((self.end - self.origin) / np.maximum(self.spacing, sigma) - 1e-6).astype(int) + 1
        return self.resample(tuple(map(np.linspace, self.origin, self.end, counts, strict=True)), sigma)

    def sample(self, points: FloatArray | Float32Array) -> Float32Array:
        """Interpolate at (n, 3) `points`."""
        result = np.empty((len(points), 1), np.float32)
        bases = np.zeros((len(points), 3, 3), np.float32)
        self.sample_stencil(points, bases, np.zeros((1, 3)), result, 0)
        return result[:, 0]

    def sample_stencil(
        self,
        points: FloatArray | Float32Array,
        bases: Float32Array,
        offsets: FloatArray,
        output: Float32Array,
        column: int,
    ) -> None:
        """Write the value at `points[i] + offsets[j] @ bases[i]` to `output[i, column + j]`."""
        indices = np.ascontiguousarray((points - self.origin) / self.spacing, np.float32)
        scale = (1 / self.spacing).astype(np.float32)
        components = np.ascontiguousarray(offsets.T, np.float32)
        _sample_stencil(self.values, indices, bases, scale, components, output, column)


@compile_kernel
def _create_resampling_matrix(count: int, positions: FloatArray, sigma: float, pad: bool) -> Float32Array:
    """Return the (len(positions), count) product of linear interpolation and a Gaussian, in sample units."""
    radius = int(np.ceil(3.5 * sigma)) - 1 if sigma > 0.3 else 0
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 0.3)) ** 2)
    matrix = np.zeros((len(positions), count), np.float32)
    for row in range(len(positions)):
        position = positions[row] if pad else min(max(positions[row], 0), count - 1)
        for center in range(max(int(position), 0), min(int(position) + 2, count)):
            weight = 1 - abs(position - center)
            if weight >= 1e-4:
                start, stop = max(center - radius, 0), min(center + radius + 1, count)
                taps = kernel[start - center + radius : stop - center + radius]
                weight /= taps.sum()
                for tap in range(len(taps)):
                    matrix[row, start + tap] += weight * taps[tap]
    return matrix


def _resample_columns(values: Float32Array, matrix: Float32Array) -> Float32Array:
    return multiply_matrices(values.reshape(-1, values.shape[2]), matrix.T).reshape(*values.shape[:2], -1)


@compile_kernel
def _multiply_sparse(matrix: Float32Array, values: Float32Array) -> Float32Array:
    """Return `matrix @ values` for a 3D `values`, skipping the zeros of `matrix`."""
    result = np.zeros((len(values), len(matrix), values.shape[2]), np.float32)
    for row in range(len(matrix)):
        columns = np.flatnonzero(matrix[row])
        for plane in range(len(values)):
            output = result[plane, row]
            for column in columns:
                weight, line = matrix[row, column], values[plane, column]
                for i in range(len(output)):
                    output[i] += weight * line[i]
    return result


@compile_kernel
def _sample_stencil(
    values: Float32Array,
    centers: Float32Array,
    bases: Float32Array,
    scale: Float32Array,
    offsets: Float32Array,
    output: Float32Array,
    column: int,
) -> None:
    flat = values.reshape(-1)
    count = offsets.shape[1]
    cells = np.empty((3, count), np.int32)
    fractions = np.empty((3, count), np.float32)
    # Unsigned indices avoid numba's negative-index check.
    dx, dy, dz = np.uint64(1), np.uint64(values.shape[2]), np.uint64(values.shape[1] * values.shape[2])
    for i in range(len(centers)):
        for axis in range(3):
            center, limit = centers[i, axis], np.float32(values.shape[axis] - 1.001)
            a = bases[i, 0, axis] * scale[axis]
            b = bases[i, 1, axis] * scale[axis]
            c = bases[i, 2, axis] * scale[axis]
            for j in range(count):
                position = center + a * offsets[0, j] + b * offsets[1, j] + c * offsets[2, j]
                position = position if position > 0 else np.float32(0)
                position = position if position < limit else limit
                cell = np.int32(position)
                cells[axis, j] = cell
                fractions[axis, j] = position - np.float32(cell)
        row = output[i, column:]
        for j in range(count):
            k = np.uint64(cells[0, j]) * dz + np.uint64(cells[1, j]) * dy + np.uint64(cells[2, j])
            z, y, x = fractions[0, j], fractions[1, j], fractions[2, j]
            v00 = flat[k] + x * (flat[k + dx] - flat[k])
            v01 = flat[k + dy] + x * (flat[k + dy + dx] - flat[k + dy])
            k += dz
            v10 = flat[k] + x * (flat[k + dx] - flat[k])
            v11 = flat[k + dy] + x * (flat[k + dy + dx] - flat[k + dy])
            near = v00 + y * (v01 - v00)
            row[j] = near + z * (v10 + y * (v11 - v10) - near)
