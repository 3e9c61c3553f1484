"""Formatting of text that the window and the command line share."""

import re


def format_count(count: int, noun: str) -> str:
    """Return "1 image" or "1,200 images". A `noun` that ends in "s", such as "series", is its own plural."""
    return f"{count:,} {noun}" if count == 1 or noun.endswith("s") else f"{count:,} {noun}s"


def replace_control_characters(text: str) -> str:
    """Replace with spaces the characters that XML and line-based headers cannot hold."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)
