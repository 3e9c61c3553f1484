"""Pairing of the annotation files under some paths with a cohort's series."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from wormtrail.core.io.annotations.collector import ROI_SUFFIX, AnnotationCollector, AnnotationPair, read_mask
from wormtrail.core.io.annotations.name_matching import SeriesMatch
from wormtrail.core.io.annotations.name_tokens import is_mask_name
from wormtrail.core.io.annotations.series_matching import SeriesMatcher
from wormtrail.core.io.files import (
    InputRoots,
    UnreadableFile,
    collect_read_errors,
    iter_files,
)
from wormtrail.core.model.series import ImageReference, Series, SourceFormat
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_subprogress

__all__ = ["AnnotationPair", "PairingResult", "pair_outlines", "pair_standalone_masks"]


@dataclass(frozen=True)
class PairingResult:
    """The pairs, the read errors and the unannotated series that pairing found."""

    pairs: tuple[AnnotationPair, ...]
    unreadable_files: tuple[UnreadableFile, ...]
    unpaired_series: tuple[Series, ...]
    """The series that no file matched, whether readable or not."""
    empty_masks: Mapping[Path, Series] = field(default_factory=dict)
    """The series of each mask that has no foreground. These files are in `unreadable_files` too."""
    incomplete_series: frozenset[Series] = frozenset()
    """The series that one of `read_errors` belongs to."""

    @property
    def image_series(self) -> set[Series]:
        """All candidate series, excluding the masks that were scanned as images."""
        paired_series = (pair.series for pair in self.pairs)
        return {*paired_series, *self.unpaired_series, *self.empty_masks.values(), *self.incomplete_series}

    @property
    def read_errors(self) -> list[UnreadableFile]:
        """The `unreadable_files` other than empty masks."""
        return [file for file in self.unreadable_files if file.path not in self.empty_masks]


def pair_outlines(
    series: Sequence[Series],
    paths: Iterable[str | Path],
    *,
    one_based: bool | None = None,
    progress: ProgressCallback = ignore_progress,
) -> PairingResult:
    """Read the annotation files under `paths`, and assign each to its member of `series`.

    Masks, label maps, point lists, JSON, ImageJ ROIs, SEG and RTSTRUCT are supported. `one_based` gives the
    index base of point lists and is never inferred: if it is None, they are reported in `unreadable_files`.
    """
    roots = InputRoots(paths)
    listing = list(dict.fromkeys(entry for root in roots for entry in iter_files(root)))
    files = [entry for entry in listing if isinstance(entry, ImageReference)]
    image_series = _exclude_mask_series(series, {file.full_path for file in files}, roots)
    image_files = {
        image_info.reference.full_path
        for candidate in image_series
        for _, image_info in candidate.iter_image_infos()
    }
    file_groups = _group_roi_archives(file for file in files if file.full_path not in image_files)
    collector = AnnotationCollector(SeriesMatcher(image_series, file_groups.keys(), roots), roots, one_based)
    collector.unreadable_files += [entry for entry in listing if isinstance(entry, UnreadableFile)]
    for (path, group), subprogress in iter_with_subprogress(
        file_groups.items(), progress, "Reading outlines"
    ):
        if path == group[0].full_path:
            collector.read_file(group[0], subprogress)
        else:
            collector.read_roi_archive(group, subprogress)
    return _summarize_pairing(collector, image_series, roots)


def pair_standalone_masks(
    masks: Sequence[Series], paths: Iterable[str | Path], progress: ProgressCallback
) -> PairingResult:
    """Pair each of `masks`, scanned from `paths` as series, with itself, for use without the images."""
    roots = InputRoots(paths)
    collector = AnnotationCollector(SeriesMatcher([], [], roots), roots, None)
    for series, subprogress in iter_with_subprogress(masks, progress, "Reading outlines"):
        file = series.first_image_info.reference
        with collect_read_errors(file, collector.unreadable_files):
            collector.add_structures(
                file.full_path, SeriesMatch(series, phase=0), partial(read_mask, file, progress=subprogress)
            )
    return _summarize_pairing(collector, masks, roots)


def _group_roi_archives(files: Iterable[ImageReference]) -> dict[Path, list[ImageReference]]:
    """Return each of `files` by its path, except that the ROIs of an archive share the archive's."""
    groups: dict[Path, list[ImageReference]] = {}
    for file in files:
        is_archived_roi = file.zip_member.lower().endswith(ROI_SUFFIX)
        groups.setdefault(file.path if is_archived_roi else file.full_path, []).append(file)
    return groups


def _summarize_pairing(
    collector: AnnotationCollector, series: Sequence[Series], roots: InputRoots
) -> PairingResult:
    series_by_file = collector.series_by_file
    matched_series = set().union(*series_by_file.values())
    error_paths = {file.path for file in collector.unreadable_files} - collector.empty_masks.keys()
    return PairingResult(
        _name_binary_masks(collector.pairs, roots),
        tuple(collector.unreadable_files),
        tuple(candidate for candidate in series if candidate not in matched_series),
        collector.empty_masks,
        frozenset(candidate for path in error_paths for candidate in series_by_file.get(path, ())),
    )


def _exclude_mask_series(
    series: Sequence[Series], annotation_paths: set[Path], roots: InputRoots
) -> list[Series]:
    """Remove the masks that were scanned as series because they are stored in the image directory."""
    path_by_series = {candidate: candidate.first_image_info.reference.full_path for candidate in series}
    possible_masks = {
        candidate: file
        for candidate, file in path_by_series.items()
        if candidate.source_format is not SourceFormat.DICOM and file in annotation_paths
    }
    mask_series = {
        candidate
        for candidate, file in possible_masks.items()
        if any(map(is_mask_name, roots.get_relative_path(file).parts))
    }
    # No name marks a mask, so rely on the mask paths.
    if not mask_series and len(possible_masks) < len(series):
        mask_series = set(possible_masks)
    return [candidate for candidate in series if candidate not in mask_series]


def _name_binary_masks(pairs: list[AnnotationPair], roots: InputRoots) -> tuple[AnnotationPair, ...]:
    """Name the binary masks if the other files show that the cohort has several structures."""
    names = {structure.name for pair in pairs for structure in pair.structures}
    unnamed_pairs = [pair for pair in pairs if not pair.structures[0].name]
    directories: dict[Series, set[Path]] = {}
    for pair in unnamed_pairs:
        directories.setdefault(pair.series, set()).add(pair.file.parent)
    if "label 1" in names:  # These are label maps that contain only label 1.
        new_names = dict.fromkeys(unnamed_pairs, "label 1")
    elif any(len(series_directories) > 1 for series_directories in directories.values()):
        new_names = {pair: _get_top_directory_name(pair.file, roots) for pair in unnamed_pairs}
    else:
        return tuple(pairs)
    return tuple(
        replace(pair, structures=(replace(pair.structures[0], name=new_names[pair]), *pair.structures[1:]))
        if pair in new_names
        else pair
        for pair in pairs
    )


def _get_top_directory_name(file: Path, roots: InputRoots) -> str:
    parts = roots.get_relative_path(file).parts
    return parts[0] if len(parts) > 1 else file.parent.name
