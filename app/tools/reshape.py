"""Tools that correct a segment of the boundary with one stroke."""

from typing import override

import numpy as np

from wormtrail.app.session.session import Session
from wormtrail.app.tools.base import STROKE_SPACING_PX, EditingTool
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.editing.regions import is_point_inside, push_boundary
from wormtrail.core.geometry.editing.reshaping import find_nearest_contour, smooth_stroke, splice_stroke

_BRUSH_RADIUS_RANGE_PX = (6.0, 70.0)
"""The minimum and maximum radius of the push brush, in screen pixels."""


class RedrawTool(EditingTool):
    name = "Redraw"
    icon_name = "gesture"
    shortcut = "K"
    hint = (
        "Draw from the outline along the correct boundary and back to the outline, to replace that segment."
    )

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self._stroke: list[FloatArray] = []

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self.begin_edit()
        self._stroke = [self.to_isotropic(pointer)]

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if self.is_busy:
            self._stroke.append(self.to_isotropic(pointer))

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        stroke = np.array([*self._stroke, self.to_isotropic(pointer)])
        if self.preview_contours and np.ptp(stroke, axis=0).max() > pointer.hit_tolerance:
            contours = list(self.preview_contours)
            stroke = smooth_stroke(stroke, STROKE_SPACING_PX / pointer.zoom)
            endpoint_distances = [
                sum(find_nearest_contour((contour,), endpoint)[1] for endpoint in stroke[[0, -1]])
                for contour in contours
            ]
            index = int(np.argmin(endpoint_distances))
            contours[index] = splice_stroke(contours[index], stroke, pointer.hit_tolerance)
            self.preview_contours = tuple(contours)
        super().handle_release(pointer)

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        super().paint_preview(overlay)
        if self.is_busy:
            overlay.draw_polyline(self.to_pixels(np.array(self._stroke)), theme.TEXT)


class PushTool(EditingTool):
    name = "Push"
    icon_name = "circle-expand"
    shortcut = "U"
    hint = "Push the boundary from inside or outside. Press farther from it for a larger brush."

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self._brush_radius = 0.0
        self._is_outward = False

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self._is_outward = is_point_inside(self.begin_edit(), self.to_isotropic(pointer))
        self._brush_radius = self._compute_brush_radius(pointer)
        self.last_pointer = pointer

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if self.preview_contours and self.last_pointer:
            path = np.array([self.to_isotropic(self.last_pointer), self.to_isotropic(pointer)])
            self.preview_contours = (
                push_boundary(self.preview_contours, path, self._brush_radius, outward=self._is_outward)
                or self.preview_contours
            )
        super().handle_move(pointer)

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        super().paint_preview(overlay)
        if self.last_pointer and self.contours:
            radius = self._brush_radius if self.is_busy else self._compute_brush_radius(self.last_pointer)
            overlay.draw_circle(self.last_pointer.point, radius * overlay.viewport.zoom, theme.TEXT)

    def _compute_brush_radius(self, pointer: PointerEvent) -> float:
        distance = find_nearest_contour(self.contours, self.to_isotropic(pointer))[1]
        return float(np.clip(distance * pointer.zoom, *_BRUSH_RADIUS_RANGE_PX)) / pointer.zoom
