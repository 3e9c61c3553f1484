"""The actions that apply a voxel operation to the entire current structure."""

from PySide6.QtCore import QObject

from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.factories import create_action


class VoxelEditingActions(QObject):
    """The voxel operations that take no parameter. Parameterized operations are in the Edit panel."""

    def __init__(self, session: Session, editing: VoxelEditingController) -> None:
        super().__init__(editing)
        self._session = session
        self.draft_action = create_action(self, "3D draft", editing.draft_structure, "cube-scan", "Shift+D")
        self.interpolate_action = create_action(
            self, "Interpolate voxels between slices", editing.interpolate_slices
        )
        self.cleanup_actions = [
            create_action(self, "Fill holes in each slice", editing.fill_holes),
            create_action(self, "Fill closed cavities", editing.fill_cavities),
            create_action(self, "Keep the largest island", editing.keep_largest_island),
        ]
        button_texts = ("Interpolate", "Fill holes", "Fill cavities", "Largest island")
        for action, text in zip((self.interpolate_action, *self.cleanup_actions), button_texts, strict=True):
            action.setIconText(text)
        self.all_actions = [self.draft_action, self.interpolate_action, *self.cleanup_actions]
        session.selection.image_changed.connect(self._update_actions)
        session.selection.structure_changed.connect(self._update_actions)
        self._update_actions()

    def _update_actions(self) -> None:
        selection = self._session.selection
        has_structure = selection.image is not None and selection.structure_id is not None
        is_stack = selection.series is not None and selection.series.slice_count > 1
        for action in self.all_actions:
            action.setEnabled(has_structure and (is_stack or action in self.cleanup_actions))
