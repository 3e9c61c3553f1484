"""The results table as the window presents it: named, sorted and summarized."""

from collections.abc import Callable

from wormtrail.core.measure.cohort_statistics import ColumnSummary, sort_rows
from wormtrail.core.measure.results_table import CellValue, ResultsTable
from wormtrail.core.model.confidence import OverlapEstimate, find_lowest_estimate
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Case
from wormtrail.core.project.results import format_case_label

_NON_MEASUREMENT_COLUMNS = ("case", "lesion", "key_slice", "key_phase", "confidence", "images")
# The 48 per-segment columns are saved, but the window displays their values as bullseye plots.
_HIDDEN_COLUMN_PREFIX = "segment_"


class CohortResults:
    """A view of `table`. Rows are identified by their index in it. Construction is safe in any thread."""

    def __init__(self, table: ResultsTable, project: Project, format_name: Callable[[Case], str]) -> None:
        self.table, self._project = table, project
        cases_by_label = {format_case_label(case): case for case in project.cases.list_all()}
        self.cases = [cases_by_label[str(row[table.header.index("case")])] for row in table.rows]
        self.cells: dict[str, list[CellValue]] = {
            "case": [case.order for case in self.cases],
            "name": [*map(format_name, self.cases)],
        }
        """The values of each displayed column by row. "name" is the case's name in the worklist."""
        for index, column in enumerate(table.header):
            if column not in self.cells and not column.startswith(_HIDDEN_COLUMN_PREFIX):
                self.cells[column] = [row[index] for row in table.rows]
        self.structure_names = [str(name) for name in dict.fromkeys(self.cells["structure"])]
        self.measurement_columns = [
            column
            for column, values in self.cells.items()
            if column not in _NON_MEASUREMENT_COLUMNS
            and any(isinstance(value, int | float) for value in values)
        ]
        self.summaries = {name: self._summarize_structure(name) for name in self.structure_names}
        """The summary of each column that has numbers, by structure name. Lesion rows are omitted."""

    def sort_rows(self, column: str, *, descending: bool) -> list[int]:
        return sort_rows(dict(enumerate(self.cells[column])), descending=descending)

    def is_provisional(self, row: int) -> bool:
        return self.cells["provisional"][row] == "yes"

    def find_estimate(self, row: int) -> OverlapEstimate | None:
        """Return the lowest overlap estimate of the row's structure in its case."""
        structure = self._project.structures.find_by_name(str(self.cells["structure"][row]))
        outlines = (
            self._project.outlines.get_for_series(structure.id, self.cases[row].id) if structure else {}
        )
        return find_lowest_estimate(outlines.values())

    def _summarize_structure(self, structure_name: str) -> dict[str, ColumnSummary]:
        lesion_numbers = self.cells.get("lesion")
        rows = [
            row
            for row, name in enumerate(self.cells["structure"])
            if name == structure_name and not (lesion_numbers and lesion_numbers[row])
        ]
        return {
            column: summary
            for column in self.measurement_columns
            if (summary := ColumnSummary.from_cells({row: self.cells[column][row] for row in rows}))
        }
