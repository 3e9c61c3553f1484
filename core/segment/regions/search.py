"""Finding the candidate regions for a click, a dragged ellipse or a correction. Positions are canonical."""

from functools import cached_property

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask
from wormtrail.core.geometry.contour import (
    compute_edge_lengths,
    compute_signed_area,
    contains_point_batch,
    create_ellipse,
    resample_contour,
)
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.segment.regions.cues import Cue, measure_image_cues
from wormtrail.core.segment.regions.polygons import VERTEX_COUNT, compute_areas, fit_ellipses
from wormtrail.core.segment.regions.proposals import (
    deform_to_points,
    propose_adjustments,
    propose_closed_paths,
    propose_level_sets,
)
from wormtrail.core.segment.regions.ranking import (
    CLICK_WEIGHTS,
    ELLIPSE_WEIGHTS,
    Proposals,
    RegionCandidate,
    compute_overlaps,
    select_candidates,
)
from wormtrail.core.segment.regions.scale_level import ScaleLevel

# After a click, each level proposes regions of about this radius and within this area range, in its pixels.
_LEVEL_RADIUS_PIXELS = 17
_LEVEL_AREA_RANGE = (300, 2400)
_LEVEL_HALF_SIZE_PIXELS = 80
# The levels' resolutions, in pixels across the image, in a geometric series.
_LEVEL_RESOLUTIONS = 58 * 1.58 ** np.arange(7)
_MIN_STEP_PIXELS = 0.45
# The initial paths around a click: a circle, three displaced circles and four elongated ellipses.
_CLICK_ELLIPSES = np.array(
    [create_ellipse((x, y), (17, 17), 0, VERTEX_COUNT) for x, y in ((0, 0), (7, 0), (-3.5, 6), (-3.5, -6))]
    + [create_ellipse((0, 0), (26, 12), index * np.pi / 4, VERTEX_COUNT) for index in range(4)]
)
# A structure's typical radius, as a fraction of the square root of the image's area.
_TYPICAL_RADIUS_FRACTION = 0.12
# The range of that fraction over which a region changes from too small to large enough to be the body.
_BODY_RADIUS_FRACTIONS = (0.12, 0.25)
# The scale of `Cue.ELLIPTICITY`, as a fraction of the radius.
_ELLIPSE_TOLERANCE = 0.06
# The minimum `Cue.ALIGNMENT` after a click. Random gradient directions give 0.31.
_MIN_ALIGNMENT = 0.35
# Intensities in this lowest fraction of the image's range are background.
_BACKGROUND_FRACTION = 0.04
# An upper bound on the gradient of a step of one gray level, per pixel of a level.
_UNIT_STEP_GRADIENT = 0.45

# The radius of a dragged ellipse in the pixels of each level.
_ELLIPSE_RADII_PIXELS = (17, 28)
# The seeds in a dragged box, in units of its half size. A curved structure may not contain the center.
_BOX_SEEDS = np.array([(0, 0), (0, -0.6), (0, 0.6), (-0.6, -0.35), (0.6, -0.35), (-0.6, 0.35), (0.6, 0.35)])
# The shears and scales that give the initial paths from a dragged ellipse.
_BOX_SHEARS = (0, -0.2, 0.2, -0.45, 0.45)
_BOX_SCALES = (0.87, 1.0)
# The maximum distance of a proposal's bounding box from the dragged one, as a fraction of its size.
_MAX_BOX_ERROR = 0.3

# The change in a proposal's log probability per unit of Jaccard index with the outline being corrected.
_PREVIOUS_OVERLAP_WEIGHT = 8.0


