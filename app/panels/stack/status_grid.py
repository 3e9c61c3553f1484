"""A grid of slices by phases, colored by each outline's review status."""

from collections import defaultdict
from collections.abc import Iterable
from typing import override

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QMenu, QWidget

from wormtrail.app.controllers.propagation import PropagationController
from wormtrail.app.controllers.stack import StackController
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.overlay import to_qcolor
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.display_names import STATUS_STYLES
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.measurement import get_measurement_options
from wormtrail.core.workflows.images import LoadedImage

_LEFT_MARGIN_PX = 26
_TOP_MARGIN_PX = 15
_MAX_CELL_HEIGHT_PX = 26
_MIN_SEPARATED_CELL_PX = 4
_Align = Qt.AlignmentFlag


class StatusGrid(QWidget):
    """Rows are slices and columns are phases. A single-slice or single-phase series is one row."""

    def __init__(
        self,
        session: Session,
        stack_controller: StackController,
        propagation: PropagationController,
        context_menu: QMenu,
    ) -> None:
        super().__init__()
        self._session, self._stack_controller, self._propagation = session, stack_controller, propagation
        self._context_menu = context_menu
        self._cell_pixmap = QPixmap()
        """The rendered cells, cached because scrolling moves only the marker."""
        self.setMinimumHeight(48)
        self.setAccessibleName("Status of slices and phases")
        self.setToolTip("Click to go to an image. Right-click for the commands of its slice.")
        for signal in (
            propagation.changed,
            stack_controller.range_changed,
            session.selection.series_changed,
            session.selection.structure_changed,
            session.document.changed,
        ):
            signal.connect(self._invalidate_cells)
        session.selection.image_changed.connect(self._request_repaint)

    @override
    def sizeHint(self) -> QSize:
        return QSize(200, 130)

    def get_cell_rect(self, image_index: ImageIndex) -> QRectF:
        return self._get_cell_rects([image_index], spacing=0)[0]

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        loaded_image, pixel_ratio = self._session.selection.loaded_image, self.devicePixelRatioF()
        if loaded_image is None or loaded_image.place.case not in self._session.project.cases:
            return
        current_cell = self.get_cell_rect(loaded_image.place.image_index)
        spacing = 1 if min(current_cell.width(), current_cell.height()) >= _MIN_SEPARATED_CELL_PX else 0
        if self._cell_pixmap.size() != self.size() * pixel_ratio:
            self._cell_pixmap = QPixmap(self.size() * pixel_ratio)
            self._cell_pixmap.setDevicePixelRatio(pixel_ratio)
            self._cell_pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(self._cell_pixmap) as painter:
                self._paint_cells(painter, loaded_image, spacing)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._cell_pixmap)
            painter.setPen(QPen(QColor("white"), 2, j=Qt.PenJoinStyle.MiterJoin))
            painter.drawRect(current_cell.adjusted(0, 0, -spacing, -spacing))
            self._paint_labels(painter)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (series := self._session.selection.series) is None:
            return
        (column_count, row_count), grid_rect = self._get_grid_size(), self._get_grid_rect()
        offset = event.position() - grid_rect.topLeft()
        column = min(max(int(offset.x() / grid_rect.width() * column_count), 0), column_count - 1)
        row = min(max(int(offset.y() / grid_rect.height() * row_count), 0), row_count - 1)
        slice_index, phase_index = (row, column) if series.phase_count > 1 else (column, 0)
        self._session.navigator.scroll_to(slice_index, phase_index)

    @override
    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self._context_menu.popup(event.globalPos())

    def _request_repaint(self) -> None:
        self.update()

    def _invalidate_cells(self) -> None:
        self._cell_pixmap = QPixmap()
        self.update()

    def _get_statuses(self) -> dict[ImageIndex, ReviewStatus]:
        """Return the status of each stored outline, and of each proposal of the running propagation."""
        stack, run = self._stack_controller.stack, self._propagation.current_run
        if stack is None:
            return {}
        proposals = run.proposals if run and run.stack == stack else {}
        outlines = {index: outline for index, (outline, _) in proposals.items()} | stack.outlines
        return {index: outline.status for index, outline in outlines.items()}

    def _paint_cells(self, painter: QPainter, loaded_image: LoadedImage, spacing: int) -> None:
        series, statuses = loaded_image.series, self._get_statuses()
        options = get_measurement_options(self._session.project, loaded_image.place.case)
        indices_by_style: dict[tuple[ReviewStatus | None, bool], list[ImageIndex]] = defaultdict(list)
        selected_range = self._stack_controller.selected_range
        stack = self._stack_controller.stack
        limited_indices = stack.find_indices_beyond_limits() if stack else set()
        for index, _ in series.iter_image_infos():
            is_excluded = index[0] in options.excluded_slices or index in limited_indices
            is_dimmed = is_excluded or index not in selected_range
            indices_by_style[statuses.get(index), is_dimmed].append(index)
        painter.setPen(Qt.PenStyle.NoPen)
        for (status, is_dimmed), indices in indices_by_style.items():
            painter.setBrush(to_qcolor(_get_status_color(status), 0.25 if is_dimmed else 0.75))
            painter.drawRects(self._get_cell_rects(indices, spacing))
        painter.setPen(QPen(QColor(theme.TEXT), 1))
        for slice_index in options.excluded_slices:
            first_cell = self.get_cell_rect((slice_index, 0))
            last_cell = self.get_cell_rect((slice_index, series.phase_count - 1))
            y = first_cell.center().y()
            painter.drawLine(QPointF(first_cell.left(), y), QPointF(last_cell.right() - 1, y))

    def _get_cell_rects(self, indices: Iterable[ImageIndex], spacing: int) -> list[QRectF]:
        (column_count, row_count), grid_rect = self._get_grid_size(), self._get_grid_rect()
        left, top = grid_rect.left(), grid_rect.top()
        width, height = grid_rect.width() / column_count, grid_rect.height() / row_count
        # In a single row, one of the two indices is always 0.
        cells = (index if row_count > 1 else (0, sum(index)) for index in indices)
        return [
            QRectF(left + column * width, top + row * height, width - spacing, height - spacing)
            for row, column in cells
        ]

    def _get_grid_size(self) -> tuple[int, int]:
        """Return the column count and the row count."""
        full_range = self._stack_controller.full_range
        slice_count, phase_count = len(full_range.slices), len(full_range.phases)
        return (phase_count, slice_count) if phase_count > 1 else (slice_count, 1)

    def _get_grid_rect(self) -> QRectF:
        _, row_count = self._get_grid_size()
        left_margin = _LEFT_MARGIN_PX if row_count > 1 else 1
        grid_rect = QRectF(self.rect()).adjusted(left_margin, _TOP_MARGIN_PX, -1, -1)
        grid_rect.setHeight(min(grid_rect.height(), row_count * _MAX_CELL_HEIGHT_PX))
        return grid_rect

    def _paint_labels(self, painter: QPainter) -> None:
        (column_count, row_count), grid_rect = self._get_grid_size(), self._get_grid_rect()
        font = painter.font()
        font.setPointSizeF(font.pointSizeF() * 0.85)
        painter.setFont(font)
        painter.setPen(QColor(theme.MUTED))
        if row_count > 1:
            column_title = "Phase"
        else:
            column_title = "Slice" if len(self._stack_controller.full_range.slices) > 1 else "Frame"
        top_margin = QRectF(grid_rect.left(), 0, grid_rect.width(), _TOP_MARGIN_PX)
        painter.drawText(top_margin, _Align.AlignLeft, "1")
        painter.drawText(top_margin, _Align.AlignHCenter, column_title)
        painter.drawText(top_margin, _Align.AlignRight, str(column_count))
        if row_count > 1:
            left_margin = QRectF(0, grid_rect.top(), _LEFT_MARGIN_PX - 4, grid_rect.height())
            painter.drawText(left_margin, _Align.AlignRight | _Align.AlignTop, "1")
            painter.drawText(left_margin, _Align.AlignRight | _Align.AlignBottom, str(row_count))
            painter.translate(left_margin.center())
            painter.rotate(-90)
            painter.drawText(QRectF(-30, -6, 60, 16), _Align.AlignCenter, "Slice")


def _get_status_color(status: ReviewStatus | None) -> str:
    if status is None:
        return theme.RAISED
    return theme.DISABLED if status is ReviewStatus.REJECTED else STATUS_STYLES[status][1]
