"""Parsing of DICOM dates and times."""

import re
from datetime import date, datetime, timedelta

_TIME_PATTERN = re.compile(r"([01]\d|2[0-3]):?([0-5]\d)(?::?([0-6]\d(?:\.\d*)?))?")
_DATE_PATTERN = re.compile(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)")
_UTC_OFFSET_PATTERN = re.compile(r"([+-])(\d\d)(\d\d)$")


def parse_time(text: str) -> timedelta | None:
    """Return a TM value as the time since midnight, or None if it is invalid or has no minutes."""
    match = _TIME_PATTERN.fullmatch(text.strip(" \0"))
    return match and timedelta(hours=int(match[1]), minutes=int(match[2]), seconds=float(match[3] or 0))


def parse_date(text: str) -> date | None:
    """Return a DA value, or None if it is invalid."""
    match = _DATE_PATTERN.fullmatch(text)
    try:
        return match and date(*map(int, match.groups()))
    except ValueError:
        return None


def parse_datetime(text: str, local_utc_offset: str = "") -> datetime | None:
    """Return a DT value as local time, or None if it is invalid or has no minutes.

    A UTC offset in `text` is converted to `local_utc_offset`, such as "+0100", or ignored if that is empty.
    """
    day, time = parse_date(text[:8]), parse_time(_UTC_OFFSET_PATTERN.sub("", text[8:]))
    if day is None or time is None or not 1 < day.year < 9999:
        return None
    offset, local_offset = _parse_utc_offset(text), _parse_utc_offset(local_utc_offset)
    if offset is not None and local_offset is not None:
        time += local_offset - offset
    return datetime(day.year, day.month, day.day) + time


def _parse_utc_offset(text: str) -> timedelta | None:
    match = _UTC_OFFSET_PATTERN.search(text)
    return match and timedelta(hours=int(match[1] + match[2]), minutes=int(match[1] + match[3]))
