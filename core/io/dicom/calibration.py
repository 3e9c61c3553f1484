"""Pixel spacing, orientation, image plane and ultrasound regions from a DICOM header."""

import math
from functools import lru_cache
from typing import TypeIs

from wormtrail.core.geometry.patient import ImagePlane, Vector
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import DicomElements
from wormtrail.core.model.image import BoundingBox, LengthBasis, Spacing, UltrasoundRegion

PROJECTION_MODALITIES = frozenset({"CR", "DX", "MG", "XA", "RF", "IO", "PX", "RG", "RTIMAGE"})

RELATIVE_GEOMETRY_NOTE = (
    "The file states no position in the patient. "
    "Lengths are calibrated, but the anatomical orientation is unknown."
)

# X-ray 3D angiographic, X-ray 3D craniofacial and breast tomosynthesis images.
_RECONSTRUCTED_X_RAY_CLASSES = frozenset(f"1.2.840.10008.5.1.4.1.1.13.1.{number}" for number in (1, 2, 3))
# Bounds on lengths, in mm, that keep geometry computations from overflowing.
MAX_LENGTH_MM = 1e9
_MIN_LENGTH_MM = 1e-9
_REGION_RELATIVE_TOLERANCE = 1e-4
_MAX_MAGNIFICATION = 10
_REGION_FORMAT_2D = 1
_UNIT_CENTIMETERS = 3
_DIRECTION_BY_LETTER: dict[str, Vector] = {
    "L": (1, 0, 0),
    "R": (-1, 0, 0),
    "P": (0, 1, 0),
    "A": (0, -1, 0),
    "H": (0, 0, 1),
    "F": (0, 0, -1),
}


def read_spacing(elements: DicomElements, modality: str) -> Spacing | None:
    """Return the pixel spacing in mm with its basis, or None if it is absent or differs between regions."""
    if regions := read_ultrasound_regions(elements):
        spacings = {region.spacing for region in regions}
        return spacings.pop() if len(spacings) == 1 else None
    pixel_spacing = _read_positive_pair(elements, tags.PIXEL_SPACING)
    detector_spacing = (
        _read_positive_pair(elements, tags.IMAGER_SPACING)
        or _read_positive_pair(elements, tags.SCANNED_SPACING)
        or _read_positive_pair(elements, tags.IMAGE_PLANE_SPACING)
    )
    if not pixel_spacing:
        return detector_spacing and Spacing(*detector_spacing, LengthBasis.DETECTOR)
    is_cross_sectional = not detector_spacing and modality not in PROJECTION_MODALITIES
    if is_cross_sectional or elements.get_string(tags.SOP_CLASS_UID) in _RECONSTRUCTED_X_RAY_CLASSES:
        return Spacing(*pixel_spacing)
    # On a projection image, PixelSpacing is in the patient only if it was corrected for magnification.
    differs_from_detector = detector_spacing and not math.isclose(
        pixel_spacing[0], detector_spacing[0], rel_tol=1e-3
    )
    is_calibrated = differs_from_detector or elements.get_string(tags.CALIBRATION_TYPE)
    return Spacing(*pixel_spacing, LengthBasis.PATIENT if is_calibrated else LengthBasis.DETECTOR)


def read_magnification(elements: DicomElements, spacing: Spacing | None) -> float | None:
    """Return the stated ratio of a length at the detector to that in the patient, or None.

    For an RT image, the length in the patient is that in the plane of the isocenter.
    """
    if spacing is None or spacing.basis is not LengthBasis.DETECTOR:
        return None
    factor = elements.get_number(tags.MAGNIFICATION_FACTOR)
    if not factor and (axis_distance := elements.get_number(tags.SOURCE_AXIS_DISTANCE)):
        factor = (elements.get_number(tags.SOURCE_IMAGE_DISTANCE) or 0) / axis_distance
    return factor if factor and 1 < factor < _MAX_MAGNIFICATION else None


def read_aspect_ratio(elements: DicomElements) -> float:
    """Return pixel height divided by pixel width from PixelAspectRatio, or 1 if it is absent."""
    ratio = _read_positive_pair(elements, tags.ASPECT_RATIO)
    return ratio[0] / ratio[1] if ratio else 1.0


def read_ultrasound_regions(elements: DicomElements) -> tuple[UltrasoundRegion, ...]:
    """Return the 2D tissue regions that are calibrated in centimeters, with their spacing in mm."""
    regions: list[UltrasoundRegion] = []
    for item, box in _read_tissue_regions(elements):
        x, y = (abs(item.unpack_value(tag, "d") or 0) for tag in (tags.REGION_DELTA_X, tags.REGION_DELTA_Y))
        if (
            all(item.unpack_value(tag) == _UNIT_CENTIMETERS for tag in tags.REGION_UNITS)
            and _MIN_LENGTH_MM < min(x, y) <= max(x, y) < MAX_LENGTH_MM
        ):
            spacing = Spacing(10 * y, 10 * x)
            # Scanners round the deltas of some regions to single precision.
            equal_spacings = (region.spacing for region in regions if _is_close(region.spacing, spacing))
            regions.append(UltrasoundRegion(box, next(equal_spacings, spacing)))
    return tuple(regions)


