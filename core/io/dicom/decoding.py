"""Decoding of a frame's stored values with pydicom's decoders."""

import os
import struct
from typing import IO, Any, BinaryIO, cast

from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate, generate_fragments, get_frame, parse_basic_offsets, parse_fragments
from pydicom.pixels.decoders.base import get_decoder

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.dicom import codecs, tags
from wormtrail.core.io.dicom.elements import UNDEFINED_LENGTH, DicomHeader
from wormtrail.core.io.dicom.frames import read_frame_dimensions
from wormtrail.core.io.images.jpeg_validation import check_entropy_coding, find_frame_header

_PIXEL_KEYWORD_BY_TAG = {
    tags.PIXEL_DATA: "PixelData",
    tags.FLOAT_PIXEL_DATA: "FloatPixelData",
    tags.DOUBLE_FLOAT_PIXEL_DATA: "DoubleFloatPixelData",
}
_START_OF_IMAGE_MARKER = b"\xff\xd8"
_END_OF_IMAGE_MARKER = b"\xff\xd9"
_SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0"
_TAIL_BYTES = 4096


def decode_frame(stream: IO[bytes], header: DicomHeader, index: int, bit_count: int) -> NDArray[Any]:
    """Return the stored values of frame `index`, with shape (rows, columns) or (rows, columns, 3) in RGB.

    Only the lowest `bit_count` bits of each sample are used. Raise `WormtrailError` if the pixel format
    is unsupported or the compressed data is damaged.
    """
    options = _build_decoder_options(header)
    options["bits_stored"] = bit_count
    stream.seek(header.pixel_offset)
    if (
        header.pixel_length != UNDEFINED_LENGTH
    ):  # A defined length implies native encoding, regardless of the transfer syntax.
        syntax = uid.ExplicitVRBigEndian if header.elements.byte_order == ">" else uid.ExplicitVRLittleEndian
        return get_decoder(syntax).as_array(cast(BinaryIO, stream), index=index, **options)[0]
    syntax = uid.UID(header.transfer_syntax)
    if syntax not in codecs.SUPPORTED_TRANSFER_SYNTAXES:
        raise WormtrailError(t"The transfer syntax {syntax.name} is not supported.")
    codestream = _read_codestream(cast(BinaryIO, stream), header, index, options["number_of_frames"])
    if syntax != uid.RLELossless:
        _check_codestream(codestream, stream, options["columns"], options["rows"])
    if syntax in uid.JPEGTransferSyntaxes and codestream.startswith(_START_OF_IMAGE_MARKER):
        check_entropy_coding(codestream)
    # Pillow honors the markers with which an 8-bit JPEG can override the header's color space.
    is_8_bit_jpeg = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and options["bits_allocated"] == 8
    options |= {"number_of_frames": 1, "decoding_plugin": "pillow" if is_8_bit_jpeg else codecs.PLUGIN_NAME}
    try:
        return get_decoder(syntax).as_array(encapsulate([codestream]), index=0, **options)[0]
    except RuntimeError as error:
        raise WormtrailError(t"PixelData is damaged: it cannot be decoded as {syntax.name}.") from error


def _read_codestream(stream: BinaryIO, header: DicomHeader, index: int, frame_count: int) -> bytes:
    """Read frame `index`. Fragment offsets are cached, or pydicom would rescan them for every frame."""
    if frame_count > 1 and not parse_basic_offsets(stream):
        header.fragment_offsets = header.fragment_offsets or parse_fragments(stream)[1]
        if len(header.fragment_offsets) == frame_count:
            stream.seek(header.fragment_offsets[index])
            return next(generate_fragments(stream))
    stream.seek(header.pixel_offset)
    return get_frame(stream, index, number_of_frames=frame_count)


def _check_codestream(codestream: bytes, stream: IO[bytes], columns: int, rows: int) -> None:
    """Raise if `codestream` is truncated or its size differs from `columns` x `rows`.

    Decoders allocate whatever size a damaged stream declares, and return a full image for a truncated one.
    """
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
    if _END_OF_IMAGE_MARKER not in codestream[-_TAIL_BYTES:] and _SEQUENCE_DELIMITER not in stream.read():
        raise WormtrailError("The file is truncated: the compressed PixelData has no end marker.")
    if _parse_codestream_size(codestream) != (columns, rows):
        raise WormtrailError(
            t"PixelData is damaged: its size does not match Columns={columns} and Rows={rows}."
        )


def _parse_codestream_size(codestream: bytes) -> tuple[int, int] | None:
    """Return (columns, rows) from a JPEG SOF or JPEG 2000 SIZ segment, or None if there is no SOF."""
    if not codestream.startswith(_START_OF_IMAGE_MARKER):  # JPEG 2000, raw or in a JP2 container.
        right, bottom, left, top = struct.unpack_from(
            ">4I", codestream, codestream.find(b"\xff\x4f\xff\x51") + 8
        )
        return right - left, bottom - top
    if (offset := find_frame_header(codestream)) is None:
        return None
    rows, columns = struct.unpack_from(">HH", codestream, offset + 5)
    return columns, rows


def _build_decoder_options(header: DicomHeader) -> dict[str, Any]:
    elements = header.elements
    (rows, columns), frame_count = read_frame_dimensions(header)
    samples_per_pixel = elements.unpack_value(tags.SAMPLES_PER_PIXEL) or 1
    bits_allocated = elements.unpack_value(tags.BITS_ALLOCATED)
    if samples_per_pixel not in (1, 3) or bits_allocated not in (1, 8, 16, 32, 64):
        raise WormtrailError(
            t"BitsAllocated={bits_allocated} with SamplesPerPixel={samples_per_pixel} is not supported."
        )
    return {
        "rows": rows,
        "columns": columns,
        "number_of_frames": frame_count,
        "samples_per_pixel": samples_per_pixel,
        "bits_allocated": bits_allocated,
        "pixel_representation": elements.unpack_value(tags.PIXEL_REPRESENTATION) or 0,
        "planar_configuration": elements.unpack_value(tags.PLANAR_CONFIGURATION) or 0,
        "photometric_interpretation": elements.get_string(tags.PHOTOMETRIC)
        or ("RGB" if samples_per_pixel == 3 else "MONOCHROME2"),
        "pixel_keyword": _PIXEL_KEYWORD_BY_TAG[header.pixel_tag],
        "pixel_vr": header.pixel_vr,
    }
