"""Writer for NIfTI masks and label maps on the voxel grid of their series."""

import io
import struct
from collections.abc import Mapping, Sequence
from html import escape
from textwrap import shorten

import nibabel
import numpy as np
from isal import igzip

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, is_reviewed, list_export_notes
from wormtrail.core.io.annotations.label_maps import (
    compute_export_grid,
    draw_labels,
    find_overlaps,
    get_display_rgb,
    select_label_type,
)
from wormtrail.core.io.nifti.reader import RAS_TO_LPS, read_layout
from wormtrail.core.model.series import Outlined, Series, SourceFormat
from wormtrail.core.progress import ProgressCallback, iter_with_progress
from wormtrail.core.text import replace_control_characters

_XFORM_SCANNER_ANAT = 1
_GEOMETRY_FIELDS = (
    *("dim", "pixdim", "xyzt_units", "toffset", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_ECODE_COMMENT, _ECODE_CARET = 6, 30
_MAX_DESCRIPTION_LENGTH = 79


def encode_nifti(series: Series, structure: Outlined, progress: ProgressCallback) -> bytes:
    """Return `structure` as a gzipped uint8 NIfTI file, with 1 inside and 0 outside."""
    return _encode_labels(series, [(1, structure)], b"", progress)


def encode_label_map(
    series: Series,
    structures: Sequence[Outlined],
    label_values: Mapping[str, int],
    progress: ProgressCallback,
) -> bytes:
    """Return `structures` as one gzipped NIfTI file, with their names and colors in a header extension.

    `label_values` are by name. Raises `WormtrailError` if two structures overlap.
    """
    if overlaps := find_overlaps(structures, series.shape):
        first_name, second_name = (structures[number].name for number in min(overlaps))
        raise WormtrailError(
            t'"{first_name:case}" and "{second_name:case}" overlap, but a label map has one label per voxel. '
            t"Use nrrd or nifti, which keep overlaps."
        )
    labeled_structures = [(label_values[structure.name], structure) for structure in structures]
    return _encode_labels(series, labeled_structures, _encode_label_table(labeled_structures), progress)


def has_regular_grid(series: Series) -> bool:
    """Return whether `series` lies on a uniform orthogonal grid or needs none, as NIfTI requires."""
    if series.source_format is SourceFormat.NIFTI:
        return True
    if geometry := compute_export_grid(series):
        return geometry.is_rectilinear
    return series.slice_count == 1 or series.first_image_info.plane is None


def _encode_labels(
    series: Series,
    labeled_structures: Sequence[tuple[int, Outlined]],
    extension: bytes,
    progress: ProgressCallback,
) -> bytes:
    header = (
        _copy_source_header(series) if series.source_format is SourceFormat.NIFTI else _create_header(series)
    )
    max_value = max(value for value, _ in labeled_structures)
    header.set_data_dtype(select_label_type([max_value]))
    structures = [structure for _, structure in labeled_structures]
    notes = " ".join(list_export_notes(*structures))
    if notes:  # The description may be too short for the notes.
        extension += _encode_extension(_ECODE_COMMENT, notes.encode(errors="replace"))
    header["vox_offset"] = len(header.binaryblock) + 4 + len(extension)
    header["cal_max"] = max_value
    description = notes if is_reviewed(*structures) else f"{UNREVIEWED_MARKER} {notes}"
    header["descrip"] = shorten(description, _MAX_DESCRIPTION_LENGTH, placeholder="...").encode(
        "ascii", "replace"
    )
    indices = [
        (slice_index, phase)
        for phase in range(series.phase_count)
        for slice_index in range(series.slice_count)
    ]
    content = io.BytesIO()
    with igzip.IGzipFile(mode="wb", fileobj=content, mtime=0) as stream:
        stream.write(header.binaryblock + bytes((bool(extension), 0, 0, 0)) + extension)
        for index in iter_with_progress(indices, progress, "Drawing slices"):
            labels = np.zeros(series.shape, header.get_data_dtype())
            draw_labels(labeled_structures, index, labels)
            stream.write(labels.tobytes())
    return content.getvalue()


def _encode_label_table(labeled_structures: Sequence[tuple[int, Outlined]]) -> bytes:
    """Return a Caret XML extension, the label table of Connectome Workbench and TotalSegmentator."""
    labels = []
    for value, structure in labeled_structures:
        red, green, blue = (f"{channel / 255:.6g}" for channel in get_display_rgb(structure, value))
        name = escape(replace_control_characters(structure.name))
        labels.append(
            f'<Label Key="{value}" Red="{red}" Green="{green}" Blue="{blue}" Alpha="1">{name}</Label>'
        )
    document = (
        '<?xml version="1.0" encoding="UTF-8"?><CaretExtension><VolumeInformation Index="0">'
        f"<LabelTable>{''.join(labels)}</LabelTable><VolumeType>Label</VolumeType>"
        "</VolumeInformation></CaretExtension>"
    ).encode()
    return _encode_extension(_ECODE_CARET, document)


def _encode_extension(code: int, content: bytes) -> bytes:
    content += b" " * (-(len(content) + 8) % 16)  # An extension's size must be a multiple of 16.
    return struct.pack("=2i", len(content) + 8, code) + content


def _copy_source_header(series: Series) -> nibabel.Nifti1Header:
    """Copy the source's geometry fields exactly. Omit its free text, which may identify the patient."""
    source_header = read_layout(series.first_image_info.reference).header
    header = type(source_header)()
    for field in _GEOMETRY_FIELDS:
        header[field] = source_header[field]
    return header


def _create_header(series: Series) -> nibabel.Nifti1Header:
    header = nibabel.Nifti1Header()
    spacing = series.first_image_info.spacing
    shape = series.column_count, series.row_count, series.slice_count, series.phase_count
    header.set_data_shape(shape if series.phase_count > 1 else shape[:3])
    if geometry := compute_export_grid(series):
        header.set_qform(RAS_TO_LPS @ geometry.orthogonal_affine, _XFORM_SCANNER_ANAT)
        header.set_sform(RAS_TO_LPS @ geometry.orthogonal_affine, _XFORM_SCANNER_ANAT)
    elif spacing:
        header["pixdim"][1:3] = spacing.between_columns, spacing.between_rows
        if series.slice_widths is not None:
            header["pixdim"][3] = series.slice_widths.mean()
    frame_interval_ms = series.metadata.frame_interval_ms if series.phase_count > 1 else None
    header["pixdim"][4] = frame_interval_ms or 1
    header.set_xyzt_units("mm" if spacing else None, "msec" if frame_interval_ms else None)
    return header
