"""The pages of a TIFF file, and their samples at full depth."""

import logging
import struct
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.files import get_file_version, open_seekable
from wormtrail.core.io.images.imagej import Hyperstack, parse_hyperstack
from wormtrail.core.io.images.orientation import apply_orientation
from wormtrail.core.model.series import ImageReference

_MAX_SAMPLES_PER_PIXEL = 4

# Without a handler, tifffile's warnings about harmless tags would be printed to standard error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class TiffLayout:
    shape: tuple[int, int]
    """(rows, columns), after the orientation is applied."""
    page_indices: tuple[int, ...]
    """The pages that have the size of the first. The others are usually thumbnails."""
    stack: Hyperstack
    is_contiguous: bool
    """Whether the pixels of all pages follow the only directory, as in an ImageJ file over 4 GB."""
    has_byte_samples: bool
    """Whether samples are unsigned with at most 8 bits, so that they may be colors in any color space."""
    is_white_zero: bool
    is_lossy: bool


def read_layout(file: ImageReference) -> TiffLayout:
    """Return the cached layout of `file`. Raise `WormtrailError` if it is truncated or over a limit."""
    return _parse_layout(ImageReference(file.path, file.zip_member), get_file_version(file))


def read_page(reference: ImageReference) -> NDArray[Any]:
    """Return the oriented samples of one page in their stored type: (rows, columns) or (rows, columns, 3)."""
    is_contiguous = read_layout(reference).is_contiguous
    with _open_tiff(reference) as tiff:
        page = tiff.pages[0 if is_contiguous else reference.frame].aspage()
        _check_page(page)
        if is_contiguous:
            tiff.filehandle.seek(page.dataoffsets[0] + reference.frame * page.nbytes)
            dtype = np.dtype(page.dtype).newbyteorder(tiff.byteorder)
            values = tiff.filehandle.read_array(dtype, page.size).reshape(page.shape)
        else:
            values = page.asarray(maxworkers=1)
        if "S" in page.axes:
            values = np.moveaxis(values, page.axes.index("S"), -1)
            values = values[..., :3] if page.photometric == tifffile.PHOTOMETRIC.RGB else values[..., 0]
        return apply_orientation(values, _get_orientation(page))


@lru_cache(maxsize=16)
def _parse_layout(file: ImageReference, _version: Hashable) -> TiffLayout:
    with _open_tiff(file) as tiff:
        first_page = tiff.pages.first
        _check_page(first_page)
        rows, columns = first_page.imagelength, first_page.imagewidth
        page_shapes = [page.shape for page in islice(tiff.pages, limits.MAX_FRAMES + 1)]
        limits.check_image_size(rows, columns, len(page_shapes))
        _check_last_directory(tiff)
        page_indices = [index for index, shape in enumerate(page_shapes) if shape == first_page.shape]
        fields = tiff.imagej_metadata or {}
        image_count = fields.get("images", 1)
        is_contiguous = len(page_shapes) == 1 < image_count and first_page.is_contiguous
        if is_contiguous:
            limits.check_image_size(rows, columns, image_count)
            if first_page.dataoffsets[0] + image_count * first_page.nbytes > tiff.filehandle.size:
                raise WormtrailError(
                    t"The file is truncated: it has fewer than the declared {image_count} images."
                )
            page_indices = list(range(image_count))
        stack = parse_hyperstack(fields, _read_resolution(first_page), len(page_indices))
        if (skipped_count := len(page_shapes) - len(page_indices)) > 0:
            note = f"{skipped_count} of the file's pages differ in size from the first, and are not shown."
            stack = replace(stack, notes=(*stack.notes, note))
        return TiffLayout(
            (columns, rows) if _get_orientation(first_page) >= 5 else (rows, columns),
            tuple(page_indices),
            stack,
            is_contiguous,
            np.dtype(first_page.dtype).name in ("bool", "uint8"),
            first_page.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
            first_page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG),
        )


@contextmanager
def _open_tiff(file: ImageReference) -> Iterator[tifffile.TiffFile]:
    with open_seekable(file) as stream, tifffile.TiffFile(stream, name="image.tif") as tiff:
        yield tiff


def _check_page(page: tifffile.TiffPage) -> None:
    limits.check_image_size(page.imagelength, page.imagewidth)
    limits.check_image_size(page.tilelength or 1, page.tilewidth or 1)
    is_real = page.dtype is not None and page.dtype.kind in "buif"
    if not is_real or page.imagedepth > 1 or page.samplesperpixel > _MAX_SAMPLES_PER_PIXEL:
        raise WormtrailError(
            t"A TIFF with SampleFormat={int(page.sampleformat)}, SamplesPerPixel={page.samplesperpixel} "
            t"and ImageDepth={page.imagedepth} is not supported."
        )


def _check_last_directory(tiff: tifffile.TiffFile) -> None:
    """Raise unless the last directory ends the chain. tifffile only logs an invalid link."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    content = tiff.filehandle.read(tiff.tiff.offsetsize)
    if len(content) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, content)[0]:
        raise WormtrailError(t"The file is truncated or damaged after page {len(tiff.pages)}.")


def _get_orientation(page: tifffile.TiffPage) -> int:
    orientation = page.tags.valueof("Orientation", 1)
    return int(orientation) if orientation in range(1, 9) else 1


def _read_resolution(page: tifffile.TiffPage) -> tuple[float, float]:
    """Return the number of pixels per unit along the displayed x and y axes, or 0 where it is absent."""
    fractions = (page.tags.valueof(name) for name in ("XResolution", "YResolution"))
    x, y = (pair[0] / pair[1] if isinstance(pair, tuple) and pair[1] else 0.0 for pair in fractions)
    return (y or x, x) if _get_orientation(page) >= 5 else (x, y or x)
