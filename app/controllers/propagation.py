"""Propagating in the background, on request and after a correction."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QGuiApplication

from wormtrail.app.controllers.stack import StackController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.serial_queue import SerialQueue
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.image import ImageIdentity
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.stacks import ImageRange, OutlineStack, find_corrected_outlines
from wormtrail.core.segment.propagation.review_reasons import LARGE_END_REASON
from wormtrail.core.text import format_count
from wormtrail.core.workflows.propagation import PropagationJob

# Repaints are throttled, because one per image would slow down the propagation.
_REPAINT_INTERVAL_MS = 150


class QueuedTask(Protocol):
    """Another controller's task on the propagation's worker, which must not overlap a propagation."""

    @property
    def start_task(self) -> Callable[[], None]: ...

    def is_invalidated_by(self, change: ChangeSet) -> bool: ...


@dataclass(eq=False)
class PropagationRun:
    """One queued or running propagation, with the proposals that have arrived so far."""

    stack: OutlineStack
    image_range: ImageRange
    corrected_indices: frozenset[ImageIndex] = frozenset()
    """The corrected images that triggered the run. Empty if the user requested the run."""
    triggering_change: ChangeSet | None = None
    anchor_indices: frozenset[ImageIndex] = frozenset()
    proposals: dict[ImageIndex, tuple[Outline, ImageIdentity]] = field(default_factory=dict)

    def is_invalidated_by(self, change: ChangeSet) -> bool:
        """Return whether `change` undid, rejected or deleted one of the run's anchors."""
        stack = self.stack
        if not stack.exists:
            return True
        changed_anchors = (self.anchor_indices | self.corrected_indices) & {
            key.place.image_index
            for key in change.outline_keys
            if (key.structure_id, key.place.case) == (stack.structure_id, stack.case_id)
        }
        return bool(changed_anchors) and (
            change.previous_values is None
            or len(stack.get_contours_at(changed_anchors)) < len(changed_anchors)
        )


