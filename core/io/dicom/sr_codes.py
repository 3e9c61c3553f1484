"""The coded concepts and units of the measurements in a structured report."""

import re

from pydicom.sr.coding import Code

from wormtrail.core.io.dicom.derived_objects import sanitize_label
from wormtrail.core.io.identifiers import compute_stable_id

PRIVATE_SCHEME = "99WORMTRAIL"
"""The coding scheme of quantities that have no standard code."""
_HOUNSFIELD_UNIT = "HU"
_MAX_CODE_VALUE_LENGTH = 16
_CONCEPTS = {
    "volume": Code("118565006", "SCT", "Volume"),
    "area": Code("42798000", "SCT", "Area"),
    "perimeter": Code("131191004", "SCT", "Perimeter"),
    "long_diameter": Code("103339001", "SCT", "Long axis"),
    "short_diameter": Code("103340004", "SCT", "Short axis"),
    "ellipse_major": Code("131187009", "SCT", "Major Axis"),
    "ellipse_minor": Code("131188004", "SCT", "Minor Axis"),
    "ellipse_circumference": Code("74551000", "SCT", "Circumference"),
    "longest_3d_diameter": Code("L0JK", "IBSI", "Maximum 3D Diameter of a Mesh"),
    "surface_area": Code("C0JK", "IBSI", "Surface Area of Mesh"),
    "stroke_volume": Code("90096001", "SCT", "Stroke Volume"),
    "ejection_fraction": Code("70822001", "SCT", "Cardiac ejection fraction"),
    "cardiac_output": Code("82799009", "SCT", "Cardiac Output"),
    "cardiac_index": Code("54993008", "SCT", "Cardiac Index"),
    "heart_rate": Code("8867-4", "LN", "Heart rate"),
    "body_surface_area": Code("8277-6", "LN", "Body Surface Area"),
    "mass": Code("122447", "DCM", "Wall Mass"),
}
_LEFT_VENTRICLE_CONCEPTS = {
    "end_diastolic_volume": Code("8821-1", "LN", "Left Ventricular ED Volume"),
    "end_systolic_volume": Code("8823-7", "LN", "Left Ventricular ES Volume"),
}
_RIGHT_VENTRICLE_CONCEPTS = {
    "end_diastolic_volume": Code("8822-9", "LN", "Right Ventricular ED Volume"),
    "end_systolic_volume": Code("8824-5", "LN", "Right Ventricular ES Volume"),
}
_ATTENUATION = Code("112031", "DCM", "Attenuation Coefficient")
_INTENSITY_CONCEPTS = {
    "intensity": Code("intensity", PRIVATE_SCHEME, "Intensity"),
    "suv": Code("126401", "DCM", "SUVbw"),
}
_DERIVATIONS = {
    "mean": Code("373098007", "SCT", "Mean"),
    "sd": Code("386136009", "SCT", "Standard Deviation"),
    "min": Code("255605001", "SCT", "Minimum"),
    "max": Code("56851009", "SCT", "Maximum"),
}
_SUV_UNIT = Code("{SUVbw}g/ml", "UCUM", "Standardized Uptake Value body weight")
_SPECIAL_UNITS = {
    "": Code("1", "UCUM", "no units"),
    _HOUNSFIELD_UNIT: Code("[hnsf'U]", "UCUM", "Hounsfield unit"),
    "px": Code("{pixels}", "UCUM", "pixels"),
    "px²": Code("{pixels2}", "UCUM", "square pixels"),
    "bpm": Code("{H.B.}/min", "UCUM", "BPM"),
}
_UCUM_UNIT_PATTERN = re.compile(r"%|(mm?|m?l|g|Bq|ms)2?(/(m2|ml|min|s))*")


def find_concept(key: str, title: str, unit: str, structure_name: str) -> tuple[Code, Code | None]:
    """Return the concept name of the quantity `key`, and its derivation if it is a statistic."""
    prefix, _, statistic = key.partition("_")
    if prefix in _INTENSITY_CONCEPTS and statistic in _DERIVATIONS:
        concept = _ATTENUATION if unit == _HOUNSFIELD_UNIT else _INTENSITY_CONCEPTS[prefix]
        return concept, _DERIVATIONS[statistic]
    concepts = _CONCEPTS | _select_ventricle_concepts(structure_name)
    # Some readers do not support LongCodeValue.
    private_value = key if len(key) <= _MAX_CODE_VALUE_LENGTH else compute_stable_id(key)
    return concepts.get(key) or Code(private_value, PRIVATE_SCHEME, sanitize_label(title)), None


def find_unit(key: str, unit: str) -> Code:
    """Return the UCUM code for the `unit` of the quantity `key`. An unknown unit becomes an annotation."""
    if key.startswith("suv_"):
        return _SUV_UNIT
    if unit in _SPECIAL_UNITS:
        return _SPECIAL_UNITS[unit]
    value = unit.replace("²", "2")
    if not _UCUM_UNIT_PATTERN.fullmatch(value):
        annotation = re.sub(r"[^\w/%.-]", "_", value, flags=re.ASCII)[: _MAX_CODE_VALUE_LENGTH - 2]
        value = f"{{{annotation}}}"
    return Code(value, "UCUM", value)


def _select_ventricle_concepts(structure_name: str) -> dict[str, Code]:
    """Return the codes of the ventricle that `structure_name` names, or none if it names no side."""
    words = set(re.findall(r"[^\W_]+", structure_name.casefold()))
    if words & {"rv", "right"}:
        return _RIGHT_VENTRICLE_CONCEPTS
    return _LEFT_VENTRICLE_CONCEPTS if words & {"lv", "left"} else {}
