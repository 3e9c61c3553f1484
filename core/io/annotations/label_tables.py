"""The names and colors of labels, from Slicer's NRRD fields and from NIfTI header extensions."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.annotations.conversion import UNREVIEWED_MARKER, format_hex_color

_SEGMENT_FIELD_PATTERN = re.compile(r"Segment(\d+)_(\w+)")
_FLAGGED_REASON = "The segment is flagged in the file."


@dataclass(frozen=True)
class LabelInfo:
    name: str
    color: str = ""
    reviewed: bool = True
    review_reason: str = ""


def parse_slicer_segments(header: Mapping[str, Any]) -> dict[tuple[int, int], LabelInfo]:
    """Return the segments of a .seg.nrrd `header` by (layer, label value). Empty for another NRRD file."""
    fields_by_number: dict[int, dict[str, str]] = {}
    for key, value in header.items():
        if match := _SEGMENT_FIELD_PATTERN.fullmatch(key):
            fields_by_number.setdefault(int(match[1]), {})[match[2]] = str(value)
    segments = {}
    for number, fields in sorted(fields_by_number.items()):
        # Before Slicer 4.11, each segment had a separate binary layer.
        layer, label = int(fields.get("Layer", number)), int(fields.get("LabelValue", 1))
        if (layer, label) in segments:
            raise WormtrailError(t"Two segments have Layer={layer} and LabelValue={label}.")
        tags = dict(tag.partition(":")[::2] for tag in fields.get("Tags", "").split("|"))
        status = tags.get("Segmentation.Status")
        segments[layer, label] = LabelInfo(
            fields.get("Name", "").replace("\\\\", "\\").strip() or f"segment {number + 1}",
            _parse_unit_color(fields.get("Color", "").split()),
            # Slicer sets "inprogress" on every edit, so that status alone does not indicate a review.
            reviewed=status == "completed" or UNREVIEWED_MARKER not in tags,
            review_reason=_FLAGGED_REASON if status == "flagged" else "",
        )
    return segments


def parse_label_extensions(extensions: Iterable[bytes]) -> dict[int, LabelInfo]:
    """Return the labels of the first of `extensions` that is a Caret XML or a JSON label table.

    Writers disagree on the extension code, so the format is detected from the content.
    """
    for content in extensions:
        with suppress(ElementTree.ParseError, LookupError, RecursionError, ValueError):
            text = content.strip(b"\0 \r\n\t")
            if labels := _parse_caret_table(text) if text.startswith(b"<") else _parse_json_table(text):
                return {value: info for value, info in labels.items() if value and info.name}
    return {}


def _parse_caret_table(content: bytes) -> dict[int, LabelInfo]:
    return {
        int(label.get("Key") or label.attrib["Index"]): LabelInfo(
            (label.text or "").strip(),
            _parse_unit_color([label.get(channel, "") for channel in ("Red", "Green", "Blue")]),
        )
        for label in ElementTree.fromstring(content).iterfind(".//LabelTable/Label")
    }


def _parse_json_table(content: bytes) -> dict[int, LabelInfo]:
    """Parse {"1": "liver"}, alone or under "labels", or nnU-Net's {"labels": {"liver": 1}}."""
    match json.loads(content):
        case {"labels": dict(table)} if all(isinstance(value, int) for value in table.values()):
            return {value: LabelInfo(name) for name, value in table.items()}
        case {"labels": dict(table)} | dict(table):
            return {int(key): LabelInfo(name) for key, name in table.items() if isinstance(name, str)}
    return {}


def _parse_unit_color(channels: list[str]) -> str:
    """Return "#rrggbb" for three `channels` from 0 to 1, or "" if they are invalid."""
    try:
        return format_hex_color([round(255 * float(channel)) for channel in channels])
    except ValueError, OverflowError:
        return ""
