"""A minimal DICOM header parser that splits a data set into raw elements.

Header parsing dominates the time of a scan, and this parser is faster than pydicom's. Values remain bytes
until they are accessed.
"""

import math
import struct
import zlib
from dataclasses import dataclass
from typing import IO, Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.dicom import tags

FIRST_READ_BYTES = 16 * 2**10
IMPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2"
BIG_ENDIAN = "1.2.840.10008.1.2.2"
DEFLATED = "1.2.840.10008.1.2.1.99"
UNDEFINED_LENGTH = 0xFFFF_FFFF

_COMPRESSED_SYNTAX_PREFIXES = ("1.2.840.10008.1.2.4.", "1.2.840.10008.1.2.5")
_FIRST_TAG_AFTER_FILE_META = 0x0003_0000
_ITEM_TAG = 0xFFFE_E000
_SEQUENCE_DELIMITER_TAG = 0xFFFE_E0DD
_ENCODED_SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0\0\0\0\0"
# Maximum size of the elements that follow encapsulated pixel data, such as padding.
_MAX_TRAILER_BYTES = 2**16
_LONG_LENGTH_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_UNPACK_EXPLICIT = {byte_order: struct.Struct(byte_order + "HH2sH").unpack_from for byte_order in "<>"}
_UNPACK_IMPLICIT = {byte_order: struct.Struct(byte_order + "HHI").unpack_from for byte_order in "<>"}
_UNPACK_LONG_LENGTH = {byte_order: struct.Struct(byte_order + "I").unpack_from for byte_order in "<>"}


@dataclass(slots=True)
class DicomElements:
    """A data set or a sequence item. Absent and malformed values are read as empty."""

    values: dict[int, Any]
    """By tag: the raw bytes, or the parsed items of a sequence of undefined length."""
    byte_order: str = "<"
    is_explicit_vr: bool = True

    def get_bytes(self, tag: int) -> bytes:
        value = self.values.get(tag)
        return value if isinstance(value, bytes) else b""

    def get_string(self, tag: int) -> str:
        """Return a code string or a UID, without padding."""
        return self.get_bytes(tag).decode("latin-1").strip(" \0")

    def get_strings(self, tag: int) -> list[str]:
        """Return the backslash-separated values of a code string."""
        text = self.get_string(tag)
        return [value.strip() for value in text.split("\\")] if text else []

    def decode_text(self, tag: int) -> str:
        """Decode a name or a description with the data set's SpecificCharacterSet."""
        raw_value = self.get_bytes(tag).strip(b" \0")
        if raw_value.isascii() and b"\x1b" not in raw_value:
            return raw_value.decode()
        from pydicom.charset import convert_encodings, decode_bytes  # Deferred: pydicom is slow to import.

        return decode_bytes(raw_value, convert_encodings(self.get_strings(tags.CHARACTER_SET)), set(b"^=\\"))

    def get_numbers(self, tag: int) -> tuple[float, ...]:
        """Parse a DS or IS value. A decimal comma is accepted, because some equipment writes one."""
        if not (raw_value := self.values.get(tag)):
            return ()
        try:
            numbers = tuple(map(float, raw_value.rstrip(b"\0").replace(b",", b".").split(b"\\")))
        except ValueError, AttributeError:
            return ()
        return numbers if math.isfinite(sum(numbers)) else ()

    def get_number(self, tag: int) -> float | None:
        """Return the first number of a DS or IS value, or None."""
        numbers = self.get_numbers(tag)
        return numbers[0] if numbers else None

    def unpack_value(self, tag: int, format_code: str = "H") -> Any:
        """Return the first binary value of the `struct` type `format_code`, or None."""
        raw_value = self.get_bytes(tag)
        return (
            struct.unpack_from(self.byte_order + format_code, raw_value)[0]
            if len(raw_value) >= struct.calcsize(format_code)
            else None
        )

    def unpack_doubles(self, tag: int) -> tuple[float, ...]:
        """Return all values of an FD element, or none if any is not finite."""
        raw_value = self.get_bytes(tag)
        numbers = (
            struct.unpack_from(f"{self.byte_order}{len(raw_value) // 8}d", raw_value) if raw_value else ()
        )
        return numbers if math.isfinite(sum(numbers)) else ()

    def get_sequence_items(self, tag: int) -> list[DicomElements]:
        """Return the items of a sequence. One of defined length is parsed on each call."""
        value = self.values.get(tag, [])
        if isinstance(value, bytes):
            return _parse_items(value, 0, self.byte_order, self.is_explicit_vr, is_delimited=False)[0]
        return value


