"""All slices at end-diastole and end-systole, with a handle for each basal and apical limit."""

from dataclasses import dataclass, replace
from typing import override

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.cardiac_view import CardiacViewController
from wormtrail.app.panels.cardiac.grid_layout import GridLayout
from wormtrail.app.panels.cardiac.tiles import TileRenderer
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.overlay import OverlayPainter, draw_text_with_background
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.viewer.viewport import Viewport
from wormtrail.app.widgets import theme
from wormtrail.core.measure.ventricle_ends import is_base_first
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.workflows.heart_overview import HeartOverview

_ROW_TITLES = ("ED", "ES")
_GRAB_RADIUS_PX = 7
_HANDLE_LABEL_SIZE_PX = 40, 16
_EXCLUDED_SHADE = QColor(0, 0, 0, 70)
_Align = Qt.AlignmentFlag

type _Tiles = tuple[dict[ImageIndex, QImage], dict[int, tuple[QImage, Viewport]]]


@dataclass(frozen=True)
class LimitHandle:
    row: int
    is_first: bool
    slice_index: int
    title: str
    is_user_set: bool


class SliceGrid(QWidget):
    """Uses the window and orientation of the active pane of `viewer`."""

    def __init__(self, controller: CardiacViewController, viewer: Viewer) -> None:
        super().__init__()
        self._controller, self._viewer = controller, viewer
        self.handles: dict[tuple[int, bool], LimitHandle] = {}
        """By row and `is_first`."""
        self._dragged_handle: LimitHandle | None = None
        """The handle under the pressed mouse button, as it was before the drag."""
        self._tiles: _Tiles = {}, {}
        self._render_worker = Worker(self)
        self.setMouseTracking(True)
        self.setMinimumSize(240, 160)
        self.setAccessibleName("Slices at end-diastole and end-systole")
        controller.overview_changed.connect(self._show_overview)
        viewer.session.selection.image_changed.connect(self._request_repaint)
        for pane in viewer.panes:
            pane.intensity_mapping_changed.connect(self._render_tiles)
        self._show_overview()

    @property
    def grid_layout(self) -> GridLayout:
        """Requires an overview."""
        overview = self._controller.overview
        assert overview
        slice_count = overview.measurement_input.series.slice_count
        return GridLayout.from_size(self.size(), slice_count, has_long_axis=overview.long_axis is not None)

    def get_handle_rect(self, handle: LimitHandle) -> QRectF:
        """Return the rectangle of the label of `handle`, in a corner of its tile."""
        tile, label = (
            self.grid_layout.get_tile_rect(handle.slice_index, handle.row),
            QRectF(0, 0, *_HANDLE_LABEL_SIZE_PX),
        )
        if handle.is_first:
            label.moveBottomLeft(tile.bottomLeft())
        else:
            label.moveBottomRight(tile.bottomRight())
        return label

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._render_tiles()

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        if (overview := self._controller.overview) is None:
            return
        layout = self.grid_layout
        with QPainter(self) as painter:
            for row, phase in enumerate(overview.phases):
                for z in range(layout.slice_count):
                    self._paint_tile(painter, overview, layout.get_tile_rect(z, row), (z, phase), row)
                self._paint_long_axis(painter, overview, layout.get_long_axis_rect(row), row)
            self._paint_headers(painter, overview, layout)
            for handle in self.handles.values():
                self._paint_handle(painter, layout.get_tile_rect(handle.slice_index, handle.row), handle)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (overview := self._controller.overview) and event.button() is Qt.MouseButton.LeftButton:
            self._dragged_handle = self._find_handle(event.position())
            if not self._dragged_handle and (tile := self.grid_layout.find_tile(event.position())):
                self._controller.go_to_image((tile[0], overview.phases[tile[1]]))

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (handle := self._dragged_handle) is None:
            is_over_handle = self._find_handle(event.position()) is not None
            self.setCursor(Qt.CursorShape.SplitHCursor if is_over_handle else Qt.CursorShape.ArrowCursor)
            return
        slice_index = self.grid_layout.find_nearest_edge(event.position(), is_left=handle.is_first)
        if self.get_handle_rect(handle).contains(event.position()):
            slice_index = handle.slice_index
        # A volume needs two slices.
        other_index = self.handles[handle.row, not handle.is_first].slice_index
        slice_index = (
            min(slice_index, other_index - 1) if handle.is_first else max(slice_index, other_index + 1)
        )
        if 0 <= slice_index < self.grid_layout.slice_count:
            self.handles[handle.row, handle.is_first] = replace(handle, slice_index=slice_index)
            self.update()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        handle, self._dragged_handle = self._dragged_handle, None
        if handle and (index := self.handles[handle.row, handle.is_first].slice_index) != handle.slice_index:
            self._controller.set_limit(index, is_systole=handle.row == 1, is_first=handle.is_first)

    def _request_repaint(self) -> None:
        self.update()

    def _show_overview(self) -> None:
        overview = self._controller.overview
        self.handles = _create_handles(overview) if overview else {}
        self._dragged_handle = None
        self._render_tiles()
        self.update()

    def _render_tiles(self) -> None:
        overview, pane = self._controller.overview, self._viewer.active_pane
        if overview is None or pane.image is None:
            self._render_worker.cancel()
            self._set_tiles(({}, {}))
            return
        layout = self.grid_layout
        renderer = TileRenderer(
            overview,
            pane.display_state.selected_window,
            pane.intensity_mapping.inverted,
            pane.viewport.orientation,
            self.devicePixelRatioF(),
        )
        self._render_worker.start(
            lambda _: (
                renderer.render_slices(layout.tile_size_px),
                renderer.render_long_axis(layout.long_axis_size_px),
            ),
            self._set_tiles,
        )

    def _set_tiles(self, tiles: _Tiles) -> None:
        self._tiles = tiles
        self.update()

    def _find_handle(self, position: QPointF) -> LimitHandle | None:
        for handle in self.handles.values():
            tile = self.grid_layout.get_tile_rect(handle.slice_index, handle.row)
            edge_x = tile.left() if handle.is_first else tile.right()
            bar = QRectF(edge_x - _GRAB_RADIUS_PX, tile.top(), 2 * _GRAB_RADIUS_PX, tile.height())
            if bar.contains(position) or self.get_handle_rect(handle).contains(position):
                return handle
        return None

    def _is_within_handles(self, slice_index: int, row: int) -> bool:
        first, last = self.handles.get((row, True)), self.handles.get((row, False))
        return bool(first and last and first.slice_index <= slice_index <= last.slice_index)

    def _paint_tile(
        self, painter: QPainter, overview: HeartOverview, rect: QRectF, index: ImageIndex, row: int
    ) -> None:
        painter.fillRect(rect, Qt.GlobalColor.black)
        if qimage := self._tiles[0].get(index):
            painter.drawImage(rect, qimage)
        is_excluded = index[0] in overview.measurement_input.options.excluded_slices
        if is_excluded or not self._is_within_handles(index[0], row):
            painter.fillRect(rect, _EXCLUDED_SHADE)
        needs_review = any(
            outline.status is ReviewStatus.NEEDS_REVIEW
            and overview.measurement_input.is_included(structure, index)
            for structure in overview.structures
            if (outline := structure.outlines.get(index))
        )
        text = "Excluded" if is_excluded else "Review" if needs_review else ""
        draw_text_with_background(painter, rect.adjusted(5, 2, -5, 0), _Align.AlignRight, text, theme.WARNING)
        place, error = self._viewer.session.selection.place, overview.selected.error
        is_error = error is not None and error.image_index == index
        if is_error or (place and place.image_index == index):
            painter.setPen(QPen(QColor(theme.ERROR if is_error else theme.TEXT), 2 if is_error else 1))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(rect.adjusted(1, 1, -1, -1))

    def _paint_headers(self, painter: QPainter, overview: HeartOverview, layout: GridLayout) -> None:
        painter.setPen(QColor(theme.MUTED))
        for z in range(layout.slice_count):
            tile = layout.get_tile_rect(z, 0)
            painter.drawText(
                tile.translated(0, -tile.height()), _Align.AlignHCenter | _Align.AlignBottom, str(z + 1)
            )
        for z in range(0, layout.slice_count, layout.column_count):
            for row, phase in enumerate(overview.phases):
                tile = layout.get_tile_rect(z, row)
                painter.save()
                painter.translate(tile.bottomLeft())
                painter.rotate(-90)
                label_rect = QRectF(0, -tile.left(), tile.height(), tile.left() - 3)
                painter.drawText(label_rect, _Align.AlignCenter, f"{_ROW_TITLES[row]}, phase {phase + 1}")
                painter.restore()

    def _paint_handle(self, painter: QPainter, tile: QRectF, handle: LimitHandle) -> None:
        color = QColor(theme.SUCCESS if handle.is_user_set else theme.ACCENT)
        edge_x = tile.left() if handle.is_first else tile.right()
        painter.fillRect(QRectF(edge_x - 2, tile.top(), 4, tile.height()), color)
        painter.fillRect(self.get_handle_rect(handle), color)
        painter.setPen(QColor(theme.BACKGROUND))
        painter.drawText(self.get_handle_rect(handle), _Align.AlignCenter, handle.title)

    def _paint_long_axis(self, painter: QPainter, overview: HeartOverview, rect: QRectF, row: int) -> None:
        if not (overview.long_axis and (tile := self._tiles[1].get(overview.phases[row]))):
            return
        qimage, viewport = tile
        painter.save()
        painter.drawImage(rect, qimage)
        painter.setClipRect(rect)
        painter.translate(rect.topLeft())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        overlay = OverlayPainter(painter, replace(viewport, size=(rect.width(), rect.height())))
        for z, line in enumerate(overview.long_axis.cut_lines):
            is_included = self._is_within_handles(z, row)
            color = theme.ACCENT if is_included else theme.MUTED
            overlay.draw_polyline(line, color, width=1, dashed=not is_included, opacity=0.7)
        for handle in self.handles.values():
            if handle.row == row:
                line = overview.long_axis.cut_lines[handle.slice_index]
                overlay.draw_polyline(line, theme.SUCCESS if handle.is_user_set else theme.ACCENT, width=2)
                overlay.draw_label(tuple(line[0]), f"{handle.title} {handle.slice_index + 1}")
        painter.restore()
        draw_text_with_background(
            painter, rect.adjusted(5, 2, 0, 0), _Align.AlignLeft, _ROW_TITLES[row], theme.TEXT
        )


def _create_handles(overview: HeartOverview) -> dict[tuple[int, bool], LimitHandle]:
    """Place a handle at each limit that the user set, and otherwise at the end of the outlines."""
    cycle, limits = overview.selected.cycle, overview.selected.ventricle.cavity.limits
    last_slice, base_is_first = overview.measurement_input.series.slice_count - 1, is_base_first(cycle)
    handles = {}
    for row, (volume, ends) in enumerate(
        ((cycle.diastole, limits.diastole), (cycle.systole, limits.systole))
    ):
        outlined_slices = volume.slice_indices or (0, last_slice)
        for is_first, limit, outlined in (
            (True, ends.first, outlined_slices[0]),
            (False, ends.last, outlined_slices[-1]),
        ):
            title = "Base" if is_first == base_is_first else "Apex"
            slice_index = outlined if limit is None else limit
            handles[row, is_first] = LimitHandle(row, is_first, slice_index, title, limit is not None)
    return handles
