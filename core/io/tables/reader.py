"""Reading a table from a CSV file or an XLSX workbook, tolerating title rows and varying separators."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io import limits
from wormtrail.core.io.files import read_text, translate_read_errors
from wormtrail.core.io.tables.cells import (
    could_group_thousands,
    has_unambiguous_decimal_mark,
    normalize_column_name,
    parse_number,
)
from wormtrail.core.io.tables.csv_format import unescape_formula
from wormtrail.core.io.tables.header import MAX_TITLE_ROWS, TableColumns
from wormtrail.core.messages import Message, MessageSource
from wormtrail.core.model.series import ImageReference

_SEPARATORS = ",;\t|"
_MISSING_VALUE_MARKERS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


@dataclass(frozen=True)
class TableRow:
    """A data row, with its cells keyed by normalized column name."""

    path: Path
    line_number: int
    cells: dict[str, str]
    thousands_mark: str
    """The character that may group thousands in this table, or "" if it is a decimal mark elsewhere in it."""

    def get_text(self, column: str) -> str:
        return self.cells.get(column, "")

    def get_optional_text(self, column: str) -> str:
        """Return the cell in `column`, or "" if it marks a missing value, such as "NA"."""
        text = self.get_text(column)
        return "" if text.casefold() in _MISSING_VALUE_MARKERS else text

    def get_number(self, column: str, *, reject_ambiguous_separator: bool = True) -> float | None:
        """Parse the cell in `column`, with a decimal point or comma. Return None for a missing value.

        Raise `WormtrailError` if it is not a number, or if `reject_ambiguous_separator` is true and its
        separator could be a thousands separator, as in "1,024".
        """
        text = self.get_text(column).removesuffix("mm" if column.endswith("_mm") else "px").strip()
        if text.casefold() in _MISSING_VALUE_MARKERS:
            return None
        if (value := parse_number(text)) is None:
            raise self.create_error(t'{column} is "{text[:60]:detail}", which is not a number.')
        if reject_ambiguous_separator and could_group_thousands(text, self.thousands_mark):
            raise self.create_error(
                t'{column} is "{text}", which could be {value:g} or {value * 1000:g}. '
                t"Write it without a thousands separator, or with a fourth decimal."
            )
        return value

    def get_index(self, column: str) -> int | None:
        """Parse the cell in `column` as a non-negative integer. Return None for a missing value."""
        value = self.get_number(column)
        if value is not None and (value < 0 or not value.is_integer()):
            raise self.create_error(
                t'{column} is "{self.get_text(column)}", but must be a non-negative integer.'
            )
        return None if value is None else int(value)

    def create_error(self, message: MessageSource) -> WormtrailError:
        """Create an error that prefixes `message` with the path and the line number."""
        return WormtrailError(t"{self.path}, line {self.line_number}: {Message(message)}")


@dataclass(frozen=True)
class _RawTable:
    column_names: list[str]
    rows: list[tuple[int, list[str]]]
    """The line number and the cells of each non-empty row below the header."""
    separator: str = ","


def read_table(
    path: Path, required_columns: Sequence[str], optional_columns: Sequence[str] = ()
) -> list[TableRow]:
    """Read the data rows of the CSV or XLSX file at `path`, detecting its separator or its sheet.

    The header is the first row that has all `required_columns`, in any order and letter case. Blank rows and
    repeated headers are skipped. Raise `WormtrailError` if the table is malformed.
    """
    columns = TableColumns(required_columns, optional_columns)
    with translate_read_errors(t"{path}"):
        if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
            raise WormtrailError(t"A {path.suffix} workbook is not supported. Save it as XLSX or CSV.")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        table = _read_workbook(path, columns) if is_workbook else _read_csv(path, columns)
    column_names = table.column_names
    named_column_count = max(index for index, name in enumerate(column_names, 1) if name)
    thousands_mark = "." if table.separator == ";" else ","
    # Other columns may hold dates or versions, which do not indicate the decimal mark.
    required_indices = [column_names.index(column) for column in required_columns if column != "case"]
    required_cells = (cells[i] for _, cells in table.rows for i in required_indices if i < len(cells))
    if has_unambiguous_decimal_mark(required_cells, thousands_mark):
        thousands_mark = ""
    rows = []
    for line_number, cells in table.rows:
        cell_by_column = dict(zip(column_names, map(unescape_formula, cells), strict=False))
        row = TableRow(path, line_number, cell_by_column, thousands_mark)
        if set(required_columns) <= set(map(normalize_column_name, cells)):
            if columns.parse_header(cells) == column_names:
                continue
            raise row.create_error("a second header has different columns from the first.")
        # An unquoted decimal comma shifts the cells to the right. A workbook has no separator to misread.
        if not is_workbook and any(
            cells[named_column_count if table.separator == "," else len(column_names) :]
        ):
            raise row.create_error(
                t"the row has more cells ({len(cells)}) than the header ({named_column_count}). "
                t'Put quotes around a value that contains "{table.separator}".'
            )
        rows.append(row)
    return rows


def _read_workbook(path: Path, columns: TableColumns) -> _RawTable:
    from wormtrail.core.io.tables.workbook import read_sheets  # Deferred: openpyxl is slow to import.

    tables = {}
    for sheet_name, rows in read_sheets(path).items():
        for index, (_, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            if column_names := columns.parse_header(cells):
                tables[sheet_name] = _RawTable(column_names, rows[index + 1 :])
                break
    if len(tables) > 1:  # A sheet of other data may have a case column too.
        tables = {
            name: table for name, table in tables.items() if set(columns.optional) & set(table.column_names)
        } or tables
    if not tables:
        raise columns.create_missing_header_error()
    if len(tables) > 1:
        raise WormtrailError(
            t"Several sheets have the table's columns: {', '.join(tables):detail}. Keep one."
        )
    return next(iter(tables.values()))


def _read_csv(path: Path, columns: TableColumns) -> _RawTable:
    lines = read_lines(ImageReference(path))
    nonblank_lines = ((index, line) for index, line in enumerate(lines) if not line.isspace())
    for index, line in islice(nonblank_lines, MAX_TITLE_ROWS):
        for separator in _SEPARATORS:
            if separator in line and (column_names := columns.parse_header(_split_line(line, separator))):
                rows = list(_iter_csv_rows(lines, index + 1, separator, len(column_names)))
                return _RawTable(column_names, rows, separator)
    raise columns.create_missing_header_error()


def read_lines(file: ImageReference) -> list[str]:
    """Return the lines of the text `file` with their line breaks, or raise if it has too many."""
    text = read_text(file).rstrip()
    if max(text.count("\n"), text.count("\r")) >= limits.MAX_TEXT_LINES:
        raise WormtrailError(t"The file is over the limit of {limits.MAX_TEXT_LINES:,} lines.")
    return io.StringIO(text, newline=None).readlines()


def _split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _iter_csv_rows(
    lines: list[str], start: int, separator: str, column_count: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each non-empty record from `lines[start]` on."""
    csv_reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    first_index = start
    try:
        for cells in csv_reader:
            stop = start + csv_reader.line_num
            if stop - first_index > 1:
                _check_multiline_record(lines[first_index:stop], separator, column_count)
            if any(stripped_cells := [cell.strip() for cell in cells]):
                yield first_index + 1, stripped_cells
            first_index = stop
    except csv.Error as error:
        raise WormtrailError(
            t"Line {first_index + 1} opens a quote that it does not close, so the rows below it would be "
            t"read as part of one cell."
        ) from error


def _check_multiline_record(lines: list[str], separator: str, column_count: int) -> None:
    """Raise `csv.Error` if the record's quote is unclosed, or is closed by a stray quote in a later row."""
    for cell in next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)):
        _, *continuation_lines = cell.split("\n")
        # The text between two stray quotes has at least one row's separators.
        spans_rows = cell.count(separator) >= column_count - 1
        is_prose = all(line.count(separator) == line.count(f"{separator} ") for line in continuation_lines)
        if spans_rows and not is_prose:
            raise csv.Error
