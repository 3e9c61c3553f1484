"""The journal's format. The expected line was written by release 0.1.0."""

from wormtrail.core.batch.records import BatchResultRow, JournalEntry
from wormtrail.core.batch.schema import JOURNAL_SERIALIZER


def test_journal_line_matches_the_release():
    line = (
        b'{"case":"a","key":"k","hashes":{"a.png":"h"},"findings":'
        b'[{"case":"a","structure":"lung","slice":1,"phase":2,'
        b'"status":"needs_review","confidence":0.5,"milliseconds":7.25,"reason":"Weak edges."}]}'
    )
    row = BatchResultRow("a", "lung", 1, 2, "needs_review", 0.5, 7.25, "Weak edges.")
    entry = JournalEntry("a", "k", {"a.png": "h"}, (row,))
    assert JOURNAL_SERIALIZER.decode_json(line, JournalEntry) == entry
    assert JOURNAL_SERIALIZER.encode_json(entry) == line
