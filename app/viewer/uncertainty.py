"""The regions of an unreviewed 3D structure that are highlighted for review."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.segmentation import UncertainRegion


class Uncertainty(NamedTuple):
    regions: tuple[UncertainRegion, ...] = ()
    flagged_slices: tuple[int, ...] = ()
    """The slices whose contours need review."""

    def contains_points(self, points: FloatArray, geometry: VolumeGeometry) -> NDArray[np.bool_]:
        """Return which of the (n, 3) patient coordinates `points` lie in a region or on a flagged slice."""
        is_inside = np.zeros(len(points), np.bool_)
        for region in self.regions:
            center = geometry.voxel_to_patient(np.array(region.center))
            is_inside |= np.linalg.norm(points - center, axis=1) <= region.radius_mm
        if self.flagged_slices:
            # A point on the upper or lower face of a slice lies between two slice indices.
            z = geometry.patient_to_voxel(points)[:, 2]
            is_inside |= np.isin(np.floor(z), self.flagged_slices) | np.isin(np.ceil(z), self.flagged_slices)
        return is_inside


NO_UNCERTAINTY = Uncertainty()
