"""Storing voxel edits of the current structure, each as one undo step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import lazy_loader
import numpy as np
from PySide6.QtCore import QObject

from wormtrail.app.controllers.voxel_editing.options import EditOptions
from wormtrail.app.controllers.voxel_editing.targets import EditTarget, VolumeTarget, create_edit_target
from wormtrail.app.session.session import Session
from wormtrail.app.tasks.modal import run_modal_task
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.edit_marks import EditMarks
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.progress import ProgressCallback
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import VolumeKey

if TYPE_CHECKING:
    from wormtrail.core.workflows import label_editing
else:
    # Imports SciPy, which start-up does not need. The first use is in a worker thread.
    label_editing = lazy_loader.load("wormtrail.core.workflows.label_editing", suppress_warning=True)

type _Operation = Callable[[LabelVolume, EditTarget, ProgressCallback], LabelVolume]

# Strokes up to this voxel count are stored on the GUI thread, which takes a few milliseconds.
_MAX_SYNCHRONOUS_VOXEL_COUNT = 2_000_000


class VoxelEditingController(QObject):
    """Its methods raise `WormtrailError` if the edit is impossible, or would delete the whole structure."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self._session = session
        self.options = EditOptions(self)
        self._marks_by_key: defaultdict[VolumeKey, EditMarks] = defaultdict(EditMarks)
        session.document.replaced.connect(self._clear_marks)

    @property
    def length_unit(self) -> str:
        image = self._session.selection.image
        return "px" if image and not image.spacing else "mm"

    def paint_labels(
        self,
        target: EditTarget,
        labels: LabelVolume,
        undo_label: str,
        *,
        erase: bool = False,
        is_gesture: bool = True,
    ) -> None:
        """Add `labels` to the current structure, which is created if there is none, or erase them from it.

        If `is_gesture` is true, these voxels become fixed constraints for later drafts.
        """
        project, structure_id = self._session.project, self._session.selection.structure_id
        if not labels.mask.size or (erase and structure_id is None):
            return

        def store_stroke(project: Project) -> str:
            painted_id = structure_id or project.structures.add()
            target.paint_labels(project, painted_id, labels, undo_label, erase=erase)
            return painted_id

        has_voxels = structure_id and target.get_key(structure_id) in project.volumes
        is_small = labels.mask.size <= _MAX_SYNCHRONOUS_VOXEL_COUNT
        if has_voxels and is_small:
            painted_id = store_stroke(project)
        else:
            painted_id = self._session.document.apply_edit(undo_label, store_stroke)
        if is_gesture and isinstance(target, VolumeTarget):
            marks = self._marks_by_key[target.get_key(painted_id)]
            (marks.erased if erase else marks.painted).append(labels)

    def replace_section(self, plane: ImagePlane, contours: Sequence[Contour], undo_label: str) -> None:
        """Replace the structure's section through the reformatted `plane` by `contours`, in its pixels."""
        target, structure_id = create_edit_target(self._session), self._session.selection.structure_id

        def store_section(project: Project) -> tuple[str, LabelVolume]:
            edited_id = structure_id or project.structures.add()
            section = label_editing.fill_section(target.geometry, plane, contours)
            labels = label_editing.replace_section(
                target.get_labels(project, edited_id), target.geometry, plane, section
            )
            target.store_labels(project, edited_id, labels, undo_label)
            return edited_id, section

        edited_id, section = self._session.document.apply_edit(undo_label, store_section)
        self._marks_by_key[target.get_key(edited_id)].sections[plane] = section

    def draft_structure(self) -> None:
        """Complete the structure in 3D from its outlines and strokes, replacing any earlier draft."""
        volume = self._session.volume_loader.require_volume()
        target, structure_id = create_edit_target(self._session), self._session.selection.structure_id
        if structure_id is None:
            raise WormtrailError("There is no structure to draft. Outline or paint one first.")
        key = target.get_key(structure_id)
        marks = self._marks_by_key[key]

        def store_draft(project: Project) -> LabelVolume:
            from wormtrail.core.workflows.drafting import draft_structure  # Slow to import.

            return draft_structure(project, key, volume, marks)

        marks.drafted = self._session.document.apply_edit("3D draft", store_draft)
        self._session.notifier.show_status(
            "Check the draft in all planes. Correct it and draft again, or accept it with Enter."
        )

    def smooth_structure(self, sigma_mm: float) -> None:
        self._edit_structure(
            "Smooth", lambda labels, target, _: label_editing.smooth_labels(labels, target.geometry, sigma_mm)
        )

    def apply_margin(self, margin_mm: float) -> None:
        """Grow the structure, or shrink it if `margin_mm` is negative."""
        self._edit_structure(
            "Grow" if margin_mm > 0 else "Shrink",
            lambda labels, target, progress: label_editing.apply_margin(
                labels, target.geometry, margin_mm, progress
            ),
        )

    def fill_holes(self) -> None:
        self._edit_structure("Fill holes", lambda labels, *_: label_editing.fill_holes(labels))

    def fill_cavities(self) -> None:
        self._edit_structure("Fill cavities", lambda labels, *_: label_editing.fill_cavities(labels))

    def keep_largest_island(self) -> None:
        self._edit_structure(
            "Keep the largest island",
            lambda labels, target, _: label_editing.keep_largest_island(labels, target.geometry),
        )

    def keep_island(self, point: FloatArray) -> None:
        self._edit_structure(
            "Keep island",
            lambda labels, target, _: label_editing.select_island(labels, target.geometry, point),
        )

    def remove_island(self, point: FloatArray) -> None:
        target = create_edit_target(self._session)
        island = self._compute_labels(
            "Remove island",
            target,
            lambda labels, *_: label_editing.select_island(labels, target.geometry, point),
        )
        self.paint_labels(target, island, "Remove island", erase=True)

    def interpolate_slices(self) -> None:
        self._session.volume_loader.require_volume()
        self._edit_structure(
            "Interpolate",
            lambda labels, target, progress: label_editing.interpolate_labels(
                labels, target.geometry, progress
            ),
        )

    def restrict_to_range(self) -> None:
        """Remove the voxels whose intensity is outside the options' range."""
        values, intensity_range = (
            create_edit_target(self._session).require_values(),
            self.options.intensity_range,
        )
        self._edit_structure(
            "Threshold", lambda labels, *_: label_editing.restrict_to_range(labels, values, intensity_range)
        )

    def combine_structure(self, other_id: str, *, subtract: bool) -> None:
        """Add the voxels of the structure `other_id`, which is unchanged, or subtract them."""
        target, project = create_edit_target(self._session), self._session.project
        undo_label = "Subtract structure" if subtract else "Add structure"
        other = run_modal_task(undo_label, lambda _: target.get_labels(project, other_id))
        if not other.voxel_count:
            raise WormtrailError(
                t"{project.structures[other_id].name} has no voxels in the current image or volume."
            )
        self.paint_labels(target, other, undo_label, erase=subtract)

    def _edit_structure(self, undo_label: str, operation: _Operation) -> None:
        target, structure_id = create_edit_target(self._session), self._session.selection.structure_id
        result = self._compute_labels(undo_label, target, operation)
        if not result.voxel_count:
            raise WormtrailError(t"{undo_label} would remove the whole structure, so nothing was changed.")
        assert structure_id
        marks = self._marks_by_key[target.get_key(structure_id)]

        def store_result(project: Project) -> bool:
            previous = target.get_labels(project, structure_id)
            target.store_labels(project, structure_id, result, undo_label)
            if marks.drafted.voxel_count:
                # Voxels added by smoothing or growing a draft are also marked as drafted.
                added = label_editing.subtract_labels(result, previous)
                marks.drafted = label_editing.unite_labels(marks.drafted, added)
            return previous.offset != result.offset or not np.array_equal(previous.mask, result.mask)

        if not self._session.document.apply_edit(undo_label, store_result):
            self._session.notifier.show_status(t"{undo_label} changed no voxel.")

    def _compute_labels(self, title: str, target: EditTarget, operation: _Operation) -> LabelVolume:
        project, structure_id = self._session.project, self._session.selection.structure_id

        def run_operation(progress: ProgressCallback) -> LabelVolume:
            if not (structure_id and (labels := target.get_labels(project, structure_id)).voxel_count):
                raise WormtrailError(
                    "The current structure has no voxels in this image or volume. Paint or outline it first."
                )
            return operation(labels, target, progress)

        return run_modal_task(title, run_operation)

    def _clear_marks(self) -> None:
        self._marks_by_key.clear()
