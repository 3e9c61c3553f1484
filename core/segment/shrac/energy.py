"""The image energy (eq. 2 to 4): the negative mean edge strength along the contour, or the learned cost."""

from typing import NamedTuple, Self

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.imaging.gradients import (
    apply_gaussian_blur,
    compute_gradients,
    sample_bilinear,
    saturate_gradients,
)
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.priors.kernel_density import CONTROL_POINT_STRIDE
from wormtrail.core.priors.parameters import EdgeSigns
from wormtrail.core.segment.shrac.settings import Polarity

_SATURATION_KNEE = 1.2
_SAMPLES_PER_SEGMENT = 2
# The smoothing constant that makes the absolute value differentiable at zero.
_ABS_EPSILON = 0.01
_FIXED_WEIGHTS = {
    Polarity.ABSOLUTE: (0.0, 1.0),
    Polarity.BRIGHT_INSIDE: (-1.0, 0.0),
    Polarity.DARK_INSIDE: (1.0, 0.0),
}
# The cost of moving a control point sideways from its profile, per squared profile step.
_LATERAL_COST = 0.02


class ImageTerm(NamedTuple):
    """The weighted image energy in working pixels, as a named tuple so that kernels accept it.

    It is the sum of an edge term and a profile term, of which one has empty arrays.
    """

    field: Float32Array
    """The result of `compute_edge_field`."""
    edge_weights: FloatArray
    """The result of `compute_edge_weights`, multiplied by w."""
    profile_centers: Contour
    profile_steps: FloatArray
    """(control points, 2): the vector between consecutive entries of each profile."""
    profile_costs: FloatArray
    """(control points, offsets): the cost of each control point along a line, multiplied by w."""

    @classmethod
    def from_edges(cls, field: Float32Array, edge_weights: FloatArray) -> Self:
        empty = np.empty((0, 2))
        return cls(field, edge_weights, empty, empty, empty)

    @classmethod
    def from_profiles(cls, centers: Contour, steps: FloatArray, costs: FloatArray) -> Self:
        return cls(np.empty((0, 0, 0), np.float32), np.empty((0, 2)), centers, steps, costs)


def compute_edge_field(pixels: Float32Array, window_sigma: float) -> Float32Array:
    """Return the saturated gradient field of `pixels` after a Gaussian blur of `window_sigma` pixels."""
    field = compute_gradients(apply_gaussian_blur(pixels, window_sigma))
    saturate_gradients(field, _SATURATION_KNEE)
    return field


def compute_edge_weights(signs: EdgeSigns, polarity: Polarity) -> FloatArray:
    """Return the (control points, 2) weights of signed and absolute edge strength for each segment."""
    midpoints = slice(CONTROL_POINT_STRIDE // 2, None, CONTROL_POINT_STRIDE)
    weights = np.column_stack((signs.signed, signs.absolute))[midpoints].copy()
    if polarity is not Polarity.LEARNED:
        weights[:] = _FIXED_WEIGHTS[polarity]
    return weights


@compile_kernel
def compute_segment_energy(
    field: Float32Array,
    x: float,
    y: float,
    dx: float,
    dy: float,
    signed_weight: float,
    absolute_weight: float,
) -> tuple[float, float, float, float, float]:
    """Return the energy of the segment from (`x`, `y`) along (`dx`, `dy`), and its endpoint derivatives."""
    inverse_length = 1 / np.sqrt(dx * dx + dy * dy + 1e-12)
    nx, ny = dy * inverse_length, -dx * inverse_length
    energy = start_x = start_y = end_x = end_y = 0.0
    for sample in range(_SAMPLES_PER_SEGMENT):
        t = (sample + 0.5) / _SAMPLES_PER_SEGMENT
        gx, gx_x, gx_y = sample_bilinear(field[0], x + t * dx, y + t * dy)
        gy, gy_x, gy_y = sample_bilinear(field[1], x + t * dx, y + t * dy)
        normal_gradient = nx * gx + ny * gy
        magnitude = np.sqrt(normal_gradient * normal_gradient + _ABS_EPSILON)
        energy -= (signed_weight * normal_gradient + absolute_weight * magnitude) / _SAMPLES_PER_SEGMENT
        factor = -(signed_weight + absolute_weight * normal_gradient / magnitude) / _SAMPLES_PER_SEGMENT
        energy_dx, energy_dy = factor * (nx * gx_x + ny * gy_x), factor * (nx * gx_y + ny * gy_y)
        rotation_derivative = factor * (ny * gx - nx * gy) * inverse_length
        start_x += (1 - t) * energy_dx - rotation_derivative * nx
        start_y += (1 - t) * energy_dy - rotation_derivative * ny
        end_x += t * energy_dx + rotation_derivative * nx
        end_y += t * energy_dy + rotation_derivative * ny
    return energy, start_x, start_y, end_x, end_y


@compile_kernel
def compute_point_energy(term: ImageTerm, index: int, x: float, y: float) -> tuple[float, float, float]:
    """Return the profile cost of control point `index` at (`x`, `y`), and its x and y derivatives."""
    step_x, step_y = term.profile_steps[index, 0], term.profile_steps[index, 1]
    inverse_squared_step = 1 / (step_x * step_x + step_y * step_y)
    nx, ny = step_x * inverse_squared_step, step_y * inverse_squared_step
    dx, dy = x - term.profile_centers[index, 0], y - term.profile_centers[index, 1]
    costs, last = term.profile_costs, term.profile_costs.shape[1] - 1
    position, lateral = dx * nx + dy * ny + last / 2, dy * nx - dx * ny
    # A quadratic B-spline gives L-BFGS a continuous gradient. The comparison also clamps NaN.
    position = min(position, last + 1.0) if position > -1 else -1.0
    nearest = int(np.floor(position + 0.5))
    before, after = costs[index, max(nearest - 1, 0)], costs[index, min(nearest + 1, last)]
    center, fraction = costs[index, min(max(nearest, 0), last)], position - nearest
    slope, curvature = (after - before) / 2, after - 2 * center + before
    energy = center + curvature / 8 + fraction * (slope + fraction * curvature / 2)
    normal_derivative, lateral_derivative = slope + fraction * curvature, 2 * _LATERAL_COST * lateral
    return (
        energy + _LATERAL_COST * lateral * lateral,
        normal_derivative * nx - lateral_derivative * ny,
        normal_derivative * ny + lateral_derivative * nx,
    )


@compile_kernel
def add_image_energy(term: ImageTerm, points: Contour, gradient: FloatArray) -> float:
    """Return the image energy of (n, 2) `points` (eq. 4), and add its derivatives to `gradient`."""
    total, field, weights = 0.0, term.field, term.edge_weights
    for i in range(len(term.profile_costs)):
        energy, energy_dx, energy_dy = compute_point_energy(term, i, points[i, 0], points[i, 1])
        total += energy / len(points)
        gradient[i, 0] += energy_dx / len(points)
        gradient[i, 1] += energy_dy / len(points)
    for i in range(len(weights)):
        next_index = (i + 1) % len(points)
        x, y = points[i, 0], points[i, 1]
        signed_weight, absolute_weight = weights[i, 0] / len(points), weights[i, 1] / len(points)
        energy, start_x, start_y, end_x, end_y = compute_segment_energy(
            field, x, y, points[next_index, 0] - x, points[next_index, 1] - y, signed_weight, absolute_weight
        )
        total += energy
        gradient[i, 0] += start_x
        gradient[i, 1] += start_y
        gradient[next_index, 0] += end_x
        gradient[next_index, 1] += end_y
    return total
