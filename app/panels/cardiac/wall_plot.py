"""The bullseyes of left ventricular wall thickness and thickening."""

from typing import override

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from wormtrail.app.widgets import theme
from wormtrail.app.widgets.bullseye import (
    DIASTOLIC_THICKNESS_SCALE,
    SYSTOLIC_THICKNESS_SCALE,
    THICKENING_SCALE,
    paint_bullseye,
)
from wormtrail.core.measure.ventricle import VentricleAnalysis

_CAPTION_HEIGHT_PX = 40


class WallPlot(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._analysis: VentricleAnalysis | None = None
        self.setAccessibleName("Wall thickness by AHA segment")

    @property
    def caption(self) -> str:
        """The method, or the reason that there are no bullseyes."""
        analysis = self._analysis
        if analysis is None or analysis.ventricle.wall is None:
            return "Wall thickness needs the LV endocardium and epicardium."
        group = analysis.wall_thickness or analysis.mass or analysis.function
        if group.unavailable_reason:
            return f"Not available. {group.unavailable_reason}"
        return " ".join(("Provisional.", *group.notes) if group.provisional else group.notes)

    def set_analysis(self, analysis: VentricleAnalysis | None) -> None:
        self._analysis = analysis
        self.update()

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        rect = QRectF(self.rect()).adjusted(8, 4, -8, 0)
        with QPainter(self) as painter:
            if self._analysis and (segments := self._analysis.wall_segments):
                plots = (
                    (segments.diastolic_mm, DIASTOLIC_THICKNESS_SCALE),
                    (segments.systolic_mm, SYSTOLIC_THICKNESS_SCALE),
                    (segments.thickening_percent, THICKENING_SCALE),
                )
                width, height = rect.width() / len(plots), rect.height() - _CAPTION_HEIGHT_PX
                for column, (values, scale) in enumerate(plots):
                    plot_rect = QRectF(rect.left() + column * width, rect.top(), width, height).adjusted(
                        4, 0, -4, 0
                    )
                    paint_bullseye(painter, plot_rect, values, scale, theme.TEXT)
                rect.setTop(rect.top() + height)
            painter.setPen(QColor(theme.MUTED))
            painter.drawText(rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.caption)
