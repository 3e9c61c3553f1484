"""Separation of acquisitions that cover the same positions, so that they are not mistaken for phases."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.stacks import (
    POSITION_TOLERANCE_MM,
    Stack,
    compute_normal_offsets,
    get_instance_sort_key,
    group_by,
    stack_by_position,
)
from wormtrail.core.io.dicom.times import parse_time

_SPLIT_NOTE = "The same positions were acquired more than once. Each acquisition is a separate series."
_EARLIER_NOTE = "These slices were acquired again. The later acquisition is part of another series."
# Limits on the count and the interval of contrast phases. Passes beyond them are a dynamic study.
_MAX_PASS_COUNT = 4
_MIN_PASS_INTERVAL_SECONDS = 10
# Maximum relative heart rate difference and delay of a cine slice that is reacquired for quality.
_HEART_RATE_TOLERANCE = 0.05
_MAX_REPEAT_DELAY_SECONDS = 300
_MAX_OVERLAP_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class _Cine:
    """The phases of one acquisition of one slice."""

    frames: list[DicomFrame]
    position_mm: float

    @property
    def frame_interval_ms(self) -> float:
        times = [frame.temporal_key[1] for frame in self.frames]
        return (max(times) - min(times)) / max(len(times) - 1, 1)

    def overlaps(self, other: _Cine) -> bool:
        """Return whether the slices coincide, or, if they are from two DICOM series, largely overlap."""
        metadata = self.frames[0].metadata
        distance_mm = abs(self.position_mm - other.position_mm)
        if distance_mm <= POSITION_TOLERANCE_MM:
            return True
        is_same_series = metadata.series_uid == other.frames[0].metadata.series_uid
        return not is_same_series and distance_mm < (1 - _MAX_OVERLAP_FRACTION) * (metadata.thickness_mm or 0)


def split_acquisitions(stack: Stack) -> Iterator[Stack]:
    """Yield stacks in which the frames at each position are the phases of one acquisition."""
    positions = compute_normal_offsets([slice_frames[0] for slice_frames in stack.slices])
    if any(frames[0].temporal_key != frames[-1].temporal_key for frames in stack.slices):
        cines = [
            _Cine(frames, position)
            for slice_frames, position in zip(stack.slices, positions, strict=True)
            for frames in _split_cycles(slice_frames)
        ]
        stacks = list(_split_cines(cines, stack.notes))
    elif passes := _split_passes(stack, positions):
        stacks = [stack_by_position(frames, (*stack.notes, _SPLIT_NOTE)) for frames in passes]
    else:
        stacks = [stack]
    for substack in stacks:
        yield from _split_repeated_slices(substack)


def _get_acquisition_sort_key(frame: DicomFrame) -> tuple[int, tuple[int, tuple[float, bytes], str, int]]:
    return frame.metadata.series_number or 0, get_instance_sort_key(frame)


def _group_by_acquisition(frames: list[DicomFrame]) -> list[list[DicomFrame]]:
    """Group `frames` in order of AcquisitionNumber, or of AcquisitionTime if the number is constant."""
    key_index = 0 if len({frame.acquisition_key[0] for frame in frames}) > 1 else 1
    ordered_frames = sorted(frames, key=lambda frame: frame.acquisition_key)
    return group_by(ordered_frames, lambda frame: frame.acquisition_key[key_index])


def _compute_delay_seconds(earlier: DicomFrame, later: DicomFrame) -> float | None:
    start, end = (parse_time(frame.acquisition_key[1].decode("latin-1")) for frame in (earlier, later))
    return None if start is None or end is None else abs((end - start).total_seconds())


def _is_continuous(acquisitions: list[list[DicomFrame]]) -> bool:
    """Return whether an acquisition is known to start within seconds of the previous one's start."""
    delays = (_compute_delay_seconds(before[0], after[0]) for before, after in pairwise(acquisitions))
    return any(delay and delay < _MIN_PASS_INTERVAL_SECONDS for delay in delays)


def _split_cycles(slice_frames: list[DicomFrame]) -> Iterator[list[DicomFrame]]:
    """Split the frames at one position by DICOM series, and by acquisitions whose phases start again."""
    for frames in group_by(slice_frames, lambda frame: frame.metadata.series_uid):
        acquisitions = _group_by_acquisition(frames)
        keys = [sorted({frame.temporal_key for frame in acquisition}) for acquisition in acquisitions]
        restarts = min(map(len, keys)) > 1 and all(after[0] < before[-1] for before, after in pairwise(keys))
        yield from acquisitions if restarts and not _is_continuous(acquisitions) else [frames]


