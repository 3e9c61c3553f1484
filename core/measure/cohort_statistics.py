"""Sorting and summarizing the columns of a results table."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wormtrail.core.measure.results_table import CellValue

# Tukey's fences lie this many interquartile ranges beyond the quartiles.
_FENCE_FACTOR = 1.5
_MIN_OUTLIER_SAMPLE_COUNT = 5


@dataclass(frozen=True)
class ColumnSummary:
    """The distribution of one column's numbers."""

    values_by_row: Mapping[int, float]
    mean: float
    standard_deviation: float | None
    """The sample standard deviation, or None for a single value."""
    median: float
    outlier_rows: tuple[int, ...]
    """The rows outside Tukey's fences, farthest from the median first."""

    @classmethod
    def from_cells(cls, cells_by_row: Mapping[int, CellValue]) -> ColumnSummary | None:
        """Summarize the finite numbers among `cells_by_row`, or return None if there are none."""
        values_by_row = {
            row: float(value)
            for row, value in cells_by_row.items()
            if isinstance(value, int | float) and math.isfinite(value)
        }
        if not values_by_row:
            return None
        values = np.array(list(values_by_row.values()))
        lower, median, upper = np.percentile(values, (25, 50, 75)).tolist()
        margin = _FENCE_FACTOR * (upper - lower) if len(values) >= _MIN_OUTLIER_SAMPLE_COUNT else math.inf
        outlier_rows = sorted(
            (row for row, value in values_by_row.items() if not lower - margin <= value <= upper + margin),
            key=lambda row: -abs(values_by_row[row] - median),
        )
        deviation = float(values.std(ddof=1)) if len(values) > 1 else None
        return cls(values_by_row, float(values.mean()), deviation, median, tuple(outlier_rows))


def sort_rows(cells_by_row: Mapping[int, CellValue], *, descending: bool) -> list[int]:
    """Return the rows by value, with empty cells last. Digits within text are compared as numbers."""
    keys = {row: _compute_sort_key(value) for row, value in cells_by_row.items() if value not in (None, "")}
    return sorted(keys, key=keys.__getitem__, reverse=descending) + [
        row for row in cells_by_row if row not in keys
    ]


def _compute_sort_key(value: CellValue) -> tuple[str | float, ...]:
    """Return alternating strings and numbers, beginning with a string."""
    if isinstance(value, int | float):
        return "", value
    parts = re.split(r"([0-9]+)", str(value).casefold())
    return tuple(float(part) if index % 2 else part for index, part in enumerate(parts))
