"""Tools that draw a contour by dragging."""

from typing import override

import numpy as np
from PySide6.QtCore import Qt

from wormtrail.app.session.session import Session
from wormtrail.app.tools.base import MODIFIER_HINT, STROKE_SPACING_PX, DrawingTool
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.editing.reshaping import smooth_stroke


class FreehandTool(DrawingTool):
    name = "Freehand"
    icon_name = "draw"
    shortcut = "D"
    hint = f"Drag around the structure. {MODIFIER_HINT}"

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self._path: list[FloatArray] = []

    @property
    @override
    def is_busy(self) -> bool:
        return bool(self._path)

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self._path = [self.to_isotropic(pointer)]
        self.initial_modifiers = pointer.modifiers

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if self._path:
            self._path.append(self.to_isotropic(pointer))

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        path = np.array([*self._path, self.to_isotropic(pointer)])
        self.cancel_gesture()
        if np.ptp(path, axis=0).max() > pointer.hit_tolerance:
            self.commit_drawing(smooth_stroke(path, STROKE_SPACING_PX / pointer.zoom), pointer.modifiers)

    @override
    def cancel_gesture(self) -> None:
        self._path = []

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if self._path:
            path = self.to_pixels(np.array(self._path))
            overlay.draw_polyline(path, self.color)
            overlay.draw_polyline(path[[-1, 0]], self.color, dashed=True, opacity=0.6)


class EllipseTool(DrawingTool):
    name = "Ellipse"
    icon_name = "ellipse-outline"
    shortcut = "E"
    hint = f"Drag along one axis, then click to set the width, or press Enter. {MODIFIER_HINT}"

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self._axis: FloatArray | None = None
        """The (2, 2) endpoints of the dragged axis."""
        self._half_width: float | None = None
        """The ellipse's half-width. None, which draws a circle, until the pointer leaves the axis."""

    @property
    @override
    def is_busy(self) -> bool:
        return self._axis is not None

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        if self._axis is None:
            self._axis = np.array([self.to_isotropic(pointer)] * 2)
            self.initial_modifiers = pointer.modifiers
        else:
            self._update_half_width(self._axis, pointer)
            self.commit_drawing(self._build_ellipse(self._axis), pointer.modifiers)

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if self._axis is not None and pointer.is_dragging:
            self._axis[1] = self.to_isotropic(pointer)
        elif self._axis is not None:
            self._update_half_width(self._axis, pointer)

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        if self._axis is not None:
            self._axis[1] = self.to_isotropic(pointer)
            if np.linalg.norm(self._axis[1] - self._axis[0]) < pointer.hit_tolerance / 2:
                self.cancel_gesture()

    @override
    def handle_key(self, key: Qt.Key, modifiers: Qt.KeyboardModifier) -> bool:
        if self._axis is None or key not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            return False
        self.commit_drawing(self._build_ellipse(self._axis), modifiers)
        return True

    @override
    def cancel_gesture(self) -> None:
        self._axis = self._half_width = None

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if self._axis is not None:
            overlay.draw_polyline(self.to_pixels(self._build_ellipse(self._axis)), self.color, closed=True)
            overlay.draw_polyline(self.to_pixels(self._axis), self.color, dashed=True, opacity=0.6)
            overlay.draw_points(self.to_pixels(self._axis), self.color)

    def _update_half_width(self, axis: FloatArray, pointer: PointerEvent) -> None:
        """Set the half-width to the perpendicular distance from `axis` to `pointer`."""
        direction = complex(*(axis[1] - axis[0]))
        offset = complex(*(self.to_isotropic(pointer) - axis[0]))
        distance = abs((offset * direction.conjugate()).imag) / abs(direction) if direction else 0.0
        if distance > pointer.hit_tolerance or self._half_width is not None:
            self._half_width = distance

    def _build_ellipse(self, axis: FloatArray) -> Contour:
        semi_axis = complex(*(axis[1] - axis[0])) / 2
        radii = (abs(semi_axis), abs(semi_axis) if self._half_width is None else self._half_width)
        return create_ellipse(tuple(axis.mean(axis=0)), radii, float(np.angle(semi_axis)), vertex_count=192)
