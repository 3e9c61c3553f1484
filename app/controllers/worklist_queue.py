"""The worklist's order, and the precomputation of proposals for upcoming cases."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from PySide6.QtCore import QDeadlineTimer, QObject, QTimer, Signal

from wormtrail.app.session.document import Document
from wormtrail.app.session.selection import Selection
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.messages import Message
from wormtrail.core.model.confidence import select_next_example
from wormtrail.core.project.project import Project
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import Place, RecordType
from wormtrail.core.project.stacks import OutlineStack
from wormtrail.core.project.state import is_sorted_by_uncertainty
from wormtrail.core.project.worklist import (
    REVIEWABLE_STAGES,
    CaseReviewState,
    ReviewStage,
    compute_review_state,
    delete_outdated_proposals,
    find_outline_needing_review,
    get_unreviewed_outlines,
    sort_by_review_priority,
)
from wormtrail.core.workflows.images import LoadedImage, get_middle_place, preload_image
from wormtrail.core.workflows.proposals import (
    ProposalOutcomes,
    SeriesProposalJob,
    SeriesProposals,
    create_proposal_jobs,
    discard_stale_outcomes,
    list_proposable_structures,
    run_proposal_jobs,
    store_proposals,
)

_PREFETCH_CASE_COUNT = 2
# The states of thousands of cases are computed in time slices, between which events are processed.
_TIME_SLICE_MS = 8
_INITIAL_STATE = CaseReviewState(ReviewStage.PENDING)


class CaseFailure(NamedTuple):
    """The reason why a case has no proposals."""

    stage: ReviewStage
    message: Message


class WorklistQueue(QObject):
    """Tracks each case's review state while it is active."""

    changed = Signal()
    states_updated = Signal()
    """Every entry of `states` is up to date."""

    def __init__(self, document: Document, selection: Selection) -> None:
        super().__init__(document)
        self._document, self._selection = document, selection
        self.is_active = False
        self.case_ids: list[str] = []
        """The case ids, in display order."""
        self.states: dict[str, CaseReviewState] = {}
        self.failures: dict[str, CaseFailure] = {}
        """Failures by case id. Cleared when a case, a structure or a prior changes, to allow a retry."""
        self.next_example_id: str | None = None
        """The id of the case that would teach the priors most, while the cases are sorted by uncertainty."""
        self.prefetched_places: set[Place] = set()
        self._propagated_ids_by_case: dict[str, set[str]] = {}
        self._structures_by_modality: dict[str, list[str]] = {}
        self._stale_case_ids: dict[str, None] = {}
        self._update_timer = QTimer(self, singleShot=True)
        self._update_timer.timeout.connect(self._update_stale_states)
        self._proposal_worker, self._prefetch_worker = Worker(self), Worker(self)
        document.changed.connect(self._handle_project_change)
        selection.series_changed.connect(self._prefetch_next_cases)

    def start(self) -> None:
        self.stop()
        self.is_active = True
        self.failures.clear()
        self._propagated_ids_by_case.clear()
        self._structures_by_modality.clear()
        cases = self._document.project.cases.list_all()
        self.states = {case.id: self.states.get(case.id, _INITIAL_STATE) for case in cases}
        self._invalidate_states(self.states)
        self._prefetch_next_cases()

    def stop(self) -> None:
        self.is_active = False
        self.prefetched_places.clear()
        self._stale_case_ids.clear()
        self._update_timer.stop()
        self._proposal_worker.cancel()
        self._prefetch_worker.cancel()

    def iter_open_cases(self, after_case_id: str | None) -> Iterator[str]:
        """Yield the other unfinished cases, starting after `after_case_id` and wrapping around."""
        start = self.case_ids.index(after_case_id) + 1 if after_case_id in self.case_ids else 0
        for case_id in self.case_ids[start:] + self.case_ids[:start]:
            if case_id != after_case_id and self.states[case_id].stage < ReviewStage.UNREADABLE:
                yield case_id

    def find_review_place(self, case_id: str) -> Place:
        """Return an image whose outline needs review, or else the middle image of the first proposal."""
        project = self._document.project
        place = get_middle_place(project, case_id)
        if keys := list(get_unreviewed_outlines(project, case_id)):
            first_keys = [key for key in keys if key.volume_key == keys[0].volume_key]
            place = first_keys[len(first_keys) // 2].place
        flagged_key = find_outline_needing_review(project, place)
        return flagged_key.place if flagged_key else place

    def mark_unreadable(self, case_id: str, error: WormtrailError) -> None:
        self.failures[case_id] = CaseFailure(ReviewStage.UNREADABLE, error.message)
        self._invalidate_states({case_id})

    def compute_state(self, case_id: str) -> CaseReviewState:
        """Return the current state. The entry in `states` may be stale."""
        project, failure = self._document.project, self.failures.get(case_id)
        modality = project.cases[case_id].metadata.modality
        if modality not in self._structures_by_modality:
            self._structures_by_modality[modality] = list_proposable_structures(project, modality)
        expected_ids = self._structures_by_modality[modality]
        propagated_ids = self._propagated_ids_by_case.get(case_id, ())
        return compute_review_state(
            project, case_id, expected_ids, failure.stage if failure else None, propagated_ids
        )

    def _invalidate_states(self, case_ids: Iterable[str]) -> None:
        cached_ids = [case_id for case_id in case_ids if case_id in self.states]
        self._stale_case_ids |= dict.fromkeys(reversed(cached_ids))
        self._update_stale_states()
        if self._stale_case_ids:
            self._sort_cases()

    def _update_stale_states(self) -> None:
        deadline = QDeadlineTimer(_TIME_SLICE_MS)
        while self._stale_case_ids:
            if deadline.hasExpired():
                self._update_timer.start()
                return
            case_id, _ = self._stale_case_ids.popitem()
            self.states[case_id] = self.compute_state(case_id)
        self._sort_cases()
        self.states_updated.emit()
        self._propose_next_case()

    def _sort_cases(self) -> None:
        by_uncertainty = is_sorted_by_uncertainty(self._document.project)
        self.case_ids = sort_by_review_priority(self.states) if by_uncertainty else list(self.states)
        estimates = {
            case_id: state.estimate
            for case_id, state in self.states.items()
            if by_uncertainty and state.stage in REVIEWABLE_STAGES
        }
        self.next_example_id = select_next_example(estimates)
        self.changed.emit()

    def _handle_project_change(self, change: ChangeSet) -> None:
        if not self.is_active:
            return
        if change.affects_record_types(RecordType.CASE, RecordType.STRUCTURE, RecordType.PRIOR):
            self.start()
        else:
            attribute_keys = change.keys.get(RecordType.ATTRIBUTE, ())
            self._invalidate_states(
                {place.case for place in change.places} | {key.case_id for key in attribute_keys}
            )

    def _prefetch_next_cases(self) -> None:
        if not self.is_active:
            return
        project = self._document.project
        next_ids = islice(self.iter_open_cases(self._selection.case_id), _PREFETCH_CASE_COUNT)
        places = [self.find_review_place(case_id) for case_id in next_ids if case_id in project.cases]
        self.prefetched_places.intersection_update(places)
        self._prefetch_worker.start(
            lambda task: _preload_images(project, places, task), on_item=self.prefetched_places.add
        )
        self._propose_next_case()

    def _propose_next_case(self) -> None:
        """Process one case at a time, so that the next case in review order always has priority."""
        if self._stale_case_ids or self._proposal_worker.is_busy:
            return
        project, current_id = self._document.project, self._selection.case_id
        case_ids = chain([current_id] if current_id in self.states else [], self.iter_open_cases(current_id))
        pending_id = next((i for i in case_ids if self.states[i].stage is ReviewStage.PENDING), None)
        if pending_id is None or pending_id not in project.cases:
            return
        if structure_ids := self.states[pending_id].unpropagated_structures:
            self._start_series_job(OutlineStack(project, structure_ids[0], pending_id))
        else:
            place = get_middle_place(project, pending_id)
            self._proposal_worker.start(lambda _: preload_image(project, place), self._start_proposal_jobs)

    def _start_series_job(self, stack: OutlineStack) -> None:
        job = SeriesProposalJob.from_stack(stack)

        def run_job(task: TaskThread) -> SeriesProposals | WormtrailError:
            try:
                return job.run(task.report_progress, task.raise_if_cancelled)
            except WormtrailError as error:
                return error

        self._proposal_worker.start(run_job, partial(self._store_series_proposals, job))

    def _store_series_proposals(
        self, job: SeriesProposalJob, result: SeriesProposals | WormtrailError
    ) -> None:
        stack = job.stack
        if not job.is_stale:
            self._propagated_ids_by_case.setdefault(stack.case_id, set()).add(stack.structure_id)
            try:
                if isinstance(result, WormtrailError):
                    raise result
                self._document.apply_edit(
                    "Propagate",
                    lambda working_copy: result.store_in(stack.replace_project(working_copy)),
                    undoable=False,
                )
            except WormtrailError as error:
                self.failures.setdefault(stack.case_id, CaseFailure(ReviewStage.NOT_FOUND, error.message))
        self._invalidate_states({stack.case_id})

    def _start_proposal_jobs(self, loaded_image: LoadedImage) -> None:
        place = loaded_image.place
        if loaded_image.error:
            self.mark_unreadable(place.case, loaded_image.error)
            return
        assert loaded_image.image
        project, missing_ids = self._document.project, self.states[place.case].missing_structures
        delete_outdated_proposals(project, place.case, missing_ids)
        jobs = create_proposal_jobs(project, place, loaded_image.image, missing_ids)
        self._proposal_worker.start(
            lambda task: run_proposal_jobs(jobs, task.raise_if_cancelled),
            lambda outcomes: self._store_outcomes(place.case, outcomes),
        )

    def _store_outcomes(self, case_id: str, outcomes: ProposalOutcomes) -> None:
        project = self._document.project
        errors = [
            t"{project.structures[key.structure_id].name}: {outcome.error}"
            for key, outcome in discard_stale_outcomes(project, outcomes).items()
            if outcome.error
        ]
        if errors:
            self.failures[case_id] = CaseFailure(ReviewStage.NOT_FOUND, Message.join(" ", errors))
        try:
            store_proposals(project, outcomes, undoable=False)
        except WormtrailError as error:
            self.failures[case_id] = CaseFailure(ReviewStage.UNREADABLE, error.message)
        self._invalidate_states({case_id})
        # Loading this case may have evicted the prefetched images from the cache.
        self._prefetch_next_cases()


def _preload_images(project: Project, places: list[Place], task: TaskThread) -> None:
    for place in places:
        task.raise_if_cancelled()
        if preload_image(project, place).image:
            task.send_item(place)
