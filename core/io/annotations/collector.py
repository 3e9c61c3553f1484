"""Dispatch of annotation files to their readers, and accumulation of the results."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.editing.regions import resolve_overlaps
from wormtrail.core.io.annotations import json_outlines
from wormtrail.core.io.annotations.conversion import create_imported_outline
from wormtrail.core.io.annotations.json_formats import JsonFormat, detect_json_format
from wormtrail.core.io.annotations.masks import EMPTY_MASK_NOTE, EmptyMaskError
from wormtrail.core.io.annotations.name_matching import SeriesMatch
from wormtrail.core.io.annotations.point_lists import read_contours
from wormtrail.core.io.annotations.series_matching import NO_MATCH_MESSAGE, SeriesMatcher
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import read_header
from wormtrail.core.io.files import (
    InputRoots,
    UnreadableFile,
    collect_read_errors,
    open_stream,
    read_source_format,
    read_text,
)
from wormtrail.core.messages import Message
from wormtrail.core.model.series import ImageReference, Outlined, Series, SourceFormat
from wormtrail.core.progress import ProgressCallback, iter_with_progress

UNKNOWN_INDEX_BASE_MESSAGE = Message("A point list may count pixels from 0 or from 1. Specify which.")
ROI_SUFFIX = ".roi"
_POINT_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".pts")
_MASK_SUFFIX_PATTERN = re.compile(r"\.(png|tiff?|jpe?g|bmp|gif|dcm|nrrd|mh[ad])$", re.IGNORECASE)
_DETACHED_DATA_PATTERN = re.compile(r"\.z?raw(\.gz)?$", re.IGNORECASE)
_POINT_TOLERANCE_PIXELS = 2


@dataclass(frozen=True, eq=False)
class AnnotationPair:
    """The structures that one annotation file defines on one series."""

    series: Series
    file: Path
    """For a COCO file, which annotates many images, it is followed by the image's name."""
    structures: tuple[Outlined, ...]
    """The single structure of a binary mask has an empty name."""


def read_mask(file: ImageReference, match: SeriesMatch, progress: ProgressCallback) -> list[Outlined]:
    """Return a structure for each label of the raster or voxel `file`. A binary mask's is unnamed."""
    source_format = read_source_format(file)
    if source_format is SourceFormat.DICOM:
        raise WormtrailError("The file is a DICOM image, not a mask.")
    # Deferred: each format's library is slow to import, and most runs need only one.
    if source_format is SourceFormat.RASTER:
        from wormtrail.core.io.annotations.raster_masks import read_raster_mask

        return read_raster_mask(file, match, progress)
    from wormtrail.core.io.annotations.volume_masks import read_volume_mask

    return read_volume_mask(file, match, progress)