@dataclass(slots=True)
class DicomHeader:
    """The elements that precede the pixel data, and the location of the pixel data in bytes."""

    elements: DicomElements
    transfer_syntax: str
    storage_class: str
    pixel_tag: int
    """The tag of the pixel data element, or 0 if there is none."""
    pixel_vr: str
    pixel_offset: int
    pixel_length: int
    file_size: int
    """The size of the file, or of `inflated_data` if the file is deflated."""
    inflated_data: bytes | None
    """The inflated data set, to which `pixel_offset` is then relative. None unless the file is deflated."""
    fragment_offsets: list[int] | None = None
    """The offsets of the encapsulated fragments, cached by the first decode that needs them."""


def read_header(stream: IO[bytes], file_size: int, initial_bytes: bytes = b"") -> DicomHeader:
    """Parse `stream` up to the pixel data. `initial_bytes` is what has already been read from it.

    Raise `WormtrailError` if the header is damaged, truncated or larger than `limits.MAX_HEADER_BYTES`.
    """
    data = initial_bytes or stream.read(FIRST_READ_BYTES)
    while True:
        try:
            if header := _parse_header(data, file_size):
                return header
        except struct.error:
            pass  # The header continues beyond `data`.
        except zlib.error as error:
            raise WormtrailError("The deflated DICOM data set is damaged or truncated.") from error
        except RecursionError as error:
            raise WormtrailError(
                "The DICOM header is damaged: its sequences are nested too deeply."
            ) from error
        limits.check_byte_count("The DICOM header", len(data), limits.MAX_HEADER_BYTES)
        if not (chunk := stream.read(min(7 * len(data), limits.MAX_HEADER_BYTES + 2**20 - len(data)))):
            raise WormtrailError(t"The DICOM header is damaged or truncated at byte {len(data):,}.")
        data += chunk


def is_pixel_data_truncated(header: DicomHeader, stream: IO[bytes]) -> bool:
    """Return whether the seekable `stream`, from which `header` was read, ends within its pixel data."""
    if header.pixel_length != UNDEFINED_LENGTH:
        return header.pixel_offset + header.pixel_length > header.file_size
    stream.seek(max(header.pixel_offset, header.file_size - _MAX_TRAILER_BYTES))
    return _ENCODED_SEQUENCE_DELIMITER not in stream.read()


def _parse_header(data: bytes, file_size: int) -> DicomHeader | None:
    """Parse the header in `data`. Return None or raise `struct.error` if more data is needed."""
    offset = 132 if data[128:132] == b"DICM" else 0
    file_meta = DicomElements({})
    if data[offset : offset + 2] == b"\x02\0":
        file_meta, offset = _parse_elements(
            data, offset, "<", _has_explicit_vr(data, offset), _FIRST_TAG_AFTER_FILE_META
        )
    syntax = file_meta.get_string(tags.TRANSFER_SYNTAX)
    inflated = None
    if syntax == DEFLATED:
        if len(data) < file_size:
            return None
        data = inflated = _inflate_data_set(data[offset:])
        offset, file_size = 0, len(data)
    # Some files declare the wrong VR encoding, so detect it from the first element.
    is_explicit_vr = _has_explicit_vr(data, offset)
    byte_order = (
        ">" if syntax == BIG_ENDIAN or (not syntax and data[offset : offset + 2] == b"\0\x08") else "<"
    )
    syntax = syntax or (BIG_ENDIAN if byte_order == ">" else IMPLICIT_LITTLE_ENDIAN)
    elements, offset = _parse_elements(data, offset, byte_order, is_explicit_vr, tags.FLOAT_PIXEL_DATA)
    if offset > file_size:
        raise WormtrailError(
            t"The DICOM header is damaged or truncated: an element ends at byte {offset:,} of {file_size:,}."
        )
    limits.check_byte_count("The DICOM header", offset, limits.MAX_HEADER_BYTES)
    storage_class = elements.get_string(tags.SOP_CLASS_UID) or file_meta.get_string(
        tags.MEDIA_STORAGE_SOP_CLASS_UID
    )
    if offset == file_size:
        return DicomHeader(elements, syntax, storage_class, 0, "", file_size, 0, file_size, inflated)
    group, element, length = _UNPACK_IMPLICIT[byte_order](data, offset)
    tag = group << 16 | element
    vr = "OW"
    if is_explicit_vr:
        vr = data[offset + 4 : offset + 6].decode("latin-1")
        (length,) = _UNPACK_LONG_LENGTH[byte_order](data, offset + 8)
    tag = tag if tag <= tags.PIXEL_DATA else 0
    pixel_offset = offset + (12 if is_explicit_vr else 8)
    if (
        syntax.startswith(_COMPRESSED_SYNTAX_PREFIXES)
        and data[pixel_offset : pixel_offset + 4] == b"\xfe\xff\0\xe0"
    ):
        length = UNDEFINED_LENGTH  # Some writers give encapsulated pixel data a defined length.
    return DicomHeader(elements, syntax, storage_class, tag, vr, pixel_offset, length, file_size, inflated)


