"""Reviewing a cohort: Enter accepts the current case and opens the next one."""

from functools import partial

from PySide6.QtCore import QObject, Qt, Signal

from wormtrail.app.controllers.review import ReviewController
from wormtrail.app.controllers.worklist_queue import WorklistQueue
from wormtrail.app.session.session import Session
from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.project.state import (
    get_last_reviewed_case,
    is_sorted_by_uncertainty,
    mark_structures_complete,
    set_last_reviewed_case,
    set_sorted_by_uncertainty,
)
from wormtrail.core.project.worklist import (
    ReviewStage,
    accept_case,
    find_outline_needing_review,
    get_unreviewed_outlines,
    require_no_flagged_outline,
)


class WorklistController(QObject):
    """Active while the worklist is visible, during which it handles Enter instead of `ReviewController`."""

    active_changed = Signal(bool)
    resumed = Signal()
    """The first open case has been selected after activation."""

    def __init__(self, session: Session, review: ReviewController) -> None:
        super().__init__(session.document)
        self._session, self._review = session, review
        self.queue = WorklistQueue(session.document, session.selection)
        self._should_resume = False
        # Queued, so that the case does not change within the signal of an edit.
        self.queue.states_updated.connect(self._resume_review, Qt.ConnectionType.QueuedConnection)
        session.document.replaced.connect(partial(self.set_active, False))

    @property
    def is_active(self) -> bool:
        return self.queue.is_active

    @property
    def sorts_by_uncertainty(self) -> bool:
        return is_sorted_by_uncertainty(self._session.project)

    def set_active(self, active: bool) -> None:
        if active == self.is_active:
            return
        if active:
            self._should_resume = True
            self.queue.start()
        else:
            self.queue.stop()
        self._review.adds_unedited_examples = not active
        self.active_changed.emit(active)

    def set_sort_order(self, *, by_uncertainty: bool) -> None:
        project = self._session.project
        with project.step("Sort the worklist", undoable=False):
            set_sorted_by_uncertainty(project, by_uncertainty)
        if by_uncertainty and (first_id := self._find_next_case(None)):
            self.open_case(first_id)

    def accept_and_advance(self) -> None:
        selection = self._session.selection
        if self._review.skip_pending_search() or selection.place is None:
            return
        if selection.image is None:
            self.skip_case()
        elif not self._session.navigator.is_loading:
            self._accept_case(selection.place)

    def mark_case_complete(self) -> None:
        """Record that the current case's partial structures extend to no further image."""
        if case_id := self._session.selection.case_id:
            structure_ids = self.queue.compute_state(case_id).partial_structures
            mark_structures_complete(self._session.project, case_id, structure_ids)

    def skip_case(self) -> None:
        self.open_case(self._find_next_case(self._session.selection.case_id))

    def open_case(self, case_id: str | None) -> None:
        """Go to the image of `case_id` that needs review. If `case_id` is None, report completion."""
        if case_id is None:
            self._session.notifier.show_warning(
                "There is no other case to review. The results table (Ctrl+T) has the measurements."
            )
        elif (place := self.queue.find_review_place(case_id)) in self.queue.prefetched_places:
            self._session.selection.select_image(place)
            self._handle_arrival()
        else:
            self._session.navigator.go_to(place, self._handle_arrival)

    def _accept_case(self, place: Place) -> None:
        session, project = self._session, self._session.project
        unreviewed_keys = get_unreviewed_outlines(project, place.case)
        structure_ids = {
            *project.outlines.get_for_image(place),
            *(key.structure_id for key in unreviewed_keys),
        }
        session.view_state.require_visible_outlines(structure_ids)
        if self.queue.compute_state(place.case).stage is ReviewStage.PENDING:
            session.notifier.show_status("The proposals for this case are still being computed.")
            return
        if flagged_key := find_outline_needing_review(project, place):
            session.selection.select_structure(flagged_key.structure_id)
            session.navigator.scroll_to(*flagged_key.place.image_index)
            require_no_flagged_outline(project, flagged_key.place)
        next_id = self._find_next_case(place.case)

        def accept_outlines(working_copy: Project) -> None:
            accept_case(working_copy, place.case)
            set_last_reviewed_case(working_copy, place.case)

        session.document.apply_edit("Accept", accept_outlines, undoable=bool(unreviewed_keys))
        if partial_ids := self.queue.compute_state(place.case).partial_structures:
            name = project.structures[partial_ids[0]].name
            raise WormtrailError(
                t'"{name}" is outlined on only part of the series. Propagate it (G), or mark it as complete.'
            )
        self.open_case(next_id)

    def _find_next_case(self, after_case_id: str | None) -> str | None:
        return next(self.queue.iter_open_cases(after_case_id), None)

    def _resume_review(self) -> None:
        if self._should_resume and self.is_active:
            self._should_resume = False
            last_id = None if self.sorts_by_uncertainty else get_last_reviewed_case(self._session.project)
            if next_id := self._find_next_case(last_id):
                self.open_case(next_id)
            self.resumed.emit()

    def _handle_arrival(self) -> None:
        if loaded_image := self._session.selection.loaded_image:
            self._session.notifier.clear_warning()
            key = find_outline_needing_review(self._session.project, loaded_image.place)
            if key and key.place == loaded_image.place:
                self._session.selection.select_structure(key.structure_id)
            if loaded_image.error:
                self.queue.mark_unreadable(loaded_image.place.case, loaded_image.error)
