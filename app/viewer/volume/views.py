"""Keeping the reformats, the slabs and the 3D view consistent with the selection and the crosshair."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.pane import ImagePane
from wormtrail.app.viewer.viewport import Viewport
from wormtrail.app.viewer.volume.linked_viewports import follow_viewport, reveal_point
from wormtrail.app.viewer.volume.reformat_pane import ReformatPane
from wormtrail.app.viewer.volume.structures import VolumeStructures
from wormtrail.app.viewer.volume.surface_view import SurfaceView
from wormtrail.core.model.reformat import Reformatter
from wormtrail.core.model.view_state import MultiplanarState, Orientation

_DISPLAY_ORDER = (Orientation.AXIAL, Orientation.CORONAL, Orientation.SAGITTAL)


class VolumeViews(QObject):
    """Owns the two reformatted panes and the 3D view. The third plane is the viewer's active pane."""

    order_changed = Signal()
    """The order of `list_widgets` changed, because the acquired plane's orientation changed."""

    def __init__(
        self,
        session: Session,
        acquired_panes: Sequence[ImagePane],
        get_active_pane: Callable[[], ImagePane],
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self._session, self._acquired_panes, self._get_active_pane = session, acquired_panes, get_active_pane
        self._is_multiplanar = False
        self._acquired_orientation = Orientation.AXIAL
        self._displayed_state: MultiplanarState | None = None
        self._reformatter: Reformatter | None = None
        self._structures = VolumeStructures(session, self)
        self.reformat_panes = [
            ReformatPane(session, get_active_pane().layers, self._structures, get_active_pane)
            for _ in range(2)
        ]
        self.surface_view = SurfaceView(session, self._structures)
        for widget in (*self.reformat_panes, self.surface_view):
            widget.setParent(parent)
            widget.hide()
        for pane in (*acquired_panes, *self.reformat_panes):
            pane.viewport_changed.connect(partial(self._link_viewports, pane))
            pane.intensity_mapping_changed.connect(self._repaint_reformats)
        for pane in acquired_panes:
            pane.view_reset.connect(self._reset_views)
        for signal in (session.crosshair.changed, session.volume_loader.changed, session.redactor.changed):
            signal.connect(self.update_panes)

    def list_widgets(self) -> list[QWidget]:
        """Return the axial, coronal and sagittal panes and the 3D view."""
        widgets: list[QWidget] = [*self.reformat_panes, self.surface_view]
        widgets.insert(_DISPLAY_ORDER.index(self._acquired_orientation), self._get_active_pane())
        return widgets

    def set_multiplanar(self, enabled: bool) -> None:
        self._is_multiplanar = enabled
        self.update_panes()

    def update_panes(self) -> None:
        """Update the image of each pane. An unchanged plane is not resliced."""
        active_pane = self._get_active_pane()
        if active_pane.loaded_image is not self._session.selection.loaded_image:
            return  # The viewer calls this method again after handling the new selection.
        self._update_reformatter()
        self._update_crosshairs()
        self._structures.set_enabled(self._is_multiplanar and self._reformatter is not None)
        thickness_mm = self._session.view_state.slab_thickness_mm
        for pane in self._acquired_panes:
            if pane is active_pane and thickness_mm and self._reformatter:
                self._display_plane(pane, self._acquired_orientation)
            elif pane.slab_thickness_mm and (pane is active_pane or not thickness_mm):
                pane.set_image(pane.loaded_image)
        for pane in self.reformat_panes:
            pane.loaded_image = active_pane.loaded_image
            if self._is_multiplanar and self._reformatter:
                self._display_plane(pane, pane.orientation)
            else:
                pane.display_image(None)
        if self._is_multiplanar:
            self._reveal_crosshair()

    def _reveal_crosshair(self) -> None:
        """Keep the crosshair in view in each zoomed pane whose lines were moved from another pane."""
        previous, state = self._displayed_state, self._session.crosshair.state
        self._displayed_state = state
        if not (previous and state and previous.grid is state.grid):
            return
        for pane in (self._get_active_pane(), *self.reformat_panes):
            orientations = pane.crosshair.other_orientations if pane.crosshair else []
            has_moved = any(state.indices[axis] != previous.indices[axis] for axis in orientations)
            if has_moved and not pane.is_dragging_crosshair:
                reveal_point(pane, state.cursor)

    def _update_reformatter(self) -> None:
        session, loader, image = self._session, self._session.volume_loader, self._session.selection.image
        is_needed = self._is_multiplanar or session.view_state.slab_thickness_mm > 0
        if is_needed:
            loader.request_volume()
        previous, volume = self._reformatter, loader.volume
        if not (is_needed and image and volume):
            self._reformatter = None
            return
        # Text that is burned into the margins of the slices could be legible in a reformat.
        crop_box = image.scan_region if session.redactor.is_enabled else None
        if not previous or (previous.volume, previous.crop_box) != (volume, crop_box):
            self._reformatter = Reformatter(volume, crop_box)

    def _update_crosshairs(self) -> None:
        state, previous = self._session.crosshair.state, self._acquired_orientation
        acquired = self._acquired_orientation = (
            state.grid.acquired_orientation if state else Orientation.AXIAL
        )
        for pane in self._acquired_panes:
            pane.set_crosshair(acquired if self._is_multiplanar and state else None)
        other_orientations = [orientation for orientation in _DISPLAY_ORDER if orientation is not acquired]
        for pane, orientation in zip(self.reformat_panes, other_orientations, strict=True):
            pane.set_crosshair(orientation)
        if acquired is not previous:
            self.order_changed.emit()

    def _display_plane(self, pane: ImagePane, orientation: Orientation) -> None:
        state, acquired_image = self._session.crosshair.state, self._session.selection.image
        assert self._reformatter and state and acquired_image
        thickness_mm = self._session.view_state.slab_thickness_mm
        image = self._reformatter.get_image(state, orientation, acquired_image, thickness_mm)
        if image is not pane.image:
            pane.display_image(image, thickness_mm)

    def _link_viewports(self, leader: ImagePane, previous: Viewport) -> None:
        cursor = self._session.crosshair.cursor
        if self._is_multiplanar and cursor is not None:
            for pane in (self._get_active_pane(), *self.reformat_panes):
                if pane is not leader:
                    follow_viewport(pane, leader, previous, cursor)

    def _repaint_reformats(self) -> None:
        for pane in self.reformat_panes:
            pane.update()

    def _reset_views(self) -> None:
        for pane in self.reformat_panes:
            pane.reset_view()
        self.surface_view.reset_camera()
