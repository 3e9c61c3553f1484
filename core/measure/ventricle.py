"""Ventricular function from the outlines of a short-axis cine."""

from dataclasses import dataclass, replace

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.cardiac_cycle import (
    CardiacCycle,
    CardiacCycleError,
    check_cardiac_cycle,
    select_cardiac_cycle,
)
from wormtrail.core.measure.chambers import Ventricle, list_ventricles
from wormtrail.core.measure.inputs import (
    MeasuredStructure,
    MeasurementInput,
    compute_overlap_area,
    compute_pixel_area,
)
from wormtrail.core.measure.physiology import Physiology
from wormtrail.core.measure.quantities import (
    MeasurementGroup,
    Quantity,
    format_index_ranges,
    has_unreviewed_outlines,
)
from wormtrail.core.measure.ventricle_ends import check_ventricle_ends
from wormtrail.core.measure.volume import (
    VolumeMeasurement,
    compute_volume,
    compute_volume_curve,
    iter_stack_notes,
)
from wormtrail.core.measure.wall_thickness import SEGMENT_NAMES, WallSegments, measure_wall_segments

MYOCARDIAL_DENSITY_G_PER_ML = 1.05
FUNCTION_TITLE = "Ventricular function"
MASS_TITLE = "Ventricular mass"
WALL_TITLE = "Wall thickness"


@dataclass(frozen=True, eq=False)
class VentricleAnalysis:
    """All results for one ventricle. If `error` is set, `function` has no quantities and the rest is None."""

    ventricle: Ventricle
    curve: list[VolumeMeasurement]
    """One item for each phase."""
    cycle: CardiacCycle
    """If `error` is set, these phases are only estimates, for display."""
    function: MeasurementGroup
    error: CardiacCycleError | None = None
    mass: MeasurementGroup | None = None
    """None if the ventricle has no wall."""
    wall_thickness: MeasurementGroup | None = None
    """A summary of `wall_segments`, or the reason for their absence. None without an LV wall."""
    wall_segments: WallSegments | None = None

    @property
    def groups(self) -> list[MeasurementGroup]:
        return [group for group in (self.function, self.mass, self.wall_thickness) if group]


def analyze_ventricles(measurement_input: MeasurementInput) -> list[VentricleAnalysis]:
    """Analyze each outlined ventricle, left before right. The list is empty unless the series is a cine."""
    return [_analyze(measurement_input, ventricle) for ventricle in list_ventricles(measurement_input)]


def analyze_ventricle(measurement_input: MeasurementInput, cavity: MeasuredStructure) -> VentricleAnalysis:
    """Analyze the ventricle of `cavity`, which must satisfy `is_ventricle` and have an outline."""
    (ventricle,) = (
        ventricle for ventricle in list_ventricles(measurement_input) if ventricle.cavity is cavity
    )
    return _analyze(measurement_input, ventricle)


def _analyze(measurement_input: MeasurementInput, ventricle: Ventricle) -> VentricleAnalysis:
    curve = compute_volume_curve(measurement_input, ventricle.cavity)
    cycle = select_cardiac_cycle(measurement_input, ventricle.cavity, curve)
    try:
        check_cardiac_cycle(measurement_input, ventricle.cavity, cycle, curve)
        if not measurement_input.are_ends_confirmed:
            check_ventricle_ends(measurement_input, ventricle, cycle)
    except CardiacCycleError as error:
        function = MeasurementGroup(FUNCTION_TITLE, unavailable_reason=str(error))
        return VentricleAnalysis(ventricle, curve, cycle, function, error.with_traceback(None))
    function = _measure_function(measurement_input, ventricle.cavity, cycle)
    analysis = VentricleAnalysis(ventricle, curve, cycle, function)
    if ventricle.wall is None:
        return analysis
    mass = _measure_mass(measurement_input, ventricle.cavity, ventricle.wall, cycle.diastole)
    analysis = replace(analysis, mass=replace(mass, provisional=mass.provisional or function.provisional))
    if ventricle.is_right or mass.unavailable_reason:
        return analysis
    try:
        segments = measure_wall_segments(measurement_input, ventricle, cycle)
    except WormtrailError as error:
        return replace(analysis, wall_thickness=MeasurementGroup(WALL_TITLE, unavailable_reason=str(error)))
    systolic_walls = measurement_input.get_included_outlines(ventricle.wall, cycle.systole.phase)
    provisional = mass.provisional or function.provisional or has_unreviewed_outlines(systolic_walls.values())
    wall_thickness = replace(_summarize_segments(segments), basis=mass.basis, provisional=provisional)
    return replace(analysis, wall_thickness=wall_thickness, wall_segments=segments)


