"""Plausibility of the slices at which a ventricle's outlines end.

The cavity tapers toward the apex, so a large apical end indicates missing slices. The basal slice is normally
large, so it is tested by its descent from end-diastole to end-systole instead.
"""

from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from wormtrail.core.measure.cardiac_cycle import CardiacCycle, CardiacCycleError
from wormtrail.core.measure.chambers import Ventricle
from wormtrail.core.measure.inputs import MeasurementInput
from wormtrail.core.measure.volume import VolumeMeasurement
from wormtrail.core.model.outline import OutlineSource

_LARGE_END_FRACTION = 0.6
"""The ratio of an end slice's volume to the phase's maximum slice volume, above which the end is large."""
_LEFT_DESCENT_MM = 25
"""The maximum descent of the LV base, in mm per unit of in-plane ejection fraction."""
_RIGHT_DESCENT_MM = 45
"""The equivalent of `_LEFT_DESCENT_MM` for the RV, which contracts mainly along its long axis."""


class UnconfirmedEndError(CardiacCycleError):
    """An implausible end, which the user can confirm by setting a limit at `end`."""

    def __init__(self, message: Template, end: VentricleEnd) -> None:
        super().__init__(message, (end.next_slice, end.volume.phase))
        self.end = end


@dataclass(frozen=True)
class VentricleEnd:
    """The first or last outlined slice of one phase."""

    volume: VolumeMeasurement
    is_systole: bool
    is_first: bool

    @property
    def slice_index(self) -> int:
        return self.volume.slice_indices[0 if self.is_first else -1]

    @property
    def next_slice(self) -> int:
        """The index of the adjacent slice outside the ventricle. It may be outside the stack."""
        return self.slice_index + (-1 if self.is_first else 1)

    @property
    def size_fraction(self) -> float:
        """The slice's volume divided by the maximum slice volume of its phase."""
        return self.volume.ml_by_slice[self.slice_index] / (max(self.volume.ml_by_slice.values()) or 1)

    @property
    def description(self) -> str:
        phase_name = "end-systole" if self.is_systole else "end-diastole"
        return f"slice {self.slice_index + 1} at {phase_name} (phase {self.volume.phase + 1})"


