"""The slices, phases and geometry of a multi-frame nuclear medicine image (PS3.3 C.8.4)."""

from dataclasses import replace

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.patient import ImagePlane, to_vector
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.calibration import MAX_LENGTH_MM, RELATIVE_GEOMETRY_NOTE, read_plane
from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.elements import DicomElements
from wormtrail.core.io.dicom.stacks import POSITION_TOLERANCE_MM

_VARIANT_VECTORS = (tags.ENERGY_WINDOW_VECTOR, tags.DETECTOR_VECTOR, tags.ROTATION_VECTOR, tags.RR_VECTOR)
_SLICE_VECTORS = (tags.SLICE_VECTOR, tags.ANGULAR_VIEW_VECTOR)
_TIME_VECTORS = (tags.PHASE_VECTOR, tags.TIME_SLICE_VECTOR, tags.TIME_SLOT_VECTOR)


def has_frame_vectors(elements: DicomElements) -> bool:
    return any(elements.get_bytes(tag) for tag in (*_VARIANT_VECTORS, *_SLICE_VECTORS, *_TIME_VECTORS))


def index_frames(frames: list[DicomFrame], elements: DicomElements) -> None:
    """Set the variant, slice, time and plane of each of `frames` from the frame vectors in `elements`."""
    variants, slices, times = (
        list(zip(*(_read_vector(elements, tag, len(frames)) for tag in vector_tags), strict=True))
        for vector_tags in (_VARIANT_VECTORS, _SLICE_VECTORS, _TIME_VECTORS)
    )
    if len(set(zip(variants, slices, times, strict=True))) < len(frames):
        raise WormtrailError("The frame vectors of the NM image assign two frames to one slice and time.")
    time_keys = sorted(set(times))
    timing = dict(zip(time_keys, enumerate(_compute_times_ms(elements, time_keys), 1), strict=True))
    first_plane, note = _read_first_plane(elements, frames[0])
    metadata = replace(frames[0].metadata, frame_of_reference="") if note else frames[0].metadata
    # A negative spacing stacks the slices against the normal.
    step = (elements.get_number(tags.SLICE_SPACING) or 0) * (
        first_plane.normal if first_plane else np.zeros(3)
    )
    for frame, variant, (slice_number, view_number), time_key in zip(
        frames, variants, slices, times, strict=True
    ):
        plane = first_plane and replace(
            first_plane, origin=to_vector(first_plane.origin + (slice_number - 1) * step)
        )
        temporal_position, time_ms = timing[time_key]
        instance_number = frame.image_info.reference.frame + 1
        frame.image_info = replace(
            frame.image_info, plane=plane, instance_number=instance_number, time_ms=time_ms
        )
        frame.metadata, frame.note, frame.is_standalone = metadata, note, True
        frame.variant_key, frame.slice_number = variant, max(slice_number, view_number)
        frame.temporal_key = temporal_position, time_ms or 0


def _read_vector(elements: DicomElements, tag: int, frame_count: int) -> list[int]:
    """Return the 1-based index of each frame in the vector `tag`, or ones if it is absent."""
    content = elements.get_bytes(tag)
    if len(content) <= 2:
        return [1] * frame_count
    if len(content) != 2 * frame_count:
        raise WormtrailError(
            t"The frame vector (0054,{tag & 0xFFFF:04X}) has {len(content) // 2} values "
            t"for {frame_count} frames."
        )
    return np.frombuffer(content, elements.byte_order + "u2").tolist()


def _read_first_plane(elements: DicomElements, frame: DicomFrame) -> tuple[ImagePlane | None, str]:
    """Return the plane of slice 1 of a reconstruction or None, and a note if it is not in patient space."""
    spacing = frame.image_info.spacing
    has_slice_spacing = (
        POSITION_TOLERANCE_MM < abs(elements.get_number(tags.SLICE_SPACING) or 0) < MAX_LENGTH_MM
    )
    if not (spacing and has_slice_spacing and elements.get_bytes(tags.SLICE_VECTOR)):
        return None, ""
    for item in (*elements.get_sequence_items(tags.DETECTOR_INFORMATION)[:1], elements):
        if plane := read_plane(item, spacing):
            return plane, ""
    plane = ImagePlane((0, 0, 0), (spacing.between_columns, 0, 0), (0, spacing.between_rows, 0))
    return plane, RELATIVE_GEOMETRY_NOTE


def _compute_times_ms(elements: DicomElements, time_keys: list[tuple[int, ...]]) -> list[float | None]:
    """Return the start time of each (phase, time slice, time slot), or None if the header lacks timing."""
    for gate in elements.get_sequence_items(tags.GATED_INFORMATION)[:1]:
        for data in gate.get_sequence_items(tags.DATA_INFORMATION)[:1]:
            if frame_time_ms := data.get_number(tags.FRAME_TIME):
                return [(time_slot - 1) * frame_time_ms for _, _, time_slot in time_keys]
    phase_items = dict(enumerate(elements.get_sequence_items(tags.PHASE_INFORMATION), 1))
    times_ms: list[float | None] = []
    end_ms = 0.0
    for phase_number, time_slice, _ in time_keys:
        item = phase_items.get(phase_number)
        if item is None or not (duration_ms := item.get_number(tags.FRAME_DURATION)):
            return [None] * len(time_keys)
        start_ms = end_ms + (item.get_number(tags.PHASE_DELAY if time_slice == 1 else tags.FRAME_PAUSE) or 0)
        times_ms.append(start_ms)
        end_ms = start_ms + duration_ms
    return times_ms
