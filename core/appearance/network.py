"""A small network on a closed contour: two pointwise layers, then residual dilated circular convolutions."""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array
from wormtrail.core.jit.compiler import compile_kernel

DILATIONS = (1, 3, 9)
"""The dilation of each residual circular convolution (kernel size 3)."""


@dataclass(frozen=True, eq=False)
class CircularConvNet:
    weights: tuple[Float32Array, ...]
    """The two pointwise layers, the convolutions and the output layer, each (inputs, outputs)."""
    biases: tuple[Float32Array, ...]

    def __post_init__(self) -> None:
        shapes = [weights.shape for weights in self.weights]
        if len(shapes) != len(DILATIONS) + 3 or any(len(shape) != 2 for shape in shapes):
            raise ValueError(f"a network has weight shapes {shapes}, expected {len(DILATIONS) + 3} matrices")
        expected = compute_layer_shapes(shapes[0][0], shapes[0][1], shapes[1][1], shapes[-1][1])
        bias_shapes = [bias.shape for bias in self.biases]
        if shapes != expected or bias_shapes != [shape[1:] for shape in shapes]:
            raise ValueError(f"a network's weight shapes {shapes} and bias shapes {bias_shapes} do not match")

    def __call__(
        self, features: Float32Array, tape: list[tuple[Float32Array, Float32Array]] | None = None
    ) -> Float32Array:
        """Return (contours, points, outputs) logits for (contours, points, features) `features`.

        Each layer's input and output are appended to `tape`, if given, for backpropagation.
        """
        contour_count, point_count, _ = features.shape

        def apply_layer(index: int, inputs: Float32Array) -> Float32Array:
            output = inputs @ self.weights[index]
            add_bias_and_clamp(output, self.biases[index], np.float32(-np.inf if index == -1 else 0))
            if tape is not None:
                tape.append((inputs, output))
            return output

        hidden = apply_layer(1, apply_layer(0, features.reshape(contour_count * point_count, -1)))
        for index, dilation in enumerate(DILATIONS, 2):
            hidden = hidden + apply_layer(index, _gather_neighbors(hidden, point_count, dilation))
        return apply_layer(-1, hidden).reshape(contour_count, point_count, -1)


def compute_layer_shapes(
    feature_count: int, first_width: int, width: int, output_count: int
) -> list[tuple[int, int]]:
    """Return the (inputs, outputs) shape of each layer's weights."""
    return [
        (feature_count, first_width),
        (first_width, width),
        *[(3 * width, width)] * len(DILATIONS),
        (width, output_count),
    ]


def apply_softmax(logits: Float32Array) -> Float32Array:
    """Apply the softmax to `logits` along the last axis, in place."""
    rows = logits.reshape(-1, logits.shape[-1])
    _subtract_row_maxima(rows)
    np.exp(rows, out=rows)
    _normalize_rows(rows)
    return logits


@compile_kernel
def _subtract_row_maxima(rows: Float32Array) -> None:
    for row in range(len(rows)):
        maximum = rows[row, 0]
        for column in range(rows.shape[1]):
            maximum = max(maximum, rows[row, column])
        for column in range(rows.shape[1]):
            # Clip to avoid subnormal numbers, on which arithmetic is many times slower.
            rows[row, column] = max(rows[row, column] - maximum, np.float32(-20))


@compile_kernel
def _normalize_rows(rows: Float32Array) -> None:
    for row in range(len(rows)):
        total = np.float32(0)
        for column in range(rows.shape[1]):
            total += rows[row, column]
        for column in range(rows.shape[1]):
            rows[row, column] /= total


@compile_kernel
def add_bias_and_clamp(values: Float32Array, bias: Float32Array, minimum: np.float32) -> None:
    for row in range(len(values)):
        for column in range(len(bias)):
            value = values[row, column] + bias[column]
            values[row, column] = value if value > minimum else minimum


@compile_kernel
def _gather_neighbors(hidden: Float32Array, point_count: int, dilation: int) -> Float32Array:
    """Concatenate each row of `hidden` with its circular neighbors at `dilation` (im2col)."""
    rows, width = hidden.shape
    result = np.empty((rows, 3, width), np.float32)
    for row in range(rows):
        point = row % point_count
        for tap in range(3):
            source = row - point + (point + (tap - 1) * dilation) % point_count
            for column in range(width):
                result[row, tap, column] = hidden[source, column]
    return result.reshape(rows, 3 * width)
