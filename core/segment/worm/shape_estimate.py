"""The MAP estimate of shape and pose (eq. 16), by iteratively reweighted Gauss-Newton steps."""

from typing import NamedTuple

import numpy as np

from wormtrail.core.appearance.contour_batch import select_coarse_landmarks
from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.geometry.contour import compute_perimeter
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.geometry.procrustes import compute_procrustes_angle
from wormtrail.core.imaging.gradients import sample_bilinear
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.priors.implicit import ImplicitShapeModel, fill_distance_map
from wormtrail.core.segment.initialization import Initialization
from wormtrail.core.segment.worm.graph import MAX_EDGE_DISTANCE, BoundaryEstimate
from wormtrail.core.segment.worm.settings import WormSettings

_POSE_PARAMETER_COUNT = 4
"""The parameters are x, y, log radius and angle, followed by the mode weights."""
_INITIAL_ITERATION_COUNT = 2
# The nominal contour length that scales the means in eq. 16. A constant avoids a shrinking bias.
_NOMINAL_LENGTH = 40.0
# The prior deviation of the pose from a located contour, and from an approximate one.
_POSE_STD_RADII = 0.1
_APPROXIMATE_POSE_STD_RADII = 0.2
# The assumed error of a located contour and of an approximate one, in working pixels.
_CONTOUR_STD_PIXELS = 0.5
_APPROXIMATE_CONTOUR_STD_PIXELS = 3.0
# The interval between the trail points that enter eq. 13, in steps.
_TRAIL_STRIDE = 4
_TRAIL_STD_PIXELS = 0.7
_PROJECTION_ITERATION_COUNT = 2
_NO_TRAIL = np.empty((0, 2))


class _ShapeModel(NamedTuple):
    """The arrays of an `ImplicitShapeModel`, and the Gaussian prior of the parameters."""

    mean: Float32Array
    modes: Float32Array
    origin: FloatArray
    cell_size: float
    mean_landmarks: Contour
    landmark_modes: FloatArray
    prior_means: FloatArray
    precisions: FloatArray


class ShapeEstimate:
    """The most probable shape given the boundary and the worm's trail, in canonical coordinates.

    It starts as the fit to `initialization`. `pixel_size` is the working pixel in canonical units.
    """

    def __init__(
        self,
        model: ImplicitShapeModel,
        initialization: Initialization,
        pixel_size: float,
        settings: WormSettings,
    ) -> None:
        contour, is_approximate = initialization.contour, initialization.is_approximate
        center, radius = compute_center_and_radius(contour)
        pose_std = _APPROXIMATE_POSE_STD_RADII if is_approximate else _POSE_STD_RADII
        self._parameters = np.zeros(_POSE_PARAMETER_COUNT + len(model.modes))
        angle = compute_procrustes_angle(model.reference, contour - center)
        self._parameters[:_POSE_PARAMETER_COUNT] = (*center, np.log(radius), angle)
        position_std = pose_std * float(radius)
        prior_stds = np.ones(len(self._parameters))
        prior_stds[:_POSE_PARAMETER_COUNT] = (position_std, position_std, pose_std, model.rotation_std)
        self._model = _ShapeModel(
            model.mean,
            model.modes,
            model.origin,
            model.cell_size,
            model.mean_landmarks,
            model.landmark_modes,
            self._parameters.copy(),
            prior_stds**-2,
        )
        self._shape_map = model.mean.copy()
        self._pixel_size = pixel_size
        self.contour = select_coarse_landmarks(contour).copy()
        """(COARSE_LANDMARK_COUNT, 2): the landmarks on the zero level set."""
        landmark_weight = _NOMINAL_LENGTH / len(self.contour)
        # The trail is a partial contour, so its total weight is proportional to the fraction traced.
        trail_point_weight = _NOMINAL_LENGTH * _TRAIL_STRIDE * pixel_size / compute_perimeter(contour)
        self._weights = (settings.edge_weight * landmark_weight, settings.trail_weight * trail_point_weight)
        contour_std = _APPROXIMATE_CONTOUR_STD_PIXELS if is_approximate else _CONTOUR_STD_PIXELS
        self.refit(
            BoundaryEstimate(self.contour, np.full(len(self.contour), contour_std * pixel_size)),
            iteration_count=_INITIAL_ITERATION_COUNT,
        )

    @property
    def shape_energy(self) -> float:
        """The last term of eq. 16: half the squared Mahalanobis norm of the mode weights."""
        return float((self._parameters[_POSE_PARAMETER_COUNT:] ** 2).sum() / 2)

    def refit(
        self, boundary: BoundaryEstimate, trail: FloatArray = _NO_TRAIL, iteration_count: int = 1
    ) -> None:
        """Take `iteration_count` steps toward the (n, 2) `trail` and `boundary`, which matches `contour`."""
        self.contour = _run_gauss_newton(
            self._model,
            self._parameters,
            self._shape_map,
            boundary,
            trail,
            self._weights,
            self._pixel_size,
            iteration_count,
        )


