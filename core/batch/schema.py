"""The stored names of the batch journal. Every string here is part of the file format."""

from wormtrail.core.batch.records import BatchResultRow, JournalEntry
from wormtrail.core.serialization import Schema, Serializer

JOURNAL_SCHEMAS = (
    Schema(JournalEntry, case_name="case", resume_key="key", file_hashes="hashes", rows="findings"),
    Schema(
        BatchResultRow,
        case="case",
        structure="structure",
        slice="slice",
        phase="phase",
        status="status",
        confidence="confidence",
        milliseconds="milliseconds",
        reason="reason",
    ),
)
JOURNAL_SERIALIZER = Serializer(JOURNAL_SCHEMAS)
