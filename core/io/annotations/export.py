"""Export of a series' outlines in any supported format."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from wormtrail.core.atomic import replace_atomically
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import deduplicate_names
from wormtrail.core.io.annotations.label_maps import assign_label_values, compute_export_grid
from wormtrail.core.io.annotations.reported_measurements import MeasureCallback
from wormtrail.core.io.files import translate_read_errors
from wormtrail.core.io.tables.cases import sanitize_file_name
from wormtrail.core.model.notes import list_outline_notes, merge_notes
from wormtrail.core.model.series import Outlined, Series, SourceFormat
from wormtrail.core.progress import (
    ProgressCallback,
    ignore_progress,
    iter_with_progress,
    iter_with_subprogress,
)
from wormtrail.core.text import format_count

_IMAGE_FILE_PATTERN = re.compile(r"(.*?)(?:_slice\d+|_phase\d+)+((?:\.[a-z]+)+)")


class ExportFormat(StrEnum):
    """A file format for outlines. The values are the names that the command line accepts."""

    PNG = "png"
    NIFTI = "nifti"
    SEG = "seg"
    RTSTRUCT = "rtstruct"
    JSON = "json"
    LABEL_MAP = "labelmap"
    NRRD = "nrrd"
    STL = "stl"
    SR = "sr"
    """A structured report of the measurements, with the SEG files to which it refers."""

    @property
    def extension(self) -> str:
        return _EXTENSIONS.get(self, f".{self}")

    @property
    def is_dicom(self) -> bool:
        """Whether the files refer to DICOM images, and contain the patient's identity."""
        return self in (ExportFormat.SEG, ExportFormat.RTSTRUCT, ExportFormat.SR)

    @property
    def is_single_structure(self) -> bool:
        """Whether a file holds only one structure, so that each needs a directory to preserve overlaps."""
        return self in (ExportFormat.PNG, ExportFormat.NIFTI, ExportFormat.STL)


_EXTENSIONS = {
    ExportFormat.NIFTI: ".nii.gz",
    ExportFormat.LABEL_MAP: ".nii.gz",
    ExportFormat.NRRD: ".seg.nrrd",
    ExportFormat.SEG: ".seg.dcm",
    ExportFormat.RTSTRUCT: ".rtstruct.dcm",
    ExportFormat.SR: ".sr.dcm",
}


class OutputExistsError(WormtrailError):
    """Raised when the output files `paths` already exist and overwriting was not requested."""

    def __init__(self, paths: Sequence[Path]) -> None:
        predicate = (
            t" and {len(paths) - 1:,} more files already exist" if len(paths) > 1 else " already exists"
        )
        super().__init__(t"{paths[0]}{predicate}.")
        self.paths = tuple(paths)


def get_unsupported_reason(series: Series, format: ExportFormat) -> str:
    """Return why `format` cannot represent `series` and which formats can, or "" if it is supported."""
    reason = find_format_limitation(series, format)
    alternatives = [
        candidate for candidate in ExportFormat if reason and not find_format_limitation(series, candidate)
    ]
    return reason and f"{reason} Use {', '.join(alternatives[:-1])} or {alternatives[-1]}."


def find_format_limitation(series: Series, format: ExportFormat) -> str:
    """Return why `format` cannot represent `series`, or "" if it can."""
    if format in (ExportFormat.NIFTI, ExportFormat.LABEL_MAP):
        from wormtrail.core.io.nifti import writer  # Deferred: nibabel is slow to import.

        if not writer.has_regular_grid(series):
            return "NIfTI cannot represent slices that are unevenly spaced, tilted or not parallel."
    if format in (ExportFormat.NRRD, ExportFormat.STL):
        geometry = compute_export_grid(series)
        if geometry is None:
            return f"{format.upper()} requires parallel slices with known positions in the patient."
        if format is ExportFormat.NRRD and not geometry.is_uniform:
            return "NRRD cannot represent slices that are unevenly spaced."
        if format is ExportFormat.STL and series.slice_count < 2:
            return "STL requires a volume, and this series has one slice."
    if not format.is_dicom:
        return ""
    if series.source_format is not SourceFormat.DICOM:
        return f"{format.upper()} refers to DICOM images, and this series is not DICOM."
    if series.metadata.is_mosaic:
        return f"{format.upper()} cannot refer to the tiles of a mosaic."
    if not (
        series.metadata.study_uid and series.metadata.series_uid and series.first_image_info.reference.uid
    ):
        return f"{format.upper()} refers to images by their UIDs, and these images have none."
    if format is ExportFormat.RTSTRUCT and not (
        series.first_image_info.plane and series.metadata.frame_of_reference
    ):
        return "RTSTRUCT requires an image position and a frame of reference, which these images do not have."
    return ""