class PropagationController(QObject):
    """Queues at most one run per stack. A run modifies the project only when it finishes."""

    changed = Signal()

    def __init__(self, session: Session, stack_controller: StackController) -> None:
        super().__init__(session.document)
        self._session, self._stack_controller = session, stack_controller
        self.propagates_corrections = True
        self._queue = SerialQueue[PropagationRun | QueuedTask](self._start_run, self)
        self._queue.changed.connect(self.changed)
        self.worker = self._queue.worker
        self.worker.failed.connect(session.notifier.show_warning)
        self._repaint_timer = QTimer(self, singleShot=True, interval=_REPAINT_INTERVAL_MS)
        self._repaint_timer.timeout.connect(self.changed)
        session.document.changed.connect(self._handle_project_change)
        session.document.replaced.connect(self.worker.cancel)

    @property
    def current_run(self) -> PropagationRun | None:
        run = self._queue.current_item
        return run if self.worker.is_busy and isinstance(run, PropagationRun) else None

    def enqueue_task(self, task: QueuedTask) -> None:
        self._queue.append(task)

    def remove_tasks(self, predicate: Callable[[object], bool]) -> None:
        """Remove or cancel the queued and running tasks that match `predicate`."""
        self._queue.remove_where(predicate)

    def propagate_outlines(self) -> None:
        """Propagate the current structure through the selected range."""
        stack, image_range = self._stack_controller.stack, self._stack_controller.selected_range
        place = self._session.selection.place
        if stack and place and stack.is_segmented_in_3d(place.phase):
            raise WormtrailError(
                "The structure is already segmented in 3D. Use the Correct tool to extend it."
            )
        anchors = stack.get_anchors(image_range, place.image_index) if stack and place else {}
        if not stack or not anchors:
            raise WormtrailError("The selected range has no outline to propagate. Segment or draw one first.")
        self._enqueue_run(PropagationRun(stack, image_range, anchor_indices=frozenset(anchors)))

    def _enqueue_run(self, run: PropagationRun) -> None:
        self._queue.remove_where(lambda other: isinstance(other, PropagationRun) and other.stack == run.stack)
        self._queue.append(run)

    def _start_run(self, run: PropagationRun | QueuedTask) -> None:
        if not isinstance(run, PropagationRun):
            run.start_task()
            return
        stack, project, image_range = run.stack, run.stack.project, run.image_range
        if not stack.exists:
            return
        anchors = stack.get_anchors(image_range) | stack.get_contours_at(run.anchor_indices)
        series, prior = (
            project.cases.get_stored_series(stack.case_id),
            project.priors.create_snapshot(stack.structure_id),
        )
        job = PropagationJob(series, anchors, prior, image_range.slices, image_range.phases)

        def run_job(task: TaskThread) -> None:
            for index, outline in job.iter_outlines(task.report_progress):
                task.send_item((index, outline, series.image(*index).identity))

        run.anchor_indices = frozenset(anchors)
        store_run = self._store_correction_run if run.corrected_indices else self._store_requested_run
        self.worker.start(run_job, lambda _: store_run(run), lambda item: self._add_proposal(run, *item))

    def _add_proposal(
        self, run: PropagationRun, index: ImageIndex, outline: Outline, identity: ImageIdentity
    ) -> None:
        run.proposals[index] = outline, identity
        if not self._repaint_timer.isActive():
            self._repaint_timer.start()

    def _store_correction_run(self, run: PropagationRun) -> None:
        """Replace propagated proposals and fill the corrected slices, in the correction's undo step."""
        corrected_slices = {slice_index for slice_index, _ in run.corrected_indices}
        empty_indices = {
            index for index in run.proposals if index[0] in corrected_slices
        } - run.stack.outlines.keys()
        replaceable_indices = (
            run.stack.get_propagated_indices(run.image_range) | empty_indices
        ) - run.anchor_indices
        # Replacing the displayed outline would abort a drag on it.
        if QGuiApplication.mouseButtons() and (place := self._session.selection.place):
            replaceable_indices.discard(place.image_index)
        proposals = {index: item for index, item in run.proposals.items() if index in replaceable_indices}
        # The run does not search beyond its range, so it cannot detect that a slice is still an end.
        for index, old_outline in run.stack.outlines.items():
            if (
                old_outline.reason == LARGE_END_REASON
                and index in proposals
                and index[0] not in corrected_slices
            ):
                outline, identity = proposals[index]
                proposals[index] = (
                    replace(outline, status=old_outline.status, reason=LARGE_END_REASON),
                    identity,
                )
        stored_count = self._session.document.apply_edit(
            "Propagate",
            lambda working_copy: run.stack.replace_project(working_copy).store_proposals(proposals),
            merge_with=run.triggering_change,
        )
        self._session.notifier.show_status(
            t"Updated {format_count(stored_count, 'proposal')} around the correction."
        )

    def _store_requested_run(self, run: PropagationRun) -> None:
        stack, session = run.stack, self._session
        obsolete_indices = (
            stack.get_propagated_indices(run.image_range) - run.anchor_indices - run.proposals.keys()
        )
        stored_count = session.document.apply_edit(
            "Propagate",
            lambda working_copy: stack.replace_project(working_copy).store_proposals(
                run.proposals, obsolete_indices
            ),
        )
        review_count = sum(outline.status is ReviewStatus.NEEDS_REVIEW for outline in stack.outlines.values())
        session.view_state.set_outlines_hidden(False)
        session.notifier.show_status(
            t"Propagated to {format_count(stored_count, 'image')}, with {review_count:,} to review."
        )
        if not run.proposals:
            session.notifier.show_warning("The structure was not found on any further image.")

    def _handle_project_change(self, change: ChangeSet) -> None:
        project = self._session.project
        self._queue.remove_where(lambda run: run.is_invalidated_by(change))
        for structure_id, place in find_corrected_outlines(project, change):
            self._propagate_correction(
                OutlineStack(project, structure_id, place.case), place.image_index, change
            )

    def _propagate_correction(self, stack: OutlineStack, index: ImageIndex, change: ChangeSet) -> None:
        runs = (run for run in self._queue.items if isinstance(run, PropagationRun))
        queued_run = next((run for run in runs if run.stack == stack), None)
        if queued_run and not queued_run.corrected_indices:
            # Restart the requested run, so that the correction becomes one of its anchors.
            self._enqueue_run(
                PropagationRun(stack, queued_run.image_range, anchor_indices=queued_run.anchor_indices)
            )
            return
        corrected_indices = frozenset((index, *(queued_run.corrected_indices if queued_run else ())))
        image_range = stack.get_range_around(corrected_indices)
        # In a cine, an outline on a slice beyond the proposals also fills that slice.
        series = stack.project.cases.get_stored_series(stack.case_id)
        trigger_range = (
            replace(image_range, slices=range(series.slice_count)) if series.phase_count > 1 else image_range
        )
        if self.propagates_corrections and stack.get_propagated_indices(trigger_range):
            self._enqueue_run(PropagationRun(stack, image_range, corrected_indices, change))
