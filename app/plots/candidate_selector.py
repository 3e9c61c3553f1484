"""Choosing among the candidates of the latest search. Created at start-up, so it loads its plot on demand."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets.factories import create_action, create_label, create_tool_button
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.text import format_count
from wormtrail.core.workflows.segmentation import SegmentationOutcome

if TYPE_CHECKING:
    from wormtrail.app.plots.candidates import CandidateMap, CandidatePlot


class CandidateSelector(QWidget):
    """Visible when the latest search has compared candidates. With a prior, it also plots them."""

    def __init__(self, segmentation: SegmentationController, playback: PlaybackController) -> None:
        super().__init__()
        self._segmentation, self._playback = segmentation, playback
        self._outcome: SegmentationOutcome | None = None
        self.worker = Worker(self)
        self.plot: CandidatePlot | None = None
        self.title_label = create_label(wrap=False)
        self.previous_action = create_action(
            self, "Previous candidate", self._select_previous_candidate, "chevron-left"
        )
        self.next_action = create_action(
            self, "Next candidate", self._select_next_candidate, "chevron-right", "A"
        )
        self.addAction(self.next_action)
        buttons = map(create_tool_button, (self.previous_action, self.next_action))
        self._column = create_column(create_row(self.title_label, None, *buttons))
        self.setLayout(self._column)
        self.hide()
        segmentation.changed.connect(self._refresh_widgets)
        self._refresh_widgets()

    def _select_previous_candidate(self) -> None:
        self._cycle_candidate(-1)

    def _select_next_candidate(self) -> None:
        self._cycle_candidate(1)

    def _cycle_candidate(self, offset: int) -> None:
        if self._outcome and self._outcome.candidates:
            index = (self._segmentation.candidate_index + offset) % len(self._outcome.candidates)
            self._segmentation.select_candidate(index)

    def _refresh_widgets(self) -> None:
        outcome = self._segmentation.outcome
        candidate_count = len(outcome.candidates) if outcome else 0
        for action in (self.previous_action, self.next_action):
            action.setEnabled(candidate_count > 1)
        self.title_label.setText(self._format_title(candidate_count))
        if outcome is not self._outcome:
            self._load_outcome(outcome)
        self._update_plot()

    def _format_title(self, candidate_count: int) -> str:
        """Describe the candidates that are drawn: those of the displayed step, or else the final ones."""
        if step := self._playback.current_step:
            return format_count(len(step.candidates), "candidate") if step.candidates else "No candidates yet"
        if candidate_count == 1:
            return "The candidates converged to one"
        return f"Candidate {self._segmentation.candidate_index + 1} of {candidate_count}"

    def _load_outcome(self, outcome: SegmentationOutcome | None) -> None:
        self._outcome = outcome
        self.worker.cancel()
        if self.plot:
            self.plot.set_candidate_map(None)
            self.plot.hide()
        if outcome and _has_compared_candidates(outcome):
            self.worker.start(lambda _: _compute_candidate_map(outcome), self._show_candidate_map)
        self.setVisible(self.worker.is_busy or bool(outcome and len(outcome.candidates) > 1))

    def _show_candidate_map(self, candidate_map: CandidateMap) -> None:
        from wormtrail.app.plots.candidates import CandidatePlot  # Already imported by the worker.

        if self.plot is None:
            self.plot = CandidatePlot()
            self.plot.candidate_selected.connect(self._segmentation.select_candidate)
            self._column.addWidget(self.plot)
        self.plot.set_candidate_map(candidate_map)
        self.plot.show()
        self._update_plot()

    def _update_plot(self) -> None:
        if self.plot is None:
            return
        if self._playback.current_step:
            self.plot.show_steps(self._playback.steps[: self._playback.step_index + 1])
        else:
            self.plot.show_candidates(self._segmentation.candidate_index)


def _has_compared_candidates(outcome: SegmentationOutcome) -> bool:
    has_positions = any(step.shape_positions is not None for step in outcome.steps)
    return bool(outcome.prior and outcome.result and (has_positions or outcome.result.alternatives))


def _compute_candidate_map(outcome: SegmentationOutcome) -> CandidateMap:
    from wormtrail.app.plots.candidates import CandidateMap  # Slow, so it runs in the worker.

    return CandidateMap.from_outcome(outcome)
