"""Drawing the steps and clicks of a search."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPen

from wormtrail.app.viewer.overlay import TEXT_BACKGROUND, OverlayPainter
from wormtrail.app.widgets import theme
from wormtrail.core.geometry.arrays import Contour, FloatArray, Point
from wormtrail.core.text import format_count

if TYPE_CHECKING:
    from wormtrail.core.segment.run import SegmentationStep

BODY_COLOR = "#ff4fe1"
CANDIDATE_COLORS = ("#38d6ff", "#7dff5e", "#ff6ec7", "#fff95e", "#a98bff", "#ffffff")
_ESTIMATE_COLOR = "#e6dbff"
_GRID_COLOR = "white"
_LEGEND_PADDING_PX = 6
_SWATCH_LENGTH_PX = 22
_CORNER_TEXT_LINE_COUNT = 3


class LegendEntry(NamedTuple):
    text: str
    color: str
    width: float = 2.0
    style: Qt.PenStyle = Qt.PenStyle.SolidLine


def get_candidate_color(index: int) -> str:
    return CANDIDATE_COLORS[index % len(CANDIDATE_COLORS)]


def draw_search_step(overlay: OverlayPainter, step: SegmentationStep, color: str) -> None:
    """Draw the elements that `step` has, and their legend. The trail uses the structure's `color`."""
    if step.search_grid is not None:
        _draw_search_grid(overlay, step.search_grid)
    for contour in step.shape_estimate:
        overlay.draw_polyline(contour, _ESTIMATE_COLOR, closed=True, dashed=True)
    if step.trail is None:
        _draw_candidates(overlay, step)
    else:
        # Neutral colors, so that no candidate resembles the trail.
        for index, contour in enumerate(step.candidates):
            is_best = index == step.best_index
            overlay.draw_polyline(
                contour, _ESTIMATE_COLOR if is_best else theme.MUTED, closed=True, dashed=is_best
            )
        overlay.draw_polyline(step.trail, color, width=2.4)
    if step.body is not None:
        overlay.draw_polyline(step.body, "black", width=6, opacity=0.6)
        overlay.draw_polyline(step.body, BODY_COLOR, width=3.6)
        overlay.draw_points(step.body[-1:], BODY_COLOR, radius=4)
    if entries := list_legend_entries(step, color):
        _draw_legend(overlay, entries)


def list_legend_entries(step: SegmentationStep, trail_color: str) -> list[LegendEntry]:
    """Return one entry for each element that `draw_search_step` draws for `step`."""
    entries = []
    if step.trail is not None:
        count = step.worm_step_count
        text = "Trail" if count is None else f"Trail: {format_count(count, 'step')}"
        entries.append(LegendEntry(text, trail_color))
    if step.body is not None:
        entries.append(LegendEntry("Body (look-ahead)", BODY_COLOR, 3.6))
    if step.shape_estimate:
        entries.append(LegendEntry("Shape estimate", _ESTIMATE_COLOR, 1.6, Qt.PenStyle.DashLine))
    if step.search_grid is not None:
        entries.append(LegendEntry("Search grid", _GRID_COLOR, 2.6, Qt.PenStyle.DotLine))
    if step.trail is None:
        for index in range(len(step.candidates)):
            suffix = " (best)" if index == step.best_index else ""
            entries.append(LegendEntry(f"Candidate {index + 1}{suffix}", get_candidate_color(index)))
    elif step.candidates:
        entries.append(LegendEntry("Best candidate", _ESTIMATE_COLOR, 1.6, Qt.PenStyle.DashLine))
        if len(step.candidates) > 1:
            entries.append(LegendEntry("Other candidates", theme.MUTED, 1.6))
    return entries


def draw_click_marker(overlay: OverlayPainter, click: Point) -> None:
    overlay.draw_points(np.array([click]), "white", radius=2)
    overlay.draw_circle(click, 7, "white")


def _draw_search_grid(overlay: OverlayPainter, grid: FloatArray) -> None:
    """Draw the positions of each control point on a dark line, which keeps them visible on bright pixels."""
    for positions in grid:
        overlay.draw_polyline(positions, "black", width=3.6, opacity=0.45)
    overlay.draw_points(grid.reshape(-1, 2), _GRID_COLOR, radius=1.2)


def _draw_candidates(overlay: OverlayPainter, step: SegmentationStep) -> None:
    """Draw the candidates with the best on top, and number each where it differs most from the others."""
    indices = sorted(range(len(step.candidates)), key=lambda index: (index == step.best_index, -index))
    for index in indices:
        is_best = index == step.best_index
        opacity = 1.0 if step.best_index is None or is_best else 0.55
        width = 2.8 if is_best else 1.6
        overlay.draw_polyline(
            step.candidates[index], get_candidate_color(index), closed=True, width=width, opacity=opacity
        )
    if len(step.candidates) > 1:
        for index in range(len(step.candidates)):
            anchor = _find_most_distinct_vertex(step.candidates, index)
            overlay.draw_label(anchor, str(index + 1), get_candidate_color(index))


def _find_most_distinct_vertex(contours: tuple[Contour, ...], index: int) -> Point:
    """Return the vertex of `contours[index]` that is farthest from the vertices of all other contours."""
    other_vertices = np.concatenate(contours[:index] + contours[index + 1 :])
    squared_distances = ((contours[index][:, None] - other_vertices) ** 2).sum(axis=-1)
    x, y = contours[index][squared_distances.min(axis=1).argmax()].tolist()
    return x, y


def _draw_legend(overlay: OverlayPainter, entries: list[LegendEntry]) -> None:
    """Draw `entries` at the right edge of the viewport, below its corner text."""
    painter, padding = overlay.painter, _LEGEND_PADDING_PX
    line_height = painter.fontMetrics().height()
    text_width = max(painter.fontMetrics().horizontalAdvance(entry.text) for entry in entries)
    box = QRectF(0, 0, _SWATCH_LENGTH_PX + text_width + 3 * padding, len(entries) * line_height + 2 * padding)
    box.moveTopRight(QPointF(overlay.viewport.size[0] - padding, _CORNER_TEXT_LINE_COUNT * line_height))
    painter.fillRect(box, TEXT_BACKGROUND)
    for row, entry in enumerate(entries):
        left, top = box.left() + padding, box.top() + padding + row * line_height
        middle = top + line_height / 2
        painter.setPen(QPen(QColor(entry.color), entry.width, entry.style, Qt.PenCapStyle.FlatCap))
        painter.drawLine(QPointF(left, middle), QPointF(left + _SWATCH_LENGTH_PX, middle))
        painter.setPen(QColor(theme.TEXT))
        baseline = top + painter.fontMetrics().ascent()
        painter.drawText(QPointF(left + _SWATCH_LENGTH_PX + padding, baseline), entry.text)
