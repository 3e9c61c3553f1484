"""The actions that propose, accept and reject outlines."""

from PySide6.QtCore import QObject

from wormtrail.app.actions.toggles import bind_preference, create_toggle_action
from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.controllers.proposals import ProposalController
from wormtrail.app.controllers.review import ReviewController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.controllers.worklist import WorklistController
from wormtrail.app.runtime.preference_schema import PreferenceKey
from wormtrail.app.session.session import Session
from wormtrail.app.widgets.factories import create_action


class ReviewActions(QObject):
    def __init__(
        self,
        session: Session,
        segmentation: SegmentationController,
        review: ReviewController,
        proposals: ProposalController,
        worklist: WorklistController,
        prior_builder: PriorBuilder,
    ) -> None:
        super().__init__(session.document)
        self._selection, self._segmentation, self._review = session.selection, segmentation, review
        self._proposals, self._worklist = proposals, worklist
        self.accept_action = create_action(self, "Accept", self._handle_accept, "check", ("Return", "Enter"))
        """Accepts the current outline, or the whole case while the worklist is active."""
        # Key auto-repeat would skip an animation and then accept its result before the user can inspect it.
        self.accept_action.setAutoRepeat(False)
        self.decision_actions = [
            create_action(
                self, "Accept despite warning", review.accept_outline, shortcuts=("Ctrl+Return", "Ctrl+Enter")
            ),
            create_action(
                self, "Accept as example", lambda: review.accept_outline(as_example=True), "school-outline"
            ),
            create_action(self, "Reject", review.reject_outline, "close", "Delete"),
        ]
        self.uncertain_region_action = create_action(
            self,
            "Go to the worst uncertain region",
            segmentation.volume_search.go_to_uncertain_region,
            shortcuts="Shift+J",
        )
        self.build_all_action = create_action(
            self, "Build all priors", prior_builder.build_all_priors, "hammer-wrench", "Ctrl+B"
        )
        self.find_all_action = create_action(
            self, "Find all structures", proposals.propose_on_current_image, "creation", "Shift+S"
        )
        self.auto_propose_action = create_toggle_action(
            self, "Find all as a case opens", self._set_auto_propose
        )
        self._set_auto_propose(
            bind_preference(self.auto_propose_action, PreferenceKey.PROPOSE_AUTOMATICALLY, default=True)
        )
        worklist.active_changed.connect(self._set_worklist_mode)
        for signal in (session.document.changed, session.document.replaced, segmentation.changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _handle_accept(self) -> None:
        if self._worklist.is_active:
            self._worklist.accept_and_advance()
        else:
            self._review.accept_if_confident()

    def _set_auto_propose(self, enabled: bool) -> None:
        self._proposals.proposes_on_open = enabled

    def _set_worklist_mode(self, is_active: bool) -> None:
        self.accept_action.setText("Accept and go to the next case" if is_active else "Accept")
        self._update_actions()

    def _update_actions(self) -> None:
        can_review = self._selection.outline is not None or self._segmentation.is_busy
        self.accept_action.setEnabled(can_review or self._worklist.is_active)
        for action in self.decision_actions:
            action.setEnabled(can_review)
        self.uncertain_region_action.setEnabled(bool(self._segmentation.volume_search.uncertain_regions))
        self.find_all_action.setEnabled(self._selection.image is not None)
