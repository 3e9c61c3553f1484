"""Building priors in the background."""

from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.document import Document
from wormtrail.app.session.notifications import Notifier
from wormtrail.app.tasks.serial_queue import SerialQueue
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.text import format_count


class _BuildRequest(NamedTuple):
    structure_id: str
    training_scale: float


class PriorBuilder(QObject):
    """Builds one prior at a time, in request order. Cancelling `worker` also drops the queued requests."""

    changed = Signal()

    def __init__(self, document: Document, notifier: Notifier) -> None:
        super().__init__(document)
        self._document, self._notifier = document, notifier
        self._announced_structure_ids: set[str] = set()
        self._queue = SerialQueue[_BuildRequest](self._start_build, self)
        self._queue.changed.connect(self.changed)
        self.worker = self._queue.worker
        self.worker.failed.connect(notifier.show_warning)
        document.replaced.connect(self.worker.cancel)

    @property
    def pending_structure_ids(self) -> list[str]:
        """The id of the structure whose prior is being built, followed by the queued ids."""
        return [request.structure_id for request in self._queue.items]

    def build_prior(self, structure_id: str, training_scale: float = 1.0) -> None:
        if structure_id not in self.pending_structure_ids:
            if self._document.project.examples.list_unlinked_stacks(structure_id):
                self._document.run_on_working_copy(
                    "Reading the examples",
                    lambda working_copy: working_copy.examples.link_stacks(structure_id),
                )
            self._queue.append(_BuildRequest(structure_id, training_scale))

    def list_buildable_structures(self) -> list[str]:
        """Return the ids of the unqueued structures with examples and a missing or outdated prior."""
        project, pending_ids = self._document.project, self.pending_structure_ids
        return [
            structure.id
            for structure in project.structures.list_all()
            if structure.id not in pending_ids
            and project.examples.has_included(structure.id)
            and (not project.priors.get_record(structure.id) or project.priors.is_out_of_date(structure.id))
        ]

    def build_all_priors(self) -> None:
        structure_ids = self.list_buildable_structures()
        if not (structure_ids or self.pending_structure_ids):
            self._notifier.show_warning("No structure has new examples. Draw or correct an outline first.")
        for structure_id in structure_ids:
            self.build_prior(structure_id)

    def announce_priors(self, structure_ids: set[str]) -> None:
        """Mark the priors of `structure_ids` as pending, replacing the previously announced ids."""
        self._announced_structure_ids = structure_ids
        self.changed.emit()

    def is_prior_expected(self, structure_id: str) -> bool:
        return structure_id in self._announced_structure_ids or structure_id in self.pending_structure_ids

    def _start_build(self, request: _BuildRequest) -> None:
        # The examples may have been removed while the request was queued.
        if examples := self._document.project.examples.list_included(request.structure_id):
            self.worker.start(
                lambda task: SerializedPrior.from_examples(
                    examples, task.report_progress, training_scale=request.training_scale
                ),
                lambda prior: self._store_prior(request.structure_id, prior),
            )

    def _store_prior(self, structure_id: str, prior: SerializedPrior) -> None:
        structures = self._document.project.structures
        if structure_id in structures:
            self._document.run_on_working_copy(
                "Store the prior", lambda working_copy: working_copy.priors.store(structure_id, prior)
            )
            example_count = format_count(len(prior.source_examples), "example")
            self._notifier.show_status(
                t'Built the prior of "{structures[structure_id].name}" from {example_count}.'
            )
