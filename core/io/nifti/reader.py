"""Reader for 2D to 4D NIfTI files. The array axes are x, y, slice and phase."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Any, cast, override

import nibabel
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.io import limits
from wormtrail.core.io.cache import LruCache
from wormtrail.core.io.files import get_file_version, open_stream
from wormtrail.core.io.images.voxel_layout import NO_ORIENTATION_NOTE, VoxelLayout, create_affine
from wormtrail.core.model.series import ImageReference, SourceFormat

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Converts RAS to LPS coordinates, and is its own inverse."""

_HEADER_TYPE_BY_SIZE: dict[int, Callable[..., nibabel.Nifti1Header]] = {
    348: nibabel.Nifti1Header,
    540: nibabel.Nifti2Header,
}
_MM_PER_SPATIAL_UNIT = {1: 1000.0, 2: 1.0, 3: 0.001}
_MS_PER_TIME_UNIT = {8: 1000.0, 16: 1.0, 24: 0.001}
# Maximum size of a file that is read at once, since gzip has no random access. Larger ones are read by phase.
_MAX_WHOLE_FILE_BYTES = 2 * 2**30
_CHUNK_BYTES = 2**20

_BLOCK_CACHE: LruCache[NDArray[Any]] = LruCache(64 * 2**20, lambda block: block.nbytes)


@dataclass(frozen=True, eq=False, kw_only=True)
class NiftiLayout(VoxelLayout):
    """The header and geometry of a NIfTI file."""

    header: nibabel.Nifti1Header
    is_compressed: bool

    @override
    def read_volume(self, phase: int) -> NDArray[Any]:
        return self.rescale_values(self._read_stored_volume(phase))

    @override
    def read_slice(self, slice_index: int, phase: int) -> NDArray[Any]:
        if self.is_compressed or self.file.zip_member:
            return self.rescale_values(self._read_stored_volume(phase)[:, :, slice_index].T.copy())
        return self.rescale_values(_read_slices(self, phase * self.shape[2] + slice_index, 1)[0])

    def read_extensions(self) -> list[bytes]:
        """Return the content of each header extension, up to the first invalid one."""
        start = int(self.header["sizeof_hdr"])
        byte_count = min(self.header.get_data_offset() - start, limits.MAX_TEXT_HEADER_BYTES)
        if byte_count <= 4:
            return []
        with _open_decompressed(self.file) as stream:
            stream.seek(start)
            content = stream.read(byte_count)
        extensions, offset = [], 4
        while content[0] and offset + 8 <= len(content):
            (size,) = struct.unpack_from(f"{self.header.endianness}i", content, offset)
            if not 8 <= size <= len(content) - offset:
                break
            extensions.append(content[offset + 8 : offset + size])
            offset += size
        return extensions

    def rescale_values(self, stored_values: NDArray[Any]) -> NDArray[Any]:
        """Apply the header's scl_slope and scl_inter to `stored_values`."""
        slope, intercept = self.header.get_slope_inter()
        return (
            stored_values
            if slope is None or (slope, intercept) == (1, 0)
            else stored_values * slope + intercept
        )

    def _read_stored_volume(self, phase: int) -> NDArray[Any]:
        _, _, slice_count, phase_count = self.shape
        fits_in_one_block = (
            math.prod(self.shape) * self.header.get_data_dtype().itemsize <= _MAX_WHOLE_FILE_BYTES
        )
        first_phase, block_phase_count = (0, phase_count) if fits_in_one_block else (phase, 1)
        block = _BLOCK_CACHE.get_or_create(
            (get_file_version(self.file), first_phase),
            lambda: _read_slices(self, first_phase * slice_count, block_phase_count * slice_count),
        )
        return block[(phase - first_phase) * slice_count :][:slice_count].T


def read_layout(file: ImageReference) -> NiftiLayout:
    """Parse the header of `file`. Raise `WormtrailError` if it is invalid."""
    with _open_decompressed(file) as stream:
        header_bytes = stream.read(540)
        is_compressed = isinstance(stream, igzip.IGzipFile)
    header_sizes = {
        int.from_bytes(header_bytes[:4], "little"),
        int.from_bytes(header_bytes[:4], "big"),
    } & _HEADER_TYPE_BY_SIZE.keys()
    if not header_sizes:
        raise WormtrailError("The file has a NIfTI extension, but its sizeof_hdr is neither 348 nor 540.")
    header_size = header_sizes.pop()
    # nibabel's checks would replace a missing voxel size with 1 mm.
    header = _HEADER_TYPE_BY_SIZE[header_size](header_bytes[:header_size], check=False)
    shape = _get_shape_4d(header)
    mm_per_unit = _MM_PER_SPATIAL_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    # Convert via decimal strings, so that a float32 0.7 becomes the float64 0.7.
    voxel_size_mm = mm_per_unit * np.nan_to_num(
        np.abs(header["pixdim"][1:4]).astype(str).astype(float), posinf=0
    )
    voxel_to_patient, notes = _compute_affine(header, shape, voxel_size_mm, mm_per_unit)
    if int(header["xyzt_units"]) & 7 not in _MM_PER_SPATIAL_UNIT:
        if voxel_to_patient is None and (voxel_size_mm[: 3 if shape[2] > 1 else 2] == 1).all():
            voxel_size_mm = np.zeros(3)  # Every writer's default, which is not a calibration.
        elif voxel_size_mm[:2].all():
            notes += ("The file states no unit for its voxel size. Millimeters are assumed.",)
    frame_interval_ms = float(header["pixdim"][4]) * _MS_PER_TIME_UNIT.get(int(header["xyzt_units"]) & 56, 0)
    return NiftiLayout(
        file=ImageReference(file.path, file.zip_member),
        source_format=SourceFormat.NIFTI,
        shape=shape,
        voxel_size_mm=voxel_size_mm,
        voxel_to_patient=voxel_to_patient,
        notes=notes,
        frame_interval_ms=frame_interval_ms if frame_interval_ms > 0 else None,
        header=header,
        is_compressed=is_compressed,
    )


