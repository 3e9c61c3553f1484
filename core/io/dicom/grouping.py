"""Division of DICOM frames into stacks, by series, orientation, variant, station and acquisition."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from wormtrail.core.io.dicom.acquisitions import split_acquisitions
from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.stacks import (
    Stack,
    get_instance_sort_key,
    group_by,
    group_parallel_frames,
    stack_by_position,
)
from wormtrail.core.io.dicom.stations import split_stations

_VARIANT_NOTE = (
    "The DICOM series has several echoes, image types or reconstructions. Each is a separate series."
)
_STATION_NOTE = "The DICOM series has several stations. Each is a separate series."
_NM_VARIANT_NOTE = (
    "The file has several detectors, energy windows, rotations or R-R intervals. Each is a separate series."
)


def group_frames(frames: list[DicomFrame]) -> list[Stack]:
    """Return stacks that together contain each of `frames` once."""
    stacks = [stack for group in group_by(frames, _get_series_key) for stack in _split_into_stacks(group)]
    return list(_merge_single_slice_cines(stacks))


def _get_series_key(frame: DicomFrame) -> Hashable:
    metadata = frame.metadata
    file = frame.image_info.reference
    if frame.is_standalone:
        return file.path, file.zip_member
    patient = metadata.patient_id, metadata.patient_name
    series = metadata.series_uid or (file.full_path.parent, metadata.series_number)
    # FrameOfReferenceUID is excluded: some anonymizers assign a new one to each file.
    return patient, metadata.study_uid, series, frame.shape, frame.image_info.plane is None


def _split_into_stacks(frames: list[DicomFrame]) -> Iterator[Stack]:
    """Split the frames of one DICOM series into stacks."""
    if frames[0].is_clip_frame:
        yield Stack([frames])
        return
    if frames[0].slice_number is not None:
        yield from _stack_by_slice_number(frames)
        return
    for unique_frames in _split_duplicates(frames):
        parallel_groups = group_parallel_frames(unique_frames) if unique_frames[0].image_info.plane else []
        # No frame has a plane, or all planes differ, as in a rotational projection.
        if len(parallel_groups) in (0, len(unique_frames)):
            yield Stack([[frame] for frame in sorted(unique_frames, key=get_instance_sort_key)])
            continue
        stacks = [stack_by_position(group) for group in parallel_groups]
        stacks = _refine_stacks(stacks, _split_variants, _VARIANT_NOTE)
        stacks = _refine_stacks(stacks, split_stations, _STATION_NOTE)
        for stack in _refine_stacks(stacks, _split_by_parameters, _VARIANT_NOTE):
            yield from split_acquisitions(stack)


def _stack_by_slice_number(frames: list[DicomFrame]) -> Iterator[Stack]:
    variants = group_by(frames, lambda frame: frame.variant_key)
    for variant in variants:
        variant.sort(key=lambda frame: (frame.slice_number, frame.temporal_key))
        slices = group_by(variant, lambda frame: frame.slice_number)
        yield Stack(slices, (_NM_VARIANT_NOTE,) if len(variants) > 1 else ())


def _refine_stacks(
    stacks: list[Stack], split_stack: Callable[[Stack], list[list[DicomFrame]]], note: str
) -> list[Stack]:
    """Apply `split_stack` to each of `stacks`, and add `note` to the results of each that it divides."""
    refined_stacks = []
    for stack in stacks:
        groups = split_stack(stack)
        refined_stacks += (
            [stack_by_position(group, (*stack.notes, note)) for group in groups]
            if len(groups) > 1
            else [stack]
        )
    return refined_stacks


def _split_variants(stack: Stack) -> list[list[DicomFrame]]:
    """Split `stack` by image type, echo number and StackID, if any of its frames share a position."""
    frames = stack.frames
    if len(frames) == len(stack.slices):
        return [frames]
    variants = group_by(frames, lambda frame: (frame.variant_key, frame.stack_id))
    if len(variants) < len(frames):
        return variants
    # Some writers give each frame its own value, which is meaningful only for the echoes of a single slice.
    return group_by(frames, lambda frame: frame.variant_key) if len(stack.slices) == 1 else [frames]


def _split_by_parameters(stack: Stack) -> list[list[DicomFrame]]:
    """Split `stack` by echo time and kernel, if they distinguish the frames at most of its positions."""
    keys_by_slice = [sorted({frame.parameter_key for frame in row}) for row in stack.slices]
    if 2 * sum(len(keys) > 1 for keys in keys_by_slice) < len(keys_by_slice):
        return [stack.frames]
    if len(set(map(len, keys_by_slice))) > 1:
        return group_by(stack.frames, lambda frame: frame.parameter_key)
    # Echo times can vary slightly between slices, so their rank identifies the echo.
    ranks = {
        id(frame): keys.index(frame.parameter_key)
        for row, keys in zip(stack.slices, keys_by_slice, strict=True)
        for frame in row
    }
    return group_by(stack.frames, lambda frame: ranks[id(frame)])


def _split_duplicates(frames: list[DicomFrame]) -> list[list[DicomFrame]]:
    """Group `frames` by occurrence number, so that a duplicate export is a series and not a phase."""
    occurrence_counts = Counter[Hashable]()

    def count_occurrence(frame: DicomFrame) -> int:
        image_info = frame.image_info
        key = (
            image_info.reference.uid,
            image_info.reference.frame,
            image_info.instance_number,
            image_info.plane and image_info.plane.origin,
            frame.temporal_key,
        )
        occurrence_counts[key] += 1
        return occurrence_counts[key]

    return group_by(frames, count_occurrence)


def _merge_single_slice_cines(stacks: list[Stack]) -> Iterator[Stack]:
    """Yield `stacks`, merging the cines that were stored as one DICOM series per slice."""
    cines = []
    for stack in stacks:
        frame, last_frame = stack.first_frame, stack.slices[0][-1]
        is_cine = last_frame is not frame and last_frame.image_info.time_ms and frame.slice_number is None
        if is_cine and len(stack.slices) == 1 and all(item.image_info.plane for item in stack.frames):
            cines.append(stack)
        else:
            yield stack
    for protocol_cines in group_by(cines, _get_protocol_key):
        for unique_frames in _split_duplicates([frame for cine in protocol_cines for frame in cine.frames]):
            for group in group_parallel_frames(unique_frames):
                stack = stack_by_position(group, protocol_cines[0].notes)
                for station in _refine_stacks([stack], split_stations, _STATION_NOTE):
                    yield from split_acquisitions(station)


def _get_protocol_key(cine: Stack) -> Hashable:
    frame = cine.first_frame
    metadata = frame.metadata
    protocol = re.sub(r"\d+", "", metadata.description)  # "sax_b1", "sax_b2", ...
    patient = metadata.patient_id, metadata.patient_name
    # Cines that were split from one DICOM series by echo time must not be joined again.
    variant = frame.variant_key, frame.stack_id, frame.parameter_key if _VARIANT_NOTE in cine.notes else None
    return patient, metadata.study_uid, protocol, frame.shape, variant, len(cine.slices[0]), cine.notes
