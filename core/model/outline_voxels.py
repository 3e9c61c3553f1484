"""The pixels and voxels that outlines enclose, cropped to their bounding box."""

from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Mask
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline

type PixelBox = tuple[slice, slice]
"""An index into a [row, column] array, with explicit `start` and `stop`."""
type OutlinesBySlice = Mapping[int, Outline]

_pixel_decoders: WeakKeyDictionary[Outline, Callable[[], LabelVolume]] = WeakKeyDictionary()


def register_pixel_decoder(outline: Outline, decode_pixels: Callable[[], LabelVolume]) -> None:
    """Register a decoder for the pixels of `outline`, as slice 0, which avoids tracing and rasterizing."""
    _pixel_decoders[outline] = decode_pixels


def compute_pixel_box(*outlines: Outline, shape: tuple[int, int] | None = None) -> PixelBox:
    """Return a box that contains every pixel of `outlines`, within an image of `shape` (rows, columns)."""
    vertices = np.concatenate([points for outline in outlines for points in _list_bounding_points(outline)])
    limits = shape[::-1] if shape else None
    coordinates = np.ascontiguousarray(vertices.T)  # Reducing along the last axis is ten times faster.
    left, top = np.floor(coordinates.min(axis=1)).clip(0, limits).astype(int).tolist()
    right, bottom = np.ceil(coordinates.max(axis=1) + 1).clip(0, limits).astype(int).tolist()
    return slice(top, bottom), slice(left, right)


def rasterize_in_box(outline: Outline, box: PixelBox) -> Mask:
    """Return the mask of `outline`, cropped to `box`."""
    rows, columns = box
    if decode_pixels := _pixel_decoders.get(outline):
        return np.asarray(decode_pixels().extract_box((slice(0, 1), rows, columns))[0])
    contours = [contour - (columns.start, rows.start) for contour in outline.contours]
    return rasterise(contours, (rows.stop - rows.start, columns.stop - columns.start))


def rasterize_slices(outlines: OutlinesBySlice, shape: tuple[int, int]) -> LabelVolume:
    """Return the voxels of `outlines` on slices of `shape` (rows, columns)."""
    if not outlines:
        return LabelVolume(np.zeros((0, 0, 0), np.bool_))
    rows, columns = box = compute_pixel_box(*outlines.values(), shape=shape)
    first_slice = min(outlines)
    mask_shape = max(outlines) - first_slice + 1, rows.stop - rows.start, columns.stop - columns.start
    mask = np.zeros(mask_shape, np.bool_)
    for slice_index, outline in outlines.items():
        mask[slice_index - first_slice] = rasterize_in_box(outline, box)
    return LabelVolume(mask, (first_slice, rows.start, columns.start))


def _list_bounding_points(outline: Outline) -> tuple[Contour, ...]:
    if decode_pixels := _pixel_decoders.get(outline):
        _, rows, columns = decode_pixels().box
        return (np.array([(columns.start - 1, rows.start - 1), (columns.stop, rows.stop)], np.float64),)
    return outline.contours
