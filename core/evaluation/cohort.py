"""Matching the result and reference structures of a cohort, so that every case and structure is scored."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from wormtrail.core.errors import WormtrailError
from wormtrail.core.evaluation.scores import DEFAULT_SURFACE_TOLERANCE, EvaluationScore, compute_score
from wormtrail.core.io.annotations.selection import BINARY_LABEL_NAME
from wormtrail.core.io.tables.cases import CohortCase
from wormtrail.core.measure.inputs import compute_overlap_area
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress

type StructuresBySeries = Mapping[Series, list[Outlined]]
"""A series with an empty list is a negative case. A series absent from the keys has no annotation."""


def evaluate_cases(
    cases: Sequence[CohortCase],
    results: StructuresBySeries,
    references: StructuresBySeries,
    progress: ProgressCallback = ignore_progress,
    *,
    surface_tolerance: float = DEFAULT_SURFACE_TOLERANCE,
    references_only: bool = False,
) -> list[EvaluationScore]:
    """Return the scores of every case for each structure of either side, or else for `references_only`.

    Structures match by case-insensitive name, unless each side has only one name. Raises `WormtrailError` if
    no name matches, or if a case has several results for one structure.
    """
    results, references = _align_names(results, references)
    names = _collect_names(references)
    if not references_only:
        names |= {key: name for key, name in _collect_names(results).items() if key not in names}
    return [
        score
        for case in iter_with_progress(cases, progress, "Scoring")
        for name in names.values() or [""]
        for score in _iter_case_scores(
            case, name, results.get(case.series, []), references.get(case.series), surface_tolerance
        )
    ]


def _collect_names(structures_by_series: StructuresBySeries) -> dict[str, str]:
    """Return the structure names by their case-folded form."""
    return {
        structure.name.casefold(): structure.name
        for structures in structures_by_series.values()
        for structure in structures
    }


def _rename_structures(side: StructuresBySeries, name: str) -> StructuresBySeries:
    """Rename the only structure of `side` to `name`, and record any original name in a note."""

    def rename_structure(structure: Outlined) -> Outlined:
        is_renamed = structure.name and name and structure.name.casefold() != name.casefold()
        notes = (f'The result is named "{structure.name}".',) if is_renamed else ()
        return replace(structure, name=name, notes=(*structure.notes, *notes))

    return {series: list(map(rename_structure, structures)) for series, structures in side.items()}


def _align_names(
    results: StructuresBySeries, references: StructuresBySeries
) -> tuple[StructuresBySeries, StructuresBySeries]:
    result_names, reference_names = _collect_names(results), _collect_names(references)
    if len(result_names) == len(reference_names) == 1:
        return _rename_structures(results, *reference_names.values()), references
    if not (result_names and reference_names) or result_names.keys() & reference_names.keys():
        return results, references
    if _is_first_label(results, references):
        return _rename_structures(results, BINARY_LABEL_NAME), references
    if _is_first_label(references, results):
        return results, _rename_structures(references, BINARY_LABEL_NAME)
    raise WormtrailError(
        t"The results have the structures {sorted(result_names):case}, but the references have "
        t"{sorted(reference_names):case}. Give the results of one structure, and select its reference "
        t"with --structure."
    )


def _is_first_label(masks: StructuresBySeries, label_maps: StructuresBySeries) -> bool:
    """Return whether `masks` are binary, and overlap label 1 of `label_maps` more than any other label.

    A label map that has only label 1 is otherwise indistinguishable from the binary mask of any structure.
    """
    if _collect_names(masks).keys() != {""}:
        return False
    overlaps: Counter[str] = Counter()
    for series, structures in label_maps.items():
        for mask in masks.get(series, ()):
            for structure in structures:
                for index in mask.outlines.keys() & structure.outlines.keys():
                    area = compute_overlap_area(mask.outlines[index], structure.outlines[index])
                    overlaps[structure.name] += round(area)
    return 2 * overlaps[BINARY_LABEL_NAME] > overlaps.total()


def _iter_case_scores(
    case: CohortCase,
    name: str,
    results: Sequence[Outlined],
    references: Sequence[Outlined] | None,
    surface_tolerance: float,
) -> Iterator[EvaluationScore]:
    def find_structures(structures: Sequence[Outlined]) -> list[Outlined]:
        matches = [structure for structure in structures if structure.name.casefold() == name.casefold()]
        return matches or [Outlined(name, {})]

    result, *other_results = find_structures(results)
    if other_results:
        raise WormtrailError(t"Case {case.name:case} has {1 + len(other_results)} results for one structure.")
    for reference in [None] if references is None else find_structures(references):
        # References often cover only some phases. A result in an unannotated phase is not a false positive.
        result_phases, annotated_phases = _collect_phases([result]), _collect_phases(references or ())
        phases = _collect_phases([reference] if reference else [])
        phases = phases or result_phases & annotated_phases or annotated_phases or result_phases or {0}
        for phase in sorted(phases):
            yield compute_score(case.name, case.series, result, reference, phase, surface_tolerance)


def _collect_phases(structures: Sequence[Outlined]) -> set[int]:
    return {phase for structure in structures for _, phase in structure.active_outlines}
