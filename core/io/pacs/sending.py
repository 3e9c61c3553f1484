"""Sending result objects, with one outcome for each and no duplicates on a retry."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import DicomElements, is_pixel_data_truncated, read_header
from wormtrail.core.io.dicom.header_text import format_person_name
from wormtrail.core.io.pacs.client import PacsClient
from wormtrail.core.io.pacs.errors import PacsConnectionError
from wormtrail.core.io.pacs.records import SeriesRecord, StoreOutcome, StoreStatus, require_uid
from wormtrail.core.messages import Message
from wormtrail.core.progress import ProgressCallback, iter_with_progress

RESULT_TITLES = {"SEG": "SEG", "RTSTRUCT": "RTSTRUCT", "SR": "Structured report", "DOC": "PDF report"}
"""The titles of the objects that can be sent, by Modality, in sending order."""


class ResultFormat(StrEnum):
    """The values are the names that the command line accepts."""

    SEG = "seg"
    RTSTRUCT = "rtstruct"
    SR = "sr"
    PDF = "pdf"


DEFAULT_RESULT_FORMATS = (ResultFormat.SEG, ResultFormat.SR, ResultFormat.PDF)


@dataclass(frozen=True)
class ResultObject:
    """A SEG, RTSTRUCT, structured report or encapsulated PDF, ready to be sent."""

    content: bytes = field(repr=False)
    series: SeriesRecord
    instance_uid: str
    patient_name: str
    patient_id: str
    evidence_uids: frozenset[str]
    """The SOP Instance UIDs to which a structured report refers."""

    @classmethod
    def from_content(cls, content: bytes) -> Self:
        """Parse the DICOM file `content`. Raise `WormtrailError` unless it is a result with valid UIDs."""
        header = read_header(stream := io.BytesIO(content), len(content))
        if is_pixel_data_truncated(header, stream):
            raise WormtrailError("The file is truncated: it ends within PixelData.")
        elements = header.elements
        if (modality := elements.get_string(tags.MODALITY)) not in RESULT_TITLES:
            raise WormtrailError(t'Modality="{modality:detail}" is not SEG, RTSTRUCT, SR or DOC.')
        series = SeriesRecord(
            elements.get_string(tags.STUDY_UID),
            elements.get_string(tags.SERIES_UID),
            modality=modality,
            description=elements.decode_text(tags.SERIES_DESCRIPTION),
        )
        series.to_keys()
        require_uid("SOPClassUID", elements.get_string(tags.SOP_CLASS_UID))
        return cls(
            content,
            series,
            require_uid("SOPInstanceUID", elements.get_string(tags.SOP_INSTANCE_UID)),
            format_person_name(elements.decode_text(tags.PATIENT_NAME)),
            elements.decode_text(tags.PATIENT_ID),
            frozenset(_iter_evidence_uids(elements)),
        )

    @property
    def title(self) -> str:
        return RESULT_TITLES[self.series.modality]

    @property
    def is_reviewed(self) -> bool:
        return not self.series.description.startswith(UNREVIEWED_MARKER.upper())


def iter_store_outcomes(
    client: PacsClient, objects: Sequence[ResultObject], progress: ProgressCallback
) -> Iterator[tuple[ResultObject, StoreOutcome]]:
    """Send each of `objects` that the server lacks, in `RESULT_TITLES` order, and yield its outcome."""
    connection_error: PacsConnectionError | None = None
    failed_uids: set[str] = set()
    ordered_objects = sorted(objects, key=lambda result: list(RESULT_TITLES).index(result.series.modality))
    for result in iter_with_progress(ordered_objects, progress, "Sending"):
        if connection_error:
            outcome = StoreOutcome(StoreStatus.FAILED, connection_error.message)
        elif result.evidence_uids & failed_uids:
            outcome = StoreOutcome(StoreStatus.FAILED, Message("The SEG to which it refers was not stored."))
        else:
            try:
                outcome = _store_unless_present(client, result)
            except PacsConnectionError as error:
                connection_error, outcome = error, StoreOutcome(StoreStatus.FAILED, error.message)
        if outcome.status is StoreStatus.FAILED:
            failed_uids.add(result.instance_uid)
        yield result, outcome


def _store_unless_present(client: PacsClient, result: ResultObject) -> StoreOutcome:
    """Query before storing, because some servers keep a second copy of an instance with the same UID."""
    try:
        is_present = result.instance_uid in client.list_instances(result.series)
    except PacsConnectionError:  # A server that permits only storage may deny or abort the query.
        is_present = False
    return StoreOutcome(StoreStatus.ALREADY_STORED) if is_present else client.store_instance(result.content)


def _iter_evidence_uids(elements: DicomElements) -> Iterator[str]:
    for study in elements.get_sequence_items(tags.CURRENT_EVIDENCE):
        for series in study.get_sequence_items(tags.REFERENCED_SERIES):
            for instance in series.get_sequence_items(tags.REFERENCED_SOPS):
                yield instance.get_string(tags.REFERENCED_SOP_INSTANCE_UID)
