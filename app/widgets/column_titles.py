"""The display titles of the results table's columns."""

import re

_TITLES = {
    "case": "No.",
    "name": "Case",
    "patient_id": "Patient ID",
    "confidence": "Expected overlap",
    "lesion_count": "Separate parts",
    "voxel_count": "Voxels",
}
_UNITS = {
    "l_min_m2": "l/min/m²",
    "l_min": "l/min",
    "ml_m2": "ml/m²",
    "g_m2": "g/m²",
    "bq_ml": "Bq/ml",
    "mm2": "mm²",
    "px2": "px²",
    "m2": "m²",
    "percent": "%",
    "hu": "HU",
    **{unit: unit for unit in ("mm", "px", "ml", "g", "bpm")},
}
"""Display units by column name suffix. A suffix precedes any shorter one that it ends with."""
_ABBREVIATION_PATTERN = re.compile(r"\b(3d|sd|suv)\b", re.IGNORECASE)


def format_column_title(column: str) -> str:
    """Return the title of `column`, such as "Area (mm²)" for "area_mm2"."""
    if column in _TITLES:
        return _TITLES[column]
    suffix = next((suffix for suffix in _UNITS if column.endswith(f"_{suffix}")), "")
    words = column.removesuffix(f"_{suffix}").replace("end_", "end-").replace("_", " ").capitalize()
    title = _ABBREVIATION_PATTERN.sub(lambda match: match[0].upper(), words)
    return f"{title} ({_UNITS[suffix]})" if suffix else title
