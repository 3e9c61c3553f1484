"""Running the 3D search for a click, storing its label volume, and applying correction clicks."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Signal

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.model.segmentation import UncertainRegion, VoxelPoint
from wormtrail.core.model.volume import Volume, is_volume
from wormtrail.core.project.method_settings import parse_method_settings
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.workflows.volume_segmentation import VolumeSegmentationJob, VolumeSegmentationOutcome


class VolumeSearch(QObject):
    """The 3D part of `SegmentationController`, whose worker and playback it shares."""

    result_stored = Signal(bool)
    """The argument is True if the result has steps to animate."""

    def __init__(self, session: Session, playback: PlaybackController, worker: Worker) -> None:
        super().__init__(session.document)
        self._session, self._playback, self._worker = session, playback, worker
        self.key: VolumeKey | None = None
        """The target of `job`."""
        self.job: VolumeSegmentationJob | None = None
        self._outcome: VolumeSegmentationOutcome | None = None
        self._pending_corrections = deque[tuple[VoxelPoint, bool]]()
        """The (point, is_inside) clicks that were queued while a correction was running."""
        self._is_storing = False
        self._animated_structure_id: str | None = None
        self._visited_region: UncertainRegion | None = None
        playback.changed.connect(self._show_current_step)
        session.document.changed.connect(self._handle_project_change)

    @property
    def selected_key(self) -> VolumeKey | None:
        key = self._session.selection.outline_key
        return key.volume_key if key else None

    @property
    def outcome(self) -> VolumeSegmentationOutcome | None:
        """The latest outcome, while its volume and structure are selected."""
        return self._outcome if self.key == self.selected_key else None

    @property
    def uncertain_regions(self) -> tuple[UncertainRegion, ...]:
        """The uncertain regions of the selected structure, while it is unreviewed."""
        record = self._session.project.volumes.get_record(key) if (key := self.selected_key) else None
        return record.uncertain_regions if record and record.status in UNREVIEWED_STATUSES else ()

    def can_segment(self, key: VolumeKey) -> bool:
        """Return whether a click segments `key` in 3D. The user's contours are continued in 2D instead."""
        project = self._session.project
        return (
            project.priors.has_volume_model(key.structure_id)
            and parse_method_settings(project.structures[key.structure_id].settings).method is Method.AUTO
            and is_volume(project.cases.get_stored_series(key.case_id))
            and (key in project.volumes or not project.volumes.is_protected(key))
        )

    def can_correct(self, key: VolumeKey) -> bool:
        project = self._session.project
        record = project.volumes.get_record(key)
        is_active = record is not None and record.status is not ReviewStatus.REJECTED
        return is_active and project.priors.has_volume_model(key.structure_id)

    def start_search(self, key: VolumeKey, click: VoxelPoint | None) -> None:
        project = self._session.project
        if project.volumes.is_protected(key):
            raise WormtrailError(
                t'"{project.structures[key.structure_id].name}" already has your labels in this volume. '
                t"Use the Correct tool, or reject them (Delete) to segment it again."
            )
        prior = project.priors.create_snapshot(key.structure_id)
        self._start_job(key, VolumeSegmentationJob(self._get_volume_loader(key), prior, click))

    def start_correction(self, key: VolumeKey, click: VoxelPoint) -> None:
        """Exclude `click` if it is inside the label volume `key`, and include it otherwise."""
        is_inside = not self._session.project.volumes.get_labels(key).contains_point(click)
        if self._worker.is_busy and self.key == key and self.job and self.job.revised:
            self._pending_corrections.append((click, is_inside))
        else:
            self._start_correction_job(key, click, is_inside)

    def go_to_uncertain_region(self) -> None:
        """Move to the most uncertain region, or to the next region on each subsequent call."""
        regions, geometry = self.uncertain_regions, self._session.volume_loader.geometry
        if not (regions and geometry):
            raise WormtrailError("The current structure has no uncertain region in this volume.")
        is_visited = self._visited_region in regions
        index = (regions.index(self._visited_region) + 1) % len(regions) if is_visited else 0
        self._visited_region = region = regions[index]
        self._session.crosshair.move_to(geometry.voxel_to_patient(np.array(region.center)))
        self._session.notifier.show_status(t"Uncertain region {index + 1} of {len(regions)}.")

    def discard_search(self) -> None:
        """Reset the job state. The caller cancels the worker and unloads the playback."""
        self.key = self.job = self._outcome = None
        self._pending_corrections.clear()

    def _get_volume_loader(self, key: VolumeKey) -> Callable[[], Volume]:
        if key == self.selected_key:
            volume = self._session.volume_loader.require_volume()
            return lambda: volume
        series = self._session.project.cases.get_stored_series(key.case_id)
        return partial(Volume.from_series, series, key.phase_index)

    def _start_correction_job(self, key: VolumeKey, click: VoxelPoint, is_inside: bool) -> None:
        project = self._session.project
        job = VolumeSegmentationJob(
            self._get_volume_loader(key), project.priors.create_snapshot(key.structure_id)
        )
        if segmentation := project.volumes.get(key):
            self._start_job(key, job.correct_segmentation(segmentation, click, is_inside=is_inside))

    def _start_job(self, key: VolumeKey, job: VolumeSegmentationJob) -> None:
        self.key, self.job, self._outcome = key, job, None
        self._playback.load_steps(())
        self._session.notifier.clear_warning()
        self._worker.start(
            lambda task: job.run(task.raise_if_cancelled, emit_steps=True), self._store_outcome
        )

    def _store_outcome(self, outcome: VolumeSegmentationOutcome) -> None:
        from wormtrail.core.segment.run import SegmentationStep  # Imports numba, already loaded

        key, job, project = self.key, self.job, self._session.project
        assert key and job
        if outcome.error:
            self._pending_corrections.clear()
            self._session.notifier.show_warning(outcome.error.message)
            return
        self._is_storing = True
        try:
            with project.step("Correct" if job.revised else "Segment"):
                project.volumes.put(key, outcome.get_result())
        finally:
            self._is_storing = False
        self._outcome = outcome
        self._session.view_state.set_outlines_hidden(False)
        self._playback.load_steps([SegmentationStep(step.caption) for step in outcome.steps])
        if self.outcome and job.click is None:
            self._reveal_result(key)
        self.result_stored.emit(bool(self.outcome and outcome.steps))
        if self._pending_corrections:
            self._start_correction_job(key, *self._pending_corrections.popleft())

    def _reveal_result(self, key: VolumeKey) -> None:
        record = self._session.project.volumes.get_record(key)
        if record and self._session.selection.outline is None:
            self._session.navigator.scroll_to(record.middle_slice_index)

    def _show_current_step(self) -> None:
        view_state, outcome, previous_id = self._session.view_state, self.outcome, self._animated_structure_id
        steps = outcome.steps[self._playback.step_index :] if outcome and self._playback.current_step else []
        self._animated_structure_id = structure_id = self.key.structure_id if self.key and steps else None
        if previous_id and previous_id != structure_id:
            view_state.set_label_override(previous_id, None)
        if structure_id and view_state.label_overrides.get(structure_id) is not steps[0].labels:
            view_state.set_label_override(structure_id, steps[0].labels)

    def _handle_project_change(self, change: ChangeSet) -> None:
        """Discard the search if the user edits its target. A concurrent proposal does not discard it."""
        key, job, project = self.key, self.job, self._session.project
        if key is None or job is None or self._is_storing:
            return
        if project.contains_key(key.get_outline_key(0)):
            if not any(outline_key.volume_key == key for outline_key in change.outline_keys):
                return
            if self._outcome is None and not job.revised and not project.volumes.is_protected(key):
                return
        self.discard_search()
        self._worker.cancel()
        self._playback.load_steps(())
