"""A pydicom plug-in that decodes through imagecodecs, which releases the GIL and reads 12-bit JPEG."""

import os
import struct
from itertools import pairwise
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

PLUGIN_NAME = "imagecodecs"
SUPPORTED_TRANSFER_SYNTAXES = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *(uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
    uid.RLELossless,
)
_JPEG_2000_THREAD_COUNT = min(os.cpu_count() or 1, 4)

# pydicom requires a plug-in module to define `DECODER_DEPENDENCIES` and `is_available`.
DECODER_DEPENDENCIES: dict[str, tuple[str, ...]] = {}


def is_available(syntax: str) -> bool:
    return True


def decode_codestream(codestream: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame's `codestream`. pydicom then handles the sign, unused bits and color space."""
    syntax = runner.transfer_syntax
    if syntax == uid.RLELossless:
        values = _decode_rle(codestream, runner)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(codestream)
    elif syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(codestream, numthreads=_JPEG_2000_THREAD_COUNT)
    else:
        # Equal input and output color spaces return the samples as stored.
        color_space = "RGB" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg_decode(codestream, colorspace=color_space, outcolorspace=color_space)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return values.tobytes()


def _decode_rle(codestream: bytes, runner: DecodeRunner) -> NDArray[Any]:
    """Decode DICOM RLE: one segment per byte of each sample, most significant first, possibly padded."""
    segment_count, *segment_offsets = struct.unpack_from("<16I", codestream)
    bytes_per_sample = runner.bits_allocated // 8
    pixel_count = runner.rows * runner.columns
    if segment_count != bytes_per_sample * runner.samples_per_pixel:
        raise ValueError(
            f"The RLE frame has {segment_count} segments, not {bytes_per_sample * runner.samples_per_pixel}."
        )
    values = np.empty((pixel_count, runner.samples_per_pixel, bytes_per_sample), np.uint8)
    for index, (start, end) in enumerate(pairwise([*segment_offsets[:segment_count], len(codestream)])):
        segment = imagecodecs.packbits_decode(codestream[start:end])
        values[:, index // bytes_per_sample, -1 - index % bytes_per_sample] = np.frombuffer(
            segment, np.uint8, pixel_count
        )
    return values.view(f"<u{bytes_per_sample}")


# Registered on import, so that every module that passes `PLUGIN_NAME` to pydicom can rely on it.
for _syntax in SUPPORTED_TRANSFER_SYNTAXES:
    get_decoder(_syntax).add_plugin(PLUGIN_NAME, (__name__, "decode_codestream"))
