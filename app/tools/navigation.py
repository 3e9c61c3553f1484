"""The window, pan and zoom tools, which change the display and never the project."""

from typing import override

from PySide6.QtCore import Qt

from wormtrail.app.viewer.pane import ZOOM_PER_PIXEL, ImagePane
from wormtrail.app.viewer.tool import PointerEvent, Tool
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.viewer.windowing import adjust_window


class NavigationTool(Tool):
    """Converts a drag into incremental calls of `handle_drag` on the focused pane."""

    supports_reformats = True
    is_navigation = True

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer.session)
        self._viewer = viewer
        self._press_position = self._last_position = (0.0, 0.0)

    @override
    def handle_press(self, pointer: PointerEvent) -> None:
        self._press_position = self._last_position = pointer.screen_point

    @override
    def handle_move(self, pointer: PointerEvent) -> None:
        if pointer.is_dragging:
            (x0, y0), (x1, y1) = self._last_position, pointer.screen_point
            self._last_position = pointer.screen_point
            self.handle_drag(self._viewer.focused_pane, x1 - x0, y1 - y0)

    def handle_drag(self, pane: ImagePane, dx: float, dy: float) -> None:
        """Handle a movement of `dx` screen pixels to the right and `dy` downward."""


class WindowLevelTool(NavigationTool):
    name = "Window and level"
    icon_name = "contrast-circle"
    shortcut = "W"
    hint = "Drag horizontally for the window width, and vertically for the level."
    cursor = Qt.CursorShape.ArrowCursor

    @override
    def handle_drag(self, pane: ImagePane, dx: float, dy: float) -> None:
        mapping = pane.intensity_mapping
        pane.set_window(adjust_window(mapping.window, dx, -dy if mapping.inverted else dy))


class PanTool(NavigationTool):
    name = "Pan"
    icon_name = "hand-back-right-outline"
    hint = "Drag the image. The middle button does this with any tool."
    cursor = Qt.CursorShape.OpenHandCursor

    @override
    def handle_drag(self, pane: ImagePane, dx: float, dy: float) -> None:
        pane.viewport = pane.viewport.pan_by((dx, dy))


class ZoomTool(NavigationTool):
    name = "Zoom"
    icon_name = "magnify"
    shortcut = "Z"
    hint = "Drag up to zoom in. The right button does this with any tool."
    cursor = Qt.CursorShape.SizeVerCursor

    @override
    def handle_drag(self, pane: ImagePane, dx: float, dy: float) -> None:
        pane.viewport = pane.viewport.zoom_by(ZOOM_PER_PIXEL**-dy, self._press_position)
