"""Reader for contours stored as text, with one point per line."""

import csv
import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.io import limits
from wormtrail.core.io.annotations.polygons import check_polygon
from wormtrail.core.io.tables.cells import (
    could_group_thousands,
    has_unambiguous_decimal_mark,
    normalize_column_name,
    parse_number,
)
from wormtrail.core.io.tables.reader import read_lines
from wormtrail.core.model.series import ImageReference

_AXIS_PREFIX = r"(?:(?:coord|coordinate|pos|position|point|pixel|px|image)_?)?"
_AXIS_SUFFIX = r"(?:_?(?:coords?|coordinates?|pos|position|index|px|pixels?|values?))?"
_UNIT_SUFFIX = r"(?:_(?:in_)?|(?=[cmμu]m$))(?P<unit>.+)"
_X_PATTERN, _Y_PATTERN = (
    re.compile(rf"{_AXIS_PREFIX}(?:{names}){_AXIS_SUFFIX}(?:{_UNIT_SUFFIX})?")
    for names in ("x|cols?|columns?", "y|rows?")
)
_CONTOUR_COLUMN_PATTERN = re.compile(r"(contour|polygon|shape|ring)(_?(id|index|number|no))?")
_IMAGE_COLUMN_PATTERN = re.compile(r"(z|slice|phase|frame|image|file|case)(_?(id|index|number|no|name|mm))?")
_STRUCTURE_COLUMN_PATTERN = re.compile(r"(structure|label|name|roi|object|class)(_?(id|index|number|no))?")
_MAX_LINE_LENGTH = 10_000


@dataclass(frozen=True)
class _Header:
    names: tuple[str, ...] = ("x", "y")
    x_index: int = 0
    y_index: int = 1


_NO_HEADER = _Header()


@dataclass(frozen=True, slots=True)
class _PointRow:
    line_number: int
    point: tuple[float, float]
    cells: list[str]


def read_contours(file: ImageReference) -> list[Contour]:
    """Return the (n, 2) x and y values of each contour in `file`, in the file's index base.

    A header may name the x and y columns, or the row and the column, among others. Only a contour column
    separates several contours. Raise `WormtrailError` if a line is malformed or the content is ambiguous.
    """
    lines = read_lines(file)
    header, rows = _parse_lines(lines)
    if len(rows) < 3:
        raise WormtrailError(t"The file lists {len(rows)} points, but a contour needs at least 3.")
    if header is _NO_HEADER and rows[0].cells in (["0", "1"], [str(len(rows) - 1), "2"]):
        raise WormtrailError(
            t"Line {rows[0].line_number} may be a point, or a header of column numbers or sizes. "
            t'Begin the file with the header "x,y", followed by points only.'
        )
    _check_thousands(header, rows, "." if ";" in lines[rows[0].line_number - 1] else ",")
    contours = []
    for contour_rows in _group_rows(header, rows):
        _check_single_contour(contour_rows)
        points = np.array([row.point for row in contour_rows])
        contours.append(points[:-1] if np.array_equal(points[0], points[-1]) else points)
        check_polygon(contours[-1])
    return contours


def _parse_lines(lines: list[str]) -> tuple[_Header, list[_PointRow]]:
    header = _NO_HEADER
    rows: list[_PointRow] = []
    previous_line = ""
    first_invalid_line = 0  # A line number; non-point lines are an error only if a point follows them.
    for line_number, line in enumerate(lines, 1):
        if len(line) > _MAX_LINE_LENGTH:
            raise WormtrailError(t"Line {line_number} is over the limit of {_MAX_LINE_LENGTH:,} characters.")
        if line.isspace() or not (cells := _split_cells(line)):
            continue
        if point := _parse_point(cells, header):
            if first_invalid_line:
                raise WormtrailError(t"Line {first_invalid_line} is not a point.")
            if not rows and header is _NO_HEADER:
                _check_title(previous_line, line_number)
            rows.append(_PointRow(line_number, point, cells))
            if len(rows) > limits.MAX_CONTOUR_POINTS:
                raise WormtrailError(t"The file is over the limit of {limits.MAX_CONTOUR_POINTS:,} points.")
        elif not rows and (line_header := _parse_header(line)):
            header = line_header
        elif not line.startswith("#") and _is_malformed_point(cells, len(header.names)):
            raise WormtrailError(
                t'Line {line_number} is not a point: "{line.strip()[:60]:detail}". '
                t"Each line needs one x and one y."
            )
        elif rows or (header is not _NO_HEADER and re.search(r"\d", line)):
            first_invalid_line = first_invalid_line or line_number
        previous_line = line
    return header, rows


def _parse_point(cells: list[str], header: _Header) -> tuple[float, float] | None:
    if len(cells) != len(header.names):
        return None
    x, y = parse_number(cells[header.x_index]), parse_number(cells[header.y_index])
    return None if x is None or y is None else (x, y)


def _split_header(line: str) -> list[str]:
    line = re.sub(r"^\s*[#%]+", "", line).strip(" \n").rstrip(",;|\t")
    if re.search(r"[,;|\t]", line):
        return [normalize_column_name(cell) for cell in re.split(r"[,;|\t]", line)]
    return [normalize_column_name(cell) for cell in re.split(r"\s+(?![\s(\[])", line)]


