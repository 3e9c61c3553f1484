"""Conversion of one DICOM file's header to the frames that it contains."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.dicom import nuclear_medicine, tags
from wormtrail.core.io.dicom.calibration import (
    PROJECTION_MODALITIES,
    RELATIVE_GEOMETRY_NOTE,
    read_plane,
    read_spacing,
    read_volume_plane,
)
from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.elements import UNDEFINED_LENGTH, DicomElements, DicomHeader
from wormtrail.core.io.dicom.header_text import format_date, format_person_name
from wormtrail.core.io.dicom.mosaic import parse_mosaic
from wormtrail.core.model.series import ImageInfo, ImageReference, SeriesMetadata

_STANDALONE_MODALITIES = PROJECTION_MODALITIES | {"US"}
_VIDEO_SYNTAX_PREFIX = "1.2.840.10008.1.2.4.10"
# The storage classes of CR, DX, CT, ultrasound, MR, secondary captures, XA, NM and PET images.
_IMAGE_SOP_CLASS_PATTERN = re.compile(
    r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(1|2|3|4(?!\.2)|6|7|12|13|20|128|130)(\.|$)"
)
_METADATA_TAGS = (
    *(tags.PATIENT_SIZE, tags.PATIENT_WEIGHT, tags.HEART_RATE, tags.NOMINAL_INTERVAL),
    *(
        tags.CHARACTER_SET,
        tags.PATIENT_NAME,
        tags.PATIENT_ID,
        tags.BIRTH_DATE,
        tags.SEX,
        tags.ACCESSION_NUMBER,
    ),
    *(tags.INSTITUTION, tags.STUDY_UID, tags.STUDY_DATE, tags.STUDY_DESCRIPTION, tags.SERIES_UID),
    *(tags.SERIES_NUMBER, tags.SERIES_DESCRIPTION, tags.MODALITY, tags.BODY_PART, tags.FRAME_OF_REFERENCE),
    *(tags.SLICE_THICKNESS, tags.FRAME_TIME, tags.CINE_RATE, tags.VIEW_POSITION),
)


def parse_frames(file: ImageReference, header: DicomHeader) -> list[DicomFrame]:
    """Return the frames of `file`, one per tile for a mosaic, or an empty list for a non-image object.

    Raise `WormtrailError` if the pixel data is missing, truncated or over a limit.
    """
    elements = header.elements
    if not header.pixel_tag:
        if _IMAGE_SOP_CLASS_PATTERN.match(header.storage_class):
            raise WormtrailError("The file is truncated: it has an image header but no PixelData.")
        if not header.storage_class:
            raise WormtrailError("The file is truncated or is not DICOM: it has no SOPClassUID.")
        return []
    if elements.get_bytes(tags.MODALITY).startswith(b"RTDOSE"):
        return []
    shape, frame_count = read_frame_dimensions(header)
    uid = elements.get_string(tags.SOP_INSTANCE_UID)
    if mosaic := parse_mosaic(elements):
        mosaic_frame = _create_frame(
            ImageReference(file.path, file.zip_member, 0, uid),
            elements,
            (mosaic.row_count, mosaic.column_count),
        )
        tile_infos = [
            replace(
                mosaic_frame.image_info,
                reference=replace(mosaic_frame.image_info.reference, frame=tile_index),
                plane=mosaic.compute_tile_plane(mosaic_frame.image_info.plane, tile_index),
            )
            for tile_index in range(mosaic.tile_count)
        ]
        metadata = replace(mosaic_frame.metadata, is_mosaic=True)
        return [
            replace(
                mosaic_frame, image_info=tile_info, metadata=metadata, is_standalone=tile_info.plane is None
            )
            for tile_info in tile_infos
        ]
    if (
        frame_count == 1
        and tags.SHARED_GROUPS not in elements.values
        and tags.PER_FRAME_GROUPS not in elements.values
    ):
        return [_create_frame(ImageReference(file.path, file.zip_member, 0, uid), elements, shape)]
    references = [ImageReference(file.path, file.zip_member, index, uid) for index in range(frame_count)]
    return _parse_multi_frame(references, elements, shape)


def read_frame_dimensions(header: DicomHeader) -> tuple[tuple[int, int], int]:
    """Return ((rows, columns), frame count), after checking the size limits and the pixel data length."""
    elements = header.elements
    rows, columns = elements.unpack_value(tags.ROWS) or 0, elements.unpack_value(tags.COLUMNS) or 0
    frame_count = int(elements.get_number(tags.FRAME_COUNT) or 1)
    limits.check_image_size(rows, columns, frame_count)
    if header.transfer_syntax.startswith(_VIDEO_SYNTAX_PREFIX):
        raise WormtrailError(
            "The transfer syntax is MPEG video, which is not supported. Export it as JPEG or uncompressed."
        )
    available_bytes = header.file_size - header.pixel_offset
    required_bytes = 8 * frame_count  # An encapsulated frame has at least an item header.
    if header.pixel_length != UNDEFINED_LENGTH:
        available_bytes = min(available_bytes, header.pixel_length)
        required_bytes = rows * columns * frame_count * (elements.unpack_value(tags.BITS_ALLOCATED) or 8) // 8
    if available_bytes < required_bytes:
        raise WormtrailError(
            t"The file is truncated: PixelData has {available_bytes:,} of {required_bytes:,} bytes."
        )
    return (rows, columns), frame_count


class FrameElements:
    """The elements of each frame: per-frame functional groups override shared ones, then the top level."""

    def __init__(self, elements: DicomElements) -> None:
        self._common = DicomElements(dict(elements.values), elements.byte_order, elements.is_explicit_vr)
        self._per_frame = elements.get_sequence_items(tags.PER_FRAME_GROUPS)
        for shared_groups in elements.get_sequence_items(tags.SHARED_GROUPS)[:1]:
            self._common.values |= _flatten_groups(shared_groups)

    def __getitem__(self, index: int) -> DicomElements:
        if index >= len(self._per_frame):
            return self._common
        return replace(self._common, values=self._common.values | _flatten_groups(self._per_frame[index]))

    def has_per_frame_position(self) -> bool:
        """Return whether the first frame has its own position, in the patient or in an ultrasound volume."""
        values = _flatten_groups(self._per_frame[0]) if self._per_frame else {}
        return tags.IMAGE_POSITION in values or tags.VOLUME_POSITION in values


def _flatten_groups(groups: DicomElements) -> dict[int, Any]:
    """Merge the first item of each supported functional group into one mapping from tag to value."""
    values: dict[int, Any] = {}
    for tag in tags.FUNCTIONAL_GROUPS:
        for item in groups.get_sequence_items(tag)[:1]:
            values |= item.values
    if tags.REAL_WORLD_MAPPING in groups.values:  # All items of this sequence apply, not only the first.
        values[tags.REAL_WORLD_MAPPING] = groups.values[tags.REAL_WORLD_MAPPING]
    return values


def _parse_multi_frame(
    references: list[ImageReference], elements: DicomElements, shape: tuple[int, int]
) -> list[DicomFrame]:
    frame_elements = FrameElements(elements)
    frames = [_create_frame(reference, frame_elements[reference.frame], shape) for reference in references]
    if len(frames) == 1:
        return frames
    if nuclear_medicine.has_frame_vectors(elements):
        nuclear_medicine.index_frames(frames, elements)
        return frames
    if frame_elements.has_per_frame_position() and all(frame.image_info.plane for frame in frames):
        for index, frame in enumerate(frames):
            stack_position = frame_elements[index].unpack_value(tags.IN_STACK_POSITION, "I")
            frame.image_info = replace(frame.image_info, instance_number=stack_position or index + 1)
        return frames
    times_ms = _compute_clip_times(elements, frames)
    is_clip = (
        bool(times_ms)
        or frames[0].metadata.modality in _STANDALONE_MODALITIES
        or frames[0].temporal_key != frames[1].temporal_key
    )
    for index, frame in enumerate(frames):
        # A single position for a whole volume does not locate its other slices.
        plane = frame.image_info.plane if is_clip else None
        time_ms = times_ms[index] if times_ms else frame.image_info.time_ms
        frame.image_info = replace(frame.image_info, plane=plane, instance_number=index + 1, time_ms=time_ms)
        frame.is_standalone = True
        frame.is_clip_frame = is_clip
    return frames


def _compute_clip_times(elements: DicomElements, frames: list[DicomFrame]) -> list[float]:
    """Return the time of each frame in ms, or an empty list if the header has no timing."""
    intervals_ms = elements.get_numbers(tags.FRAME_TIME_VECTOR)
    if len(intervals_ms) == len(frames):
        return list(accumulate(intervals_ms))
    interval_ms = frames[0].metadata.frame_interval_ms
    return [index * interval_ms for index in range(len(frames))] if interval_ms else []


def _create_frame(reference: ImageReference, elements: DicomElements, shape: tuple[int, int]) -> DicomFrame:
    get_bytes = elements.get_bytes
    metadata = _parse_metadata(tuple(map(elements.get_bytes, _METADATA_TAGS)))
    spacing = read_spacing(elements, metadata.modality)
    plane = read_plane(elements, spacing)
    is_standalone = plane is None and metadata.modality in _STANDALONE_MODALITIES
    note = ""
    if (
        plane is None
        and tags.VOLUME_POSITION in elements.values
        and (plane := read_volume_plane(elements, spacing))
    ):
        metadata, note = replace(metadata, frame_of_reference=""), RELATIVE_GEOMETRY_NOTE
    instance_number = elements.get_number(tags.INSTANCE_NUMBER)
    time_ms = elements.get_number(tags.TRIGGER_TIME)
    if tags.TRIGGER_DELAY in elements.values:
        time_ms = elements.unpack_value(tags.TRIGGER_DELAY, "d") or time_ms or 0.0
    if time_offsets := elements.unpack_doubles(tags.TIME_OFFSET):
        time_ms = 1000 * time_offsets[0] if time_ms is None else time_ms
    temporal_position = elements.unpack_value(tags.TEMPORAL_INDEX, "I") or elements.get_number(
        tags.TEMPORAL_POSITION
    )
    return DicomFrame(
        ImageInfo(
            reference, plane, spacing, None if instance_number is None else int(instance_number), time_ms
        ),
        metadata,
        shape,
        is_standalone,
        variant_key=(
            get_bytes(tags.FRAME_TYPE) or get_bytes(tags.IMAGE_TYPE),
            get_bytes(tags.EFFECTIVE_ECHO_TIME) or get_bytes(tags.ECHO_NUMBER),
            get_bytes(tags.ULTRASOUND_DATA_TYPE),
        ),
        stack_id=get_bytes(tags.STACK_ID),
        parameter_key=(elements.get_number(tags.ECHO_TIME) or 0, get_bytes(tags.CONVOLUTION_KERNEL)),
        note=note,
        temporal_key=(temporal_position or 0, time_ms or 0),
        acquisition_key=(
            elements.get_number(tags.ACQUISITION_NUMBER) or 0,
            elements.get_bytes(tags.ACQUISITION_TIME),
        ),
    )


@lru_cache(maxsize=256)  # The files of a series share one object, which is decoded once.
def _parse_metadata(raw_values: tuple[bytes, ...]) -> SeriesMetadata:
    elements = DicomElements(dict(zip(_METADATA_TAGS, raw_values, strict=True)))
    series_number = elements.get_number(tags.SERIES_NUMBER)
    cine_rate = elements.get_number(tags.CINE_RATE)
    height_m, rr_interval_ms = (
        elements.get_number(tags.PATIENT_SIZE),
        elements.get_number(tags.NOMINAL_INTERVAL),
    )
    return SeriesMetadata(
        patient_name=format_person_name(elements.decode_text(tags.PATIENT_NAME)),
        patient_id=elements.decode_text(tags.PATIENT_ID),
        birth_date=format_date(elements.get_string(tags.BIRTH_DATE)),
        sex=elements.get_string(tags.SEX),
        accession=elements.decode_text(tags.ACCESSION_NUMBER),
        institution=elements.decode_text(tags.INSTITUTION),
        study_uid=elements.get_string(tags.STUDY_UID),
        study_date=format_date(elements.get_string(tags.STUDY_DATE)),
        study_description=elements.decode_text(tags.STUDY_DESCRIPTION),
        series_uid=elements.get_string(tags.SERIES_UID),
        series_number=None if series_number is None else int(series_number),
        description=elements.decode_text(tags.SERIES_DESCRIPTION),
        modality=elements.get_string(tags.MODALITY),
        view_position=elements.get_string(tags.VIEW_POSITION),
        body_part=elements.get_string(tags.BODY_PART),
        frame_of_reference=elements.get_string(tags.FRAME_OF_REFERENCE),
        thickness_mm=elements.get_number(tags.SLICE_THICKNESS) or None,
        frame_interval_ms=elements.get_number(tags.FRAME_TIME) or (1000 / cine_rate if cine_rate else None),
        height_cm=round(100 * height_m, 1) if height_m else None,
        weight_kg=elements.get_number(tags.PATIENT_WEIGHT) or None,
        heart_rate_bpm=elements.get_number(tags.HEART_RATE)
        or (60_000 / rr_interval_ms if rr_interval_ms else None),
    )
