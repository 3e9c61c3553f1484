"""Operations on the entire current outline."""

from dataclasses import replace

from PySide6.QtCore import QObject

from wormtrail.app.session.session import Session
from wormtrail.core.geometry.editing.regions import remove_self_intersections
from wormtrail.core.geometry.editing.reshaping import smooth_proportionally
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.project.records import Place


class OutlineEditingController(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self._session = session

    def smooth_outline(self) -> None:
        selection = self._session.selection
        outline, image, key = selection.outline, selection.image, selection.outline_key
        if not (outline and image and key):
            return
        isotropic_scale = (1, image.aspect_ratio)
        contours = remove_self_intersections(
            [
                smooth_proportionally(contour * isotropic_scale) / isotropic_scale
                for contour in outline.contours
            ]
        )
        self._session.document.apply_edit(
            "Smooth", lambda working_copy: working_copy.outlines.edit(*key, contours)
        )

    def find_adjacent_place(self, slice_delta: int, phase_delta: int) -> Place | None:
        """Return the `Place` offset by `slice_delta` and `phase_delta`, or None if it has no image."""
        place, series = self._session.selection.place, self._session.selection.series
        if place is None or series is None:
            return None
        slice_index, phase_index = place.slice + slice_delta, place.phase + phase_delta
        is_in_range = 0 <= slice_index < series.slice_count and 0 <= phase_index < series.phase_count
        if is_in_range and series.grid[slice_index][phase_index]:
            return Place(place.case, slice_index, phase_index)
        return None

    def copy_outline(self, slice_delta: int, phase_delta: int) -> None:
        """Copy the outline to an adjacent image as an unreviewed proposal, and select that image."""
        session, target = self._session, self.find_adjacent_place(slice_delta, phase_delta)
        outline, structure_id = session.selection.outline, session.selection.structure_id
        if outline is None or structure_id is None or target is None:
            return
        origin = replace(outline.origin, click=None, correction_points=())
        proposal = Outline(outline.contours, ReviewStatus.PROPOSED, origin)
        was_stored = session.document.apply_edit(
            "Copy outline", lambda working_copy: working_copy.outlines.propose(structure_id, target, proposal)
        )
        if was_stored:
            session.navigator.go_to(target)
        else:
            session.notifier.show_warning(
                "The target image already has your outline. Reject that outline before copying."
            )
