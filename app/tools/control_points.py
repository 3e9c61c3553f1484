"""Tools that draw a contour through clicked control points."""

from typing import override

import numpy as np
from PySide6.QtCore import Qt

from wormtrail.app.session.session import Session
from wormtrail.app.tools.base import MODIFIER_HINT, DrawingTool
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent
from wormtrail.app.widgets import theme
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.editing.reshaping import interpolate_spline

CLOSE_CONTOUR_HINT = f"Double-click or Enter closes it, Backspace removes a point. {MODIFIER_HINT}"


class ControlPointTool(DrawingTool):
    """Collects isotropic control points. By default, it joins them with straight lines."""

    min_point_count = 3

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self.control_points: list[FloatArray] = []
        self._was_closed_by_last_press = False

    @property
    @override
    def is_busy(self) -> bool:
        return bool(self.control_points)

    def build_closed_contour(self) -> Contour:
        return np.array(self.control_points)

    def locate_control_point(self, pointer: PointerEvent) -> FloatArray:
        """Return the control point that a click at `pointer` would add."""
        return self.to_isotropic(pointer)

    def add_control_point(self, point: FloatArray) -> None:
        self.control_points.append(point)

    def remove_last_control_point(self) -> None:
        self.control_points.pop()

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self.last_pointer = pointer
        self._was_closed_by_last_press = self._is_closing_click(pointer)
        if self._was_closed_by_last_press:
            self.commit_drawing(self.build_closed_contour(), pointer.modifiers)
            return
        point = self.locate_control_point(pointer)
        if not self.control_points:
            self.initial_modifiers = pointer.modifiers
            self.add_control_point(point)
        elif np.linalg.norm(point - self.control_points[-1]) > pointer.hit_tolerance / 4:
            self.add_control_point(point)

    @override
    def handle_double_click(self, pointer: PointerEvent) -> None:
        if len(self.control_points) >= self.min_point_count:
            self.commit_drawing(self.build_closed_contour(), pointer.modifiers)
        elif not self._was_closed_by_last_press:
            self.handle_press(pointer)

    @override
    def handle_key(self, key: Qt.Key, modifiers: Qt.KeyboardModifier) -> bool:
        if not self.control_points or key not in (Qt.Key.Key_Backspace, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            return False
        if key == Qt.Key.Key_Backspace:
            self.remove_last_control_point()
        elif len(self.control_points) < self.min_point_count:
            raise WormtrailError(
                t"The contour needs {self.min_point_count} points, but has only {len(self.control_points)}."
            )
        else:
            self.commit_drawing(self.build_closed_contour(), modifiers)
        return True

    @override
    def cancel_gesture(self) -> None:
        while self.control_points:
            self.remove_last_control_point()

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if not self.control_points or self.last_pointer is None:
            return
        is_closing = self._is_closing_click(self.last_pointer)
        self.paint_path(
            overlay, self.control_points[0] if is_closing else self.locate_control_point(self.last_pointer)
        )
        points = self.to_pixels(np.array(self.control_points))
        overlay.draw_points(points, self.color)
        if len(points) >= self.min_point_count:
            overlay.draw_circle(tuple(points[0]), 9 if is_closing else 6, theme.TEXT)

    def paint_path(self, overlay: OverlayPainter, next_point: FloatArray) -> None:
        """Draw the path through the control points and `next_point`."""
        path = self.to_pixels(np.array([*self.control_points, next_point]))
        overlay.draw_polyline(path, self.color)
        overlay.draw_polyline(path[[-1, 0]], self.color, dashed=True, opacity=0.6)

    def _is_closing_click(self, pointer: PointerEvent) -> bool:
        return len(self.control_points) >= self.min_point_count and bool(
            np.linalg.norm(self.to_isotropic(pointer) - self.control_points[0]) <= pointer.hit_tolerance
        )


class PolygonTool(ControlPointTool):
    name = "Polygon"
    icon_name = "vector-polygon"
    shortcut = "P"
    hint = f"Click the corners. {CLOSE_CONTOUR_HINT}"


class SplineTool(ControlPointTool):
    name = "Spline"
    icon_name = "vector-curve"
    shortcut = "B"
    hint = f"Click along the boundary. {CLOSE_CONTOUR_HINT}"

    @override
    def build_closed_contour(self) -> Contour:
        return interpolate_spline(np.array(self.control_points))

    @override
    def paint_path(self, overlay: OverlayPainter, next_point: FloatArray) -> None:
        spline = interpolate_spline(np.array([*self.control_points, next_point]))
        overlay.draw_polyline(self.to_pixels(spline), self.color, closed=True)