class AnnotationCollector:
    """Reads annotation files one at a time, and accumulates the pairs and the errors."""

    def __init__(self, matcher: SeriesMatcher, roots: InputRoots, one_based: bool | None) -> None:
        self.pairs: list[AnnotationPair] = []
        self.unreadable_files: list[UnreadableFile] = []
        self.empty_masks: dict[Path, Series] = {}
        self.series_by_file: dict[Path, set[Series]] = {}
        """The series that each file matched, whether it was readable or not."""
        self._matcher, self._roots, self._one_based = matcher, roots, one_based

    def read_file(self, file: ImageReference, progress: ProgressCallback) -> None:
        """Read `file` if it is an annotation. Any error is appended to `unreadable_files`."""
        with collect_read_errors(file, self.unreadable_files):
            self._dispatch_file(file, progress)

    def read_roi_archive(self, members: Sequence[ImageReference], progress: ProgressCallback) -> None:
        """Read the ROI `members` of one archive as a set, unless each is named after a different image."""
        archive = ImageReference(members[0].path)
        with collect_read_errors(archive, self.unreadable_files):
            if not self._matcher.find_by_name(archive.path) and all(
                self._matcher.find_by_name(member.full_path) for member in members
            ):
                for member in members:
                    self.read_file(member, progress)
            else:
                self._read_rois(archive.path, members)

    def add_structures(
        self, path: Path, match: SeriesMatch, read_structures: Callable[[SeriesMatch], Sequence[Outlined]]
    ) -> None:
        """Add the pair of the file at `path` and `match`, with the result of `read_structures`."""
        if not match.requires_same_grid:
            self.series_by_file.setdefault(path, set()).add(match.series)
        try:
            structures = read_structures(match)
        except EmptyMaskError:
            if not match.structure_name:
                self.series_by_file.setdefault(path, set()).add(match.series)
                self.empty_masks[path] = match.series
                raise
            structures = [Outlined("", {}, notes=(EMPTY_MASK_NOTE,))]
        if not structures:
            raise WormtrailError("The file contains no outlines.")
        self.series_by_file.setdefault(path, set()).add(match.series)
        named_structures = tuple(replace(item, name=item.name or match.structure_name) for item in structures)
        self.pairs.append(AnnotationPair(match.series, path, named_structures))

    def _dispatch_file(self, file: ImageReference, progress: ProgressCallback) -> None:
        source_format, path = read_source_format(file), file.full_path
        suffix = path.suffix.lower()
        if source_format is SourceFormat.DICOM:
            self._read_dicom(file, progress)
        elif source_format:
            match = self._require_match(path, has_grid=source_format.is_voxel_grid)
            self.add_structures(path, match, partial(read_mask, file, progress=progress))
        elif suffix == ".json":
            self._read_json(file, progress)
        elif suffix == ROI_SUFFIX:
            self._read_rois(path, [file])
        elif suffix in _POINT_LIST_SUFFIXES:
            self._read_points(file)
        elif _MASK_SUFFIX_PATTERN.search(suffix) or (
            path in self._roots and not _DETACHED_DATA_PATTERN.search(path.name)
        ):
            raise WormtrailError("The file is not a mask, SEG, RTSTRUCT, JSON, ImageJ ROI or point list.")

    def _require_match(self, path: Path, *, has_grid: bool = False) -> SeriesMatch:
        match = self._matcher.find_match(path, has_grid=has_grid)
        if match is None:
            raise WormtrailError(NO_MATCH_MESSAGE)
        return match

    def _read_rois(self, path: Path, files: Sequence[ImageReference]) -> None:
        from wormtrail.core.io.annotations.imagej_rois import read_rois

        self.add_structures(
            path,
            self._require_match(path),
            partial(read_rois, files, is_lone_file=path == files[0].full_path),
        )

    def _read_json(self, file: ImageReference, progress: ProgressCallback) -> None:
        path, text = file.full_path, read_text(file)
        match detect_json_format(text):
            case JsonFormat.WORMTRAIL:
                document = json_outlines.parse_document(text)
                referenced_series = self._matcher.find_by_uids(path, document.uids)
                series_match = self._matcher.find_by_name(path) or (
                    SeriesMatch(referenced_series[0]) if referenced_series else self._require_match(path)
                )
                self.add_structures(path, series_match, lambda match: document.map_to_series(match.series))
            case JsonFormat.LABELME:
                self._read_labelme(path, text)
            case JsonFormat.COCO:
                self._read_coco(path, text, progress)
            case None if path in self._roots:
                raise WormtrailError(
                    "The file is not a Wormtrail outlines file, a labelme file or a COCO file."
                )

    def _read_labelme(self, path: Path, text: str) -> None:
        from wormtrail.core.io.annotations.labelme import map_labelme, parse_labelme

        document = parse_labelme(text)
        name_match = self._matcher.find_by_name(path)
        image_match = self._matcher.find_by_image_path(path, document.image_path or "")
        if name_match and image_match and name_match.image_path != image_match.image_path:
            raise WormtrailError(
                t"The file's name matches {name_match.image_path}, "
                t"but its imagePath matches {image_match.image_path}."
            )
        match = name_match or image_match or self._require_match(path)
        self.add_structures(path, match, partial(map_labelme, document))

    def _read_coco(self, path: Path, text: str, progress: ProgressCallback) -> None:
        from wormtrail.core.io.annotations.coco import parse_coco

        for image in iter_with_progress(parse_coco(text), progress, "Reading outlines"):
            entry = ImageReference(path, image.file_name)
            with collect_read_errors(entry, self.unreadable_files):
                if match := self._matcher.find_by_image_path(path, image.file_name):
                    self.add_structures(entry.full_path, match, image.map_to_series)
                elif image.annotations:
                    raise WormtrailError(NO_MATCH_MESSAGE)

    def _read_points(self, file: ImageReference) -> None:
        path = file.full_path
        if not (path in self._roots or self._matcher.find_by_name(path)):
            try:
                read_contours(file)
            except WormtrailError:
                return  # Unrelated text, such as notes or a table.
        self.add_structures(path, self._require_match(path), partial(self._map_points, file))

    def _map_points(self, file: ImageReference, match: SeriesMatch) -> list[Outlined]:
        contours = read_contours(file)
        if self._one_based is None:
            raise WormtrailError(UNKNOWN_INDEX_BASE_MESSAGE)
        index = match.get_image_index()
        rows, columns = match.series.shape
        for points in contours:
            overhang = max(-points.min(), (points.max(axis=0) - (columns, rows)).max())
            if overhang > _POINT_TOLERANCE_PIXELS:
                raise WormtrailError(t"The points lie outside the image of {columns} x {rows} pixels.")
        united_contours = resolve_overlaps([[points - self._one_based] for points in contours])
        return [Outlined("", {index: create_imported_outline(united_contours)})]

    def _read_dicom(self, file: ImageReference, progress: ProgressCallback) -> None:
        path = file.full_path
        with open_stream(file) as (stream, size):
            modality = read_header(stream, size).elements.get_string(tags.MODALITY)
        if modality not in tags.OUTLINE_MODALITIES:
            if path in self._roots:
                raise WormtrailError("The file is DICOM, but its Modality is neither SEG nor RTSTRUCT.")
            return
        from wormtrail.core.io.dicom import annotation_reader  # Deferred: pydicom is slow to import.

        annotation = annotation_reader.read_annotation(file)
        structures_by_series, omission_message = annotation.map_to_series(
            self._matcher.find_by_uids(path, annotation.uids),
            self._matcher.find_by_frame_of_reference(annotation.frame_of_reference),
            progress,
        )
        for series in structures_by_series:
            self.add_structures(path, SeriesMatch(series), lambda match: structures_by_series[match.series])
        if omission_message:
            self.unreadable_files.append(UnreadableFile(path, omission_message))
