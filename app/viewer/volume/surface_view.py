"""The 3D view: shaded surfaces of the visible structures, rendered in software."""

from dataclasses import replace
from typing import override

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.cached_layer import CachedLayer
from wormtrail.app.viewer.crosshair_overlay import ORIENTATION_COLORS
from wormtrail.app.viewer.pane import MAX_CLICK_DISTANCE_PX, ZOOM_PER_PIXEL, compute_wheel_zoom
from wormtrail.app.viewer.readouts import format_direction
from wormtrail.app.viewer.volume.reformat_pane import describe_missing_volume
from wormtrail.app.viewer.volume.structures import VolumeStructures
from wormtrail.app.viewer.volume.surface_scene import SurfaceScene
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import limit_samples
from wormtrail.core.imaging.surface_rendering import Camera, RenderedFrame, render_surfaces
from wormtrail.core.model.view_state import Orientation

_Button = Qt.MouseButton
_RADIANS_PER_PIXEL = 0.01
_MIN_RADIUS_MM, _MAX_RADIUS_MM = 2.0, 5000.0
_FIT_MARGIN = 1.08
_FIT_VERTEX_COUNT = 3000
_MARKER_RADIUS_PX, _MARKER_LABEL_RADIUS_PX = 26, 9
_TEXT_MARGIN_PX = 8
_CURSOR_RADIUS_PX = 7


