"""Drawing over the image. Positions are in image pixels; widths and radii are in screen pixels."""

import math

import numpy as np
import shiboken6
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF, QRegion, QTransform

from wormtrail.app.viewer.viewport import Viewport
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import Contour, FloatArray, Point
from wormtrail.core.geometry.patient import ImagePlane

_LABEL_BACKGROUND = QColor(0, 0, 0, 190)
TEXT_BACKGROUND = QColor(0, 0, 0, 160)
# Qt strokes a path 25 times faster with a pen of one device pixel, so a dense path gets several thin passes.
_MAX_WIDE_PEN_VERTEX_COUNT = 256
_THIN_PASS_COUNT = 3
_MIN_VERTEX_DISTANCE_PX = 2
_MAX_THIN_PASS_WIDTH_PX = 4


def to_qpolygon(points: FloatArray) -> QPolygonF:
    """Copy (n, 2) `points` into the polygon's buffer, 100 times faster than one QPointF per vertex."""
    polygon = QPolygonF()
    if len(points):
        polygon.resize(len(points))
        buffer = shiboken6.VoidPtr(polygon.data(), 16 * len(points), True)  # type: ignore[arg-type, call-arg]
        np.frombuffer(buffer, np.float64).reshape(-1, 2)[:] = points  # type: ignore[call-overload]
    return polygon


def _drop_close_vertices(points: FloatArray) -> FloatArray:
    """Decimate the (n, 2) screen `points` by arc length, preserving the path's and long edges' endpoints."""
    lengths = np.hypot(*(points[1:] - points[:-1]).T)
    bins = lengths.cumsum() // _MIN_VERTEX_DISTANCE_PX
    selection_mask = np.ones(len(points), np.bool_)
    selection_mask[2:-1] = (bins[1:-1] != bins[:-2]) | (lengths[2:] > _MIN_VERTEX_DISTANCE_PX)
    return points[selection_mask]


def to_qcolor(color: str, opacity: float) -> QColor:
    qcolor = QColor(color)
    qcolor.setAlphaF(qcolor.alphaF() * opacity)
    return qcolor


def draw_text_with_background(
    painter: QPainter, rect: QRectF, alignment: Qt.AlignmentFlag, text: str, color: str
) -> None:
    """Draw plain `text` on a translucent dark background, so that it is legible over bright pixels."""
    if text:
        painter.fillRect(painter.boundingRect(rect, alignment, text).adjusted(-3, 0, 3, 0), TEXT_BACKGROUND)
    painter.setPen(QColor(color))
    painter.drawText(rect, alignment, text)


