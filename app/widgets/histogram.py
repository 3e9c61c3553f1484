"""A histogram of one results column, whose outliers are clickable markers."""

import math
from collections.abc import Callable
from typing import override

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from wormtrail.app.widgets import theme
from wormtrail.app.widgets.escaping import escape_tooltip
from wormtrail.core.measure.cohort_statistics import ColumnSummary

_HEIGHT_PX = 140
_MARKER_RADIUS_PX = 5
_HIT_RADIUS_PX = 9
_MAX_BIN_COUNT = 40
_TICK_COUNT = 5
_Align = Qt.AlignmentFlag


def format_cell_number(value: float) -> str:
    """Return `value` with no decimals from 1,000 in magnitude, one from 10, and otherwise two."""
    decimal_count = 0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2
    return f"{value:z.{decimal_count}f}"


class HistogramView(QWidget):
    """`get_row_name(row)` labels an outlier."""

    outlier_clicked = Signal(int)
    """The argument is the outlier's row."""

    def __init__(self, get_row_name: Callable[[int], str]) -> None:
        super().__init__()
        self._get_row_name = get_row_name
        self.summary: ColumnSummary | None = None
        self.counts, self._edges = np.histogram([])
        self.setFixedHeight(_HEIGHT_PX)
        self.setMouseTracking(True)
        self.setAccessibleName("Histogram")

    def set_summary(self, summary: ColumnSummary | None) -> None:
        self.summary = summary
        values = list(summary.values_by_row.values()) if summary else []
        bin_count = min(2 * math.isqrt(len(values)) + 1, _MAX_BIN_COUNT)
        self.counts, self._edges = np.histogram(values, bin_count)
        self.update()

    def compute_marker_positions(self) -> dict[int, QPointF]:
        """Return the position of each outlier's marker by row."""
        summary, y = self.summary, self.fontMetrics().height() + _HIT_RADIUS_PX
        if summary is None:
            return {}
        return {row: QPointF(self._to_x(summary.values_by_row[row]), y) for row in summary.outlier_rows}

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        row = self._find_outlier(event.position())
        self.setCursor(Qt.CursorShape.ArrowCursor if row is None else Qt.CursorShape.PointingHandCursor)
        self.setToolTip("" if row is None else escape_tooltip(f"Open {self._get_row_name(row)}"))

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        row = self._find_outlier(event.position())
        if row is not None and event.button() == Qt.MouseButton.LeftButton:
            self.outlier_clicked.emit(row)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.BACKGROUND))
            if self.summary:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self._paint_bars(painter)
                self._paint_outliers(painter)

    @property
    def _plot_rect(self) -> QRectF:
        line_height = self.fontMetrics().height()
        return QRectF(self.rect()).adjusted(48, line_height + 2 * _HIT_RADIUS_PX, -48, -line_height - 6)

    def _to_x(self, value: float) -> float:
        rect = self._plot_rect
        return float(np.interp(value, self._edges[[0, -1]], (rect.left(), rect.right())))

    def _find_outlier(self, position: QPointF) -> int | None:
        distances = {
            row: QLineF(point, position).length() for row, point in self.compute_marker_positions().items()
        }
        row = min(distances, key=distances.__getitem__, default=None)
        return row if row is not None and distances[row] <= _HIT_RADIUS_PX else None

    def _paint_bars(self, painter: QPainter) -> None:
        rect, max_count, line_height = self._plot_rect, int(self.counts.max()), self.fontMetrics().height()
        for count, left, right in zip(self.counts.tolist(), self._edges, self._edges[1:], strict=False):
            top_left = QPointF(self._to_x(left), rect.bottom() - rect.height() * count / max_count)
            painter.fillRect(QRectF(top_left, QPointF(self._to_x(right) - 1, rect.bottom())), theme.ACCENT)
        painter.setPen(QColor(theme.MUTED))
        painter.drawLine(rect.bottomLeft(), rect.bottomRight())
        painter.drawText(
            QRectF(0, rect.top(), rect.left() - 8, line_height), _Align.AlignRight, str(max_count)
        )
        for value in np.linspace(self._edges[0], self._edges[-1], _TICK_COUNT).tolist():
            tick_rect = QRectF(self._to_x(value) - 48, rect.bottom() + 3, 96, line_height)
            painter.drawText(tick_rect, _Align.AlignHCenter, format_cell_number(value))

    def _paint_outliers(self, painter: QPainter) -> None:
        """Paint all markers, and the names that do not overlap that of a more extreme outlier."""
        metrics, label_rects = self.fontMetrics(), list[QRectF]()
        painter.setPen(QColor(theme.WARNING))
        painter.setBrush(QColor(theme.WARNING))
        for row, position in self.compute_marker_positions().items():
            painter.drawEllipse(position, _MARKER_RADIUS_PX, _MARKER_RADIUS_PX)
            name = metrics.elidedText(
                self._get_row_name(row), Qt.TextElideMode.ElideMiddle, self.width() // 4
            )
            rect = QRectF(0, 2, metrics.horizontalAdvance(name) + 8, metrics.height())
            rect.moveLeft(min(max(position.x() - rect.width() / 2, 0), self.width() - rect.width()))
            if not any(map(rect.intersects, label_rects)):
                label_rects.append(rect)
                painter.drawText(rect, _Align.AlignCenter, name)
