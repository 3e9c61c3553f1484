"""The position and size of a structure."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.geometry.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Pose:
    """The first and second moments of a structure, in grid space."""

    center: FloatArray
    covariance: FloatArray

    @classmethod
    def from_estimate(cls, estimate: Field) -> Self:
        """Compute the moments of the samples over 0.5, or of the maximum if there are none."""
        mask = (estimate.values >= min(0.5, float(estimate.values.max()))).astype(np.float32)
        coordinates = estimate.coordinates
        center, moments = np.empty(3), np.empty((3, 3))
        for axis in range(3):
            first, second = (other for other in range(3) if other != axis)
            projection = mask.sum(axis=axis).astype(np.float64)
            projection /= projection.sum()
            moments[first, second] = moments[second, first] = (
                coordinates[first] @ projection @ coordinates[second]
            )
            for index, marginal in ((first, projection.sum(axis=1)), (second, projection.sum(axis=0))):
                center[index] = marginal @ coordinates[index]
                moments[index, index] = marginal @ coordinates[index] ** 2
        return cls(center, moments - np.outer(center, center) + np.diag(estimate.spacing**2 / 12))

    @classmethod
    def from_click(cls, click: FloatArray, deviations: FloatArray, basis: FloatArray) -> Self:
        """Center a structure on `click`, with standard `deviations` along the rows of `basis`."""
        return cls(click, basis.T @ np.diag(deviations**2) @ basis)

    @property
    def radius(self) -> float:
        return float(np.sqrt(np.trace(self.covariance)))

    def compute_bounds(self, deviation_count: float) -> tuple[FloatArray, FloatArray]:
        margin = deviation_count * np.sqrt(np.diag(self.covariance))
        return self.center - margin, self.center + margin
