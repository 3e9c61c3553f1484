"""A Gaussian model of shape variation, which interpolates where the boundary is uncertain."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import circulant
from scipy.linalg.lapack import dposv

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.geometry.arrays import FloatArray, IntArray
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.shape_set import ShapeSet

# Each pair is (constant term, term that is divided by the example count).
_SLACK_FACTORS = (0.3, 5.0)
_MIN_STDS_RADII = (0.0025, 0.12)


@dataclass(frozen=True, eq=False)
class DeformationModel:
    means: FloatArray
    """(clusters, LANDMARK_COUNT, 2)."""
    covariances: FloatArray
    """(clusters, 2, LANDMARK_COUNT, 2, LANDMARK_COUNT): affine terms, sample covariance and smooth slack."""

    def __post_init__(self) -> None:
        cluster_count = len(self.means)
        shapes = (self.means.shape, self.covariances.shape)
        expected = ((cluster_count, LANDMARK_COUNT, 2), (cluster_count, 2, LANDMARK_COUNT, 2, LANDMARK_COUNT))
        if shapes != expected:
            raise ValueError(f"the deformation model has array shapes {shapes}, expected {expected}")

    @classmethod
    def from_shapes(cls, shapes: ShapeSet) -> DeformationModel:
        means = shapes.compute_cluster_means()
        covariances = [
            _estimate_covariance(mean, shapes.points[shapes.cluster_labels == cluster])
            for cluster, mean in enumerate(means)
        ]
        return cls(means, np.array(covariances))

    def fit_contours(
        self, contours: ContourBatch, offsets: FloatArray, variances: FloatArray
    ) -> ContourBatch:
        """Return the posterior mean of `contours`, given noisy boundary `offsets` along their normals.

        `offsets` and `variances` are (contours, points), in the units of `contours`.
        """
        means, cross_covariance, normal_covariance = self._align_model(contours)
        np.einsum("rpp->rp", normal_covariance)[...] += variances
        innovations = np.einsum("rpa,rpa->rp", contours.points - means, contours.normals) + offsets
        # Call LAPACK's Cholesky solver directly: at this size the overhead of the general solvers dominates.
        dual_coefficients = np.array(
            [
                dposv(matrix.T, row, overwrite_a=True)[1]
                for matrix, row in zip(normal_covariance, innovations, strict=True)
            ]
        )
        return ContourBatch(means + (cross_covariance @ dual_coefficients[..., None]).reshape(means.shape))

    def compute_normal_covariance(self, contour: FloatArray) -> FloatArray:
        """Return the (points, points) prior covariance of the normal displacements of `contour`."""
        return self._align_model(ContourBatch(contour[None]))[2][0]

    def _align_model(self, contours: ContourBatch) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the nearest cluster mean in each contour's pose, and the projected covariances."""
        means = self.means[:, :: LANDMARK_COUNT // contours.points.shape[1]]
        clusters = ((means[:, None] - contours.normalized_points) ** 2).sum(axis=(2, 3)).argmin(axis=0)
        aligned_means = means[clusters] * contours.radii[:, None, None] + contours.centers[:, None]
        return aligned_means, *_project_covariances(
            self.covariances, clusters, contours.normals, contours.radii
        )


@compile_kernel
def _project_covariances(
    covariances: FloatArray, clusters: IntArray, normals: FloatArray, radii: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the covariance of coordinates with normal displacements, and among normal displacements."""
    contour_count, point_count = normals.shape[:2]
    stride = LANDMARK_COUNT // point_count
    cross_covariance, normal_covariance = (
        np.empty((contour_count, 2 * point_count, point_count)),
        np.empty((contour_count, point_count, point_count)),
    )
    for contour_index in range(contour_count):
        nx, ny = (
            normals[contour_index, :, 0] * radii[contour_index] ** 2,
            normals[contour_index, :, 1] * radii[contour_index] ** 2,
        )
        for i in range(point_count):
            for axis in range(2):
                row = covariances[clusters[contour_index], axis, i * stride]
                for j in range(point_count):
                    column = np.uint64(j * stride)
                    cross_covariance[contour_index, 2 * i + axis, j] = (
                        row[0, column] * nx[j] + row[1, column] * ny[j]
                    )
            x, y = normals[contour_index, i, 0], normals[contour_index, i, 1]
            for j in range(point_count):
                normal_covariance[contour_index, i, j] = (
                    x * cross_covariance[contour_index, 2 * i, j]
                    + y * cross_covariance[contour_index, 2 * i + 1, j]
                )
    return cross_covariance, normal_covariance


def _estimate_covariance(mean: FloatArray, examples: FloatArray) -> FloatArray:
    """Return the regularized covariance of `examples`, indexed (axis, point, axis, point)."""
    example_count = len(examples)
    affine = np.column_stack((mean, np.ones(LANDMARK_COUNT)))
    residuals = examples - affine @ (np.linalg.pinv(affine) @ examples)
    flat = residuals.mT.reshape(example_count, -1)
    # The slack has the power spectrum of the residuals, and is larger for fewer examples.
    normal_residuals = (residuals * compute_normals(mean)).sum(axis=2)
    spectrum = (np.abs(np.fft.rfft(normal_residuals)) ** 2).mean(axis=0) / LANDMARK_COUNT
    spectrum *= _SLACK_FACTORS[0] + _SLACK_FACTORS[1] / example_count
    harmonics = np.maximum(np.arange(len(spectrum)), 2)
    spectrum += (
        (_MIN_STDS_RADII[0] ** 2 + (_MIN_STDS_RADII[1] / example_count) ** 2)
        * LANDMARK_COUNT
        * (2 / harmonics) ** 3.5
        / 8
    )
    axis_covariance = circulant(np.fft.irfft(spectrum)) + (affine * [0.02, 0.02, 0.1]) @ affine.T
    covariance = flat.T @ flat / example_count + np.kron(np.eye(2), axis_covariance)
    return covariance.reshape(2, LANDMARK_COUNT, 2, LANDMARK_COUNT)
