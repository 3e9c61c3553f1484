"""Running the 2D search for a click, and storing its result as a proposal."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np
from PySide6.QtCore import QObject, Signal

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.prior_builder import PriorBuilder
from wormtrail.app.controllers.volume_search import VolumeSearch
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, Point
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.segmentation import VoxelPoint
from wormtrail.core.project.method_settings import parse_method_settings
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import OutlineKey, SettingValue, VolumeKey
from wormtrail.core.workflows.segmentation import SegmentationJob, SegmentationOutcome

_NO_PRIOR_HINT = (
    "Press A for the next candidate. Shift+click a missed or wrongly included region to correct it."
)


class SearchState(Enum):
    IDLE = auto()
    PRIOR_PENDING = auto()
    RUNNING = auto()
    ANIMATING = auto()
    """The search has finished, and playback is displaying one of its steps instead of the outline."""


class SegmentationController(QObject):
    """Runs one search at a time. Its result is stored when it arrives, and then passed to playback."""

    changed = Signal()
    """Also emitted on each playback frame, and when the selection changes."""
    result_stored = Signal()

    def __init__(self, session: Session, playback: PlaybackController, prior_builder: PriorBuilder) -> None:
        super().__init__(session.document)
        self._session, self._playback, self._prior_builder = session, playback, prior_builder
        self.outline_key: OutlineKey | None = None
        """The target of `job`."""
        self.job: SegmentationJob | None = None
        """The latest job, retained after completion for replay."""
        self.candidate_index = 0
        self._outcome: SegmentationOutcome | None = None
        self._is_prior_pending = False
        self._is_storing = False
        self._can_revert_result = False
        """True from when a result is stored until its first playback ends or an undo step is added."""
        self._is_structure_new = False
        """True while the last undo steps are the addition of the structure for `job`, and its result."""
        self._worker = Worker(self)
        self._worker.failed.connect(session.notifier.show_warning)
        self._worker.busy_changed.connect(self.changed)
        self.volume_search = VolumeSearch(session, playback, self._worker)
        self.volume_search.result_stored.connect(self._handle_volume_result)
        playback.changed.connect(self._handle_playback_change)
        prior_builder.changed.connect(self._start_job_if_ready)
        session.selection.image_changed.connect(self._handle_selection_change)
        session.selection.structure_changed.connect(self._handle_selection_change)
        session.document.changed.connect(self._handle_project_change)
        session.document.replaced.connect(self._discard_search)

    @property
    def outcome(self) -> SegmentationOutcome | None:
        """The latest outcome, while its image and structure are selected."""
        return self._outcome if self.outline_key == self._session.selection.outline_key else None

    @property
    def can_replay(self) -> bool:
        return bool(self.outcome or self.volume_search.outcome)

    @property
    def state(self) -> SearchState:
        if self._is_prior_pending:
            return SearchState.PRIOR_PENDING
        if self._worker.is_busy:
            return SearchState.RUNNING
        return SearchState.ANIMATING if self._playback.current_step else SearchState.IDLE

    @property
    def is_busy(self) -> bool:
        return self.state is not SearchState.IDLE

    @property
    def can_correct_region(self) -> bool:
        """Whether the current structure has an outline on the current image, and no prior."""
        structure_id, outline = self._session.selection.structure_id, self._session.selection.outline
        if not (structure_id and outline) or outline.status is ReviewStatus.REJECTED:
            return False
        has_prior = self._session.project.priors.get_record(structure_id) is not None
        return not (has_prior or self._prior_builder.is_prior_expected(structure_id))

    def segment_structure(self, click: Point | None = None, initial_contour: Contour | None = None) -> None:
        """Segment the current structure. With neither argument, the prior locates it.

        Without `initial_contour`, a prior with a volume model segments the whole structure in a volume.
        """
        is_structure_new = self._session.selection.structure_id is None
        key, job = self._create_job()
        project = self._session.project
        if initial_contour is None and self.volume_search.can_segment(key.volume_key):
            self.segment_volume(key.volume_key, click and (*click, key.place.slice))
            return
        if project.outlines.is_protected(*key):
            raise WormtrailError(
                t'"{project.structures[key.structure_id].name}" already has your outline on this image. '
                t"Select another structure, or reject this outline (Delete) to segment it again."
            )
        self._submit_job(key, replace(job, click=click, initial_contour=initial_contour))
        self._is_structure_new = is_structure_new

    def segment_volume(self, key: VolumeKey, click: VoxelPoint | None) -> None:
        """Segment in 3D, which requires `volume_search.can_segment(key)`."""
        self._discard_search()
        self.volume_search.start_search(key, click)

    def correct_volume(self, key: VolumeKey, click: VoxelPoint) -> None:
        """Correct in 3D, which requires `volume_search.can_correct(key)`."""
        if self.volume_search.key != key:
            self._discard_search()
        self.volume_search.start_correction(key, click)

    def revise_outline(self, correction_points: tuple[Point, ...] = ()) -> None:
        """Segment again from the current outline, constrained to pass through `correction_points`."""
        outline = self._session.selection.outline
        if outline is None or outline.status is ReviewStatus.REJECTED:
            raise WormtrailError(
                "The current structure has no outline to correct. Segment or draw one first."
            )
        key, job = self._create_job()
        self._submit_job(
            key, job.revise_outline(outline, get_largest_contour(outline.contours), correction_points)
        )

    def correct_region(self, point: Point) -> None:
        """Add or remove the region at `point`. This requires `can_correct_region`."""
        key, job = self._create_job()
        outline, outcome = self._session.project.outlines.get(*key), self.outcome
        assert outline
        previous_job = outcome.job if outcome and outcome.result else None
        self._submit_job(key, job.correct_region(outline, point, previous_job))

    def select_candidate(self, candidate_index: int) -> None:
        """Replace the proposal with another candidate of the latest search."""
        self._playback.skip_to_end()
        if (outline := self._session.selection.outline) and outline.status is ReviewStatus.ACCEPTED:
            raise WormtrailError("The outline is accepted, so another candidate cannot replace it.")
        if self.outcome and candidate_index != self.candidate_index:
            self._store_candidate(candidate_index)

    def cancel_search(self) -> None:
        """Abort the search. If the first playback of its result is in progress, also undo the result."""
        step_count = int(self._can_revert_result)
        if self._is_structure_new and (self._can_revert_result or self._outcome is None):
            step_count += 1
        self._discard_search()
        for _ in range(step_count):
            self._session.project.undo()

    def store_settings(self, settings: dict[str, SettingValue | None]) -> None:
        """Update the current structure's method settings, by stored name. None restores a default."""
        project, structure_id = self._session.project, self._session.selection.ensure_structure()
        # Not undoable, so that Undo always reverts the latest outline edit.
        with project.step("Change settings", undoable=False):
            for name, value in settings.items():
                project.structures.set_setting(structure_id, name, value)

    def _create_job(self) -> tuple[OutlineKey, SegmentationJob]:
        project, selection = self._session.project, self._session.selection
        place, image = selection.place, selection.image
        if place is None or image is None:
            raise WormtrailError("No image is displayed. Open a study first.")
        structure_id = selection.ensure_structure()
        settings = parse_method_settings(project.structures[structure_id].settings)
        job = SegmentationJob(image, project.priors.create_snapshot(structure_id), settings)
        return OutlineKey(structure_id, place), job

    def _submit_job(self, key: OutlineKey, job: SegmentationJob) -> None:
        self._discard_search()
        self.outline_key, self.job, self._is_prior_pending = key, job, True
        self._session.notifier.clear_warning()
        self._start_job_if_ready()

    def _start_job_if_ready(self) -> None:
        """Start `job`, unless the first prior of its structure is still being built."""
        if not (self._is_prior_pending and self.outline_key and self.job):
            return
        prior = self._session.project.priors.create_snapshot(self.outline_key.structure_id)
        if prior.id or not self._prior_builder.is_prior_expected(self.outline_key.structure_id):
            self._is_prior_pending = False
            key, click = self.outline_key, self.job.click
            if self.job.initial_contour is None and self.volume_search.can_segment(key.volume_key):
                self.segment_volume(key.volume_key, click and (*click, key.place.slice))
                return
            self.job = job = replace(self.job, prior=prior)
            self._worker.start(
                lambda task: job.run(task.raise_if_cancelled, emit_steps=True), self._handle_outcome
            )
        self.changed.emit()

    def _handle_outcome(self, outcome: SegmentationOutcome) -> None:
        if outcome.error:
            self._session.notifier.show_warning(outcome.error.message)
            if self._is_structure_new:
                self.cancel_search()
                return
        self._outcome = outcome
        self._playback.load_steps(outcome.steps)
        was_stored = outcome.result is not None and self._store_candidate(0)
        # Corrections come in quick succession, and an animation would delay them.
        if self.outcome and self._playback.duration_seconds and not outcome.job.is_correction:
            self._can_revert_result = was_stored
            self._playback.play()
        if was_stored:
            self.result_stored.emit()
            if outcome.prior is None and not outcome.job.correction_points:
                self._session.notifier.show_status(_NO_PRIOR_HINT)

    def _handle_volume_result(self, has_steps: bool) -> None:
        if has_steps and self._playback.duration_seconds:
            self._can_revert_result = True
            self._playback.play()
        self.changed.emit()
        self.result_stored.emit()

    def _store_candidate(self, candidate_index: int) -> bool:
        """Store the candidate as a proposal. Return False if the target already has a user's outline."""
        assert self.outline_key and self._outcome
        project, job = self._session.project, self._outcome.job
        outline, was_stored = self._outcome.to_outline(candidate_index), True
        self._is_storing = True
        try:
            if job.revised_outline:
                with project.step("Correct" if job.is_correction else "Refine"):
                    project.outlines.put(*self.outline_key, outline)
            else:
                was_stored = project.outlines.propose(*self.outline_key, outline)
        finally:
            self._is_storing = False
        self.candidate_index = candidate_index
        self._session.view_state.set_outlines_hidden(False)
        self.changed.emit()
        return was_stored

    def _discard_search(self) -> None:
        self.outline_key = self.job = self._outcome = None
        self._is_prior_pending = self._is_structure_new = False
        self.volume_search.discard_search()
        self._worker.cancel()
        self._playback.load_steps(())

    def _handle_playback_change(self) -> None:
        if self._playback.current_step is None:
            self._can_revert_result = False
        self.changed.emit()

    def _handle_selection_change(self) -> None:
        if not self.can_replay and self._playback.current_step:
            self._playback.skip_to_end()
        self.changed.emit()

    def _handle_project_change(self, change: ChangeSet) -> None:
        """Any other change to the target outline takes precedence over the search."""
        key = self.outline_key
        if key is None and change.previous_values is not None:
            self._can_revert_result = False
        if key is None or self._is_storing:
            return
        if change.previous_values is not None:
            self._is_structure_new = False
        is_target_changed = key in change.outline_keys
        if not self._session.project.contains_key(key) or (
            is_target_changed and not self._is_result_accepted()
        ):
            self._discard_search()
        elif is_target_changed:
            self._playback.skip_to_end()
        elif change.previous_values is not None:
            self._can_revert_result = False

    def _is_result_accepted(self) -> bool:
        """Return whether the result was accepted unmodified, which retains the search for replay."""
        outline = self.outline_key and self._session.project.outlines.get(*self.outline_key)
        if not (outline and self._outcome and self._outcome.result):
            return False
        return outline.status is ReviewStatus.ACCEPTED and np.array_equal(
            outline.contours[0], self._outcome.candidates[self.candidate_index]
        )