def build_structure_prefixes(names: Sequence[str]) -> dict[str, str]:
    """Map each structure name to its directory prefix in a single-structure format ("" if only one)."""
    directories = deduplicate_names(sanitize_file_name(name or "structure") for name in names)
    return {
        name: f"{directory}/" if len(names) > 1 else ""
        for name, directory in zip(names, directories, strict=True)
    }


def encode_outlines(
    series: Series,
    structures: Sequence[Outlined],
    format: ExportFormat,
    name: str,
    structure_prefixes: Mapping[str, str] | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    measure: MeasureCallback | None = None,
) -> dict[str, bytes]:
    """Encode the non-rejected outlines of `structures`, and return the file contents by relative path.

    Pass `structure_prefixes` from `build_structure_prefixes` if `series` may lack some of a cohort's
    structures, so that all cases get the same directories and label values. `ExportFormat.SR` requires
    `measure`. Raise `WormtrailError` if `format` cannot represent `series`.
    """
    if reason := get_unsupported_reason(series, format):
        raise WormtrailError(reason)
    names = deduplicate_names(structure.name or "structure" for structure in structures)
    prefixes = {**build_structure_prefixes(names), **(structure_prefixes or {})}
    label_values = assign_label_values([*(structure_prefixes or ()), *names])
    active_structures = [
        Outlined(
            unique_name,
            outlines,
            structure.color,
            merge_notes(series.notes, structure.notes, list_outline_notes(outlines.values())),
        )
        for structure, unique_name in zip(structures, names, strict=True)
        if (outlines := structure.active_outlines)
    ]
    if format.is_single_structure:
        groups = [(prefixes[structure.name], [structure]) for structure in active_structures]
    else:
        groups = [("", active_structures)] if active_structures else []
    with translate_read_errors(t"Cannot export {name:case}"):
        if format is ExportFormat.SR and active_structures:
            assert measure
            return _encode_report(series, active_structures, name, measure, progress)
        return {
            f"{prefix}{name}{suffix}{format.extension}": content
            for (prefix, group), subprogress in iter_with_subprogress(groups, progress, "Exporting")
            for suffix, content in _iter_encoded_files(series, group, format, label_values, subprogress)
        }


def _encode_report(
    series: Series,
    structures: list[Outlined],
    name: str,
    measure: MeasureCallback,
    progress: ProgressCallback,
) -> dict[str, bytes]:
    """Return the SEG file of each phase, followed by the structured report that refers to them."""
    from wormtrail.core.io.dicom import seg_writer, sr_writer  # Deferred: pydicom is slow to import.

    segs_by_phase = {
        phase: seg_writer.encode_seg(series, group, subprogress)
        for (phase, group), subprogress in iter_with_subprogress(
            list(_split_by_phase(structures)), progress, "Writing"
        )
    }
    progress(1, "Measuring")
    report = sr_writer.encode_sr(series, structures, measure(series, structures), segs_by_phase)
    seg_files = {
        f"{name}{_format_phase_suffix(series, phase)}{ExportFormat.SEG.extension}": content
        for phase, content in segs_by_phase.items()
    }
    return seg_files | {f"{name}{ExportFormat.SR.extension}": report}


def _iter_encoded_files(
    series: Series,
    structures: list[Outlined],
    format: ExportFormat,
    label_values: Mapping[str, int],
    progress: ProgressCallback,
) -> Iterator[tuple[str, bytes]]:
    """Yield (file name suffix, content) for each file that `format` needs for `structures`."""
    # Deferred: each format's library is slow to import, and most runs need only one.
    match format:
        case ExportFormat.PNG:
            from wormtrail.core.io.images.raster_formats import encode_mask

            outlines = structures[0].outlines
            for slice_index, phase in iter_with_progress(sorted(outlines), progress, "Drawing masks"):
                slice_suffix = f"_slice{slice_index:03}" if series.slice_count > 1 else ""
                suffix = slice_suffix + _format_phase_suffix(series, phase)
                yield suffix, encode_mask(outlines[slice_index, phase], series.shape)
        case ExportFormat.NIFTI:
            from wormtrail.core.io.nifti import writer

            yield "", writer.encode_nifti(series, structures[0], progress)
        case ExportFormat.LABEL_MAP:
            from wormtrail.core.io.nifti import writer

            yield "", writer.encode_label_map(series, structures, label_values, progress)
        case ExportFormat.JSON:
            from wormtrail.core.io.annotations import json_outlines

            yield "", json_outlines.encode_document(series, structures)
        case _:
            for (phase, group), subprogress in iter_with_subprogress(
                list(_split_by_phase(structures)), progress, "Writing"
            ):
                content = _encode_phase(series, group, format, label_values, subprogress)
                yield _format_phase_suffix(series, phase), content


