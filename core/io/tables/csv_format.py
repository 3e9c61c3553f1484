"""CSV output that is escaped against formula injection."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

type Columns[Record] = Mapping[str, Callable[[Record], object]]
"""Each column's header, in order, with the function that gets its cell from a record."""


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `encode_csv_rows` puts before a formula character."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_PREFIXES) else cell


def encode_csv[Record](columns: Columns[Record], records: Iterable[Record]) -> bytes:
    """Return a CSV file with one row for each of the `records`."""
    return encode_csv_rows(
        list(columns), ([get_cell(record) for get_cell in columns.values()] for record in records)
    )


def encode_csv_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Encode `header` and `rows` as a CSV file, with None as an empty cell.

    Text that a spreadsheet would evaluate as a formula is escaped with a leading apostrophe.
    """
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell for cell in row]
        for row in (header, *rows)
    )
    content = text.getvalue()
    # Excel needs a byte order mark to detect UTF-8, but other programs may not accept one.
    return content.encode("utf-8" if content.isascii() else "utf-8-sig", errors="replace")
