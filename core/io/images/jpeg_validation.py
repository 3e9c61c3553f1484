"""Detection of corrupt JPEG data, for which libjpeg returns wrong pixels and only warns."""

import struct

import simplejpeg

from wormtrail.core.errors import WormtrailError

_HUFFMAN_FRAME_MARKERS = {0xC0, 0xC1, 0xC2, 0xC3}
_LOSSLESS_FRAME_MARKER = 0xC3
_JPEG_LS_FRAME_MARKER = 0xF7


def find_frame_header(codestream: bytes) -> int | None:
    """Return the offset of the start-of-frame marker in a JPEG or JPEG-LS `codestream`, or None."""
    offset = 2
    while codestream[offset : offset + 1] == b"\xff":
        marker, length = struct.unpack_from(">BH", codestream, offset + 1)
        if marker in _HUFFMAN_FRAME_MARKERS or marker == _JPEG_LS_FRAME_MARKER:
            return offset
        offset += 1 if marker == 0xFF else 2 + length
    return None


def check_entropy_coding(codestream: bytes) -> None:
    """Raise `WormtrailError` if libjpeg warns that `codestream` is corrupt. Check its size beforehand.

    Pillow and imagecodecs discard the warnings. simplejpeg reports them, but accepts only a precision of
    8 bits. Entropy decoding does not depend on the precision, so a copy that declares 8 bits is decoded.
    """
    offset = find_frame_header(codestream)
    if offset is None or codestream[offset + 1] not in _HUFFMAN_FRAME_MARKERS:
        return
    copy = bytearray(codestream)
    copy[offset + 4] = 8
    color_space = "GRAY" if codestream[offset + 9] == 1 else "RGB"
    min_size = (
        0 if codestream[offset + 1] == _LOSSLESS_FRAME_MARKER else 1
    )  # Downscaling skips most of the inverse DCT.
    try:
        simplejpeg.decode_jpeg(copy, color_space, min_height=min_size, min_width=min_size, strict=True)
    except ValueError as error:
        # The other messages concern variants that only the main decoder supports.
        if "Corrupt JPEG" in str(error) or "Premature end" in str(error):
            raise WormtrailError(t"The compressed pixels are damaged ({error}).") from error
