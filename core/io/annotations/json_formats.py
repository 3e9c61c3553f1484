"""Detection of the format of a JSON annotation file."""

from enum import Enum, auto

import msgspec

from wormtrail.core.io.annotations.json_schema import FORMAT_NAME


class JsonFormat(Enum):
    WORMTRAIL = auto()
    LABELME = auto()
    COCO = auto()


def detect_json_format(text: str) -> JsonFormat | None:
    """Return the format of `text` by its top-level keys, or None for another program's sidecar file.

    A damaged file is recognized by the keys in its text, so that its reader can report the error.
    """
    try:
        keys = set(msgspec.json.decode(text, type=dict[str, msgspec.Raw]))
    except msgspec.ValidationError:  # It is not an object.
        return None
    except msgspec.DecodeError:
        keys = {key for key in ("shapes", "images", "annotations") if f'"{key}"' in text}
    if FORMAT_NAME in text[:200] or {"format", "rows", "columns", "structures"} <= keys:
        return JsonFormat.WORMTRAIL
    if "shapes" in keys:
        return JsonFormat.LABELME
    return JsonFormat.COCO if {"images", "annotations"} <= keys else None
