"""Drawing outlines: solid if accepted, and otherwise dashed with low-confidence segments highlighted."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QPainter

from wormtrail.app.viewer.overlay import OverlayPainter
from wormtrail.app.viewer.uncertainty import Uncertainty
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import contains_point
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.outline import Outline, ReviewStatus

UNCERTAINTY_LEVELS = ((0.5, theme.WARNING), (0.25, theme.ERROR))
"""(threshold, color): a segment whose confidence is below the threshold is highlighted in the color."""


class DisplayedOutline(NamedTuple):
    """The attributes that determine how an outline is drawn."""

    outline: Outline
    name: str
    color: str
    is_current: bool
    fill_opacity: float
    uncertainty: Uncertainty
    geometry: VolumeGeometry | None
    """The grid of `uncertainty`, or None if that is empty."""


def draw_outline(
    overlay: OverlayPainter, outline: Outline, color: str, *, is_current: bool, fill_opacity: float = 0.0
) -> None:
    """Draw `outline` unless it is rejected. `is_current` makes the line thicker."""
    if outline.status is ReviewStatus.REJECTED:
        return
    if fill_opacity:
        overlay.fill_contours(outline.contours, color, fill_opacity)
    width = 2.2 if is_current else 1.6
    is_unreviewed = outline.status is not ReviewStatus.ACCEPTED
    if is_unreviewed and outline.vertex_confidence:
        first_indices = np.cumsum([len(contour) for contour in outline.contours[:-1]], dtype=np.int64)
        confidences = np.split(np.array(outline.vertex_confidence), first_indices)
        for threshold, highlight_color in UNCERTAINTY_LEVELS:
            for contour, confidence in zip(outline.contours, confidences, strict=True):
                if len(confidence):
                    for segment in find_uncertain_segments(contour, confidence, threshold):
                        _draw_highlight(overlay, segment, highlight_color)
    for contour in outline.contours:
        # The dark border keeps a light color visible over bone and the mediastinum.
        overlay.draw_polyline(contour, "black", closed=True, width=width + 1.4, opacity=0.35)
        overlay.draw_polyline(contour, color, closed=True, width=width, dashed=is_unreviewed)
    if is_unreviewed and outline.origin.correction_points:
        overlay.draw_points(np.array(outline.origin.correction_points), "white")


def draw_displayed_outlines(overlay: OverlayPainter, displayed_outlines: Iterable[DisplayedOutline]) -> None:
    overlay.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for displayed in displayed_outlines:
        if overlay.plane and displayed.geometry:
            for contour in displayed.outline.contours:
                points = overlay.plane.pixel_to_patient(contour)
                confidence = np.where(
                    displayed.uncertainty.contains_points(points, displayed.geometry), 0.0, 1.0
                )
                for segment in find_uncertain_segments(contour, confidence, 0.5):
                    _draw_highlight(overlay, segment, theme.WARNING)
        draw_outline(
            overlay,
            displayed.outline,
            displayed.color,
            is_current=displayed.is_current,
            fill_opacity=displayed.fill_opacity,
        )


def _draw_highlight(overlay: OverlayPainter, segment: FloatArray, color: str) -> None:
    overlay.draw_polyline(segment, color, width=9, opacity=0.33)


def draw_review_labels(overlay: OverlayPainter, outlines_by_name: Mapping[str, Outline]) -> None:
    """Label each outline that needs review. The label is above the outline and any enclosing outline."""
    if all(outline.status is not ReviewStatus.NEEDS_REVIEW for outline in outlines_by_name.values()):
        return
    screen_contours = {
        name: overlay.viewport.to_screen(outline.contours[0])
        for name, outline in outlines_by_name.items()
        if outline.contours and outline.status is not ReviewStatus.REJECTED
    }
    for name, contour in screen_contours.items():
        if outlines_by_name[name].status is ReviewStatus.NEEDS_REVIEW:
            x, y = contour[contour[:, 1].argmin()]
            enclosing_tops = [
                other[:, 1].min() for other in screen_contours.values() if contains_point(other, (x, y))
            ]
            column, row = overlay.viewport.to_image((x, min([y, *enclosing_tops])))
            overlay.draw_label((column, row), f"{name}: needs review", theme.WARNING)


def find_uncertain_segments(contour: Contour, confidence: FloatArray, threshold: float) -> list[FloatArray]:
    """Return an open path for each run of vertices whose `confidence` is below `threshold`.

    `contour` is (n, 2) and `confidence` is (n,). Each path also includes the vertex that follows its run.
    """
    start_index = int(confidence.argmax())
    order = np.arange(start_index, start_index + len(contour) + 1) % len(contour)
    transitions = np.flatnonzero(np.diff(confidence[order] < threshold, prepend=False, append=False))
    return [contour[order[first : last + 1]] for first, last in transitions.reshape(-1, 2)]
