"""Backpropagation for `CircularConvNet`, and the second-order SOAP optimizer."""

from collections.abc import Callable

import numpy as np

from wormtrail.core.appearance.network import DILATIONS, CircularConvNet, apply_softmax, compute_layer_shapes
from wormtrail.core.geometry.arrays import Float32Array
from wormtrail.core.jit.compiler import compile_kernel

type _MatrixProduct = Callable[[Float32Array, Float32Array], Float32Array]

_LEARNING_RATE = 0.014
_BETA_1 = 0.9
_BETA_2 = 0.99
_WEIGHT_DECAY = 0.3


def initialize_network(
    feature_count: int, widths: tuple[int, int], output_count: int, rng: np.random.Generator
) -> CircularConvNet:
    """Return a network with Gaussian weights scaled by their fan-in, and zero biases."""
    shapes = compute_layer_shapes(feature_count, *widths, output_count)
    gains = [1.0, 1.4, *[0.5] * len(DILATIONS), 0.1]
    weights = [
        rng.normal(0, gain / np.sqrt(shape[0]), shape) for shape, gain in zip(shapes, gains, strict=True)
    ]
    return CircularConvNet(
        tuple(layer.astype(np.float32) for layer in weights),
        tuple(np.zeros(shape[1], np.float32) for shape in shapes),
    )


def compute_learning_rate(update: int, update_count: int) -> float:
    """Return the rate for the 0-based `update`: a linear warm-up, a plateau, then linear decay."""
    return _LEARNING_RATE * min((update + 1) / 20, 1, max(1.4 * (1 - update / update_count), 0.01))


def compute_loss_gradients(
    network: CircularConvNet, features: Float32Array, targets: Float32Array
) -> list[Float32Array]:
    """Return the gradient of the mean cross-entropy for each layer, with the bias as the last row.

    `features` is (contours, points, features) and `targets` is (contours, points, classes).
    """
    tape: list[tuple[Float32Array, Float32Array]] = []
    logit_gradient = (apply_softmax(network(features, tape)) - targets).reshape(-1, targets.shape[2])
    logit_gradient /= len(logit_gradient)
    gradients = [np.empty((len(weights) + 1, weights.shape[1]), np.float32) for weights in network.weights]

    def backpropagate_layer(index: int, output_gradient: Float32Array) -> Float32Array:
        inputs, output = tape[index]
        if index != -1:
            output_gradient = output_gradient * (output > 0)
        np.matmul(inputs.T, output_gradient, out=gradients[index][:-1])
        gradients[index][-1] = np.ones(len(inputs), np.float32) @ output_gradient
        return output_gradient @ network.weights[index].T if index else output_gradient

    hidden_gradient = backpropagate_layer(-1, logit_gradient)
    for index, dilation in reversed(list(enumerate(DILATIONS, 2))):
        _scatter_neighbor_gradients(
            hidden_gradient, backpropagate_layer(index, hidden_gradient), features.shape[1], dilation
        )
    backpropagate_layer(0, backpropagate_layer(1, hidden_gradient))
    return gradients


@compile_kernel
def _scatter_neighbor_gradients(
    hidden_gradient: Float32Array, input_gradient: Float32Array, point_count: int, dilation: int
) -> None:
    """Add `input_gradient` to `hidden_gradient` by the transpose of the neighbor gather (col2im)."""
    rows, width = hidden_gradient.shape
    tap_gradients = input_gradient.reshape(rows, 3, width)
    for row in range(rows):
        point = row % point_count
        for tap in range(3):
            source = row - point + (point + (tap - 1) * dilation) % point_count
            for column in range(width):
                hidden_gradient[source, column] += tap_gradients[row, tap, column]


class SoapOptimizer:
    """Adam in the eigenbases of each gradient's row and column covariances (Vyas et al., 2024)."""

    def __init__(self, network: CircularConvNet, multiply: _MatrixProduct = np.matmul) -> None:
        self._network = network
        self._layer_states = [
            _LayerState(len(weights) + 1, weights.shape[1], multiply) for weights in network.weights
        ]
        self._step_count = 0

    def apply_gradients(self, gradients: list[Float32Array], learning_rate: float) -> None:
        """Update the network in place from the result of `compute_loss_gradients`, with weight decay."""
        self._step_count += 1
        network = self._network
        for layer_state, gradient, weights, bias in zip(
            self._layer_states, gradients, network.weights, network.biases, strict=True
        ):
            update = layer_state.compute_update(gradient, self._step_count)
            update *= learning_rate
            weights *= 1 - learning_rate * _WEIGHT_DECAY
            weights -= update[:-1]
            bias -= update[-1]


class _LayerState:
    def __init__(self, rows: int, columns: int, multiply: _MatrixProduct) -> None:
        self._multiply = multiply
        self._covariances = [np.zeros((size, size), np.float32) for size in (rows, columns)]
        self._left_basis, self._right_basis = (np.eye(size, dtype=np.float32) for size in (rows, columns))
        self._first_moment = np.zeros((rows, columns), np.float32)
        self._second_moment = np.zeros((rows, columns), np.float32)

    def compute_update(self, gradient: Float32Array, step: int) -> Float32Array:
        if step < 30 or step % 3 == 0:
            for covariance, factor in zip(self._covariances, (gradient, gradient.T), strict=True):
                covariance *= 0.97
                covariance += self._multiply(factor, factor.T)
        if step in (4, 12, 30) or step % 60 == 0:
            self._update_eigenbases()
        rotated = self._multiply(self._multiply(self._left_basis.T, gradient), self._right_basis)
        _apply_adam_step(
            rotated,
            self._first_moment,
            self._second_moment,
            np.float32(np.sqrt(1 - _BETA_2**step) / (1 - _BETA_1**step)),
        )
        return self._multiply(self._multiply(self._left_basis, rotated), self._right_basis.T)

    def _update_eigenbases(self) -> None:
        left, right = (
            np.ascontiguousarray(np.linalg.eigh(covariance)[1]) for covariance in self._covariances
        )
        left_rotation, right_rotation = left.T @ self._left_basis, self._right_basis.T @ right
        self._first_moment = left_rotation @ self._first_moment @ right_rotation
        self._second_moment = left_rotation**2 @ self._second_moment @ right_rotation**2
        self._left_basis, self._right_basis = left, right


@compile_kernel
def _apply_adam_step(
    gradient: Float32Array,
    first_moment: Float32Array,
    second_moment: Float32Array,
    bias_correction: np.float32,
) -> None:
    """Update both moments, and overwrite `gradient` with the Adam step."""
    for row in range(len(gradient)):
        for column in range(gradient.shape[1]):
            # The offset prevents the moments of an inactive unit from decaying to slow subnormal numbers.
            value = gradient[row, column] + np.float32(1e-12)
            first_moment[row, column] += np.float32(1 - _BETA_1) * (value - first_moment[row, column])
            second_moment[row, column] += np.float32(1 - _BETA_2) * (
                value * value - second_moment[row, column]
            )
            gradient[row, column] = (
                bias_correction
                * first_moment[row, column]
                / (np.sqrt(second_moment[row, column]) + np.float32(1e-7))
            )
