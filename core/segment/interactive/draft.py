"""The draft: the sum of shape and appearance log odds, smoothed by edge-aware diffusion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Float32Array, Mask
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.imaging.label_editing.components import select_components
from wormtrail.core.imaging.label_editing.crops import crop_geometry, expand_box, get_box_offset
from wormtrail.core.imaging.label_editing.planes import select_plane_voxels
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume
from wormtrail.core.segment.interactive.appearance import AppearanceFeatures
from wormtrail.core.segment.interactive.grid import BlockGrid
from wormtrail.core.segment.interactive.random_walker import smooth_scores
from wormtrail.core.segment.interactive.surface import interpolate_signed_distance

_MAX_BLOCK_COUNT = 300_000
# Lengths are fractions of the size of the marked foreground.
_OUTLINED_MARGIN, _STROKE_MARGIN = 0.2, 0.6
# The surface's uncertainty on an outline, and its growth with the distance from the nearest mark.
_MIN_SURFACE_UNCERTAINTY, _SURFACE_UNCERTAINTY_SLOPE = 0.01, 0.25
_SURFACE_BACKGROUND_RADIUS = 0.25
# Between the outlines, the spline tends to pass inside the true surface.
_SURFACE_BIAS = 0.3
# The expected distance from the strokes to the boundary and its uncertainty, if there is no surface.
_STROKE_RADIUS, _STROKE_UNCERTAINTY = 0.33, 0.12
_STROKE_BACKGROUND_RADIUS = 0.5
_SELF_TRAINING_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class DraftInput:
    """The user's marks. `foreground` takes precedence over the background marks and `outlined_planes`."""

    foreground: LabelVolume
    background_strokes: Sequence[LabelVolume] = ()
    outlined_planes: Sequence[ImagePlane] = ()
    """Planes in which `foreground` is complete, so that all their other voxels are background."""


def compute_draft(volume: Volume, marks: DraftInput) -> LabelVolume:
    """Return a structure that agrees with all `marks`. Raise `WormtrailError` if they have no foreground."""
    if not marks.foreground.voxel_count:
        raise WormtrailError(
            "A 3D draft needs an outline in each of the three planes, or a few brush strokes."
        )
    normals = np.array([plane.normal for plane in marks.outlined_planes]).reshape(-1, 3)
    # Outlines in intersecting planes show the extent of the structure along every axis.
    is_extent_known = (np.abs(normals @ normals.T) < 0.9).any()
    extent_mm = max(marks.foreground.mask.shape * volume.geometry.spacing)
    margin_mm = extent_mm * (_OUTLINED_MARGIN if is_extent_known else _STROKE_MARGIN)
    box = expand_box(volume.geometry, marks.foreground.box, margin_mm)
    foreground = marks.foreground.extract_box(box)
    is_outlined = np.zeros_like(foreground)
    for plane in marks.outlined_planes:
        is_outlined |= select_plane_voxels(volume.geometry, box, plane)
    background = is_outlined.copy()
    for stroke in marks.background_strokes:
        background |= stroke.extract_box(box)
    background &= ~foreground
    grid = BlockGrid.from_geometry(crop_geometry(volume.geometry, box), _MAX_BLOCK_COUNT)
    foreground_fractions, background_fractions = grid.downsample(foreground), grid.downsample(background)
    scores = _compute_scores(
        grid.downsample(volume.values[box]),
        grid.block_geometry,
        foreground=(foreground_fractions > 0) & (foreground_fractions >= background_fractions),
        background=background_fractions > foreground_fractions,
        is_outlined=grid.downsample(is_outlined) > 0,
    )
    return LabelVolume.from_mask(
        foreground | ((grid.upsample(scores) > 0) & ~background), get_box_offset(box)
    )


def _compute_scores(
    values: Float32Array, geometry: VolumeGeometry, *, foreground: Mask, background: Mask, is_outlined: Mask
) -> Float32Array:
    """Return scores from -1 to 1, which are positive in the structure."""
    if not foreground.any():
        return np.full_like(values, -1)
    spacing, is_marked = geometry.spacing, foreground | background
    features = AppearanceFeatures.from_values(values, spacing)
    extents_mm = (np.ptp(np.argwhere(foreground), axis=0) + 1) * spacing

    def solve_scores(log_odds: np.ndarray) -> Float32Array:
        scores = np.select([foreground, background], [1, -1], np.tanh(log_odds / 2)).astype(np.float32)
        scores = smooth_scores(scores, is_marked, features.intensity, spacing)
        return np.where(select_components(scores > 0, foreground), scores, -np.abs(scores))

    if (surface := interpolate_signed_distance(foreground, background, is_outlined, geometry)) is not None:
        size_mm = np.cbrt(extents_mm.prod())
        mark_distances = ndimage.distance_transform_edt(~is_marked, spacing)
        uncertainty_mm = _MIN_SURFACE_UNCERTAINTY * size_mm + _SURFACE_UNCERTAINTY_SLOPE * mark_distances
        proximity = np.exp(-((surface.clip(max=0) / (_SURFACE_BACKGROUND_RADIUS * size_mm)) ** 2))
        appearance = features.compute_log_odds(foreground, background * proximity)
        return solve_scores(surface / uncertainty_mm + _SURFACE_BIAS + appearance)

    distances = ndimage.distance_transform_edt(~foreground, spacing) / extents_mm.max()
    shape = (_STROKE_RADIUS - distances) / _STROKE_UNCERTAINTY
    proximity = np.exp(-((distances / _STROKE_BACKGROUND_RADIUS) ** 2))
    is_outside = background | (distances > _STROKE_RADIUS)
    # As in GrabCut, the first result trains the classifier for the second.
    is_inside = solve_scores(shape + features.compute_log_odds(foreground, is_outside * proximity)) > 0
    foreground_weights = foreground + _SELF_TRAINING_WEIGHT * is_inside
    return solve_scores(shape + features.compute_log_odds(foreground_weights, ~is_inside * proximity))
