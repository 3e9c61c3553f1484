"""The confidence of a result, its uncertain regions, and whether it needs review."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.grid import grid_to_voxel
from wormtrail.core.appearance.volume.pose import Pose
from wormtrail.core.appearance.volume.stages import Stage, compute_search_bounds
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.geometry.overlap import compute_dice
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.segmentation import UncertainRegion
from wormtrail.core.segment.volume.cascade import Cascade, select_neighborhood
from wormtrail.core.segment.volume.parallel import map_in_threads
from wormtrail.core.segment.volume.result import VolumeResult

_LATTICE_POINT_COUNT = 60_000
_SAMPLE_COUNT = 2000
_LOCATE_SCALE = 0.8
_LOCATE_WEIGHT = 0.3
_REVIEW_CONFIDENCE = 0.86
_MIN_AGREEMENT = 0.5
"""The agreement below which the structure is probably absent, and the regression does not apply."""
_ERROR_COEFFICIENTS = np.array([0.758, 0.188, 0.587, -0.398])
"""The regression of log(1 - Dice) on the terms in `_estimate_dice`, fitted on held-back patients."""
_MAX_VOLUME_RATIO = 2.5
_MAX_REGION_COUNT = 8
_REGION_RADII = 0.3
_MIN_REGION_FRACTION = 0.003


@dataclass(frozen=True, eq=False)
class CoarsePredictions:
    """The probabilities of the region and locate stages at random (n, 3) grid-space `points`."""

    points: FloatArray
    region: Float32Array
    """(network_count, n)"""
    located: Float32Array
    sample_mm3: float
    """The volume that one point represents."""
    radius: float
    """The structure's root-mean-square radius, in mm."""


def predict_samples(cascade: Cascade, estimate: Field) -> CoarsePredictions:
    """Classify points in and near `estimate` with the coarse networks."""
    pose = Pose.from_estimate(estimate)
    lattice = cascade.create_lattice(*compute_search_bounds(Stage.REGION, pose), _LATTICE_POINT_COUNT)
    indices = select_neighborhood(lattice, estimate, pose.radius)
    points = lattice.get_points(np.random.default_rng(0).permutation(indices)[:_SAMPLE_COUNT])
    region, located = map_in_threads(
        lambda create_maps: expit(cascade.compute_logits(create_maps(), points)),
        (partial(cascade.create_region_maps, estimate), partial(cascade.create_locate_maps, _LOCATE_SCALE)),
    )
    sample_mm3 = float(lattice.spacing.prod()) * len(indices) / len(points)
    return CoarsePredictions(points, region, located.mean(axis=0), sample_mm3, pose.radius)


def assess_result(
    cascade: Cascade,
    geometry: VolumeGeometry,
    labels: LabelVolume,
    estimate: Field,
    predictions: CoarsePredictions,
    fixed_points: Iterable[FloatArray] = (),
) -> VolumeResult:
    """Compare `labels`, of which `estimate` is a field, with `predictions`.

    No uncertain region is reported at the grid-space `fixed_points`, which the user has constrained.
    """
    points, region, located = predictions.points, predictions.region.mean(axis=0), predictions.located
    is_on_grid = np.abs(points - np.clip(points, estimate.origin, estimate.end)) < estimate.spacing
    is_inside = (estimate.sample(points) > 0.5) & is_on_grid.all(axis=1)
    probabilities = region + _LOCATE_WEIGHT * (located - region)
    overlaps = [compute_dice(is_inside, prediction > 0.5) for prediction in (region, located)]
    agreement = confidence = float(np.mean(overlaps)) if is_inside.any() else 0.0
    if agreement >= _MIN_AGREEMENT:
        confidence = _estimate_dice(agreement, predictions, estimate, len(cascade.statistics.volumes_mm3))

    radius = _REGION_RADII * predictions.radius
    errors = predictions.sample_mm3 * np.abs(probabilities - is_inside)
    for point in fixed_points:
        errors[np.linalg.norm(points - point, axis=1) < radius] = 0
    pixel_counts = np.array([np.count_nonzero(mask) for mask in labels.mask])
    volume_mm3 = float(pixel_counts @ geometry.voxel_volumes_mm3[labels.box[0]])
    regions = _find_uncertain_regions(geometry, points, errors, radius, _MIN_REGION_FRACTION * volume_mm3)
    reason = _find_review_reason(cascade, estimate, confidence, volume_mm3)
    return VolumeResult(labels, confidence, reason, regions, agreement)


def _estimate_dice(
    agreement: float, predictions: CoarsePredictions, estimate: Field, example_count: int
) -> float:
    """Predict the Dice overlap of `estimate` with an expert's labels.

    The error grows with the disagreement between the networks, with the surface-to-volume ratio in
    voxels, and with the reciprocal of `example_count`.
    """
    ensemble_agreement = compute_dice(*(predictions.region > 0.5))
    disagreement = max(1 - (2 * ensemble_agreement + agreement) / 3, 0.01)
    mask = np.pad(estimate.values > 0.5, 1)
    face_count = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(3))
    terms = np.log(disagreement), np.log(face_count / np.count_nonzero(mask)), 1 / example_count, 1
    return max(float(1 - np.exp(_ERROR_COEFFICIENTS @ terms)), 0.0)


def _find_review_reason(cascade: Cascade, estimate: Field, confidence: float, volume_mm3: float) -> str:
    example_volumes = cascade.statistics.volumes_mm3
    if volume_mm3 > _MAX_VOLUME_RATIO * example_volumes.max():
        return "The structure is far larger than every example."
    if volume_mm3 < example_volumes.min() / _MAX_VOLUME_RATIO:
        return "The structure is far smaller than every example."
    margin = estimate.spacing
    if estimate.crop(cascade.click - margin, cascade.click + margin).values.max() <= 0.5:
        return "The structure does not contain the click."
    return "The extent of the structure is uncertain." if confidence < _REVIEW_CONFIDENCE else ""


def _find_uncertain_regions(
    geometry: VolumeGeometry, points: FloatArray, errors: FloatArray, radius: float, min_error_mm3: float
) -> tuple[UncertainRegion, ...]:
    """Greedily cover the expected `errors`, in mm^3 at each of `points`, by balls of `radius` mm."""
    worst = np.argsort(-errors, kind="stable")[:500]
    points, errors = points[worst], errors[worst]
    is_near = np.linalg.norm(points[:, None] - points, axis=2) < radius
    regions: list[UncertainRegion] = []
    while len(regions) < _MAX_REGION_COUNT:
        totals = (is_near @ errors) * (errors > 0)
        index = totals.argmax()
        if totals[index] <= min_error_mm3:
            break
        regions.append(UncertainRegion(grid_to_voxel(geometry, points[index]), radius, float(totals[index])))
        errors[is_near[index]] = 0
    return tuple(regions)
