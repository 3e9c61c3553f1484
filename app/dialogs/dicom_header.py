"""The searchable list of the current image's DICOM header."""

from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.worker import Worker
from wormtrail.app.widgets import theme
from wormtrail.app.widgets.factories import create_label
from wormtrail.app.widgets.layouts import create_column
from wormtrail.app.widgets.virtual_list import ListCell, VirtualListView
from wormtrail.core.io.dicom.header_listing import HeaderEntry, list_header_entries
from wormtrail.core.messages import Message
from wormtrail.core.model.series import SourceFormat
from wormtrail.core.text import format_count

_HIDDEN_TEXT = "(hidden)"
_COLUMN_WIDTHS_PX = (110, 300)


class DicomHeaderDialog(QDialog):
    """A non-modal dialog that updates with the current image and the redaction setting."""

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self.setWindowTitle("DICOM header")
        self._selection, self._redactor = session.selection, session.redactor
        self._entries: list[HeaderEntry] = []
        self._error: Message | None = None
        self.visible_entries: list[HeaderEntry] = []
        self.search_edit = QLineEdit(placeholderText="Search tags, names and values", clearButtonEnabled=True)
        self.list_view = VirtualListView(("Tag", "Name", "Value"), self._get_cells)
        self.list_view.setAlternatingRowColors(True)
        for column, width in enumerate(_COLUMN_WIDTHS_PX):
            self.list_view.setColumnWidth(column, width)
        self.summary_label = create_label(role="muted")
        self.setLayout(create_column(self.search_edit, self.list_view, self.summary_label, margin=14))
        self.resize(820, 560)
        self.worker = Worker(self)
        self.worker.failed.connect(self._show_error)
        self.finished.connect(self.worker.cancel)
        self.search_edit.textChanged.connect(self._update_list)
        session.redactor.changed.connect(self._update_list)
        session.selection.series_changed.connect(self._clear_entries)
        session.selection.image_changed.connect(self._load_header)
        self._load_header()

    def _load_header(self) -> None:
        series, place = self._selection.series, self._selection.place
        image_info = series.grid[place.slice][place.phase] if series and place else None
        if series and image_info and series.source_format is SourceFormat.DICOM:
            self.worker.start(lambda _: list_header_entries(image_info.reference), self._show_entries)
        else:
            self.worker.cancel()
            self._show_error(Message("The current image is not a DICOM file."))

    def _clear_entries(self) -> None:
        self._show_entries([])

    def _show_entries(self, entries: list[HeaderEntry]) -> None:
        self._entries, self._error = entries, None
        self._update_list()

    def _show_error(self, message: Message) -> None:
        self._entries, self._error = [], message
        self._update_list()

    def _update_list(self) -> None:
        """Redact before searching, so that a match reveals no hidden value."""
        is_redacted, terms = self._redactor.is_enabled, self.search_edit.text().casefold().split()
        entries = (
            entry._replace(value=_HIDDEN_TEXT) if is_redacted and entry.is_identifying else entry
            for entry in self._entries
        )
        self.visible_entries = [entry for entry in entries if _is_match(entry, terms)]
        self.list_view.set_row_count(len(self.visible_entries))
        summary = f"{len(self.visible_entries):,} of {format_count(len(self._entries), 'row')}"
        self.summary_label.setText(self._redactor.format_message(self._error) if self._error else summary)

    def _get_cells(self, row: int) -> list[ListCell]:
        entry = self.visible_entries[row]
        is_hidden = self._redactor.is_enabled and entry.is_identifying
        return [
            ListCell(entry.tag, theme.MUTED),
            ListCell("   " * entry.depth + entry.name),
            ListCell(entry.value, theme.MUTED if is_hidden else theme.TEXT, entry.value),
        ]


def _is_match(entry: HeaderEntry, terms: list[str]) -> bool:
    """A tag also matches without its comma, and a name without its spaces, as in "SliceThickness"."""
    if not terms:
        return True
    keyword = entry.name.replace("'s", "").replace(" ", "")
    text = f"{entry.tag} {entry.tag.replace(',', '')} {entry.name} {keyword} {entry.value}".casefold()
    return all(term in text for term in terms)
