"""Assembly of DICOM frames into series of slices by phases, independently of file names."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median, median_low

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.grouping import group_frames
from wormtrail.core.io.dicom.stacks import Stack, compute_normal_offsets, get_plane, has_equal_steps
from wormtrail.core.io.identifiers import compute_stable_id
from wormtrail.core.model.image import Image
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SourceFormat


def assemble_series(frames: list[DicomFrame], load_image: Callable[[ImageReference], Image]) -> list[Series]:
    """Group and sort `frames` into series, ordered by patient, study and series number.

    Each series decodes its pixels on demand with `load_image`. Its id does not depend on file paths.
    """
    series = []
    occurrence_counts = Counter[str]()
    for stack in sorted(group_frames(frames), key=_get_display_sort_key):
        first_frame = stack.first_frame
        series_id = compute_stable_id(
            first_frame.metadata.study_uid,
            first_frame.metadata.series_uid,
            first_frame.image_info.reference.uid,
            first_frame.image_info.reference.frame,
        )
        occurrence_counts[series_id] += 1  # Archives can reuse UIDs.
        series.append(
            _create_series(
                series_id
                if occurrence_counts[series_id] == 1
                else f"{series_id}-{occurrence_counts[series_id]}",
                stack,
                load_image,
            )
        )
    return series


def _get_display_sort_key(stack: Stack) -> tuple[str, str, str, str, int, int, str]:
    metadata = stack.first_frame.metadata
    image_info = stack.first_frame.image_info
    study = metadata.patient_name, metadata.patient_id, metadata.study_date, metadata.study_uid
    return *study, metadata.series_number or 0, image_info.instance_number or 0, image_info.reference.uid


def _create_series(series_id: str, stack: Stack, load_image: Callable[[ImageReference], Image]) -> Series:
    complete_slice = max(stack.slices, key=len)
    grid = tuple(_align_phases(frames, complete_slice) for frames in stack.slices)
    first_frames = [frames[0] for frames in stack.slices]
    metadata = first_frames[0].metadata
    if heart_rates := [rate for frame in first_frames if (rate := frame.metadata.heart_rate_bpm)]:
        metadata = replace(metadata, heart_rate_bpm=median(heart_rates))
    positions = None
    notes: list[str] = []
    if first_frames[0].image_info.plane and all(
        has_equal_steps(get_plane(first_frames[0]), get_plane(frame)) for frame in first_frames
    ):
        offsets = compute_normal_offsets(first_frames)
        positions = tuple(abs(offset - offsets[0]) for offset in offsets)
        notes += _describe_irregular_geometry(
            positions, get_plane(first_frames[0]), get_plane(first_frames[-1])
        )
    if missing_count := sum(row.count(None) for row in grid if len(complete_slice) > 1):
        notes.append(
            f"{missing_count} of the {len(grid) * len(complete_slice)} images of this cine are missing."
        )
    if len({frame.metadata.series_uid for frame in first_frames}) > 1:
        notes.append("The slices were stored as separate series, and have been joined.")
    notes += dict.fromkeys(filter(None, (*stack.notes, first_frames[0].note)))
    has_temporal_keys = len({frame.temporal_key for frame in complete_slice}) > 1
    if len(complete_slice) > 1 and not (has_temporal_keys or complete_slice[0].is_clip_frame):
        notes.append(
            f"The {len(complete_slice)} images at each position have no trigger time or temporal position. "
            "They are shown as phases, in the order of their instance numbers."
        )
    times = [frame.image_info.time_ms or 0 for frame in complete_slice]
    if metadata.frame_interval_ms is None and times[-1] > times[0] and times == sorted(times):
        metadata = replace(metadata, frame_interval_ms=(times[-1] - times[0]) / (len(times) - 1))
    return Series(
        series_id,
        SourceFormat.DICOM,
        *first_frames[0].shape,
        grid,
        load_image,
        metadata,
        positions,
        tuple(notes),
    )


def _align_phases(frames: list[DicomFrame], complete_slice: list[DicomFrame]) -> tuple[ImageInfo | None, ...]:
    """Return one slice's images by phase, with None for each phase of `complete_slice` that it lacks."""
    if len(frames) == len(complete_slice):
        return tuple(frame.image_info for frame in frames)
    frame_by_phase = dict(zip(_estimate_phases(frames, complete_slice), frames, strict=True))
    return tuple(
        frame_by_phase[phase].image_info if phase in frame_by_phase else None
        for phase in range(len(complete_slice))
    )


def _estimate_phases(frames: list[DicomFrame], complete_slice: list[DicomFrame]) -> list[int]:
    """Estimate the phase of each of `frames` from its temporal position, trigger time or acquisition."""
    for key_index in (0, 1):
        slice_times, complete_times = (
            [frame.temporal_key[key_index] for frame in row] for row in (frames, complete_slice)
        )
        if len(set(complete_times)) < len(complete_times):
            continue
        median_interval = median(after - before for before, after in pairwise(complete_times))
        if median_interval <= 0:
            continue
        # The heart rate, and therefore the interval, varies slightly between slices.
        intervals = [
            after - before
            for before, after in pairwise(slice_times)
            if 0.6 * median_interval < after - before < 1.5 * median_interval
        ]
        phases = [
            round((time - complete_times[0]) / median(intervals or [median_interval])) for time in slice_times
        ]
        if len(set(phases)) == len(phases) and min(phases) >= 0 and max(phases) < len(complete_slice):
            return phases
    phase_by_acquisition = {frame.acquisition_key[0]: phase for phase, frame in enumerate(complete_slice)}
    phases = [phase_by_acquisition.get(frame.acquisition_key[0], -1) for frame in frames]
    is_unique = len(phase_by_acquisition) == len(complete_slice) and len(set(phases)) == len(phases)
    return phases if is_unique and min(phases) >= 0 else list(range(len(frames)))


def _describe_irregular_geometry(
    positions: tuple[float, ...], first_plane: ImagePlane, last_plane: ImagePlane
) -> Iterator[str]:
    """Yield user-facing notes about uneven slice spacing and gantry tilt."""
    distances = [after - before for before, after in pairwise(positions)]
    if not distances:
        return
    median_distance = median_low(distances)
    outlier_index = max(range(len(distances)), key=lambda index: abs(distances[index] - median_distance))
    if abs(distances[outlier_index] - median_distance) > 0.02 + 0.02 * median_distance:
        yield (
            f"The slices are unevenly spaced: {distances[outlier_index]:.3g} mm "
            f"after the first {outlier_index + 1}, compared with a median of {median_distance:.3g} mm. "
            "Volumes use the true positions."
        )
    tilt_degrees = math.degrees(
        math.acos(min(1, positions[-1] / max(math.dist(first_plane.origin, last_plane.origin), 1e-9)))
    )
    if tilt_degrees > 0.5:
        yield f"The stack is sheared by {tilt_degrees:.1f}°, as by a gantry tilt. Volumes account for it."
