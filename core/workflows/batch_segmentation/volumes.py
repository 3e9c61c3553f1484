"""Segmenting one structure in all phases of a volume series, with the prior's volume model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.tables.cases import ClickRecord
from wormtrail.core.model.interior import find_interior_voxels
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.model.segmentation import VolumeSegmentation, VoxelPoint
from wormtrail.core.model.series import Series
from wormtrail.core.model.volume import Volume, compute_volume_geometry, is_volume
from wormtrail.core.progress import ProgressCallback, iter_with_progress
from wormtrail.core.segment.propagation.review_reasons import ANCHOR_REVIEW_REASON
from wormtrail.core.workflows.batch_segmentation.series import (
    BatchAttempt,
    ComputationTimer,
    group_clicks_by_image,
)
from wormtrail.core.workflows.batch_segmentation.targets import BatchTarget
from wormtrail.core.workflows.volume_segmentation import VolumeSegmentationJob


def can_use_volume_model(target: BatchTarget, series: Series) -> bool:
    has_model = target.prior is not None and target.prior.usable_volume_model is not None
    return has_model and target.method is Method.AUTO and is_volume(series)


def segment_volumes(
    target: BatchTarget, series: Series, clicks: Sequence[ClickRecord], progress: ProgressCallback
) -> list[BatchAttempt]:
    """Return an attempt for each image that the structure covers, in index order.

    Each phase's mask contains its `clicks`. A phase without clicks is seeded from the nearest phase's mask.
    """
    points_by_phase: dict[int, list[VoxelPoint]] = {}
    if clicks:
        for (slice_index, phase), points in group_clicks_by_image(series, clicks, propagate=True).items():
            series.get_image_info(slice_index, phase)  # Raises if the index is invalid.
            points_by_phase.setdefault(phase, []).extend((*point, slice_index) for point in points if point)
    first_phases = list(points_by_phase) or [0]
    phases = sorted(range(series.phase_count), key=lambda phase: min(abs(phase - p) for p in first_phases))
    timer, geometry = ComputationTimer(series), compute_volume_geometry(series)
    results: dict[int, VolumeSegmentation] = {}
    attempts: list[BatchAttempt] = []
    for phase in iter_with_progress(phases, progress, "Segmenting"):
        phase_points, is_unreliable = points_by_phase.get(phase, []), False
        if phase not in first_phases:
            if not results:
                break
            neighbor = results[min(results, key=lambda other: abs(other - phase))]
            x, y, z = find_interior_voxels(neighbor.labels, geometry)[0].tolist()
            phase_points, is_unreliable = [(x, y, z)], bool(neighbor.reason)
        try:
            result = _segment_phase(target, Volume.from_series(series, phase), phase_points, timer)
        except WormtrailError as error:
            slice_index = round(phase_points[0][2]) if phase_points else series.slice_count // 2
            attempts.append(BatchAttempt((slice_index, phase), error_message=str(error)))
            continue
        if is_unreliable and not result.reason:
            result = replace(result, status=ReviewStatus.NEEDS_REVIEW, reason=ANCHOR_REVIEW_REASON)
        results[phase] = result
        attempts += _iter_attempts(result, phase, timer.elapsed_ms)
    return sorted(attempts, key=lambda attempt: attempt.index or ())


def _segment_phase(
    target: BatchTarget, volume: Volume, points: Sequence[VoxelPoint], timer: ComputationTimer
) -> VolumeSegmentation:
    job = VolumeSegmentationJob(lambda: volume, target.create_snapshot(), points[0] if points else None)
    with timer.measure_block():
        result = job.run().get_result()
        for point in points[1:]:
            corrected = job.correct_segmentation(result, point, is_inside=True).run().get_result()
            result = replace(corrected, edited=False)
    return result


def _iter_attempts(result: VolumeSegmentation, phase: int, elapsed_ms: float) -> Iterator[BatchAttempt]:
    """Divide `elapsed_ms` evenly among the slices."""
    outlines = result.trace_outlines(phase)
    for index, outline in outlines.items():
        yield BatchAttempt(index, outline, elapsed_ms / len(outlines))
