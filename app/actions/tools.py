"""The mutually exclusive actions that select the mouse tool."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QActionGroup

from wormtrail.app.tools.brush import VoxelTool
from wormtrail.app.tools.catalog import ToolGroup
from wormtrail.app.viewer.tool import Tool
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets.escaping import escape_tooltip
from wormtrail.app.widgets.factories import create_action


class ToolActions(QActionGroup):
    voxel_tool_selected = Signal()

    def __init__(self, viewer: Viewer, tool_groups: Mapping[ToolGroup, Sequence[Tool]]) -> None:
        super().__init__(viewer)
        self._viewer = viewer
        self._action_by_tool = {
            tool: self._add_tool_action(tool) for tools in tool_groups.values() for tool in tools
        }
        self.actions_by_group = {
            group: [self._action_by_tool[tool] for tool in tools] for group, tools in tool_groups.items()
        }
        viewer.tool_changed.connect(self._check_active_action)

    def select_tool(self, name: str) -> None:
        self._viewer.set_tool(next(tool for tool in self._action_by_tool if tool.name == name))

    def select_default_tool(self) -> None:
        self._viewer.set_tool(next(iter(self._action_by_tool)))

    def _add_tool_action(self, tool: Tool) -> QAction:
        action = create_action(
            self,
            tool.name,
            partial(self._viewer.set_tool, tool),
            tool.icon_name,
            tool.shortcut,
            checkable=True,
        )
        action.setToolTip(escape_tooltip(f"{action.toolTip()}\n{tool.hint}"))
        return self.addAction(action)

    def _check_active_action(self) -> None:
        if tool := self._viewer.tool:
            self._action_by_tool[tool].setChecked(True)
        if isinstance(tool, VoxelTool):
            self.voxel_tool_selected.emit()
