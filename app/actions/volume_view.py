"""The actions that select the layout, the slab and the style of the structures."""

from functools import partial

from PySide6.QtCore import QObject

from wormtrail.app.actions.toggles import create_toggle_action
from wormtrail.app.viewer.viewer import PaneLayout, Viewer
from wormtrail.app.widgets.factories import create_action
from wormtrail.core.errors import WormtrailError

_DEFAULT_FILL_OPACITY = 0.3
_DEFAULT_SLAB_THICKNESS_MM = 10.0
_LAYOUT_COMMANDS = {
    PaneLayout.SINGLE: ("One pane", "square-outline", "Ctrl+1"),
    PaneLayout.SIDE_BY_SIDE: ("Side by side", "view-split-vertical", "Ctrl+2"),
    PaneLayout.MULTIPLANAR: ("MPR and 3D", "view-grid-outline", "Ctrl+4"),
}


class VolumeViewActions(QObject):
    """Re-enabling the slab or the fill restores its previous thickness or opacity."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        self._viewer, self._view_state = viewer, viewer.session.view_state
        self._fill_opacity, self._slab_thickness_mm = _DEFAULT_FILL_OPACITY, _DEFAULT_SLAB_THICKNESS_MM
        self.layout_actions = [
            create_action(
                self, text, partial(self._toggle_layout, layout), icon_name, shortcut, checkable=True
            )
            for layout, (text, icon_name, shortcut) in _LAYOUT_COMMANDS.items()
        ]
        self.crosshair_action = create_toggle_action(
            self, "Show the crosshair", self._view_state.set_crosshair_visible, "crosshairs"
        )
        self.slab_action = create_toggle_action(
            self, "Slab MIP", self._set_slab_enabled, "layers-triple-outline"
        )
        self.fill_action = create_toggle_action(
            self, "Fill structures", self._set_filled, "format-color-fill"
        )
        viewer.layout_changed.connect(self._update_actions)
        self._view_state.settings_changed.connect(self._update_actions)
        self._update_actions()

    def _toggle_layout(self, layout: PaneLayout) -> None:
        """Select `layout`, or return to one pane if it is the current layout."""
        self._viewer.set_pane_layout(PaneLayout.SINGLE if layout is self._viewer.pane_layout else layout)
        self._update_actions()

    def _set_slab_enabled(self, enabled: bool) -> None:
        reason = self._viewer.session.volume_loader.unavailable_reason if enabled else None
        self._view_state.set_slab_thickness(self._slab_thickness_mm if enabled and not reason else 0.0)
        if reason:
            raise WormtrailError(reason)

    def _set_filled(self, filled: bool) -> None:
        self._view_state.set_fill_opacity(self._fill_opacity if filled else 0.0)

    def _update_actions(self) -> None:
        view_state = self._view_state
        for layout, action in zip(_LAYOUT_COMMANDS, self.layout_actions, strict=True):
            action.setChecked(layout is self._viewer.pane_layout)
        self.crosshair_action.setEnabled(self._viewer.pane_layout is PaneLayout.MULTIPLANAR)
        self.crosshair_action.setChecked(view_state.crosshair_visible)
        self.slab_action.setChecked(view_state.slab_thickness_mm > 0)
        self.fill_action.setChecked(view_state.fill_opacity > 0)
        self._slab_thickness_mm = view_state.slab_thickness_mm or self._slab_thickness_mm
        self._fill_opacity = view_state.fill_opacity or self._fill_opacity
