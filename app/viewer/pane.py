"""An interactive canvas, with the mouse and key bindings of a PACS viewer."""

from collections.abc import Callable
from typing import override

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QEnterEvent, QKeyEvent, QKeySequence, QMouseEvent, QNativeGestureEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractSpinBox, QLineEdit

from wormtrail.app.session.session import Session
from wormtrail.app.viewer.canvas import ImageCanvas
from wormtrail.app.viewer.layers.stack import LayerStack
from wormtrail.app.viewer.tool import PointerEvent
from wormtrail.core.model.view_state import Orientation

_Button = Qt.MouseButton
_Modifier = Qt.KeyboardModifier
_Key = Qt.Key
# During a gesture these keys must not trigger shortcuts, because changing the image would discard its points.
_GESTURE_KEYS = (
    *(_Key.Key_Return, _Key.Key_Enter, _Key.Key_Backspace, _Key.Key_Escape, _Key.Key_Delete),
    *(_Key.Key_Up, _Key.Key_Down, _Key.Key_Left, _Key.Key_Right, _Key.Key_PageUp, _Key.Key_PageDown),
)
_PINCH_GESTURE = Qt.NativeGestureType.ZoomNativeGesture
_WHEEL_ANGLE_PER_NOTCH = 120
_ZOOM_PER_NOTCH = 1.2
ZOOM_PER_PIXEL = 1.006
MAX_CLICK_DISTANCE_PX = 3


