"""Mouse input for plots, at points in data coordinates."""

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

LEFT_BUTTON, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
CONTROL, NO_MODIFIER = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.NoModifier


def hover_at(plot, point):
    """Move the pointer to `point`, and return the readout's text."""
    position = QPointF(plot.to_screen(point))
    event = QMouseEvent(QEvent.Type.MouseMove, position, position, NO_BUTTON, NO_BUTTON, NO_MODIFIER)
    QApplication.sendEvent(plot, event)
    return plot.readout_label.text()


def click_at(plot, point):
    QTest.mouseClick(plot, LEFT_BUTTON, pos=plot.to_screen(point))


def drag_between(plot, start_point, end_point, button=LEFT_BUTTON):
    start, end = plot.to_screen(start_point), plot.to_screen(end_point)
    QTest.mousePress(plot, button, pos=start)
    QTest.mouseMove(plot, end)
    QTest.mouseRelease(plot, button, pos=end)


def scroll_wheel(plot, point, notches, modifiers=CONTROL):
    """Turn the wheel over `point`. Return whether the plot accepted the event."""
    position, angle_delta = QPointF(plot.to_screen(point)), QPoint(0, 120 * notches)
    event = QWheelEvent(
        position, position, QPoint(), angle_delta, NO_BUTTON, modifiers, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(plot, event)
    return event.isAccepted()


def get_points(item):
    """Return the (n, 2) data of a scatter or curve item."""
    return np.column_stack(item.getData())


def get_view_range(plot):
    """Return the (2, 2) minimum and maximum corner that pyqtgraph displays."""
    return np.array(plot.view_box.viewRange()).T


def get_axis_labels(plot):
    return [plot.axes[side].label.toPlainText().strip() for side in ("bottom", "left")]


def get_legend_labels(plot):
    """Return the labels as they are rendered."""
    return [label.item.toPlainText() for _, label in plot.legend.items]


def get_color_at(plot, point):
    return plot.grab().toImage().pixelColor(plot.to_screen(point))
