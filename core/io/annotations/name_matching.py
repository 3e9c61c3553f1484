"""Matching of annotation files to images by file name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.directory_matching import (
    list_directory_names,
    mask_numbers,
    normalize_case_name,
)
from wormtrail.core.io.annotations.export_names import EXPORT_NAME_PATTERN, compute_pixel_checksum
from wormtrail.core.io.annotations.name_tokens import extract_specific_tokens
from wormtrail.core.io.files import strip_extension
from wormtrail.core.io.tables.cases import sanitize_file_name
from wormtrail.core.model.series import ImageIndex, Series, SourceFormat

IMAGE_SUFFIX_PATTERN = re.compile(r"(?:_slice(\d+))?(?:_phase(\d+))?$")
"""Matches the suffix of a file that holds one slice or one phase of a series."""


@dataclass(frozen=True)
class SeriesMatch:
    """The series, and optionally the image, that an annotation file refers to."""

    series: Series
    index: ImageIndex | None = None
    """The image that the name refers to, or None for the whole series or a whole phase."""
    phase: int | None = None
    """The phase that the name refers to."""
    structure_name: str = ""
    """The name for an unnamed structure, such as "left" from 007_left.png."""
    requires_same_grid: bool = False
    """Whether no name supports the match, so that the mask's voxel grid must."""

    @property
    def image_path(self) -> Path:
        image_info = self.series.get_image_info(*self.index) if self.index else self.series.first_image_info
        return image_info.reference.full_path

    def get_image_index(self) -> ImageIndex:
        """Return the image for a 2D annotation. Raise `WormtrailError` if the series has several."""
        if self.index is None and self.series.slice_count * self.series.phase_count > 1:
            raise WormtrailError("The file name does not identify a slice or phase of the series.")
        return self.index or (0, 0)


class _MatchCandidates:
    """Images with the same name. A cohort may have thousands, one in each patient's directory."""

    def __init__(self) -> None:
        self._directory_by_match: dict[SeriesMatch, Path] = {}

    def add_candidate(self, match: SeriesMatch, directory: Path) -> None:
        self._directory_by_match.setdefault(match, directory)

    @cached_property
    def _matches_by_directory_name(self) -> dict[str, list[SeriesMatch]]:
        """The candidates by each directory name that distinguishes them."""
        matches_by_name: dict[str, list[SeriesMatch]] = {}
        for match, directory in self._directory_by_match.items():
            for name in set(list_directory_names(directory)):
                matches_by_name.setdefault(name, []).append(match)
        candidate_count = len(self._directory_by_match)
        return {name: matches for name, matches in matches_by_name.items() if len(matches) < candidate_count}

    def select_match(self, file: Path) -> SeriesMatch:
        """Return the candidate that shares the most directory names with `file`.

        Raise `WormtrailError` on a tie, or if the two paths diverge below the last shared name.
        """
        if len(self._directory_by_match) == 1:
            return next(iter(self._directory_by_match))
        file_names = list_directory_names(file.parent)
        groups = list(filter(None, map(self._matches_by_directory_name.get, file_names)))
        # The rarest name, such as the patient's, limits the search more than that of a site.
        min_size = min(map(len, groups), default=0)
        candidates = [match for group in groups if len(group) == min_size for match in group]
        shared_counts = {
            match: len({*list_directory_names(self._directory_by_match[match])}.intersection(file_names))
            for match in candidates or self._directory_by_match
        }
        max_shared_count = max(shared_counts.values())
        matches = [match for match, count in shared_counts.items() if count == max_shared_count]
        # Names that differ only in their zeros or generic tokens, such as p1 and p01, tie when normalized.
        literal_counts = {
            match: len({*self._directory_by_match[match].parts} & {*file.parent.parts})
            + (self._directory_by_match[match] == file.parent)
            for match in matches
        }
        first, *others = sorted(matches, key=lambda match: -literal_counts[match])
        if others and literal_counts[others[0]] == literal_counts[first]:
            raise WormtrailError(t"The file name matches both {first.image_path} and {others[0].image_path}.")
        if self._has_divergent_path(file_names, list_directory_names(self._directory_by_match[first])):
            raise WormtrailError(
                t"Several images have this name. "
                t"The nearest, {first.image_path}, is in another case's directory."
            )
        return first

    def _has_divergent_path(self, file_names: Sequence[str], image_names: Sequence[str]) -> bool:
        """Return whether both paths continue with different directory names after the last shared name."""
        distinctive_names = [name for name in image_names if name in self._matches_by_directory_name]
        shared_names = [name for name in distinctive_names if name in file_names]
        if not shared_names or distinctive_names[-1] in file_names:
            return False
        return not set(file_names[file_names.index(shared_names[-1]) :]) <= set(image_names)


