"""The groups of actions that do not depend on a panel, created together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from PySide6.QtWidgets import QWidget

from wormtrail.app.actions.edit import EditActions
from wormtrail.app.actions.export import ExportActions
from wormtrail.app.actions.file import FileActions
from wormtrail.app.actions.help import HelpActions
from wormtrail.app.actions.measure import MeasureActions
from wormtrail.app.actions.pacs import PacsActions
from wormtrail.app.actions.review import ReviewActions
from wormtrail.app.actions.stack import StackActions
from wormtrail.app.actions.tools import ToolActions
from wormtrail.app.actions.view import ViewActions
from wormtrail.app.actions.volume_view import VolumeViewActions
from wormtrail.app.actions.voxel_editing import VoxelEditingActions
from wormtrail.app.controllers.controllers import Controllers
from wormtrail.app.dialogs.projects import ProjectPrompts
from wormtrail.app.dialogs.studies import StudyPrompts
from wormtrail.app.session.session import Session
from wormtrail.app.tools.catalog import create_tool_groups
from wormtrail.app.viewer.viewer import Viewer


@dataclass(frozen=True)
class ActionSet:
    file: FileActions
    export: ExportActions
    pacs: PacsActions
    edit: EditActions
    view: ViewActions
    volume_view: VolumeViewActions
    tools: ToolActions
    voxel_editing: VoxelEditingActions
    review: ReviewActions
    stack: StackActions
    measure: MeasureActions
    help: HelpActions

    @classmethod
    def from_controllers(
        cls,
        session: Session,
        controllers: Controllers,
        viewer: Viewer,
        *,
        project_prompts: ProjectPrompts,
        study_prompts: StudyPrompts,
        open_sample: Callable[[], None],
        parent: QWidget,
    ) -> Self:
        """Create the actions. `parent` owns their dialogs, and is the window that the Quit action closes."""
        segmentation = controllers.segmentation
        heart_segmentation = controllers.heart_segmentation
        tools = ToolActions(
            viewer,
            create_tool_groups(viewer, segmentation, heart_segmentation, controllers.voxel_editing, parent),
        )
        return cls(
            file=FileActions(session, project_prompts, study_prompts, parent),
            export=ExportActions(session, segmentation, controllers.playback, viewer, parent),
            pacs=PacsActions(session, controllers.pacs, parent),
            edit=EditActions(viewer, controllers.history, controllers.outline_editing, segmentation),
            view=ViewActions(session, viewer),
            volume_view=VolumeViewActions(viewer),
            tools=tools,
            voxel_editing=VoxelEditingActions(session, controllers.voxel_editing),
            review=ReviewActions(
                session,
                segmentation,
                controllers.review,
                controllers.proposals,
                controllers.worklist,
                controllers.prior_builder,
            ),
            stack=StackActions(
                session, controllers.stack, controllers.propagation, segmentation, heart_segmentation, tools
            ),
            measure=MeasureActions(session, viewer, controllers.cardiac_view, parent),
            help=HelpActions(open_sample, parent),
        )