class OverlayPainter:
    """Wraps a QPainter for one frame, and transforms image coordinates through `viewport`."""

    def __init__(
        self,
        painter: QPainter,
        viewport: Viewport,
        plane: ImagePlane | None = None,
        *,
        is_reformat: bool = False,
    ) -> None:
        self.painter = painter
        self.viewport = viewport
        self.is_reformat = is_reformat
        self.plane = plane
        """The position of the image in the patient, if it is known."""
        self._label_rects: list[QRectF] = []
        self._thinned_path: tuple[FloatArray, QPolygonF] | None = None

    def draw_polyline(
        self,
        points: FloatArray,
        color: str = theme.ACCENT,
        *,
        closed: bool = False,
        width: float = 1.6,
        dashed: bool = False,
        opacity: float = 1.0,
    ) -> None:
        """Draw a path through the (n, 2) `points`."""
        pen = QPen(to_qcolor(color, opacity), width)
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)
        if dashed:
            pen.setDashPattern([4, 2.5])
        self.painter.setBrush(Qt.BrushStyle.NoBrush)
        draw_path = self.painter.drawPolygon if closed else self.painter.drawPolyline
        pixel_ratio = self.painter.device().devicePixelRatioF()
        if (
            len(points) <= _MAX_WIDE_PEN_VERTEX_COUNT
            or not 1 / pixel_ratio < width <= _MAX_THIN_PASS_WIDTH_PX
        ):
            self.painter.setPen(pen)
            draw_path(to_qpolygon(self.viewport.to_screen(points)))
            return
        pen.setCosmetic(True)
        pen.setWidth(1)
        if dashed:
            pen.setDashPattern([length * width * pixel_ratio for length in pen.dashPattern()])
        self.painter.setPen(pen)
        polygon, radius = self._get_thinned_polygon(points), (width - 1 / pixel_ratio) / 2
        pass_count = round(_THIN_PASS_COUNT * pixel_ratio)
        for index in range(pass_count):
            angle = math.tau * index / pass_count
            draw_path(polygon.translated(radius * math.cos(angle), radius * math.sin(angle)))

    def fill_contours(self, contours: tuple[Contour, ...], color: str, opacity: float) -> None:
        """Fill the interior of `contours`, by the even-odd rule."""
        path = QPainterPath()
        for contour in contours:
            path.addPolygon(to_qpolygon(self.viewport.to_screen(contour)))
        self.painter.fillPath(path, to_qcolor(color, opacity))

    def draw_points(
        self, points: FloatArray, color: str = theme.ACCENT, radius: float = 3.0, opacity: float = 1.0
    ) -> None:
        """Draw a marker at each of the (n, 2) `points`."""
        pen = QPen(to_qcolor(color, opacity), 2 * radius)
        pen.setCapStyle(Qt.PenCapStyle.RoundCap if radius > 1 else Qt.PenCapStyle.SquareCap)
        self.painter.setPen(pen)
        self.painter.drawPoints(to_qpolygon(self.viewport.to_screen(points)))

    def draw_circle(self, center: Point, radius: float, color: str = theme.ACCENT) -> None:
        """Draw a circle of `radius` screen pixels, independent of the image's pixel aspect ratio."""
        self.painter.setPen(QPen(QColor(color), 1.2))
        self.painter.setBrush(Qt.BrushStyle.NoBrush)
        self.painter.drawEllipse(QPointF(*self.viewport.to_screen(center)), radius, radius)

    def draw_label(self, anchor: Point, text: str, color: str = theme.TEXT) -> None:
        """Draw `text` next to `anchor`, inside the viewport and without overlapping earlier labels."""
        size = self.painter.fontMetrics().size(0, text)
        x, y = self.viewport.to_screen(anchor)
        rect = QRectF(0, 0, size.width() + 10, size.height() + 4)
        rect.moveLeft(max(0, min(x + 8, self.viewport.size[0] - rect.width())))
        rect.moveTop(max(0, min(y - rect.height() - 4, self.viewport.size[1] - rect.height())))
        rect = self._avoid_label_overlap(rect)
        self._label_rects.append(rect)
        self.painter.setPen(Qt.PenStyle.NoPen)
        self.painter.setBrush(_LABEL_BACKGROUND)
        self.painter.drawRoundedRect(rect, 3, 3)
        self.painter.setPen(QColor(color))
        self.painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)

    def compute_clip_region(self, corners: FloatArray) -> QRegion:
        """Return the screen region of the rectangle with the two opposite `corners`."""
        min_corner, max_corner = np.sort(self.viewport.to_screen(corners), axis=0)
        return QRegion(QRectF(*min_corner, *(max_corner - min_corner)).toRect())

    def draw_image(self, qimage: QImage, corners: FloatArray) -> None:
        """Draw `qimage` with its top-left, top-right and bottom-left corners at the (3, 2) `corners`."""
        origin, top_right, bottom_left = self.viewport.to_screen(corners)
        x_step, y_step = (top_right - origin) / qimage.width(), (bottom_left - origin) / qimage.height()
        self.painter.save()
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        self.painter.setTransform(QTransform(*x_step, *y_step, *origin), True)
        self.painter.drawImage(0, 0, qimage)
        self.painter.restore()

    def _get_thinned_polygon(self, points: FloatArray) -> QPolygonF:
        """Cache the latest result, since an outline and its border have the same `points`."""
        if self._thinned_path is None or self._thinned_path[0] is not points:
            self._thinned_path = points, to_qpolygon(_drop_close_vertices(self.viewport.to_screen(points)))
        return self._thinned_path[1]

    def _avoid_label_overlap(self, rect: QRectF) -> QRectF:
        """Return the nearest vertical shift of `rect` that overlaps no label, or `rect` if there is none."""
        line_offsets = sorted(range(-len(self._label_rects) * 2, len(self._label_rects) * 2 + 1), key=abs)
        for candidate in (rect.translated(0, offset * (rect.height() + 2)) for offset in line_offsets):
            is_visible = candidate.top() >= 0 and candidate.bottom() <= self.viewport.size[1]
            if is_visible and not any(map(candidate.intersects, self._label_rects)):
                return candidate
        return rect
