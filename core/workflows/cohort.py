"""Loading a cohort's images and outlines from files."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.collector import UNKNOWN_INDEX_BASE_MESSAGE
from wormtrail.core.io.annotations.export import check_sources_not_overwritten
from wormtrail.core.io.annotations.name_tokens import is_mask_name
from wormtrail.core.io.annotations.pairing import PairingResult, pair_outlines
from wormtrail.core.io.files import InputRoots, UnreadableFile, is_nifti_name, strip_extension
from wormtrail.core.io.identifiers import compute_stable_id
from wormtrail.core.io.scan import scan
from wormtrail.core.io.tables.cases import CohortCase, apply_cases_table, create_cohort_cases
from wormtrail.core.messages import Message
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.progress import ProgressCallback

type MessageCallback = Callable[[Message], None]
"""Receives an error or a warning after which the workflow continues."""

DEFAULT_STRUCTURE_NAME = "structure"
UNREADABLE_OUTLINES_NOTE = "An outline file of this case could not be read in full."
UNREADABLE_IMAGE_NOTE = "The image file cannot be read."
_RASTER_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif"}
_VOXEL_GRID_SUFFIXES = {".nrrd", ".nhdr", ".mha", ".mhd"}


@dataclass(frozen=True)
class Cohort:
    cases: list[CohortCase]
    unreadable_files: tuple[UnreadableFile, ...]

    @property
    def series(self) -> list[Series]:
        return [case.series for case in self.cases]

    def check_outputs(self, output_paths: Sequence[Path]) -> None:
        """Raise `WormtrailError` if one of `output_paths` is an image file of this cohort."""
        check_sources_not_overwritten(output_paths, self.series)


@dataclass(frozen=True)
class CohortSource:
    """The paths of a cohort's images, and the options for reading its files."""

    image_paths: Sequence[Path]
    """Files, directories, zip archives or DICOMDIRs."""
    cases_table: Path | None = None
    """A CSV or XLSX file with the columns case, patient and spacing_mm."""
    point_index_base: int | None = None
    """The index of the first pixel in point lists, 0 or 1. None is an error only if there is a point list."""

    def load_cohort(
        self,
        progress: ProgressCallback,
        on_error: MessageCallback,
        *,
        ignored_paths: Collection[Path] = (),
        allow_empty: bool = False,
    ) -> Cohort:
        """Scan `image_paths`, skipping the series whose first file is in `ignored_paths`.

        Unless `allow_empty` is true, raises `WormtrailError` if there is neither a series nor an unreadable
        file.
        """
        check_paths_exist(self.image_paths)
        scan_result = scan(self.image_paths, progress)
        report_unreadable_files(scan_result.unreadable_files, on_error)
        all_series = [
            series
            for series in scan_result.series
            if series.first_image_info.reference.path not in ignored_paths
        ]
        if not (all_series or scan_result.unreadable_files or allow_empty):
            raise WormtrailError(t"There are no images in {', '.join(map(str, self.image_paths)):path}.")
        cases = create_cohort_cases(all_series, self.image_paths)
        if self.cases_table:
            cases = apply_cases_table(cases, self.cases_table, on_error)
        return Cohort(cases, scan_result.unreadable_files)

    def list_unreadable_cases(self, cohort: Cohort, *pairings: PairingResult) -> list[str]:
        """Return the case name of each unreadable file of `cohort`, except the masks of `pairings`."""
        roots = InputRoots(self.image_paths)
        annotation_paths = {file.path for pairing in pairings for file in pairing.unreadable_files}
        return [
            name_unreadable_case(file, roots)
            for file in cohort.unreadable_files
            if not (
                file.path in annotation_paths
                and any(map(is_mask_name, roots.get_relative_path(file.path).parts))
            )
        ]

    def load_outlines(
        self, cohort: Cohort, outline_paths: Sequence[Path], progress: ProgressCallback
    ) -> PairingResult:
        """Read the outlines under `outline_paths`, and pair each file with its series of `cohort`."""
        check_paths_exist(outline_paths)
        one_based = None if self.point_index_base is None else self.point_index_base == 1
        pairing = pair_outlines(cohort.series, outline_paths, one_based=one_based, progress=progress)
        for file in pairing.unreadable_files:
            if file.reason == UNKNOWN_INDEX_BASE_MESSAGE:
                raise WormtrailError(
                    t"{file.path} is a point list. Specify its first pixel index with --points-from 0 or 1."
                )
        return pairing


def name_unreadable_case(file: UnreadableFile, roots: InputRoots) -> str:
    """Return the case name in tables for `file`, which was found under `roots`."""
    relative_path = roots.get_relative_path(file.path).as_posix()
    # Any other file may be DICOM, whose path can contain a patient's name. It therefore gets a hashed id.
    is_named_by_path = (
        is_nifti_name(relative_path) or file.path.suffix.lower() in _RASTER_SUFFIXES | _VOXEL_GRID_SUFFIXES
    )
    return strip_extension(relative_path) if is_named_by_path else compute_stable_id(relative_path)


def append_note(structure: Outlined, note: str) -> Outlined:
    return replace(structure, notes=(*structure.notes, note))


def check_paths_exist(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise WormtrailError(t"{path}: There is no such file or directory.")


def report_unreadable_files(files: Iterable[UnreadableFile], on_error: MessageCallback) -> None:
    for file in files:
        on_error(file.message)
