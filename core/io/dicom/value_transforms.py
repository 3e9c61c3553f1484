"""The transforms from stored grayscale values to measured values, and their display windows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.imaging.grayscale import split_gray_and_color
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import DicomElements
from wormtrail.core.io.dicom.real_world_values import RealWorldMapping, read_real_world_mapping
from wormtrail.core.model.image import VoiLut, VoiWindow, compute_content_hash

_PET_UNITS = {"BQML": "Bq/ml", "CNTS": "counts", "GML": "g/ml"}
# X-ray angiographic, radiofluoroscopic and the retired biplane images.
_FLUOROSCOPY_CLASSES = frozenset(f"1.2.840.10008.5.1.4.1.1.12.{number}" for number in (1, 2, 3))


@dataclass(frozen=True, eq=False)
class PixelValues:
    """The values of a frame, with the attributes of `Image` that depend on their scale."""

    values: NDArray[Any]
    unit: str
    windows: tuple[VoiWindow, ...]
    voi_lut: VoiLut | None = None
    padding_range: tuple[float, float] | None = None
    content_hash: str = ""


def transform_values(stored_values: NDArray[Any], elements: DicomElements, modality: str) -> PixelValues:
    """Apply the Real World Value Mapping or the modality transform to (rows, columns) `stored_values`."""
    modality_values = _apply_modality_transform(stored_values, elements)
    unit, windows = _read_value_unit(elements, modality), _read_windows(elements)
    padding_values = _read_padding_values(elements)
    mapping = read_real_world_mapping(elements)
    # CT and PET state their quantity in the rescale. Otherwise a rescale overrides a unitless mapping.
    if mapping and (
        (unit and modality in ("CT", "PT")) or (not mapping.unit and modality_values is not stored_values)
    ):
        mapping = None
    if mapping:
        values, unit, windows = (
            mapping.map_values(stored_values),
            mapping.unit,
            _map_windows(windows, mapping, elements),
        )
        padding_values = mapping.map_values(padding_values)
    elif _is_displayed_as_stored(elements):
        values, unit = stored_values, ""
    else:
        values, padding_values = modality_values, _apply_modality_transform(padding_values, elements)
    has_voi_lut = tags.VOI_LUT in elements.values and not mapping
    return PixelValues(
        values,
        unit,
        windows,
        _read_voi_lut(elements, is_signed=bool(values.min() < 0)) if has_voi_lut else None,
        (float(padding_values.min()), float(padding_values.max())) if padding_values.size else None,
        "" if values is modality_values else compute_content_hash(split_gray_and_color(modality_values)[0]),
    )


def _is_displayed_as_stored(elements: DicomElements) -> bool:
    """Return whether the modality transform only recovers linear X-ray intensity (PS3.3 C.8.7.1.1.2)."""
    return elements.get_string(tags.SOP_CLASS_UID) in _FLUOROSCOPY_CLASSES and (
        tags.MODALITY_LUT in elements.values or elements.get_string(tags.INTENSITY_RELATIONSHIP) == "LOG"
    )


def _read_padding_values(elements: DicomElements) -> NDArray[Any]:
    format_code = "h" if elements.unpack_value(tags.PIXEL_REPRESENTATION) else "H"
    values = (
        elements.unpack_value(tag, format_code) for tag in (tags.PADDING_VALUE, tags.PADDING_RANGE_LIMIT)
    )
    return np.array([value for value in values if value is not None], np.int32)


def _map_windows(
    windows: tuple[VoiWindow, ...], mapping: RealWorldMapping, elements: DicomElements
) -> tuple[VoiWindow, ...]:
    """Convert `windows` from modality values to mapped values. Drop them unless both are linear."""
    value_range = mapping.ranges[0]
    if len(mapping.ranges) > 1 or len(value_range.table) or tags.MODALITY_LUT in elements.values:
        return ()
    slope, intercept = _read_rescale(elements)
    scale = value_range.slope / slope
    return tuple(
        replace(
            window,
            center=(window.center - intercept) * scale + value_range.intercept,
            width=window.width * abs(scale),
        )
        for window in windows
    )


def _read_rescale(elements: DicomElements) -> tuple[float, float]:
    return elements.get_number(tags.RESCALE_SLOPE) or 1, elements.get_number(tags.RESCALE_INTERCEPT) or 0


def _apply_modality_transform(stored_values: NDArray[Any], elements: DicomElements) -> NDArray[Any]:
    if lut := _read_lut(
        elements, tags.MODALITY_LUT, is_signed=elements.unpack_value(tags.PIXEL_REPRESENTATION) == 1
    ):
        first_value, table, _ = lut
        return table[np.clip(stored_values.astype(np.int64) - first_value, 0, len(table) - 1)]
    slope, intercept = _read_rescale(elements)
    if (slope, intercept) == (1, 0):
        return stored_values
    values = stored_values * np.float32(slope)
    values += np.float32(intercept)
    return values


def _read_lut(elements: DicomElements, tag: int, is_signed: bool) -> tuple[int, NDArray[Any], int] | None:
    """Return (first mapped value, table, bits per entry) of the first valid LUT in `tag`, or None."""
    for item in elements.get_sequence_items(tag):
        descriptor, data = item.get_bytes(tags.LUT_DESCRIPTOR), item.get_bytes(tags.LUT_DATA)
        if len(descriptor) != 6 or not data:
            continue
        entry_count, first_value, bit_count = np.frombuffer(descriptor, item.byte_order + "u2").tolist()
        entry_count = entry_count or 2**16
        table = np.frombuffer(
            data, item.byte_order + ("u1" if len(data) < 2 * entry_count and bit_count <= 8 else "u2")
        )
        if is_signed and first_value >= 2**15:
            first_value -= 2**16
        return first_value, table[:entry_count], bit_count
    return None


def _read_voi_lut(elements: DicomElements, is_signed: bool) -> VoiLut | None:
    lut = _read_lut(
        elements, tags.VOI_LUT, is_signed or elements.unpack_value(tags.PIXEL_REPRESENTATION) == 1
    )
    if lut is None:
        return None
    first_value, table, bit_count = lut
    max_entry = int(table.max())
    # A table that declares 16 bits but uses 12 would otherwise display as black.
    used_bits = (
        bit_count if max_entry.bit_length() in (bit_count - 1, bit_count) else max(max_entry.bit_length(), 1)
    )
    return VoiLut(first_value, (table / (2**used_bits - 1)).astype(np.float32))


def _read_windows(elements: DicomElements) -> tuple[VoiWindow, ...]:
    names = elements.decode_text(tags.WINDOW_EXPLANATION).split("\\")
    is_sigmoid = elements.get_string(tags.VOI_FUNCTION) == "SIGMOID"
    pairs = zip(
        elements.get_numbers(tags.WINDOW_CENTER), elements.get_numbers(tags.WINDOW_WIDTH), strict=False
    )
    return tuple(
        VoiWindow(center, width, names[i].strip() if i < len(names) else "", is_sigmoid)
        for i, (center, width) in enumerate(pairs)
        if width > 0
    )


def _read_value_unit(elements: DicomElements, modality: str) -> str:
    rescale_type = elements.get_string(tags.RESCALE_TYPE)
    if modality == "PT":
        return _PET_UNITS.get(elements.get_string(tags.PET_UNITS), "")
    if modality == "CT" and not rescale_type and tags.RESCALE_INTERCEPT in elements.values:
        return "" if b"LOCALIZER" in elements.get_bytes(tags.IMAGE_TYPE) else "HU"
    return "" if rescale_type.upper() in ("US", "NORMALIZED", "NO UNITS") else rescale_type
