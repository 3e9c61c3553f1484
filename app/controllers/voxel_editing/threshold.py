"""The live preview of the intensity range, and adding it to the current structure."""

from PySide6.QtCore import QObject

from wormtrail.app.controllers.voxel_editing.controller import VoxelEditingController
from wormtrail.app.controllers.voxel_editing.targets import create_edit_target
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.errors import WormtrailError
from wormtrail.core.imaging.label_editing.thresholds import threshold_values
from wormtrail.core.model.label_volume import LabelVolume


class ThresholdController(QObject):
    """The preview starts when the range changes, and ends with the next edit, tool or series."""

    def __init__(self, session: Session, editing: VoxelEditingController) -> None:
        super().__init__(editing)
        self._session, self._editing = session, editing
        self._is_previewing = False
        self._worker = Worker(self)
        editing.options.range_changed.connect(self.start_preview)
        session.document.changed.connect(self.stop_preview)
        session.volume_loader.changed.connect(self.stop_preview)
        session.selection.series_changed.connect(self.stop_preview)
        session.selection.image_changed.connect(self._stop_image_preview)

    def start_preview(self) -> None:
        if self._session.selection.image is None:
            return
        target, intensity_range = create_edit_target(self._session), self._editing.options.intensity_range
        values = target.require_values()
        self._is_previewing = True
        self._worker.start(
            lambda task: threshold_values(values, intensity_range, task.report_progress),
            lambda mask: target.show_preview(LabelVolume(mask)),
        )

    def stop_preview(self) -> None:
        if self._is_previewing:
            self._is_previewing = False
            self._worker.cancel()
            self._session.view_state.clear_label_preview()

    def add_range(self) -> None:
        """Add every voxel in the range to the structure. Raise `WormtrailError` if there is none."""
        self.stop_preview()
        target, intensity_range = create_edit_target(self._session), self._editing.options.intensity_range
        values = target.require_values()
        labels = run_modal_task(
            "Threshold",
            lambda progress: LabelVolume.from_mask(threshold_values(values, intensity_range, progress)),
        )
        if not labels.mask.size:
            raise WormtrailError(
                t"No voxel has a value from {intensity_range.lower:g} to {intensity_range.upper:g}."
            )
        self._editing.paint_labels(target, labels, "Threshold", is_gesture=False)

    def restrict_to_range(self) -> None:
        self.stop_preview()
        self._editing.restrict_to_range()

    def _stop_image_preview(self) -> None:
        """Stop a single-image preview, which does not apply to other images."""
        if self._session.volume_loader.geometry is None:
            self.stop_preview()
