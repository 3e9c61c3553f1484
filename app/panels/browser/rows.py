"""The text and the painting of the browser's rows."""

from dataclasses import dataclass
from typing import override

from PySide6.QtCore import QModelIndex, QObject, QPersistentModelIndex, QRect, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from wormtrail.app.panels.browser.thumbnail_cache import THUMBNAIL_SIZE, ThumbnailCache
from wormtrail.app.session.document import Document
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.viewer.corner_annotations import join_nonempty
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.display_names import format_status_counts
from wormtrail.app.widgets.icons import get_icon
from wormtrail.core.model.series import SeriesMetadata, SourceFormat
from wormtrail.core.project.records import Case
from wormtrail.core.text import format_count

ROW_ROLE = Qt.ItemDataRole.UserRole
_PADDING_PIXELS = 4

type _Index = QModelIndex | QPersistentModelIndex


@dataclass(frozen=True)
class BrowserRow:
    title: str
    detail: str = ""
    case_id: str = ""
    """The row's case id. Empty for the heading of a patient, a study or a directory."""
    is_bold: bool = False


def create_patient_row(case: Case, metadata: SeriesMetadata, redactor: Redactor, number: int) -> BrowserRow:
    """Return the heading of group `number`: the patient, or the directory if `case` is not DICOM."""
    if case.source_format is not SourceFormat.DICOM:
        if redactor.is_enabled:
            return BrowserRow(f"Folder {number}", is_bold=True)
        parent_name = case.directory.parent.name
        location = f"in {parent_name}" if parent_name else ""
        return BrowserRow(join_nonempty(case.directory.name), join_nonempty(location), is_bold=True)
    name = metadata.patient_name or metadata.patient_id
    if redactor.is_enabled or not name:
        return BrowserRow(f"Patient {number}", is_bold=True)
    detail = join_nonempty(metadata.patient_id) if metadata.patient_id != name else ""
    return BrowserRow(join_nonempty(name), detail, is_bold=True)


def create_study_row(case: Case, redactor: Redactor) -> BrowserRow:
    metadata = case.metadata
    title = "" if redactor.is_enabled else join_nonempty(metadata.study_date, metadata.study_description)
    return BrowserRow(title or "Study")


def create_series_row(case: Case, redactor: Redactor, *, show_series_number: bool) -> BrowserRow:
    metadata = case.metadata
    if metadata.description and not redactor.is_enabled:
        has_number = show_series_number and metadata.series_number is not None
        title = join_nonempty(f"#{metadata.series_number}" if has_number else "", metadata.description)
    else:
        title = join_nonempty(redactor.format_case_name(case))
    return BrowserRow(title, join_nonempty(metadata.modality, _format_dimensions(case)), case.id)


def _format_dimensions(case: Case) -> str:
    slice_count, phase_count = len(case.grid), len(case.grid[0])
    if slice_count > 1:
        return format_count(slice_count, "slice") + (f", {phase_count} phases" if phase_count > 1 else "")
    if phase_count > 1:
        return format_count(phase_count, "frame")
    return f"{case.column_count} \N{MULTIPLICATION SIGN} {case.row_count}"


class BrowserRowDelegate(QStyledItemDelegate):
    def __init__(self, document: Document, thumbnail_cache: ThumbnailCache, parent: QObject) -> None:
        super().__init__(parent)
        self._document, self._thumbnail_cache = document, thumbnail_cache

    @override
    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        row, line_height = index.data(ROW_ROLE), option.fontMetrics.height()
        if row.case_id:
            return QSize(0, max(THUMBNAIL_SIZE, 3 * line_height) + 2 * _PADDING_PIXELS)
        return QSize(0, line_height + (12 if row.is_bold else 3))

    @override
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        row: BrowserRow = index.data(ROW_ROLE)
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(theme.SELECTED))
        elif row.case_id and option.state & QStyle.StateFlag.State_MouseOver:
            painter.fillRect(option.rect, QColor(theme.PANEL))
        rect = option.rect.adjusted(2 * _PADDING_PIXELS, 0, -_PADDING_PIXELS, 0)
        if row.case_id:
            self._paint_series(painter, rect.adjusted(0, _PADDING_PIXELS, 0, -_PADDING_PIXELS), row)
        else:
            _paint_heading(painter, rect, row)
        painter.restore()

    def _paint_series(self, painter: QPainter, rect: QRect, row: BrowserRow) -> None:
        thumbnail_rect = QRect(rect.left(), rect.top(), THUMBNAIL_SIZE, THUMBNAIL_SIZE)
        painter.fillRect(thumbnail_rect, Qt.GlobalColor.black)
        thumbnail = self._thumbnail_cache.request_thumbnail(row.case_id)
        if thumbnail is not None and thumbnail.isNull():
            icon_rect = thumbnail_rect.adjusted(14, 14, -14, -14)
            get_icon("image-broken-variant", theme.WARNING).paint(painter, icon_rect)
        elif thumbnail is not None:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(thumbnail_rect, thumbnail)
        status_counts = format_status_counts(
            self._document.project.outlines.count_result_statuses(row.case_id)
        )
        line_rect = QRect(
            thumbnail_rect.right() + 2 * _PADDING_PIXELS,
            rect.top(),
            rect.width() - THUMBNAIL_SIZE - 2 * _PADDING_PIXELS,
            rect.height() // 3,
        )
        for text, color in ((row.title, theme.TEXT), (row.detail, theme.MUTED), *status_counts[:1]):
            _draw_elided_text(painter, line_rect, text, color)
            line_rect.translate(0, line_rect.height())


def _paint_heading(painter: QPainter, rect: QRect, row: BrowserRow) -> None:
    font = painter.font()
    if row.is_bold:
        rect.adjust(0, 8, 0, 0)
        font.setBold(True)
        painter.setFont(font)
    _draw_elided_text(painter, rect, row.title, theme.TEXT if row.is_bold else theme.MUTED)
    rect.adjust(painter.fontMetrics().horizontalAdvance(row.title) + 2 * _PADDING_PIXELS, 0, 0, 0)
    font.setBold(False)
    painter.setFont(font)
    if painter.fontMetrics().horizontalAdvance(row.detail) <= rect.width():
        _draw_elided_text(painter, rect, row.detail, theme.MUTED)


def _draw_elided_text(painter: QPainter, rect: QRect, text: str, color: str) -> None:
    painter.setPen(QColor(color))
    elided_text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, rect.width())
    painter.drawText(rect, Qt.AlignmentFlag.AlignVCenter, elided_text)
