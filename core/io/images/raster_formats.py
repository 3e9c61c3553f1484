"""PNG, TIFF, JPEG, BMP and GIF input, and PNG mask output. TIFF pages are slices, or a hyperstack."""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngInfo

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.imaging.grayscale import find_undefined_pixels, split_gray_and_color
from wormtrail.core.io import limits
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER
from wormtrail.core.io.files import open_seekable, open_stream, strip_extension
from wormtrail.core.io.identifiers import compute_stable_id
from wormtrail.core.io.images.imagej import Hyperstack
from wormtrail.core.io.images.jpeg_validation import check_entropy_coding
from wormtrail.core.io.images.orientation import apply_orientation
from wormtrail.core.model.image import Image, compute_content_hash
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SeriesMetadata, SourceFormat

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF")
_PNG_HEADER_BYTES = 26
# The bit depth and color type that end the header: 16-bit RGB, gray with alpha, and RGBA.
_DEEP_MULTICHANNEL_PNG_TYPES = (b"\x10\x02", b"\x10\x04", b"\x10\x06")
_SOFTWARE_NAME = "Wormtrail"
_EXIF_ORIENTATION_TAG = 0x0112
_Transpose = PIL.Image.Transpose
_TRANSPOSE_BY_ORIENTATION = {
    2: _Transpose.FLIP_LEFT_RIGHT,
    3: _Transpose.ROTATE_180,
    4: _Transpose.FLIP_TOP_BOTTOM,
    5: _Transpose.TRANSPOSE,
    6: _Transpose.ROTATE_270,
    7: _Transpose.TRANSVERSE,
    8: _Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class MaskMetadata:
    is_lossy: bool = False
    is_wormtrail_export: bool = False
    """Whether `encode_mask` wrote the file, so that 0 is certainly its background."""
    reviewed: bool = True


def read_channels(file: ImageReference, load_image: Callable[[ImageReference], Image]) -> list[Series]:
    """Read the header of `file` as one series per channel of a hyperstack, or else as one series."""
    if _is_tiff(file):
        from wormtrail.core.io.images import tiff  # Deferred: tifffile is slow to import.

        layout = tiff.read_layout(file)
        shape, pages, stack = layout.shape, layout.page_indices, layout.stack
    else:
        with _open_image(file) as image:
            shape = image.size if _get_exif_orientation(image) >= 5 else (image.height, image.width)
            is_animated = image.format != "MPO" and getattr(image, "is_animated", False)
        notes = ("The file is an animation. Only its first frame is shown.",) if is_animated else ()
        pages, stack = (0,), Hyperstack(1, 1, 1, notes=notes)
    return [
        _create_series(file, load_image, shape, pages[channel :: stack.channel_count], stack, channel)
        for channel in range(stack.channel_count)
    ]


def read_series(file: ImageReference, load_image: Callable[[ImageReference], Image]) -> Series:
    """Read the header of `file` as a series. Raise `WormtrailError` if it has several channels."""
    series, *other_channels = read_channels(file, load_image)
    if other_channels:
        raise WormtrailError(t"The file has {1 + len(other_channels)} channels, but one is required.")
    return series


def _create_series(
    file: ImageReference,
    load_image: Callable[[ImageReference], Image],
    shape: tuple[int, int],
    pages: tuple[int, ...],
    stack: Hyperstack,
    channel: int,
) -> Series:
    infos = [
        ImageInfo(ImageReference(file.path, file.zip_member, page), spacing=stack.spacing) for page in pages
    ]
    grid = tuple(tuple(infos[z :: stack.slice_count]) for z in range(stack.slice_count))
    channel_suffix = f", channel {channel + 1}" if stack.channel_count > 1 else ""
    metadata = SeriesMetadata(
        description=strip_extension(file.full_path.name) + channel_suffix,
        thickness_mm=stack.slice_spacing_mm,
        frame_interval_ms=stack.frame_interval_ms,
    )
    positions = (
        tuple(z * stack.slice_spacing_mm for z in range(len(grid))) if stack.slice_spacing_mm else None
    )
    series_id = compute_stable_id(str(file.full_path), *([channel] if channel else []))
    return Series(series_id, SourceFormat.RASTER, *shape, grid, load_image, metadata, positions, stack.notes)


def read_image(reference: ImageReference) -> Image:
    """Decode the page that `reference` selects, with its EXIF orientation applied."""
    if _is_tiff(reference):
        return _read_tiff_image(reference)
    with open_seekable(reference) as stream:
        content = stream.read(_PNG_HEADER_BYTES)
        if content.startswith(b"\x89PNG") and content[-2:] in _DEEP_MULTICHANNEL_PNG_TYPES:
            return _read_deep_png_image(reference, content + stream.read())
    return _create_image(_read_pillow_values(reference), reference)


def _read_pillow_values(reference: ImageReference) -> NDArray[Any]:
    image = _load_oriented_page(reference)
    if image.mode not in ("L", "I", "F", "RGB") and not image.mode.startswith("I;16"):
        image = image.convert("RGBA" if image.mode == "P" else image.mode).convert("RGB")
    return np.asarray(image)


def _read_tiff_image(reference: ImageReference) -> Image:
    from wormtrail.core.io.images import tiff

    layout = tiff.read_layout(reference)
    # Pillow converts all color spaces and applies WhiteIsZero, but misreads many deeper or signed samples.
    uses_pillow = layout.has_byte_samples and not layout.is_contiguous
    values = _read_pillow_values(reference) if uses_pillow else tiff.read_page(reference)
    image = _create_image(values, reference)
    if layout.stack.rescale and values.ndim == 2:
        slope, intercept = layout.stack.rescale
        pixels = image.pixels * np.float32(slope) + np.float32(intercept)
        image = replace(image, pixels=pixels, content_hash=image.identity.content_hash)
    return replace(image, spacing=layout.stack.spacing, inverted=layout.is_white_zero and not uses_pillow)


def _read_deep_png_image(reference: ImageReference, content: bytes) -> Image:
    """Decode a PNG with several 16-bit channels, of which Pillow keeps only the high bytes."""
    import imagecodecs

    with _open_image(reference) as image:
        orientation = _get_exif_orientation(image)
    values = imagecodecs.png_decode(content)
    values = values[..., :3] if values.shape[2] >= 3 else values[..., [0, 0, 0]]
    return _create_image(apply_orientation(values, orientation), reference)


def _create_image(values: NDArray[Any], reference: ImageReference) -> Image:
    # Projects identify deep color and signed 8-bit images by their unsigned high bytes.
    hashed_values = values.view(np.uint8) if values.dtype == np.int8 else None
    bit_depth = 8
    if values.ndim == 3 and values.dtype != np.uint8:
        if values.dtype != np.uint16:
            raise WormtrailError(t"A color image with samples of type {values.dtype} is not supported.")
        hashed_values, bit_depth = values >> 8, int(values.max()).bit_length()
    pixels, color_pixels = split_gray_and_color(values, bit_depth)
    return Image(
        pixels,
        color_pixels=color_pixels,
        frame=reference.frame,
        content_hash=""
        if hashed_values is None
        else compute_content_hash(np.ascontiguousarray(split_gray_and_color(hashed_values)[0])),
        undefined_pixels=find_undefined_pixels(values),
    )


def _is_tiff(file: ImageReference) -> bool:
    with open_stream(file) as (stream, _):
        return stream.read(2) in (b"II", b"MM")


def read_mask_page(reference: ImageReference) -> PIL.Image.Image | NDArray[Any]:
    """Return the oriented page with its palette and transparency, or else a deep TIFF's gray samples."""
    if _is_tiff(reference):
        from wormtrail.core.io.images import tiff

        layout = tiff.read_layout(reference)
        if (layout.is_contiguous or not layout.has_byte_samples) and (
            values := tiff.read_page(reference)
        ).ndim == 2:
            return values
    return _load_oriented_page(reference)


def encode_mask(outline: Outline, shape: tuple[int, int]) -> bytes:
    """Rasterize `outline` to a PNG of `shape` (rows, columns), with 255 inside and 0 outside."""
    content = io.BytesIO()
    text_chunks = PngInfo()
    text_chunks.add_text("Software", _SOFTWARE_NAME)
    if outline.status is not ReviewStatus.ACCEPTED:
        text_chunks.add_text("Description", UNREVIEWED_MARKER)
    image = PIL.Image.fromarray(rasterise(outline.contours, shape).view(np.uint8) * 255)
    image.save(content, "PNG", compress_type=zlib.Z_RLE, pnginfo=text_chunks)
    return content.getvalue()


def read_mask_metadata(file: ImageReference) -> MaskMetadata:
    if _is_tiff(file):
        from wormtrail.core.io.images import tiff

        return MaskMetadata(is_lossy=tiff.read_layout(file).is_lossy)
    with _open_image(file) as image:
        return MaskMetadata(
            is_lossy=image.format in ("JPEG", "MPO"),
            is_wormtrail_export=image.info.get("Software") == _SOFTWARE_NAME,
            reviewed=not str(image.info.get("Description", "")).startswith(UNREVIEWED_MARKER),
        )


@contextmanager
def _open_image(file: ImageReference) -> Iterator[PIL.Image.Image]:
    with open_seekable(file) as stream:
        try:
            image = PIL.Image.open(stream, formats=_FORMATS)
        except PIL.Image.DecompressionBombError as error:
            raise WormtrailError(t"The image is over the limit of {limits.MAX_PIXELS:,} pixels.") from error
        except PIL.UnidentifiedImageError as error:
            raise WormtrailError(
                "The image header is damaged, or its format variant is not supported."
            ) from error
        image.seek(file.frame)
        limits.check_image_size(image.height, image.width)
        yield image


def _get_exif_orientation(image: PIL.Image.Image) -> int:
    if image.format == "TIFF":  # Pillow applies a TIFF's orientation itself.
        return 1
    # The PNG override of `getexif` decodes all pixels in case the EXIF chunk follows them.
    orientation = PIL.Image.Image.getexif(image).get(_EXIF_ORIENTATION_TAG)
    return orientation if orientation in _TRANSPOSE_BY_ORIENTATION else 1


def _load_oriented_page(reference: ImageReference) -> PIL.Image.Image:
    with _open_image(reference) as image:
        transpose = _TRANSPOSE_BY_ORIENTATION.get(_get_exif_orientation(image))
        if image.format in ("JPEG", "MPO"):
            with open_stream(reference) as (stream, _):
                check_entropy_coding(stream.read())
        image.load()
        return image if transpose is None else image.transpose(transpose)
