"""The body-weight standardized uptake value of PET images, after the QIBA vendor-neutral method."""

import math
from datetime import datetime, timedelta

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.dicom import tags
from wormtrail.core.io.dicom.elements import DicomElements
from wormtrail.core.io.dicom.times import parse_date, parse_datetime, parse_time

_ENHANCED_PET_CLASS = "1.2.840.10008.5.1.4.1.1.130"
# Values outside these ranges were entered in another unit, such as grams or megabecquerels.
_WEIGHT_RANGE_KG = 0.005, 700
_DOSE_RANGE_BQ = 1e5, 1e11
_MIN_UPTAKE_SECONDS = -600  # A dynamic scan starts before the injection.
_MAX_UPTAKE_HALF_LIVES = 10
_MAX_OVERNIGHT_UPTAKE = timedelta(hours=8)
# With a longer half-life, the scan can be days after the injection, so a time without a date is ambiguous.
_MAX_SAME_DAY_HALF_LIFE_SECONDS = 6 * 3600
_PLACEHOLDER_DATE = "20000101"


def read_suv_factor(elements: DicomElements, unit: str) -> tuple[float | None, str]:
    """Return the factor from values in `unit` to SUVbw in g/ml, or None and the reason why it is unknown."""
    try:
        return _compute_suv_factor(elements, unit), ""
    except WormtrailError as error:
        return None, f"SUV is unavailable: {error}"


def _compute_suv_factor(elements: DicomElements, unit: str) -> float:
    if unit.endswith("{SUVbw}") or (unit == "g/ml" and elements.get_string(tags.SUV_TYPE) in ("", "BW")):
        return 1.0
    if unit.lower() != "bq/ml":
        raise WormtrailError("the image's Units are neither Bq/ml nor body-weight SUV.")
    corrections = elements.get_strings(tags.CORRECTED_IMAGE)
    if (corrections and "ATTN" not in corrections) or elements.get_string(tags.ATTENUATION_CORRECTED) == "NO":
        raise WormtrailError("the image is not corrected for attenuation.")
    tracer = next(iter(elements.get_sequence_items(tags.RADIOPHARMACEUTICAL)), DicomElements({}))
    weight_kg = _get_positive_number(elements, tags.PATIENT_WEIGHT, "PatientWeight")
    if not _WEIGHT_RANGE_KG[0] <= weight_kg <= _WEIGHT_RANGE_KG[1]:
        raise WormtrailError(
            t"PatientWeight is outside the plausible range of {_WEIGHT_RANGE_KG[0]:g} to "
            t"{_WEIGHT_RANGE_KG[1]:g} kg."
        )
    dose_bq = _get_positive_number(tracer, tags.TOTAL_DOSE, "RadionuclideTotalDose")
    if elements.get_string(tags.SOP_CLASS_UID) == _ENHANCED_PET_CLASS and dose_bq < _DOSE_RANGE_BQ[0]:
        dose_bq *= 1e6  # The enhanced module states the dose in MBq.
    if not _DOSE_RANGE_BQ[0] <= dose_bq <= _DOSE_RANGE_BQ[1]:
        raise WormtrailError(t"RadionuclideTotalDose={dose_bq:g} is not a plausible dose in becquerels.")
    return 1000 * weight_kg / (dose_bq * _compute_remaining_fraction(elements, tracer))


