"""Selecting end-diastole and end-systole from a ventricle's volume curve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from string.templatelib import Template

from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.volume import VolumeMeasurement
from wormtrail.core.model.series import ImageIndex

_MIN_SMOOTH_PHASE_COUNT = 12
"""The minimum phase count at which the volume curve is smooth near its extrema."""
_MIN_SPIKE_FRACTION = 0.07
"""The minimum height of a spike, as a fraction of the maximum volume."""
_MAX_VOLUME_RATE = 1.8
"""The maximum volume change on both sides of a true extremum, in maximum volumes per cardiac cycle."""
_MAX_SPIKE_WIDTH = 2
"""The maximum number of consecutive phases in a spike."""


class CardiacCycleError(WormtrailError):
    """The outlines do not determine the ejection fraction. `image_index` is the image to correct."""

    def __init__(self, message: Template, image_index: ImageIndex | None = None) -> None:
        super().__init__(message)
        self.image_index = image_index


@dataclass(frozen=True)
class CardiacCycle:
    diastole: VolumeMeasurement
    systole: VolumeMeasurement
    complete_phases: tuple[VolumeMeasurement, ...]
    """The candidates for the automatic selection of `diastole` and `systole`."""


@dataclass(frozen=True)
class _Spike:
    """A short run of phases whose volumes are far above or below those of both adjacent phases."""

    phases: tuple[int, ...]
    height_ml: float
    slice_index: int
    """The slice that contributes most to `height_ml`."""
    has_same_slices: bool
    """Whether an adjacent phase is outlined on the same slices."""
    is_extra_slice: bool
    """Whether both adjacent phases lack `slice_index`."""


def _select_complete_phases(curve: Sequence[VolumeMeasurement]) -> list[VolumeMeasurement]:
    """Return the phases that have a volume and more than half of the maximum slice count.

    A ventricle never shortens by half, so a phase with fewer slices is only partly outlined. If only two
    phases have a volume, both are returned, and `check_ventricle_ends` identifies the missing slices.
    """
    available_volumes = [volume for volume in curve if not volume.unavailable_reason]
    if len(available_volumes) == 2:
        return available_volumes
    max_slice_count = max((len(volume.slice_indices) for volume in available_volumes), default=0)
    return [volume for volume in available_volumes if 2 * len(volume.slice_indices) > max_slice_count]


def select_cardiac_cycle(
    measurement_input: MeasurementInput, cavity: MeasuredStructure, curve: Sequence[VolumeMeasurement]
) -> CardiacCycle:
    """Select the phases of maximum and minimum volume in `curve`, unless the input's options specify them.

    The result is not validated. With fewer than two complete phases, all outlined phases are candidates.
    """
    options, complete_phases = measurement_input.options, _select_complete_phases(curve)
    candidates = complete_phases
    if len(candidates) < 2:
        candidates = [volume for volume in curve if volume.slice_indices] or list(curve)
    diastole = max(
        candidates, key=lambda volume: (volume.phase not in cavity.systolic_phases, volume.volume_ml)
    )
    systole = min(
        candidates, key=lambda volume: (volume.phase not in cavity.systolic_phases, volume.volume_ml)
    )
    return CardiacCycle(
        diastole if options.end_diastole is None else curve[options.end_diastole],
        systole if options.end_systole is None else curve[options.end_systole],
        tuple(complete_phases),
    )


def check_cardiac_cycle(
    measurement_input: MeasurementInput,
    cavity: MeasuredStructure,
    cycle: CardiacCycle,
    curve: Sequence[VolumeMeasurement],
) -> None:
    """Raise `CardiacCycleError` unless `curve`, with one item per phase, determines the phases of `cycle`."""
    options, complete_phases = measurement_input.options, cycle.complete_phases
    is_automatic = None in (options.end_diastole, options.end_systole)
    if is_automatic:
        _check_phase_count(curve, complete_phases)
        _check_truncated_phases(curve, complete_phases)
    for volume, manual_phase in (
        (cycle.diastole, options.end_diastole),
        (cycle.systole, options.end_systole),
    ):
        _check_available(volume)
        if manual_phase is None:
            _check_adjacent_phases(curve, cycle, volume)
    if len(curve) >= _MIN_SMOOTH_PHASE_COUNT:
        _check_for_spikes(cavity, cycle, curve, is_automatic=is_automatic)
    if cycle.systole.volume_ml >= cycle.diastole.volume_ml:
        raise CardiacCycleError(
            t"The end-systolic volume ({cycle.systole.volume_ml:.1f} ml) is not smaller than the "
            t"end-diastolic volume ({cycle.diastole.volume_ml:.1f} ml)."
        )


def _check_phase_count(
    curve: Sequence[VolumeMeasurement], complete_phases: Sequence[VolumeMeasurement]
) -> None:
    if len(complete_phases) >= 2:
        return
    best_incomplete = max(
        (volume for volume in curve if volume not in complete_phases),
        key=lambda volume: len(volume.slice_indices),
    )
    if len(best_incomplete.slice_indices) > 1:
        _check_available(best_incomplete)
    raise CardiacCycleError(
        t"Ventricular function needs the cavity outlined through the slices in at least two phases, "
        t"not {len(complete_phases)}."
    )


def _check_available(volume: VolumeMeasurement) -> None:
    if volume.unavailable_reason:
        image_index = (volume.gap_slices[0], volume.phase) if volume.gap_slices else None
        raise CardiacCycleError(t"Phase {volume.phase + 1}: {volume.unavailable_reason}", image_index)


def _get_neighbors(curve: Sequence[VolumeMeasurement], phase: int) -> list[VolumeMeasurement]:
    return [curve[(phase + step) % len(curve)] for step in (-1, 1)]


def _check_truncated_phases(
    curve: Sequence[VolumeMeasurement], complete_phases: Sequence[VolumeMeasurement]
) -> None:
    """Raise if a phase lacks an end image, unless its neighbors show that it is not an extremum."""
    volumes_ml = [volume.volume_ml for volume in complete_phases]
    extrema_ml = min(volumes_ml), max(volumes_ml)
    for volume in curve:
        if volume.lacks_end_image and not all(
            neighbor in complete_phases and neighbor.volume_ml not in extrema_ml
            for neighbor in _get_neighbors(curve, volume.phase)
        ):
            _check_available(volume)


def _check_adjacent_phases(
    curve: Sequence[VolumeMeasurement], cycle: CardiacCycle, extremum: VolumeMeasurement
) -> None:
    """Raise if a phase adjacent to `extremum` is incomplete, because it may be the true extremum."""
    is_diastole = extremum is cycle.diastole
    neighbors = _get_neighbors(curve, extremum.phase)
    incomplete_neighbors = [volume for volume in neighbors if volume not in cycle.complete_phases]
    is_curve_truncated = not is_diastole and len(incomplete_neighbors) == 1
    for neighbor in incomplete_neighbors:
        if len(neighbor.slice_indices) > 1 or is_curve_truncated:
            missing_slices = neighbor.gap_slices or set(extremum.slice_indices) - set(neighbor.slice_indices)
            slice_index = min(missing_slices, default=extremum.slice_indices[0])
            raise CardiacCycleError(
                t"Phase {neighbor.phase + 1} is not fully outlined at slice {slice_index + 1}, and may be "
                t"end-{'diastole' if is_diastole else 'systole'}. Complete it, or choose the phases.",
                (slice_index, neighbor.phase),
            )


def _check_for_spikes(
    cavity: MeasuredStructure, cycle: CardiacCycle, curve: Sequence[VolumeMeasurement], *, is_automatic: bool
) -> None:
    """Raise for the highest spike that the user has not resolved by a limit or by choosing both phases."""
    for spike in sorted(_iter_spikes(cycle, curve), key=lambda spike: (len(spike.phases), -spike.height_ml)):
        phase = spike.phases[0]
        limits = cavity.get_limits(phase)
        if spike.is_extra_slice and spike.slice_index in (limits.first, limits.last):
            continue
        is_in_selected_phase = not {cycle.diastole.phase, cycle.systole.phase}.isdisjoint(spike.phases)
        if is_automatic or (is_in_selected_phase and not spike.has_same_slices):
            raise CardiacCycleError(
                t"The volume curve has a spike at phase {phase + 1}: {spike.height_ml:.0f} ml, mainly on "
                t"slice {spike.slice_index + 1}. Correct that slice, move the limit, or choose other phases.",
                (spike.slice_index, phase),
            )


def _iter_spikes(cycle: CardiacCycle, curve: Sequence[VolumeMeasurement]) -> Iterator[_Spike]:
    complete_indices = {volume.phase for volume in cycle.complete_phases}
    max_volume_ml = max((volume.volume_ml for volume in cycle.complete_phases), default=0)
    for width, phase in product(range(1, _MAX_SPIKE_WIDTH + 1), sorted(complete_indices)):
        before, *run, after = (curve[(phase + offset) % len(curve)] for offset in range(-1, width + 1))
        if not {volume.phase for volume in (before, *run, after)} <= complete_indices:
            continue
        steps_ml = [volume.volume_ml - other.volume_ml for volume in run for other in (before, after)]
        height_ml = max(min(steps_ml), -max(steps_ml))
        # A true extremum of a coarsely sampled curve is also sharp, but its slices do not change.
        has_same_slices = run[0].slice_indices in (before.slice_indices, after.slice_indices)
        min_fraction = max(
            _MIN_SPIKE_FRACTION, width * _MAX_VOLUME_RATE / len(curve) if has_same_slices else 0
        )
        if height_ml > min_fraction * max_volume_ml:
            slice_index = _find_deviating_slice(run[0], before, after)
            is_extra_slice = slice_index not in (*before.slice_indices, *after.slice_indices)
            phases = tuple(volume.phase for volume in run)
            yield _Spike(phases, height_ml, slice_index, has_same_slices, is_extra_slice)


def _find_deviating_slice(
    volume: VolumeMeasurement, before: VolumeMeasurement, after: VolumeMeasurement
) -> int:
    """Return the index of the slice whose volume differs most from its mean in `before` and `after`."""

    def compute_deviation(z: int) -> float:
        current, previous, following = (item.ml_by_slice.get(z, 0) for item in (volume, before, after))
        return abs(current - (previous + following) / 2)

    return max({*volume.slice_indices, *before.slice_indices, *after.slice_indices}, key=compute_deviation)
