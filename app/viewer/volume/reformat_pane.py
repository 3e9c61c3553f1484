"""A pane that shows the current volume on a plane other than the acquired one."""

from collections.abc import Callable
from typing import override

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent

from wormtrail.app.session.session import Session
from wormtrail.app.viewer import corner_annotations
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.outline_rendering import DisplayedOutline
from wormtrail.app.viewer.pane import ImagePane
from wormtrail.app.viewer.readouts import format_direction
from wormtrail.app.viewer.volume.structures import VolumeStructure, VolumeStructures
from wormtrail.app.viewer.windowing import IntensityMapping
from wormtrail.core.geometry.arrays import Mask
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.imaging.reslice import reslice_mask
from wormtrail.core.model.image import Image, VoiWindow
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.view_state import Orientation
from wormtrail.core.workflows.images import LoadedImage

_PLANE_COUNT_BY_KEY: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}


class ReformatPane(ImagePane):
    """`image` is the reformat, and `loaded_image` is the selected slice. It shares the slice's window."""

    image_removed = Signal()
    is_reformat = True

    def __init__(
        self,
        session: Session,
        layers: LayerStack,
        structures: VolumeStructures,
        get_acquired_pane: Callable[[], ImagePane],
    ) -> None:
        super().__init__(session, layers)
        self._structures, self._get_acquired_pane = structures, get_acquired_pane
        self._outline_by_structure: dict[VolumeStructure, Outline] = {}
        self.border_visible = True
        self.setAccessibleName("Reformat")
        structures.changed.connect(self._schedule_repaint)

    @property
    def orientation(self) -> Orientation:
        assert self.crosshair
        return self.crosshair.orientation

    @property
    @override
    def intensity_mapping(self) -> IntensityMapping:
        return self._get_acquired_pane().intensity_mapping

    @override
    def set_window(self, window: VoiWindow | None) -> None:
        self._get_acquired_pane().set_window(window)

    @override
    def toggle_inversion(self) -> None:
        self._get_acquired_pane().toggle_inversion()

    @override
    def display_image(self, image: Image | None, slab_thickness_mm: float = 0.0) -> None:
        self.cancel_gesture()
        super().display_image(image, slab_thickness_mm)
        self._outline_by_structure = {}
        if image is None:
            self.image_removed.emit()

    @override
    def list_displayed_outlines(self, layers: LayerStack) -> list[DisplayedOutline]:
        cached = self._outline_by_structure
        self._outline_by_structure = {
            structure: cached.get(structure)
            or self._trace_labels(structure.labels, is_accepted=structure.is_accepted)
            for structure in self._structures.list_visible()
        }
        edited_id = self.session.selection.structure_id if self.tool and self.tool.replaces_outline else None
        return [
            self._style_outline(self.session.project.structures[structure.id], outline, structure.uncertainty)
            for structure, outline in self._outline_by_structure.items()
            if structure.id != edited_id
        ]

    @override
    def event(self, event: QEvent) -> bool:
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.ShortcutOverride
            and _is_scroll_key(event)
        ):
            event.accept()
            return True
        return super().event(event)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if _is_scroll_key(event) and not self._is_gesture_active:
            self._scroll_planes(_PLANE_COUNT_BY_KEY[event.key()])
        else:
            super().keyPressEvent(event)

    @override
    def _scroll_planes(self, plane_count: int) -> None:
        self.session.crosshair.scroll_by(self.orientation, plane_count)

    @override
    def _slice_labels(self, labels: LabelVolume) -> tuple[Mask, tuple[int, int]]:
        geometry, image = self.session.volume_loader.geometry, self.image
        assert geometry and image and image.plane
        return reslice_mask(labels.mask, labels.offset, geometry, image.plane, image.shape)

    @override
    def _format_corner_lines(self, loaded_image: LoadedImage, image: Image) -> list[list[str]]:
        assert image.plane
        *_, display_lines = super()._format_corner_lines(loaded_image, image)
        state = self.session.crosshair.state
        assert state
        index, count = state.indices[self.orientation], len(state.grid.positions[self.orientation])
        position_text = _format_plane_position(image.plane, self.orientation) if image.directions else ""
        position_line = corner_annotations.join_nonempty(f"{index + 1} / {count}", position_text)
        title = self.orientation.name.capitalize() if image.directions else "Reformat"
        return [[title], [], [*self._format_mode_lines(), position_line], display_lines]

    @override
    def _get_placeholder_text(self) -> str:
        return describe_missing_volume(self.session)


def describe_missing_volume(session: Session) -> str:
    """Return the text that a volume view shows while it has no volume."""
    if reason := session.volume_loader.unavailable_reason:
        return session.redactor.format_message(reason)
    return "Loading the volume\N{HORIZONTAL ELLIPSIS}" if session.selection.image else ""


def _is_scroll_key(event: QKeyEvent) -> bool:
    return event.key() in _PLANE_COUNT_BY_KEY and not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier


def _format_plane_position(plane: ImagePlane, orientation: Orientation) -> str:
    position_mm = plane.origin[orientation]
    direction = np.eye(3)[orientation] * (1 if position_mm >= 0 else -1)
    return f"{format_direction(direction)} {abs(position_mm):.1f} mm"
