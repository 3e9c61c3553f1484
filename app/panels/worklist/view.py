"""The worklist's list of cases."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView

from wormtrail.app.controllers.worklist_queue import WorklistQueue
from wormtrail.app.session.session import Session
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.virtual_list import ListCell, VirtualListView
from wormtrail.core.model.confidence import CONFIDENCE_EXPLANATION, format_confidence
from wormtrail.core.project.worklist import REVIEWABLE_STAGES, ReviewStage

_COLUMN_PADDING_PX = 16
_STAGE_STYLES = {
    ReviewStage.NOT_FOUND: ("Not found", theme.ERROR),
    ReviewStage.NEEDS_REVIEW: ("Review", theme.WARNING),
    ReviewStage.PROPOSED: ("Proposed", theme.ACCENT),
    ReviewStage.PARTIAL: ("Partial", theme.WARNING),
    ReviewStage.PENDING: ("Pending", theme.MUTED),
    ReviewStage.EMPTY: ("No prior", theme.MUTED),
    ReviewStage.UNREADABLE: ("Unreadable", theme.ERROR),
    ReviewStage.DONE: ("Done", theme.SUCCESS),
}


class WorklistView(VirtualListView):
    def __init__(self, session: Session, queue: WorklistQueue) -> None:
        super().__init__(("Number", "Case", "State"), self._create_cells)
        self._session, self._queue = session, queue
        self.setHeaderHidden(True)
        # Preserve the user's scroll position until the case changes.
        self.setAutoScroll(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.header().setMinimumSectionSize(0)
        self._fit_column(2, "Review 88\N{EN DASH}88%")
        queue.changed.connect(self._update_rows)
        session.case_names.patients_loaded.connect(self._update_rows)
        session.redactor.changed.connect(self._update_rows)
        session.selection.series_changed.connect(self.scroll_to_current_case)

    def scroll_to_current_case(self) -> None:
        self._highlight_current_case()
        self.scrollTo(self.currentIndex(), VirtualListView.ScrollHint.PositionAtCenter)

    def _fit_column(self, column: int, text: str) -> None:
        self.header().resizeSection(column, self.fontMetrics().horizontalAdvance(text) + _COLUMN_PADDING_PX)

    def _update_rows(self) -> None:
        self._fit_column(
            0, str(max((case.order for case in self._session.project.cases.list_all()), default=0))
        )
        self.set_row_count(len(self._queue.case_ids))
        self._highlight_current_case()

    def _create_cells(self, row: int) -> tuple[ListCell, ...]:
        cases, redactor, queue = self._session.project.cases, self._session.redactor, self._queue
        # The view may scroll or resize after the cases change and before `queue.changed` is emitted.
        if row >= len(queue.case_ids) or (case_id := queue.case_ids[row]) not in cases:
            return ()
        case, state, failure = cases[case_id], queue.states[case_id], queue.failures.get(case_id)
        text, color = _STAGE_STYLES[state.stage]
        tooltip = redactor.format_message(failure.message) if failure else ""
        if state.estimate and state.stage in REVIEWABLE_STAGES:
            interval = format_confidence(state.estimate, compact=True)
            text = interval if state.stage is ReviewStage.PROPOSED else f"{text} {interval}"
            tooltip = tooltip or f"{format_confidence(state.estimate)}. {CONFIDENCE_EXPLANATION}"
        if case_id == queue.next_example_id:
            text = "Outline next"
        name = self._session.case_names.format_name(case)
        return (
            ListCell(str(case.order), theme.MUTED, f"Case {case.order} in saved tables and reports", True),
            ListCell(name, tooltip=name),
            ListCell(text, color, tooltip),
        )

    def _highlight_current_case(self) -> None:
        case_id, case_ids = self._session.selection.case_id, self._queue.case_ids
        self.select_row(case_ids.index(case_id) if case_id in case_ids else -1)
