"""The records of a batch: result rows, journal entries and the summary of a run."""

from dataclasses import dataclass

FAILED_STATUS = "failed"
RESULTS_FILE_NAME = "results.csv"


@dataclass(frozen=True, slots=True)
class BatchResultRow:
    """A row of the results table: one structure on one image, or a case-level failure."""

    case: str
    structure: str = ""
    slice: int | None = None
    phase: int | None = None
    status: str = FAILED_STATUS
    confidence: float = 0.0
    milliseconds: float | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True)
class JournalEntry:
    case_name: str
    """Empty for the results table."""
    resume_key: str
    file_hashes: dict[str, str]
    rows: tuple[BatchResultRow, ...] = ()


@dataclass(frozen=True)
class BatchSummary:
    rows: tuple[BatchResultRow, ...]
    reused_case_count: int
    """The number of cases that an earlier run completed."""
