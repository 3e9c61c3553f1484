"""The voxel storage that NRRD and MetaImage share: an array after a text header, or in separate files.

Their libraries decompress without a size limit, follow any path in a header and cannot read ZIP members.
"""

import bz2
import math
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PureWindowsPath
from typing import IO, Any, override

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.cache import LruCache
from wormtrail.core.io.files import get_file_version, open_stream
from wormtrail.core.io.images.voxel_layout import VoxelLayout
from wormtrail.core.model.series import ImageReference

_NUMBERED_FILES_PATTERN = re.compile(r"([^%]*%0?\d?d[^%]*?)\s+(-?\d+)\s+(-?\d+)\s+(-?[1-9]\d*)(\s+\d)?")
_GZIP_WBITS, _ZLIB_WBITS = 31, 15
_ARRAY_CACHE: LruCache[NDArray[Any]] = LruCache(64 * 2**20, lambda array: array.nbytes)


class Encoding(Enum):
    RAW = auto()
    DEFLATE = auto()
    """A gzip or zlib stream."""
    BZIP2 = auto()
    TEXT = auto()
    HEX = auto()


@dataclass(frozen=True, kw_only=True)
class RawStorage:
    """The location and encoding of an array, which is split evenly among `files`."""

    files: tuple[ImageReference, ...]
    sizes: tuple[int, ...]
    """The length of each axis, fastest first."""
    dtype: np.dtype[Any]
    encoding: Encoding
    offset: int = 0
    """The position in each file at which `skipped_line_count` lines and then the encoded data begin."""
    skipped_line_count: int = 0
    skipped_byte_count: int = 0
    """The number of decoded bytes before the voxels, or -1 if the voxels are at the end of the file."""

    def __post_init__(self) -> None:
        if min(self.sizes) < 1:
            raise WormtrailError(t"The header declares the invalid size {self.sizes}.")
        if self.skipped_byte_count < -1 or min(self.offset, self.skipped_line_count) < 0:
            raise WormtrailError(
                t"The header declares a negative voxel data offset: offset={self.offset}, "
                t"line skip={self.skipped_line_count}, byte skip={self.skipped_byte_count}."
            )
        byte_count = math.prod(self.sizes) * self.dtype.itemsize
        limits.check_byte_count("The voxel data", byte_count, limits.MAX_UNPACKED_BYTES)
        limits.check_byte_count("The skipped data", self.skipped_byte_count, limits.MAX_HEADER_BYTES)
        if not self.files or math.prod(self.sizes) % len(self.files):
            raise WormtrailError(t"{len(self.files)} data files cannot hold an array of size {self.sizes}.")

    @property
    def _bytes_per_file(self) -> int:
        return math.prod(self.sizes) // len(self.files) * self.dtype.itemsize

    def check_files(self) -> None:
        """Raise `WormtrailError` if a data file is missing, or if it is raw and too short."""
        for file in self.files:
            try:
                with open_stream(file) as (_, size):
                    if self.encoding is Encoding.RAW:
                        self._check_length(size - self.offset - max(self.skipped_byte_count, 0))
            except (FileNotFoundError, KeyError) as error:
                raise WormtrailError(t"Its data file {file.full_path.name:path} is missing.") from error

    def read_array(self) -> NDArray[Any]:
        """Return the cached, read-only array, with shape `sizes`."""
        key = self, tuple(map(get_file_version, self.files))
        return _ARRAY_CACHE.get_or_create(key, self._decode_array)

    def _decode_array(self) -> NDArray[Any]:
        blocks = [self._decode_file(file) for file in self.files]
        return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks)).reshape(self.sizes, order="F")

    def _decode_file(self, file: ImageReference) -> NDArray[Any]:
        byte_count = self._bytes_per_file
        with open_stream(file) as (stream, size):
            limits.check_byte_count("The data file", size, limits.MAX_UNPACKED_BYTES)
            stream.seek(self.offset)
            for _ in range(self.skipped_line_count):
                if not stream.readline():
                    break
            content = stream.read()
        start = max(self.skipped_byte_count, 0)
        if self.encoding is Encoding.TEXT:
            limits.check_byte_count("The text data", len(content), limits.MAX_TEXT_BYTES)
            content, start = np.fromstring(content[start:], self.dtype, sep=" ").tobytes(), 0
        elif self.encoding is Encoding.HEX:
            content, start = bytes.fromhex(content[start:].decode("ascii")), 0
        elif self.encoding is not Encoding.RAW:
            padding = limits.MAX_HEADER_BYTES if self.skipped_byte_count < 0 else start
            content = _decompress_data(content, self.encoding, padding + byte_count)
        self._check_length(len(content) - start)
        if self.skipped_byte_count < 0:
            start = len(content) - byte_count
        return np.frombuffer(content, self.dtype, byte_count // self.dtype.itemsize, start)

    def _check_length(self, byte_count: int) -> None:
        if byte_count < self._bytes_per_file:
            raise WormtrailError(
                t"The file is truncated: its voxel data has {max(byte_count, 0):,} "
                t"of {self._bytes_per_file:,} bytes."
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class RawLayout(VoxelLayout):
    """The layout of a NRRD or MetaImage file. Slicer's segmentation layers are its phases."""

    header: Mapping[str, Any]
    """All header fields by name. NRRD's standard fields are parsed by pynrrd; all others are strings."""
    storage: RawStorage
    axis_indices: tuple[int | None, ...]
    """The stored axis of x, y, slice, phase and color, or None for one that the file lacks."""

    @override
    def read_volume(self, phase: int) -> NDArray[Any]:
        stored_axes = [axis for axis in self.axis_indices if axis is not None]
        array = np.moveaxis(self.storage.read_array(), stored_axes, range(len(stored_axes)))
        volume = array.reshape(*self.shape, -1)[:, :, :, phase]
        return volume[..., 0] if self.axis_indices[4] is None else volume[..., :3]


def compute_shape(sizes: Sequence[int], axis_indices: Sequence[int | None]) -> tuple[int, int, int, int]:
    """Return (columns, rows, slices, phases), after checking the limits. See `RawLayout.axis_indices`."""
    if any(size != 1 for axis, size in enumerate(sizes) if axis not in axis_indices):
        raise WormtrailError(
            t"The array size is {tuple(sizes)}, but only three spatial axes and one other are supported."
        )
    columns, rows, slice_count, phase_count = (
        1 if axis is None else sizes[axis] for axis in axis_indices[:4]
    )
    limits.check_image_size(rows, columns, slice_count * phase_count)
    return columns, rows, slice_count, phase_count


def iter_header_lines(stream: IO[bytes]) -> Iterator[tuple[str, int]]:
    """Yield each stripped line of `stream` with the offset of the next, up to the limit for a text header."""
    offset = 0
    while line := stream.readline(limits.MAX_TEXT_HEADER_BYTES + 1):
        offset += len(line)
        if offset > limits.MAX_TEXT_HEADER_BYTES:
            raise WormtrailError(t"The header is over the limit of {limits.MAX_TEXT_HEADER_BYTES >> 20} MB.")
        yield line.decode(errors="replace").strip(), offset


def is_file_list(field_value: str) -> bool:
    """Return whether a data file field specifies that the remaining header lines name the files."""
    return field_value.upper().split()[:1] == ["LIST"]


def resolve_data_files(
    header_file: ImageReference, field_value: str, listed_names: Sequence[str]
) -> tuple[ImageReference, ...]:
    """Return the files of a data file field: a name, "LIST" for `listed_names`, or "FORMAT MIN MAX STEP".

    Raise `WormtrailError` if one is outside the directory of `header_file`.
    """
    names = listed_names if is_file_list(field_value) else [field_value]
    if match := _NUMBERED_FILES_PATTERN.fullmatch(field_value):
        first, last, step = map(int, match.group(2, 3, 4))
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = [match[1] % number for number in numbers[: limits.MAX_FRAMES + 1]]
    if len(names) > limits.MAX_FRAMES:
        raise WormtrailError(t"The header names more data files than the limit of {limits.MAX_FRAMES:,}.")
    return tuple(_resolve_data_file(header_file, name) for name in names)


def _resolve_data_file(header_file: ImageReference, name: str) -> ImageReference:
    relative_path = PureWindowsPath(name)  # Recognizes the separators and anchors of all systems.
    if not relative_path.anchor and ".." not in relative_path.parts:
        if header_file.zip_member:
            member = posixpath.join(posixpath.dirname(header_file.zip_member), *relative_path.parts)
            return ImageReference(header_file.path, member)
        directory = header_file.path.parent
        path = directory.joinpath(*relative_path.parts)
        if path.resolve().is_relative_to(directory.resolve()):
            if path.exists() and not path.is_file():
                raise WormtrailError(t"Its data file {name:path} is not a regular file.")
            return ImageReference(path)
    raise WormtrailError(t"Its data file {name:path} is outside the header's directory, and is not read.")


def _decompress_data(content: bytes, encoding: Encoding, max_byte_count: int) -> bytes:
    wbits = _GZIP_WBITS if content.startswith(b"\x1f\x8b") else _ZLIB_WBITS
    decompressor = bz2.BZ2Decompressor() if encoding is Encoding.BZIP2 else isal_zlib.decompressobj(wbits)
    data: bytes = decompressor.decompress(content, max_byte_count + 1)
    if len(data) > max_byte_count:
        raise WormtrailError(t"The voxel data is longer than the {max_byte_count:,} bytes in the header.")
    if not decompressor.eof:
        raise WormtrailError("The file is truncated: it ends inside the compressed voxel data.")
    return data