def is_base_first(cycle: CardiacCycle) -> bool:
    """Return whether the slice index increases toward the apex, which is the narrower end of the cavity."""
    size_difference_ml = 0.0
    for volume in (cycle.diastole, cycle.systole):
        slice_volumes_ml = list(volume.ml_by_slice.values())
        count = max(len(slice_volumes_ml) // 3, 1)
        size_difference_ml += sum(slice_volumes_ml[:count]) - sum(slice_volumes_ml[-count:])
    return size_difference_ml >= 0


def check_ventricle_ends(
    measurement_input: MeasurementInput, ventricle: Ventricle, cycle: CardiacCycle
) -> None:
    """Raise `CardiacCycleError` if slices appear to be missing at an end of either phase of `cycle`."""
    base_is_first = is_base_first(cycle)
    bases, apices = (
        [VentricleEnd(cycle.diastole, False, is_first), VentricleEnd(cycle.systole, True, is_first)]
        for is_first in (base_is_first, not base_is_first)
    )
    for end in (*bases, *apices):
        _check_limit_is_outlined(measurement_input, ventricle, end)
    for apex, other_apex in (apices, apices[::-1]):
        # An imported segmentation is complete, unless its other phase shows that the cavity continues.
        source = ventricle.cavity.outlines[apex.slice_index, apex.volume.phase].origin.source
        may_continue = (
            source is not OutlineSource.IMPORTED or apex.next_slice in other_apex.volume.slice_indices
        )
        is_large = apex.size_fraction > _LARGE_END_FRACTION
        if is_large and may_continue and _is_open(measurement_input, ventricle, apex):
            raise UnconfirmedEndError(
                t"The cavity ends on {apex.description} with {apex.size_fraction:.0%} of its maximum area. "
                t"Outline slice {apex.next_slice + 1}, or confirm the limit.",
                apex,
            )
    _check_base_descent(measurement_input, ventricle, *bases)


def _get_limit(ventricle: Ventricle, end: VentricleEnd) -> int | None:
    limits = ventricle.cavity.get_limits(end.volume.phase)
    return limits.first if end.is_first else limits.last


def _is_open(measurement_input: MeasurementInput, ventricle: Ventricle, end: VentricleEnd) -> bool:
    """Return whether the stack continues beyond `end`, and neither a limit nor an exclusion confirms it."""
    return (
        _get_limit(ventricle, end) is None
        and 0 <= end.next_slice < measurement_input.series.slice_count
        and end.next_slice not in measurement_input.options.excluded_slices
    )


def _check_limit_is_outlined(
    measurement_input: MeasurementInput, ventricle: Ventricle, end: VentricleEnd
) -> None:
    phase = end.volume.phase
    if _get_limit(ventricle, end) is not None and measurement_input.is_included(
        ventricle.cavity, (end.next_slice, phase)
    ):
        raise CardiacCycleError(
            t"Slice {end.next_slice + 1} is within the limits but has no outline in phase {phase + 1}. "
            t"Outline it, or move the limit.",
            (end.next_slice, phase),
        )


def _check_base_descent(
    measurement_input: MeasurementInput,
    ventricle: Ventricle,
    diastolic_base: VentricleEnd,
    systolic_base: VentricleEnd,
) -> None:
    """Raise if the base ascends in systole, or descends farther than the in-plane contraction explains."""
    positions = measurement_input.series.slice_positions
    assert positions
    offset_mm = positions[systolic_base.slice_index] - positions[diastolic_base.slice_index]
    descent_mm = offset_mm if systolic_base.is_first else -offset_mm
    if descent_mm < 0 and _is_open(measurement_input, ventricle, diastolic_base):
        raise UnconfirmedEndError(
            t"The cavity ends on {diastolic_base.description}, but extends to {systolic_base.description}. "
            t"Outline slice {diastolic_base.next_slice + 1}, move the end-systolic base, or confirm the "
            t"limit.",
            diastolic_base,
        )
    if descent_mm <= 0 or not _is_open(measurement_input, ventricle, systolic_base):
        return
    interval_mm = abs(positions[systolic_base.slice_index] - positions[systolic_base.next_slice])
    in_plane_fraction = _compute_in_plane_ejection_fraction(diastolic_base.volume, systolic_base.volume)
    max_descent_mm = in_plane_fraction * (_RIGHT_DESCENT_MM if ventricle.is_right else _LEFT_DESCENT_MM)
    # Sampling by slices adds up to one interval to the true descent.
    is_excessive = descent_mm - interval_mm > max_descent_mm + 1e-3
    is_halved = 2 * len(systolic_base.volume.slice_indices) <= len(diastolic_base.volume.slice_indices)
    if is_excessive or is_halved:
        raise UnconfirmedEndError(
            t"The cavity ends on {systolic_base.description}, {descent_mm:.0f} mm short of its end-diastolic "
            t"base. Outline slice {systolic_base.next_slice + 1}, or confirm the limit.",
            systolic_base,
        )


def _compute_in_plane_ejection_fraction(diastole: VolumeMeasurement, systole: VolumeMeasurement) -> float:
    """Return the ejection fraction, from 0 to 1, of the slices that are outlined in both phases."""
    common_slices = diastole.ml_by_slice.keys() & systole.ml_by_slice.keys()
    diastolic_ml, systolic_ml = (
        sum(volume.ml_by_slice[z] for z in common_slices) for volume in (diastole, systole)
    )
    return float(np.clip(1 - systolic_ml / diastolic_ml, 0, 1)) if diastolic_ml else 0.0
