"""The plane of the first two principal components, in which shapes and their energies are plotted."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.procrustes import match_nearest_mean
from wormtrail.core.model.shape_set import ShapeSet
from wormtrail.core.priors.kernel_density import (
    CONTROL_POINT_COUNT,
    KernelDensityModel,
    align_to_reference,
    compute_shape_energy,
    select_control_points,
)

_MIN_STD_RADII = 0.02
_BORDER_STDS = 1.5


class ShapeSpace:
    """Positions are root-mean-square displacements of the control points, in radii."""

    def __init__(self, shapes: ShapeSet, model: KernelDensityModel) -> None:
        self._model = model
        self._cluster_means = shapes.compute_cluster_means()
        self._mean = model.examples.mean(axis=0)
        deviations = model.examples - self._mean
        self._axes = np.linalg.eigh(deviations.T @ deviations)[1][:, :-3:-1].T
        self.positions: FloatArray = self.project_control_points(select_control_points(shapes.points))
        """(examples, 2): the positions of the training shapes."""
        self._standard_deviations = np.maximum(self.positions.std(axis=0), _MIN_STD_RADII)
        border = _BORDER_STDS * self._standard_deviations.mean()
        self.bounds: tuple[FloatArray, FloatArray] = (
            self.positions.min(axis=0) - border,
            self.positions.max(axis=0) + border,
        )
        """The minimum and maximum (x, y) of a plot."""

    def project_control_points(self, points: FloatArray) -> FloatArray:
        """Return the (n, 2) positions of (n, CONTROL_POINT_COUNT, 2) `points`."""
        flat = align_to_reference(points, self._model.reference).reshape(len(points), -1)
        return (flat - self._mean) @ self._axes.T / np.sqrt(CONTROL_POINT_COUNT)

    def project_contour(self, contour: Contour) -> FloatArray:
        """Return the (2,) position of a `contour` in canonical coordinates, with any vertex count."""
        landmarks = match_nearest_mean(contour, self._cluster_means)[0]
        return self.project_control_points(select_control_points(landmarks)[None])[0]

    def compute_energies(self, positions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the KSDE energy and the squared Mahalanobis distance of PCA at (n, 2) `positions`."""
        flat = self._mean + np.sqrt(CONTROL_POINT_COUNT) * positions @ self._axes
        shapes = flat.reshape(len(positions), -1, 2)
        unused_gradient = np.empty((CONTROL_POINT_COUNT, 2))
        kernel_energies = np.array(
            [compute_shape_energy(self._model, shape, unused_gradient) for shape in shapes]
        )
        return kernel_energies, ((positions / self._standard_deviations) ** 2).sum(axis=1)

    def compute_energy_maps(self, grid_size: int = 64) -> tuple[FloatArray, FloatArray]:
        """Return both energies on a square grid of `grid_size` over `bounds`, indexed [y, x]."""
        x, y = np.meshgrid(*np.linspace(*self.bounds, grid_size).T)
        kernel_energies, pca_energies = self.compute_energies(np.column_stack((x.ravel(), y.ravel())))
        return kernel_energies.reshape(grid_size, grid_size), pca_energies.reshape(grid_size, grid_size)
