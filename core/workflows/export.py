"""Exporting a project's outlines to files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.export import (
    ExportFormat,
    build_structure_prefixes,
    check_no_stale_files,
    check_sources_not_overwritten,
    encode_outlines,
    get_unsupported_reason,
    write_files,
)
from wormtrail.core.io.annotations.reported_measurements import MeasureCallback
from wormtrail.core.io.tables.cases import create_cohort_cases
from wormtrail.core.measure.inputs import SourceState
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_subprogress
from wormtrail.core.project.file_names import format_pairable_file_stem
from wormtrail.core.project.measurement import build_measurement_input, find_source_state
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, Structure
from wormtrail.core.workflows.structured_report import measure_for_report

type _StructuresByCase = dict[str, list[Outlined]]


class ExportScope(StrEnum):
    CURRENT_IMAGE = auto()
    CURRENT_SERIES = auto()
    ALL_SERIES = auto()


@dataclass(frozen=True)
class ExportSummary:
    """A preview of the output of an `ExportRequest`."""

    outline_count: int
    series_count: int
    unreviewed_count: int
    """The unreviewed outlines within the scope, whether or not the request includes them."""
    unsupported_reason: str
    """The reason that the format cannot represent a series, or empty if it supports all of them."""
    first_file_stem: str
    """The name of the first case's files, unless they are named after the images. Empty with no cases."""
    notes: tuple[str, ...]
    """The distinct caveats on the series. PNG and STL files do not store them."""


@dataclass(frozen=True, eq=False)
class ExportRequest:
    """All inputs of one export. `project` is a snapshot, so any thread may run it."""

    project: Project
    place: Place | None
    """The current image, to which `scope` refers."""
    scope: ExportScope
    structures: Sequence[Structure]
    include_unreviewed: bool
    output_format: ExportFormat
    use_image_names: bool = False
    """Whether to name the files after the images, whose names may identify the patient."""

    def summarize_output(self) -> ExportSummary:
        structures_by_case = self._collect_exported_outlines()
        all_series = [self.project.cases.get_stored_series(case_id) for case_id in structures_by_case]
        unsupported_reasons = (get_unsupported_reason(series, self.output_format) for series in all_series)
        return ExportSummary(
            outline_count=_count_outlines(structures_by_case),
            series_count=len(structures_by_case),
            unreviewed_count=_count_outlines(self._collect_outlines(UNREVIEWED_STATUSES)),
            unsupported_reason=next(filter(None, unsupported_reasons), "")
            or self._find_partial_report_reason(structures_by_case),
            notes=tuple(dict.fromkeys(note for series in all_series for note in series.notes)),
            first_file_stem=next(map(self._format_anonymous_stem, structures_by_case), ""),
        )

    def write_output(
        self, output_directory: Path, progress: ProgressCallback = ignore_progress, *, overwrite: bool
    ) -> list[Path]:
        """Encode all files, write them with `write_export`, and return their paths."""
        structures_by_case = self._collect_exported_outlines()
        if reason := self._find_partial_report_reason(structures_by_case):
            raise WormtrailError(reason)
        # Names are made unique across the whole project, so that they do not depend on the scope.
        all_series = self.project.cases.list_stored_series()
        cases = create_cohort_cases(all_series, []) if self.use_image_names else []
        image_names = {case.series.id: case.name for case in cases}
        # Label values follow the project's structures, so that they do not depend on the selection.
        all_names = [structure.name for structure in self.project.structures.list_all()]
        prefixes = dict.fromkeys(all_names, "") | build_structure_prefixes(
            [structure.name for structure in self.structures]
        )
        files: dict[str, bytes] = {}
        for (case_id, structures), case_progress in iter_with_subprogress(
            structures_by_case.items(), progress, "Exporting the series"
        ):
            series = self.project.cases.load_identified_series(case_id)
            check_sources_unchanged(self.project, case_id, structures)
            file_stem = image_names.get(case_id) or self._format_anonymous_stem(case_id)
            measure = create_case_measurer(self.project, case_id)
            files |= encode_outlines(
                series, structures, self.output_format, file_stem, prefixes, case_progress, measure=measure
            )
        if self.scope is not ExportScope.CURRENT_IMAGE:  # Exports of single images are meant to accumulate.
            check_no_stale_files(output_directory, files)
        return write_export(output_directory, files, all_series, overwrite=overwrite, progress=progress)

    def _format_anonymous_stem(self, case_id: str) -> str:
        cases = self.project.cases
        return format_pairable_file_stem(cases[case_id], cases.get_stored_series(case_id))

    def _find_partial_report_reason(self, structures_by_case: _StructuresByCase) -> str:
        """Return a message if a structured report would present part of a structure as the whole, or ""."""
        if self.output_format is not ExportFormat.SR:
            return ""
        for case_id, exported_structures in structures_by_case.items():
            for structure, exported in zip(self.structures, exported_structures, strict=True):
                whole = Outlined("", self.project.outlines.get_for_series(structure.id, case_id))
                if 0 < len(exported.active_outlines) < len(whole.active_outlines):
                    return (
                        "A structured report measures whole structures, and this export omits some outlines. "
                        "Export the whole series, and review or include its unreviewed outlines."
                    )
        return ""

    def _collect_exported_outlines(self) -> _StructuresByCase:
        unreviewed_statuses = UNREVIEWED_STATUSES if self.include_unreviewed else ()
        return self._collect_outlines((ReviewStatus.ACCEPTED, *unreviewed_statuses))

    def _collect_outlines(self, statuses: tuple[ReviewStatus, ...]) -> _StructuresByCase:
        """Return the cases that have outlines with one of `statuses`.

        Each case lists every structure, even an empty one, so that all cases get the same subdirectories.
        """
        if self.place and self.scope is not ExportScope.ALL_SERIES:
            case_ids = [self.place.case]
        else:
            case_ids = [case.id for case in self.project.cases.list_all()]
        structures_by_case = {}
        for case_id in case_ids:
            structures = [
                self._filter_outlines(structure, case_id, statuses) for structure in self.structures
            ]
            if any(structure.outlines for structure in structures):
                structures_by_case[case_id] = structures
        return structures_by_case

    def _filter_outlines(
        self, structure: Structure, case_id: str, statuses: tuple[ReviewStatus, ...]
    ) -> Outlined:
        outlines = {
            index: outline
            for index, outline in self.project.outlines.get_for_series(structure.id, case_id).items()
            if outline.status in statuses
            and (self.scope is not ExportScope.CURRENT_IMAGE or Place(case_id, *index) == self.place)
        }
        return Outlined(structure.name, outlines, structure.color)