def _read_slices(layout: NiftiLayout, first_slice: int, slice_count: int) -> NDArray[Any]:
    """Read `slice_count` slices from `first_slice` in chunks; one call would double the peak memory."""
    header = layout.header
    columns, rows, _, _ = layout.shape
    block = np.empty((slice_count, rows, columns), header.get_data_dtype())
    content = block.reshape(-1).view(np.uint8).data
    with _open_decompressed(layout.file) as stream:
        stream.seek(
            max(header.get_data_offset(), int(header["sizeof_hdr"]) + 4) + first_slice * block[0].nbytes
        )
        for start in range(0, len(content), _CHUNK_BYTES):
            chunk = content[start : start + _CHUNK_BYTES]
            if stream.readinto(chunk) < len(chunk):
                raise WormtrailError("The file is truncated: it ends inside the voxel data.")
        stream.read(1)  # Gzip verifies its checksum only at the end of the file.
    return block


@contextmanager
def _open_decompressed(file: ImageReference) -> Iterator[BufferedIOBase]:
    with open_stream(file) as (stream, _):
        is_compressed = stream.read(2) == b"\x1f\x8b"
        stream.seek(0)
        yield cast(BufferedIOBase, igzip.IGzipFile(fileobj=stream) if is_compressed else stream)


def _get_shape_4d(header: nibabel.Nifti1Header) -> tuple[int, int, int, int]:
    """Validate the shape and the data type in `header`, and return (columns, rows, slices, phases)."""
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if len(shape) < 2 or math.prod(shape[4:]) != 1:
        raise WormtrailError(t"The NIfTI shape is {shape}, but only 2 to 4 dimensions are supported.")
    if dtype.kind not in "uif":
        raise WormtrailError(t"The NIfTI data type {dtype} is not supported. Voxels must be real numbers.")
    columns, rows, slice_count, phase_count = (*shape, 1, 1)[:4]
    limits.check_image_size(rows, columns, slice_count)
    limits.check_image_size(rows, columns, slice_count * phase_count)
    limits.check_byte_count(
        "One NIfTI volume", columns * rows * slice_count * dtype.itemsize, limits.MAX_UNPACKED_BYTES
    )
    return columns, rows, slice_count, phase_count


def _compute_affine(
    header: nibabel.Nifti1Header, shape: tuple[int, ...], voxel_size_mm: FloatArray, mm_per_unit: float
) -> tuple[FloatArray | None, tuple[str, ...]]:
    """Return the voxel-to-LPS affine, or None if it is unknown, and the notes on it.

    The sform takes precedence over the qform, unless it contradicts the voxel size.
    """

    def convert_transform(transform: FloatArray) -> FloatArray | None:
        axis_count = 3 if shape[2] > 1 else 2  # The third axis of a single slice may be arbitrary or zero.
        *steps, origin = mm_per_unit * (RAS_TO_LPS @ transform)[:3].T
        lengths = np.linalg.norm(steps[:axis_count], axis=1)
        if not np.allclose(lengths, voxel_size_mm[:axis_count], rtol=0.01, atol=0):
            return None
        return create_affine(np.array(steps[:axis_count]), origin, voxel_size_mm[2])

    has_sform = header["sform_code"] > 0
    if has_sform and (affine := convert_transform(header.get_sform())) is not None:
        return affine, ()
    contradiction = "The file's sform contradicts its voxel size (pixdim). "
    if header["qform_code"] > 0:
        repaired_header = header.copy()
        repaired_header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *(voxel_size_mm / mm_per_unit)]
        with suppress(ValueError):  # The quaternion is not a rotation.
            if (affine := convert_transform(repaired_header.get_qform())) is not None:
                return affine, (contradiction + "Its qform is used instead.",) if has_sform else ()
    if has_sform:
        return None, (contradiction + "Measurements use the voxel size, and the orientation is unknown.",)
    return None, (NO_ORIENTATION_NOTE,)
