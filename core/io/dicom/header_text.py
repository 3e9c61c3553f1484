"""Display forms of DICOM names and dates."""

import re
from itertools import takewhile


def format_person_name(text: str) -> str:
    """Convert a PN value to words in stored order, with " / " between its non-empty component groups."""
    name_groups = (" ".join(name.replace("^", " ").split()) for name in text.split("="))
    return " / ".join(filter(None, name_groups))


def format_date(text: str) -> str:
    """Convert a DA value to ISO format. Drop zero fields, which anonymizers write, as in 20120000."""
    match = re.fullmatch(r"(\d{4})\.?(\d\d)\.?(\d\d)", text)
    return "-".join(takewhile(int, match.groups())) if match else ""
