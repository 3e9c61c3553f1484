"""The cases of a project: adding, loading and relinking them, and detecting changed files."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache
from itertools import chain, count, takewhile
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.image import Image, ImageIdentity, Spacing
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import ImageReference, Series, SeriesMetadata, SourceFormat
from wormtrail.core.project.case_records import (
    copy_identifiers,
    create_case,
    format_image_index,
    get_series_layout,
    has_same_geometry,
    has_same_stack,
    hash_patient_id,
    map_grid_paths,
    refresh_case,
    relocate_series,
)
from wormtrail.core.project.record_store import RecordStore, mark_for_review
from wormtrail.core.project.records import Case, Place


class StudyMissingError(WormtrailError):
    """A study's files are missing. `CaseRepository.relink` resolves it."""


class StudyChangedError(WormtrailError):
    """A study's files have changed. `CaseRepository.relink` or `accept_changed_images` resolves it."""


class CaseRepository:
    """The cases of a project, by ID."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._table = store.cases
        self._loaders: dict[str, Callable[[ImageReference], Image]] = {}
        self._identified_metadata: dict[str, SeriesMetadata] = {}
        self._series_cache: dict[str, tuple[Case, Series]] = {}
        self._image_identities = store.image_identities
        self._loaded_identities: dict[ImageReference, ImageIdentity] = {}
        """The cached identities of the last loaded slices, so that labeling does not decode them again."""

    def copy_for_store(self, working_copy: RecordStore) -> CaseRepository:
        """Return a repository for `working_copy` that shares the series cache of `self`.

        Loaded images are still verified against the identities in the original store.
        """
        repository = copy(self)
        repository._store, repository._table = working_copy, working_copy.cases
        return repository

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._table.records

    def __len__(self) -> int:
        return len(self._table.records)

    def __getitem__(self, case_id: str) -> Case:
        if case_id not in self:
            raise WormtrailError(t"The study with ID {case_id:case} is no longer in the project.")
        return self._table.records[case_id]

    def list_all(self) -> list[Case]:
        """Return all cases in the order in which they were added."""
        return sorted(self._table.records.values(), key=lambda case: case.order)

    def add(self, series_to_add: Iterable[Series], *, undoable: bool = True) -> list[str]:
        """Add a case for each series, and return the IDs. A duplicate gets the ID of the existing case."""
        ids_by_first_path: dict[Path, list[str]] = defaultdict(list)
        for record in self._table.records.values():
            ids_by_first_path[record.directory / record.references[0].full_path].append(record.id)
        orders = count(max((record.order for record in self._table.records.values()), default=0) + 1)
        case_ids = []
        with self._store.begin_step("Add studies", undoable=undoable):
            for series in series_to_add:
                candidate_ids = ids_by_first_path[series.first_image_info.reference.full_path.absolute()]
                matching_ids = (
                    candidate_id
                    for candidate_id in candidate_ids
                    if get_series_layout(self.get_stored_series(candidate_id)) == get_series_layout(series)
                )
                case_id = next(matching_ids, None) or self._find_relocated_case(series)
                if case_id is None:
                    case_id = next(
                        candidate_id
                        for candidate_id in _iter_candidate_ids(series)
                        if candidate_id not in self
                    )
                    self._table.put(case_id, create_case(series, case_id, next(orders)))
                    self._loaders[case_id] = series.load_image
                    candidate_ids.append(case_id)
                if series.metadata != copy_identifiers(series.metadata, SeriesMetadata()):
                    self._identified_metadata[case_id] = series.metadata
                case_ids.append(case_id)
        return case_ids

    def remove(self, case_id: str) -> None:
        """Remove a case with its outlines, examples and attributes. Its image files are not deleted."""
        store = self._store
        self._loaded_identities.clear()
        with store.begin_step("Remove study"):
            store.examples.delete_where(lambda key: key.place.case == case_id)
            store.outlines.delete_where(lambda key: key.place.case == case_id)
            store.volumes.delete_where(lambda key: key.case_id == case_id)
            store.image_identities.delete_where(lambda place: place.case == case_id)
            store.attributes.delete_where(lambda key: key.case_id == case_id)
            self._table.put(case_id, None)

    def get_stored_series(self, case_id: str) -> Series:
        """Return the series with the user's calibration and without patient identifiers. Reads no file.

        Loading its images is thread-safe, and can raise `StudyMissingError` or `StudyChangedError`.
        """
        record = self[case_id]
        if case_id not in self._series_cache or self._series_cache[case_id][0] is not record:
            self._series_cache[case_id] = record, self._build_series(record)
        return self._series_cache[case_id][1]

    def list_stored_series(self) -> list[Series]:
        """Return the series of all cases. Slow for thousands of cases, but safe in a worker thread."""
        return [self.get_stored_series(case.id) for case in self.list_all()]

    def load_identified_series(self, case_id: str) -> Series:
        """Return `get_stored_series(case_id)` with the patient identifiers, if a file is accessible."""
        series = self.get_stored_series(case_id)
        if (
            case_id not in self._identified_metadata
            and series.source_format is SourceFormat.DICOM
            and not self.is_missing(case_id)
        ):
            first_reference = series.first_image_info.reference
            self._identified_metadata[case_id] = (
                _find_series_containing({first_reference.path}, first_reference) or series
            ).metadata
        return replace(
            series,
            metadata=copy_identifiers(
                series.metadata, self._identified_metadata.get(case_id, series.metadata)
            ),
        )

    def load_image(self, place: Place) -> Image:
        return self.get_stored_series(place.case).image(*place.image_index)

    def describe_place(self, place: Place) -> str:
        """Return the display name of the image at `place`: its case name, slice and phase."""
        case = self[place.case]
        return case.name + format_image_index(case.grid, place.image_index)

    def set_calibration(self, case_id: str, spacing: Spacing | None) -> None:
        """Override the spacing of all images of the case. None restores the spacing from the header."""
        with self._store.begin_step("Calibrate"):
            self._table.put(case_id, replace(self[case_id], calibration=spacing))

    def set_patient(self, case_id: str, patient: str) -> None:
        """Assign a case whose files identify no patient to `patient`, for grouping in cross-validation."""
        with self._store.begin_step("Set patient"):
            self._table.put(case_id, replace(self[case_id], patient=hash_patient_id(patient)))

    def record_image_identity(self, place: Place, identity: ImageIdentity | None = None) -> None:
        """Record the identity of the image at `place`. Must be called within a step.

        Passing `identity` avoids loading the image. Raises `StudyChangedError` if it differs from the
        recorded one.
        """
        series = self.get_stored_series(place.case)
        reference = series.get_image_info(*place.image_index).reference
        if place not in self._store.image_identities.records:
            identity = (
                identity or self._loaded_identities.get(reference) or series.load_image(reference).identity
            )
            self._store.image_identities.put(place, identity)
        elif identity and identity != self._store.image_identities.records[place]:
            raise _create_changed_error(reference)

    def is_missing(self, case_id: str) -> bool:
        """Return whether the first or last file of the case is inaccessible."""
        record = self[case_id]
        references = record.references
        return not all(_is_accessible(record.directory / references[end].path) for end in (0, -1))

    def relink(self, candidate_series: Iterable[Series], case_ids: Iterable[str] | None = None) -> list[str]:
        """Link each of `case_ids` to its match in `candidate_series`, and return the relinked IDs.

        `case_ids` defaults to the cases with missing files.
        """
        target_ids = (
            [case_id for case_id in self._table.records if self.is_missing(case_id)]
            if case_ids is None
            else list(case_ids)
        )
        candidates, relinked_ids = list(candidate_series), []
        identity_cache: dict[ImageReference, ImageIdentity | None] = {}
        with self._store.begin_step("Relink studies"):
            for case_id in target_ids:
                record = self[case_id]
                file_name = record.references[0].full_path.name
                candidates.sort(
                    key=lambda series: series.first_image_info.reference.full_path.name != file_name
                )
                if match := next(
                    (
                        series
                        for series in chain(candidates, self._iter_relocations(record, candidates))
                        if self._matches_case(series, record, identity_cache)
                    ),
                    None,
                ):
                    self._table.put(case_id, refresh_case(record, match))
                    self._loaders[case_id] = match.load_image
                    relinked_ids.append(case_id)
        return relinked_ids

    def _iter_relocations(self, case: Case, candidates: list[Series]) -> Iterator[Series]:
        """Yield `case` in its stored grouping, if `candidates` contain all of its images."""
        uncalibrated_series = self._build_series(replace(case, calibration=None))
        if series := relocate_series(uncalibrated_series, candidates):
            yield series

    def accept_changed_images(self, case_id: str) -> None:
        """Update the case from its changed files.

        Outlines on changed pixels are marked for review, and their examples are removed.
        """
        store, series = self._store, self.get_stored_series(case_id)
        rescanned_series = _find_series_containing(
            {image_info.reference.path for _, image_info in series.iter_image_infos()},
            series.first_image_info.reference,
        )
        if rescanned_series is None or (rescanned_series.slice_count, rescanned_series.phase_count) != (
            series.slice_count,
            series.phase_count,
        ):
            raise WormtrailError(
                t"The study no longer has {series.slice_count} slices and {series.phase_count} phases. "
                t"Remove it and add it again."
            )
        self._loaded_identities.clear()
        with store.begin_step("Use the changed images"):
            self._table.put(case_id, refresh_case(self[case_id], rescanned_series))
            for place, old_identity in list(store.image_identities.get_group(case_id).items()):
                identity = rescanned_series.load_image(
                    rescanned_series.get_image_info(*place.image_index).reference
                ).identity
                if identity == old_identity:
                    continue
                store.image_identities.put(place, identity)
                self._invalidate_image(place)

    def _invalidate_image(self, place: Place) -> None:
        """Mark the outlines at `place` and the label volumes of its phase for review, and drop examples."""
        store, reason = self._store, "The image has changed since it was outlined."
        for key, outline in list(store.outlines.records.items()):
            if key.place == place and outline.status is not ReviewStatus.REJECTED:
                store.outlines.put(key, replace(outline, status=ReviewStatus.NEEDS_REVIEW, reason=reason))
        volume_keys = {
            key
            for key in store.volumes.records
            if (key.case_id, key.phase_index) == (place.case, place.phase)
        }
        for volume_key in volume_keys:
            store.volumes.put(volume_key, mark_for_review(store.volumes.records[volume_key], reason))
        store.examples.delete_where(
            lambda key: key.place == place or key.outline_key.volume_key in volume_keys
        )

    def _find_relocated_case(self, series: Series) -> str | None:
        """Return the ID of the case that `series` is a moved or copied version of, relinking if moved."""
        for case_id in takewhile(self.__contains__, _iter_candidate_ids(series)):
            if (
                self.relink([series], [case_id])
                if self.is_missing(case_id)
                else self._is_copy(series, case_id)
            ):
                return case_id
        return None

    def _is_copy(self, series: Series, case_id: str) -> bool:
        """Return whether `series` is a copy of the case's series.

        Archives contain duplicate UIDs, so this also compares the pixels of the middle image and of an
        outlined one.
        """
        stored_series = self.get_stored_series(case_id)
        if series.source_format is not SourceFormat.DICOM or not self._matches_case(
            series, self[case_id], {}
        ):
            return False
        image_infos = list(stored_series.iter_image_infos())
        index, image_info = image_infos[len(image_infos) // 2]
        with suppress(WormtrailError):
            image = series.image(*index)
            return (
                has_same_geometry(image, image_info)
                and image.identity == stored_series.image(*index).identity
            )
        return False

    def _build_series(self, case: Case) -> Series:
        grid = map_grid_paths(case.grid, lambda path: case.directory / path)
        image_infos = {
            image_info.reference: (Place(case.id, slice_index, phase), image_info)
            for slice_index, row in enumerate(grid)
            for phase, image_info in enumerate(row)
            if image_info
        }

        is_volume_file = case.source_format is not SourceFormat.DICOM and len(image_infos) > 1

        @lru_cache(maxsize=1)
        def is_stack_unchanged(_file_version: Hashable) -> bool:
            """Rescan a volume file, because its slice spacing and count are not per-image attributes."""
            reference = next(iter(image_infos))
            rescanned_series = _find_series_containing({reference.path}, reference)
            return rescanned_series is None or has_same_stack(rescanned_series, case)

        def load_verified_image(reference: ImageReference) -> Image:
            image, (place, image_info) = self._load_case_image(case, reference), image_infos[reference]
            expected_identity = self._image_identities.records.get(place)
            has_expected_geometry = image.shape == (case.row_count, case.column_count) and has_same_geometry(
                image, image_info
            )
            if not has_expected_geometry or (expected_identity and expected_identity != image.identity):
                raise _create_changed_error(reference)
            if is_volume_file and not is_stack_unchanged(_read_file_version(reference.path)):
                raise _create_changed_error(reference)
            if len(grid) > 1:
                self._loaded_identities[reference] = image.identity
            return image

        geometry = (case.source_format, case.row_count, case.column_count, grid)
        series = Series(
            case.id, *geometry, load_verified_image, case.metadata, case.slice_positions, case.notes
        )
        return series.replace_spacing(case.calibration) if case.calibration else series

    def _load_case_image(self, case: Case, reference: ImageReference) -> Image:
        try:
            return self._loaders.get(case.id, _load_from_disk)(reference)
        except WormtrailError as error:
            if _is_accessible(reference.path):
                raise
            raise StudyMissingError(t"{reference.path} is missing. Relink the study to continue.") from error

    def _matches_case(
        self, series: Series, case: Case, identity_cache: dict[ImageReference, ImageIdentity | None]
    ) -> bool:
        stored_series = self.get_stored_series(case.id)
        if series.shape != stored_series.shape or get_series_layout(series) != get_series_layout(
            stored_series
        ):
            return False
        stored_identities = self._store.image_identities.get_group(case.id)
        if not stored_identities:
            first_reference, stored_reference = (
                series.first_image_info.reference,
                stored_series.first_image_info.reference,
            )
            return (
                bool(first_reference.uid) or first_reference.full_path.name == stored_reference.full_path.name
            )
        # One image identifies the series. The others are verified when they are loaded.
        place, identity = next(iter(stored_identities.items()))
        reference = series.get_image_info(*place.image_index).reference
        if reference not in identity_cache:
            identity_cache[reference] = None
            with suppress(WormtrailError):
                identity_cache[reference] = series.load_image(reference).identity
        return identity_cache[reference] == identity


def _iter_candidate_ids(series: Series) -> Iterator[str]:
    return (series.id if number == 1 else f"{series.id}-{number}" for number in count(1))


def _is_accessible(path: Path) -> bool:
    with suppress(OSError):
        return path.exists()
    return False


def _read_file_version(path: Path) -> Hashable:
    from wormtrail.core.io.files import get_file_version

    with suppress(OSError):
        return get_file_version(ImageReference(path))
    return None


def _create_changed_error(reference: ImageReference) -> StudyChangedError:
    return StudyChangedError(
        t"{reference.full_path} has changed since the project last read it. Outlines may not match."
    )


def _load_from_disk(reference: ImageReference) -> Image:
    from wormtrail.core.io.images.loading import load_image

    return load_image(reference)


def _find_series_containing(paths: set[Path], reference: ImageReference) -> Series | None:
    """Scan `paths` and return the series that contains `reference`, or None."""
    from wormtrail.core.io.scan import scan

    with suppress(WormtrailError):
        for series in scan(sorted(paths)).series:
            if any(
                (image_info.reference.full_path, image_info.reference.frame)
                == (reference.full_path, reference.frame)
                for _, image_info in series.iter_image_infos()
            ):
                return series
    return None
