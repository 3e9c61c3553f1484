"""Scoring outline files against reference files."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.evaluation.bland_altman import render_bland_altman_svg
from wormtrail.core.evaluation.cohort import evaluate_cases
from wormtrail.core.evaluation.score_table import encode_score_table, to_score_record
from wormtrail.core.evaluation.scores import DEFAULT_SURFACE_TOLERANCE, EvaluationScore, group_scores
from wormtrail.core.io.annotations.export import write_files
from wormtrail.core.io.annotations.pairing import PairingResult, pair_standalone_masks
from wormtrail.core.io.annotations.selection import group_by_series, match_structures, select_structures
from wormtrail.core.io.tables.cases import create_cohort_cases
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.workflows.cohort import (
    UNREADABLE_IMAGE_NOTE,
    UNREADABLE_OUTLINES_NOTE,
    CohortSource,
    MessageCallback,
    report_unreadable_files,
)

_TABLE_FILE_NAME = "scores.csv"
_PLOT_FILE_NAME = "bland-altman.svg"


def evaluate_outlines(
    series: Series,
    result: Outlined,
    reference: Outlined,
    *,
    surface_tolerance: float = DEFAULT_SURFACE_TOLERANCE,
) -> list[dict[str, object]]:
    """Score `result` against `reference`, and return the rows of the score table as dictionaries by column.

    There is one row for each phase of `reference`. `surface_tolerance` is in mm, or else in pixels.
    """
    _check_tolerance(surface_tolerance)
    cases = create_cohort_cases([series], [])
    scores = evaluate_cases(
        cases, {series: [result]}, {series: [reference]}, surface_tolerance=surface_tolerance
    )
    return list(map(to_score_record, scores))


def evaluate_outline_files(
    source: CohortSource,
    result_paths: Sequence[Path],
    reference_paths: Sequence[Path] | None,
    *,
    structure_names: Sequence[str] = (),
    surface_tolerance: float = DEFAULT_SURFACE_TOLERANCE,
    progress: ProgressCallback,
    on_error: MessageCallback,
) -> list[EvaluationScore]:
    """Score the outlines under `result_paths`. `structure_names` selects among the references.

    If `reference_paths` is None, the images of `source` are themselves the reference masks. The list
    is empty if there is no reference.
    """
    _check_tolerance(surface_tolerance)
    cohort = source.load_cohort(progress, on_error)
    results = source.load_outlines(cohort, result_paths, progress)
    if reference_paths is None:
        references = pair_standalone_masks(cohort.series, source.image_paths, progress)
    else:
        references = source.load_outlines(cohort, reference_paths, progress)
    report_unreadable_files([*results.read_errors, *references.read_errors], on_error)
    reference_structures = _group_references(references, structure_names)
    if not reference_structures:
        return []
    # Exclude the mask files that were scanned as images.
    image_series = results.image_series & references.image_series
    cases = [case for case in cohort.cases if case.series in image_series]
    scores = evaluate_cases(
        cases,
        _group_results(results, structure_names),
        reference_structures,
        progress,
        surface_tolerance=surface_tolerance,
        references_only=bool(structure_names),
    )
    names = dict.fromkeys(score.structure for score in scores)
    scores += [
        EvaluationScore.from_unreadable_case(case_name, name, surface_tolerance, UNREADABLE_IMAGE_NOTE)
        for case_name in source.list_unreadable_cases(cohort, results, references)
        for name in names
    ]
    incomplete_series = results.incomplete_series | references.incomplete_series
    incomplete_names = {case.name for case in cases if case.series in incomplete_series}
    return [
        replace(score, notes=(*score.notes, UNREADABLE_OUTLINES_NOTE))
        if score.case in incomplete_names
        else score
        for score in scores
    ]


def _check_tolerance(surface_tolerance: float) -> None:
    if not 0 <= surface_tolerance < math.inf:
        raise WormtrailError(t"The surface tolerance must be non-negative, not {surface_tolerance:g}.")


def _group_references(pairing: PairingResult, structure_names: Sequence[str]) -> dict[Series, list[Outlined]]:
    """Return the selected structures of each annotated series. The list is empty for a negative case."""
    pairs = select_structures(pairing.pairs, structure_names) if structure_names else pairing.pairs
    annotated_series = {*pairing.empty_masks.values(), *(pair.series for pair in pairing.pairs)}
    # An unreadable file may contain the missing structures of a series.
    return {series: [] for series in annotated_series - pairing.incomplete_series} | group_by_series(pairs)


def _group_results(pairing: PairingResult, structure_names: Sequence[str]) -> dict[Series, list[Outlined]]:
    """Return the structures of each series, filtered by `structure_names` if there are several."""
    structures_by_series = group_by_series(pairing.pairs)
    names = {structure.name for pair in pairing.pairs for structure in pair.structures}
    selected_structures = {
        series: [
            match for name in structure_names for match in match_structures(structures, name, series.shape)
        ]
        for series, structures in structures_by_series.items()
    }
    return (
        selected_structures if len(names) > 1 and any(selected_structures.values()) else structures_by_series
    )


def write_evaluation(scores: Sequence[EvaluationScore], output_directory: Path, *, overwrite: bool) -> None:
    """Write the score table and the Bland-Altman plot."""
    files = {
        _TABLE_FILE_NAME: encode_score_table(scores),
        _PLOT_FILE_NAME: render_bland_altman_svg(group_scores(scores)).encode(errors="replace"),
    }
    write_files(output_directory, files, overwrite=overwrite)
