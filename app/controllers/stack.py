"""Editing the current structure on many images of the current series."""

from collections import Counter
from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.session import Session
from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.measurement import get_measurement_options, update_measurement_options
from wormtrail.core.project.records import VolumeKey
from wormtrail.core.project.stacks import ImageRange, OutlineStack
from wormtrail.core.text import format_count


class StackController(QObject):
    """Holds the range of slices and phases that the user has selected, and applies edits to it."""

    range_changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self._session = session
        self.selected_range = self.full_range
        self._review_indices_by_stack: dict[OutlineStack, list[ImageIndex]] = {}
        session.selection.series_changed.connect(self._reset_range)
        session.document.changed.connect(self._clear_review_indices)
        session.document.replaced.connect(self._clear_review_indices)

    @property
    def stack(self) -> OutlineStack | None:
        """The current structure in the current case."""
        key = self._session.selection.outline_key
        stack = key and OutlineStack(self._session.project, key.structure_id, key.place.case)
        return stack if stack and stack.exists else None

    @property
    def full_range(self) -> ImageRange:
        series = self._session.selection.series
        return ImageRange(
            range(series.slice_count if series else 0), range(series.phase_count if series else 0)
        )

    @property
    def is_slice_excluded(self) -> bool:
        place = self._session.selection.place
        return place is not None and place.slice in self._get_excluded_slices(place.case)

    def count_results(self) -> Counter[ReviewStatus]:
        """Count the outlines of `stack` by status. A label volume counts once."""
        stack = self.stack
        return (
            stack.project.outlines.count_result_statuses(stack.case_id, stack.structure_id)
            if stack
            else Counter()
        )

    def select_range(self, image_range: ImageRange) -> None:
        self.selected_range = image_range
        self.range_changed.emit()

    def interpolate_range(self) -> None:
        filled_count = self._edit_stack(
            "Interpolate", lambda stack: stack.interpolate_gaps(self.selected_range)
        )
        self._session.notifier.show_status(t"Interpolated {format_count(filled_count, 'outline')}.")

    def accept_range(self) -> None:
        """Accept the proposals in the selected range, except those marked for review."""
        self._accept_proposals(self.selected_range, include_needs_review=False)

    def accept_slice(self) -> None:
        """Accept all phases of the current slice, including those marked for review."""
        self._accept_proposals(self._get_slice_range(), include_needs_review=True)

    def reject_slice(self) -> None:
        slice_range = self._get_slice_range()
        self._edit_stack("Reject the proposals", lambda stack: stack.reject_proposals(slice_range))

    def list_indices_needing_review(self) -> list[ImageIndex]:
        """Return the flagged image indices of `stack`. Cached, because each slice change queries them."""
        if (stack := self.stack) is None:
            return []
        if stack not in self._review_indices_by_stack:
            self._review_indices_by_stack[stack] = stack.list_indices_with_status(ReviewStatus.NEEDS_REVIEW)
        return self._review_indices_by_stack[stack]

    def go_to_next_review(self) -> None:
        """Scroll to the next outline that needs review, wrapping around at the end."""
        if (place := self._session.selection.place) and (indices := self.list_indices_needing_review()):
            self._session.navigator.scroll_to(
                *next((i for i in indices if i > place.image_index), indices[0])
            )

    def toggle_slice_exclusion(self) -> None:
        """Exclude the current slice from volumes, or include it again."""
        if place := self._session.selection.place:
            excluded_slices = self._get_excluded_slices(place.case) ^ {place.slice}
            label = "Exclude the slice" if place.slice in excluded_slices else "Include the slice"
            update_measurement_options(
                self._session.project, place.case, label, excluded_slices=excluded_slices
            )

    def _get_excluded_slices(self, case_id: str) -> frozenset[int]:
        return get_measurement_options(self._session.project, case_id).excluded_slices

    def _reset_range(self) -> None:
        self.select_range(self.full_range)

    def _clear_review_indices(self) -> None:
        self._review_indices_by_stack.clear()

    def _get_slice_range(self) -> ImageRange:
        place = self._session.selection.place
        assert place
        return ImageRange(range(place.slice, place.slice + 1), self.full_range.phases)

    def _edit_stack[Result](self, label: str, function: Callable[[OutlineStack], Result]) -> Result:
        if (stack := self.stack) is None:
            raise WormtrailError("No structure is selected. Outline one first.")
        return self._session.document.apply_edit(
            label, lambda working_copy: function(stack.replace_project(working_copy))
        )

    def _accept_proposals(self, image_range: ImageRange, *, include_needs_review: bool) -> None:
        self._session.view_state.require_visible_outlines()
        previous_count = self.count_results()[ReviewStatus.ACCEPTED]
        image_count = self._edit_stack(
            "Accept the proposals",
            lambda stack: stack.accept_proposals(image_range, include_needs_review=include_needs_review),
        )
        accepted_count = self.count_results()[ReviewStatus.ACCEPTED] - previous_count
        has_volume = self._has_label_volume(image_range)
        self._session.notifier.show_status(
            t"Accepted {format_count(accepted_count, 'result')}. A 3D result is accepted on all its slices."
            if accepted_count and has_volume
            else t"Accepted {format_count(image_count, 'outline')}."
        )
        skipped_indices = [index for index in self.list_indices_needing_review() if index in image_range]
        if skipped_indices and has_volume:
            self._session.notifier.show_warning("Skipped a result that is marked for review.")
        elif skipped_indices:
            self._session.notifier.show_warning(
                t"Skipped {format_count(len(skipped_indices), 'outline')} marked for review. "
                t"Press J to go to the next."
            )

    def _has_label_volume(self, image_range: ImageRange) -> bool:
        stack = self.stack
        return stack is not None and any(
            VolumeKey(stack.structure_id, stack.case_id, phase) in stack.project.volumes
            for phase in image_range.phases
        )