def check_sources_unchanged(project: Project, case_id: str, structures: Sequence[Outlined]) -> None:
    """Raise if the case's images have changed, because no format could record that `structures` are stale."""
    indices = {index for structure in structures for index in structure.outlines}
    if find_source_state(project.cases.get_stored_series(case_id), indices) is SourceState.CHANGED:
        raise WormtrailError(
            t"The image files of case {project.cases[case_id].order} have changed since they were "
            t"outlined. Open the case, and relink it or use the changed images."
        )


def create_case_measurer(project: Project, case_id: str) -> MeasureCallback:
    """Return a callback that measures with the roles of `project` and the options of the case `case_id`."""
    return lambda series, structures: measure_for_report(
        series, structures, build_measurement_input(project, case_id)
    )


def write_export(
    output_directory: Path,
    files: Mapping[str, bytes],
    source_series: Sequence[Series],
    *,
    overwrite: bool,
    progress: ProgressCallback = ignore_progress,
) -> list[Path]:
    """Write `files`, which maps relative paths to contents, and return their paths.

    Raises `WormtrailError` if a file would replace an image of `source_series`, even with `overwrite`. Raises
    `OutputExistsError` if a file exists and `overwrite` is false. `progress` can cancel before writing.
    """
    check_sources_not_overwritten([output_directory / name for name in files], source_series)
    progress(1, "Writing")
    return write_files(output_directory, files, overwrite=overwrite)


def _count_outlines(structures_by_case: _StructuresByCase) -> int:
    return sum(
        len(structure.outlines) for structures in structures_by_case.values() for structure in structures
    )
