"""The intensities inside and around a contour, which are evidence independent of the prior."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import map_coordinates

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_normals, compute_perimeter, compute_signed_area
from wormtrail.core.model.canonical_view import CanonicalView

# The sampling offsets along the outward normal, in units of 2 x area / perimeter (the radius of a disk).
_INTERIOR_OFFSETS = np.array([-0.8, -0.6, -0.4, -0.2])
_SURROUND_OFFSETS = np.array([0.15, 0.3])
_MIN_CONTRAST_FRACTION = 0.4
"""The fraction of the median contrast below which a vertex counts as not enclosed."""


@dataclass(frozen=True)
class RegionIntensity:
    interior: float
    """The median intensity inside the contour."""
    contrast: float
    """`interior` minus the median of the surround. Its magnitude is at least the interior's deviation."""
    enclosed_fraction: float
    """The fraction of the vertices at which the surround contrasts with the interior."""

    @classmethod
    def from_contour(cls, view: CanonicalView, contour: Contour) -> Self:
        """Sample the image of `view` along the normals of the clockwise canonical `contour`."""
        thickness = 2 * abs(compute_signed_area(contour)) / max(compute_perimeter(contour), 1e-6)
        steps = thickness * compute_normals(contour)
        interior = sample_intensities(view, contour + _INTERIOR_OFFSETS[:, None, None] * steps)
        surround = sample_intensities(view, contour + _SURROUND_OFFSETS[:, None, None] * steps).mean(axis=0)
        median = float(np.median(interior))
        contrast = float(np.median(median - surround))
        is_enclosed = (median - surround) * contrast > _MIN_CONTRAST_FRACTION * contrast**2
        magnitude = max(abs(contrast), float(interior.std()), 1e-9)
        return cls(median, float(np.copysign(magnitude, contrast)), float(is_enclosed.mean()))

    def compute_fading(self, reference: RegionIntensity) -> float:
        """Return 0 if `interior` equals that of `reference`, and 1 if it equals the reference's surround."""
        return (reference.interior - self.interior) / reference.contrast


def sample_intensities(view: CanonicalView, points: FloatArray) -> FloatArray:
    """Return the bilinearly interpolated pixel values at the (..., 2) canonical `points`."""
    x, y = np.moveaxis(view.to_pixels(points), -1, 0)
    return np.asarray(map_coordinates(view.image.pixels, (y, x), np.float64, order=1, mode="nearest"))