class SurfaceView(QWidget):
    """The left button rotates, the middle button pans, and the right button and the wheel zoom.

    A click on a surface moves the crosshair there. The camera fits the surfaces until the user pans or zooms.
    """

    def __init__(self, session: Session, structures: VolumeStructures) -> None:
        super().__init__()
        self._session = session
        self.scene = SurfaceScene(session, structures, self)
        self.camera = Camera(np.zeros(3), _MIN_RADIUS_MM)
        self._is_fitted = True
        self._cached_frame: tuple[object, RenderedFrame] | None = None
        self._press_position = self._last_position = QPointF()
        self._is_click = False
        self._painted_cursor_rect = QRect()
        self._marker_layer = CachedLayer()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(160, 160)
        self.setAccessibleName("3D view")
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.scene.surfaces_changed.connect(self._handle_scene_change)
        session.crosshair.changed.connect(self._repaint_cursor)
        session.selection.series_changed.connect(self.reset_camera)
        for signal in (
            structures.changed,
            session.view_state.settings_changed,
            session.volume_loader.changed,
        ):
            signal.connect(self._schedule_repaint)

    def reset_camera(self) -> None:
        self.camera, self._is_fitted = Camera(np.zeros(3), _MIN_RADIUS_MM), True
        self._handle_scene_change()

    def render_frame(self) -> RenderedFrame:
        """Return the frame for the current camera and size, in device pixels."""
        size = self.size() * self.devicePixelRatioF()
        key = self.camera, size
        if self._cached_frame is None or self._cached_frame[0] != key:
            self._cached_frame = (
                key,
                render_surfaces(self.scene.surfaces, self.camera, (size.width(), size.height())),
            )
        return self._cached_frame[1]

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.scene.surfaces:
                self._paint_scene(painter)
            else:
                painter.fillRect(self.rect(), Qt.GlobalColor.black)
                painter.setPen(QColor(theme.MUTED))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, self.get_placeholder_text())
            painter.setPen(QColor(theme.BORDER))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5))

    def get_placeholder_text(self) -> str:
        if self._session.volume_loader.volume is None:
            return describe_missing_volume(self._session)
        return (
            "No structure to show in 3D."
            if self.scene.is_up_to_date
            else "Computing the surfaces\N{HORIZONTAL ELLIPSIS}"
        )

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press_position = self._last_position = event.position()
        self._is_click = event.button() == _Button.LeftButton

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._is_click &= (event.position() - self._press_position).manhattanLength() <= MAX_CLICK_DISTANCE_PX
        if self._is_click:
            return
        delta, self._last_position = event.position() - self._last_position, event.position()
        if event.buttons() & _Button.LeftButton:
            self.camera = self.camera.rotate_by(
                delta.x() * _RADIANS_PER_PIXEL, delta.y() * _RADIANS_PER_PIXEL
            )
        elif event.buttons() & _Button.MiddleButton:
            self.camera = self.camera.pan_by((delta.x(), delta.y()), (self.width(), self.height()))
            self._is_fitted = False
        elif event.buttons() & _Button.RightButton:
            self._zoom_camera(ZOOM_PER_PIXEL ** -delta.y())
        self.update()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pixel = (event.position() * self.devicePixelRatioF()).toPoint()
        if self._is_click and (hit := self.render_frame().pick_surface(pixel.x(), pixel.y())):
            self._session.crosshair.move_to(hit[1])

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom_camera(compute_wheel_zoom(event.angleDelta().y()))

    def _zoom_camera(self, factor: float) -> None:
        radius_mm = min(max(self.camera.radius_mm / factor, _MIN_RADIUS_MM), _MAX_RADIUS_MM)
        self.camera, self._is_fitted = replace(self.camera, radius_mm=radius_mm), False
        self.update()

    def _schedule_repaint(self) -> None:
        self.update()

    def _repaint_cursor(self) -> None:
        if self.isVisible():
            self.update(self._painted_cursor_rect)
            self.update(self._compute_cursor_rect())

    def _compute_cursor_rect(self) -> QRect:
        """Return the bounds of the crosshair's marker, which are empty if it is not displayed."""
        cursor = self._session.crosshair.cursor
        if cursor is None or not self._session.view_state.crosshair_visible:
            return QRect()
        x, y, _ = self.camera.to_screen(cursor, (self.width(), self.height())).round().astype(int).tolist()
        return QRect(
            x - _CURSOR_RADIUS_PX, y - _CURSOR_RADIUS_PX, 2 * _CURSOR_RADIUS_PX + 1, 2 * _CURSOR_RADIUS_PX + 1
        )

    def _handle_scene_change(self) -> None:
        self._cached_frame = None
        if self._is_fitted and self.scene.surfaces:
            vertices = np.concatenate(
                [limit_samples(surface.vertices, _FIT_VERTEX_COUNT) for surface, _ in self.scene.surfaces]
            )
            center = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
            radius_mm = _FIT_MARGIN * float(np.linalg.norm(vertices - center, axis=1).max())
            self.camera = replace(self.camera, center=center, radius_mm=max(radius_mm, _MIN_RADIUS_MM))
        self.update()

    def _paint_scene(self, painter: QPainter) -> None:
        pixels = self.render_frame().pixels
        qimage = QImage(pixels.data, pixels.shape[1], len(pixels), QImage.Format.Format_RGB32)
        painter.drawImage(self.rect(), qimage)
        rect = self._painted_cursor_rect = self._compute_cursor_rect()
        if not rect.isEmpty():
            arm_margin = _CURSOR_RADIUS_PX - 1
            arms = rect.adjusted(0, arm_margin, 0, -arm_margin), rect.adjusted(arm_margin, 0, -arm_margin, 0)
            for color, inset in (("black", 0), ("white", 1)):
                for arm in arms:
                    painter.fillRect(arm.adjusted(inset, inset, -inset, -inset), QColor(color))
        image = self._session.selection.image
        if image and image.directions:
            self._marker_layer.paint_layer(self, painter, self.camera, self._paint_orientation_marker)
        painter.setPen(QColor(theme.TEXT))
        title = "3D" if self.scene.is_up_to_date else "3D (updating)"
        painter.drawText(self.rect().adjusted(_TEXT_MARGIN_PX, _TEXT_MARGIN_PX, 0, 0), 0, title)

    def _paint_orientation_marker(self, painter: QPainter) -> None:
        """Draw the six patient directions from back to front, with those that point away dimmed."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        center = np.array([0, self.height()]) + np.array([1, -1]) * (
            _MARKER_RADIUS_PX + 2 * _MARKER_LABEL_RADIUS_PX + _TEXT_MARGIN_PX
        )
        directions = np.concatenate((np.eye(3), -np.eye(3)))
        for direction in sorted(directions, key=lambda direction: -direction @ self.camera.axes[2]):
            *offset, depth = self.camera.axes @ direction
            tip = center + _MARKER_RADIUS_PX * np.array(offset)
            color = QColor(ORIENTATION_COLORS[Orientation(np.abs(direction).argmax())])
            painter.setPen(QPen(color.darker(200) if depth > 0.3 else color, 1.5))
            painter.drawLine(QLineF(*center, *tip))
            painter.setBrush(Qt.GlobalColor.black)
            x, y = tip + _MARKER_LABEL_RADIUS_PX * (np.array(offset) - 1)
            label_rect = QRectF(x, y, 2 * _MARKER_LABEL_RADIUS_PX, 2 * _MARKER_LABEL_RADIUS_PX)
            painter.drawEllipse(label_rect)
            painter.drawText(label_rect, Qt.AlignmentFlag.AlignCenter, format_direction(direction))
