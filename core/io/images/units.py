"""The length and time units that file headers name in free text."""

from wormtrail.core.io.files import normalize_name

UNKNOWN_UNIT_NOTE = "The unit of the pixel size in the file is not a known length, so lengths are in pixels."

_MM_PER_UNIT = {
    name: factor
    for factor, names in {
        1e6: ("km", "kilometer"),
        1e3: ("m", "meter"),
        100.0: ("dm", "decimeter"),
        10.0: ("cm", "centimeter"),
        1.0: ("mm", "millimeter"),
        1e-3: ("um", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer"),
        1e-6: ("nm", "nanometer"),
        1e-7: ("å", "angstrom", "ångström"),
        1e-9: ("pm", "picometer"),
        25.4: ("in", "inch", "inches", '"'),
        304.8: ("ft", "foot", "feet"),
    }.items()
    for name in names
}
_MS_PER_UNIT = {
    name: factor
    for factor, names in {
        3.6e6: ("h", "hr", "hour"),
        6e4: ("min", "minute"),
        1e3: ("s", "sec", "second"),
        1.0: ("ms", "msec", "millisecond"),
        1e-3: ("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microsecond"),
    }.items()
    for name in names
}


def get_mm_per_unit(unit: str) -> float | None:
    """Return the length of `unit` in millimeters, or None if it is not a known unit of length."""
    name = normalize_name(unit).strip().replace("metre", "meter")
    # Only spelled-out names have a plural: "ms" is not meters.
    return _MM_PER_UNIT.get(name) or (_MM_PER_UNIT.get(name.removesuffix("s")) if len(name) > 3 else None)


def get_ms_per_unit(unit: str) -> float | None:
    """Return the duration of `unit` in milliseconds, or None if it is not a known unit of time."""
    name = normalize_name(unit).strip()
    return _MS_PER_UNIT.get(name) or _MS_PER_UNIT.get(name.removesuffix("s"))
