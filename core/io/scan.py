"""Discovery of series in files, directories, ZIP archives and DICOMDIRs, reading only headers."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.dicom_frame import DicomFrame
from wormtrail.core.io.dicom.elements import FIRST_READ_BYTES, read_header
from wormtrail.core.io.dicom.frames import parse_frames
from wormtrail.core.io.dicom.series_assembly import assemble_series
from wormtrail.core.io.files import (
    INCOMPLETE_SERIES_SUFFIX,
    InputRoots,
    UnreadableFile,
    collect_read_errors,
    detect_source_format,
    iter_files,
    open_stream,
    translate_read_errors,
)
from wormtrail.core.io.images import voxel_formats
from wormtrail.core.io.images.loading import load_image
from wormtrail.core.model.series import ImageReference, Series, SourceFormat
from wormtrail.core.progress import ProgressCallback, ignore_progress

# Directories also contain notes and viewers, so an unrecognized file is reported only if its name matches.
_IMAGE_NAME_PATTERN = re.compile(
    r"\.(dcm|dicom|dic|ima|png|jpe?g|tiff?|bmp|gif|webp|heic|jp2|nrrd|nhdr|mh[ad]|hdr|mgz|zip)$|^[^.]*\d[\d.]*$",
    re.IGNORECASE,
)
_FILES_PER_PROGRESS_UPDATE = 50
_INCOMPLETE_SERIES_REASON = "The retrieval of this series is incomplete. Retrieve it from the PACS again."


@dataclass(frozen=True)
class ScanResult:
    """The series, read errors and annotation files that `scan` found."""

    series: tuple[Series, ...]
    unreadable_files: tuple[UnreadableFile, ...]
    outline_files: tuple[ImageReference, ...]
    """The DICOM SEG and RTSTRUCT files."""


def scan(paths: Iterable[str | Path], progress: ProgressCallback = ignore_progress) -> ScanResult:
    """Read the headers of all files under `paths`, and assemble them into series.

    A file that cannot be read is listed in `unreadable_files` and does not stop the scan.
    """
    roots = InputRoots(paths)
    collector = _HeaderCollector()
    files: dict[ImageReference, None] = {}  # An ordered set: roots may overlap.
    incomplete_directories: set[Path] = set()
    for index, entry in enumerate(entry for root in roots for entry in _iter_root_files(root)):
        if index % _FILES_PER_PROGRESS_UPDATE == 0:
            progress(0, "Listing files")
        if isinstance(entry, UnreadableFile):
            collector.unreadable_files.append(entry)
        elif (directory := entry.full_path.parent).name.endswith(INCOMPLETE_SERIES_SUFFIX):
            incomplete_directories.add(directory)
        else:
            files[entry] = None
    collector.unreadable_files += [
        UnreadableFile(directory, _INCOMPLETE_SERIES_REASON) for directory in sorted(incomplete_directories)
    ]
    for index, file in enumerate(files):
        if index % _FILES_PER_PROGRESS_UPDATE == 0:
            progress(index / len(files), f"Reading headers: {index:,} of {len(files):,}")
        with collect_read_errors(file, collector.unreadable_files):
            collector.read_file(file, roots)
    series = (*assemble_series(collector.frames, load_image), *collector.series)
    unreadable_files = (
        file for file in collector.unreadable_files if file.path not in collector.data_file_paths
    )
    return ScanResult(series, tuple(unreadable_files), tuple(collector.outline_files))


def open_series(path: str | Path) -> Series:
    """Return the only series at `path`. Raise `WormtrailError` if there is none or more than one."""
    result = scan([path])
    if len(result.series) > 1:
        raise WormtrailError(
            t"{path:path} contains {len(result.series)} series, but exactly one is required."
        )
    if not result.series:
        raise WormtrailError(
            result.unreadable_files[0].message
            if result.unreadable_files
            else t"{path:path} contains no images."
        )
    return result.series[0]


@dataclass
class _HeaderCollector:
    frames: list[DicomFrame] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    unreadable_files: list[UnreadableFile] = field(default_factory=list)
    outline_files: list[ImageReference] = field(default_factory=list)
    data_file_paths: set[Path] = field(default_factory=set)

    def read_file(self, file: ImageReference, roots: InputRoots) -> None:
        """Read the header of `file`, and record it as DICOM frames, a series or an annotation file."""
        with open_stream(file) as (stream, size):
            initial_bytes = stream.read(FIRST_READ_BYTES)
            source_format = detect_source_format(file.zip_member or file.path.name, initial_bytes)
            header = read_header(stream, size, initial_bytes) if source_format is SourceFormat.DICOM else None
        if header and header.elements.get_string(tags.MODALITY) in tags.OUTLINE_MODALITIES:
            self.outline_files.append(file)
        elif header:
            self.frames += parse_frames(file, header)
        elif source_format and source_format.is_voxel_grid:
            layout = voxel_formats.read_layout(file)
            self.series.append(layout.create_series(load_image))
            self.data_file_paths.update(data_file.full_path for data_file in layout.data_files)
        elif source_format is SourceFormat.RASTER:
            from wormtrail.core.io.images import raster_formats

            self.series += raster_formats.read_channels(file, load_image)
        elif file.full_path in roots or _IMAGE_NAME_PATTERN.search(file.full_path.name):
            raise WormtrailError(
                "The file is not a DICOM, NIfTI, NRRD, MetaImage, PNG, TIFF or JPEG image."
                if size
                else "The file is empty."
            )


def _iter_root_files(root: Path) -> Iterator[ImageReference | UnreadableFile]:
    """Yield the files under `root`, or the files that it references if it is a DICOMDIR."""
    if root.name.upper() != "DICOMDIR" or not root.is_file():
        yield from iter_files(root)
        return
    try:
        with translate_read_errors(), open_stream(ImageReference(root)) as (stream, size):
            records = read_header(stream, size).elements.get_sequence_items(tags.DIRECTORY_RECORDS)
    except WormtrailError as error:
        yield UnreadableFile(root, error.message)
        return
    listings: dict[Path, dict[str, Path]] = {}
    for record in records:
        if components := record.get_strings(tags.REFERENCED_FILE_ID):
            yield from iter_files(_resolve_case_insensitive(root.parent, components, listings))


def _resolve_case_insensitive(
    directory: Path, components: list[str], listings: dict[Path, dict[str, Path]]
) -> Path:
    """Resolve `components` under `directory` case-insensitively, caching directory contents in `listings`.

    A DICOMDIR stores names in uppercase, but a mounted disc may not. The result is always below `directory`.
    """
    for component in components:
        if directory not in listings:
            children = directory.iterdir() if directory.is_dir() and os.access(directory, os.R_OK) else ()
            listings[directory] = {child.name.upper(): child for child in children}
        directory = listings[directory].get(component.upper()) or directory / re.sub(
            r"\W", "_", component or "_"
        )
    return directory
