"""The viewer widget: its layouts of panes, the slice scroll bar and the bars below them."""

from enum import Enum, auto
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QGridLayout, QScrollBar, QWidget

from wormtrail.app.session.navigation import can_decode_synchronously
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import import_module_modally
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.cine_bar import CineBar
from wormtrail.app.viewer.display_bar import DisplayBar
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.linked_scrolling import compute_linked_index
from wormtrail.app.viewer.pane import ImagePane
from wormtrail.app.viewer.tool import Tool
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import Place, RecordType
from wormtrail.core.workflows.images import load_image

if TYPE_CHECKING:
    from wormtrail.app.viewer.volume.views import VolumeViews


class PaneLayout(Enum):
    SINGLE = auto()
    SIDE_BY_SIDE = auto()
    MULTIPLANAR = auto()
    """Axial, coronal, sagittal and 3D."""


class Viewer(QWidget):
    """`active_pane` displays the selected image. The other of `panes` can scroll with it, side by side.

    `focused_pane` receives tool events: the active pane, or the reformatted pane under the pointer.
    """

    tool_changed = Signal()
    layout_changed = Signal()
    context_menu_requested = Signal(QPoint)
    """The argument is the click position, in global coordinates."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.layers = LayerStack()
        self.panes = (ImagePane(session, self.layers), ImagePane(session, self.layers))
        self.active_pane, self._inactive_pane = self.panes
        self.focused_pane = self.active_pane
        self.pane_layout = PaneLayout.SINGLE
        self.volume_views: VolumeViews | None = None
        """None until the multiplanar layout or a slab is first used."""
        self._is_linked = True
        self._link_anchors: dict[ImagePane, ImageIndex] = {}
        self._inactive_pane_loader = Worker(self)
        self.cine_bar = CineBar(session.selection, session.navigator)
        self.display_bar = DisplayBar(session.view_state)
        self._slice_bar = QScrollBar(Qt.Orientation.Vertical)
        self._slice_bar.setPageStep(1)
        self._slice_bar.setProperty("role", "slices")
        self._slice_bar.valueChanged.connect(lambda index: session.navigator.scroll_to(index))
        self._build_layout()
        for pane in self.panes:
            self._connect_pane(pane)
        session.selection.image_changed.connect(self._show_selected_image)
        session.selection.structure_changed.connect(self._cancel_gesture)
        session.selection.series_changed.connect(self._restore_keyboard_focus)
        session.document.changed.connect(self._handle_project_change)
        session.document.replaced.connect(self._clear_inactive_pane)
        session.view_state.settings_changed.connect(self._update_volume_views)
        session.view_state.focus_requested.connect(self._restore_keyboard_focus)
        self._show_selected_image()

    @property
    def tool(self) -> Tool | None:
        return self.focused_pane.tool

    def set_tool(self, tool: Tool) -> None:
        self.focused_pane.cancel_gesture()
        self.focused_pane.tool = tool
        self.focused_pane.setCursor(tool.cursor)
        self.focused_pane.setFocus()
        self.tool_changed.emit()

    def set_pane_layout(self, layout: PaneLayout) -> None:
        """Side by side, the second pane opens empty and active, to receive the next selected series."""
        if layout is self.pane_layout:
            return
        self._cancel_gesture()
        self._move_tool(self.active_pane)
        if self._inactive_pane.loaded_image and not self.active_pane.loaded_image:
            self._activate_pane(self._inactive_pane)
        self.pane_layout = layout
        for pane in self.panes:
            pane.border_visible = layout is not PaneLayout.SINGLE
            pane.update()
        self._clear_inactive_pane()
        if layout is PaneLayout.SIDE_BY_SIDE:
            self._activate_pane(self._inactive_pane)
        self._update_volume_views()
        self._arrange_panes()
        self.layout_changed.emit()

    def set_annotations_hidden(self, hidden: bool) -> None:
        for pane in (*self.panes, *(self.volume_views.reformat_panes if self.volume_views else ())):
            pane.annotations_visible = not hidden
            pane.update()

    def set_linked(self, linked: bool) -> None:
        """Turn linked scrolling on or off. The panes' current images become the link's anchors."""
        self._is_linked = linked
        self._record_link_anchors()
        self._scroll_inactive_pane()

    def get_views_by_title(self) -> dict[str, QWidget]:
        """Return the views of the multiplanar layout by title, or none unless it displays a volume."""
        views = self.volume_views
        if not (views and all(pane.image for pane in views.reformat_panes)):
            return {}
        has_directions = self.active_pane.image and self.active_pane.image.directions
        titles = ("Axial", "Coronal", "Sagittal") if has_directions else ("Pane 1", "Pane 2", "Pane 3")
        return dict(zip((*titles, "3D"), views.list_widgets(), strict=True))

    def _build_layout(self) -> None:
        self._pane_grid = QGridLayout()
        self._pane_grid.setSpacing(0)
        pane_row = create_row(self._pane_grid, self._slice_bar)
        pane_row.setSpacing(0)
        layout = create_column(pane_row, self.display_bar, self.cine_bar)
        layout.setSpacing(0)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        for pane in self.panes:
            pane.setParent(self)
            pane.hide()
        self._arrange_panes()

    def _arrange_panes(self) -> None:
        """Fill a grid of two columns with the panes of the current layout, and hide the others."""
        widgets: list[QWidget] = [self.active_pane]
        if self.pane_layout is PaneLayout.SIDE_BY_SIDE:
            widgets = list(self.panes)
        elif self.pane_layout is PaneLayout.MULTIPLANAR and self.volume_views:
            widgets = self.volume_views.list_widgets()
        while item := self._pane_grid.takeAt(0):
            if (widget := item.widget()) and widget not in widgets:
                widget.hide()
        for index, widget in enumerate(widgets):
            self._pane_grid.addWidget(widget, *divmod(index, 2))
            widget.show()
        for index in range(2):
            self._pane_grid.setColumnStretch(index, int(index < len(widgets)))
            self._pane_grid.setRowStretch(index, int(2 * index < len(widgets)))

    def _connect_pane(self, pane: ImagePane) -> None:
        pane.activated.connect(lambda: self._activate_pane(pane))
        pane.hovered.connect(lambda: self._follow_pointer(pane))
        pane.gesture_started.connect(self.cine_bar.stop_playback)
        pane.context_menu_requested.connect(self.context_menu_requested)

    def _update_volume_views(self) -> None:
        is_multiplanar = self.pane_layout is PaneLayout.MULTIPLANAR
        if self.volume_views is None and (is_multiplanar or self.session.view_state.slab_thickness_mm):
            self._create_volume_views()
        if self.volume_views:
            self.volume_views.set_multiplanar(is_multiplanar)

    def _create_volume_views(self) -> None:
        import_module_modally("wormtrail.app.viewer.volume.views")
        from wormtrail.app.viewer.volume.views import VolumeViews

        self.volume_views = VolumeViews(self.session, self.panes, lambda: self.active_pane, self)
        self.volume_views.order_changed.connect(self._arrange_panes)
        for pane in self.volume_views.reformat_panes:
            pane.annotations_visible = self.active_pane.annotations_visible
            pane.image_removed.connect(self._reclaim_tool)
            self._connect_pane(pane)

    def _reclaim_tool(self) -> None:
        if self.focused_pane.image is None:
            self._move_tool(self.active_pane)

    def _follow_pointer(self, pane: ImagePane) -> None:
        """In the multiplanar layout, assign the tool to `pane` unless a gesture is in progress."""
        if self.pane_layout is PaneLayout.MULTIPLANAR and not (self.tool and self.tool.is_busy):
            self._move_tool(pane if pane.image else self.active_pane)

    def _move_tool(self, pane: ImagePane) -> None:
        previous, self.focused_pane = self.focused_pane, pane
        if pane is previous:
            return
        previous.cancel_gesture()
        pane.tool, previous.tool = previous.tool, None
        previous.unsetCursor()
        if pane.tool:
            pane.setCursor(pane.tool.cursor)
        if previous.hasFocus():
            pane.setFocus()
        pane.update()

    def _activate_pane(self, pane: ImagePane) -> None:
        self._follow_pointer(pane)
        if self.pane_layout is PaneLayout.MULTIPLANAR and pane.image and pane is not self.focused_pane:
            self.session.notifier.show_status(
                "Finish with Enter, or cancel with Esc, before you change panes."
            )
        if pane is not self._inactive_pane:
            return
        self.active_pane.cancel_gesture()
        self._inactive_pane_loader.cancel()
        self.active_pane, self._inactive_pane = pane, self.active_pane
        self._move_tool(pane)
        if self.tool:
            self.set_tool(self.tool)
        self.session.selection.select_image(pane.loaded_image.place if pane.loaded_image else None)

    def _show_selected_image(self) -> None:
        previous, current = self.active_pane.loaded_image, self.session.selection.loaded_image
        self._cancel_gesture()
        self.active_pane.set_image(current)
        if self.volume_views:
            self.volume_views.update_panes()
        with QSignalBlocker(self._slice_bar):
            self._slice_bar.setMaximum(current.series.slice_count - 1 if current else 0)
            self._slice_bar.setValue(current.place.slice if current else 0)
        self._slice_bar.setEnabled(self._slice_bar.maximum() > 0)
        if not previous or not current or previous.place.case != current.place.case:
            self._record_link_anchors()
        elif previous.place != current.place:
            self._scroll_inactive_pane()

    def _record_link_anchors(self) -> None:
        self._link_anchors = {
            pane: pane.loaded_image.place.image_index for pane in self.panes if pane.loaded_image
        }

    def _scroll_inactive_pane(self) -> None:
        leader, follower = self.active_pane.loaded_image, self._inactive_pane.loaded_image
        if not (self._is_linked and leader and follower):
            return
        anchors = self._link_anchors[self.active_pane], self._link_anchors[self._inactive_pane]
        index = compute_linked_index(leader.series, leader.place.image_index, follower.series, anchors)
        self._inactive_pane_loader.cancel()
        if index == follower.place.image_index:
            return
        project, place = self.session.project, Place(follower.place.case, *index)
        if can_decode_synchronously(follower):
            self._inactive_pane.set_image(load_image(project, place))
        else:
            self._inactive_pane_loader.start(
                lambda _: load_image(project, place), self._inactive_pane.set_image
            )

    def _handle_project_change(self, change: ChangeSet) -> None:
        """Reload or clear the inactive pane if its case was modified or deleted."""
        project, loaded_image = self.session.project, self._inactive_pane.loaded_image
        if loaded_image and loaded_image.place.case in change.keys.get(RecordType.CASE, ()):
            self._clear_inactive_pane()
            if loaded_image.place.case in project.cases:
                self._inactive_pane.set_image(load_image(project, loaded_image.place))

    def _clear_inactive_pane(self) -> None:
        self._inactive_pane_loader.cancel()
        self._inactive_pane.set_image(None)

    def _restore_keyboard_focus(self) -> None:
        self.focused_pane.setFocus()

    def _cancel_gesture(self) -> None:
        self.focused_pane.cancel_gesture()