def _parse_header(line: str) -> _Header | None:
    """Return the header if `line` names both axes. Raise `WormtrailError` if their unit is not pixels."""
    names = _split_header(line)
    if not all(any(map(pattern.fullmatch, names)) for pattern in (_X_PATTERN, _Y_PATTERN)):
        return None
    return _Header(tuple(names), _find_pixel_column(names, _X_PATTERN), _find_pixel_column(names, _Y_PATTERN))


def _find_pixel_column(names: list[str], axis_pattern: re.Pattern[str]) -> int:
    matches = list(filter(None, map(axis_pattern.fullmatch, names)))
    pixel_names = [match[0] for match in matches if not match["unit"]]
    if not pixel_names:
        raise WormtrailError(
            t'The header has the column "{matches[0][0]:detail}", '
            t"but points must be in pixels, in columns named x and y."
        )
    if len(pixel_names) > 1:
        raise WormtrailError(t'The columns "{pixel_names[0]}" and "{pixel_names[1]}" name the same axis.')
    return names.index(pixel_names[0])


def _check_title(line: str, point_line_number: int) -> None:
    """Raise `WormtrailError` if `line`, which precedes the first point, is a header of unknown axes."""
    names = _split_header(line)
    has_separator = bool(re.search(r"\S[,;|\t]\S", line))
    if len(names) == 2 and all(names) and (has_separator or max(map(len, names)) == 1):
        raise WormtrailError(
            t'The header "{line.strip()[:60]:detail}" above line {point_line_number} does not specify which '
            t"column is x. Name the columns x and y, or row and column."
        )


def _check_thousands(header: _Header, rows: list[_PointRow], mark: str) -> None:
    """Raise `WormtrailError` if `mark` could be a thousands separator in all coordinates that contain it."""
    cells = [row.cells[index] for row in rows for index in (header.x_index, header.y_index)]
    ambiguous_cell = next((cell for cell in cells if could_group_thousands(cell, mark)), None)
    if ambiguous_cell and not has_unambiguous_decimal_mark(cells, mark):
        raise WormtrailError(
            t'The "{mark}" in "{ambiguous_cell}" could be a decimal mark or a thousands separator. '
            t"Write it without a thousands separator, or with a fourth decimal."
        )


def _group_rows(header: _Header, rows: list[_PointRow]) -> list[list[_PointRow]]:
    """Group `rows` by the contour column. Raise if another column divides them into images or structures."""
    contour_keys = [""] * len(rows)
    for index, name in enumerate(header.names):
        values = [row.cells[index] for row in rows]
        distinct_count = len(set(values))
        if index in (header.x_index, header.y_index) or distinct_count == 1:
            continue
        is_point_id = distinct_count == len(rows)
        if _CONTOUR_COLUMN_PATTERN.fullmatch(name) and not is_point_id:
            contour_keys = [f"{key}\n{value}" for key, value in zip(contour_keys, values, strict=True)]
            continue
        run_lengths = [len(list(run)) for _, run in groupby(values)]
        if (
            _IMAGE_COLUMN_PATTERN.fullmatch(name)
            or (_STRUCTURE_COLUMN_PATTERN.fullmatch(name) and not is_point_id)
            or min(run_lengths) >= 3
        ):
            raise WormtrailError(
                t'The column "{name:detail}" divides the points into {distinct_count:,} groups. A point list '
                t'holds one structure on one image, and only a column named "contour" separates its contours.'
            )
    rows_by_contour: dict[str, list[_PointRow]] = {}
    for key, row in zip(contour_keys, rows, strict=True):
        rows_by_contour.setdefault(key, []).append(row)
    return list(rows_by_contour.values())


def _check_single_contour(rows: list[_PointRow]) -> None:
    """Raise `WormtrailError` if blank lines divide `rows` into blocks that look like separate contours."""
    starts = np.flatnonzero(np.diff([row.line_number for row in rows], prepend=-1) > 1)
    stops = np.append(starts[1:], len(rows))
    if len(starts) < 2 or (stops - starts).min() < 3:
        return
    points = np.array([row.point for row in rows])
    closing_length = np.hypot(*(points[stops - 1] - points[starts]).T).sum()
    joining_length = np.hypot(*(points[stops - 1] - points[np.roll(starts, -1)]).T).sum()
    if closing_length < joining_length:
        raise WormtrailError(
            t"Line {rows[starts[1]].line_number} seems to begin another contour, after a blank line. "
            t'Number the contours in a column named "contour", or remove the blank lines.'
        )


def _is_malformed_point(cells: list[str], column_count: int) -> bool:
    """Return whether `cells` resemble a point rather than a title, a count or a field like "version: 1"."""
    if len(cells) < 2 or cells[0].endswith(":"):
        return False
    return any(
        parse_number(cell) is not None for cell in (cells if len(cells) <= column_count + 1 else cells[:1])
    )


def _split_cells(line: str) -> list[str]:
    """Split `line` into cells. Commas are decimal marks if another separator is present."""
    line = line.strip().rstrip(",;|")
    cells = re.split(r"\s*[;|]\s*|\s+", line)
    if len(cells) == 1 or re.search(r",\s|\s,", line):
        cells = next(csv.reader([line], skipinitialspace=True), [])
    return [cell.strip('" \t') for cell in cells]
