"""Reader for PNG, TIFF, JPEG, BMP and GIF masks: binary, label maps, palettes and colors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations import masks
from wormtrail.core.io.annotations.conversion import add_import_notes
from wormtrail.core.io.annotations.masks import LabelImage
from wormtrail.core.io.annotations.name_matching import SeriesMatch
from wormtrail.core.io.annotations.soft_edges import binarize_jpeg, harden_edges
from wormtrail.core.io.images import raster_formats
from wormtrail.core.io.images.loading import load_image
from wormtrail.core.model.series import ImageIndex, ImageReference, Outlined
from wormtrail.core.progress import ProgressCallback, iter_with_progress

_MAX_LABEL_COUNT = 40
"""Maximum number of labels per image."""
# A mask of half the image covers about half its border, and is read by convention.
_MIN_BACKGROUND_BORDER_FRACTION = 0.55
_WHITE_LEVELS = (255, 65535)
_WHITE_RGB = 0xFFFFFF
_GRAY_STEP_RGB = 0x010101
_SOFT_EDGE_NOTE = "The mask has soft edges, which were thresholded at 50%."
_INVERTED_NOTE = "The mask was read as black on white."


@dataclass(frozen=True, eq=False)
class _Page:
    values: LabelImage
    is_color: bool = False
    """Whether `values` are 0xRRGGBB."""
    has_explicit_background: bool = False
    """Whether the file states that 0 is the background, for example by transparency."""
    note: str = ""


def read_raster_mask(file: ImageReference, match: SeriesMatch, progress: ProgressCallback) -> list[Outlined]:
    """Return a structure for each label or color of `file`. That of a binary mask is unnamed.

    Raise `WormtrailError` if the file is not a mask, does not fit the series, or has no clear background.
    """
    mask_series = raster_formats.read_series(file, load_image)
    shape = mask_series.column_count, mask_series.row_count, mask_series.slice_count, mask_series.phase_count
    indices, review_reason = masks.list_image_indices(match.series, shape, match.index, match.phase)
    references = [
        mask_series.get_image_info(slice_index, phase).reference
        for phase in range(mask_series.phase_count)
        for slice_index in range(mask_series.slice_count)
    ]
    metadata = raster_formats.read_mask_metadata(file)
    read_page = lru_cache(maxsize=1)(
        partial(_read_page, is_lossy=metadata.is_lossy, has_color=_has_color_page(references))
    )
    background = 0 if metadata.is_wormtrail_export else _find_background(map(read_page, references))
    notes: dict[str, None] = {}
    color_indices: set[ImageIndex] = set()

    def iter_images() -> Iterator[tuple[ImageIndex, LabelImage]]:
        for index, reference in iter_with_progress(
            list(zip(indices, references, strict=True)), progress, "Tracing the mask"
        ):
            page = read_page(reference)
            notes[page.note] = None
            if page.is_color:
                color_indices.add(index)
            yield index, page.values

    outlines_by_label = masks.trace_labels(iter_images(), _MAX_LABEL_COUNT, metadata.reviewed, background)
    if not outlines_by_label:
        raise masks.EmptyMaskError
    if background and 0 in outlines_by_label:
        notes[_INVERTED_NOTE] = None
    if color_indices:
        structures = [
            Outlined(f"#{label:06x}", outlines, f"#{label:06x}")
            for label, outlines in sorted(outlines_by_label.items())
        ]
    else:
        structures = masks.name_labels(outlines_by_label)
    return [add_import_notes(structure, list(notes), review_reason) for structure in structures]


def _find_background(pages: Iterator[_Page]) -> int:
    """Return the background value: 0, unless white or another color clearly surrounds the structures.

    Raise `WormtrailError` if the background is ambiguous.
    """
    candidates, has_zero, fills_border, is_color, max_value_count = set(), False, True, False, 0
    for page in pages:
        value, fraction = _find_border_value(page.values)
        if value == 0 or fraction < _MIN_BACKGROUND_BORDER_FRACTION or page.has_explicit_background:
            return 0
        distinct_values = masks.find_distinct_values(page.values)
        candidates.add(value)
        has_zero |= 0 in distinct_values
        fills_border &= fraction == 1
        is_color |= page.is_color
        max_value_count = max(max_value_count, len(distinct_values))
    value = max(candidates)
    is_white = value == _WHITE_RGB if is_color else value in _WHITE_LEVELS
    if len(candidates) > 1 or not (is_white or is_color):
        # These are label numbers. Only a binary mask with a complete frame could have been inverted.
        is_ambiguous = fills_border and has_zero and max_value_count == 2
        background = 0
    elif has_zero:
        is_ambiguous = not fills_border if is_white else max_value_count == 2
        background = value if is_white else 0
    else:
        is_ambiguous, background = max_value_count == 1, value
    if is_ambiguous:
        value_text = f"#{value:06x}" if is_color else str(value)
        raise WormtrailError(
            t"The mask's background is ambiguous, because the value {value_text} covers most of its border. "
            t"Save it with 0 as the background and 1 as the structure, or as NIfTI if that fills the border."
        )
    return background


def _find_border_value(values: LabelImage) -> tuple[int, float]:
    """Return the most frequent value on the border of `values`, and the fraction that it covers."""
    border = np.concatenate((values[0], values[-1], values[:, 0], values[:, -1]))
    distinct_values, counts = np.unique_counts(border)
    return int(distinct_values[counts.argmax()]), float(counts.max() / len(border))


def _has_color_page(references: Sequence[ImageReference]) -> bool:
    """Return whether the pages of a stack include a colored one, so that its gray pages hold colors too."""
    images = map(raster_formats.read_mask_page, references if len(references) > 1 else ())
    rgb_images = takewhile(lambda image: getattr(image, "mode", "").startswith("RGB"), images)
    return any(_decode_page(image).is_color for image in rgb_images)


def _read_page(reference: ImageReference, *, is_lossy: bool, has_color: bool) -> _Page:
    page = _decode_page(raster_formats.read_mask_page(reference))
    if has_color and not page.is_color:
        page = replace(page, values=page.values.astype(np.int32) * _GRAY_STEP_RGB, is_color=True)
    if is_lossy:
        return _Page(binarize_jpeg(page.values, page.is_color), note=_SOFT_EDGE_NOTE)
    hardened = harden_edges(page.values, page.is_color)
    return page if hardened is None else replace(page, values=hardened, note=_SOFT_EDGE_NOTE)


def _decode_page(image: PIL.Image.Image | NDArray[Any]) -> _Page:
    if not isinstance(image, np.ndarray) and image.mode == "1":
        return _Page(np.asarray(image.convert("L")))
    if isinstance(image, np.ndarray) or (len(image.getbands()) == 1 and image.mode != "P"):
        labels, is_probability = masks.round_labels(np.asarray(image))
        return _Page(labels, note=masks.PROBABILITY_NOTE if is_probability else "")
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")).astype(np.int32), 2, 0)
    colors = red << 16 | green << 8 | blue
    if (is_opaque := alpha > 127).any() and not is_opaque.all():
        # On a transparent layer, opaque black is foreground too.
        return _Page(
            np.where(is_opaque, np.maximum(colors, 1), 0), is_color=True, has_explicit_background=True
        )
    has_color_palette = (
        image.mode == "P" and np.ptp(np.reshape(image.getpalette() or (), (-1, 3)), axis=1).any()
    )
    if has_color_palette and _has_label_indices(indices := np.asarray(image), colors):
        return _Page(indices, has_explicit_background=True)
    return _Page(red) if np.array_equal(colors, red * _GRAY_STEP_RGB) else _Page(colors, is_color=True)


def _has_label_indices(indices: LabelImage, colors: LabelImage) -> bool:
    """Return whether the palette `indices` are labels, and not an arbitrary order of `colors`."""
    is_black = colors == 0
    if is_black.any():
        is_zero_background = bool(is_black[indices == 0].any())
    else:
        is_zero_background = _find_border_value(indices)[0] == 0
    return is_zero_background and harden_edges(colors, is_color=True) is None
