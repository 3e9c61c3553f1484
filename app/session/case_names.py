"""The case names that the worklist and the results table display."""

from collections import Counter
from functools import partial

from PySide6.QtCore import QObject, Signal

from wormtrail.app.session.document import Document
from wormtrail.app.session.redaction import Redactor
from wormtrail.app.tasks.thread import TaskThread
from wormtrail.app.tasks.worker import Worker
from wormtrail.core.model.series import SeriesMetadata, SourceFormat
from wormtrail.core.project.cases import CaseRepository
from wormtrail.core.project.record_store import ChangeSet
from wormtrail.core.project.records import Case, RecordType


class CaseNames(QObject):
    """Reads the patients' names from the DICOM files in the background, because a project stores none."""

    patients_loaded = Signal()

    def __init__(self, document: Document, redactor: Redactor) -> None:
        super().__init__(document)
        self._document, self._redactor = document, redactor
        self._metadata_by_patient: dict[str, SeriesMetadata] = {}
        self._case_count_by_patient = Counter[str]()
        self._worker = Worker(self)
        document.replaced.connect(self._reset_patients)
        document.changed.connect(self._handle_project_change)
        self._load_patients()

    def get_patient_metadata(self, case: Case) -> SeriesMetadata:
        """Return metadata with the identifiers of the patient of `case`, or `case.metadata` until loaded."""
        return self._metadata_by_patient.get(case.patient, case.metadata)

    def format_name(self, case: Case) -> str:
        """Return a DICOM case's patient, with its series if the patient has several, or else `case.name`."""
        metadata = self.get_patient_metadata(case)
        patient = metadata.patient_name or metadata.patient_id
        if self._redactor.is_enabled or not patient or case.source_format is not SourceFormat.DICOM:
            return self._redactor.format_case_name(case)
        if self._case_count_by_patient[case.patient] > 1:
            series_items = case.metadata.study_date, case.metadata.description or case.name
            patient = " · ".join(filter(None, (patient, *series_items)))
        return " ".join(patient.split())

    def _reset_patients(self) -> None:
        self._metadata_by_patient.clear()
        self._load_patients()

    def _handle_project_change(self, change: ChangeSet) -> None:
        if change.affects_record_types(RecordType.CASE):
            self._load_patients()

    def _load_patients(self) -> None:
        cases = self._document.project.cases
        self._case_count_by_patient = Counter(case.patient for case in cases.list_all())
        if cases:
            read_metadata = partial(_read_patient_metadata, cases, set(self._metadata_by_patient))
            self._worker.start(read_metadata, self._add_patients)
        else:
            self._worker.cancel()

    def _add_patients(self, metadata_by_patient: dict[str, SeriesMetadata]) -> None:
        if metadata_by_patient:
            self._metadata_by_patient |= metadata_by_patient
            self.patients_loaded.emit()


def _read_patient_metadata(
    cases: CaseRepository, loaded_patients: set[str], task: TaskThread
) -> dict[str, SeriesMetadata]:
    """Read one identifying DICOM header for each patient who is not in `loaded_patients`."""
    metadata_by_patient: dict[str, SeriesMetadata] = {}
    for case in cases.list_all():
        task.raise_if_cancelled()
        is_loaded = case.patient in loaded_patients or case.patient in metadata_by_patient
        if case.source_format is SourceFormat.DICOM and not is_loaded:
            metadata = cases.load_identified_series(case.id).metadata
            if metadata.patient_name or metadata.patient_id:
                metadata_by_patient[case.patient] = metadata
    return metadata_by_patient
