"""The widget that all plots share: axes, legend, hover readout, zoom and pan."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QMouseEvent, QPainter, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QGraphicsItem, QSizePolicy, QWidget

from wormtrail.app.widgets import theme
from wormtrail.app.widgets.factories import create_action, create_label, create_tool_button
from wormtrail.core.geometry.arrays import FloatArray

ZOOM_HINT = "Ctrl+wheel zooms, and a drag with the middle button pans."
_ZOOM_PER_NOTCH = 1.25
_ANGLE_DELTA_PER_NOTCH = 120
_MAX_ZOOM = 30
_PICK_RADIUS_PX = 12
_FONT_SCALE = 0.88
_OVERLAY_MARGIN_PX = 3
_MAX_LEGEND_ENTRIES = 4
_MAX_LEGEND_LABEL_WIDTH_PX = 130


@dataclass(frozen=True)
class Readout:
    """Plain text for the pointer's position, and the (x, y) data point to highlight."""

    text: str
    point: FloatArray | None = None


class Plot(QWidget):
    """A pyqtgraph view box with optional axes and a legend.

    A `position` is (x, y) in widget pixels, and a `point` is (x, y) in data coordinates.

    This widget handles all input, and pyqtgraph receives none. So the plain wheel scrolls the enclosing
    panel, and no plot opens a context menu or takes the keyboard focus. `pg.PlotItem` is avoided because it
    creates parentless menus and forms even when its menu is disabled.
    """

    visible_range_changed = Signal(object)
    """Emitted with the (2, 2) visible range after the user zooms or pans."""
    prefers_readout_at_bottom = False

    def __init__(self, name: str, usage_hint: str = "", background: str = theme.BACKGROUND) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setToolTip(f"{usage_hint}\n{ZOOM_HINT}".strip())
        self.setMouseTracking(True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.axes: dict[str, pg.AxisItem] = {}
        self._bounds: FloatArray = np.array([(0.0, 0.0), (1.0, 1.0)])
        self._visible_range = self._bounds
        self._drag_position: FloatArray | None = None
        self._small_font = QFont(self.font())
        self._small_font.setPointSizeF(self.font().pointSizeF() * _FONT_SCALE)

        self._graphics_view = pg.GraphicsView(self, useOpenGL=False, background=background)
        self._graphics_view.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._graphics_view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._graphics_view.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        self._grid = pg.GraphicsLayout()
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(0)
        self._graphics_view.setCentralItem(self._grid)
        self.view_box = pg.ViewBox(enableMouse=False, enableMenu=False)
        self.view_box.disableAutoRange()
        self._grid.addItem(self.view_box, 1, 1)
        self.legend: pg.LegendItem | None = None
        self.hover_marker = self.add_ring(theme.TEXT, diameter=11)
        self.hover_marker.setZValue(1)

        self.readout_label = create_label(wrap=False)
        self.readout_label.setFont(self._small_font)
        self.readout_label.setStyleSheet(f"background: {theme.RAISED}; border-radius: 3px; padding: 2px;")
        self.readout_label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.reset_zoom_button = create_tool_button(
            create_action(self, "Reset zoom", self._request_full_range, "fit-to-screen-outline")
        )
        self.reset_zoom_button.setStyleSheet(f"QToolButton {{ background: {theme.SELECTED}; }}")
        for overlay_widget in (self.readout_label, self.reset_zoom_button):
            overlay_widget.setParent(self)
            overlay_widget.hide()

    @property
    def is_zoomed(self) -> bool:
        return not np.allclose(self._visible_range, self._bounds)

    def add_axes(self, x_label: str, y_label: str, tick_scale: float = 1.0) -> None:
        """Add the bottom and left axes. Their ticks show data coordinates multiplied by `tick_scale`."""
        self._grid.setContentsMargins(5, 4, 8, 5)
        line_height = self.fontMetrics().height()
        for side, label, cell in (("bottom", x_label, (2, 1)), ("left", y_label, (1, 0))):
            axis = pg.AxisItem(side, pen=theme.DISABLED, textPen=theme.MUTED, linkView=self.view_box)
            axis.enableAutoSIPrefix(False)
            axis.setScale(tick_scale)
            axis.setStyle(tickFont=self._small_font, tickLength=3, maxTickLevel=0, tickTextOffset=2)
            axis.setTickDensity(1.5)
            axis.label.setFont(self._small_font)
            axis.setLabel(html.escape(label), color=theme.MUTED)
            self._grid.addItem(axis, *cell)
            self.axes[side] = axis
        # Fixed axis sizes prevent the data from shifting when the tick labels change.
        self.axes["bottom"].setHeight(2 * line_height + 2)
        self.axes["left"].setWidth(line_height + self.fontMetrics().horizontalAdvance("-000") + 4)

    def set_legend(self, entries: Sequence[tuple[str, Any]]) -> None:
        """Show one row of (plain-text label, scatter or curve item) entries above the plot."""
        if self.legend is None:
            self.legend = pg.LegendItem(
                size=(0, 0),  # The grid sets the geometry.
                frame=False,
                colCount=_MAX_LEGEND_ENTRIES,
                labelTextColor=theme.MUTED,
                labelTextSize=f"{self._small_font.pointSizeF():.0f}pt",
            )
            self.legend.layout.setContentsMargins(0, 0, 0, 0)
            self.legend.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
            self._grid.addItem(self.legend, 0, 0, colspan=2)
            self._grid.layout.setAlignment(self.legend, Qt.AlignmentFlag.AlignRight)
        self.legend.clear()
        for index, (label, item) in enumerate(entries):
            self.legend.addItem(item, html.escape(self._elide_text(label, _MAX_LEGEND_LABEL_WIDTH_PX)))
            # Keep each symbol nearer to its own label than to the previous one. A marker has its own margin.
            is_marker = isinstance(item, pg.ScatterPlotItem)
            self.legend.layout.setColumnSpacing(2 * index, 0 if is_marker else 2)
            self.legend.layout.setColumnSpacing(2 * index + 1, 7)

    def add_scatter(self, color: str, diameter: float, **options: object) -> pg.ScatterPlotItem:
        """Add filled markers of `diameter` pixels. `options` go to `pg.ScatterPlotItem`."""
        return self._add_item(
            pg.ScatterPlotItem(size=diameter, pen=None, brush=color, antialias=True, **options)
        )

    def add_ring(self, color: str, diameter: float) -> pg.ScatterPlotItem:
        """Add hollow markers of `diameter` pixels."""
        return self._add_item(pg.ScatterPlotItem(size=diameter, pen=create_pen(color, 1.3), brush=None))

    def add_curve(self, pen: QPen) -> pg.PlotCurveItem:
        """Add an item for `set_polylines`."""
        return self._add_item(pg.PlotCurveItem(pen=pen, antialias=True, connect="finite"))

    def add_image(self) -> pg.ImageItem:
        """Add an item for `set_image`."""
        return self._add_item(pg.ImageItem(axisOrder="row-major"))

    def set_bounds(self, bounds: ArrayLike) -> None:
        """Set the full view to `bounds`, the (2, 2) minimum and maximum corner. New bounds reset the zoom."""
        new_bounds = np.array(bounds, np.float64)
        has_same_bounds = np.array_equal(new_bounds, self._bounds)
        self._bounds = new_bounds
        self.set_visible_range(self._visible_range if has_same_bounds else new_bounds)

    def set_visible_range(self, visible_range: FloatArray) -> None:
        """Show the (2, 2) `visible_range`, shifted so that it lies within the bounds."""
        size = visible_range[1] - visible_range[0]
        minimum = np.maximum(np.minimum(visible_range[0], self._bounds[1] - size), self._bounds[0])
        self._visible_range = np.array([minimum, minimum + size])
        x_range, y_range = self._visible_range.T.tolist()
        self.view_box.setRange(xRange=x_range, yRange=y_range, padding=0)
        self.reset_zoom_button.setVisible(self.is_zoomed)
        self.clear_readout()

    def reset_zoom(self) -> None:
        self.set_visible_range(self._bounds)

    def to_screen(self, point: ArrayLike) -> QPoint:
        """Convert a data point to the nearest widget pixel."""
        return QPointF(*self._to_positions(np.asarray(point, np.float64))).toPoint()

    def to_data(self, position: FloatArray) -> FloatArray:
        """Convert a widget position to a data point."""
        return np.array(self.view_box.mapSceneToView(QPointF(*position)).toTuple())

    def find_nearest_point(self, points: FloatArray, position: FloatArray) -> int | None:
        """Return the index of the nearest of the (n, 2) data `points`, if it is within picking distance."""
        distances = np.hypot(*(self._to_positions(points) - position).T)
        return int(distances.argmin()) if len(points) and distances.min() <= _PICK_RADIUS_PX else None

    def get_readout(self, position: FloatArray) -> Readout | None:
        """Describe the data at `position`. Subclasses override it."""
        return None

    def handle_click(self, position: FloatArray) -> None:
        """Respond to a press of the left button. Subclasses override it."""

    def handle_drag(self, previous_position: FloatArray, position: FloatArray) -> None:
        """Respond to a move with the left button held. The default is to pan."""
        self._pan_view(previous_position, position)

    def clear_readout(self) -> None:
        self.readout_label.clear()
        self.readout_label.hide()
        self.hover_marker.clear()
        self.hover_marker.update()

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._graphics_view.setGeometry(self.rect())
        button = self.reset_zoom_button
        button.adjustSize()
        button.move(0, self.height() - button.height())

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = _get_position(event)
        self._drag_position = position if self._is_in_view_box(position) else None
        if self._drag_position is not None and event.button() == Qt.MouseButton.LeftButton:
            self.handle_click(position)

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position, previous_position = _get_position(event), self._drag_position
        if previous_position is not None:
            self._drag_position = position
            if event.buttons() & Qt.MouseButton.LeftButton:
                self.handle_drag(previous_position, position)
            elif event.buttons() & Qt.MouseButton.MiddleButton:
                self._pan_view(previous_position, position)
        self._show_readout(position)

    @override
    def leaveEvent(self, event: QEvent) -> None:
        self.clear_readout()

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        if not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            event.ignore()
            return
        event.accept()
        zoom = np.ptp(self._bounds[:, 0]) / np.ptp(self._visible_range[:, 0])
        notches = event.angleDelta().y() / _ANGLE_DELTA_PER_NOTCH
        new_zoom = np.clip(zoom * _ZOOM_PER_NOTCH**notches, 1, _MAX_ZOOM)
        anchor = self.to_data(_get_position(event))
        self._request_range(anchor + (self._visible_range - anchor) * zoom / new_zoom)

    def _add_item[Item: QGraphicsItem](self, item: Item) -> Item:
        self.view_box.addItem(item, ignoreBounds=True)
        return item

    def _to_positions(self, points: FloatArray) -> FloatArray:
        # The scene's coordinates equal the widget's, and the view only scales and translates.
        origin, unit = (
            np.array(self.view_box.mapViewToScene(QPointF(value, value)).toTuple()) for value in (0, 1)
        )
        return origin + points * (unit - origin)

    def _is_in_view_box(self, position: FloatArray) -> bool:
        return self.view_box.sceneBoundingRect().contains(QPointF(*position))

    def _pan_view(self, previous_position: FloatArray, position: FloatArray) -> None:
        self._request_range(self._visible_range + self.to_data(previous_position) - self.to_data(position))

    def _request_full_range(self) -> None:
        self._request_range(self._bounds)

    def _request_range(self, visible_range: FloatArray) -> None:
        self.set_visible_range(visible_range)
        self.visible_range_changed.emit(self._visible_range)

    def _show_readout(self, position: FloatArray) -> None:
        readout = self.get_readout(position) if self._is_in_view_box(position) else None
        if readout is None:
            self.clear_readout()
            return
        set_points(self.hover_marker, () if readout.point is None else readout.point)
        margin, label = _OVERLAY_MARGIN_PX, self.readout_label
        area = self.view_box.sceneBoundingRect().toRect().adjusted(margin, margin, -margin, -margin)
        lines = (self._elide_text(line, area.width() - 2 * margin) for line in readout.text.splitlines())
        label.setText("\n".join(lines))
        label.adjustSize()
        y, alternative_y = area.top(), area.bottom() - label.height()
        if self.prefers_readout_at_bottom:
            y, alternative_y = alternative_y, y
        would_cover_pointer = y - _PICK_RADIUS_PX < position[1] < y + label.height() + _PICK_RADIUS_PX
        label.move(area.left(), alternative_y if would_cover_pointer else y)
        label.show()

    def _elide_text(self, text: str, width: int) -> str:
        return self.readout_label.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, width)


