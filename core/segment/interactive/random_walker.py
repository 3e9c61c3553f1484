"""The random walker with a prior at every voxel (Grady, 2005), solved by conjugate gradients."""

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, Mask

_SMOOTHNESS_WEIGHT = 10.0
_MIN_AFFINITY = 0.01
_FIXED_VOXEL_WEIGHT = 1e3
# The prior makes the system well conditioned, so few iterations suffice.
_ITERATION_COUNT = 20


def smooth_scores(
    scores: Float32Array, is_fixed: Mask, intensity: Float32Array, spacing: FloatArray
) -> Float32Array:
    """Diffuse `scores` between neighbors of similar `intensity`. `is_fixed` marks the seed voxels."""
    fidelity = np.where(is_fixed, np.float32(_FIXED_VOXEL_WEIGHT), np.float32(1))
    diagonal, edges = fidelity.copy(), []
    for axis in range(3):
        lower, upper = (
            (slice(None),) * axis + (axis_slice,) for axis_slice in (slice(None, -1), slice(1, None))
        )
        squared_differences = np.diff(intensity, axis=axis) ** 2
        affinities = np.exp(-squared_differences / (squared_differences.mean() + 1e-12)) + _MIN_AFFINITY
        weights = affinities * float(_SMOOTHNESS_WEIGHT * (spacing.min() / spacing[axis]) ** 2)
        diagonal[lower] += weights
        diagonal[upper] += weights
        edges.append((lower, upper, weights))

    def apply_system_matrix(vector: Float32Array) -> Float32Array:
        product = diagonal * vector
        for lower, upper, weights in edges:
            product[lower] -= weights * vector[upper]
            product[upper] -= weights * vector[lower]
        return product

    solution = scores.copy()
    residual = fidelity * scores - apply_system_matrix(solution)
    direction = residual / diagonal
    residual_norm = np.vdot(residual, direction)
    for _ in range(_ITERATION_COUNT):
        if residual_norm < 1e-6:
            break
        product = apply_system_matrix(direction)
        step = residual_norm / np.vdot(direction, product)
        solution += step * direction
        residual -= step * product
        preconditioned = residual / diagonal
        previous_norm, residual_norm = residual_norm, np.vdot(residual, preconditioned)
        direction = preconditioned + residual_norm / previous_norm * direction
    return solution