def _measure_function(
    measurement_input: MeasurementInput, cavity: MeasuredStructure, cycle: CardiacCycle
) -> MeasurementGroup:
    diastole, systole, options = cycle.diastole, cycle.systole, measurement_input.options
    stroke_volume_ml = diastole.volume_ml - systole.volume_ml
    volumes = [
        Quantity("end_diastolic_volume", "End-diastolic volume", diastole.volume_ml, "ml"),
        Quantity("end_systolic_volume", "End-systolic volume", systole.volume_ml, "ml"),
        Quantity("stroke_volume", "Stroke volume", stroke_volume_ml, "ml"),
    ]
    quantities = [
        *volumes,
        Quantity("ejection_fraction", "Ejection fraction", 100 * stroke_volume_ml / diastole.volume_ml, "%"),
    ]
    count_text = f"of {len(cycle.complete_phases)} outlined"
    notes = [
        _format_phase_note("End-diastole", diastole, f"the largest {count_text}", options.end_diastole),
        _format_phase_note("End-systole", systole, f"the smallest {count_text}", options.end_systole),
        "Slice summation. Papillary muscles inside the outline count as cavity.",
        *iter_stack_notes(measurement_input, diastole),
        *iter_stack_notes(measurement_input, systole),
    ]
    if cavity.limits.is_set:
        notes.append("The user set a basal or apical limit.")
    if measurement_input.are_ends_confirmed:
        notes.append("The user confirmed the basal and apical ends.")
    physiology = Physiology.from_measurement_input(measurement_input)
    area_m2, heart_rate_bpm = physiology.body_surface_area_m2, physiology.heart_rate_bpm
    if heart_rate_bpm:
        output = heart_rate_bpm * stroke_volume_ml / 1000
        quantities.append(Quantity("cardiac_output", "Cardiac output", output, "l/min"))
        if area_m2:
            quantities.append(Quantity("cardiac_index", "Cardiac index", output / area_m2, "l/min/m²"))
        quantities.append(Quantity("heart_rate", "Heart rate", heart_rate_bpm, "bpm", 0))
        if options.heart_rate_bpm:
            notes.append("The user entered the heart rate.")
    if area_m2:
        quantities += [_index_quantity(volume, area_m2) for volume in volumes]
        quantities.append(Quantity("body_surface_area", "Body surface area", area_m2, "m²", 2))
        notes.append("Body surface area by the Mosteller formula.")
    # An automatically selected phase depends on the outlines of all the candidates.
    candidates = cycle.complete_phases if None in (options.end_diastole, options.end_systole) else ()
    provisional = any(volume.provisional for volume in (diastole, systole, *candidates))
    return MeasurementGroup(
        FUNCTION_TITLE, tuple(quantities), diastole.basis, provisional, tuple(dict.fromkeys(notes))
    )


def _index_quantity(quantity: Quantity, area_m2: float) -> Quantity:
    """Return `quantity` divided by the body surface area `area_m2`."""
    return Quantity(
        f"{quantity.key}_index", f"{quantity.title} index", quantity.value / area_m2, f"{quantity.unit}/m²"
    )


def _format_phase_note(
    label: str, volume: VolumeMeasurement, automatic_criterion: str, manual_phase: int | None
) -> str:
    criterion = automatic_criterion if manual_phase is None else "selected by the user"
    slices_text = format_index_ranges("slice", volume.slice_indices)
    return f"{label}: phase {volume.phase + 1}, {criterion}; {slices_text}."


def _measure_mass(
    measurement_input: MeasurementInput,
    cavity: MeasuredStructure,
    wall: MeasuredStructure,
    diastole: VolumeMeasurement,
) -> MeasurementGroup:
    phase = diastole.phase
    wall_volume = compute_volume(measurement_input, wall, phase)
    if missing_slices := set(diastole.slice_indices) - set(wall_volume.slice_indices):
        location = f"{format_index_ranges('slice', missing_slices)} of phase {phase + 1}"
        return MeasurementGroup(
            MASS_TITLE,
            unavailable_reason=f'"{wall.name}" is not outlined on {location}, which is end-diastole.',
        )
    if wall_volume.unavailable_reason:
        return MeasurementGroup(
            MASS_TITLE, unavailable_reason=f'"{wall.name}": {wall_volume.unavailable_reason}'
        )
    myocardium_ml = 0.0
    for z, ml_per_pixel in wall_volume.ml_per_pixel.items():
        wall_outline = wall.outlines[z, phase]
        cavity_outline = cavity.outlines.get((z, phase))
        overlap = compute_overlap_area(wall_outline, cavity_outline) if cavity_outline else 0
        myocardium_ml += ml_per_pixel * (compute_pixel_area(wall_outline) - overlap)
    quantities = [Quantity("mass", "Mass", myocardium_ml * MYOCARDIAL_DENSITY_G_PER_ML, "g")]
    if area_m2 := Physiology.from_measurement_input(measurement_input).body_surface_area_m2:
        quantities.append(_index_quantity(quantities[0], area_m2))
    note = f'"{wall.name}" less the cavity at end-diastole, at {MYOCARDIAL_DENSITY_G_PER_ML} g/ml.'
    return MeasurementGroup(
        MASS_TITLE, tuple(quantities), wall_volume.basis, wall_volume.provisional, (note,)
    )


def _summarize_segments(segments: WallSegments) -> MeasurementGroup:
    thicknesses_mm, thickening = segments.diastolic_mm, segments.thickening_percent
    if np.isnan(thicknesses_mm).all():
        return MeasurementGroup(WALL_TITLE, unavailable_reason="The epicardium coincides with the cavity.")
    quantities = []
    for key, title, segment in (
        ("max", "Thickest", np.nanargmax(thicknesses_mm)),
        ("min", "Thinnest", np.nanargmin(thicknesses_mm)),
    ):
        title = f"{title}: {SEGMENT_NAMES[segment]}"
        quantities.append(Quantity(f"{key}_segment_thickness", title, float(thicknesses_mm[segment]), "mm"))
    if np.isfinite(thickening).any():
        mean_percent = float(np.nanmean(thickening))
        quantities.append(Quantity("mean_thickening", "Mean systolic thickening", mean_percent, "%", 0))
    orientation = (
        "the RV insertions"
        if segments.is_oriented_by_rv
        else "the patient axes only, because no RV is outlined"
    )
    notes = [f"Mean radial thickness of each AHA segment at end-diastole, oriented by {orientation}."]
    if np.isnan(thickening).all():
        notes.append("Thickening needs the epicardium at end-systole.")
    return MeasurementGroup(WALL_TITLE, tuple(quantities), notes=tuple(notes))