@compile_kernel
def _run_gauss_newton(
    model: _ShapeModel,
    parameters: FloatArray,
    shape_map: Float32Array,
    boundary: BoundaryEstimate,
    trail: FloatArray,
    weights: tuple[float, float],
    pixel_size: float,
    iteration_count: int,
) -> Contour:
    """Update `parameters` and their `shape_map` in place, and return the landmarks of the new shape."""
    landmarks = _compute_landmarks(model, parameters, shape_map, len(boundary.points))
    hessian, step = np.empty((len(parameters), len(parameters))), np.empty(len(parameters))
    for _ in range(iteration_count):
        rows = _linearize_residuals(
            model, parameters, shape_map, landmarks, boundary, trail, weights, pixel_size
        )
        for first in range(len(parameters)):
            for second in range(first, len(rows)):
                product = np.float32(0)
                for i in range(rows.shape[1]):
                    product += rows[first, i] * rows[second, i]
                if second < len(parameters):
                    hessian[first, second] = hessian[second, first] = product
                else:
                    step[first] = product
            hessian[first, first] += model.precisions[first]
            step[first] += model.precisions[first] * (model.prior_means[first] - parameters[first])
        _solve_linear_system(hessian, step)
        for i in range(len(parameters)):
            parameters[i] += step[i]
        fill_distance_map(model.mean, model.modes, parameters[_POSE_PARAMETER_COUNT:], shape_map)
        landmarks = _compute_landmarks(model, parameters, shape_map, len(boundary.points))
    return landmarks


@compile_kernel
def _solve_linear_system(matrix: FloatArray, vector: FloatArray) -> None:
    """Solve in place by Gauss-Jordan elimination. `matrix` is positive definite, so it needs no pivoting."""
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                vector[row] -= factor * vector[pivot]
                for column in range(pivot, len(vector)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(len(vector)):
        vector[row] /= matrix[row, row]


@compile_kernel
def _compute_landmarks(
    model: _ShapeModel, parameters: FloatArray, shape_map: Float32Array, landmark_count: int
) -> Contour:
    """Return evenly subsampled landmarks, projected onto the zero level set by Newton's method."""
    landmarks = np.empty((landmark_count, 2))
    origin, cell_size = model.origin, model.cell_size
    cos, sin = np.exp(parameters[2]) * np.cos(parameters[3]), np.exp(parameters[2]) * np.sin(parameters[3])
    for i in range(landmark_count):
        index = i * len(model.mean_landmarks) // landmark_count
        u, v = model.mean_landmarks[index, 0], model.mean_landmarks[index, 1]
        for mode in range(len(model.modes)):
            u += parameters[_POSE_PARAMETER_COUNT + mode] * model.landmark_modes[mode, index, 0]
            v += parameters[_POSE_PARAMETER_COUNT + mode] * model.landmark_modes[mode, index, 1]
        for _ in range(_PROJECTION_ITERATION_COUNT):
            level, du, dv = sample_bilinear(
                shape_map, (u - origin[0]) / cell_size, (v - origin[1]) / cell_size
            )
            step = level * cell_size / max(du * du + dv * dv, 0.5 * cell_size * cell_size)
            u, v = u - step * du, v - step * dv
        landmarks[i, 0] = parameters[0] + cos * u - sin * v
        landmarks[i, 1] = parameters[1] + sin * u + cos * v
    return landmarks


@compile_kernel
def _linearize_residuals(
    model: _ShapeModel,
    parameters: FloatArray,
    shape_map: Float32Array,
    landmarks: Contour,
    boundary: BoundaryEstimate,
    trail: FloatArray,
    weights: tuple[float, float],
    pixel_size: float,
) -> Float32Array:
    """Return the weighted least-squares system of eq. 14 at `landmarks` and of eq. 13 along `trail`.

    Each column holds one point's normal displacement per unit of each parameter, and then its residual.
    """
    modes, origin, cell_size = model.modes, model.origin, model.cell_size
    radius, cos, sin = np.exp(parameters[2]), np.cos(parameters[3]), np.sin(parameters[3])
    rows = np.zeros((len(parameters) + 1, len(landmarks) + len(trail) // _TRAIL_STRIDE), np.float32)
    for i in range(rows.shape[1]):
        is_landmark = i < len(landmarks)
        points, index = (landmarks, i) if is_landmark else (trail, (i - len(landmarks)) * _TRAIL_STRIDE)
        x, y = points[index, 0] - parameters[0], points[index, 1] - parameters[1]
        column = ((cos * x + sin * y) / radius - origin[0]) / cell_size
        row = ((cos * y - sin * x) / radius - origin[1]) / cell_size
        if not (0 <= row < modes.shape[1] - 1 and 0 <= column < modes.shape[2] - 1):
            continue
        level, du, dv = sample_bilinear(shape_map, column, row)
        norm = np.sqrt(du * du + dv * dv) + 1e-12
        nx, ny = (cos * du - sin * dv) / norm, (sin * du + cos * dv) / norm
        if is_landmark:
            dx, dy = boundary.points[i, 0] - landmarks[i, 0], boundary.points[i, 1] - landmarks[i, 1]
            residual, std, weight = nx * dx + ny * dy, boundary.stds[i], weights[0]
        else:
            residual, std, weight = level * radius, _TRAIL_STD_PIXELS * pixel_size, weights[1]
            if abs(residual) > MAX_EDGE_DISTANCE * pixel_size:
                continue
        # Dividing by the residual makes least squares minimize the L1 terms of the Laplacian densities.
        scale = np.sqrt(weight / (std * np.sqrt(residual * residual + std * std)))
        rows[0, i], rows[1, i] = scale * nx, scale * ny
        rows[2, i], rows[3, i] = scale * (nx * x + ny * y), scale * (ny * x - nx * y)
        for mode in range(len(modes)):
            mode_value = modes[mode, int(row + 0.5), int(column + 0.5)]
            rows[_POSE_PARAMETER_COUNT + mode, i] = -scale * radius * mode_value
        rows[-1, i] = scale * residual
    return rows
