"""Segmentation of a 3D structure from an optional click."""

import numpy as np

from wormtrail.core.appearance.volume.example import compute_tissue_centroid
from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.grid import (
    compute_grid_axes,
    get_voxel_coordinates,
    grid_to_voxel,
    threshold_field,
    voxel_to_grid,
)
from wormtrail.core.appearance.volume.model import VolumeModel
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.segmentation import VoxelPoint
from wormtrail.core.model.volume import Volume
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.run import SegmentationFailed
from wormtrail.core.segment.volume.assessment import assess_result, predict_samples
from wormtrail.core.segment.volume.cascade import Cascade, remove_islands
from wormtrail.core.segment.volume.correction import (
    apply_constraints,
    read_estimate,
    validate_click,
    validate_constraints,
)
from wormtrail.core.segment.volume.localization import iter_region_estimates
from wormtrail.core.segment.volume.parallel import submit_in_thread
from wormtrail.core.segment.volume.result import (
    VolumeConstraints,
    VolumeResult,
    VolumeRun,
    VolumeStep,
)
from wormtrail.core.segment.volume.slices import SliceSegmenter

_START_POINT_COUNT = 8000
_SUFFICIENT_START_SCORE = 0.88


def segment_volume(
    volume: Volume,
    model: VolumeModel,
    click: VoxelPoint | None = None,
    *,
    constraints: VolumeConstraints | None = None,
    previous: LabelVolume | None = None,
    slice_prior: Prior | None = None,
    emit_steps: bool = False,
) -> VolumeRun:
    """Segment the structure at `click`, or near the examples' position if `click` is None.

    With `previous`, correct those labels instead: they change only around violated `constraints`.
    On thick slices, the 2D models of `slice_prior` contribute to size selection and refine the boundary.
    Steps are yielded only with `emit_steps`. Raise `SegmentationFailed` if nothing is found, and
    `WormtrailError` if a click or a fixed slice lies outside the volume.
    """
    geometry, constraints = volume.geometry, constraints or VolumeConstraints()
    validate_constraints(constraints, geometry)
    if click is not None:
        validate_click(click, geometry)
    if previous is not None and previous.voxel_count:
        labels, estimate = previous, read_estimate(previous, geometry)
        cascade = Cascade(volume, model, _find_interior_point(estimate))
    else:
        click = click or next(iter(constraints.inside_clicks), None)
        point = _search_start(volume, model) if click is None else voxel_to_grid(geometry, click)
        cascade = Cascade(volume, model, point)
        segmenter = SliceSegmenter.from_volume(volume, slice_prior)
        reference = segmenter.segment_click(grid_to_voxel(geometry, point)) if segmenter else None
        for estimate in iter_region_estimates(cascade, reference):
            if emit_steps:
                yield VolumeStep("Locating the structure", threshold_field(estimate, geometry))
        maps = cascade.create_boundary_maps(estimate)
        refined = cascade.refine_boundary(maps, estimate)
        if emit_steps:
            yield VolumeStep("Refining the boundary", threshold_field(refined, geometry))
        estimate = remove_islands(cascade.finish_boundary(maps, refined, estimate), point)
        labels = threshold_field(estimate, geometry)
        if emit_steps:
            yield VolumeStep("Refining the boundary", labels)
        if segmenter and labels.voxel_count:
            labels = segmenter.refine_labels(labels, reference, model.statistics)
    # The predictions depend only on the pose of `estimate`, which the constraints change little.
    with submit_in_thread(lambda: predict_samples(cascade, estimate)) as predictions:
        labels = apply_constraints(cascade, geometry, labels, constraints)
    if not labels.voxel_count:
        raise SegmentationFailed("No structure like the examples was found in this volume.")
    clicks = (*constraints.inside_clicks, *constraints.outside_clicks)
    fixed_points = [voxel_to_grid(geometry, point) for point in clicks]
    return assess_result(
        cascade, geometry, labels, read_estimate(labels, geometry), predictions.result(), fixed_points
    )


def _search_start(volume: Volume, model: VolumeModel) -> FloatArray:
    """Return a point inside the structure, from several starts around the examples' position in the body."""
    geometry, statistics = volume.geometry, model.statistics
    to_grid = np.linalg.inv(compute_grid_axes(geometry))
    center = compute_tissue_centroid(volume) + statistics.positions.mean(axis=0) - geometry.slice_origins[0]
    spread = np.diag(np.hypot(statistics.positions.std(axis=0), 0.4 * statistics.radius))
    end = [axis[-1] for axis in get_voxel_coordinates(geometry)]
    starts = np.clip((center + np.vstack((np.zeros(3), spread, -spread))) @ to_grid, 0, end)
    best_point, best_score = starts[0], -np.inf
    for start in starts:
        if best_score > _SUFFICIENT_START_SCORE:
            break
        cascade = Cascade(volume, model, start)
        estimate = cascade.locate(1.0)
        cascade = Cascade(volume, model, _find_interior_point(estimate))
        estimate = cascade.classify_region(remove_islands(estimate, cascade.click), _START_POINT_COUNT)
        labels = threshold_field(estimate, geometry)
        if labels.voxel_count:
            score = _score_candidate(
                assess_result(cascade, geometry, labels, estimate, predict_samples(cascade, estimate)),
                volume,
                model,
            )
            if score > best_score:
                best_point, best_score = _find_interior_point(estimate), score
    return np.asarray(best_point)


def _score_candidate(result: VolumeResult, volume: Volume, model: VolumeModel) -> float:
    size_error = np.log(
        result.labels.voxel_count * volume.geometry.spacing.prod() / model.statistics.volume_mm3
    )
    return float(result.agreement - 0.1 * size_error**2)


def _find_interior_point(estimate: Field) -> FloatArray:
    """Return the grid-space point deepest inside `estimate`."""
    size = np.cbrt(estimate.values.sum() * estimate.spacing.prod())
    depth = estimate.resample(estimate.coordinates, 0.15 * size).values * estimate.values
    return np.asarray(estimate.get_points(np.array([depth.argmax()]))[0])
