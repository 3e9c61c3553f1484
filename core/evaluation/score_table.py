"""The CSV table of evaluation scores."""

from collections.abc import Sequence

from wormtrail.core.evaluation.scores import EvaluationScore
from wormtrail.core.io.tables.csv_format import Columns, encode_csv

_SCORE_COLUMNS: Columns[EvaluationScore] = {
    "case": lambda score: score.case,
    "structure": lambda score: score.structure,
    "phase": lambda score: score.phase,
    "dice": lambda score: _round_cell(score.dice),
    "jaccard": lambda score: _round_cell(score.jaccard),
    "mean_distance": lambda score: _round_cell(score.mean_distance),
    "hausdorff_95": lambda score: _round_cell(score.hausdorff_95),
    "distance_unit": lambda score: score.distance_unit,
    "size": lambda score: _round_cell(score.size),
    "reference_size": lambda score: _round_cell(score.reference_size),
    "size_unit": lambda score: score.size_unit,
    "basis": lambda score: score.basis,
    "hausdorff": lambda score: _round_cell(score.hausdorff),
    "surface_dice": lambda score: _round_cell(score.surface_dice),
    "surface_tolerance": lambda score: score.surface_tolerance,
    "status": lambda score: score.status.value,
    "provisional": lambda score: "yes" if score.provisional else "no",
    "notes": lambda score: " ".join(score.notes),
}


def encode_score_table(scores: Sequence[EvaluationScore]) -> bytes:
    return encode_csv(_SCORE_COLUMNS, scores)


def to_score_record(score: EvaluationScore) -> dict[str, object]:
    """Return the row of `score` as a dictionary by column."""
    return {column: get_value(score) for column, get_value in _SCORE_COLUMNS.items()}


def _round_cell(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
