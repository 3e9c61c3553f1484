"""The Worklist dock's widget."""

from collections import Counter
from typing import override

from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.controllers.worklist import WorklistController
from wormtrail.app.panels.worklist.view import WorklistView
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.progress_widget import ProgressWidget
from wormtrail.app.widgets.factories import (
    create_action,
    create_button,
    create_combo_box,
    create_label,
    create_tool_button,
)
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.model.confidence import NEXT_EXAMPLE_HINT
from wormtrail.core.project.worklist import ReviewStage

_COUNTED_STAGES = {
    ReviewStage.NEEDS_REVIEW: "to review",
    ReviewStage.PARTIAL: "partial",
    ReviewStage.PENDING: "pending",
    ReviewStage.UNREADABLE: "unreadable",
}


class WorklistPanel(QWidget):
    """Keeps `worklist` active while it is visible."""

    def __init__(
        self,
        session: Session,
        worklist: WorklistController,
        prior_builder: PriorBuilder,
        results_table_action: QAction,
    ) -> None:
        super().__init__()
        self._session, self._worklist, self._prior_builder = session, worklist, prior_builder
        self.case_list = WorklistView(session, worklist.queue)
        self.case_list.clicked.connect(lambda index: worklist.open_case(worklist.queue.case_ids[index.row()]))
        self.sort_combo = create_combo_box(
            {"added": "In the order added", "uncertainty": "Lowest overlap first"}
        )
        self.sort_combo.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.sort_combo.activated.connect(lambda index: worklist.set_sort_order(by_uncertainty=index == 1))
        self.summary_label = create_label(role="muted")
        self.addAction(
            create_action(self, "Skip", worklist.skip_case, shortcuts=("Shift+Return", "Shift+Enter"))
        )
        accept_button = create_button("Accept, next", worklist.accept_and_advance, "check", primary=True)
        accept_button.setToolTip("Accept all proposals of this case, and go to the next case (Enter)")
        skip_button = create_button("Skip", worklist.skip_case)
        skip_button.setToolTip("Go to the next case, and leave this one unchanged (Shift+Enter)")
        header = create_row(self.sort_combo, create_tool_button(results_table_action))
        header.setStretchFactor(self.sort_combo, 1)
        footer = create_row(accept_button, skip_button)
        self.next_example_label = create_label(role="muted")
        self.build_button = create_button("Build all priors", prior_builder.build_all_priors, "hammer-wrench")
        self.build_button.setToolTip("Learn from the new examples, and propose the open cases again (Ctrl+B)")
        self.complete_button = create_button("Mark as complete", worklist.mark_case_complete)
        self.complete_button.setToolTip("Confirm that the structures extend to no other image of this case")
        self.setLayout(
            create_column(
                header,
                self.case_list,
                self.summary_label,
                self.next_example_label,
                self.build_button,
                ProgressWidget(prior_builder.worker),
                self.complete_button,
                footer,
                margin=6,
            )
        )
        for signal in (worklist.queue.changed, session.selection.series_changed, session.redactor.changed):
            signal.connect(self._update_summary)
        for signal in (worklist.active_changed, session.document.changed, prior_builder.changed):
            signal.connect(self._update_build_button)
        worklist.resumed.connect(self.case_list.scroll_to_current_case)

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._worklist.set_active(True)

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        # Minimizing the window sends a spontaneous event.
        if not event.spontaneous():
            self._worklist.set_active(False)

    def _update_build_button(self) -> None:
        if self._worklist.is_active:
            self.build_button.setVisible(bool(self._prior_builder.list_buildable_structures()))

    def _update_summary(self) -> None:
        session, queue = self._session, self._worklist.queue
        if not queue.is_active:
            return
        current_state = queue.states.get(session.selection.case_id or "")
        self.complete_button.setVisible(bool(current_state and current_state.stage is ReviewStage.PARTIAL))
        next_id = queue.next_example_id
        self.next_example_label.setVisible(next_id in session.project.cases)
        if next_id and next_id in session.project.cases:
            name = session.case_names.format_name(session.project.cases[next_id])
            self.next_example_label.setText(f"{name}. {NEXT_EXAMPLE_HINT}")
        self.sort_combo.setCurrentIndex(self._worklist.sorts_by_uncertainty)
        counts = Counter(state.stage for state in queue.states.values())
        phrases = [f"{counts[ReviewStage.DONE]:,} of {counts.total():,} done"]
        phrases += [f"{counts[stage]:,} {text}" for stage, text in _COUNTED_STAGES.items() if stage in counts]
        hint = ". Build a prior to have outlines proposed." if ReviewStage.EMPTY in counts else ""
        self.summary_label.setText(", ".join(phrases) + hint)
