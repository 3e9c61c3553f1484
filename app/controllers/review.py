"""Accepting and rejecting the current outline."""

from PySide6.QtCore import QDeadlineTimer, QObject

from wormtrail.app.controllers.playback import PlaybackController
from wormtrail.app.controllers.segmentation import SegmentationController
from wormtrail.app.session.session import Session
from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.outline import Outline, ReviewStatus
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.records import OutlineKey

# The interval after an animation in which Enter still counts as a skip. It exceeds the human reaction time.
_SKIP_GRACE_PERIOD_MS = 750


class ReviewController(QObject):
    def __init__(
        self, session: Session, segmentation: SegmentationController, playback: PlaybackController
    ) -> None:
        super().__init__(session.document)
        self._session, self._segmentation, self._playback = session, segmentation, playback
        self.adds_unedited_examples = True
        """Whether an accepted outline can become an example although the user has not edited it."""
        self._was_playing = False
        self._skip_deadline = QDeadlineTimer(0)
        playback.changed.connect(self._handle_playback_change)

    def skip_pending_search(self) -> bool:
        """Skip to the end of the animation. Return True if this key press must not accept the result.

        That includes one press just after the animation ends, which the user began as a skip.
        """
        was_busy = self._segmentation.is_busy
        if was_busy:
            self._playback.skip_to_end()
        is_late_skip, self._skip_deadline = not self._skip_deadline.hasExpired(), QDeadlineTimer(0)
        if is_late_skip and not was_busy:
            self._session.notifier.show_status("Check the outline, and press Enter again to accept it.")
        return was_busy or is_late_skip

    def accept_if_confident(self) -> None:
        """Handle Enter: accept the outline, unless it is not displayed, rejected or marked for review."""
        if self.skip_pending_search():
            return
        _, outline = self._require_outline()
        self._session.view_state.require_visible_outlines()
        if outline.status is ReviewStatus.REJECTED:
            raise WormtrailError("This outline is rejected. Undo restores it, and Ctrl+Enter accepts it.")
        if outline.status is ReviewStatus.NEEDS_REVIEW:
            raise WormtrailError("This outline needs review. Correct it, or accept it with Ctrl+Enter.")
        self.accept_outline()

    def accept_outline(self, as_example: bool | None = None) -> None:
        """Accept the current outline, then select the next unreviewed structure on this image."""
        key, outline = self._require_outline()
        self._session.view_state.require_visible_structures()
        if as_example is None and not (self.adds_unedited_examples or outline.edited):
            as_example = False
        self._session.document.apply_edit(
            "Accept", lambda working_copy: working_copy.outlines.accept(*key, as_example=as_example)
        )
        for structure_id, outline in self._session.project.outlines.get_for_image(key.place).items():
            if outline.status in UNREVIEWED_STATUSES:
                self._session.selection.select_structure(structure_id)
                return

    def reject_outline(self) -> None:
        key, _ = self._require_outline()
        self._session.project.outlines.reject(*key)
        self._session.notifier.show_status("Rejected. Undo restores the outline.")

    def _handle_playback_change(self) -> None:
        if self._was_playing and self._playback.current_step is None:
            self._skip_deadline = QDeadlineTimer(_SKIP_GRACE_PERIOD_MS)
        self._was_playing = self._playback.is_playing

    def _require_outline(self) -> tuple[OutlineKey, Outline]:
        selection = self._session.selection
        if not (selection.outline_key and selection.outline):
            raise WormtrailError("The current structure has no outline on this image.")
        return selection.outline_key, selection.outline
