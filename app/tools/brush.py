"""The tools that paint and erase voxels, and that sample an intensity range, with a round brush."""

from typing import ClassVar, override

import numpy as np
from PySide6.QtCore import Qt

from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.controllers.voxel_editing.stroke import BrushStroke
from wormtrail.app.controllers.voxel_editing.targets import create_edit_target
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent, Tool
from wormtrail.app.widgets import theme
from wormtrail.core.imaging.label_editing.thresholds import IntensityRange

_SIZE_HINT = "[ and ], or Alt+wheel, set the size."
_SIZE_FACTOR_PER_STEP = 1.2
_SIZE_STEPS_BY_KEY = {Qt.Key.Key_BracketLeft: -1, Qt.Key.Key_BracketRight: 1}
_SAMPLE_PERCENTILES = (0.5, 99.5)


class VoxelTool(Tool):
    """A tool whose options are in the Edit panel."""

    supports_reformats = True

    def __init__(self, session: Session, editing: VoxelEditingController) -> None:
        super().__init__(session)
        self.editing = editing

    def draw_radius(self, overlay: OverlayPainter, pointer: PointerEvent, radius: float, color: str) -> None:
        """Draw a circle around `pointer`. `radius` is in the units of `EditOptions`."""
        spacing = pointer.image.spacing if pointer.image else None
        column_spacing = spacing.between_columns if spacing else 1.0
        if overlay.plane and self.session.volume_loader.geometry:
            column_spacing = float(np.linalg.norm(overlay.plane.x_step))
        radius_px = radius / column_spacing * overlay.viewport.zoom
        overlay.draw_circle(pointer.point, radius_px + 1, "black")
        overlay.draw_circle(pointer.point, radius_px, color)


class StrokeTool(VoxelTool):
    """Shows the brush under the pointer, and previews the voxels that a drag covers."""

    def __init__(self, session: Session, editing: VoxelEditingController) -> None:
        super().__init__(session, editing)
        self._stroke: BrushStroke | None = None
        self._last_pointer: PointerEvent | None = None

    @property
    @override
    def is_busy(self) -> bool:
        return self._stroke is not None

    def is_erasing(self, pointer: PointerEvent) -> bool:
        return False

    def get_intensity_limits(self) -> IntensityRange | None:
        """Return the range outside which the brush covers no voxel."""
        return None

    def commit_stroke(self, stroke: BrushStroke) -> None:
        """Handle the finished `stroke`, whose preview is still displayed."""

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        assert pointer.image
        target, options = create_edit_target(self.session), self.editing.options
        plane = target.get_plane(pointer.image)
        self._stroke = BrushStroke(
            target, plane, options, self.get_intensity_limits(), erase=self.is_erasing(pointer)
        )
        self.handle_move(pointer)

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        self._last_pointer = pointer
        if self._stroke:
            self._stroke.extend_to(pointer.point)
        elif self.get_intensity_limits():
            self.session.volume_loader.request_volume()

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        if stroke := self._stroke:
            stroke.extend_to(pointer.point)
            try:
                self.commit_stroke(stroke)
            finally:
                self.cancel_gesture()

    @override
    def handle_leave(self) -> None:
        self._last_pointer = None

    @override
    def handle_wheel(self, notch_count: float, modifiers: Qt.KeyboardModifier) -> bool:
        if is_resizing := bool(modifiers & Qt.KeyboardModifier.AltModifier):
            self._resize_brush(notch_count)
        return is_resizing

    @override
    def handle_key(self, key: Qt.Key, modifiers: Qt.KeyboardModifier) -> bool:
        if key in _SIZE_STEPS_BY_KEY:
            self._resize_brush(_SIZE_STEPS_BY_KEY[key])
        return key in _SIZE_STEPS_BY_KEY

    @override
    def cancel_gesture(self) -> None:
        if self._stroke:
            self._stroke = None
            self.session.view_state.clear_label_preview()

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if pointer := self._last_pointer:
            color = theme.TEXT if self.is_erasing(pointer) else self.color
            self.draw_radius(overlay, pointer, self.editing.options.brush_diameter / 2, color)

    def _resize_brush(self, step_count: float) -> None:
        options = self.editing.options
        options.set_brush_diameter(options.brush_diameter * _SIZE_FACTOR_PER_STEP**step_count)
        self.session.notifier.show_status(
            t"Brush diameter: {options.brush_diameter:.1f} {self.editing.length_unit}"
        )


class BrushTool(StrokeTool):
    name = "Brush"
    icon_name = "brush"
    shortcut = "Shift+B"
    hint = f"Drag to paint the structure, and Ctrl+drag to erase. {_SIZE_HINT}"
    erases_by_default: ClassVar[bool] = False

    @override
    def is_erasing(self, pointer: PointerEvent) -> bool:
        return self.erases_by_default != bool(pointer.modifiers & Qt.KeyboardModifier.ControlModifier)

    @override
    def get_intensity_limits(self) -> IntensityRange | None:
        return self.editing.options.active_range

    @override
    def commit_stroke(self, stroke: BrushStroke) -> None:
        self.editing.paint_labels(
            stroke.target, stroke.labels, "Erase" if stroke.erase else "Paint", erase=stroke.erase
        )


class EraserTool(BrushTool):
    name = "Eraser"
    icon_name = "eraser"
    shortcut = "Shift+E"
    hint = f"Drag to erase the structure, and Ctrl+drag to paint. {_SIZE_HINT}"
    erases_by_default = True


class ThresholdTool(StrokeTool):
    name = "Threshold"
    icon_name = "chart-histogram"
    shortcut = "Y"
    hint = f"Drag over the tissue to set the intensity range, then apply it in the Edit panel. {_SIZE_HINT}"

    @override
    def commit_stroke(self, stroke: BrushStroke) -> None:
        labels = stroke.labels
        self.cancel_gesture()
        if labels.voxel_count:
            samples = stroke.target.require_values()[labels.box][labels.mask]
            self.editing.options.set_range(
                *np.percentile(samples, _SAMPLE_PERCENTILES, method="nearest").tolist()
            )
