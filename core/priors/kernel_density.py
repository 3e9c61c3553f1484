"""ShRAC's shape prior: kernel space density estimation (KSDE, eq. 5), invariant to similarity transforms."""

from typing import NamedTuple

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, limit_samples
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT, normalize_shapes
from wormtrail.core.geometry.procrustes import compute_procrustes_angle, rotate_shapes
from wormtrail.core.jit.compiler import compile_kernel

CONTROL_POINT_STRIDE = 2
CONTROL_POINT_COUNT = LANDMARK_COUNT // CONTROL_POINT_STRIDE
_MAX_EXAMPLE_COUNT = 256
_BANDWIDTH_FACTOR = 1.5
# The minimum bandwidth, in radii. A narrower kernel has no gradient at the initial contour, and a single
# example has no nearest neighbor.
_MIN_BANDWIDTH_RADII = 0.12
_EXPLAINED_VARIANCE_RATIO = 0.98
_MAX_COMPONENT_COUNT = 24
_MIN_EIGENVALUE = 1e-3


class KernelDensityModel(NamedTuple):
    """A KSDE model, as a named tuple so that kernels accept it. Distances are root mean square, in radii."""

    examples: FloatArray
    """(examples, 2 * CONTROL_POINT_COUNT): the aligned, flattened control points."""
    reference: Contour
    bandwidth: float
    """The standard deviation of the Gaussian kernel."""
    components: FloatArray
    """(components, examples): eigenvectors of the centered kernel matrix, divided by sqrt(eigenvalue)."""
    component_weights: FloatArray
    """1 / lambda_j - 1 / lambda_perp in eq. 5."""
    residual_variance: float
    """lambda_perp in eq. 5."""
    kernel_means: FloatArray
    """(examples,): the row means of the kernel matrix."""

    @property
    def energy_scale(self) -> float:
        """The factor that converts the energy to a squared distance from the examples, in radii squared."""
        return self.residual_variance * self.bandwidth**2


def select_control_points(points: FloatArray) -> FloatArray:
    """Subsample (..., LANDMARK_COUNT, 2) landmarks to (..., CONTROL_POINT_COUNT, 2) control points."""
    return np.ascontiguousarray(points[..., ::CONTROL_POINT_STRIDE, :])


def align_to_reference(points: FloatArray, reference: Contour) -> FloatArray:
    """Center (..., n, 2) `points`, scale them to radius 1 and rotate them onto `reference` (Procrustes)."""
    normalized = normalize_shapes(points)
    return rotate_shapes(normalized, -compute_procrustes_angle(reference, normalized))


def fit_kernel_density(shapes: FloatArray) -> KernelDensityModel:
    """Fit the model to (examples, LANDMARK_COUNT, 2) `shapes` in correspondence, of any cluster count."""
    points = select_control_points(limit_samples(shapes, _MAX_EXAMPLE_COUNT))
    example_count = len(points)
    reference = normalize_shapes(points.mean(axis=0))
    examples = align_to_reference(points, reference).reshape(example_count, -1)
    squared_distances = (2 - 2 * examples @ examples.T / CONTROL_POINT_COUNT).clip(0)
    mean_neighbor_distance = np.sqrt(np.sort(squared_distances, axis=1)[:, min(1, example_count - 1)]).mean()
    bandwidth = max(_BANDWIDTH_FACTOR * float(mean_neighbor_distance), _MIN_BANDWIDTH_RADII)
    kernel_matrix = np.exp(-squared_distances / (2 * bandwidth**2))
    kernel_means = kernel_matrix.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(
        kernel_matrix - kernel_means - kernel_means[:, None] + kernel_means.mean()
    )
    eigenvalues, eigenvectors = eigenvalues[::-1].clip(0), eigenvectors[:, ::-1]
    required_count = (
        np.searchsorted(np.cumsum(eigenvalues), _EXPLAINED_VARIANCE_RATIO * eigenvalues.sum()) + 1
    )
    component_count = min(
        int(required_count),
        _MAX_COMPONENT_COUNT,
        np.count_nonzero(eigenvalues / example_count > _MIN_EIGENVALUE),
    )
    variances = eigenvalues[:component_count] / example_count
    residual_variance = float(variances[-1] if component_count else _MIN_EIGENVALUE) / 2
    components = np.ascontiguousarray(
        (eigenvectors[:, :component_count] / np.sqrt(eigenvalues[:component_count])).T
    )
    return KernelDensityModel(
        examples,
        reference,
        bandwidth,
        components,
        1 / variances - 1 / residual_variance,
        residual_variance,
        kernel_means,
    )


