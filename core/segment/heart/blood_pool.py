"""The left ventricular cavity on one image, as the reference for position, scale and intensity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_centroid, resample_contour
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.image import Image
from wormtrail.core.segment.heart import polar
from wormtrail.core.segment.propagation.intensity import sample_intensities

_TYPICAL_FIELD_OF_VIEW_MM = 350
"""The assumed extent of an uncalibrated image."""
_MYOCARDIUM_OFFSETS_MM = np.array([2.0, 3.0, 4.0, 5.0])
_BLOOD_RADIUS_FRACTIONS = np.array([0.2, 0.4, 0.6, 0.8])
_BLOOD_PERCENTILE = 80
"""Above the median, because the cavity includes papillary muscles."""


@dataclass(frozen=True, eq=False)
class BloodPool:
    """All coordinates are canonical."""

    view: CanonicalView
    center: FloatArray
    radii: FloatArray
    """(ANGLE_COUNT,): the smoothed endocardium."""

    @classmethod
    def from_endocardium(cls, image: Image, endocardium: Contour) -> Self:
        view = CanonicalView(image)
        contour = resample_contour(view.from_pixels(endocardium), 2 * polar.ANGLE_COUNT)
        center = compute_centroid(contour)
        return cls(view, center, gaussian_filter1d(polar.to_radii(contour, center), 2, mode="wrap"))

    @property
    def unit_mm(self) -> float:
        return self.view.unit_mm or _TYPICAL_FIELD_OF_VIEW_MM / self.view.extent

    def sample_blood_fractions(self, points: FloatArray) -> FloatArray:
        """Return the intensities at (..., 2) `points`, scaled so that myocardium is 0 and blood is 1."""
        myocardium, blood = self._reference_intensities
        return (sample_intensities(self.view, points) - myocardium) / (blood - myocardium or 1)

    @cached_property
    def _reference_intensities(self) -> tuple[float, float]:
        wall_radii = self.radii + _MYOCARDIUM_OFFSETS_MM[:, None] / self.unit_mm
        wall, cavity = (
            sample_intensities(self.view, polar.from_radii(radii, self.center))
            for radii in (wall_radii, _BLOOD_RADIUS_FRACTIONS[:, None] * self.radii)
        )
        return float(np.median(wall)), float(np.percentile(cavity, _BLOOD_PERCENTILE))
