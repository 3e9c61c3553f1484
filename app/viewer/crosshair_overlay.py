"""The crosshair as one pane displays it: drawing, hit testing and dragging."""

import numpy as np
from PySide6.QtCore import QLineF, QRectF
from PySide6.QtGui import QPainter, QPen, QRegion

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.overlay import OverlayPainter, to_qcolor
from wormtrail.app.viewer.viewport import Viewport
from wormtrail.core.geometry.arrays import FloatArray, Point
from wormtrail.core.model.view_state import MultiplanarState, Orientation

ORIENTATION_COLORS = {
    Orientation.SAGITTAL: "#ffd43b",
    Orientation.CORONAL: "#4ade6b",
    Orientation.AXIAL: "#55aaff",
}
"""A plane's line in the other panes has the color of its own pane's top edge."""

# The radius around the center in which no line is drawn, so that the target is not occluded.
_CENTER_GAP_PX = 14
_HIT_TOLERANCE_PX = 5


class CrosshairOverlay:
    """Shows the other two planes in the pane of `orientation`, as their lines of intersection with it."""

    def __init__(self, session: Session, orientation: Orientation) -> None:
        self._crosshair, self._view_state = session.crosshair, session.view_state
        self.orientation = orientation
        self.other_orientations = [other for other in Orientation if other is not orientation]
        self._cached_rays: tuple[object, dict[Orientation, list[QLineF]]] = None, {}

    def paint_lines(self, overlay: OverlayPainter) -> None:
        painter = overlay.painter
        for orientation, rays in self._get_rays(overlay.viewport).items():
            unit = rays[0].unitVector()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, abs(unit.dx() * unit.dy()) > 1e-3)
            # The shadow keeps the line visible over bright tissue.
            painter.setPen(_create_pen(painter, "black", 0.4))
            painter.drawLines([ray.translated(-unit.dy(), unit.dx()) for ray in rays])
            painter.setPen(_create_pen(painter, ORIENTATION_COLORS[orientation], 0.85))
            painter.drawLines(rays)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def compute_region(self, viewport: Viewport) -> QRegion:
        """Return the screen region that bounds the output of `paint_lines`."""
        region = QRegion()
        for first_ray, second_ray in self._get_rays(viewport).values():
            region += (
                QRectF(first_ray.p2(), second_ray.p2()).normalized().adjusted(-3, -3, 3, 3).toAlignedRect()
            )
        return region

    def find_lines_at(self, screen_point: Point, viewport: Viewport) -> list[Orientation]:
        """Return the planes whose lines are at `screen_point`. The center counts as both."""
        if not (self._view_state.crosshair_visible and (state := self._crosshair.state)):
            return []
        center, directions = self._compute_lines(state, viewport)
        dx, dy = screen_point - center
        if np.hypot(dx, dy) <= _CENTER_GAP_PX:
            return list(directions)
        return [
            orientation
            for orientation, (x, y) in directions.items()
            if abs(dx * y - dy * x) <= _HIT_TOLERANCE_PX
        ]

    def move_lines(self, point: Point, orientations: list[Orientation] | None = None) -> None:
        """Move the planes of `orientations`, by default both, to `point`, in the pane's image pixels."""
        if state := self._crosshair.state:
            target = state.move_cursor(
                state.compute_plane(self.orientation).pixel_to_patient(np.array(point))
            )
            for orientation in orientations or self.other_orientations:
                state = state.select_plane(orientation, target.indices[orientation])
            self._crosshair.set_state(state)

    def _get_rays(self, viewport: Viewport) -> dict[Orientation, list[QLineF]]:
        """Return the two halves of each visible line, in screen pixels."""
        if not (self._view_state.crosshair_visible and (state := self._crosshair.state)):
            return {}
        if self._cached_rays[0] != (state, viewport):
            center, directions = self._compute_lines(state, viewport)
            rays = {
                orientation: [_create_ray(center, sign * direction, viewport.size) for sign in (1, -1)]
                for orientation, direction in directions.items()
            }
            self._cached_rays = (state, viewport), rays
        return self._cached_rays[1]

    def _compute_lines(
        self, state: MultiplanarState, viewport: Viewport
    ) -> tuple[FloatArray, dict[Orientation, FloatArray]]:
        """Return the center and each line's unit direction, in screen pixels."""
        plane = state.compute_plane(self.orientation)
        directions = {}
        for orientation in self.other_orientations:
            x_slope, y_slope = np.array([plane.x_step, plane.y_step]) @ state.grid.normals[orientation]
            direction = viewport.matrix @ (-y_slope, x_slope)
            directions[orientation] = direction / np.hypot(*direction)
        return viewport.to_screen(plane.patient_to_pixel(state.cursor)), directions


def _create_pen(painter: QPainter, color: str, opacity: float) -> QPen:
    """Create a pen with an integer width in device pixels, for equal lines under fractional scaling."""
    pen = QPen(to_qcolor(color, opacity), max(1, round(painter.device().devicePixelRatioF())))
    pen.setCosmetic(True)
    return pen


def _create_ray(center: FloatArray, direction: FloatArray, size: Point) -> QLineF:
    """Return a line from near `center` to the view's edge, pre-clipped because Qt's clipping shifts it."""
    (x, y), (dx, dy) = center.tolist(), direction.tolist()
    exits = [
        ((extent if step > 0 else 0) - start) / step
        for start, step, extent in ((x, dx, size[0]), (y, dy, size[1]))
        if abs(step) > 1e-6
    ]
    length = max(min(exits), _CENTER_GAP_PX + 1)
    return QLineF(x + _CENTER_GAP_PX * dx, y + _CENTER_GAP_PX * dy, x + length * dx, y + length * dy)
