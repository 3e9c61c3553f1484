"""The axes and the calibration that ImageJ stores in the description of a TIFF file."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wormtrail.core.io.images.units import UNKNOWN_UNIT_NOTE, get_mm_per_unit, get_ms_per_unit
from wormtrail.core.model.image import Spacing

_UNCALIBRATED_UNITS = ("", "pixel", "pixels", "px")
_LINEAR_CALIBRATION = 0


@dataclass(frozen=True)
class Hyperstack:
    """The arrangement of a file's pages: channels vary fastest, then slices, then phases."""

    channel_count: int
    slice_count: int
    phase_count: int
    spacing: Spacing | None = None
    slice_spacing_mm: float | None = None
    frame_interval_ms: float | None = None
    rescale: tuple[float, float] | None = None
    """The slope and intercept of the value calibration, with which ImageJ stores signed 16-bit values."""
    notes: tuple[str, ...] = ()


def parse_hyperstack(
    fields: Mapping[str, Any], resolution: tuple[float, float], page_count: int
) -> Hyperstack:
    """Interpret the description's `fields`. `resolution` is the (x, y) number of pixels per unit, or 0."""
    notes = []
    channel_count, slice_count, phase_count = (
        int(_get_positive_number(fields, name) or 1) for name in ("channels", "slices", "frames")
    )
    is_stack = True
    if channel_count * slice_count * phase_count != page_count:
        is_stack = channel_count * slice_count * phase_count == 1
        if not is_stack:
            notes.append(
                f"The ImageJ dimensions do not match the {page_count} pages, which are shown as slices."
            )
        channel_count, slice_count, phase_count = 1, page_count, 1
    elif channel_count == page_count > 1:
        # A stack that a script saved without axis names also declares its pages as channels.
        is_stack = "spacing" in fields and fields.get("mode") != "composite"
        notes.append(f"The {channel_count} channels of the file are shown as slices.")
        channel_count, slice_count = 1, page_count
    x_unit = _get_unit(fields, "unit", "")
    x_mm, y_mm, z_mm = (
        get_mm_per_unit(_get_unit(fields, name, x_unit)) for name in ("unit", "yunit", "zunit")
    )
    spacing = slice_spacing_mm = None
    if x_mm and y_mm and min(resolution) > 0:
        spacing = Spacing(y_mm / resolution[1], x_mm / resolution[0])
    elif x_unit.lower() not in _UNCALIBRATED_UNITS:
        notes.append(UNKNOWN_UNIT_NOTE)
    if spacing and z_mm and is_stack and slice_count > 1:
        depth = _get_positive_number(fields, "spacing") if "spacing" in fields else 1.0
        slice_spacing_mm = depth and z_mm * depth
        if "spacing" not in fields:
            notes.append(f"The file states no slice spacing. As in ImageJ, it is taken to be {z_mm:g} mm.")
    ms_per_unit = get_ms_per_unit(_get_unit(fields, "tunit", "sec")) or 0
    frame_interval_ms = (
        ms_per_unit * (_get_positive_number(fields, "finterval") or 0) if phase_count > 1 else 0
    )
    rescale = _read_rescale(fields)
    if "cf" in fields and rescale is None:
        notes.append("The ImageJ calibration of the pixel values is not linear, so values are as stored.")
    return Hyperstack(
        channel_count,
        slice_count,
        phase_count,
        spacing,
        slice_spacing_mm,
        frame_interval_ms or None,
        rescale,
        tuple(notes),
    )


def _read_rescale(fields: Mapping[str, Any]) -> tuple[float, float] | None:
    slope, intercept = fields.get("c1"), fields.get("c0")
    if (
        fields.get("cf") == _LINEAR_CALIBRATION
        and isinstance(slope, int | float)
        and isinstance(intercept, int | float)
    ):
        return slope, intercept
    return None


def _get_positive_number(fields: Mapping[str, Any], name: str) -> float | None:
    """Return the magnitude of the field `name`, or None unless it is a finite, nonzero number."""
    value = fields.get(name)
    return abs(value) if isinstance(value, int | float) and 0 < abs(value) < math.inf else None


def _get_unit(fields: Mapping[str, Any], name: str, default: str) -> str:
    """Return the field `name`, decoding the Java escapes with which ImageJ writes non-ASCII characters."""
    return re.sub(
        r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), str(fields.get(name, default))
    )
