"""The sizes and positions of a structure's examples, which set the scale of every stage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray

_AIR_HOUNSFIELD_UNITS = -700
_REFERENCE_MARGIN_HOUNSFIELD_UNITS = 60


@dataclass(frozen=True, eq=False)
class StructureStatistics:
    axes: FloatArray
    """(3, 3) unit vectors in patient space, as rows. The first is the normal of the examples' slices."""
    spacing: FloatArray
    """(3,) median voxel size along `axes`, in mm."""
    deviations: FloatArray
    """(example_count, 3) standard deviation of each example's voxel positions along `axes`, in mm."""
    volumes_mm3: FloatArray
    """(example_count,) volume of each example, in mm³."""
    positions: FloatArray
    """(example_count, 3) patient-space offset of an interior point from the tissue's centroid, in mm."""
    hounsfield_units: FloatArray
    """Each example's median CT number, or empty if they are not all CT."""

    def __post_init__(self) -> None:
        count = self.volumes_mm3.size
        arrays = (
            self.axes,
            self.spacing,
            self.deviations,
            self.volumes_mm3,
            self.positions,
            self.hounsfield_units,
        )
        shapes = [array.shape for array in arrays]
        if not count or shapes != [
            (3, 3),
            (3,),
            (count, 3),
            (count,),
            (count, 3),
            (count if self.hounsfield_units.size else 0,),
        ]:
            raise ValueError(f"The statistics have inconsistent shapes {shapes}.")
        if not all(np.isfinite(array).all() for array in arrays) or min(map(np.min, arrays[1:4])) <= 0:
            raise ValueError(
                "The statistics must be finite, and spacing, deviations and volumes_mm3 must be positive."
            )
        if not np.allclose(self.axes @ self.axes.T, np.eye(3), atol=1e-3):
            raise ValueError(f"axes must be orthonormal, but is {self.axes.tolist()}.")

    @cached_property
    def mean_deviations(self) -> FloatArray:
        return np.asarray(np.exp(np.log(self.deviations).mean(axis=0)))

    @cached_property
    def radius(self) -> float:
        """The typical root-mean-square distance from the centroid, in mm."""
        return float(np.linalg.norm(self.mean_deviations))

    @cached_property
    def volume_mm3(self) -> float:
        return float(np.exp(np.log(self.volumes_mm3).mean()))

    def get_reference_range(self, values: np.ndarray) -> tuple[float, float]:
        """Return the structure's plausible intensities among `values`. Only CT numbers are limited."""
        if not self.hounsfield_units.size or not has_hounsfield_units(values):
            return -np.inf, np.inf
        margin = _REFERENCE_MARGIN_HOUNSFIELD_UNITS
        return float(self.hounsfield_units.min() - margin), float(self.hounsfield_units.max() + margin)


def has_hounsfield_units(values: np.ndarray) -> bool:
    """Return whether `values` has air at about -1000, since a NIfTI file does not store the modality."""
    return bool(-1100 < np.quantile(values.flat[:: values.size // 10_000 + 1], 0.01) < _AIR_HOUNSFIELD_UNITS)
