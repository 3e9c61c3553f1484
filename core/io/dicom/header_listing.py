"""All elements of a DICOM header as text, each with a redacted form."""

from collections.abc import Iterator
from typing import NamedTuple

from pydicom import DataElement, Dataset
from pydicom.uid import UID

from wormtrail.core.io.dicom.datasets import read_dataset
from wormtrail.core.io.files import translate_read_errors
from wormtrail.core.model.series import ImageReference

_MAX_VALUE_LENGTH = 300
_PATIENT_GROUP = 0x0010
# An allowlist: text, dates, UIDs and private elements can all identify a patient.
_ANONYMOUS_VRS = {"AT", "CS", "DS", "FD", "FL", "IS", "SL", "SS", "SV", "UL", "US", "UV"}


class HeaderEntry(NamedTuple):
    depth: int
    """The nesting level. An item is one level below its sequence, and its elements are two."""
    tag: str
    name: str
    value: str
    is_identifying: bool
    """Whether `value` could identify the patient."""


def list_header_entries(file: ImageReference) -> list[HeaderEntry]:
    """Return the elements before the pixel data, in file order. Raise `WormtrailError` if unreadable."""
    with translate_read_errors():
        dataset = read_dataset(file, include_pixels=False)
        return [*_iter_entries(dataset.file_meta, 0, False), *_iter_entries(dataset, 0, False)]


def _iter_entries(dataset: Dataset, depth: int, is_parent_identifying: bool) -> Iterator[HeaderEntry]:
    for tag in sorted(dataset.keys()):
        tag_text = f"({tag.group:04X},{tag.element:04X})"
        try:
            element = dataset[tag]
        except Exception:  # pydicom raises arbitrary types for a malformed value.
            yield HeaderEntry(depth, tag_text, "Unreadable element", "", False)
            continue
        is_restricted = is_parent_identifying or tag.is_private or tag.group == _PATIENT_GROUP
        if element.VR != "SQ":
            yield HeaderEntry(depth, tag_text, element.name, *_format_value(element, is_restricted))
            continue
        yield HeaderEntry(depth, tag_text, element.name, "", False)
        for number, item in enumerate(element.value, 1):
            yield HeaderEntry(depth + 1, "", f"Item {number}", "", False)
            yield from _iter_entries(item, depth + 2, is_restricted)


def _format_value(element: DataElement, is_restricted: bool) -> tuple[str, bool]:
    """Return the value on one line, and whether it could identify the patient."""
    value = element.value
    if element.is_empty:
        return "", False
    if isinstance(value, bytes):
        return f"{len(value):,} bytes", False
    if isinstance(value, UID) and value.name != value:
        return f"{value} ({value.name})", False
    text = " ".join("\\".join(map(str, value if element.VM > 1 else [value])).split())
    is_anonymous = element.VR in _ANONYMOUS_VRS and not is_restricted
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}…", not is_anonymous
