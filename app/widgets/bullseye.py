"""Painting the AHA bullseye, for the window and the report."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QLinearGradient, QPainter, QPainterPath, QPen

from wormtrail.core.geometry.arrays import FloatArray

_VIRIDIS_COLORS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
_RING_RADII = (1.0, 0.73, 0.46, 0.16)
"""The boundaries of the basal, mid and apical rings, as fractions of the bullseye's radius."""
_SEGMENT_LAYOUT = (
    *((ring, 60 + 60 * sector, 60) for ring in (0, 1) for sector in range(6)),
    *((2, 45 + 90 * sector, 90) for sector in range(4)),
)
"""The ring index, counterclockwise start angle and span of segments 1 to 16, in degrees."""
_COLOR_BAR_HEIGHT = 6
_Align = Qt.AlignmentFlag


@dataclass(frozen=True)
class BullseyeScale:
    """A fixed color scale, so that the colors of different patients are comparable."""

    title: str
    minimum: float
    maximum: float
    decimals: int


DIASTOLIC_THICKNESS_SCALE = BullseyeScale("ED thickness (mm)", 0, 20, 1)
SYSTOLIC_THICKNESS_SCALE = BullseyeScale("ES thickness (mm)", 0, 20, 1)
THICKENING_SCALE = BullseyeScale("Thickening (%)", 0, 100, 0)


def paint_bullseye(
    painter: QPainter, rect: QRectF, values: FloatArray, scale: BullseyeScale, text_color: str
) -> None:
    """Paint the (16,) `values` of AHA segments 1 to 16 into `rect`, with a title and a color bar.

    The anterior wall is at the top and the septum on the left. A NaN segment is empty. Text has the font of
    `painter`, and needs `rect` to be at least 15 line heights wide and 18 high.
    """
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    line_height = painter.fontMetrics().height()
    plot_rect = rect.adjusted(line_height, 2 * line_height, -line_height, -2 * line_height)
    center, radius = plot_rect.center(), min(plot_rect.width(), plot_rect.height()) / 2
    for value, layout in zip(values, _SEGMENT_LAYOUT, strict=True):
        _paint_segment(painter, center, radius, layout, value, scale)
    painter.setPen(QColor(text_color))
    _draw_centered_text(painter, center - QPointF(0, radius + 1.5 * line_height), scale.title)
    painter.setOpacity(0.7)
    _paint_direction_labels(painter, center, radius + line_height / 2)
    painter.setOpacity(1)
    bar_top = center.y() + radius + 1.5 * line_height - _COLOR_BAR_HEIGHT / 2
    _paint_color_bar(painter, QRectF(center.x() - radius / 2, bar_top, radius, _COLOR_BAR_HEIGHT), scale)
    painter.restore()


def _paint_segment(
    painter: QPainter,
    center: QPointF,
    radius: float,
    layout: tuple[int, int, int],
    value: float,
    scale: BullseyeScale,
) -> None:
    ring, start_deg, span_deg = layout
    outer_radius, inner_radius = radius * _RING_RADII[ring], radius * _RING_RADII[ring + 1]
    outer_rect, inner_rect = (
        QRectF(center.x() - r, center.y() - r, 2 * r, 2 * r) for r in (outer_radius, inner_radius)
    )
    path = QPainterPath()
    path.arcMoveTo(outer_rect, start_deg)
    path.arcTo(outer_rect, start_deg, span_deg)
    path.arcTo(inner_rect, start_deg + span_deg, -span_deg)
    path.closeSubpath()
    if np.isfinite(value):
        fraction = (value - scale.minimum) / (scale.maximum - scale.minimum)
        painter.fillPath(path, _interpolate_color(fraction))
        angle, label_radius = np.radians(start_deg + span_deg / 2), (outer_radius + inner_radius) / 2
        position = center + QPointF(label_radius * np.cos(angle), -label_radius * np.sin(angle))
        painter.setPen(QColor("black" if fraction > 0.6 else "white"))
        _draw_centered_text(painter, position, f"{value:z.{scale.decimals}f}")
    painter.strokePath(path, QPen(QColor("#9aa3ae"), 0.8))


def _paint_direction_labels(painter: QPainter, center: QPointF, distance: float) -> None:
    _draw_centered_text(painter, center - QPointF(0, distance), "anterior")
    _draw_centered_text(painter, center + QPointF(0, distance), "inferior")
    for text, angle_deg in (("septal", -90), ("lateral", 90)):
        painter.save()
        painter.translate(center)
        painter.rotate(angle_deg)
        _draw_centered_text(painter, QPointF(0, -distance), text)
        painter.restore()


def _paint_color_bar(painter: QPainter, rect: QRectF, scale: BullseyeScale) -> None:
    gradient = QLinearGradient(rect.topLeft(), rect.topRight())
    for index, color in enumerate(_VIRIDIS_COLORS):
        gradient.setColorAt(index / (len(_VIRIDIS_COLORS) - 1), QColor(color))
    painter.fillRect(rect, gradient)
    offset = 1.5 * painter.fontMetrics().horizontalAdvance("0") + 4
    _draw_centered_text(painter, QPointF(rect.left() - offset, rect.center().y()), f"{scale.minimum:g}")
    _draw_centered_text(painter, QPointF(rect.right() + offset, rect.center().y()), f"{scale.maximum:g}")


def _interpolate_color(fraction: float) -> QColor:
    """Return the color of the viridis map at `fraction`, which is clamped to the range 0 to 1."""
    colors = [QColor(name) for name in _VIRIDIS_COLORS]
    channels = np.array([(color.red(), color.green(), color.blue()) for color in colors]).T
    stops = np.linspace(0, 1, len(colors))
    red, green, blue = (round(float(np.interp(fraction, stops, channel))) for channel in channels)
    return QColor(red, green, blue)


def _draw_centered_text(painter: QPainter, center: QPointF, text: str) -> None:
    painter.drawText(QRectF(center, center), _Align.AlignCenter | Qt.TextFlag.TextDontClip, text)