@compile_kernel
def compute_shape_energy(model: KernelDensityModel, points: Contour, gradient: FloatArray) -> float:
    """Return eq. 5 for (n, 2) control `points` in any pose, and write its derivatives into `gradient`."""
    count, reference = len(points), model.reference
    mean_x, mean_y = points[:, 0].sum() / count, points[:, 1].sum() / count
    sum_of_squares = dot_sum = cross_sum = 0.0
    for i in range(count):
        x, y = points[i, 0] - mean_x, points[i, 1] - mean_y
        sum_of_squares += x * x + y * y
        dot_sum += reference[i, 0] * x + reference[i, 1] * y
        cross_sum += reference[i, 0] * y - reference[i, 1] * x
    radius, correlation = np.sqrt(sum_of_squares / count), np.sqrt(dot_sum * dot_sum + cross_sum * cross_sum)
    cos, sin = dot_sum / (correlation * radius), cross_sum / (correlation * radius)
    shape, shape_gradient = np.empty(2 * count), np.zeros(2 * count)
    for i in range(count):
        x, y = points[i, 0] - mean_x, points[i, 1] - mean_y
        shape[2 * i], shape[2 * i + 1] = cos * x + sin * y, cos * y - sin * x
    energy = _compute_aligned_energy(model, shape, shape_gradient)
    # Alignment cancels scaling and rotation, so project those components out of the gradient.
    scale_component = rotation_component = 0.0
    for i in range(count):
        scale_component += (
            shape_gradient[2 * i] * shape[2 * i] + shape_gradient[2 * i + 1] * shape[2 * i + 1]
        ) / count
        rotation_component += (
            (shape_gradient[2 * i + 1] * shape[2 * i] - shape_gradient[2 * i] * shape[2 * i + 1])
            * radius
            / correlation
        )
    for i in range(count):
        x = shape_gradient[2 * i] - scale_component * shape[2 * i] + rotation_component * reference[i, 1]
        y = (
            shape_gradient[2 * i + 1]
            - scale_component * shape[2 * i + 1]
            - rotation_component * reference[i, 0]
        )
        gradient[i, 0], gradient[i, 1] = cos * x - sin * y, sin * x + cos * y
    return energy


@compile_kernel
def _compute_aligned_energy(
    model: KernelDensityModel, shape: FloatArray, shape_gradient: FloatArray
) -> float:
    """Return eq. 5 for an aligned, flattened `shape`, and add its derivatives to `shape_gradient`."""
    count, gamma = len(model.examples), 1 / (len(shape) * model.bandwidth**2)
    kernel_values, kernel_gradient = np.empty(count), np.empty(count)
    for i in range(count):
        example, squared_distance = model.examples[i], 0.0
        for j in range(len(shape)):
            squared_distance += (shape[j] - example[j]) ** 2
        kernel_values[i] = np.exp(-squared_distance * gamma)
        kernel_gradient[i] = -2 / (count * model.residual_variance)
    energy = (
        1 - 2 * kernel_values.sum() / count + model.kernel_means.sum() / count
    ) / model.residual_variance
    for j in range(len(model.component_weights)):
        # Each component sums to zero, so the centering terms that are constant over examples cancel.
        component, projection = model.components[j], 0.0
        for i in range(count):
            projection += component[i] * (kernel_values[i] - model.kernel_means[i])
        energy += model.component_weights[j] * projection**2
        factor = 2 * model.component_weights[j] * projection
        for i in range(count):
            kernel_gradient[i] += factor * component[i]
    for i in range(count):
        example, coefficient = model.examples[i], 2 * gamma * kernel_gradient[i] * kernel_values[i]
        for j in range(len(shape)):
            shape_gradient[j] += coefficient * (example[j] - shape[j])
    return energy