def _split_cines(cines: list[_Cine], notes: tuple[str, ...]) -> Iterator[Stack]:
    """Yield one stack for each pass over the slices. A repeated slice replaces its earlier acquisition."""
    passes: list[list[_Cine]] = []
    for cine in sorted(cines, key=lambda cine: min(map(_get_acquisition_sort_key, cine.frames))):
        if not passes or any(map(cine.overlaps, passes[-1])):
            passes.append([])
        passes[-1].append(cine)
    merged_passes = [passes[0]]
    replaced_cines: list[_Cine] = []
    replacement_cines: list[_Cine] = []
    for later in passes[1:]:
        earlier = merged_passes[-1]
        repeats = [cine for cine in later if any(map(cine.overlaps, earlier))]
        if 2 * len(repeats) <= len(later) or _is_retake(repeats, earlier):
            replaced = [cine for cine in earlier if any(map(cine.overlaps, repeats))]
            merged_passes[-1] = [cine for cine in earlier if cine not in replaced] + later
            replaced_cines += replaced
            replacement_cines += repeats
        else:
            merged_passes.append(later)
    for pass_cines in merged_passes:
        pass_notes = (*notes, _SPLIT_NOTE) if len(merged_passes) > 1 else notes
        if repeat_count := sum(cine in replacement_cines for cine in pass_cines):
            pass_notes += (_describe_repeats(repeat_count),)
        yield stack_by_position([frame for cine in pass_cines for frame in cine.frames], pass_notes)
    if replaced_cines:
        yield from _split_cines(replaced_cines, (*notes, _EARLIER_NOTE))


def _is_retake(repeats: list[_Cine], earlier: list[_Cine]) -> bool:
    """Return whether `repeats` are a few slices of `earlier` in the same state, and not a stress study."""
    intervals_ms = [cine.frame_interval_ms for cine in earlier]
    min_interval_ms = (1 - _HEART_RATE_TOLERANCE) * min(intervals_ms)
    max_interval_ms = (1 + _HEART_RATE_TOLERANCE) * max(intervals_ms)
    delay_seconds = _compute_delay_seconds(earlier[-1].frames[0], repeats[0].frames[0]) or 0
    return (
        2 * len(repeats) <= len(earlier)
        and delay_seconds <= _MAX_REPEAT_DELAY_SECONDS
        and all(min_interval_ms <= cine.frame_interval_ms <= max_interval_ms for cine in repeats)
    )


def _split_passes(stack: Stack, positions: list[float]) -> list[list[DicomFrame]]:
    """Return the frames of each pass over a range of positions, or an empty list if they belong together."""
    frames = stack.frames
    if len(frames) == len(positions) and _is_regular(positions):
        return []  # MR acquires interleaved slices in several acquisitions.
    slice_indices = {id(frame): index for index, row in enumerate(stack.slices) for frame in row}
    acquisitions = _group_by_acquisition(frames)
    coverages = [{slice_indices[id(frame)] for frame in acquisition} for acquisition in acquisitions]
    if len(positions) > 1 and max(map(len, coverages)) == 1:
        return []  # Each slice has its own number or time, which does not identify a pass.
    passes: list[list[DicomFrame]] = []
    covered_indices: set[int] = set()
    for acquisition, coverage in zip(acquisitions, coverages, strict=True):
        index_range = range(min(coverage), max(coverage) + 1)
        if not passes or not covered_indices.isdisjoint(index_range):
            passes.append([])
            covered_indices.clear()
        passes[-1] += acquisition
        covered_indices.update(index_range)
    if not 1 < len(passes) <= _MAX_PASS_COUNT:
        return []
    # One image of a time series may be missing.
    has_equal_coverage = all(
        len({slice_indices[id(frame)] for frame in pass_frames}) >= len(positions) - 1
        for pass_frames in passes
    )
    is_time_series = has_equal_coverage and (frames[0].metadata.modality != "CT" or _is_continuous(passes))
    return [] if is_time_series else passes


def _is_regular(positions: list[float]) -> bool:
    """Return whether `positions` are evenly spaced, apart from a few gaps."""
    distances = [abs(after - before) for before, after in pairwise(positions)]
    min_distance = min(distances, default=0)
    return sum(distance < 1.1 * min_distance for distance in distances) >= 0.8 * len(distances)


def _split_repeated_slices(stack: Stack) -> Iterator[Stack]:
    """Yield `stack` with the last frames of each slice that has too many, then stacks of the earlier ones."""
    phase_count = median_low(map(len, stack.slices))
    earlier_slices = [
        sorted(slice_frames, key=_get_acquisition_sort_key)[:-phase_count]
        for slice_frames in stack.slices
        if len(slice_frames) > phase_count and len(slice_frames) % phase_count == 0
    ]
    if not earlier_slices:
        yield stack
        return
    earlier_frames = [frame for slice_frames in earlier_slices for frame in slice_frames]
    earlier_ids = set(map(id, earlier_frames))
    slices = [[frame for frame in row if id(frame) not in earlier_ids] for row in stack.slices]
    yield Stack(slices, (*stack.notes, _describe_repeats(len(earlier_slices))))
    yield from _split_repeated_slices(stack_by_position(earlier_frames, (*stack.notes, _EARLIER_NOTE)))


def _describe_repeats(slice_count: int) -> str:
    return (
        f"{slice_count} of the slices had been acquired before. "
        "The last acquisition is used, and the earlier ones are a separate series."
    )