def _compute_remaining_fraction(elements: DicomElements, tracer: DicomElements) -> float:
    """Return the fraction of the dose that is left at the time to which the image is decay-corrected."""
    correction = elements.get_string(tags.DECAY_CORRECTION)
    if correction == "ADMIN":
        return 1.0
    if correction != "START" and elements.get_string(tags.DECAY_CORRECTED) != "YES":
        raise WormtrailError("DecayCorrection is neither START nor ADMIN.")
    half_life_seconds = _get_positive_number(tracer, tags.HALF_LIFE, "RadionuclideHalfLife")
    reference_time = _read_reference_time(elements, half_life_seconds)
    injection_time = parse_datetime(
        tracer.get_string(tags.INJECTION_DATETIME), elements.get_string(tags.UTC_OFFSET)
    )
    if injection_time and f"{reference_time:%Y%m%d}" != _PLACEHOLDER_DATE:
        uptake = reference_time - injection_time
    else:
        time_text = f"{injection_time:%H%M%S}" if injection_time else tracer.get_string(tags.INJECTION_TIME)
        uptake = _compute_uptake_without_date(reference_time, parse_time(time_text), half_life_seconds)
    if not _MIN_UPTAKE_SECONDS <= uptake.total_seconds() <= _MAX_UPTAKE_HALF_LIVES * half_life_seconds:
        raise WormtrailError(
            t"the uptake time since RadiopharmaceuticalStartTime is {uptake.total_seconds():.0f} s, "
            t"which is negative or over {_MAX_UPTAKE_HALF_LIVES} half-lives."
        )
    return 2 ** -max(uptake.total_seconds() / half_life_seconds, -_MAX_UPTAKE_HALF_LIVES)


def _compute_uptake_without_date(
    reference_time: datetime, injection_time: timedelta | None, half_life_seconds: float
) -> timedelta:
    if injection_time is None:
        raise WormtrailError("the header has no RadiopharmaceuticalStartTime.")
    if half_life_seconds > _MAX_SAME_DAY_HALF_LIFE_SECONDS:
        raise WormtrailError("the header has no injection date, which a long-lived radionuclide requires.")
    uptake = reference_time - datetime.combine(reference_time, datetime.min.time()) - injection_time
    overnight_uptake = uptake + timedelta(days=1)
    return overnight_uptake if overnight_uptake <= _MAX_OVERNIGHT_UPTAKE else uptake


def _read_reference_time(elements: DicomElements, half_life_seconds: float) -> datetime:
    """Return the time to which the image is decay-corrected: the start of the acquisition."""
    utc_offset = elements.get_string(tags.UTC_OFFSET)
    if stated_time := parse_datetime(elements.get_string(tags.DECAY_CORRECTION_DATETIME), utc_offset):
        return stated_time
    series_time = _read_datetime(elements, tags.SERIES_DATE, tags.SERIES_TIME)
    acquisition_time = _read_datetime(elements, tags.ACQUISITION_DATE, tags.ACQUISITION_TIME)
    if series_time and (acquisition_time is None or series_time <= acquisition_time + timedelta(seconds=1)):
        return series_time
    # Post-processing overwrites SeriesTime, which then follows the acquisition.
    is_ge = elements.get_string(tags.GE_PET_CREATOR) == "GEMS_PETD_01"
    if is_ge and (scan_time := parse_datetime(elements.get_string(tags.GE_SCAN_DATETIME))):
        return scan_time
    offset_ms = elements.get_number(tags.FRAME_REFERENCE_TIME)
    duration_ms = elements.get_number(tags.FRAME_DURATION) or 0
    if (
        acquisition_time
        and offset_ms
        and 0 < min(offset_ms, duration_ms) <= max(offset_ms, duration_ms) < 1e8
    ):
        decay_constant = math.log(2) / half_life_seconds
        exponent = decay_constant * duration_ms / 1000
        mean_activity_seconds = math.log(exponent / -math.expm1(-exponent)) / decay_constant
        return acquisition_time + timedelta(seconds=mean_activity_seconds - offset_ms / 1000)
    raise WormtrailError("SeriesTime is missing or follows AcquisitionTime, so the scan start is unknown.")


def _read_datetime(elements: DicomElements, date_tag: int, time_tag: int) -> datetime | None:
    """Combine a date and a time. An absent date is that of the series or acquisition, or a placeholder."""
    dates = (
        parse_date(elements.get_string(tag)) for tag in (date_tag, tags.SERIES_DATE, tags.ACQUISITION_DATE)
    )
    day = next(filter(None, dates), None)
    return parse_datetime((f"{day:%Y%m%d}" if day else _PLACEHOLDER_DATE) + elements.get_string(time_tag))


def _get_positive_number(elements: DicomElements, tag: int, keyword: str) -> float:
    number = elements.get_number(tag)
    if number is None or number <= 0:
        raise WormtrailError(t"the header has no {keyword}.")
    return number
