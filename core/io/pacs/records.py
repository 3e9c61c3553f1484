"""Query results and storage outcomes, which are the same for both protocols."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from wormtrail.core.io.dicom.header_text import format_date, format_person_name
from wormtrail.core.io.pacs.errors import PacsRequestError
from wormtrail.core.messages import Message

type Attributes = Mapping[str, str]
"""Attribute values by DICOM keyword. A backslash separates multiple values."""

STUDY_KEYWORDS = (
    *("StudyInstanceUID", "PatientName", "PatientID", "PatientBirthDate", "AccessionNumber", "StudyDate"),
    *("StudyDescription", "ModalitiesInStudy", "NumberOfStudyRelatedInstances"),
)
SERIES_KEYWORDS = (
    *("SeriesInstanceUID", "SeriesNumber", "Modality", "SeriesDescription"),
    "NumberOfSeriesRelatedInstances",
)
_UID_PATTERN = re.compile(r"(?=.{1,64}$)[0-9]+(\.[0-9]+)*")


class QueryLevel(StrEnum):
    """The values of QueryRetrieveLevel."""

    STUDY = "STUDY"
    SERIES = "SERIES"
    IMAGE = "IMAGE"


@dataclass(frozen=True)
class Matches[Item]:
    items: list[Item]
    is_truncated: bool = False
    """Whether the server has more matches than `items`."""


@dataclass(frozen=True)
class StudyRecord:
    """A study on a server. All strings are untrusted, and must be displayed as plain text."""

    study_uid: str
    patient_name: str = ""
    patient_id: str = ""
    birth_date: str = ""
    accession: str = ""
    study_date: str = ""
    """YYYY-MM-DD, like `birth_date`."""
    description: str = ""
    modalities: tuple[str, ...] = ()
    instance_count: int | None = None

    @classmethod
    def from_attributes(cls, attributes: Attributes) -> Self:
        """Convert `attributes`, which has all of `STUDY_KEYWORDS`."""
        return cls(
            attributes["StudyInstanceUID"],
            format_person_name(attributes["PatientName"]),
            attributes["PatientID"],
            format_date(attributes["PatientBirthDate"]),
            attributes["AccessionNumber"],
            format_date(attributes["StudyDate"]),
            attributes["StudyDescription"],
            tuple(re.findall(r"[^\\, ]+", attributes["ModalitiesInStudy"])),
            _parse_integer(attributes["NumberOfStudyRelatedInstances"]) or None,
        )


@dataclass(frozen=True)
class SeriesRecord:
    """A series on a server. All strings are untrusted, and must be displayed as plain text."""

    study_uid: str
    series_uid: str
    series_number: int | None = None
    modality: str = ""
    description: str = ""
    instance_count: int | None = None

    @classmethod
    def from_attributes(cls, study_uid: str, attributes: Attributes) -> Self:
        """Convert `attributes`, which has all of `SERIES_KEYWORDS`."""
        return cls(
            study_uid,
            attributes["SeriesInstanceUID"],
            _parse_integer(attributes["SeriesNumber"]),
            attributes["Modality"],
            attributes["SeriesDescription"],
            _parse_integer(attributes["NumberOfSeriesRelatedInstances"]) or None,
        )

    @property
    def label(self) -> str:
        return "A series without a number" if self.series_number is None else f"Series {self.series_number}"

    def to_keys(self) -> dict[str, str]:
        """Return the unique keys of the series. Raise `PacsRequestError` if one is not a UID."""
        return {
            "StudyInstanceUID": require_uid("StudyInstanceUID", self.study_uid),
            "SeriesInstanceUID": require_uid("SeriesInstanceUID", self.series_uid),
        }


class StoreStatus(StrEnum):
    STORED = "Stored"
    STORED_WITH_WARNING = "Stored with a warning"
    ALREADY_STORED = "Already on the server"
    FAILED = "Failed"


@dataclass(frozen=True)
class StoreOutcome:
    status: StoreStatus
    reason: Message = field(default_factory=Message)

    @property
    def message(self) -> Message:
        return Message(t"{self.status}: {self.reason}" if self.reason else t"{self.status}.")


def require_uid(keyword: str, value: str) -> str:
    """Return `value`, which is then safe in a URL and as a unique key. Raise unless it is a UID."""
    if not _UID_PATTERN.fullmatch(value):
        raise PacsRequestError(t'{keyword}="{value[:80]:detail}" is not a valid UID.')
    return value


def _parse_integer(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[+-]?[0-9]{1,12}", text) else None
