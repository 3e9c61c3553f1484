"""Recognition of a table's header row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.tables.cells import normalize_column_name

MAX_TITLE_ROWS = 1000
"""The number of non-empty rows that are searched for the header."""

# Other names that have the same meaning and the same unit.
_SYNONYM_PATTERNS = {
    "patient": re.compile(r"(patient|subject)(_?id)?"),
    "spacing_mm": re.compile(r"(pixel_?)?spacing(_in)?_?mm(_per)?|pixel_?size_mm|mm_per"),
    "structure": re.compile(r"structure_?name"),
}
# Names that may have the same meaning, but do not state the unit or the index base.
_AMBIGUOUS_NAME_PATTERNS = {
    "patient": re.compile(r"(patient|subject)_?(name|number|no|nr|code)|participant(_?id)?|pid|mrn"),
    "spacing_mm": re.compile(r".*(spacing|pixel_?size|resolution|pixdim|calibration).*|mm|scale"),
    "slice": re.compile(r"z|slice_?(index|idx|number|num|no|nr|id)"),
    "phase": re.compile(r"t|frame|(phase|frame)_?(index|idx|number|num|no|nr|id)"),
    "structure": re.compile(r"organ|roi|label"),
}
_MIN_MISSPELLING_SIMILARITY = 0.8


@dataclass(frozen=True)
class TableColumns:
    """The normalized names of the columns that a command reads."""

    required: Sequence[str]
    optional: Sequence[str] = ()

    def parse_header(self, cells: Sequence[str]) -> list[str] | None:
        """Return the column names if `cells` has all required ones, and otherwise None.

        Raise `WormtrailError` if a column is duplicated, or if an unread one may be meant as an optional one.
        """
        names = [normalize_column_name(cell) for cell in cells]
        if len(names) < 2 or not set(self.required) <= set(names):
            return None
        for column in self.optional:
            if column not in names and (pattern := _SYNONYM_PATTERNS.get(column)):
                names = [column if pattern.fullmatch(name) else name for name in names]
        for column in (*self.required, *self.optional):
            if names.count(column) > 1:
                raise WormtrailError(t"The header has two columns named {column}.")
        unread_names = [name for name in names if name not in (*self.required, *self.optional)]
        for column in self.optional:
            if column not in names and (similar_name := _find_similar_name(column, unread_names)):
                raise WormtrailError(
                    t'The header has the column "{similar_name:detail}", but none named {column}. '
                    t"Rename it if it holds {column}. Otherwise add an empty {column} column."
                )
        return names

    def create_missing_header_error(self) -> WormtrailError:
        optional_hint = f" (optional: {', '.join(self.optional)})" if self.optional else ""
        return WormtrailError(t"No header line names the columns {', '.join(self.required)}{optional_hint}.")


def _find_similar_name(column: str, names: Sequence[str]) -> str:
    pattern = _AMBIGUOUS_NAME_PATTERNS.get(column)
    short_names = [name for name in names if len(name) < 100]
    ambiguous_names = [name for name in short_names if pattern and pattern.fullmatch(name)]
    misspellings = get_close_matches(column, short_names, 1, _MIN_MISSPELLING_SIMILARITY)
    return next(iter(ambiguous_names + misspellings), "")