def _is_close(first: Spacing, second: Spacing) -> bool:
    pairs = (first.between_rows, second.between_rows), (first.between_columns, second.between_columns)
    return all(math.isclose(*pair, rel_tol=_REGION_RELATIVE_TOLERANCE) for pair in pairs)


def read_scan_region(elements: DicomElements) -> BoundingBox | None:
    """Return the bounding box of all 2D ultrasound tissue regions, or None if there are none."""
    boxes = [box for _, box in _read_tissue_regions(elements)]
    if not boxes:
        return None
    left, top = min(box.left for box in boxes), min(box.top for box in boxes)
    return BoundingBox(left, top, max(box.right for box in boxes), max(box.bottom for box in boxes))


def _read_tissue_regions(elements: DicomElements) -> list[tuple[DicomElements, BoundingBox]]:
    if tags.ULTRASOUND_REGIONS not in elements.values:
        return []
    rows = elements.unpack_value(tags.ROWS) or 0
    columns = elements.unpack_value(tags.COLUMNS) or 0
    regions = []
    for item in elements.get_sequence_items(tags.ULTRASOUND_REGIONS):
        if item.unpack_value(tags.REGION_FORMAT) != _REGION_FORMAT_2D:
            continue
        left, top, right, bottom = (item.unpack_value(tag, "I") or 0 for tag in tags.REGION_BOUNDS)
        # Scanners often overstate the far edge by one pixel. A larger excess means the image was resized.
        if right > columns or bottom > rows:
            return []
        if left < right and top < bottom:
            regions.append((item, BoundingBox(left, top, min(right, columns - 1), min(bottom, rows - 1))))
    return regions


def read_directions(elements: DicomElements) -> tuple[Vector, Vector] | None:
    """Return the LPS unit vectors of the x and y axes, or None if they are unknown.

    ImageOrientationPatient takes precedence over PatientOrientation.
    """
    if cosines := _normalize_cosines(elements.get_numbers(tags.IMAGE_ORIENTATION)):
        return cosines
    directions = [
        _DIRECTION_BY_LETTER.get(code[:1]) for code in elements.get_strings(tags.PATIENT_ORIENTATION)
    ]
    if (
        len(directions) == 2
        and directions[0]
        and directions[1]
        and not compute_dot_product(directions[0], directions[1])
    ):
        return directions[0], directions[1]
    return None


def read_plane(elements: DicomElements, spacing: Spacing | None) -> ImagePlane | None:
    """Return the image plane in LPS millimeters, or None without a position, orientation or `spacing`."""
    origin = elements.get_numbers(tags.IMAGE_POSITION)
    if not _is_valid_position(origin) or spacing is None:
        return None
    steps = _compute_pixel_steps(
        _parse_orientation(elements.get_bytes(tags.IMAGE_ORIENTATION)),
        spacing.between_rows,
        spacing.between_columns,
    )
    return steps and ImagePlane(origin, *steps)


def read_volume_plane(elements: DicomElements, spacing: Spacing | None) -> ImagePlane | None:
    """Return the image plane in the frame of reference of an ultrasound volume, in mm, or None."""
    origin = elements.unpack_doubles(tags.VOLUME_POSITION)
    if not _is_valid_position(origin) or spacing is None:
        return None
    orientation = elements.unpack_doubles(tags.VOLUME_ORIENTATION)
    steps = _compute_pixel_steps(orientation, spacing.between_rows, spacing.between_columns)
    return steps and ImagePlane(origin, *steps)


def _is_valid_position(position: tuple[float, ...]) -> TypeIs[Vector]:
    return len(position) == 3 and math.hypot(*position) < MAX_LENGTH_MM


def compute_dot_product(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@lru_cache(maxsize=64)
def _parse_orientation(raw_value: bytes) -> tuple[float, ...]:
    return DicomElements({tags.IMAGE_ORIENTATION: raw_value}).get_numbers(tags.IMAGE_ORIENTATION)


@lru_cache(maxsize=64)
def _compute_pixel_steps(
    orientation: tuple[float, ...], row_spacing: float, column_spacing: float
) -> tuple[Vector, Vector] | None:
    cosines = _normalize_cosines(orientation)
    return cosines and (_scale_vector(cosines[0], column_spacing), _scale_vector(cosines[1], row_spacing))


def _normalize_cosines(numbers: tuple[float, ...]) -> tuple[Vector, Vector] | None:
    """Normalize six direction cosines. Return None unless they are nearly orthonormal."""
    if len(numbers) != 6:
        return None
    x, y = numbers[:3], numbers[3:]
    x_length, y_length = math.hypot(*x), math.hypot(*y)
    if max(abs(x_length - 1), abs(y_length - 1), abs(compute_dot_product(x, y))) > 0.05:
        return None
    return _scale_vector(x, 1 / x_length), _scale_vector(y, 1 / y_length)


def _scale_vector(vector: Vector, factor: float) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


def _read_positive_pair(elements: DicomElements, tag: int) -> tuple[float, float] | None:
    """Return the two positive numbers in `tag`, repeating a single one, or None if they are invalid."""
    numbers = elements.get_numbers(tag)
    is_valid = len(numbers) in (1, 2) and min(numbers) > _MIN_LENGTH_MM and max(numbers) < MAX_LENGTH_MM
    return (numbers[0], numbers[-1]) if is_valid else None
