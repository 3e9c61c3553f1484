"""The tool that drags the boundary, a vertex or the whole outline."""

from dataclasses import dataclass
from typing import override

import numpy as np
from PySide6.QtCore import Qt

from wormtrail.app.session.session import Session
from wormtrail.app.tools.base import EditingTool
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_edge_lengths
from wormtrail.core.geometry.editing import reshaping
from wormtrail.core.geometry.editing.regions import Contours, is_point_inside, remove_component_at

# These lengths are in screen pixels.
_FALLOFF_RANGE_PX = (10.0, 400.0)
_DRAG_THRESHOLD_PX = 2.0
_MIN_HANDLE_SPACING_PX = 9.0
_FALLOFF_FACTOR_BY_KEY = {Qt.Key.Key_BracketLeft: 0.8, Qt.Key.Key_BracketRight: 1.25}


@dataclass(frozen=True, eq=False)
class _Handle:
    """A vertex of `contour`, which is `contours[contour_index]` with that vertex inserted if necessary."""

    contours: Contours
    contour_index: int
    contour: Contour
    vertex_index: int

    @property
    def is_inserted(self) -> bool:
        return len(self.contour) > len(self.contours[self.contour_index])

    def replace_contour(self, contour: Contour) -> Contours:
        return (*self.contours[: self.contour_index], contour, *self.contours[self.contour_index + 1 :])


class AdjustTool(EditingTool):
    name = "Adjust"
    icon_name = "cursor-move"
    shortcut = "V"
    hint = (
        "Drag the boundary ([ and ] set the falloff, Shift moves one point) or the interior. "
        "Double-click adds or deletes a point, or deletes a hole or island."
    )
    cursor = Qt.CursorShape.ArrowCursor

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self._falloff_px = 50.0
        self._handle: _Handle | None = None
        self._press_point: FloatArray = np.zeros(2)

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        contours = self.begin_edit()
        self._handle = self._find_handle(pointer)
        self._press_point = self.to_isotropic(pointer)
        self.undo_label = "Drag boundary" if self._handle else "Move outline"
        if self._handle is None and not is_point_inside(contours, self._press_point):
            self.cancel_gesture()

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        super().handle_move(pointer)
        if not self.is_busy:
            return
        displacement = self.to_isotropic(pointer) - self._press_point
        distance = float(np.linalg.norm(displacement))
        if distance * pointer.zoom < _DRAG_THRESHOLD_PX:
            self.preview_contours = self.contours
        elif handle := self._handle:
            # The falloff radius grows with the displacement, so that a long drag does not form a spike.
            radius = 0 if pointer.is_shift_pressed else max(self._falloff_px / pointer.zoom, 1.5 * distance)
            self.preview_contours = handle.replace_contour(
                reshaping.drag_vertex(handle.contour, handle.vertex_index, displacement, radius)
            )
        else:
            self.preview_contours = tuple(contour + displacement for contour in self.contours)

    @override
    def handle_double_click(self, pointer: PointerEvent) -> None:
        handle = self._find_handle(pointer)
        if handle is None:
            self.commit_edit(
                "Delete hole or island", remove_component_at(self.contours, self.to_isotropic(pointer))
            )
        elif handle.is_inserted:
            self.commit_edit("Insert point", handle.replace_contour(handle.contour))
        elif len(handle.contour) > 3:
            contour = np.delete(handle.contour, handle.vertex_index, axis=0)
            self.commit_edit("Delete point", handle.replace_contour(contour))

    @override
    def handle_key(self, key: Qt.Key, modifiers: Qt.KeyboardModifier) -> bool:
        if key not in _FALLOFF_FACTOR_BY_KEY:
            return False
        self._falloff_px = float(np.clip(self._falloff_px * _FALLOFF_FACTOR_BY_KEY[key], *_FALLOFF_RANGE_PX))
        return True

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        super().paint_preview(overlay)
        zoom = overlay.viewport.zoom
        for contour in self.preview_contours or self.contours:
            if np.median(compute_edge_lengths(contour)) * zoom > _MIN_HANDLE_SPACING_PX:
                overlay.draw_points(self.to_pixels(contour), self.color, 2.5)
        if not self.is_busy and self.last_pointer and (handle := self._find_handle(self.last_pointer)):
            radius = 0 if self.last_pointer.is_shift_pressed else self._falloff_px / zoom
            # Center the handle in the array, so that the affected vertices form one contiguous path.
            center_index = len(handle.contour) // 2
            vertices = np.roll(handle.contour, center_index - handle.vertex_index, axis=0)
            affected = vertices[reshaping.compute_falloff_weights(vertices, center_index, radius) > 0.02]
            overlay.draw_polyline(self.to_pixels(affected), theme.TEXT, width=2.4, opacity=0.8)
            overlay.draw_points(self.to_pixels(vertices[[center_index]]), theme.TEXT, 4)

    def _find_handle(self, pointer: PointerEvent) -> _Handle | None:
        contours, point = self.contours, self.to_isotropic(pointer)
        if not contours:
            return None
        contour_index, boundary_distance = reshaping.find_nearest_contour(contours, point)
        contour = contours[contour_index]
        # A missed hit test moves the whole outline, so the tolerance is large. It is reduced for a small
        # contour, whose interior must remain draggable.
        tolerance = min(2.5 * pointer.hit_tolerance, np.ptp(contour, axis=0).min() / 5)
        if boundary_distance > max(tolerance, pointer.hit_tolerance / 2):
            return None
        vertex_index, vertex_distance = reshaping.find_nearest_vertex(contour, point)
        if vertex_distance <= np.hypot(boundary_distance, pointer.hit_tolerance):
            return _Handle(contours, contour_index, contour, vertex_index)
        return _Handle(contours, contour_index, *reshaping.insert_vertex(contour, point))
