"""The list of all tools."""

from enum import Enum, auto

from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.heart_segmentation import HeartSegmentationController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.tools.adjust import AdjustTool
from wormtrail.app.tools.brush import BrushTool, EraserTool, ThresholdTool
from wormtrail.app.tools.cardiothoracic_ratio import CardiothoracicRatioTool
from wormtrail.app.tools.control_points import PolygonTool, SplineTool
from wormtrail.app.tools.freehand_and_ellipse import EllipseTool, FreehandTool
from wormtrail.app.tools.heart import HeartTool
from wormtrail.app.tools.live_wire import LiveWireTool
from wormtrail.app.tools.navigation import PanTool, WindowLevelTool, ZoomTool
from wormtrail.app.tools.reformats import ReformatEditor
from wormtrail.app.tools.regions import IslandTool, RegionGrowingTool
from wormtrail.app.tools.reshape import PushTool, RedrawTool
from wormtrail.app.tools.ruler import AngleTool, CalibrationTool, RulerTool
from wormtrail.app.tools.segmentation import CorrectTool, SegmentTool
from wormtrail.app.viewer.tool import Tool
from wormtrail.app.viewer.viewer import Viewer

DRAWING_TOOLS = (SplineTool, LiveWireTool, PolygonTool, FreehandTool, EllipseTool)
EDITING_TOOLS = (RedrawTool, AdjustTool, PushTool)
VOXEL_TOOLS = (BrushTool, EraserTool, ThresholdTool, RegionGrowingTool, IslandTool)


class ToolGroup(Enum):
    NAVIGATION = auto()
    MEASUREMENT = auto()
    SEGMENTATION = auto()
    HEART = auto()
    DRAWING = auto()
    RESHAPING = auto()
    VOXELS = auto()


def create_tool_groups(
    viewer: Viewer,
    segmentation: SegmentationController,
    heart_segmentation: HeartSegmentationController,
    editing: VoxelEditingController,
    dialog_parent: QWidget,
) -> dict[ToolGroup, list[Tool]]:
    """Create the tools in menu order. The first is the default tool."""
    session, reformats = viewer.session, ReformatEditor(viewer, editing)
    return {
        ToolGroup.NAVIGATION: [WindowLevelTool(viewer), PanTool(viewer), ZoomTool(viewer)],
        ToolGroup.MEASUREMENT: [
            RulerTool(session, viewer.layers),
            AngleTool(session, viewer.layers),
            CardiothoracicRatioTool(session, viewer.layers),
            CalibrationTool(session, dialog_parent),
        ],
        ToolGroup.SEGMENTATION: [SegmentTool(session, segmentation), CorrectTool(session, segmentation)],
        ToolGroup.HEART: [HeartTool(session, heart_segmentation)],
        ToolGroup.DRAWING: [tool_class(session, reformats) for tool_class in DRAWING_TOOLS],
        ToolGroup.RESHAPING: [tool_class(session, reformats) for tool_class in EDITING_TOOLS],
        ToolGroup.VOXELS: [tool_class(session, editing) for tool_class in VOXEL_TOOLS],
    }
