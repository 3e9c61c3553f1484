"""A virtualized list view, which populates only its visible rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, override

from PySide6.QtCore import QPoint, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QResizeEvent, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QTreeView

from wormtrail.app.widgets import theme
from wormtrail.app.widgets.escaping import escape_tooltip

_NUMERIC_ALIGNMENT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class ListCell(NamedTuple):
    text: str
    color: str = theme.TEXT
    tooltip: str = ""
    is_numeric: bool = False


class VirtualListView(QTreeView):
    """Calls `get_cells(row)` for the visible rows, and stores the result in a `QStandardItemModel`.

    A model written in Python would compete with the worker threads for the GIL on every `data` call.
    """

    def __init__(self, header_labels: Sequence[str], get_cells: Callable[[int], Sequence[ListCell]]) -> None:
        super().__init__()
        self._get_cells = get_cells
        self._model = QStandardItemModel(self)
        self._cells_by_row: dict[int, Sequence[ListCell]] = {}
        self.setModel(self._model)
        self.set_header_labels(header_labels)
        self.setIndentation(0)
        self.setUniformRowHeights(True)
        self.setEditTriggers(QTreeView.EditTrigger.NoEditTriggers)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.verticalScrollBar().valueChanged.connect(self._populate_visible_rows)

    def set_header_labels(self, header_labels: Sequence[str]) -> None:
        """Set the columns, and remove all rows."""
        self.set_row_count(0)
        self._model.setColumnCount(len(header_labels))
        self._model.setHorizontalHeaderLabels(header_labels)

    def set_row_count(self, row_count: int) -> None:
        """Set `row_count` and refresh the visible rows. Call it whenever the data changes."""
        self._cells_by_row = {row: cells for row, cells in self._cells_by_row.items() if row < row_count}
        self._model.setRowCount(row_count)
        self._populate_visible_rows()

    def select_row(self, row: int) -> None:
        """Select `row`, or clear the selection if it is out of range."""
        self.setCurrentIndex(self._model.index(row, 0))

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._populate_visible_rows()

    def _populate_visible_rows(self) -> None:
        first_row = max(self.indexAt(QPoint()).row(), 0)
        end_row = first_row + self.height() // self.fontMetrics().height() + 2
        for row in range(first_row, min(end_row, self._model.rowCount())):
            if (cells := self._get_cells(row)) != self._cells_by_row.get(row):
                self._cells_by_row[row] = cells
                # Each `setItem` would signal a layout change, which makes the view lay out all rows.
                with QSignalBlocker(self._model):
                    for column, cell in enumerate(cells):
                        self._model.setItem(row, column, _create_item(cell))
                self.viewport().update()


def _create_item(cell: ListCell) -> QStandardItem:
    item = QStandardItem(cell.text)
    if cell.color != theme.TEXT:
        item.setForeground(QColor(cell.color))
    if cell.tooltip:
        item.setToolTip(escape_tooltip(cell.tooltip))
    if cell.is_numeric:
        item.setTextAlignment(_NUMERIC_ALIGNMENT)
    return item
