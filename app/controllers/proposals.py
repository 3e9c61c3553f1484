"""Proposing all structures that have a prior, on request or when a case opens."""

from collections.abc import Callable

from PySide6.QtCore import QObject

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.project.records import Place
from wormtrail.core.workflows.proposals import (
    ProposalJobs,
    ProposalOutcomes,
    create_proposal_jobs,
    discard_stale_outcomes,
    list_proposable_structures,
    run_proposal_jobs,
    store_proposals,
)


class ProposalController(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self._session = session
        self.proposes_on_open = True
        self.excluded_case_id: str | None = None
        """The id of a case that is excluded from automatic proposals on opening."""
        self._worker = Worker(self)
        self._worker.failed.connect(session.notifier.show_warning)
        session.selection.series_changed.connect(self._propose_on_open)
        session.document.replaced.connect(self._worker.cancel)

    def propose_on_current_image(self) -> None:
        """Propose each structure that has no outline on the current image."""
        outlines = self._session.project.outlines
        if jobs := self._create_jobs(lambda structure_id, place: outlines.get(structure_id, place) is None):
            self._start_jobs(jobs, is_requested=True)
        else:
            self._session.notifier.show_warning(
                "Every structure that has a prior for this modality is already outlined on this image."
            )

    def _propose_on_open(self) -> None:
        self._worker.cancel()
        if not self.proposes_on_open or self._session.selection.case_id == self.excluded_case_id:
            return
        outlines = self._session.project.outlines
        if jobs := self._create_jobs(
            lambda structure_id, place: not outlines.get_for_series(structure_id, place.case)
        ):
            self._start_jobs(jobs, is_requested=False)

    def _create_jobs(self, is_missing: Callable[[str, Place], bool]) -> ProposalJobs:
        project, selection = self._session.project, self._session.selection
        place, image = selection.place, selection.image
        if place is None or image is None:
            return {}
        proposable_ids = list_proposable_structures(project, image.modality)
        missing_ids = [structure_id for structure_id in proposable_ids if is_missing(structure_id, place)]
        return create_proposal_jobs(project, place, image, missing_ids)

    def _start_jobs(self, jobs: ProposalJobs, *, is_requested: bool) -> None:
        self._worker.start(
            lambda task: run_proposal_jobs(jobs, task.raise_if_cancelled),
            lambda outcomes: self._store_outcomes(outcomes, is_requested=is_requested),
        )

    def _store_outcomes(self, outcomes: ProposalOutcomes, *, is_requested: bool) -> None:
        project, notifier, usable_outcomes = self._session.project, self._session.notifier, {}
        for key, outcome in discard_stale_outcomes(project, outcomes).items():
            name = project.structures[key.structure_id].name
            if outcome.error:
                show_message = notifier.show_warning if is_requested else notifier.show_status
                show_message(t"{name}: {outcome.error}")
            elif not is_requested and outcome.is_absent:
                # A prior built from PNG files has no modality, so it is tried on every image.
                notifier.show_status(t"{name} was not found on this image.")
            else:
                usable_outcomes[key] = outcome
        store_proposals(project, usable_outcomes, undoable=is_requested)
