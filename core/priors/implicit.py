"""The worm's shape prior: principal modes of signed distance maps (Yan and Kassim, eq. 6 and 7)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray, limit_samples
from wormtrail.core.geometry.correspondence import normalize_shapes
from wormtrail.core.geometry.distance_maps import compute_signed_distance_map
from wormtrail.core.geometry.procrustes import compute_procrustes_angle, compute_thickness, rotate_shapes
from wormtrail.core.geometry.raster import find_isocontours
from wormtrail.core.jit.compiler import compile_kernel

_MAX_MODE_COUNT = 12
# The example limit. The eigendecomposition takes cubic time, and the leading modes have converged by then.
_MAX_EXAMPLE_COUNT = 256
_BORDER_RADII = 0.3
_CELLS_PER_THICKNESS = 7
_CELL_SIZE_RANGE_RADII = (0.012, 0.05)
# The minimum standard deviation of stretch and shear, because a single example has no variance.
_MIN_STRETCH_STD = 0.08
_MIN_ROTATION_STD = 0.05


@dataclass(frozen=True, eq=False)
class ImplicitShapeModel:
    """A PCA model of signed distance maps, indexed [y, x] and negative inside. Lengths are in shape radii."""

    mean: Float32Array
    modes: Float32Array
    """(modes, rows, columns), each scaled to one standard deviation, so mode weights are standard normal."""
    explained_variance_ratios: FloatArray
    origin: FloatArray
    """The (x, y) position of cell [0, 0]."""
    cell_size: float
    reference: Contour
    """The mean landmarks, to which the examples were rotationally aligned."""
    rotation_std: float
    """The standard deviation of the examples' rotation, in radians."""
    mean_landmarks: Contour
    landmark_modes: FloatArray
    """(modes, landmarks, 2): the displacement of `mean_landmarks` that accompanies each of `modes`."""

    @classmethod
    def from_shapes(cls, shapes: FloatArray) -> ImplicitShapeModel:
        """Fit the model to (examples, landmarks, 2) normalized `shapes` in correspondence."""
        shapes = limit_samples(shapes, _MAX_EXAMPLE_COUNT)
        example_count = len(shapes)
        reference = normalize_shapes(shapes.mean(axis=0))
        angles = compute_procrustes_angle(reference, shapes)
        aligned = rotate_shapes(shapes, -angles)
        cell_size = float(
            np.clip(compute_thickness(reference) / _CELLS_PER_THICKNESS, *_CELL_SIZE_RANGE_RADII)
        )
        origin = aligned.min(axis=(0, 1)) - _BORDER_RADII
        columns, rows = (
            np.ceil((aligned.max(axis=(0, 1)) + _BORDER_RADII - origin) / cell_size).astype(int) + 1
        )
        maps = np.array(
            [
                cell_size * compute_signed_distance_map((shape - origin) / cell_size, rows, columns)
                for shape in aligned
            ]
        )
        mean = maps.mean(axis=0)
        mean_landmarks = aligned.mean(axis=0)
        scales = np.repeat(
            [1 / np.sqrt(max(example_count - 1, 1)), _MIN_STRETCH_STD / example_count], [example_count, 2]
        )[:, None, None]
        deviations = scales * np.concatenate((maps - mean, _compute_stretch_modes(mean, origin, cell_size)))
        # The zero level set moves against the direction in which the map is sampled.
        landmark_stretches = [mean_landmarks * (-1, 1), -mean_landmarks[:, ::-1]]
        landmark_deviations = scales * np.concatenate((aligned - mean_landmarks, landmark_stretches))
        coefficients, variance_ratios = _compute_mode_coefficients(deviations)
        rotation_std = float(np.hypot(angles.std(), _MIN_ROTATION_STD))
        return cls(
            mean.astype(np.float32),
            np.tensordot(coefficients, deviations, 1).astype(np.float32),
            variance_ratios,
            origin,
            cell_size,
            reference,
            rotation_std,
            mean_landmarks,
            np.tensordot(coefficients, landmark_deviations, 1),
        )

    def reconstruct_contours(self, mode_weights: Sequence[float] = ()) -> tuple[Contour, ...]:
        """Return the zero level set for the leading `mode_weights` (eq. 6). A thin shape may split."""
        distances = np.empty(self.mean.shape, np.float32)
        fill_distance_map(
            self.mean, self.modes, np.array(mode_weights[: len(self.modes)], np.float64), distances
        )
        padded = np.pad(distances, 1, constant_values=1.0)
        return tuple(
            (contour - 1) * self.cell_size + self.origin for contour in find_isocontours(padded, 0.0)
        )


def _compute_stretch_modes(mean: FloatArray, origin: FloatArray, cell_size: float) -> FloatArray:
    """Return the derivatives of the `mean` map for a unit stretch along the axes and along the diagonals."""
    y, x = np.indices(mean.shape) * cell_size + origin[::-1, None, None]
    gradient_y, gradient_x = np.gradient(mean, cell_size)
    return np.array([gradient_x * x - gradient_y * y, gradient_x * y + gradient_y * x])


def _compute_mode_coefficients(deviations: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the (modes, deviations) weights that form the principal modes, and their variance ratios."""
    flat = deviations.reshape(len(deviations), -1)
    # With far fewer examples than cells, the Gram matrix gives the SVD faster.
    variances, eigenvectors = np.linalg.eigh(flat @ flat.T)
    leading_indices = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:_MAX_MODE_COUNT]
    return eigenvectors[:, leading_indices].T, variances[leading_indices] / variances.sum()


@compile_kernel
def fill_distance_map(
    mean: Float32Array, modes: Float32Array, weights: FloatArray, result: Float32Array
) -> None:
    """Write eq. 6 into `result`. `weights` apply to the leading `modes`, in standard deviations."""
    flat_result, flat_mean, flat_modes = result.reshape(-1), mean.reshape(-1), modes.reshape(len(modes), -1)
    for i in range(len(flat_result)):
        flat_result[i] = flat_mean[i]
    for mode in range(len(weights)):
        weight = np.float32(weights[mode])
        for i in range(len(flat_result)):
            flat_result[i] += weight * flat_modes[mode, i]
