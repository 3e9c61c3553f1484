"""Antialiased resampling of an image on a rectilinear grid."""

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, IntArray
from wormtrail.core.jit.compiler import compile_kernel


@compile_kernel
def _compute_filter_taps(positions: FloatArray, radius: float, size: int) -> tuple[IntArray, Float32Array]:
    """Return the pixel indices and weights of a triangle filter of `radius` at each of `positions`."""
    tap_count = int(np.ceil(2 * radius))
    indices = np.empty((len(positions), tap_count), np.int64)
    weights = np.empty((len(positions), tap_count), np.float32)
    for i, position in enumerate(positions):
        first_index = int(np.floor(position - radius)) + 1
        weight_sum = 0.0
        for tap in range(tap_count):
            indices[i, tap] = min(max(first_index + tap, 0), size - 1)
            weights[i, tap] = max(0.0, 1 - abs(first_index + tap - position) / radius)
            weight_sum += weights[i, tap]
        for tap in range(tap_count):
            weights[i, tap] /= weight_sum
    return indices, weights


@compile_kernel
def resample_grid(
    pixels: Float32Array, xs: FloatArray, ys: FloatArray, x_step: float, y_step: float
) -> Float32Array:
    """Sample `pixels` at the columns `xs` and rows `ys`, and return shape (len(ys), len(xs)).

    `x_step` and `y_step` are the sample intervals in pixels. An interval above 1 widens the antialiasing
    filter. The border is replicated.
    """
    columns, column_weights = _compute_filter_taps(xs, max(x_step, 1.0), pixels.shape[1])
    rows, row_weights = _compute_filter_taps(ys, max(y_step, 1.0), pixels.shape[0])
    left, right = columns.min(), columns.max() + 1
    line = np.empty(right - left, np.float32)
    result = np.empty((len(ys), len(xs)), np.float32)
    for y in range(len(ys)):
        line[:] = 0
        for tap in range(rows.shape[1]):
            source, weight = pixels[rows[y, tap], left:right], row_weights[y, tap]
            for x in range(len(line)):
                line[x] += weight * source[x]
        for x in range(len(xs)):
            value = np.float32(0)
            for tap in range(columns.shape[1]):
                value += column_weights[x, tap] * line[np.uint64(columns[x, tap] - left)]
            result[y, x] = value
    return result
