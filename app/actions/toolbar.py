"""The arrangement of the toolbar, which holds the most frequently used actions in labeled groups."""

from collections.abc import Collection, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QToolBar, QToolButton, QWidget

from wormtrail.app.actions.action_set import ActionSet
from wormtrail.app.runtime.preference_schema import TOOLBAR_NAME
from wormtrail.app.tools.catalog import ToolGroup
from wormtrail.app.widgets.factories import create_label, create_tool_button
from wormtrail.app.widgets.layouts import create_column, create_row

_ICON_SIZE = QSize(20, 20)


def create_toolbar(actions: ActionSet, worklist_action: QAction) -> QToolBar:
    """Create the toolbar, which must fit a screen width of 1366 pixels."""
    toolbar = QToolBar("Tools")
    toolbar.setObjectName(TOOLBAR_NAME)
    toolbar.setMovable(False)
    toolbar.toggleViewAction().setVisible(False)
    view, volume_view, tools = actions.view, actions.volume_view, actions.tools.actions_by_group
    window_level_action, *pan_and_zoom_actions = tools[ToolGroup.NAVIGATION]
    segment_action, correct_action = tools[ToolGroup.SEGMENTATION]
    _, side_by_side_action, multiplanar_action = volume_view.layout_actions
    propagate_action = actions.stack.propagate_action
    text_by_action = {
        multiplanar_action: "MPR",
        segment_action: "Segment",
        propagate_action: "Propagate",
        worklist_action: "Worklist",
    }
    for action, text in text_by_action.items():
        action.setIconText(text)
    actions_by_title: dict[str, Sequence[QAction]] = {
        "File": [actions.file.open_directory_action, actions.export.export_outlines_action],
        "Display": [
            window_level_action,
            view.presets_menu.menuAction(),
            *pan_and_zoom_actions,
            view.fit_action,
        ],
        "Layout": [multiplanar_action, side_by_side_action, volume_view.slab_action, volume_view.fill_action],
        "Automatic": [segment_action, correct_action, propagate_action],
        "Contours": [*tools[ToolGroup.DRAWING], *tools[ToolGroup.RESHAPING]],
        "Voxels": tools[ToolGroup.VOXELS],
        "History": [actions.edit.undo_action, actions.edit.redo_action],
        "Measure": tools[ToolGroup.MEASUREMENT][:3],
        "Review": [worklist_action, view.hide_outlines_action, view.hide_identity_action],
    }
    for title, group_actions in actions_by_title.items():
        if toolbar.actions():
            toolbar.addSeparator()
        toolbar.addWidget(_create_group(title, group_actions, text_by_action))
    return toolbar


def _create_group(title: str, actions: Sequence[QAction], labeled_actions: Collection[QAction]) -> QWidget:
    buttons = [create_tool_button(action) for action in actions]
    for action, button in zip(actions, buttons, strict=True):
        button.setIconSize(_ICON_SIZE)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        if action in labeled_actions:
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    caption = create_label(title, "caption", wrap=False)
    caption.setAlignment(Qt.AlignmentFlag.AlignHCenter)
    row = create_row(*buttons)
    layout = create_column(row, caption)
    row.setSpacing(0)
    layout.setSpacing(0)
    group = QWidget()
    group.setAccessibleName(title)
    group.setLayout(layout)
    return group
