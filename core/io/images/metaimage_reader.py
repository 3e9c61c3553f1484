"""Reader for MetaImage files, .mha and .mhd (docs.itk.org/en/latest/learn/metaio.html)."""

from collections.abc import Mapping

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.io.files import open_buffered
from wormtrail.core.io.images import raw_voxels
from wormtrail.core.io.images.raw_voxels import Encoding, RawLayout, RawStorage
from wormtrail.core.io.images.units import UNKNOWN_UNIT_NOTE, get_mm_per_unit
from wormtrail.core.io.images.voxel_layout import NO_ORIENTATION_NOTE, create_affine
from wormtrail.core.model.series import ImageReference, SourceFormat

type _Header = Mapping[str, str]

_TYPE_CODES = {
    **{"MET_CHAR": "i1", "MET_SHORT": "i2", "MET_INT": "i4", "MET_LONG": "i4", "MET_LONG_LONG": "i8"},
    **{"MET_UCHAR": "u1", "MET_USHORT": "u2", "MET_UINT": "u4", "MET_ULONG": "u4", "MET_ULONG_LONG": "u8"},
    **{"MET_FLOAT": "f4", "MET_DOUBLE": "f8"},
}
_MODALITIES = {"MET_MOD_CT": "CT", "MET_MOD_MR": "MR", "MET_MOD_NM": "NM", "MET_MOD_US": "US"}
_MAX_DIMENSION = 10


def read_layout(file: ImageReference) -> RawLayout:
    """Parse the header of `file`. Raise `WormtrailError` if it is invalid or its data is missing."""
    header, data_files, header_byte_count = _read_header(file)
    dimension = _parse_integer(header, "NDims", 0)
    if not 2 <= dimension <= _MAX_DIMENSION:
        raise WormtrailError(t"NDims={dimension} is not supported in a MetaImage file.")
    sizes = _parse_numbers(header, dimension, "DimSize")
    if sizes is None:
        raise WormtrailError("The MetaImage header has no DimSize.")
    type_name = header.get("ElementType", "").upper().removesuffix("_ARRAY")
    if type_name not in _TYPE_CODES:
        raise WormtrailError(t"ElementType={type_name:detail} is not supported in a MetaImage file.")
    encoding = Encoding.DEFLATE if _is_true(header, "CompressedData") else Encoding.RAW
    if "BinaryData" in header and not _is_true(header, "BinaryData"):
        encoding = Encoding.TEXT
    is_big_endian = _is_true(header, "BinaryDataByteOrderMSB") or _is_true(header, "ElementByteOrderMSB")
    channel_count = _parse_integer(header, "ElementNumberOfChannels", 1)
    header_size = _parse_integer(header, "HeaderSize", 0)
    storage = RawStorage(
        files=data_files or (file,),
        sizes=(channel_count, *map(int, sizes)),
        dtype=np.dtype((">" if is_big_endian else "<") + _TYPE_CODES[type_name]),
        encoding=encoding,
        offset=header_size if header_size > 0 else 0 if data_files else header_byte_count,
        skipped_byte_count=min(header_size, 0),
    )
    is_color = channel_count in (3, 4) and type_name == "MET_UCHAR"
    phase_axis = 4 if dimension > 3 else None
    if channel_count > 1 and not is_color:
        phase_axis = 0
    axis_indices = 1, 2, 3 if dimension > 2 else None, phase_axis, 0 if is_color else None
    shape = raw_voxels.compute_shape(storage.sizes, axis_indices)
    storage.check_files()
    voxel_size_mm, voxel_to_patient, notes = _read_geometry(header, dimension)
    if phase_axis == 0:
        notes += (f"The {channel_count} channels of the file are shown as phases.",)
    return RawLayout(
        file=file,
        source_format=SourceFormat.METAIMAGE,
        shape=shape,
        voxel_size_mm=voxel_size_mm,
        voxel_to_patient=voxel_to_patient,
        notes=notes,
        modality=_MODALITIES.get(header.get("Modality", ""), ""),
        data_files=data_files,
        header=header,
        storage=storage,
        axis_indices=axis_indices,
    )


def _read_header(file: ImageReference) -> tuple[_Header, tuple[ImageReference, ...], int]:
    """Return the fields, the detached data files and the length of the header in bytes."""
    header = {}
    with open_buffered(file) as stream:
        lines = raw_voxels.iter_header_lines(stream)
        for line, byte_count in lines:
            name, _, value = (text.strip() for text in line.removeprefix("\ufeff").partition("="))
            header[name] = value
            if name != "ElementDataFile":  # The format requires it to be the last field.
                continue
            if value.upper() == "LOCAL":
                return header, (), byte_count
            names = [name for name, _ in lines if name] if raw_voxels.is_file_list(value) else []
            return header, raw_voxels.resolve_data_files(file, value, names), byte_count
    raise WormtrailError("The file is truncated or is not a MetaImage: it has no ElementDataFile.")


def _read_geometry(header: _Header, dimension: int) -> tuple[FloatArray, FloatArray | None, tuple[str, ...]]:
    """Return the (x, y, z) voxel size in mm, the voxel-to-LPS affine or None, and the notes."""
    spacing = _parse_numbers(header, dimension, "ElementSpacing", "ElementSize")
    if spacing is None:
        return np.zeros(3), None, (NO_ORIENTATION_NOTE,)
    mm_per_unit = get_mm_per_unit(header.get("DistanceUnits", "mm").replace("?", "mm"))
    if mm_per_unit is None:
        return np.zeros(3), None, (UNKNOWN_UNIT_NOTE,)
    matrix = _parse_numbers(header, dimension**2, "TransformMatrix", "Orientation", "Rotation")
    origin = _parse_numbers(header, dimension, "Offset", "Position", "Origin")
    directions = np.eye(dimension) if matrix is None else matrix.reshape(dimension, dimension)
    padding = 0, max(3 - dimension, 0)
    steps = mm_per_unit * np.pad((spacing[:, None] * directions)[:3, :3], ((0, 0), padding))
    affine = create_affine(
        steps, np.zeros(3) if origin is None else mm_per_unit * np.pad(origin[:3], padding)
    )
    if affine is None:
        return mm_per_unit * np.pad(np.abs(spacing[:3]), padding), None, (NO_ORIENTATION_NOTE,)
    return np.pad(np.linalg.norm(steps, axis=1), padding), affine, ()


def _is_true(header: _Header, name: str) -> bool:
    return header.get(name, "").upper().startswith(("T", "1"))


def _parse_integer(header: _Header, name: str, default: int) -> int:
    numbers = _parse_numbers(header, 1, name)
    return default if numbers is None else int(numbers[0])


def _parse_numbers(header: _Header, count: int, *synonyms: str) -> FloatArray | None:
    """Return the `count` numbers of the first field of `synonyms` that is present, or None."""
    name = next((name for name in synonyms if name in header), None)
    if name is None:
        return None
    try:
        numbers = np.array(header[name].split(), float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise WormtrailError(
            t"The MetaImage field {name}={header[name][:80]:detail} must have {count} numbers."
        )
    return numbers
