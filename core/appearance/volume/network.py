"""A multilayer perceptron that classifies one point from its features."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import expit

from wormtrail.core.appearance.network import add_bias_and_clamp
from wormtrail.core.geometry.arrays import Float32Array
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.jit.matrix import multiply_matrices


@dataclass(frozen=True, eq=False)
class Perceptron:
    """ReLU layers that end in one logit."""

    weights: tuple[Float32Array, ...]
    biases: tuple[Float32Array, ...]

    def __post_init__(self) -> None:
        shapes = [weights.shape for weights in self.weights]
        if (
            not shapes
            or any(len(shape) != 2 for shape in shapes)
            or [shape[1] for shape in shapes] != [*(shape[0] for shape in shapes[1:]), 1]
            or [bias.shape for bias in self.biases] != [shape[1:] for shape in shapes]
        ):
            raise ValueError(f"The weight shapes {shapes} and their biases do not form a perceptron.")

    @classmethod
    def from_widths(cls, widths: tuple[int, ...], rng: np.random.Generator) -> Self:
        """Create random weights for the input and hidden layers of `widths`."""
        shapes = list(pairwise((*widths, 1)))
        return cls(
            tuple(rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes),
            tuple(np.zeros(shape[1], np.float32) for shape in shapes),
        )

    def compute_logits(self, features: Float32Array) -> Float32Array:
        """Map (n, feature_count) `features` to (n,) logits."""
        return self._compute_activations(features)[-1][:, 0]

    def compute_gradients(self, features: Float32Array, targets: Float32Array) -> list[Float32Array]:
        """Return the mean cross-entropy's gradient for each layer, with that of the bias as a last row."""
        *inputs, logits = self._compute_activations(features)
        error = (expit(np.clip(logits, -15, 15)) - targets[:, None]) / np.float32(len(targets))
        ones = np.ones(len(targets), np.float32)
        gradients = []
        for index in reversed(range(len(inputs))):
            gradients.append(np.vstack((multiply_matrices(inputs[index].T, error), ones @ error)))
            if index:
                error = multiply_matrices(error, self.weights[index].T)
                _mask_inactive(error, inputs[index])
        return gradients[::-1]

    def _compute_activations(self, features: Float32Array) -> list[Float32Array]:
        activations = [features]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            output = multiply_matrices(activations[-1], weights)
            add_bias_and_clamp(output, bias, np.float32(-np.inf if weights is self.weights[-1] else 0))
            activations.append(output)
        return activations


@compile_kernel
def _mask_inactive(error: Float32Array, activations: Float32Array) -> None:
    for row in range(len(error)):
        for column in range(error.shape[1]):
            error[row, column] = error[row, column] if activations[row, column] > 0 else np.float32(0)
