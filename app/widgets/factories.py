"""Factories for standard controls.

The controls take focus by Tab only, so that a click on one leaves the keyboard focus on the image.
"""

from collections.abc import Callable, Mapping
from typing import override

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import (
    QComboBox,
    QLabel,
    QProgressBar,
    QPushButton,
    QSlider,
    QToolButton,
    QTreeView,
    QWidget,
)

from wormtrail.app.widgets.icons import get_icon

_PROGRESS_STEP_COUNT = 1000


def create_label(text: str = "", role: str = "", *, wrap: bool = True) -> QLabel:
    """Create a plain-text label. `role` selects a style: "title", "heading", "muted" or "warning"."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setWordWrap(wrap)
    label.setProperty("role", role)
    return label


def create_action(
    parent: QObject,
    text: str,
    on_trigger: Callable[[], object],
    icon_name: str = "",
    shortcuts: str | tuple[str, ...] = (),
    *,
    checkable: bool = False,
) -> QAction:
    """Create an action whose tooltip includes the first of `shortcuts`."""
    action = QAction(text, parent)
    if icon_name:
        action.setIcon(get_icon(icon_name))
    keys = (shortcuts,) if isinstance(shortcuts, str) else shortcuts
    action.setShortcuts([QKeySequence(key) for key in keys if key])
    if shortcut_text := action.shortcut().toString(QKeySequence.SequenceFormat.NativeText):
        action.setToolTip(f"{action.toolTip()} ({shortcut_text})")
    action.setCheckable(checkable)
    action.triggered.connect(lambda: on_trigger())
    return action


def create_button(
    text: str, on_click: Callable[[], object], icon_name: str = "", *, primary: bool = False
) -> QPushButton:
    """Create a push button. `primary` gives it the accent color."""
    button = QPushButton(text)
    if icon_name:
        button.setIcon(get_icon(icon_name))
    button.setProperty("primary", primary)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.clicked.connect(lambda: on_click())
    return button


def create_tool_button(action: QAction) -> QToolButton:
    button = QToolButton()
    button.setDefaultAction(action)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return button


class WheelEventFilter(QObject):
    """Passes wheel events over an unfocused `field` to its parent, so that scrolling changes no value."""

    def __init__(self, field: QWidget) -> None:
        super().__init__(field)
        field.installEventFilter(self)

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel and isinstance(watched, QWidget) and not watched.hasFocus():
            event.ignore()
            return True
        return False


def create_combo_box(titles_by_value: Mapping[str, str]) -> QComboBox:
    """Create a combo box whose item data are the keys of `titles_by_value`, as plain strings."""
    combo_box = QComboBox()
    WheelEventFilter(combo_box)
    combo_box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    for value, title in titles_by_value.items():
        combo_box.addItem(title, str(value))
    return combo_box


def create_slider(on_change: Callable[[int], object]) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setPageStep(1)
    slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    slider.valueChanged.connect(on_change)
    return slider


def configure_flat_tree[Tree: QTreeView](tree: Tree) -> Tree:
    """Hide the header and the branch indicators of `tree`, and return it."""
    tree.setHeaderHidden(True)
    tree.setIndentation(0)
    tree.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return tree


def set_progress(progress_bar: QProgressBar, fraction: float) -> None:
    """Display `fraction`, from 0 to 1. At 0, the bar is indeterminate."""
    progress_bar.setRange(0, _PROGRESS_STEP_COUNT if fraction else 0)
    progress_bar.setValue(round(fraction * _PROGRESS_STEP_COUNT))
