"""Quasi-Newton (L-BFGS) minimization of the joint energy of eq. 1."""

from functools import cache

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.priors.kernel_density import KernelDensityModel, compute_shape_energy
from wormtrail.core.segment.shrac.energy import ImageTerm, add_image_energy

# The shape distance, in radii, whose energy at w = 1 equals that of losing all edges.
_SHAPE_DISTANCE_UNIT_RADII = 0.07
_HISTORY_SIZE = 6
# The approximate number of neighbors on each side that move with a point.
_SMOOTHING_LENGTH_POINTS = 2.0
_MAX_STEP_PIXELS = 2.0
_ENERGY_TOLERANCE = 1e-4


def refine_contour(
    model: KernelDensityModel, term: ImageTerm, points: Contour, max_iterations: int
) -> tuple[FloatArray, FloatArray]:
    """Return the (iterates, points, 2) contours and their energies, beginning with the initial `points`.

    `points` are in the working pixels of `term`.
    """
    shape_weight = model.energy_scale / _SHAPE_DISTANCE_UNIT_RADII**2
    return _minimize_energy(
        model,
        shape_weight,
        term,
        np.ascontiguousarray(points),
        _build_preconditioner(len(points)),
        max_iterations,
    )


@cache
def _build_preconditioner(point_count: int) -> FloatArray:
    """Return the initial inverse Hessian: a circulant low-pass filter that keeps the contour smooth."""
    response = (
        1 / (1 + (2 * _SMOOTHING_LENGTH_POINTS * np.sin(np.pi * np.fft.rfftfreq(point_count))) ** 2) ** 2
    )
    indices = np.arange(point_count)
    return np.kron(np.fft.irfft(response, point_count)[indices[:, None] - indices], np.eye(2))


@compile_kernel
def compute_joint_energy(
    model: KernelDensityModel,
    shape_weight: float,
    term: ImageTerm,
    position: FloatArray,
    gradient: FloatArray,
) -> float:
    """Return eq. 1 for the flattened control points `position`, and write its derivatives into `gradient`."""
    points, point_gradients = position.reshape(-1, 2), gradient.reshape(-1, 2)
    energy = shape_weight * compute_shape_energy(model, points, point_gradients)
    for i in range(len(gradient)):
        gradient[i] *= shape_weight
    return energy + add_image_energy(term, points, point_gradients)


@compile_kernel
def _compute_dot_product(first: FloatArray, second: FloatArray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compile_kernel
def _add_scaled(target: FloatArray, base: FloatArray, factor: float, delta: FloatArray) -> None:
    for i in range(len(target)):
        target[i] = base[i] + factor * delta[i]


@compile_kernel
def _apply_inverse_hessian(
    gradient: FloatArray,
    position_deltas: FloatArray,
    gradient_deltas: FloatArray,
    history_length: int,
    preconditioner: FloatArray,
) -> FloatArray:
    """Return the inverse Hessian times `gradient`, by the L-BFGS two-loop recursion."""
    residual, result, alphas = gradient.copy(), np.empty(len(gradient)), np.empty(history_length)
    oldest = max(history_length - _HISTORY_SIZE, 0)
    for k in range(history_length - 1, oldest - 1, -1):
        alphas[k] = _compute_dot_product(position_deltas[k], residual) / _compute_dot_product(
            position_deltas[k], gradient_deltas[k]
        )
        _add_scaled(residual, residual, -alphas[k], gradient_deltas[k])
    scale = 1e6  # Without curvature information, the first step has the maximum length.
    if history_length:
        for i in range(len(gradient)):
            result[i] = _compute_dot_product(preconditioner[i], gradient_deltas[history_length - 1])
        scale = _compute_dot_product(
            position_deltas[history_length - 1], gradient_deltas[history_length - 1]
        ) / _compute_dot_product(gradient_deltas[history_length - 1], result)
    for i in range(len(gradient)):
        result[i] = scale * _compute_dot_product(preconditioner[i], residual)
    for k in range(oldest, history_length):
        _add_scaled(
            result,
            result,
            alphas[k]
            - _compute_dot_product(gradient_deltas[k], result)
            / _compute_dot_product(position_deltas[k], gradient_deltas[k]),
            position_deltas[k],
        )
    return result


@compile_kernel
def _minimize_energy(
    model: KernelDensityModel,
    shape_weight: float,
    term: ImageTerm,
    points: Contour,
    preconditioner: FloatArray,
    max_iterations: int,
) -> tuple[FloatArray, FloatArray]:
    """Run L-BFGS with an Armijo backtracking line search. See `refine_contour`."""
    size = points.size
    iterates, energies = np.empty((max_iterations + 1, size)), np.empty(max_iterations + 1)
    position_deltas, gradient_deltas = np.empty((max_iterations, size)), np.empty((max_iterations, size))
    gradient, next_gradient = np.zeros(size), np.empty(size)
    _add_scaled(
        iterates[0], points.reshape(-1), 0.0, gradient
    )  # Copies the points; slice assignment compiles slowly.
    energies[0] = compute_joint_energy(model, shape_weight, term, iterates[0], gradient)
    # numba types a literal separately, which would compile `_apply_inverse_hessian` twice.
    history_length: int = np.int64(0)  # type: ignore[assignment]
    iteration = 0
    while iteration < max_iterations:
        direction, max_component = (
            _apply_inverse_hessian(
                gradient, position_deltas, gradient_deltas, history_length, preconditioner
            ),
            1e-12,
        )
        for value in direction:
            max_component = max(max_component, abs(value))
        step_size, decrease = min(1.0, _MAX_STEP_PIXELS / max_component), 0.0
        for _ in range(6):
            _add_scaled(iterates[iteration + 1], iterates[iteration], -step_size, direction)
            energies[iteration + 1] = compute_joint_energy(
                model, shape_weight, term, iterates[iteration + 1], next_gradient
            )
            decrease = energies[iteration] - energies[iteration + 1]
            if decrease > 1e-4 * step_size * _compute_dot_product(gradient, direction):
                break
            step_size /= 3
        if not decrease > 0:
            break
        _add_scaled(position_deltas[history_length], iterates[iteration + 1], -1.0, iterates[iteration])
        _add_scaled(gradient_deltas[history_length], next_gradient, -1.0, gradient)
        # The curvature condition keeps the inverse Hessian positive definite.
        history_length += (
            _compute_dot_product(position_deltas[history_length], gradient_deltas[history_length]) > 1e-12
        )
        gradient, next_gradient, iteration = next_gradient, gradient, iteration + 1
        if decrease < _ENERGY_TOLERANCE:
            break
    return iterates[: iteration + 1].reshape(iteration + 1, -1, 2), energies[: iteration + 1]