class ImagePane(ImageCanvas):
    """Sends left-button events to the tool. The middle button pans, and the right button zooms.

    Without a drag, the middle button moves the crosshair, and the right button requests the context menu.
    """

    activated = Signal()
    """The user clicked or scrolled in this pane. The receiver must make it the active pane synchronously."""
    hovered = Signal()
    """The pointer moved in this pane. The receiver may assign the tool to it synchronously."""
    gesture_started = Signal()
    context_menu_requested = Signal(QPoint)
    """The argument is the click position, in global coordinates."""

    def __init__(self, session: Session, layers: LayerStack) -> None:
        super().__init__(session, layers)
        self._press_position = self._last_position = QPointF()
        self._is_tool_pressed = False
        self._is_click = False
        self._dragged_lines: list[Orientation] = []
        self._accumulated_wheel_angle = 0
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)

    @property
    def _is_gesture_active(self) -> bool:
        return self.tool is not None and self.tool.is_busy

    @property
    def is_dragging_crosshair(self) -> bool:
        return bool(self._dragged_lines)

    def cancel_gesture(self) -> None:
        """Cancel the tool's gesture. A navigation drag continues, so that a playing cine can be windowed."""
        self._is_tool_pressed &= not self._is_gesture_active
        if self.tool:
            self.tool.cancel_gesture()
        self.update()

    @override
    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            if self._is_gesture_active and (event.key() in _GESTURE_KEYS or _is_undo_key(event)):
                event.accept()
                return True
        elif isinstance(event, QNativeGestureEvent) and event.gestureType() == _PINCH_GESTURE:
            self._zoom_view(1 + event.value(), event.position())
            return True
        return super().event(event)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_handled = self._is_gesture_active
        if event.key() == _Key.Key_Escape:
            self.cancel_gesture()
        elif self.tool and self.image and self._accepts_tool:
            key = _Key.Key_Backspace if _is_undo_key(event) else _Key(event.key())
            with self.session.notifier.report_errors():
                is_handled |= self.tool.handle_key(key, event.modifiers())
            self.update()
        event.setAccepted(is_handled)

    @override
    def enterEvent(self, event: QEnterEvent) -> None:
        self.hovered.emit()
        if self.tool and not isinstance(self.window().focusWidget(), QLineEdit | QAbstractSpinBox):
            self.setFocus()

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._handle_press(event, is_double_click=False)

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._handle_press(event, is_double_click=True)

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        delta = event.position() - self._last_position
        self._last_position = event.position()
        self._is_click &= (event.position() - self._press_position).manhattanLength() <= MAX_CLICK_DISTANCE_PX
        if not self.image:
            return
        self.hovered.emit()
        if self.crosshair and self._dragged_lines:
            self.crosshair.move_lines(self._create_pointer_event(event).point, self._dragged_lines)
        elif event.buttons() & _Button.MiddleButton:
            self.viewport = self.viewport.pan_by((delta.x(), delta.y()))
        elif event.buttons() & _Button.RightButton:
            self._zoom_view(ZOOM_PER_PIXEL ** -delta.y(), self._press_position)
        elif self.tool and self._accepts_tool:
            self._dispatch_to_tool(self.tool.handle_move, event)
        if self.tool and not event.buttons():
            self.setCursor(
                Qt.CursorShape.SizeAllCursor if self._find_draggable_lines(event) else self.tool.cursor
            )
        self.cursor_point = self._create_pointer_event(event).point
        self.update()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == _Button.LeftButton and self._is_tool_pressed:
            self._is_tool_pressed = False
            if self.tool and self.image:
                self._dispatch_to_tool(self.tool.handle_release, event)
        is_click, self._is_click, self._dragged_lines = self._is_click, False, []
        if is_click and self.image and not self._is_gesture_active:
            self._handle_click(event)

    @override
    def leaveEvent(self, event: QEvent) -> None:
        self.cursor_point = None
        if self.tool:
            self.tool.handle_leave()
        self.update()

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        self.activated.emit()
        # Some platforms report a horizontal delta while Shift is held.
        angle = event.angleDelta().y() or event.angleDelta().x()
        if (
            self.tool
            and self.image
            and self.tool.handle_wheel(angle / _WHEEL_ANGLE_PER_NOTCH, event.modifiers())
        ):
            self.update()
            return
        if event.modifiers() & _Modifier.ControlModifier:
            self._zoom_view(compute_wheel_zoom(angle), event.position())
            return
        if self.crosshair and not self.tool:
            return  # Another pane has an unfinished gesture.
        if self._is_gesture_active:
            self.session.notifier.show_status("Finish with Enter, or cancel with Esc, before you scroll.")
            return
        # A touchpad sends fractions of a notch.
        self._accumulated_wheel_angle += angle
        notch_count = int(np.trunc(self._accumulated_wheel_angle / _WHEEL_ANGLE_PER_NOTCH))
        self._accumulated_wheel_angle -= notch_count * _WHEEL_ANGLE_PER_NOTCH
        if event.modifiers() & _Modifier.ShiftModifier:
            self.session.navigator.scroll_by(phase_delta=-notch_count)
        else:
            self._scroll_planes(-notch_count)

    def _scroll_planes(self, plane_count: int) -> None:
        self.session.navigator.scroll_by(slice_delta=plane_count)

    def _handle_click(self, event: QMouseEvent) -> None:
        is_navigation_click = event.button() == _Button.LeftButton and self.tool and self.tool.is_navigation
        if event.button() == _Button.RightButton:
            self.context_menu_requested.emit(event.globalPosition().toPoint())
        elif self.crosshair and (is_navigation_click or event.button() == _Button.MiddleButton):
            self.crosshair.move_lines(self._create_pointer_event(event).point)

    def _find_draggable_lines(self, event: QMouseEvent) -> list[Orientation]:
        if not (self.crosshair and self.tool and self.tool.is_navigation):
            return []
        return self.crosshair.find_lines_at((event.position().x(), event.position().y()), self.viewport)

    def _handle_press(self, event: QMouseEvent, *, is_double_click: bool) -> None:
        self.hovered.emit()
        # Read before activation: the activating click must not be dispatched to the tool.
        tool = self.tool
        self.activated.emit()
        self._press_position = self._last_position = event.position()
        self._is_click = True
        if not (tool and self.image and event.button() == _Button.LeftButton):
            return
        self._dragged_lines = self._find_draggable_lines(event)
        if self.crosshair and not self._accepts_tool:
            self._dragged_lines = self.crosshair.other_orientations
            self.crosshair.move_lines(self._create_pointer_event(event).point)
            self.session.notifier.show_status(t"{tool.name} works on the acquired slices only.")
        elif not self._dragged_lines:
            self._is_tool_pressed = True
            self._dispatch_to_tool(tool.handle_double_click if is_double_click else tool.handle_press, event)
            if tool.is_busy:
                self.gesture_started.emit()

    def _dispatch_to_tool(self, handler: Callable[[PointerEvent], None], event: QMouseEvent) -> None:
        with self.session.notifier.report_errors():
            handler(self._create_pointer_event(event))
        self.update()

    def _create_pointer_event(self, event: QMouseEvent) -> PointerEvent:
        screen_point = (event.position().x(), event.position().y())
        x, y = self.viewport.to_image(screen_point).tolist()
        return PointerEvent(
            (x, y),
            self.viewport.zoom,
            event.modifiers(),
            self._is_tool_pressed,
            screen_point,
            self.image,
            self.is_reformat,
        )

    def _zoom_view(self, factor: float, anchor: QPointF) -> None:
        if self.image:
            self.viewport = self.viewport.zoom_by(factor, (anchor.x(), anchor.y()))


def compute_wheel_zoom(angle: int) -> float:
    """Return the zoom factor for a wheel `angle` in eighths of a degree."""
    return float(_ZOOM_PER_NOTCH ** (angle / _WHEEL_ANGLE_PER_NOTCH))


def _is_undo_key(event: QKeyEvent) -> bool:
    return event.matches(QKeySequence.StandardKey.Undo)