def create_pen(
    color: str, width: float = 1.0, *, opacity: float = 1.0, style: Qt.PenStyle = Qt.PenStyle.SolidLine
) -> QPen:
    """Create a pen whose `width` in pixels is independent of the zoom."""
    pen_color = QColor(color)
    pen_color.setAlphaF(opacity)
    return pg.mkPen(pen_color, width=width, style=style)


def set_points(item: pg.ScatterPlotItem, points: ArrayLike, **options: object) -> None:
    """Replace the markers of `item` with the (n, 2) `points`. `options` go to its `setData`."""
    x, y = np.reshape(points, (-1, 2)).T
    item.setData(x=x, y=y, **options)
    item.update()


def set_polylines(item: pg.PlotCurveItem, polylines: Sequence[FloatArray], *, closed: bool = False) -> None:
    """Replace the data of `item` with separate (n, 2) `polylines`."""
    separator = np.full((1, 2), np.nan)
    parts = [part for line in polylines for part in (line, line[: 1 if closed else 0], separator)]
    x, y = np.concatenate(parts[:-1] or [np.empty((0, 2))]).T
    item.setData(x=x, y=y)


def set_image(item: pg.ImageItem, pixels: NDArray[np.uint8], bounds: FloatArray) -> None:
    """Show gray or RGB `pixels`, indexed [y, x], whose first and last centers are the (2, 2) `bounds`."""
    half_pixel = (bounds[1] - bounds[0]) / (np.array(pixels.shape[1::-1]) - 1) / 2
    item.setImage(pixels, autoLevels=False, levels=(0, 255))
    item.setRect(QRectF(QPointF(*bounds[0] - half_pixel), QPointF(*bounds[1] + half_pixel)))


def _get_position(event: QMouseEvent | QWheelEvent) -> FloatArray:
    return np.array([event.position().x(), event.position().y()])
