"""Image gradients for the worm, ShRAC and their initialization, invariant to the intensity scale."""

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array
from wormtrail.core.jit.compiler import compile_kernel


@compile_kernel
def apply_gaussian_blur(pixels: Float32Array, sigma: float) -> Float32Array:
    """Blur the (rows, columns) `pixels` with a Gaussian of `sigma` pixels, replicating the border."""
    rows, columns = pixels.shape
    radius = int(np.ceil(2.5 * sigma))
    taps = np.empty(2 * radius + 1, np.float32)
    for tap in range(len(taps)):
        taps[tap] = np.exp(-0.5 * ((tap - radius) / sigma) ** 2)
    weight_sum = taps.sum()
    line, result = np.empty(columns + 2 * radius, np.float32), np.zeros((rows, columns), np.float32)
    line_interior = line[radius : radius + columns]
    for y in range(rows):
        line[:] = 0
        for tap in range(len(taps)):
            source, weight = pixels[min(max(y + tap - radius, 0), rows - 1)], taps[tap] / weight_sum
            for x in range(columns):
                line_interior[x] += weight * source[x]
        line[:radius], line[radius + columns :] = line_interior[0], line_interior[-1]
        target = result[y]
        for tap in range(len(taps)):
            source, weight = line[tap : tap + columns], taps[tap] / weight_sum
            for x in range(columns):
                target[x] += weight * source[x]
    return result


@compile_kernel
def compute_gradients(pixels: Float32Array) -> Float32Array:
    """Return the x gradient, y gradient and magnitude by central differences, as (3, rows, columns).

    The values are divided by the mean magnitude, and are 0 on the border.
    """
    rows, columns = pixels.shape
    field = np.zeros((3, rows, columns), np.float32)
    for y in range(1, rows - 1):
        above, row, below = pixels[y - 1], pixels[y], pixels[y + 1]
        gradient_x, gradient_y, magnitude = field[0, y], field[1, y], field[2, y]
        for x in range(columns - 2):
            dx, dy = row[x + 2] - row[x], below[x + 1] - above[x + 1]
            gradient_x[x + 1], gradient_y[x + 1], magnitude[x + 1] = dx, dy, np.sqrt(dx * dx + dy * dy)
    scale = np.float32(rows * columns / (field[2].sum() + 1e-30))
    values = field.reshape(-1)
    for i in range(len(values)):
        values[i] *= scale
    return field


@compile_kernel
def saturate_gradients(field: Float32Array, knee: float) -> None:
    """Compress the magnitudes in the (3, rows, columns) `field` toward 1 above `knee`, in place.

    This prevents a short, strong edge from outweighing a long, weak one.
    """
    gradient_x, gradient_y, magnitude = field[0].reshape(-1), field[1].reshape(-1), field[2].reshape(-1)
    knee_squared = np.float32(knee * knee)
    for i in range(len(magnitude)):
        scale = np.float32(1) / np.sqrt(magnitude[i] * magnitude[i] + knee_squared)
        gradient_x[i] *= scale
        gradient_y[i] *= scale
        magnitude[i] *= scale


@compile_kernel
def compute_peak_offset(before: float, center: float, after: float) -> float:
    """Return the offset from `center` of the peak of a parabola through three samples, clamped to +/-0.7."""
    return min(max(0.5 * (after - before) / max(2 * center - before - after, 1e-9), -0.7), 0.7)


@compile_kernel
def sample_bilinear(pixels: Float32Array, x: float, y: float) -> tuple[float, float, float]:
    """Return the bilinear value at (`x`, `y`) and its x and y derivatives, replicating the border."""
    rows, columns = pixels.shape
    clamped_x = min(x, columns - 1.001) if x > 0 else 0.0
    clamped_y = min(y, rows - 1.001) if y > 0 else 0.0
    left, top = np.uint64(clamped_x), np.uint64(clamped_y)
    right, bottom = left + np.uint64(1), top + np.uint64(1)
    u, v = clamped_x - left, clamped_y - top
    upper_slope = pixels[top, right] - pixels[top, left]
    lower_slope = pixels[bottom, right] - pixels[bottom, left]
    upper, lower = pixels[top, left] + u * upper_slope, pixels[bottom, left] + u * lower_slope
    gradient_x = upper_slope + v * (lower_slope - upper_slope) if clamped_x == x else 0.0
    return upper + v * (lower - upper), gradient_x, lower - upper if clamped_y == y else 0.0
