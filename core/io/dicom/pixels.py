"""Conversion of a DICOM frame to an `Image`, with its modality transform and display settings."""

import io
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.imaging.grayscale import find_undefined_pixels, split_gray_and_color
from wormtrail.core.io.cache import LruCache
from wormtrail.core.io.dicom import calibration, tags
from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.elements import UNDEFINED_LENGTH, DicomHeader, read_header
from wormtrail.core.io.dicom.frames import FrameElements, parse_frames
from wormtrail.core.io.dicom.mosaic import Mosaic, parse_mosaic
from wormtrail.core.io.dicom.suv import read_suv_factor
from wormtrail.core.io.dicom.value_transforms import PixelValues, transform_values
from wormtrail.core.io.files import get_file_version, open_seekable, open_stream
from wormtrail.core.model.image import Image, VoiWindow
from wormtrail.core.model.series import ImageReference


@dataclass(frozen=True)
class _ParsedFile:
    header: DicomHeader
    frames: list[DicomFrame]
    elements: FrameElements
    mosaic: Mosaic | None


# An enhanced multi-frame header takes far longer to parse than one frame takes to read.
_PARSED_FILE_CACHE: LruCache[_ParsedFile] = LruCache(
    32 * 2**20,
    lambda parsed_file: (
        2**20 + 10 * parsed_file.header.pixel_offset + len(parsed_file.header.inflated_data or b"")
    ),
)


def read_image(reference: ImageReference) -> Image:
    """Decode the frame that `reference` selects, and apply its modality LUT, rescale or palette.

    Raise `WormtrailError` if the file no longer contains that frame or instance.
    """
    parsed_file = _PARSED_FILE_CACHE.get_or_create(
        get_file_version(reference), lambda: _parse_file(reference)
    )
    if reference.frame >= len(parsed_file.frames) or reference.uid not in (
        "",
        parsed_file.frames[0].image_info.reference.uid,
    ):
        raise WormtrailError(
            "The file has been replaced since it was opened: its SOPInstanceUID or frame count differs."
        )
    frame = parsed_file.frames[reference.frame]
    header = parsed_file.header
    elements = parsed_file.elements[reference.frame]
    with io.BytesIO(header.inflated_data) if header.inflated_data else open_seekable(reference) as stream:
        stored_values = _read_stored_values(stream, header, 0 if parsed_file.mosaic else reference.frame)
    if parsed_file.mosaic:
        stored_values = parsed_file.mosaic.extract_tile(stored_values, reference.frame)
    photometric = elements.get_string(tags.PHOTOMETRIC)
    bit_count = elements.unpack_value(tags.BITS_STORED) or 8
    if photometric == "PALETTE COLOR":
        stored_values, bit_count = _apply_palette(stored_values, reference), 8
    is_gray = stored_values.ndim == 2
    if is_gray:
        quantity = transform_values(stored_values, elements, frame.metadata.modality)
    else:
        quantity = PixelValues(stored_values, "", (VoiWindow(2 ** (bit_count - 1), 2**bit_count),))
    pixels, color_pixels = split_gray_and_color(quantity.values, bit_count)
    suv_factor, suv_unavailable_reason = None, ""
    if is_gray and frame.metadata.modality == "PT":
        suv_factor, suv_unavailable_reason = read_suv_factor(elements, quantity.unit)
    return Image(
        pixels,
        frame.image_info.spacing,
        header_aspect_ratio=calibration.read_aspect_ratio(elements),
        # MONOCHROME1 together with INVERSE is one inversion, not two.
        inverted=is_gray
        and (photometric == "MONOCHROME1" or elements.get_string(tags.PRESENTATION_LUT_SHAPE) == "INVERSE"),
        directions=calibration.read_directions(elements),
        plane=frame.image_info.plane,
        modality=frame.metadata.modality,
        color_pixels=color_pixels,
        unit=quantity.unit,
        windows=quantity.windows,
        voi_lut=quantity.voi_lut,
        ultrasound_regions=calibration.read_ultrasound_regions(elements),
        scan_region=calibration.read_scan_region(elements),
        uid=frame.image_info.reference.uid,
        frame=reference.frame,
        padding_range=quantity.padding_range,
        magnification_factor=calibration.read_magnification(elements, frame.image_info.spacing),
        suv_factor=suv_factor,
        suv_unavailable_reason=suv_unavailable_reason,
        content_hash=quantity.content_hash,
        undefined_pixels=find_undefined_pixels(quantity.values),
    )


