"""The sortable rows of the results table, above one summary row for each structure."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.results import CohortResults
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.column_titles import format_column_title
from wormtrail.app.widgets.histogram import format_cell_number
from wormtrail.app.widgets.layouts import create_column
from wormtrail.app.widgets.virtual_list import ListCell, VirtualListView
from wormtrail.core.measure.cohort_statistics import ColumnSummary
from wormtrail.core.model.confidence import CONFIDENCE_EXPLANATION, format_confidence

_COLUMN_PADDING_PX = 14
_MAX_COLUMN_WIDTH_PX = 320
_MAX_VISIBLE_SUMMARY_COUNT = 4
_ENUMERATED_COLUMNS = ("status", "provisional", "basis", "origin")


class ResultsView(QWidget):
    row_activated = Signal(int)
    """The argument is the row's index in the unsorted table."""
    sorted = Signal(str)
    """The argument is the name of the sort column."""

    def __init__(self) -> None:
        super().__init__()
        self._results: CohortResults | None = None
        self._columns: list[str] = []
        self._rows: list[int] = []
        self.table_view = VirtualListView((), self._get_cells)
        self.summary_view = VirtualListView((), self._get_summary_cells)
        self.table_view.setAlternatingRowColors(True)
        self.table_view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.table_view.doubleClicked.connect(lambda index: self.row_activated.emit(self._rows[index.row()]))
        self.summary_view.setHeaderHidden(True)
        self.summary_view.setSelectionMode(VirtualListView.SelectionMode.NoSelection)
        self.summary_view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        for view, other_view in ((self.table_view, self.summary_view), (self.summary_view, self.table_view)):
            view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
            view.header().setResizeContentsPrecision(0)
            view.header().setStretchLastSection(False)
            view.horizontalScrollBar().valueChanged.connect(other_view.horizontalScrollBar().setValue)
        header = self.table_view.header()
        # The padding separates a right-aligned title from the sort indicator.
        header.setStyleSheet("QHeaderView::section { padding-right: 14px; }")
        header.setSectionsClickable(True)
        header.setSectionsMovable(False)
        header.setSortIndicatorShown(True)
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._sort_rows)
        header.sectionResized.connect(
            lambda column, _, width: self.summary_view.setColumnWidth(column, width)
        )
        self.setLayout(create_column(self.table_view, self.summary_view))

    def set_results(self, results: CohortResults | None) -> None:
        """Display `results` in case order."""
        self._results, self._columns = None, list(results.cells) if results else []
        for view in (self.table_view, self.summary_view):
            view.set_header_labels([*map(format_column_title, self._columns)])
        self.table_view.header().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self._results = results
        if results is None:
            return
        for index, values in enumerate(results.cells.values()):
            side = Qt.AlignmentFlag.AlignLeft if str in map(type, values) else Qt.AlignmentFlag.AlignRight
            self.table_view.model().setHeaderData(
                index,
                Qt.Orientation.Horizontal,
                side | Qt.AlignmentFlag.AlignVCenter,
                Qt.ItemDataRole.TextAlignmentRole,
            )
        self._sort_rows()
        summary_view, summary_count = self.summary_view, len(results.structure_names)
        summary_view.set_row_count(summary_count)
        rows_height = summary_view.sizeHintForRow(0) * min(summary_count, _MAX_VISIBLE_SUMMARY_COUNT)
        scroll_bar_height = summary_view.horizontalScrollBar().sizeHint().height()
        summary_view.setFixedHeight(rows_height + scroll_bar_height + 2 * summary_view.frameWidth())
        for column in range(len(self._columns)):
            width = max(
                self.table_view.header().sectionSizeHint(column),
                self.table_view.sizeHintForColumn(column) + _COLUMN_PADDING_PX,
                summary_view.sizeHintForColumn(column) + _COLUMN_PADDING_PX,
            )
            self.table_view.setColumnWidth(column, min(width, _MAX_COLUMN_WIDTH_PX))

    def _sort_rows(self) -> None:
        if self._results:
            header = self.table_view.header()
            column = self._columns[header.sortIndicatorSection()]
            is_descending = header.sortIndicatorOrder() is Qt.SortOrder.DescendingOrder
            self._rows = self._results.sort_rows(column, descending=is_descending)
            self.table_view.clearSelection()
            self.table_view.set_row_count(len(self._rows))
            self.sorted.emit(column)

    def _get_cells(self, display_row: int) -> list[ListCell]:
        if (results := self._results) is None:
            return []
        row, cells = self._rows[display_row], []
        # Color the whole row, because the "provisional" column may be scrolled out of view.
        color = theme.WARNING if results.is_provisional(row) else theme.TEXT
        for column, values in results.cells.items():
            match values[row]:
                case _ if column == "confidence":
                    text = format_confidence(results.find_estimate(row), compact=True)
                    cells.append(ListCell(text, color, CONFIDENCE_EXPLANATION, is_numeric=True))
                case str(text) if column in _ENUMERATED_COLUMNS:
                    cells.append(ListCell(text.replace("_", " ").capitalize(), color))
                case str(text):
                    cells.append(ListCell(text, color, text))
                case float(number):
                    cells.append(ListCell(format_cell_number(number), color, is_numeric=True))
                case count:
                    cells.append(ListCell("" if count is None else str(count), color, is_numeric=True))
        return cells

    def _get_summary_cells(self, display_row: int) -> list[ListCell]:
        if self._results is None:
            return []
        name = self._results.structure_names[display_row]
        cells = {"name": ListCell("Mean ± SD", theme.ACCENT), "structure": ListCell(name, theme.ACCENT)}
        cells |= {
            column: _create_summary_cell(item) for column, item in self._results.summaries[name].items()
        }
        return [cells.get(column, ListCell("")) for column in self._columns]


def _create_summary_cell(summary: ColumnSummary) -> ListCell:
    numbers = (
        [summary.mean] if summary.standard_deviation is None else [summary.mean, summary.standard_deviation]
    )
    text = " ± ".join(map(format_cell_number, numbers))
    return ListCell(text, theme.ACCENT, f"n = {len(summary.values_by_row):,}", is_numeric=True)
