"""The tools that measure a distance or an angle, and that calibrate a series from a known distance."""

from typing import override

import numpy as np
from PySide6.QtWidgets import QInputDialog, QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.tools.calipers import CaliperTool
from wormtrail.app.viewer.measurement_rendering import draw_caliper
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.readouts import compute_calibrated_spacing, format_angle, format_length
from wormtrail.app.viewer.tool import PointerEvent, Tool
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.model.image import Image


class RulerTool(CaliperTool):
    name = "Ruler"
    icon_name = "ruler"
    shortcut = "R"
    hint = "Drag to measure. Drag an end to adjust a ruler, or onto the other end to remove it."
    point_count = 2

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self.begin_gesture(pointer)

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        if self.is_busy:
            self.handle_move(pointer)
            self.commit_gesture(pointer)


class AngleTool(CaliperTool):
    name = "Angle"
    icon_name = "angle-acute"
    shortcut = "Shift+A"
    hint = "Click an end, the vertex and the other end. Drag a point to adjust, or onto the vertex to remove."
    point_count = 3

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        if self.points is None:
            self.begin_gesture(pointer)

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        self.handle_move(pointer)
        if self.points is None:
            return
        is_last_arm_drawn = np.hypot(*(self.points[-1] - self.points[-2])) > pointer.hit_tolerance
        if self.dragged_index is not None or (is_last_arm_drawn and len(self.points) == self.point_count):
            self.commit_gesture(pointer)
        elif is_last_arm_drawn:
            self.points = np.vstack((self.points, pointer.point))

    @override
    def format_measurement(self, points: FloatArray, image: Image) -> str:
        return "" if len(points) < self.point_count else format_angle(image, points)


class CalibrationTool(Tool):
    name = "Calibrate"
    icon_name = "ruler-square"
    hint = "Drag along an object of known length, and then enter that length."

    def __init__(self, session: Session, dialog_parent: QWidget) -> None:
        super().__init__(session)
        self._dialog_parent = dialog_parent
        self._endpoints: FloatArray | None = None

    @property
    @override
    def is_busy(self) -> bool:
        return self._endpoints is not None

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self._endpoints = np.array([pointer.point, pointer.point])

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if self._endpoints is not None:
            self._endpoints[1] = pointer.point

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        self.handle_move(pointer)
        endpoints, self._endpoints = self._endpoints, None
        if endpoints is not None and np.hypot(*(endpoints[1] - endpoints[0])) > pointer.hit_tolerance:
            self._calibrate_series(endpoints)

    @override
    def cancel_gesture(self) -> None:
        self._endpoints = None

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if self._endpoints is not None and (image := self.session.selection.image):
            draw_caliper(overlay, self._endpoints, format_length(image, self._endpoints))

    def _calibrate_series(self, endpoints: FloatArray) -> None:
        session, image, case_id = self.session, self.session.selection.image, self.session.selection.case_id
        if image is None or case_id is None:
            return
        prompt = f"The line measures {format_length(image, endpoints)}.\nActual length, in mm:"
        length_mm, is_accepted = QInputDialog.getDouble(
            self._dialog_parent, "Calibrate", prompt, 0, 0, 10_000, 2
        )
        if not is_accepted:
            return
        if length_mm > 0:
            spacing = compute_calibrated_spacing(image, endpoints, length_mm)
            session.project.cases.set_calibration(case_id, spacing)
            session.notifier.show_status("The series is calibrated.")
        else:
            session.notifier.show_warning(
                t"Length={length_mm:g} mm must be greater than 0. The calibration is unchanged."
            )
