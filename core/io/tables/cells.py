"""Parsing of the numbers and column names that users enter in tables and lists."""

import math
import re
import unicodedata
from collections.abc import Iterable

_NUMBER_PATTERN = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def parse_number(text: str) -> float | None:
    """Parse `text` with a decimal point or comma. Return None unless it is a finite number."""
    text = text.replace("\N{MINUS SIGN}", "-")
    # NFKC would turn a superscript, such as a footnote mark, into a digit.
    if any(character.isdigit() and not character.isdecimal() for character in text):
        return None
    text = unicodedata.normalize("NFKC", text)
    value = float(text.replace(",", ".")) if _NUMBER_PATTERN.fullmatch(text) else math.inf
    return value if math.isfinite(value) else None


def could_group_thousands(text: str, mark: str) -> bool:
    """Return whether `mark` could be a thousands separator in the pixel coordinate `text`, as in "1,024"."""
    return len(text) == 5 and text[1] == mark and text[0] != "0" and text.replace(mark, "", 1).isdecimal()


def has_unambiguous_decimal_mark(cells: Iterable[str], mark: str) -> bool:
    """Return whether one of `cells` is a number in which `mark` can only be the decimal mark."""
    return any(
        mark in cell and parse_number(cell) is not None and not could_group_thousands(cell, mark)
        for cell in cells
    )


def normalize_column_name(cell: str) -> str:
    """Normalize a header `cell`: "Spacing (mm)" becomes spacing_mm, and "X (px)" becomes x."""
    tokens = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).casefold())
    return re.sub(r"_(px|pixels?)$", "", "_".join(tokens))
