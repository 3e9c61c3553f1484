"""The menu that a right click on the image opens."""

from PySide6.QtWidgets import QMenu, QWidget

from wormtrail.app.actions.action_set import ActionSet
from wormtrail.app.tools.catalog import ToolGroup


def create_context_menu(actions: ActionSet, parent: QWidget) -> QMenu:
    menu = QMenu(parent)
    view, volume_view, tools = actions.view, actions.volume_view, actions.tools.actions_by_group
    for group in (ToolGroup.NAVIGATION, ToolGroup.SEGMENTATION):
        menu.addAction(tools[group][0])
    menu.addMenu("Contour tools").addActions([*tools[ToolGroup.DRAWING], *tools[ToolGroup.RESHAPING]])
    menu.addMenu("Voxel tools").addActions([*tools[ToolGroup.VOXELS], *actions.voxel_editing.all_actions])
    menu.addMenu("Measure").addActions([*tools[ToolGroup.MEASUREMENT], actions.edit.remove_rulers_action])
    menu.addSeparator()
    menu.addActions(
        [actions.review.accept_action, actions.review.decision_actions[-1], actions.stack.propagate_action]
    )
    menu.addSeparator()
    menu.addActions([view.presets_menu.menuAction(), view.invert_action])
    menu.addMenu("Orientation").addActions(view.orientation_actions)
    menu.addMenu("Layout").addActions(
        [*volume_view.layout_actions, volume_view.slab_action, volume_view.fill_action]
    )
    menu.addAction(view.reset_action)
    menu.addSeparator()
    menu.addActions([view.header_action, actions.export.save_screenshot_action])
    return menu
