"""Painting the volume curve on the report's page."""

import math
from itertools import pairwise

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from wormtrail.app.reports.formatting import PRINT_COLORS
from wormtrail.core.measure.volume import VolumeMeasurement
from wormtrail.core.measure.volume_curve import VolumeCurve

_Y_AXIS_WIDTH = 34
"""The width reserved for the labels of the volume axis, in page units."""
_Align = Qt.AlignmentFlag


def paint_volume_curve(painter: QPainter, rect: QRectF, curve: VolumeCurve, name: str) -> None:
    """Paint the `curve` of the structure `name` and its axes. Only consecutive phases are joined."""
    plot_rect = rect.adjusted(_Y_AXIS_WIDTH, 20, -10, -20)
    axis_max_ml = _round_axis_limit(1.2 * max(volume.volume_ml for volume in curve.volumes))

    def to_page(volume: VolumeMeasurement) -> QPointF:
        return QPointF(
            plot_rect.left() + plot_rect.width() * volume.phase / (curve.phase_count - 1),
            plot_rect.bottom() - plot_rect.height() * volume.volume_ml / axis_max_ml,
        )

    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    _paint_axes(painter, rect, plot_rect, curve, axis_max_ml)
    title_rect = QRectF(plot_rect.left(), rect.top(), plot_rect.width(), 16)
    _draw_text(painter, title_rect, _Align.AlignLeft, f"{name} (ml)", PRINT_COLORS.text)
    painter.setPen(QPen(QColor(PRINT_COLORS.curve), 1.5))
    for previous, current in pairwise(curve.volumes):
        if current.phase == previous.phase + 1:
            painter.drawLine(to_page(previous), to_page(current))
    for volume in curve.volumes:
        point = to_page(volume)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(PRINT_COLORS.warning if volume.provisional else PRINT_COLORS.curve))
        painter.drawEllipse(point, 2.4, 2.4)
        if label := curve.phase_labels.get(volume.phase):
            label_rect = QRectF(max(point.x() - 12, plot_rect.left()), point.y() - 19, 24, 16)
            _draw_text(painter, label_rect, _Align.AlignCenter, label, PRINT_COLORS.text)


def _paint_axes(
    painter: QPainter, rect: QRectF, plot_rect: QRectF, curve: VolumeCurve, axis_max_ml: float
) -> None:
    for fraction in (0, 0.5, 1):
        y = plot_rect.bottom() - fraction * plot_rect.height()
        painter.setPen(QPen(QColor(PRINT_COLORS.gridline), 1))
        painter.drawLine(QPointF(plot_rect.left(), y), QPointF(plot_rect.right(), y))
        tick_rect = QRectF(rect.left(), y - 8, _Y_AXIS_WIDTH - 6, 16)
        _draw_text(painter, tick_rect, _Align.AlignRight, f"{fraction * axis_max_ml:g}")
    footer_rect = QRectF(plot_rect.left(), plot_rect.bottom() + 2, plot_rect.width(), 16)
    _draw_text(painter, footer_rect, _Align.AlignLeft, "1")
    _draw_text(painter, footer_rect, _Align.AlignHCenter, "Phase")
    _draw_text(painter, footer_rect, _Align.AlignRight, str(curve.phase_count))
    if any(volume.provisional for volume in curve.volumes):
        legend_rect = footer_rect.translated(0, -20)
        _draw_text(painter, legend_rect, _Align.AlignRight, "● not reviewed", PRINT_COLORS.warning)


def _round_axis_limit(value: float) -> float:
    """Round `value` up to a multiple of 0.4 times its power of ten, so that half of it is also round."""
    step = 10 ** math.floor(math.log10(max(value, 1e-6))) / 2.5
    return max(math.ceil(value / step), 1) * step


def _draw_text(
    painter: QPainter, rect: QRectF, alignment: Qt.AlignmentFlag, text: str, color: str = PRINT_COLORS.muted
) -> None:
    painter.setPen(QColor(color))
    painter.drawText(rect, alignment | _Align.AlignVCenter, text)
