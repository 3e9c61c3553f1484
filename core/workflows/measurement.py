"""Building the results table from outline files or from a project file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import deduplicate_names
from wormtrail.core.io.annotations.masks import EMPTY_MASK_NOTE
from wormtrail.core.io.annotations.pairing import PairingResult
from wormtrail.core.io.annotations.selection import group_by_series, select_structures
from wormtrail.core.io.tables.cases import get_case_name
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.results_table import UNREADABLE, CellValue, ResultsTable, build_case_records
from wormtrail.core.model.role import StructureRole
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.progress import ProgressCallback, iter_with_progress
from wormtrail.core.project.database import ProjectNotEditableError
from wormtrail.core.workflows.cohort import (
    DEFAULT_STRUCTURE_NAME,
    UNREADABLE_IMAGE_NOTE,
    UNREADABLE_OUTLINES_NOTE,
    CohortSource,
    MessageCallback,
    append_note,
    report_unreadable_files,
)

if TYPE_CHECKING:
    from wormtrail.core.project.project import Project


def measure_outlines(
    series: Series, structures: Sequence[Outlined], *, lesions: bool = False
) -> list[dict[str, CellValue]]:
    """Measure `structures` on `series`, and return the rows of the results table as dictionaries by column.

    With `lesions`, each structure's row is followed by one for each of its connected components.
    """
    measurement_input = _create_measurement_input(series, structures, {})
    return build_case_records(get_case_name(series), measurement_input, include_lesions=lesions)


def measure_outline_files(
    source: CohortSource,
    outline_paths: Sequence[Path],
    *,
    structure_names: Sequence[str] = (),
    names_by_role: Mapping[StructureRole, Sequence[str]],
    include_identifiers: bool = False,
    include_lesions: bool = False,
    are_ends_confirmed: bool = False,
    output_path: Path | None = None,
    progress: ProgressCallback,
    on_error: MessageCallback,
) -> ResultsTable:
    """Measure the outlines under `outline_paths`, or only the structures in `structure_names`.

    `names_by_role` overrides the roles that are inferred from structure names. `output_path`, the table's
    destination, is checked against the image files before the work starts.
    """
    cohort = source.load_cohort(progress, on_error)
    if output_path:
        cohort.check_outputs([output_path])
    pairing = source.load_outlines(cohort, outline_paths, progress)
    report_unreadable_files(pairing.read_errors, on_error)
    structures_by_series = group_by_series(
        select_structures(pairing.pairs, structure_names) if structure_names else pairing.pairs
    )
    if not (structures_by_series or pairing.empty_masks):
        return ResultsTable.from_records([])
    cohort_names = dict.fromkeys(
        structure.name for structures in structures_by_series.values() for structure in structures
    )
    roles = _resolve_roles(names_by_role, [item for items in structures_by_series.values() for item in items])
    notes_by_series = _explain_absent_outlines(pairing)
    records: list[dict[str, CellValue]] = []
    for case in iter_with_progress(cohort.cases, progress, "Measuring"):
        if case.series not in notes_by_series:
            continue
        structures = structures_by_series.get(case.series, [])
        if case.series in pairing.incomplete_series:
            structures = [append_note(structure, UNREADABLE_OUTLINES_NOTE) for structure in structures]
        case_names = {structure.name for structure in structures}
        absent_structures = [
            Outlined(name, {}, notes=notes_by_series[case.series])
            for name in cohort_names or [""]
            if name not in case_names
        ]
        measurement_input = _create_measurement_input(case.series, [*structures, *absent_structures], roles)
        records += build_case_records(
            case.name,
            replace(measurement_input, are_ends_confirmed=are_ends_confirmed),
            include_identifiers=include_identifiers,
            include_lesions=include_lesions,
        )
    records += [
        {
            "case": case_name,
            "structure": name or DEFAULT_STRUCTURE_NAME,
            "status": UNREADABLE,
            "notes": UNREADABLE_IMAGE_NOTE,
        }
        for case_name in source.list_unreadable_cases(cohort, pairing)
        for name in cohort_names or [""]
    ]
    return ResultsTable.from_records(records)


def _explain_absent_outlines(pairing: PairingResult) -> dict[Series, tuple[str, ...]]:
    """Return the notes for the absent structures of each series, except the masks scanned as images."""
    return {
        **dict.fromkeys(pairing.image_series, ()),
        **dict.fromkeys(pairing.empty_masks.values(), (EMPTY_MASK_NOTE,)),
        **dict.fromkeys(pairing.incomplete_series, (UNREADABLE_OUTLINES_NOTE,)),
    }


def measure_project_file(
    path: Path,
    *,
    include_identifiers: bool = False,
    include_lesions: bool = False,
    progress: ProgressCallback,
    on_error: MessageCallback,
) -> ResultsTable:
    """Measure the project at `path`."""
    from wormtrail.core.project.results import (
        ResultsTableBuilder,  # Deferred, as in `open_project_for_reading`.
    )

    with open_project_for_reading(path) as project:
        return ResultsTableBuilder(project).build_table(
            progress,
            include_identifiers=include_identifiers,
            include_lesions=include_lesions,
            on_error=on_error,
        )


@contextmanager
def open_project_for_reading(path: Path) -> Iterator[Project]:
    """Yield the project at `path`, or a temporary copy if it is locked or read-only."""
    # The project modules are slow to import, and measuring outline files does not need them.
    from wormtrail.core.project.project import Project

    try:
        project = Project.open(path)
    except ProjectNotEditableError:
        project, is_complete = Project.open_copy(path)
        if not is_complete:
            project.close(discard=True)
            raise
    try:
        yield project
    finally:
        project.close(discard=project.path != path.resolve())


def _resolve_roles(
    names_by_role: Mapping[StructureRole, Sequence[str]], structures: Sequence[Outlined]
) -> dict[str, StructureRole]:
    """Return roles by structure name. Names match case-insensitively, and "3" also matches "label 3"."""
    available_names = {structure.name or DEFAULT_STRUCTURE_NAME for structure in structures}
    roles: dict[str, StructureRole] = {}
    for role, requested_names in names_by_role.items():
        for requested_name in requested_names:
            spellings = (requested_name.casefold(), f"label {requested_name}")
            matching_names = [name for name in available_names if name.casefold() in spellings]
            matching_names += [item.name for item in structures if f"label {item.label_value}" in spellings]
            if available_names and not matching_names:
                name_list = ", ".join(sorted(available_names))
                raise WormtrailError(
                    t'No structure is named "{requested_name}". The structures are: {name_list:case}.'
                )
            roles |= dict.fromkeys(matching_names, role)
    return roles


def _create_measurement_input(
    series: Series, structures: Sequence[Outlined], roles: Mapping[str, StructureRole]
) -> MeasurementInput:
    names = [structure.name or DEFAULT_STRUCTURE_NAME for structure in structures]
    measured_structures = tuple(
        MeasuredStructure.from_outlined(replace(structure, name=unique_name), roles.get(name))
        for structure, name, unique_name in zip(structures, names, deduplicate_names(names), strict=True)
    )
    return MeasurementInput(series, measured_structures)
