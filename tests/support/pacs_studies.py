"""Studies, results and a keyring for the PACS tests."""

from pathlib import Path
from typing import ClassVar

from keyring.backend import KeyringBackend
from pydicom import dcmread
from pydicom.uid import generate_uid
from synthetic_files import make_multi_component_mask, make_outlined, write_stack

from wormtrail.core.io.annotations.export import ExportFormat, encode_outlines
from wormtrail.core.io.pacs.sending import ResultObject
from wormtrail.core.io.scan import open_series
from wormtrail.core.progress import ignore_progress
from wormtrail.core.workflows.pacs import RetrievalRequest, iter_retrievals
from wormtrail.core.workflows.structured_report import measure_for_report


class MemoryKeyring(KeyringBackend):
    """Select it with `use_memory_keyring`."""

    priority = 1
    secrets: ClassVar[dict] = {}

    def get_password(self, service, username):
        return self.secrets.get((service, username))

    def set_password(self, service, username, password):
        self.secrets[service, username] = password

    def delete_password(self, service, username):
        del self.secrets[service, username]


def use_memory_keyring(monkeypatch):
    """Replace the keyring with an empty one, and return its dictionary of secrets."""
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "pacs_studies.MemoryKeyring")
    monkeypatch.setattr(MemoryKeyring, "secrets", {})
    return MemoryKeyring.secrets


def write_study(directory, slice_counts=(3,), **elements):
    """Write a study with new UIDs, whose series N is in `directory`/N. Return its StudyInstanceUID."""
    study_uid = generate_uid()
    for number, slice_count in enumerate(slice_counts, 1):
        series_elements = {
            "StudyInstanceUID": study_uid,
            "SeriesInstanceUID": generate_uid(),
            "SeriesNumber": number,
        }
        write_stack(directory / str(number), slice_count, **series_elements | elements)
    return study_uid


def read_datasets(directory):
    """Return the data sets of the .dcm files under `directory`, by SOPInstanceUID."""
    return {
        dataset.SOPInstanceUID: dataset for dataset in map(dcmread, sorted(Path(directory).rglob("*.dcm")))
    }


def retrieve_study(login, study_uid, store, progress=ignore_progress, **options):
    """Retrieve a whole study, and return the texts of its errors."""
    groups = iter_retrievals([RetrievalRequest(login, study_uid)], store, progress, **options)
    return [str(error) for group in groups for error in group.errors]


def build_result_objects(series_directory):
    """Return a SEG, an RTSTRUCT and a structured report on the series in `series_directory`."""
    series = open_series(series_directory)
    structures = [make_outlined("Liver", {(1, 0): make_multi_component_mask()})]
    files = encode_outlines(series, structures, ExportFormat.SR, "a", measure=measure_for_report)
    files |= encode_outlines(series, structures, ExportFormat.RTSTRUCT, "a")
    return [ResultObject.from_content(content) for content in files.values()]