def _parse_file(reference: ImageReference) -> _ParsedFile:
    with open_stream(reference) as (stream, size):
        header = read_header(stream, size)
    elements = header.elements
    return _ParsedFile(
        header, parse_frames(reference, header), FrameElements(elements), parse_mosaic(elements)
    )


def _read_stored_values(stream: IO[bytes], header: DicomHeader, index: int) -> NDArray[Any]:
    """Return the stored values of frame `index`: the BitsStored bits that end at HighBit."""
    elements = header.elements
    bits_allocated = elements.unpack_value(tags.BITS_ALLOCATED) or 16
    bit_count = elements.unpack_value(tags.BITS_STORED) or bits_allocated
    shift = (elements.unpack_value(tags.HIGH_BIT) or 0) + 1 - bit_count
    if 0 < shift <= bits_allocated - bit_count and header.pixel_tag == tags.PIXEL_DATA:
        values = _read_low_bits(stream, header, index, bit_count + shift)
        # Some writers set HighBit to BitsAllocated - 1, but store values in the low BitsStored bits.
        uses_low_bits = (values % 2**shift).any()
        if (
            not uses_low_bits
            or int(values.max()) >= 2**bit_count
            or int(values.min()) < -(2 ** (bit_count - 1))
        ):
            return values >> shift
    return _read_low_bits(stream, header, index, bit_count)


def _read_low_bits(stream: IO[bytes], header: DicomHeader, index: int, bit_count: int) -> NDArray[Any]:
    """Return the lowest `bit_count` bits of each sample of frame `index`.

    Uncompressed 16-bit grayscale is read directly: importing pydicom takes longer than reading hundreds of
    such frames.
    """
    elements = header.elements
    layout = (
        elements.byte_order,
        elements.unpack_value(tags.SAMPLES_PER_PIXEL),
        elements.unpack_value(tags.BITS_ALLOCATED),
    )
    if layout != ("<", 1, 16) or bit_count > 16 or header.pixel_length == UNDEFINED_LENGTH:
        from wormtrail.core.io.dicom.decoding import decode_frame

        return decode_frame(stream, header, index, bit_count)
    rows, columns = elements.unpack_value(tags.ROWS), elements.unpack_value(tags.COLUMNS)
    stream.seek(header.pixel_offset + 2 * rows * columns * index)
    dtype = "<i2" if elements.unpack_value(tags.PIXEL_REPRESENTATION) else "<u2"
    # The unused high bits may hold an overlay. Shifting left and back clears them and extends the sign.
    values = np.frombuffer(stream.read(2 * rows * columns), dtype).reshape(rows, columns) << (16 - bit_count)
    values >>= 16 - bit_count
    return values


def _apply_palette(indices: NDArray[Any], reference: ImageReference) -> NDArray[Any]:
    from pydicom.pixels.processing import apply_color_lut

    from wormtrail.core.io.dicom.datasets import read_dataset

    dataset = read_dataset(reference, include_pixels=False)
    palette = apply_color_lut(np.arange(int(indices.max()) + 1, dtype=indices.dtype)[None], dataset)[0, :, :3]
    if not dataset.original_encoding[1]:  # pydicom reads a big-endian palette as little-endian.
        palette = palette.byteswap()
    # Some scanners store 8-bit colors in 16-bit entries.
    return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[indices]
