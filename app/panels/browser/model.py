"""The browser's item model. A row's text is computed only when the row becomes visible."""

from collections import defaultdict
from enum import Enum, auto
from typing import NamedTuple, override

from PySide6.QtCore import QModelIndex, QObject, QPersistentModelIndex, QStringListModel, Qt

from wormtrail.app.panels.browser.rows import (
    ROW_ROLE,
    BrowserRow,
    create_patient_row,
    create_series_row,
    create_study_row,
)
from wormtrail.app.session.case_names import CaseNames
from wormtrail.app.session.document import Document
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.widgets.escaping import escape_tooltip
from wormtrail.core.model.series import SourceFormat
from wormtrail.core.project.records import Case

_Role = Qt.ItemDataRole


class _CaseGroup(NamedTuple):
    """The cases of one patient, or of one directory for files without a DICOM header."""

    number: int
    cases_by_study: dict[str, list[Case]]


class _Level(Enum):
    PATIENT = auto()
    STUDY = auto()
    SERIES = auto()


class _Entry(NamedTuple):
    level: _Level
    group: _CaseGroup
    case: Case


class StudyListModel(QStringListModel):
    """A model of empty strings, so that Qt lays out thousands of rows without calling Python."""

    def __init__(
        self, document: Document, redactor: Redactor, case_names: CaseNames, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._document, self._redactor, self._case_names = document, redactor, case_names
        self.row_by_case: dict[str, int] = {}
        """The row index by case id, for the cases that match the filter, in display order."""
        self._entries: list[_Entry] = []
        self._groups: list[_CaseGroup] = []

    def rebuild_groups(self) -> None:
        """Regroup the project's cases. Call `apply_filter` afterwards."""
        groups: dict[str, dict[str, list[Case]]] = defaultdict(dict)
        for case in self._document.project.cases.list_all():
            group_key = case.patient if case.source_format is SourceFormat.DICOM else str(case.directory)
            groups[group_key].setdefault(case.metadata.study_uid, []).append(case)
        self._groups = [_CaseGroup(number, studies) for number, studies in enumerate(groups.values(), 1)]

    def apply_filter(self, search_terms: list[str]) -> None:
        """List the cases that match all case-folded `search_terms`, with their heading rows."""
        self._entries, self.row_by_case = [], {}
        for group in self._groups:
            first_row = len(self._entries)
            for cases in group.cases_by_study.values():
                matching_cases = (
                    [case for case in cases if self._matches_terms(case, group, search_terms)]
                    if search_terms
                    else cases
                )
                if not matching_cases:
                    continue
                if len(self._entries) == first_row:
                    self._entries.append(_Entry(_Level.PATIENT, group, matching_cases[0]))
                if len(group.cases_by_study) > 1 or self._has_study_text(cases[0]):
                    self._entries.append(_Entry(_Level.STUDY, group, matching_cases[0]))
                for case in matching_cases:
                    self.row_by_case[case.id] = len(self._entries)
                    self._entries.append(_Entry(_Level.SERIES, group, case))
        self.setStringList([""] * len(self._entries))

    def get_case_id(self, index: QModelIndex) -> str:
        """Return the row's case, or the first case under a heading row."""
        return self._entries[index.row()].case.id

    @override
    def data(self, index: QModelIndex | QPersistentModelIndex, role: int = _Role.DisplayRole) -> object:
        if role not in (ROW_ROLE, _Role.ToolTipRole, _Role.AccessibleTextRole) or not index.isValid():
            return None
        row = self._create_row(self._entries[index.row()])
        if role == ROW_ROLE:
            return row
        text = f"{row.title}\n{row.detail}".strip()
        return escape_tooltip(text) if role == _Role.ToolTipRole else text

    def _has_study_text(self, case: Case) -> bool:
        return not self._redactor.is_enabled and bool(
            case.metadata.study_date or case.metadata.study_description
        )

    def _matches_terms(self, case: Case, group: _CaseGroup, search_terms: list[str]) -> bool:
        metadata = case.metadata
        if self._redactor.is_enabled:
            text = f"patient {group.number} case {case.order}"
        elif case.source_format is SourceFormat.DICOM:
            patient = self._case_names.get_patient_metadata(case)
            study_text = f"{metadata.study_date} {metadata.study_description} {metadata.description}"
            text = f"{patient.patient_name} {patient.patient_id} {study_text} {case.name}"
        else:
            text = f"{case.directory.name} {case.name}"
        text = f"{text} {metadata.modality}".casefold()
        return all(term in text for term in search_terms)

    def _create_row(self, entry: _Entry) -> BrowserRow:
        level, group, case = entry
        if level is _Level.PATIENT:
            return create_patient_row(
                case, self._case_names.get_patient_metadata(case), self._redactor, group.number
            )
        if level is _Level.STUDY:
            return create_study_row(case, self._redactor)
        series_count = len(group.cases_by_study[case.metadata.study_uid])
        return create_series_row(case, self._redactor, show_series_number=series_count > 1)
