"""Selection of the series that an annotation file belongs to, by the evidence that is available."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.directory_matching import DirectoryTrees, list_directory_names
from wormtrail.core.io.annotations.name_matching import SeriesMatch, SeriesNameIndex
from wormtrail.core.io.annotations.name_tokens import extract_specific_tokens, is_mask_name
from wormtrail.core.io.files import InputRoots, strip_extension
from wormtrail.core.model.series import Series, SourceFormat

NO_MATCH_MESSAGE = "No image has a matching file name."


class SeriesMatcher:
    """Matches the annotation `files`, which were found under `roots`, to `series`."""

    def __init__(self, series: Sequence[Series], files: Collection[Path], roots: InputRoots) -> None:
        self._series, self._roots = series, roots
        self._name_index = SeriesNameIndex(series)
        self._trees = DirectoryTrees(files, map(_get_first_path, series))
        self._files_by_directory: dict[Path, list[Path]] = defaultdict(list)
        for file in files:
            self._files_by_directory[file.parent].append(file)
        self._file_count = len(files)
        self._has_case_names: dict[tuple[Path, str], bool] = {}

    def find_by_name(self, file: Path) -> SeriesMatch | None:
        """Return the match for the name of `file`. Raise if it is ambiguous, or if directories conflict."""
        match = self._name_index.find_match(file)
        # A series id is unique, so its directory is irrelevant.
        if match and match.series.id not in file.name:
            self._check_directories(file, match)
        return match

    def find_by_image_path(self, file: Path, image_path: str) -> SeriesMatch | None:
        """Return the match for `image_path`, which `file` states relative to its own directory."""
        parts = [
            part for part in image_path.replace("\\", "/").split("/") if part.strip(".") and ":" not in part
        ]
        match = self.find_by_name(file.parent.joinpath(*parts)) if parts else None
        return None if match and match.structure_name else match

    def find_match(self, file: Path, *, has_grid: bool = False) -> SeriesMatch | None:
        """Return the match for `file` by name, by directory, or as the only candidate series.

        `has_grid` is True if `file` defines a voxel grid, which can confirm a match that no name supports.
        """
        if match := self.find_by_name(file):
            return match
        if len(self._series) == self._file_count == 1 and file in self._roots:
            return SeriesMatch(self._series[0])
        if _get_specific_name(file) and self._names_another_case(file):
            return None
        match = self._find_by_directory_name(file)
        if match is None and (series := self._find_only_candidate(file)):
            is_confirmed = self._is_meant_for(file, series)
            if is_confirmed or has_grid:
                match = SeriesMatch(series, requires_same_grid=not is_confirmed)
        if match is None:
            return None
        self._check_directories(file, match)
        return replace(match, structure_name=self._derive_structure_name(file, match.series))

    def find_by_uids(self, file: Path, uids: Iterable[str]) -> list[Series]:
        """Return the series that contain any of `uids`, those sharing most directories with `file` first."""
        candidates = dict.fromkeys(
            series for uid in sorted(uids) for series in self._series_by_uid.get(uid, ())
        )
        directories = set(file.parents)
        return sorted(
            candidates, key=lambda series: -len(directories.intersection(_get_first_path(series).parents))
        )

    def find_by_frame_of_reference(self, uid: str) -> list[Series]:
        return self._series_by_frame_of_reference.get(uid, []) if uid else []

    @cached_property
    def _series_by_uid(self) -> dict[str, list[Series]]:
        series_by_uid = defaultdict(list)
        for series in self._series:
            for uid in {image_info.reference.uid for _, image_info in series.iter_image_infos()}:
                series_by_uid[uid].append(series)
        return series_by_uid

    @cached_property
    def _series_by_frame_of_reference(self) -> dict[str, list[Series]]:
        series_by_uid = defaultdict(list)
        for series in self._series:
            series_by_uid[series.metadata.frame_of_reference].append(series)
        return series_by_uid

    @cached_property
    def _series_by_directory_name(self) -> dict[str, list[Series]]:
        series_by_name = defaultdict(list)
        for series in self._series:
            names = list_directory_names(_get_first_path(series).parent)
            # The innermost directory of a DICOM series may name the series rather than the case.
            for name in set(names[-2 if series.source_format is SourceFormat.DICOM else -1 :]):
                series_by_name[name].append(series)
        return series_by_name

    def _get_root(self, file: Path) -> Path | None:
        return next((directory for directory in file.parents if directory in self._roots), None)

    def _check_directories(self, file: Path, match: SeriesMatch) -> None:
        if conflict := self._trees.find_conflict(file, self._get_root(file), match.image_path.parent):
            raise WormtrailError(
                t'The file is in the directory "{conflict[0]:path}", but the only image that it could belong '
                t'to is in "{conflict[1]:path}", which seems to be another case.'
            )

    def _names_another_case(self, file: Path) -> bool:
        """Return whether `file`, which matches no image, seems named after a case rather than a structure."""
        key = file.parent, file.suffix
        if key not in self._has_case_names:
            siblings = (path for path in self._files_by_directory[file.parent] if path.suffix == file.suffix)
            self._has_case_names[key] = any(map(self._is_named_after_image, siblings))
        return self._has_case_names[key] or self._name_index.resembles_image_name(file)

    def _is_named_after_image(self, file: Path) -> bool:
        try:
            return bool(_get_specific_name(file) and self._name_index.find_match(file))
        except WormtrailError:  # The name matches several images.
            return True

    def _find_by_directory_name(self, file: Path) -> SeriesMatch | None:
        last_directory = self._get_root(file) or file.parent
        for directory in file.parents:
            match = self._name_index.find_directory_match(directory)
            if match or directory == last_directory:
                return match
        return None

    def _find_only_candidate(self, file: Path) -> Series | None:
        """Return the cohort's only series, or else the only one with the same directory name as `file`."""
        candidates = self._series if len(self._series) == 1 else self._find_in_same_directory(file)
        return candidates[0] if len(candidates) == 1 else None

    def _find_in_same_directory(self, file: Path) -> Sequence[Series]:
        names = list_directory_names(file.parent)
        return self._series_by_directory_name.get(names[-1], ()) if names else ()

    def _is_meant_for(self, file: Path, series: Series) -> bool:
        """Return whether the name and the location of `file` suffice to pair it with its only candidate."""
        if file in self._roots:
            return True
        shares_directory = list(self._find_in_same_directory(file)) == [series]
        if not (name := _get_specific_name(file)):
            return shares_directory
        return (shares_directory or file.parent in self._roots) and _is_anatomical_name(name)

    def _derive_structure_name(self, file: Path, series: Series) -> str:
        """Return the structure name that the name of `file` gives, or "" if it gives none."""
        name = _get_specific_name(file)
        if not name or series.source_format is not SourceFormat.DICOM:
            return name
        # The only mask of a DICOM series may be named after the patient.
        has_siblings = any(
            path != file and path.suffix == file.suffix for path in self._files_by_directory[file.parent]
        )
        return name if has_siblings or _is_anatomical_name(name) else ""


def _get_specific_name(file: Path) -> str:
    """Return the stem of `file`, without tokens such as "mask"."""
    stem = strip_extension(file.name)
    tokens = extract_specific_tokens(stem)
    return " ".join(tokens) if is_mask_name(stem) or not tokens else stem


def _is_anatomical_name(name: str) -> bool:
    from wormtrail.core.io.dicom.terminology import is_standard_name  # Deferred: pydicom is slow to import.

    return is_standard_name(name)


def _get_first_path(series: Series) -> Path:
    return series.first_image_info.reference.full_path