def _encode_phase(
    series: Series,
    structures: list[Outlined],
    format: ExportFormat,
    label_values: Mapping[str, int],
    progress: ProgressCallback,
) -> bytes:
    """Encode `structures`, which are in one phase, in a `format` whose files hold a single volume."""
    if format in (ExportFormat.SEG, ExportFormat.RTSTRUCT):
        from wormtrail.core.io.dicom import rtstruct_writer, seg_writer

        encode = seg_writer.encode_seg if format is ExportFormat.SEG else rtstruct_writer.encode_rtstruct
        return encode(series, structures, progress)
    geometry = compute_export_grid(series)
    assert geometry
    if format is ExportFormat.NRRD:
        from wormtrail.core.io.annotations.nrrd_writer import encode_seg_nrrd

        return encode_seg_nrrd(series, geometry, structures, label_values, progress)
    from wormtrail.core.io.annotations.stl_writer import encode_stl

    return encode_stl(geometry, structures[0])


def _format_phase_suffix(series: Series, phase: int) -> str:
    return f"_phase{phase:03}" if series.phase_count > 1 else ""


def _split_by_phase(structures: list[Outlined]) -> Iterator[tuple[int, list[Outlined]]]:
    """Yield (phase, structures) for each phase that has an outline."""
    for phase in sorted({phase for structure in structures for _, phase in structure.outlines}):
        phase_structures = [
            replace(
                structure,
                outlines={
                    index: outline for index, outline in structure.outlines.items() if index[1] == phase
                },
            )
            for structure in structures
        ]
        yield phase, [structure for structure in phase_structures if structure.outlines]


def check_sources_not_overwritten(targets: Sequence[Path], series: Sequence[Series]) -> None:
    """Raise `WormtrailError` if any of `targets` resolves to a source image of `series`."""
    if existing_paths := {target.resolve() for target in targets if target.exists()}:
        for source_path in {
            image_info.reference.path
            for single_series in series
            for _, image_info in single_series.iter_image_infos()
        }:
            if source_path.resolve() in existing_paths:
                raise WormtrailError(
                    t"A result would replace the image {source_path}. Choose another directory."
                )


def check_no_stale_files(output_directory: Path, file_names: Collection[str]) -> None:
    """Raise `WormtrailError` if an earlier export has slices or phases that `file_names` would not replace.

    They would be read as part of the new structure.
    """
    paths = {output_directory / name for name in file_names}
    structure_keys = set(filter(None, map(_get_structure_key, paths)))
    for directory in sorted({directory for directory, _, _ in structure_keys if directory.is_dir()}):
        with translate_read_errors(t"{directory}"):
            other_paths = sorted(set(directory.iterdir()) - paths)
        if stale_paths := [path for path in other_paths if _get_structure_key(path) in structure_keys]:
            raise WormtrailError(
                t"An earlier export left {format_count(len(stale_paths), 'file')} that would be read as part "
                t"of this one, such as {stale_paths[0]}. Delete that export, or choose another directory."
            )


def _get_structure_key(path: Path) -> tuple[Path, str, str] | None:
    """Return the key common to the slice or phase files of one structure, or None for another file."""
    match = _IMAGE_FILE_PATTERN.fullmatch(path.name)
    return (path.parent, match[1], match[2]) if match else None


def write_files(output_directory: Path, files: Mapping[str, bytes], *, overwrite: bool) -> list[Path]:
    """Write `files` (content by relative path), each atomically, and return their paths.

    Unless `overwrite` is true, raise `OutputExistsError` before writing anything if a file exists.
    """
    paths = [output_directory / name for name in files]
    if not overwrite and (existing_paths := [path for path in paths if path.exists()]):
        raise OutputExistsError(existing_paths)
    for path, content in zip(paths, files.values(), strict=True):
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return paths
