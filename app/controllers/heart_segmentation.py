"""Segmenting the left and right ventricles of the current series in the background."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from wormtrail.app.controllers.propagation import PropagationController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Point
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.project import Project
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.stacks import ImageRange
from wormtrail.core.text import format_count
from wormtrail.core.workflows.cardiac_segmentation.job import HeartOutlines, HeartPart, HeartSegmentationJob
from wormtrail.core.workflows.cardiac_segmentation.structures import STEP_LABEL, HeartStructures


@dataclass(frozen=True, eq=False)
class _HeartRun:
    """An entry of the propagation queue. Its job is created when it starts, from the latest outlines."""

    project: Project
    heart: HeartStructures
    start_task: Callable[[], None]

    def is_invalidated_by(self, change: ChangeSet) -> bool:
        """Return whether `change` removed the case or one of the structures, or undid an edit of them."""
        case_id, structure_ids = self.heart.case_id, self.heart.structure_ids.values()
        if case_id not in self.project.cases or any(
            id_ not in self.project.structures for id_ in structure_ids
        ):
            return True
        return change.previous_values is None and any(
            key.place.case == case_id and key.structure_id in structure_ids for key in change.outline_keys
        )


class HeartSegmentationController(QObject):
    """Its runs share the propagation's queue and worker, and modify the project only when they finish."""

    click_consumed = Signal()
    """A run from a click was queued, so another click is not expected."""

    def __init__(self, session: Session, propagation: PropagationController) -> None:
        super().__init__(session.document)
        self._session, self._propagation = session, propagation
        self.worker = propagation.worker

    @property
    def needs_click(self) -> bool:
        """Whether the left ventricle lacks an outline to start from in the current case."""
        job = self._find_heart().create_job(self._session.project)
        return HeartPart.ENDOCARDIUM not in job.inputs or not job.inputs[HeartPart.ENDOCARDIUM].anchors

    def segment_heart(self, click: Point | None = None) -> None:
        """Segment all slices and phases, from the existing outlines and a `click` in the left ventricle."""
        heart, place = self._find_heart(), self._session.selection.place
        assert place
        located_click: tuple[ImageIndex, Point] | None = click and (place.image_index, click)
        self._session.notifier.clear_warning()
        self._propagation.remove_tasks(lambda task: isinstance(task, _HeartRun) and task.heart == heart)
        self._enqueue_run(heart, lambda: heart.create_job(self._session.project, located_click))
        if click:
            self.click_consumed.emit()

    def extend_heart(
        self,
        slices: range,
        phases: range | None = None,
        structure_ids: Collection[str] | None = None,
        merge_with: ChangeSet | None = None,
    ) -> None:
        """Segment the empty images of `slices`, in the undo step of `merge_with`. None selects all."""
        heart, series = self._find_heart(), self._session.selection.series
        assert series
        image_range = ImageRange(slices, range(series.phase_count) if phases is None else phases)
        if slices:
            self._enqueue_run(
                heart,
                lambda: heart.create_extension_job(self._session.project, image_range, structure_ids),
                merge_with,
            )

    def _find_heart(self) -> HeartStructures:
        selection = self._session.selection
        if selection.place is None:
            raise WormtrailError("No image is displayed. Open a short-axis cine first.")
        return HeartStructures.from_project(
            self._session.project, selection.place.case, selection.structure_id
        )

    def _enqueue_run(
        self,
        heart: HeartStructures,
        create_job: Callable[[], HeartSegmentationJob],
        merge_with: ChangeSet | None = None,
    ) -> None:
        def start_task() -> None:
            job = create_job()
            self.worker.start(
                lambda task: _run_job(job, task),
                lambda outlines: self._store_outlines(heart, job, outlines, merge_with),
            )

        self._propagation.enqueue_task(_HeartRun(self._session.project, heart, start_task))

    def _store_outlines(
        self,
        heart: HeartStructures,
        job: HeartSegmentationJob,
        outlines: HeartOutlines,
        merge_with: ChangeSet | None,
    ) -> None:
        session = self._session
        stored = session.document.apply_edit(
            STEP_LABEL,
            lambda working_copy: heart.store_outlines(working_copy, job, outlines),
            merge_with=merge_with,
        )
        proposals = [outline for part in outlines.values() for outline in part.values()]
        review_count = sum(outline.status is ReviewStatus.NEEDS_REVIEW for outline in proposals)
        session.view_state.set_outlines_hidden(False)
        session.notifier.show_status(
            t"Proposed {format_count(len(proposals), 'outline')}, with {review_count:,} to review."
        )
        if job.required_range:
            return
        session.selection.select_structure(stored.structure_ids[HeartPart.ENDOCARDIUM])
        right_id = stored.structure_ids[HeartPart.RIGHT_VENTRICLE]
        if not session.project.outlines.count_result_statuses(heart.case_id, right_id):
            session.notifier.show_warning(
                t'To add the right ventricle, draw "{session.project.structures[right_id].name}" on one '
                t"mid-ventricular image and press Ctrl+G."
            )


def _run_job(job: HeartSegmentationJob, task: TaskThread) -> HeartOutlines:
    from wormtrail.core.workflows.cardiac_segmentation.pipeline import segment_heart  # imports numba

    return segment_heart(job, task.report_progress)
