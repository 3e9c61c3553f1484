"""Encoding rendered frames as PNG or GIF. These functions are safe in any thread."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
import PIL.Image
from PySide6.QtGui import QImage

_FRAME_DURATION_MS = 60
_LAST_FRAME_DURATION_MS = 1800
_GRAY_LEVEL_COUNT = 128
_COLOR_COUNT = 127


def to_pillow(frame: QImage) -> PIL.Image.Image:
    """Convert `frame`, which must have a 32-bit format, to RGB."""
    return PIL.Image.frombytes(
        "RGB", (frame.width(), frame.height()), bytes(frame.constBits()), "raw", "BGRX"
    )


def encode_frames(frames: Sequence[QImage]) -> bytes:
    """Encode one frame as a PNG, or several as a looping GIF that pauses on the last."""
    images, buffer = [to_pillow(frame) for frame in frames], BytesIO()
    if len(images) == 1:
        images[0].save(buffer, "PNG")
    else:
        first, *remaining = _quantize_to_shared_palette(images)
        durations = [_FRAME_DURATION_MS] * len(remaining) + [_LAST_FRAME_DURATION_MS]
        first.save(buffer, "GIF", save_all=True, append_images=remaining, duration=durations, loop=0)
    return buffer.getvalue()


def _quantize_to_shared_palette(images: list[PIL.Image.Image]) -> list[PIL.Image.Image]:
    """Reserve half of the palette for a gray ramp, because an adaptive palette bands and tints grays."""
    sample = np.concatenate([np.asarray(image).reshape(-1, 3) for image in images[::6] + images[-1:]])
    chromatic_pixels = np.vstack(([(255, 255, 255)], sample[np.ptp(sample, axis=1) > 0])).astype(np.uint8)
    colors = PIL.Image.fromarray(chromatic_pixels[None]).quantize(_COLOR_COUNT, PIL.Image.Quantize.FASTOCTREE)
    gray_ramp = np.linspace(0, 255, _GRAY_LEVEL_COUNT).round().astype(int).repeat(3).tolist()
    palette = gray_ramp + colors.getpalette()
    indexed_images = []
    for image in images:
        red, green, blue = map(np.asarray, image.split())
        color_indices = np.asarray(image.quantize(palette=colors, dither=PIL.Image.Dither.NONE))
        is_gray = (red == green) & (green == blue)
        indexed_image = PIL.Image.fromarray(np.where(is_gray, red // 2, color_indices + _GRAY_LEVEL_COUNT))
        indexed_image.putpalette(palette)
        indexed_images.append(indexed_image)
    return indexed_images
