"""The epicardium on all images, constrained by the endocardium and by the myocardium's incompressibility."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_centroid, resample_contour
from wormtrail.core.geometry.editing.regions import compute_area_outside, compute_enclosed_area
from wormtrail.core.model.image import Image
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.heart import polar
from wormtrail.core.segment.heart.blood_pool import BloodPool
from wormtrail.core.segment.heart.epicardium import derive_epicardium
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.propagation import cycle
from wormtrail.core.segment.run import Result, SegmentationFailed

_MAX_EXCLUDED_FRACTION = 0.03
"""The maximum fraction of the cavity outside the prior's epicardium."""
_WALL_AREA_RATIO_RANGE = (0.4, 2.0)
"""The valid ratios of the prior's wall area to that of the derived epicardium."""
_MIN_THICKNESS_PIXELS = 1.0
_MAX_VOLUME_RATIO = 1.15
"""The maximum ratio between a phase's myocardial volume and the median over the cycle."""
_VOLUME_REASON = "The wall thickness was adjusted to keep the myocardial volume nearly constant."


def segment_epicardium(image: Image, endocardium: Contour, prior: Prior | None) -> Result:
    """Derive the epicardium from `endocardium`, and refine it with `prior` if the result is plausible."""
    derived = derive_epicardium(BloodPool.from_endocardium(image, endocardium))
    if prior is None:
        return derived
    try:
        result = segment_image(image, prior, initial_contour=derived.contour).main_result
    except SegmentationFailed as error:
        return replace(derived, reason=str(error))
    cavity_area = compute_enclosed_area([endocardium])
    area, derived_area = (compute_enclosed_area([item.contour]) - cavity_area for item in (result, derived))
    min_ratio, max_ratio = _WALL_AREA_RATIO_RANGE
    encloses_cavity = (
        compute_area_outside([endocardium], [result.contour]) <= _MAX_EXCLUDED_FRACTION * cavity_area
    )
    if encloses_cavity and min_ratio * derived_area <= area <= max_ratio * derived_area:
        return result
    return replace(derived, reason="The prior found no epicardium that fits the endocardium.")


@dataclass(frozen=True, eq=False)
class _PolarWall:
    """The myocardium on one image, as (ANGLE_COUNT,) radii in pixels from the cavity's centroid."""

    center: FloatArray
    inner_radii: FloatArray
    outer_radii: FloatArray

    @classmethod
    def from_contours(cls, endocardium: Contour, epicardium: Contour) -> _PolarWall:
        center = compute_centroid(endocardium)
        inner_radii, outer_radii = (
            polar.to_radii(resample_contour(contour, 2 * polar.ANGLE_COUNT), center)
            for contour in (endocardium, epicardium)
        )
        return cls(center, inner_radii, np.maximum(outer_radii, inner_radii + _MIN_THICKNESS_PIXELS))

    @property
    def area(self) -> float:
        return float(np.pi * np.mean(self.outer_radii**2 - self.inner_radii**2))

    def to_epicardium(self, area_factor: float = 1) -> Contour:
        """Return the outer contour of the wall with its area multiplied by `area_factor`."""
        radii = np.sqrt(self.inner_radii**2 + area_factor * (self.outer_radii**2 - self.inner_radii**2))
        return polar.from_radii(radii, self.center)


def constrain_epicardia(
    epicardia: Mapping[ImageIndex, Result], endocardia: Mapping[ImageIndex, Contour], phase_count: int
) -> dict[ImageIndex, Result]:
    """Return `epicardia` smoothed over the phases, around `endocardia`, and with a nearly constant volume."""
    contours_by_slice: dict[int, dict[int, Contour]] = defaultdict(dict)
    for (slice_index, phase), result in epicardia.items():
        wall = _PolarWall.from_contours(endocardia[slice_index, phase], result.contour)
        contours_by_slice[slice_index][phase] = wall.to_epicardium()
    walls = {}
    for slice_index, contours in contours_by_slice.items():
        inliers = contours | cycle.find_temporal_outliers(contours, phase_count)
        for phase, contour in cycle.smooth_over_phases(inliers, phase_count).items():
            walls[slice_index, phase] = _PolarWall.from_contours(endocardia[slice_index, phase], contour)
    factors = _compute_volume_corrections(walls)
    constrained = {}
    for index, wall in walls.items():
        result, factor = epicardia[index], factors[index[1]]
        confidence = result.vertex_confidence
        if confidence is not None:
            confidence = polar.interpolate_at_rays(result.contour, wall.center, confidence)
        reason = result.reason or (_VOLUME_REASON if max(factor, 1 / factor) > _MAX_VOLUME_RATIO else "")
        constrained[index] = replace(
            result, contour=wall.to_epicardium(factor), vertex_confidence=confidence, reason=reason
        )
    return constrained


def _compute_volume_corrections(walls: Mapping[ImageIndex, _PolarWall]) -> dict[int, float]:
    """Return the factor for each phase that limits its volume. Phases with other slices are not compared."""
    areas_by_phase: dict[int, dict[int, float]] = defaultdict(dict)
    for (slice_index, phase), wall in walls.items():
        areas_by_phase[phase][slice_index] = wall.area
    factors = {}
    for phase, areas in areas_by_phase.items():
        volumes = [sum(other.values()) for other in areas_by_phase.values() if other.keys() == areas.keys()]
        ratio = sum(areas.values()) / np.median(volumes)
        factors[phase] = float(np.clip(ratio, 1 / _MAX_VOLUME_RATIO, _MAX_VOLUME_RATIO) / ratio)
    return factors