class SeriesNameIndex:
    """An index from file names to series and images."""

    def __init__(self, series: Sequence[Series]) -> None:
        self._series = series
        self._by_name: dict[str, _MatchCandidates] = defaultdict(_MatchCandidates)
        self._by_tokens: dict[tuple[str, ...], _MatchCandidates] = defaultdict(_MatchCandidates)
        self._by_id: dict[str, _MatchCandidates] = defaultdict(_MatchCandidates)
        for single_series in series:
            self._by_id[single_series.id].add_candidate(
                SeriesMatch(single_series), single_series.first_image_info.reference.full_path.parent
            )
            for name, directory, index in _iter_series_names(single_series):
                match = SeriesMatch(single_series, index, index and index[1])
                tokens = extract_specific_tokens(name)
                self._by_name[name].add_candidate(match, directory)
                self._by_tokens[tokens].add_candidate(match, directory)
                if tokens[1:] and tokens[-1] == "0000":  # nnU-Net's suffix for the first channel.
                    self._by_tokens[tokens[:-1]].add_candidate(match, directory)

    def find_match(self, file: Path) -> SeriesMatch | None:
        """Return the image or series that the name of `file` refers to, or None.

        Try the exact stem, then the stem without a slice or phase suffix, then a final series id or the
        pixel checksum before it, then the longest token prefix, ignoring generic tokens such as "mask". Raise
        `WormtrailError` if the match is ambiguous.
        """
        return self._match_stem(strip_extension(file.name), file)

    def find_directory_match(self, directory: Path) -> SeriesMatch | None:
        """Return the image or series that `directory` is named after, or None."""
        tokens = extract_specific_tokens(directory.name)
        candidates = self._by_tokens.get(tokens) if tokens else None
        return candidates.select_match(directory) if candidates else None

    def resembles_image_name(self, file: Path) -> bool:
        """Return whether the name of `file` begins like an image's with another number."""
        tokens = mask_numbers(normalize_case_name(strip_extension(file.name))).split()
        return any(" ".join(tokens[:length]) in self._numbered_names for length in range(1, len(tokens) + 1))

    @cached_property
    def _numbered_names(self) -> set[str]:
        names = (mask_numbers(" ".join(tokens)) for tokens in self._by_tokens)
        return {name for name in names if "#" in name}

    @cached_property
    def _by_checksum(self) -> dict[str, _MatchCandidates]:
        candidates: dict[str, _MatchCandidates] = defaultdict(_MatchCandidates)
        for series in self._series:
            candidates[compute_pixel_checksum(series)].add_candidate(
                SeriesMatch(series), series.first_image_info.reference.full_path.parent
            )
        return candidates

    def _match_stem(self, stem: str, file: Path) -> SeriesMatch | None:
        if candidates := self._by_name.get(stem):
            return candidates.select_match(file)
        suffix = IMAGE_SUFFIX_PATTERN.search(stem)
        if suffix and suffix[0] and (match := self._match_stem(stem[: suffix.start()] or "_", file)):
            return _apply_image_suffix(
                match, *(None if text is None else int(text) for text in suffix.groups())
            )
        tokens = extract_specific_tokens(stem)
        if tokens and (candidates := self._by_id.get(tokens[-1])):
            return candidates.select_match(file)
        if export_name := EXPORT_NAME_PATTERN.fullmatch(" ".join(tokens)):
            # The case number is an index within a project, and unrelated to an image named "case001".
            candidates = self._by_checksum.get(export_name["checksum"]) if export_name["checksum"] else None
            return candidates.select_match(file) if candidates else None
        for prefix_length in range(len(tokens), min(len(tokens), 1) - 1, -1):
            name_suffix = " ".join(tokens[prefix_length:])
            # A number after the image's name more likely denotes a different image that is missing.
            if not name_suffix[:1].isdigit() and (candidates := self._by_tokens.get(tokens[:prefix_length])):
                return replace(candidates.select_match(file), structure_name=name_suffix)
        return None


def _apply_image_suffix(match: SeriesMatch, slice_index: int | None, phase: int | None) -> SeriesMatch:
    series = match.series
    if slice_index is None and series.slice_count > 1:
        if phase is not None and phase >= series.phase_count:
            raise WormtrailError(t"There is no phase {phase}: this series has 0 to {series.phase_count - 1}.")
        return replace(match, index=None, phase=phase)
    if phase is None and series.phase_count > 1:
        raise WormtrailError(
            t"The file name has a slice but no phase, and the series has {series.phase_count} phases."
        )
    index = slice_index or 0, phase or 0
    series.get_image_info(*index)  # Raises if the index is invalid.
    return replace(match, index=index, phase=index[1])


def _iter_series_names(series: Series) -> Iterator[tuple[str, Path, ImageIndex | None]]:
    """Yield (name, directory, image index) for every name by which a file may refer to `series`."""
    first_path = series.first_image_info.reference.full_path
    if series.source_format is not SourceFormat.DICOM:
        stem = strip_extension(first_path.name)
        yield stem, first_path.parent, None
        # The names that `create_cohort_cases` generates, to be valid and to disambiguate duplicates.
        case_name = sanitize_file_name(stem)
        extension = first_path.name.removeprefix(stem).replace(".", "_")
        for name in (case_name, f"{case_name}{extension}", f"{case_name}_{series.id}", f"{stem}{extension}"):
            yield name, first_path.parent, None
        return
    yield series.id, first_path.parent, None
    index_by_file = {image_info.reference.full_path: index for index, image_info in series.iter_image_infos()}
    if len(index_by_file) == 1:
        yield strip_extension(first_path.name), first_path.parent, None
        return
    yield first_path.parent.name, first_path.parent.parent, None
    yield from ((strip_extension(file.name), file.parent, index) for file, index in index_by_file.items())
