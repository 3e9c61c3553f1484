"""The current outline's review status, with the buttons that accept and reject it."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from wormtrail.app.controllers.review import ReviewController
from wormtrail.app.controllers.segmentation import SearchState, SegmentationController
from wormtrail.app.session.session import Session
from wormtrail.app.viewer.outline_rendering import UNCERTAINTY_LEVELS
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.display_names import METHOD_NAMES, STATUS_STYLES
from wormtrail.app.widgets.factories import create_button, create_label, create_tool_button
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.core.model.confidence import CONFIDENCE_EXPLANATION, format_confidence, get_overlap_estimate
from wormtrail.core.model.outline import Outline, OutlineSource, ReviewStatus
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.text import format_count

_SEARCH_HINTS = {
    SearchState.PRIOR_PENDING: "The search starts as soon as the prior is built.",
    SearchState.RUNNING: "Esc cancels.",
    SearchState.ANIMATING: "Enter skips to the result.",
}


class ReviewCard(QFrame):
    def __init__(
        self,
        session: Session,
        segmentation: SegmentationController,
        review: ReviewController,
        save_mask_action: QAction,
    ) -> None:
        super().__init__()
        self._session, self._segmentation = session, segmentation
        self.setProperty("role", "card")
        self.status_label = create_label(wrap=False)
        self._status_color = ""
        self.confidence_label = create_label(role="muted", wrap=False)
        self.confidence_label.setToolTip(CONFIDENCE_EXPLANATION)
        self.detail_label = create_label(role="muted")
        self.reason_label = create_label(role="warning")
        self.accept_button = create_button("Accept", review.accept_outline, "check", primary=True)
        self.accept_button.setToolTip("Accept the outline (Enter)")
        self.reject_button = create_button("Reject", review.reject_outline, "close")
        self.reject_button.setToolTip("Reject the outline (Delete)")
        self.accept_as_example_button = create_button(
            "Accept as example", lambda: review.accept_outline(as_example=True), "school-outline"
        )
        self.setLayout(
            create_column(
                create_row(self.status_label, None, self.confidence_label),
                self.detail_label,
                self.reason_label,
                create_row(self.accept_button, self.reject_button, create_tool_button(save_mask_action)),
                self.accept_as_example_button,
                margin=8,
            )
        )
        segmentation.changed.connect(self._update_card)
        session.document.changed.connect(self._update_card)
        self._update_card()

    def _update_card(self) -> None:
        is_searching = self._segmentation.is_busy
        outline = None if is_searching else self._session.selection.outline
        status = outline.status if outline else None
        if status is None:
            self._set_status("Searching" if is_searching else "No outline on this image", theme.TEXT)
        else:
            self._set_status(*STATUS_STYLES[status])
        self.confidence_label.setText(
            format_confidence(get_overlap_estimate(outline))
            if outline and status in UNREVIEWED_STATUSES
            else ""
        )
        self.detail_label.setText(self._format_provenance(outline) if outline else self._get_hint())
        self.reason_label.setText(outline.reason if outline and status is ReviewStatus.NEEDS_REVIEW else "")
        self.reason_label.setVisible(bool(self.reason_label.text()))
        self.accept_button.setEnabled(status not in (None, ReviewStatus.ACCEPTED))
        self.reject_button.setEnabled(status not in (None, ReviewStatus.REJECTED))
        self.accept_as_example_button.setVisible(outline is not None and self._should_offer_example(outline))

    def _set_status(self, text: str, color: str) -> None:
        self.status_label.setText(text)
        if color != self._status_color:
            self._status_color = color
            self.status_label.setStyleSheet(f"color: {color}; font-weight: bold")

    def _should_offer_example(self, outline: Outline) -> bool:
        """Return False for a proposal if `auto_add_examples` is on, because Accept then adds the example."""
        project, key = self._session.project, self._session.selection.outline_key
        assert key
        if outline.status is ReviewStatus.ACCEPTED:
            return project.examples.can_add(*key)
        return (
            outline.status in UNREVIEWED_STATUSES
            and not project.structures[key.structure_id].auto_add_examples
        )

    def _format_provenance(self, outline: Outline) -> str:
        key, origin = self._session.selection.outline_key, outline.origin
        assert key
        text = origin.source.capitalize()
        if origin.source is OutlineSource.SEGMENTED and origin.method:
            text = f"Found by {METHOD_NAMES[origin.method]}" + ("" if origin.prior_id else " with no prior")
        text += ", then corrected." if outline.edited else "."
        has_uncertain_vertices = min(outline.vertex_confidence, default=1) < UNCERTAINTY_LEVELS[0][0]
        if outline.status in UNREVIEWED_STATUSES and has_uncertain_vertices:
            return f"{text} Review the highlighted segments."
        project = self._session.project
        if region_count := len(self._segmentation.volume_search.uncertain_regions):
            text += f" Press Shift+J to review {format_count(region_count, 'uncertain region')}."
        if outline.status in UNREVIEWED_STATUSES and key.volume_key in project.volumes:
            return f"{text} Accept and Reject apply to all slices."
        is_example = project.examples.get(*key) or project.examples.has_volume(key.volume_key)
        return f"{text} It is an example." if is_example else text

    def _get_hint(self) -> str:
        if self._segmentation.is_busy:
            return _SEARCH_HINTS[self._segmentation.state]
        if self._session.selection.image:
            return "Press S, then click inside the structure."
        return "Open a study to begin."
