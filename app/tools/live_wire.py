"""The live wire tool, which joins control points by minimum-cost paths along edges."""

from typing import TYPE_CHECKING, override

import numpy as np

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.tools.control_points import CLOSE_CONTOUR_HINT, ControlPointTool
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.model.image import Image

if TYPE_CHECKING:
    from wormtrail.core.segment.live_wire import LiveWire


class LiveWireTool(ControlPointTool):
    name = "Live wire"
    icon_name = "magnet"
    shortcut = "L"
    hint = f"Click on the boundary and move along it; click to anchor the wire. {CLOSE_CONTOUR_HINT}"
    min_point_count = 2

    def __init__(self, session: Session, reformats: ReformatEditor) -> None:
        super().__init__(session, reformats)
        self._segments: list[FloatArray | None] = []
        """The path from each control point to the next. None until `_wire` is ready."""
        self._wire: LiveWire | None = None
        self._visible_bounds: FloatArray | None = None
        self._wire_request: tuple[Image, FloatArray] | None = None
        """The image and the (2, 2) bounds for which `_wire` was, or is being, created."""
        self.worker = Worker(self)

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        super().handle_move(pointer)
        self._request_wire()

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self._request_wire()
        super().handle_press(pointer)

    @override
    def locate_control_point(self, pointer: PointerEvent) -> FloatArray:
        if self._wire is None:
            return self.to_isotropic(pointer)
        return self._wire.snap_to_edge(pointer.point, 0.75 * pointer.hit_tolerance) * self.isotropic_scale

    @override
    def add_control_point(self, point: FloatArray) -> None:
        if self.control_points:
            self._segments.append(self._find_segment(self.control_points[-1], point))
        super().add_control_point(point)

    @override
    def remove_last_control_point(self) -> None:
        super().remove_last_control_point()
        del self._segments[max(len(self.control_points) - 1, 0) :]

    @override
    def build_closed_contour(self) -> Contour:
        if self._wire is None and (request := self._wire_request):
            self._set_wire(run_modal_task("Preparing the live wire", lambda _: _create_wire(*request)))
        return self._build_path(self.control_points[0])[:-1]

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        self._visible_bounds = overlay.viewport.visible_bounds
        super().paint_preview(overlay)

    @override
    def paint_path(self, overlay: OverlayPainter, next_point: FloatArray) -> None:
        overlay.draw_polyline(
            self.to_pixels(self._build_path(next_point)), self.color, dashed=self._wire is None
        )

    def _build_path(self, end_point: FloatArray) -> FloatArray:
        segments = [*self._segments, self._find_segment(self.control_points[-1], end_point)]
        vertex_arrays = (
            [point] if segment is None else segment[:-1]
            for point, segment in zip(self.control_points, segments, strict=True)
        )
        return np.vstack((*vertex_arrays, end_point))

    def _find_segment(self, start: FloatArray, end: FloatArray) -> FloatArray | None:
        if self._wire is None:
            return None
        path = self._wire.find_path(tuple(self.to_pixels(start)), tuple(self.to_pixels(end)))
        return path * self.isotropic_scale

    def _request_wire(self) -> None:
        """Create a wire for the visible region in the background, so that zooming in refines its grid."""
        image = self.image
        if image is None:
            return
        image_bounds = np.array([(0, 0), image.shape[::-1]], np.float64)
        visible_bounds = image_bounds if self._visible_bounds is None else self._visible_bounds
        last_points = [self.to_pixels(point) for point in self.control_points[-1:]]
        points = np.vstack((visible_bounds, *last_points)).clip(*image_bounds)
        bounds = np.array([points.min(axis=0), points.max(axis=0)])
        if self._wire_request and self._wire_request[0] is image:
            wire_bounds = self._wire_request[1]
            is_covered = (wire_bounds[0] <= bounds[0]).all() and (wire_bounds[1] >= bounds[1]).all()
            if is_covered and np.ptp(wire_bounds, axis=0).prod() <= 2 * np.ptp(bounds, axis=0).prod():
                return
        self._wire = None
        self._wire_request = image, bounds
        self.worker.start(lambda _: _create_wire(image, bounds), self._set_wire)

    def _set_wire(self, wire: LiveWire) -> None:
        self._wire = wire
        for index, segment in enumerate(self._segments):
            if segment is None:
                self._segments[index] = self._find_segment(*self.control_points[index : index + 2])


def _create_wire(image: Image, bounds: FloatArray) -> LiveWire:
    from wormtrail.core.segment.live_wire import LiveWire  # Imports numba, which is slow.

    wire = LiveWire(image, *bounds)
    # The first call loads the compiled kernel, which must not happen on the GUI thread.
    wire.find_path(tuple(bounds[0]), tuple(bounds[0]))
    return wire