def _has_explicit_vr(data: bytes, offset: int) -> bool:
    vr = data[offset + 4 : offset + 6]
    return vr.isalpha() and vr.isupper()


def _inflate_data_set(deflated: bytes) -> bytes:
    # Measure the size in chunks first, so that a file over the limit allocates little memory.
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    size = 0
    remaining = deflated
    while remaining and not inflater.eof:
        size += len(inflater.decompress(remaining, 2**24))
        limits.check_byte_count("The inflated DICOM data set", size, limits.MAX_HEADER_BYTES)
        remaining = inflater.unconsumed_tail
    return zlib.decompress(deflated, -zlib.MAX_WBITS)


def _parse_elements(
    data: bytes, offset: int, byte_order: str, is_explicit_vr: bool, stop_tag: int
) -> tuple[DicomElements, int]:
    """Parse from `offset` until a tag is at least `stop_tag`. Return the elements and that tag's offset."""
    values: dict[int, Any] = {}
    end = len(data)
    unpack_explicit, unpack_implicit, unpack_long_length = (
        _UNPACK_EXPLICIT[byte_order],
        _UNPACK_IMPLICIT[byte_order],
        _UNPACK_LONG_LENGTH[byte_order],
    )
    while offset < end:
        if is_explicit_vr:
            group, element, vr, length = unpack_explicit(data, offset)
        else:
            (group, element, length), vr = unpack_implicit(data, offset), b""
        tag = group << 16 | element
        if tag >= stop_tag:
            break
        if not tag and not length:
            raise WormtrailError("The DICOM header is damaged: it has an element with tag 0 and length 0.")
        offset += 8
        if vr in _LONG_LENGTH_VRS:
            (length,) = unpack_long_length(data, offset)
            offset += 4
        if length == UNDEFINED_LENGTH:
            values[tag], offset = _parse_items(data, offset, byte_order, is_explicit_vr, is_delimited=True)
        else:
            values[tag] = data[offset : (offset := offset + length)]
    return DicomElements(values, byte_order, is_explicit_vr), offset


def _parse_items(
    data: bytes, offset: int, byte_order: str, is_explicit_vr: bool, is_delimited: bool
) -> tuple[list[DicomElements], int]:
    """Parse the sequence items at `offset`, and return them with the offset after the sequence."""
    items = []
    while is_delimited or offset < len(data):
        group, element, length = _UNPACK_IMPLICIT[byte_order](data, offset)
        offset += 8
        if (tag := group << 16 | element) == _SEQUENCE_DELIMITER_TAG:
            break
        if tag != _ITEM_TAG:
            raise WormtrailError(
                t"The DICOM header is damaged: a sequence contains ({group:04X},{element:04X}), not an item."
            )
        # A sequence that was converted to VR UN contains implicit VR elements.
        is_item_explicit_vr = is_explicit_vr and _has_explicit_vr(data, offset)
        if length == UNDEFINED_LENGTH:
            item, offset = _parse_elements(data, offset, byte_order, is_item_explicit_vr, _ITEM_TAG)
            offset += 8
        else:
            item = _parse_defined_length_item(
                data[offset : (offset := offset + length)], byte_order, is_item_explicit_vr
            )
        items.append(item)
    return items, offset


def _parse_defined_length_item(content: bytes, byte_order: str, is_explicit_vr: bool) -> DicomElements:
    try:
        return _parse_elements(content, 0, byte_order, is_explicit_vr, _ITEM_TAG)[0]
    except struct.error, WormtrailError:  # A fragment of a compressed icon, or private binary data.
        return DicomElements({}, byte_order, is_explicit_vr)