class RegionSearch:
    def __init__(self, view: CanonicalView) -> None:
        self._view = view

    def find_around_click(self, click: FloatArray) -> list[RegionCandidate]:
        """Return the candidates that contain `click`, best first. There are none if no edges surround it."""
        proposals = self.propose_around_click(click)
        proposals = proposals.select_rows(proposals.cues[:, Cue.ALIGNMENT] >= _MIN_ALIGNMENT)
        return select_candidates(proposals, proposals.compute_scores(CLICK_WEIGHTS))

    def find_in_ellipse(self, ellipse: Contour) -> list[RegionCandidate]:
        """Return the candidates with about the bounding box of the clockwise `ellipse`, best first."""
        proposals = self.propose_in_ellipse(ellipse)
        return select_candidates(proposals, proposals.compute_scores(ELLIPSE_WEIGHTS))

    def find_corrections(
        self,
        click: FloatArray,
        previous: Contour | None,
        inside_points: FloatArray,
        outside_points: FloatArray,
    ) -> list[RegionCandidate]:
        """Return the candidates that contain all `inside_points` and no `outside_points`, best first.

        They include deformations of the clockwise contour `previous`, which defaults to the best candidate
        for `click`. There are none if the points cannot be separated.
        """
        proposals = self.propose_around_click(click)
        if previous is None and (
            best := select_candidates(proposals, proposals.compute_scores(CLICK_WEIGHTS))
        ):
            previous = best[0].polygon
        if previous is None:
            return []
        previous = resample_contour(previous, VERTEX_COUNT)
        deformations = self._propose_deformations(click, previous, inside_points, outside_points)
        proposals = Proposals.concatenate([proposals, deformations])
        for points, is_inside in ((inside_points, True), (outside_points, False)):
            for point in points:
                proposals = proposals.select_rows(
                    contains_point_batch(proposals.polygons, point) == is_inside
                )
        if not len(proposals.polygons):
            return []
        overlaps = compute_overlaps(proposals.polygons, previous[None])[:, 0]
        scores = proposals.compute_scores(CLICK_WEIGHTS) + _PREVIOUS_OVERLAP_WEIGHT * overlaps
        return select_candidates(proposals, scores)

    def propose_around_click(self, click: FloatArray) -> Proposals:
        """Return the proposals of all scale levels that contain `click`."""
        steps = self._view.size.max() / _LEVEL_RESOLUTIONS
        return Proposals.concatenate(
            [self._propose_at_scale(click, step) for step in steps if step >= min(_MIN_STEP_PIXELS, steps[0])]
        )

    def propose_in_ellipse(self, ellipse: Contour) -> Proposals:
        """Return the proposals near the bounding box of `ellipse`, which is itself one of them."""
        return Proposals.concatenate(
            [self._propose_in_box(ellipse, radius) for radius in _ELLIPSE_RADII_PIXELS]
        )

    def _propose_in_box(self, ellipse: Contour, radius_pixels: float) -> Proposals:
        box_min, box_max = ellipse.min(axis=0), ellipse.max(axis=0)
        size = box_max - box_min
        step = max(np.sqrt(size.prod()) / (2 * radius_pixels), size.max() / (4 * _LEVEL_HALF_SIZE_PIXELS))
        center = ((box_min + box_max) / 2).clip(0, self._view.size)
        level = ScaleLevel.from_view(self._view, center, 0.7 * size + 6 * step, step)
        radii = size / (2 * step)
        unit_polygon = (
            level.patch.from_canonical(resample_contour(ellipse, VERTEX_COUNT)) - level.center
        ) / radii
        ellipses = level.center + radii * np.array(
            [
                unit_polygon @ np.array([(1, shear), (shear, 1)]) * (scale / np.hypot(1, shear))
                for shear in _BOX_SHEARS
                for scale in _BOX_SCALES
            ]
        )
        level_area = np.pi * radii.prod()
        level_sets = propose_level_sets(
            level, level.center + radii * _BOX_SEEDS, 0.2 * level_area, 1.3 * level_area
        )
        paths = np.concatenate(
            (propose_closed_paths(level, ellipses, 6), propose_adjustments(level, ellipses))
        )
        polygons = np.concatenate((level_sets, paths))
        canonical = level.patch.to_canonical(polygons)
        box_errors = np.hstack(
            ((canonical.min(axis=1) - box_min) / size, (canonical.max(axis=1) - box_max) / size)
        )
        is_valid = (np.abs(box_errors).max(axis=1) < _MAX_BOX_ERROR) & (compute_areas(polygons) > 1)
        proposals = self._measure_cues(level, polygons, len(level_sets), is_valid)
        proposals.cues[:, Cue.BOX_ERROR] = (box_errors[is_valid] ** 2).sum(axis=1)
        return proposals

    @cached_property
    def _background_threshold(self) -> float:
        thumbnail = self._view.resample_image(self._view.size.max() / _LEVEL_RESOLUTIONS[0])
        low, high = np.percentile(thumbnail.pixels, (1, 99))
        return float(low + _BACKGROUND_FRACTION * (high - low))

    @cached_property
    def _min_gradient(self) -> float:
        """The gradient that quantization alone gives to the plateaus of a noiseless integer image."""
        sample = self._view.image.pixels[::8, ::8]
        return _UNIT_STEP_GRADIENT if np.array_equal(sample, sample.round()) and np.ptp(sample) > 1 else 0.0

    def _create_click_level(self, click: FloatArray, step: float) -> ScaleLevel:
        return ScaleLevel.from_view(self._view, click, np.full(2, _LEVEL_HALF_SIZE_PIXELS * step), step)

    def _propose_at_scale(self, click: FloatArray, step: float) -> Proposals:
        level = self._create_click_level(click, step)
        level_sets = propose_level_sets(level, level.center[None], *_LEVEL_AREA_RANGE)
        polygons = np.concatenate(
            (level_sets, propose_closed_paths(level, level.center + _CLICK_ELLIPSES, 9))
        )
        # A polygon that reaches the limit of the level is truncated there.
        is_complete = np.abs(polygons - level.center).max(axis=(1, 2)) < _LEVEL_HALF_SIZE_PIXELS - 3
        is_valid = (
            is_complete
            & (compute_areas(polygons) > _LEVEL_AREA_RANGE[0])
            & contains_point_batch(polygons, level.center)
        )
        return self._measure_cues(level, polygons, len(level_sets), is_valid)

    def _propose_deformations(
        self, click: FloatArray, previous: Contour, inside_points: FloatArray, outside_points: FloatArray
    ) -> Proposals:
        radius = np.sqrt(compute_signed_area(previous) / np.pi)
        level = self._create_click_level(click, radius / (1.3 * _LEVEL_RADIUS_PIXELS))
        deformations = level.patch.from_canonical(deform_to_points(previous, inside_points, outside_points))
        polygons = propose_adjustments(level, deformations)
        return self._measure_cues(level, polygons, 0, compute_areas(polygons) > 1)

    def _measure_cues(
        self, level: ScaleLevel, polygons: FloatArray, first_path_index: int, is_valid: Mask
    ) -> Proposals:
        """Return the valid `polygons` with their cues. Those from `first_path_index` on are closed paths."""
        polygons, step = polygons[is_valid], level.patch.step
        cues = np.zeros((len(polygons), len(Cue)))
        background_threshold = self._background_threshold * level.intensity_scale
        measure_image_cues(
            level.pixels,
            level.gradients,
            level.normalized_gradients,
            background_threshold,
            self._min_gradient * level.intensity_scale,
            polygons,
            cues,
        )
        canonical, areas = level.patch.to_canonical(polygons), compute_areas(polygons)
        radii, (x, y) = np.sqrt(areas / np.pi), np.moveaxis(canonical, -1, 0)
        width, height = self._view.size
        border_distances = np.minimum(np.minimum(x, width - x), np.minimum(y, height - y))
        click_depths = np.sqrt(
            ((polygons[..., 0] - level.center[0]) ** 2 + (polygons[..., 1] - level.center[1]) ** 2).min(
                axis=1
            )
        )
        mean_depths = areas / compute_edge_lengths(polygons).sum(axis=1)
        ellipse_errors = np.sqrt(((polygons - fit_ellipses(polygons)) ** 2).sum(axis=(1, 2)) / VERTEX_COUNT)
        cues[:, Cue.ELLIPTICITY] = np.exp(-ellipse_errors / (_ELLIPSE_TOLERANCE * radii))
        radius_fractions = radii * step / self._view.extent
        cues[:, [Cue.BACKGROUND, Cue.BODY_OUTLINE]] *= np.interp(
            radius_fractions, _BODY_RADIUS_FRACTIONS, (0, 1)
        )[:, None]
        cues[:, Cue.BORDER] = (border_distances < 1.5 * step).mean(axis=1)
        cues[:, Cue.RESOLUTION] = np.log(radii / _LEVEL_RADIUS_PIXELS)
        cues[:, Cue.CLOSED_PATH] = np.flatnonzero(is_valid) >= first_path_index
        cues[:, Cue.SIZE_DEVIATION] = np.log(radius_fractions / _TYPICAL_RADIUS_FRACTION) ** 2
        cues[:, Cue.CLICK_NEAR_BOUNDARY] = np.maximum(1 - click_depths / mean_depths, 0)
        return Proposals(canonical, cues)
