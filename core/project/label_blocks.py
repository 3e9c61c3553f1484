"""The compressed blocks of a label volume. A block holds the bounding box of the voxels on one slice."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Contour, Mask
from wormtrail.core.model.label_volume import LabelVolume

_HEADER = struct.Struct("<4I")
"""Top, left, row count and column count. The deflated bits of the rows follow, each padded to a byte."""
_TRACED_BLOCK_CACHE_SIZE = 2048


def crop_mask(mask: Mask) -> tuple[int, int, Mask] | None:
    """Return the top row, left column and view of the bounding box of the 2D `mask`, or None if empty."""
    (rows,) = mask.any(axis=1).nonzero()
    if not len(rows):
        return None
    band = mask[rows[0] : rows[-1] + 1]
    (columns,) = band.any(axis=0).nonzero()
    return int(rows[0]), int(columns[0]), band[:, columns[0] : columns[-1] + 1]


def encode_block(mask: Mask, top: int = 0, left: int = 0) -> bytes | None:
    """Encode the 2D `mask`, whose first element is the pixel (`left`, `top`). Return None if it is empty."""
    if not (crop := crop_mask(mask)):
        return None
    y, x, pixels = crop
    return _HEADER.pack(top + y, left + x, *pixels.shape) + _deflate(np.packbits(pixels, axis=1))


def decode_block(content: bytes, slice_index: int = 0) -> LabelVolume:
    """Return the voxels of a block, as a label volume with the one slice `slice_index`."""
    top, left, mask = _unpack_block(content)
    return LabelVolume(mask[None], (slice_index, top, left))


@lru_cache(maxsize=_TRACED_BLOCK_CACHE_SIZE)
def trace_block(content: bytes) -> tuple[Contour, ...]:
    """Return the read-only contours of a block, in the pixel coordinates of its image."""
    from wormtrail.core.imaging.boundaries import trace_boundaries  # imports numba

    labels = decode_block(content)
    _, top, left = labels.offset
    contours = trace_boundaries(labels.mask[0], (left, top))
    for contour in contours:
        contour.setflags(write=False)
    return contours


def encode_blocks(labels: LabelVolume) -> Iterator[tuple[int, bytes]]:
    """Yield the slice index and the block of each slice of `labels` that has a voxel."""
    first_index, top, left = labels.offset
    for slice_index, mask in enumerate(labels.mask, first_index):
        if content := encode_block(mask, top, left):
            yield slice_index, content


def paint_block(content: bytes | None, mask: Mask, top: int, left: int, *, erase: bool) -> bytes | None:
    """Return the block `content` with the 2D `mask` at (`left`, `top`) added or erased."""
    if content is None:
        return None if erase else encode_block(mask, top, left)
    if painted := _paint_within_box(content, mask, top, left, erase=erase):
        return painted
    old_top, old_left, old_mask = _unpack_block(content)
    new_top, new_left = min(top, old_top), min(left, old_left)
    bottom = max(top + len(mask), old_top + len(old_mask))
    right = max(left + mask.shape[1], old_left + old_mask.shape[1])
    new_mask = np.zeros((bottom - new_top, right - new_left), np.bool_)
    _get_window(new_mask, old_top - new_top, old_left - new_left, old_mask.shape)[:] = old_mask
    window = _get_window(new_mask, top - new_top, left - new_left, mask.shape)
    changed = mask & window if erase else mask & ~window
    if not changed.any():
        return content
    window ^= changed
    return encode_block(new_mask, new_top, new_left)


def _paint_within_box(content: bytes, mask: Mask, top: int, left: int, *, erase: bool) -> bytes | None:
    """Like `paint_block`, but unpack only the rows of `mask`. Return None if the bounding box may change."""
    old_top, old_left, row_count, column_count = _HEADER.unpack_from(content)
    y, x = top - old_top, left - old_left
    margins = y, x, row_count - y - len(mask), column_count - x - mask.shape[1]
    if min(margins) < (1 if erase else 0):
        return None
    bits = _inflate(content).copy()
    rows = np.unpackbits(bits[y : y + len(mask)], axis=1).view(np.bool_)
    window = rows[:, x : x + mask.shape[1]]
    changed = mask & window if erase else mask > window
    if not np.count_nonzero(changed):
        return content
    window ^= changed
    bits[y : y + len(mask)] = np.packbits(rows, axis=1)
    return content[: _HEADER.size] + _deflate(bits)


def _deflate(bits: NDArray[np.uint8]) -> bytes:
    return zlib.compress(bits.tobytes(), level=1)


def _inflate(content: bytes) -> NDArray[np.uint8]:
    """Return the read-only packed rows of a block."""
    _, _, row_count, _ = _HEADER.unpack_from(content)
    return np.frombuffer(zlib.decompress(content[_HEADER.size :]), np.uint8).reshape(row_count, -1)


def _unpack_block(content: bytes) -> tuple[int, int, Mask]:
    """Return the top row index, the left column index and the 2D mask of a block."""
    top, left, _, column_count = _HEADER.unpack_from(content)
    return top, left, np.unpackbits(_inflate(content), axis=1, count=column_count).view(np.bool_)


def _get_window(mask: Mask, top: int, left: int, shape: tuple[int, ...]) -> Mask:
    return mask[top : top + shape[0], left : left + shape[1]]


class DecodedBlocks:
    """The label volume of `blocks`, keyed by slice index. Unchanged slices are copied from `previous`."""

    def __init__(self, blocks: Mapping[int, bytes], previous: DecodedBlocks | None = None) -> None:
        self.blocks = blocks
        slices = {
            index: previous._slices[index]
            if previous and previous.blocks.get(index) == content
            else decode_block(content, index)
            for index, content in blocks.items()
        }
        z, y, x = _get_bounding_box(slices.values())
        mask = np.zeros((z.stop - z.start, y.stop - y.start, x.stop - x.start), np.bool_)
        self._slices: dict[int, LabelVolume] = {}
        for index, labels in slices.items():
            _, top, left = labels.offset
            view = _get_window(mask[index - z.start], top - y.start, left - x.start, labels.mask.shape[1:])[
                None
            ]
            view[:] = labels.mask
            self._slices[index] = LabelVolume(view, labels.offset)
        self.labels = LabelVolume(mask, (z.start, y.start, x.start))


def _get_bounding_box(label_volumes: Iterable[LabelVolume]) -> tuple[slice, slice, slice]:
    boxes = [labels.box for labels in label_volumes]
    z, y, x = (
        slice(
            min((box[axis].start for box in boxes), default=0),
            max((box[axis].stop for box in boxes), default=0),
        )
        for axis in range(3)
    )
    return z, y, x
