"""The Real World Value Mapping, from stored values to a physical quantity (PS3.3 C.7.6.16.2.11)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import DicomElements


@dataclass(frozen=True, eq=False)
class ValueRange:
    """The mapping of the stored values from `first_value` to `last_value`, by `table` if it has entries."""

    first_value: float
    last_value: float
    slope: float
    intercept: float
    table: FloatArray


@dataclass(frozen=True)
class RealWorldMapping:
    unit: str
    """A UCUM code, or empty for a dimensionless quantity."""
    ranges: tuple[ValueRange, ...]

    def map_values(self, stored_values: NDArray[Any]) -> Float32Array:
        """Return the quantity for `stored_values`, with NaN where no range applies."""
        values = np.full(stored_values.shape, np.nan, np.float32)
        for item in reversed(self.ranges):
            is_mapped = (stored_values >= item.first_value) & (stored_values <= item.last_value)
            inputs = stored_values[is_mapped].astype(np.float64)
            if len(item.table):
                values[is_mapped] = item.table.take((inputs - item.first_value).astype(np.intp), mode="clip")
            else:
                values[is_mapped] = inputs * item.slope + item.intercept
        return values


def read_real_world_mapping(elements: DicomElements) -> RealWorldMapping | None:
    """Return the mapping to the first quantity in `elements`, or None if there is no valid one."""
    is_signed = elements.unpack_value(tags.PIXEL_REPRESENTATION) == 1
    ranges_by_unit: dict[str, list[ValueRange]] = {}
    for item in elements.get_sequence_items(tags.REAL_WORLD_MAPPING):
        if value_range := _read_value_range(item, "h" if is_signed else "H"):
            codes = item.get_sequence_items(tags.MEASUREMENT_UNITS)
            unit = codes[0].get_string(tags.CODE_VALUE) if codes else ""
            ranges_by_unit.setdefault("" if unit == "1" else unit, []).append(value_range)
    return next((RealWorldMapping(unit, tuple(ranges)) for unit, ranges in ranges_by_unit.items()), None)


def _read_value_range(item: DicomElements, integer_code: str) -> ValueRange | None:
    def read_bound(float_tag: int, integer_tag: int, default: float) -> float:
        bounds = item.unpack_value(float_tag, "d"), item.unpack_value(integer_tag, integer_code), default
        return next(bound for bound in bounds if bound is not None)

    first_value = read_bound(tags.REAL_WORLD_FIRST_FLOAT, tags.REAL_WORLD_FIRST, -math.inf)
    last_value = read_bound(tags.REAL_WORLD_LAST_FLOAT, tags.REAL_WORLD_LAST, math.inf)
    slope = item.unpack_value(tags.REAL_WORLD_SLOPE, "d") or 0.0
    intercept = item.unpack_value(tags.REAL_WORLD_INTERCEPT, "d") or 0.0
    table = np.array(item.unpack_doubles(tags.REAL_WORLD_LUT))
    is_valid = math.isfinite(first_value) if len(table) else slope and math.isfinite(slope + intercept)
    return (
        ValueRange(first_value, last_value, slope, intercept, table)
        if is_valid and first_value <= last_value
        else None
    )
