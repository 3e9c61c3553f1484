"""Study search criteria, and their conversion to DICOM matching keys."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.records import StudyRecord

NO_MATCH_MESSAGE = "No study matches. A name matches by its beginning, and * and ? are ordinary characters."
# Wildcards, and delimiters of values, name groups, QIDO-RS lists and empty values. DICOM cannot escape them.
_OPERATOR_PATTERN = re.compile(r'[*?\\=,"]')
_NAME_SEPARATOR_PATTERN = re.compile(r"[\s,^]+")
_MAX_TEXT_LENGTH = 64


@dataclass(frozen=True)
class StudyQuery:
    """Criteria that a study must all meet. Every character of the text matches only itself.

    The constructor raises `WormtrailError` if a criterion is invalid, or if there is none.
    """

    patient_name: str = ""
    """The beginning of the family name, optionally followed by that of the given name."""
    patient_id: str = ""
    accession: str = ""
    first_date: date | None = None
    last_date: date | None = None
    modality: str = ""

    def __post_init__(self) -> None:
        texts = {"patient name": self.patient_name, "ID": self.patient_id, "accession number": self.accession}
        for title, text in texts.items():
            if len(text) > _MAX_TEXT_LENGTH or re.search(r"[\x00-\x1f\ud800-\udfff]", text.strip()):
                raise WormtrailError(
                    t"The {title} must be one line of at most {_MAX_TEXT_LENGTH} characters."
                )
        if not re.fullmatch(r"[A-Za-z0-9_]{0,16}", self.modality.strip()):
            raise WormtrailError(
                t'The modality "{self.modality:detail}" is not a single code, such as CT or MR.'
            )
        if self.first_date and self.last_date and self.first_date > self.last_date:
            raise WormtrailError(t"The first date, {self.first_date:detail}, is after the last date.")
        if not self.to_keys():
            raise WormtrailError("Specify a patient name, an ID, an accession number, a date or a modality.")

    def to_keys(self) -> dict[str, str]:
        """Return the non-empty matching keys by DICOM keyword.

        Each operator character becomes the single-character wildcard, so results need `is_match`.
        """
        first_date, last_date = (
            day.isoformat().replace("-", "") if day else "" for day in (self.first_date, self.last_date)
        )
        keys = {
            "PatientName": "".join(f"{_mask_operators(word)}*" for word in self._split_name()),
            "PatientID": _mask_operators(self.patient_id),
            "AccessionNumber": _mask_operators(self.accession),
            "StudyDate": first_date if first_date == last_date else f"{first_date}-{last_date}",
            "ModalitiesInStudy": self.modality.strip().upper(),
        }
        return {keyword: value for keyword, value in keys.items() if value}

    def is_match(self, study: StudyRecord) -> bool:
        """Return whether `study`, which a server matched with `to_keys`, meets the literal criteria."""
        identifiers = ((self.patient_id, study.patient_id), (self.accession, study.accession))
        patient_name = _fold_text(study.patient_name)
        modality = self.modality.strip().upper()
        return (
            all(expected.strip().casefold() in ("", actual.casefold()) for expected, actual in identifiers)
            and all(_fold_text(word) in patient_name for word in self._split_name())
            and (not modality or not study.modalities or modality in study.modalities)
        )

    def _split_name(self) -> list[str]:
        return [word for word in _NAME_SEPARATOR_PATTERN.split(self.patient_name) if word]


def describe_truncation(study_count: int) -> str:
    return f"The server has more matches than the {study_count:,} that it listed. Narrow the search."


def parse_date(text: str) -> date | None:
    """Parse a date in year, month, day order. Return None for blank `text`."""
    if not (text := text.strip()):
        return None
    match = re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text)
    try:
        return date(*map(int, match.groups())) if match else date.fromisoformat(text)
    except ValueError:
        raise WormtrailError(t'"{text:detail}" is not a valid date of the form YYYY-MM-DD.') from None


def _fold_text(text: str) -> str:
    """Remove case and accents from `text`, because a server's name matching may ignore both."""
    characters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in characters if not unicodedata.combining(character))


def _mask_operators(text: str) -> str:
    return _OPERATOR_PATTERN.sub("?", text.strip())
