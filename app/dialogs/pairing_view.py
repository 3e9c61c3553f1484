"""The list of outline files paired with images, and a thumbnail of the selected pair."""

from typing import NamedTuple

from PySide6.QtCore import QModelIndex, QRectF
from PySide6.QtGui import QPainter, QPixmap
from PySide6.QtWidgets import QHeaderView, QLabel, QWidget

from wormtrail.app.session.document import Document
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.viewer.outline_thumbnail import OutlineThumbnail
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.layouts import create_column, create_row
from wormtrail.app.widgets.virtual_list import ListCell, VirtualListView
from wormtrail.core.io.annotations.pairing import AnnotationPair, PairingResult
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.project.case_records import derive_case_name, format_image_index
from wormtrail.core.project.structures import DEFAULT_COLORS
from wormtrail.core.text import format_count

_PREVIEW_SIZE_PX = 250


class _PairingRow(NamedTuple):
    file_name: str
    image_name: str
    details: str
    color: str


class PairingView(QWidget):
    """Lists the unreadable files first, then the pairs, and then the series that have no outlines."""

    def __init__(self, document: Document, redactor: Redactor) -> None:
        super().__init__()
        self._document, self._redactor = document, redactor
        self.pairing = PairingResult((), (), ())
        self.preview_worker = Worker(self)
        self.list_view = VirtualListView(("Outlines", "Image", "Contents"), self._get_cells)
        self.list_view.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.list_view.selectionModel().currentChanged.connect(self._start_preview)
        self._preview_label = QLabel()
        self._preview_label.setFixedSize(_PREVIEW_SIZE_PX, _PREVIEW_SIZE_PX)
        self.setLayout(create_row(self.list_view, create_column(self._preview_label, None)))

    def set_pairing(self, pairing: PairingResult) -> None:
        """Display `pairing`, and select its first pair."""
        self.list_view.set_row_count(0)
        self.pairing = pairing
        self.list_view.set_row_count(
            len(pairing.unreadable_files) + len(pairing.pairs) + len(pairing.unpaired_series)
        )
        self.list_view.select_row(len(pairing.unreadable_files))

    def format_summary(self) -> str:
        """Return the counts, followed by the error of the first unreadable file."""
        pairing, error_text = self.pairing, ""
        count_texts = [f"{format_count(len(pairing.pairs), 'file')} paired"]
        if pairing.unreadable_files:
            count_texts.append(f"{len(pairing.unreadable_files):,} cannot be imported")
            first_row = self._format_row(0)
            error_text = f" {first_row.file_name}: {first_row.details}"
        if pairing.unpaired_series:
            count_texts.append(f"{format_count(len(pairing.unpaired_series), 'image')} without outlines")
        return f"{', '.join(count_texts)}.{error_text}"

    def _get_cells(self, row_index: int) -> list[ListCell]:
        row = self._format_row(row_index)
        return [ListCell(text, row.color, text) for text in (row.file_name, row.image_name, row.details)]

    def _format_row(self, row_index: int) -> _PairingRow:
        unreadable_files, pairs = self.pairing.unreadable_files, self.pairing.pairs
        redacted_name = f"File {row_index + 1}" if self._redactor.is_enabled else ""
        if row_index < len(unreadable_files):
            file = unreadable_files[row_index]
            reason = self._redactor.format_message(file.reason)
            return _PairingRow(redacted_name or file.path.name, "", reason, theme.WARNING)
        if pair := self._get_pair(row_index):
            indices = _list_outlined_indices(pair)
            position = format_image_index(pair.series.grid, indices[0]) if len(indices) == 1 else ""
            labels = ", ".join(
                format_label_count(structure.name, len(structure.outlines)) for structure in pair.structures
            )
            image_name = self._format_series_name(pair.series) + position
            return _PairingRow(redacted_name or pair.file.name, image_name, labels, theme.TEXT)
        series = self.pairing.unpaired_series[row_index - len(unreadable_files) - len(pairs)]
        return _PairingRow("", self._format_series_name(series), "No outlines", theme.MUTED)

    def _get_pair(self, row_index: int) -> AnnotationPair | None:
        pair_index = row_index - len(self.pairing.unreadable_files)
        return self.pairing.pairs[pair_index] if 0 <= pair_index < len(self.pairing.pairs) else None

    def _format_series_name(self, series: Series) -> str:
        cases = self._document.project.cases
        if series.id in cases:
            return self._redactor.format_case_name(cases[series.id])
        return "New case" if self._redactor.is_enabled else derive_case_name(series)

    def _start_preview(self, current: QModelIndex) -> None:
        self.preview_worker.cancel()
        self._preview_label.clear()
        if (pair := self._get_pair(current.row())) and _list_outlined_indices(pair):
            self.preview_worker.start(lambda _: _create_thumbnail(pair), self._show_preview)

    def _show_preview(self, thumbnail: OutlineThumbnail) -> None:
        pixmap = QPixmap(2 * _PREVIEW_SIZE_PX, 2 * _PREVIEW_SIZE_PX)
        pixmap.setDevicePixelRatio(2)
        with QPainter(pixmap) as painter:
            thumbnail.paint(painter, QRectF(0, 0, _PREVIEW_SIZE_PX, _PREVIEW_SIZE_PX), DEFAULT_COLORS)
        self._preview_label.setPixmap(pixmap)


def format_label_count(label: str, image_count: int) -> str:
    """Return text such as "liver on 12 images". The empty label of a binary mask is shown as "mask"."""
    name = label or "mask"
    return name if image_count == 1 else f"{name} on {image_count:,} images"


def _list_outlined_indices(pair: AnnotationPair) -> list[ImageIndex]:
    return sorted({index for structure in pair.structures for index in structure.outlines})


def _create_thumbnail(pair: AnnotationPair) -> OutlineThumbnail:
    """Render the middle outlined image of `pair`."""
    indices = _list_outlined_indices(pair)
    index = indices[len(indices) // 2]
    outlines = [
        structure.outlines[index].contours for structure in pair.structures if index in structure.outlines
    ]
    return OutlineThumbnail.from_image(pair.series.image(*index), outlines, 2 * _PREVIEW_SIZE_PX)
