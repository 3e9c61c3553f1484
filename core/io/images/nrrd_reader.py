"""Reader for NRRD files with an attached or a detached header (teem.sourceforge.net/nrrd/format.html)."""

import io
import re
from collections.abc import Mapping
from typing import Any

import nrrd
import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.io.files import open_buffered
from wormtrail.core.io.images import raw_voxels
from wormtrail.core.io.images.raw_voxels import Encoding, RawLayout, RawStorage
from wormtrail.core.io.images.units import UNKNOWN_UNIT_NOTE, get_mm_per_unit, get_ms_per_unit
from wormtrail.core.io.images.voxel_layout import NO_ORIENTATION_NOTE, create_affine
from wormtrail.core.model.series import ImageReference, SourceFormat

type _Header = Mapping[str, Any]

_ENCODINGS = {
    "raw": Encoding.RAW,
    "hex": Encoding.HEX,
    **dict.fromkeys(("gz", "gzip"), Encoding.DEFLATE),
    **dict.fromkeys(("bz2", "bzip2"), Encoding.BZIP2),
    **dict.fromkeys(("txt", "text", "ascii"), Encoding.TEXT),
}
_SPATIAL_AXIS_KINDS = ("domain", "space", "???", "none")
_COLOR_AXIS_KINDS = ("rgb-color", "rgba-color", "3-color", "4-color")
# Like ITK, read every space that is not listed here as LPS.
_LPS_SIGNS_BY_SPACE = {
    **dict.fromkeys(("right-anterior-superior", "ras", "rast"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las", "last"), (1, -1, 1)),
}
_DATA_FILE_PATTERN = re.compile(r"data ?file: (.*)", re.IGNORECASE)


def read_layout(file: ImageReference) -> RawLayout:
    """Parse the header of `file`. Raise `WormtrailError` if it is invalid or its data is missing."""
    header, data_files, header_byte_count = _read_header(file)
    storage = RawStorage(
        files=data_files or (file,),
        sizes=tuple(header["sizes"].tolist()),
        dtype=_get_dtype(header),
        encoding=_ENCODINGS[header["encoding"].lower()],
        offset=0 if data_files else header_byte_count,
        skipped_line_count=header.get("line skip", header.get("lineskip", 0)),
        skipped_byte_count=header.get("byte skip", header.get("byteskip", 0)),
    )
    axis_indices = _assign_axes(header, storage.dtype)
    shape = raw_voxels.compute_shape(storage.sizes, axis_indices)
    storage.check_files()
    spatial_axes = [axis for axis in axis_indices[:3] if axis is not None]
    voxel_size_mm, voxel_to_patient, notes = _read_geometry(header, spatial_axes)
    return RawLayout(
        file=file,
        source_format=SourceFormat.NRRD,
        shape=shape,
        voxel_size_mm=np.pad(voxel_size_mm, (0, 3 - len(voxel_size_mm))),
        voxel_to_patient=voxel_to_patient,
        notes=notes,
        frame_interval_ms=_read_frame_interval(header, axis_indices[3]),
        data_files=data_files,
        header=header,
        storage=storage,
        axis_indices=axis_indices,
    )


def _read_header(file: ImageReference) -> tuple[_Header, tuple[ImageReference, ...], int]:
    """Return the fields, the detached data files and the length of the header in bytes."""
    lines = []
    data_files: tuple[ImageReference, ...] = ()
    with open_buffered(file) as stream:
        line_iterator = raw_voxels.iter_header_lines(stream)
        for line, byte_count in line_iterator:  # noqa: B007
            if not line:
                break
            lines.append(line)
            if match := _DATA_FILE_PATTERN.match(line):
                value = match[1].strip()
                names = [name for name, _ in line_iterator if name] if raw_voxels.is_file_list(value) else []
                data_files = raw_voxels.resolve_data_files(file, value, names)
    try:
        header = nrrd.read_header(lines)  # Given bytes, pynrrd would drop non-ASCII characters.
    except nrrd.NRRDError as error:
        raise WormtrailError(t"The NRRD header is invalid: {error}") from error
    for field in ("dimension", "sizes", "type", "encoding"):
        if field not in header:
            raise WormtrailError(t'The NRRD header has no "{field}" field.')
    for field in ("sizes", "kinds", "spacings", "units", "space directions"):
        if field in header and len(header[field]) != header["dimension"]:
            raise WormtrailError(
                t'The NRRD field "{field}" has {len(header[field])} values '
                t"for a dimension of {header['dimension']}."
            )
    if header["encoding"].lower() not in _ENCODINGS:
        raise WormtrailError(t"The NRRD encoding {header['encoding']:detail} is not supported.")
    return header, data_files, byte_count


def _get_dtype(header: _Header) -> np.dtype[Any]:
    # pynrrd exposes its table of type names only by decoding an array.
    one_voxel_header = {"dimension": 1, "sizes": np.array([1]), "encoding": "raw"}
    one_voxel_header |= {"type": header["type"].lower(), "endian": header.get("endian", "little").lower()}
    try:
        dtype: np.dtype[Any] = nrrd.read_data(one_voxel_header, io.BytesIO(bytes(8))).dtype
    except (KeyError, ValueError) as error:
        raise WormtrailError(t"The NRRD type {header['type']:detail} is not supported.") from error
    if _ENCODINGS[header["encoding"].lower()] is Encoding.TEXT:
        return dtype.newbyteorder("=")
    if dtype.itemsize > 1 and "endian" not in header:
        raise WormtrailError('The NRRD header has no "endian" field.')
    return dtype


def _assign_axes(header: _Header, dtype: np.dtype[Any]) -> tuple[int | None, ...]:
    """Return the stored axis of x, y, slice, phase and color, or None for each that is absent."""
    sizes = header["sizes"]
    axis_kinds = [name.lower() for name in header.get("kinds", ["domain"] * len(sizes))]
    is_spatial = [name in _SPATIAL_AXIS_KINDS for name in axis_kinds]
    if "space directions" in header:
        has_direction = ~np.isnan(header["space directions"]).all(axis=1)
        is_spatial = [name != "time" and has_direction[axis] for axis, name in enumerate(axis_kinds)]
    spatial_axes = [axis for axis in range(len(sizes)) if is_spatial[axis]][:3]
    if len(spatial_axes) < 2:
        raise WormtrailError(t"The NRRD file has {len(spatial_axes)} spatial axes, but an image needs two.")
    color_axis = phase_axis = None
    for axis, (name, size) in enumerate(zip(axis_kinds, sizes, strict=True)):
        if axis in spatial_axes or size == 1:
            continue
        # ITK writes an RGB image as a vector of bytes.
        is_color = name in _COLOR_AXIS_KINDS or (name == "vector" and dtype.itemsize == 1)
        if is_color and size in (3, 4) and dtype.kind == "u":
            color_axis = axis
        else:
            phase_axis = axis
    return *(*spatial_axes, None)[:3], phase_axis, color_axis


def _read_geometry(
    header: _Header, spatial_axes: list[int]
) -> tuple[FloatArray, FloatArray | None, tuple[str, ...]]:
    """Return the voxel size in mm along `spatial_axes`, the voxel-to-LPS affine or None, and the notes."""
    has_directions = "space directions" in header
    axis_units = header.get("units", [""] * header["dimension"])
    units = header.get("space units", [])[:3] if has_directions else [axis_units[i] for i in spatial_axes]
    scales = np.array([get_mm_per_unit(unit or "mm") or np.nan for unit in units])
    if np.isnan(scales).any():
        return np.zeros(3), None, (UNKNOWN_UNIT_NOTE,)
    if not has_directions:
        spacings = header.get("spacings", np.zeros(header["dimension"]))[spatial_axes]
        return np.nan_to_num(np.abs(spacings) * scales, posinf=0), None, (NO_ORIENTATION_NOTE,)
    signs = _LPS_SIGNS_BY_SPACE.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1))
    directions = header["space directions"][spatial_axes]
    vectors = np.vstack((directions, header.get("space origin", np.zeros(directions.shape[1]))))[:, :3]
    vectors = np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))
    vectors = vectors * signs * np.pad(scales, (0, 3 - len(scales)), constant_values=1)
    affine = create_affine(vectors[:-1], vectors[-1])
    if affine is None:
        raise WormtrailError('The NRRD fields "space directions" and "space origin" define no valid grid.')
    return np.linalg.norm(vectors[:-1], axis=1), affine, ()


def _read_frame_interval(header: _Header, phase_axis: int | None) -> float | None:
    """Return the time between phases in ms, or None unless the header states it with a unit."""
    if phase_axis is None:
        return None
    if len(header.get("space units", ())) == 4 and "space directions" in header:
        interval, unit = header["space directions"][phase_axis][-1], header["space units"][3]
    elif "spacings" in header and "units" in header:
        interval, unit = header["spacings"][phase_axis], header["units"][phase_axis]
    else:
        return None
    interval_ms = float(interval) * (get_ms_per_unit(unit) or 0)
    return interval_ms if 0 < interval_ms < np.inf else None
