"""The actions that apply to many images of a series."""

from PySide6.QtCore import QObject

from wormtrail.app.actions.toggles import bind_preference, create_toggle_action
from wormtrail.app.actions.tools import ToolActions
from wormtrail.app.controllers.heart_segmentation import HeartSegmentationController
from wormtrail.app.controllers.propagation import PropagationController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.controllers.stack import StackController
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.session.session import Session
from wormtrail.app.tools.heart import HeartTool
from wormtrail.app.widgets.factories import create_action


class StackActions(QObject):
    def __init__(
        self,
        session: Session,
        stack: StackController,
        propagation: PropagationController,
        segmentation: SegmentationController,
        heart_segmentation: HeartSegmentationController,
        tools: ToolActions,
    ) -> None:
        super().__init__(session.document)
        self._view_state, self._stack = session.view_state, stack
        self._propagation, self._segmentation = propagation, segmentation
        self.propagate_action = create_action(
            self, "Propagate through the series", self._start_propagation, "layers-plus", "G"
        )
        self._heart_segmentation, self._tools = heart_segmentation, tools
        self.segment_heart_action = create_action(
            self, "Segment the heart", self._start_heart_segmentation, shortcuts="Ctrl+G"
        )
        heart_segmentation.click_consumed.connect(tools.select_default_tool)
        self.cancel_action = create_action(
            self, "Cancel the propagation", propagation.worker.cancel, shortcuts="Esc"
        )
        self.interpolate_action = create_action(
            self, "Interpolate between outlines", stack.interpolate_range, shortcuts="Shift+G"
        )
        self.auto_propagate_action = create_toggle_action(
            self, "Propagate again around a correction", self._set_auto_propagate
        )
        self._set_auto_propagate(
            bind_preference(self.auto_propagate_action, PreferenceKey.FOLLOW_CORRECTIONS, default=True)
        )
        self.next_to_review_action = create_action(
            self, "Go to the next outline to review", stack.go_to_next_review, shortcuts="J"
        )
        self.accept_all_action = create_action(
            self, "Accept all proposals in the range", stack.accept_range, "check-all"
        )
        self.exclude_slice_action = create_action(
            self, "Exclude this slice from volumes", stack.toggle_slice_exclusion, checkable=True
        )
        self.slice_actions = [
            create_action(
                self,
                "Accept this slice despite warnings",
                stack.accept_slice,
                shortcuts=("Ctrl+Shift+Return", "Ctrl+Shift+Enter"),
            ),
            create_action(self, "Reject this slice's proposals", stack.reject_slice),
            self.exclude_slice_action,
        ]
        for signal in (session.document.changed, segmentation.changed, propagation.worker.busy_changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _start_propagation(self) -> None:
        self._propagation.propagate_outlines()
        self._view_state.focus_requested.emit()

    def _start_heart_segmentation(self) -> None:
        if self._heart_segmentation.needs_click:
            self._tools.select_tool(HeartTool.name)
        else:
            self._heart_segmentation.segment_heart()
        self._view_state.focus_requested.emit()

    def _set_auto_propagate(self, enabled: bool) -> None:
        self._propagation.propagates_corrections = enabled

    def _update_actions(self) -> None:
        full_range = self._stack.full_range
        has_multiple_images = len(full_range.slices) * len(full_range.phases) > 1
        for action in (
            self.propagate_action,
            self.segment_heart_action,
            self.interpolate_action,
            self.accept_all_action,
        ):
            action.setEnabled(has_multiple_images)
        for action in self.slice_actions:
            action.setEnabled(len(full_range.slices) > 1)
        # Esc also cancels a search, which takes precedence.
        self.cancel_action.setEnabled(self._propagation.worker.is_busy and not self._segmentation.is_busy)
        self.next_to_review_action.setEnabled(
            has_multiple_images and bool(self._stack.list_indices_needing_review())
        )
        self.exclude_slice_action.setChecked(self._stack.is_slice_excluded)
