"""The base class of the tools, which handle the left mouse button."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from PySide6.QtCore import QObject, Qt

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.colors import get_current_color
from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.core.geometry.arrays import FloatArray, Point
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.image import Image

_HIT_TOLERANCE_PX = 8


@dataclass(frozen=True)
class PointerEvent:
    """A mouse event in image coordinates."""

    point: Point
    """(x, y) in image pixels. It may be outside the image."""
    zoom: float = 1.0
    """Screen pixels per image column."""
    modifiers: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier
    is_dragging: bool = False
    """Whether the left button is down."""
    screen_point: Point = (0.0, 0.0)
    image: Image | None = None
    """The pane's image, in whose pixels `point` is given: the acquired slice, or a reformat."""
    is_reformat: bool = False

    @property
    def plane(self) -> ImagePlane | None:
        return self.image.plane if self.image else None

    @property
    def patient_point(self) -> FloatArray | None:
        """(3,) patient coordinates, or None if the image has no position."""
        return self.plane.pixel_to_patient(np.array(self.point)) if self.plane else None

    @property
    def hit_tolerance(self) -> float:
        """The hit-test radius for handles and lines, in image pixels."""
        return _HIT_TOLERANCE_PX / self.zoom

    @property
    def is_shift_pressed(self) -> bool:
        return bool(self.modifiers & Qt.KeyboardModifier.ShiftModifier)


class Tool(QObject):
    """To add a tool, override the handlers that it needs and list it in `tools.catalog`.

    Handlers are called only while an image is displayed. The pane repaints after each call, and shows a
    `WormtrailError` raised by a handler as a warning.
    """

    name: ClassVar[str]
    icon_name: ClassVar[str]
    shortcut: ClassVar[str] = ""
    hint: ClassVar[str]
    """One line of instructions, for the status bar and the tooltip."""
    cursor: ClassVar[Qt.CursorShape] = Qt.CursorShape.CrossCursor
    supports_reformats: ClassVar[bool] = False
    """Whether the tool works in reformatted panes. If not, the left button moves the crosshair there."""
    is_navigation: ClassVar[bool] = False
    """Whether the tool only changes the display. If so, a click or a line drag moves the crosshair."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self.session = session

    @property
    def color(self) -> str:
        """The color for previews of the current structure."""
        return get_current_color(self.session.selection)

    @property
    def is_busy(self) -> bool:
        """Whether a gesture is in progress. Editing keys then go to `handle_key` instead of to shortcuts."""
        return False

    @property
    def replaces_outline(self) -> bool:
        """Whether `paint_preview` draws a modified current outline, so that the canvas must omit it."""
        return False

    def handle_press(self, pointer: PointerEvent) -> None: ...

    def handle_move(self, pointer: PointerEvent) -> None:
        """Handle mouse motion, with or without the button pressed."""

    def handle_release(self, pointer: PointerEvent) -> None: ...

    def handle_double_click(self, pointer: PointerEvent) -> None:
        """Handle a double click, which Qt sends instead of the second press."""
        self.handle_press(pointer)

    def handle_leave(self) -> None:
        """Handle the pointer leaving the pane."""

    def handle_wheel(self, notch_count: float, modifiers: Qt.KeyboardModifier) -> bool:
        """Return whether the wheel event was handled, in which case the pane neither scrolls nor zooms."""
        return False

    def handle_key(self, key: Qt.Key, modifiers: Qt.KeyboardModifier) -> bool:
        """Return whether `key` was handled."""
        return False

    def cancel_gesture(self) -> None:
        """Discard the gesture. Called on Esc, and when the tool, the image or the structure changes."""

    def paint_preview(self, overlay: OverlayPainter) -> None:
        """Draw the gesture's preview."""
