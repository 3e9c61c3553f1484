"""The Edit menu's actions: undo and redo, whole-outline edits, and removing rulers and calibrations."""

from functools import partial

from PySide6.QtCore import QObject

from wormtrail.app.controllers.history import HistoryController
from wormtrail.app.controllers.outline_editing import OutlineEditingController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.tools.calipers import clear_calipers
from wormtrail.app.viewer.viewer import Viewer
from wormtrail.app.widgets.factories import create_action
from wormtrail.core.model.outline import ReviewStatus


class EditActions(QObject):
    def __init__(
        self,
        viewer: Viewer,
        history: HistoryController,
        outline_editing: OutlineEditingController,
        segmentation: SegmentationController,
    ) -> None:
        session = viewer.session
        super().__init__(session.document)
        self._session, self._history, self._outline_editing = session, history, outline_editing
        self.undo_action = create_action(self, "Undo", history.undo, "undo", "Ctrl+Z")
        self.redo_action = create_action(self, "Redo", history.redo, "redo", ("Ctrl+Shift+Z", "Ctrl+Y"))
        self._smooth_action = create_action(
            self, "Smooth outline", outline_editing.smooth_outline, "blur", "M"
        )
        self._copy_actions = {
            offset: create_action(
                self, text, partial(outline_editing.copy_outline, *offset), icon_name, shortcut
            )
            for text, icon_name, shortcut, offset in (
                ("Copy to next slice", "content-copy", "N", (1, 0)),
                ("Copy to previous slice", "", "Shift+N", (-1, 0)),
                ("Copy to next phase", "", "Ctrl+Right", (0, 1)),
                ("Copy to previous phase", "", "Ctrl+Left", (0, -1)),
            )
        }
        self.outline_actions = [self._smooth_action, *self._copy_actions.values()]
        self.remove_rulers_action = create_action(
            self, "Remove this image's rulers and angles", partial(clear_calipers, viewer)
        )
        self.remove_calibration_action = create_action(
            self, "Remove the calibration", self._remove_calibration
        )
        for signal in (session.document.changed, session.document.replaced, segmentation.changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _remove_calibration(self) -> None:
        if case_id := self._session.selection.case_id:
            self._session.project.cases.set_calibration(case_id, None)

    def _update_actions(self) -> None:
        case_id, outline = self._session.selection.case_id, self._session.selection.outline
        self.undo_action.setEnabled(self._history.can_undo)
        self.redo_action.setEnabled(self._history.can_redo)
        is_editable = outline is not None and outline.status is not ReviewStatus.REJECTED
        self._smooth_action.setEnabled(is_editable)
        for offset, action in self._copy_actions.items():
            action.setEnabled(is_editable and self._outline_editing.find_adjacent_place(*offset) is not None)
        cases = self._session.project.cases
        self.remove_calibration_action.setEnabled(
            bool(case_id and case_id in cases and cases[case_id].calibration)
        )
