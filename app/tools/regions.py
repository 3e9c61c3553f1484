"""The tools that add or remove a connected region of voxels with one click."""

from dataclasses import dataclass
from typing import override

import numpy as np
from PySide6.QtCore import Qt

from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.controllers.voxel_editing.targets import EditTarget, create_edit_target
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.tools.brush import VoxelTool
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.tool import PointerEvent
from wormtrail.app.widgets import theme
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.imaging.label_editing.thresholds import IntensityRange
from wormtrail.core.model.label_volume import LabelVolume

_INITIAL_RADIUS = 25.0


@dataclass(frozen=True, eq=False)
class _Seed:
    press: PointerEvent
    target: EditTarget
    values: np.ndarray
    point: FloatArray
    intensity_range: IntensityRange | None

    @property
    def erases(self) -> bool:
        return bool(self.press.modifiers & Qt.KeyboardModifier.ControlModifier)

    def grow_region(self, radius: float) -> LabelVolume:
        from wormtrail.core.imaging.label_editing.region_growing import grow_region  # Imports SciPy.

        return LabelVolume.from_mask(
            *grow_region(self.values, self.target.geometry, self.point, radius, self.intensity_range)
        )


class RegionGrowingTool(VoxelTool):
    name = "Region growing"
    icon_name = "selection-ellipse-arrow-inside"
    shortcut = "O"
    hint = "Click the tissue, or drag from its center to beyond its edge to limit the region. Ctrl erases."

    def __init__(self, session: Session, editing: VoxelEditingController) -> None:
        super().__init__(session, editing)
        self._seed: _Seed | None = None
        self._radius = _INITIAL_RADIUS
        self._preview_worker = Worker(self)

    @property
    @override
    def is_busy(self) -> bool:
        return self._seed is not None

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        target = create_edit_target(self.session)
        point, intensity_range = _locate_pointer(target, pointer), self.editing.options.active_range
        self._seed = _Seed(pointer, target, target.require_values(), point, intensity_range)
        self._request_preview()

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        seed = self._seed
        if seed is None:
            self.session.volume_loader.request_volume()
        elif np.hypot(*np.subtract(pointer.point, seed.press.point)) > pointer.hit_tolerance:
            self._radius = float(np.linalg.norm(_locate_pointer(seed.target, pointer) - seed.point))
            self._request_preview()

    @override
    def handle_release(self, pointer: PointerEvent) -> None:
        seed, radius = self._seed, self._radius
        self.cancel_gesture()
        if seed is None:
            return
        region = run_modal_task(self.name, lambda _: seed.grow_region(radius))
        if not region.voxel_count:
            raise WormtrailError("The clicked voxel is outside the image or outside the intensity range.")
        self.editing.paint_labels(seed.target, region, self.name, erase=seed.erases)

    @override
    def handle_double_click(self, pointer: PointerEvent) -> None:
        """Ignore the second click, because the first has already added the region."""

    @override
    def cancel_gesture(self) -> None:
        if self._seed:
            self._seed = None
            self._preview_worker.cancel()
            self.session.view_state.clear_label_preview()

    @override
    def paint_preview(self, overlay: OverlayPainter) -> None:
        if seed := self._seed:
            self.draw_radius(overlay, seed.press, self._radius, theme.TEXT)

    def _request_preview(self) -> None:
        """Compute one preview at a time, because a running one cannot be interrupted."""
        seed, radius = self._seed, self._radius
        if seed is None or self._preview_worker.is_busy:
            return

        def show_preview(region: LabelVolume) -> None:
            seed.target.show_preview(region, erase=seed.erases)
            if radius != self._radius:
                self._request_preview()

        self._preview_worker.start(lambda _: seed.grow_region(radius), show_preview)


class IslandTool(VoxelTool):
    name = "Island"
    icon_name = "scatter-plot-outline"
    shortcut = "Q"
    hint = "Click a connected part of the structure to keep only it, or Ctrl+click to remove it."

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        point = _locate_pointer(create_edit_target(self.session), pointer)
        if pointer.modifiers & Qt.KeyboardModifier.ControlModifier:
            self.editing.remove_island(point)
        else:
            self.editing.keep_island(point)

    @override
    def handle_double_click(self, pointer: PointerEvent) -> None:
        """Ignore the second click, because the first has already edited the structure."""


def _locate_pointer(target: EditTarget, pointer: PointerEvent) -> FloatArray:
    assert pointer.image
    return target.get_plane(pointer.image).pixel_to_patient(np.array(pointer.point))
