"""The table of a PACS search's studies, each of which expands into its series."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from wormtrail.core.io.pacs.records import SeriesRecord, StudyRecord
from wormtrail.core.text import replace_control_characters

_COLUMN_WIDTHS_PX = {
    "Patient": 190,
    "Patient ID": 105,
    "Birth date": 92,
    "Study date": 92,
    "Accession": 130,
    "Description": 190,
    "Modality": 80,
    "Images": 60,
    "Retrieved": 70,
}
_IDENTITY_COLUMNS = range(1, 6)


class _StudyItem(QTreeWidgetItem):
    def __init__(self, study: StudyRecord, cells: Sequence[object]) -> None:
        super().__init__(_format_cells(cells))
        self.study = study
        self.all_series: Sequence[SeriesRecord] | None = None
        self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)


class StudyTree(QTreeWidget):
    series_requested = Signal(object)
    """The `StudyRecord` that the user expanded, and whose series have not been listed."""

    def __init__(self, *, hide_identity: bool) -> None:
        super().__init__()
        self._hide_identity = hide_identity
        self._study_items: list[_StudyItem] = []
        self.setHeaderLabels(list(_COLUMN_WIDTHS_PX))
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.setExpandsOnDoubleClick(False)
        self.setUniformRowHeights(True)
        for column, width in enumerate(_COLUMN_WIDTHS_PX.values()):
            self.setColumnWidth(column, width)
            self.setColumnHidden(column, hide_identity and column in _IDENTITY_COLUMNS)
        self.itemExpanded.connect(self._request_series)

    def show_studies(self, studies: Sequence[StudyRecord], local_counts: Mapping[StudyRecord, int]) -> None:
        """Replace the rows. `local_counts` has the number of retrieved images of each of `studies`."""
        self._study_items = []
        self.clear()
        for number, study in enumerate(studies, 1):
            identity = [study.patient_name, study.patient_id, study.birth_date, study.study_date]
            identity += [study.accession, study.description]
            if self._hide_identity:
                identity = [f"Study {number}", *[""] * len(_IDENTITY_COLUMNS)]
            cells = [*identity, " ".join(study.modalities), study.instance_count, local_counts[study]]
            self._study_items.append(_StudyItem(study, cells))
        self.addTopLevelItems(self._study_items)
        if len(studies) == 1:
            self._study_items[0].setSelected(True)

    def show_series(self, study: StudyRecord, all_series: Sequence[SeriesRecord]) -> None:
        study_item = next(item for item in self._study_items if item.study is study)
        study_item.all_series = all_series
        for series in all_series:
            description = "" if self._hide_identity else series.description
            cells = [series.label, "", "", "", "", description, series.modality, series.instance_count]
            study_item.addChild(QTreeWidgetItem(_format_cells(cells)))

    def collapse_unlisted_studies(self, pending_study: StudyRecord | None = None) -> None:
        """Collapse the studies with unlisted series, except `pending_study`, so that expanding retries."""
        for item in self._study_items:
            if item.all_series is None:
                blocked = self.blockSignals(True)
                item.setExpanded(item.study is pending_study)
                self.blockSignals(blocked)

    def get_selection(self) -> dict[str, set[str]]:
        """Return the selected series' UIDs by study UID. An empty set selects the whole study."""
        selection = {}
        for item in self._study_items:
            series_uids = {
                series.series_uid
                for row, series in enumerate(item.all_series or ())
                if (child := item.child(row)) and child.isSelected()
            }
            if item.isSelected() or series_uids:
                selection[item.study.study_uid] = set() if item.isSelected() else series_uids
        return selection

    def _request_series(self, item: QTreeWidgetItem) -> None:
        if isinstance(item, _StudyItem) and item.all_series is None:
            self.series_requested.emit(item.study)


def _format_cells(cells: Sequence[object]) -> list[str]:
    return [replace_control_characters(str(cell or "")) for cell in cells]
