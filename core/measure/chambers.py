"""Grouping the structures of a cine into ventricles, and applying the user's slice limits to them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from wormtrail.core.geometry.contour import compute_centroid, contains_point
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput, compute_pixel_area
from wormtrail.core.measure.slice_limits import VentricleLimits
from wormtrail.core.model.role import StructureRole, is_right_ventricle_name
from wormtrail.core.model.series import Series

_WALL_SAMPLE_COUNT = 5
"""The approximate number of images on which a wall is tested for enclosing a cavity."""


@dataclass(frozen=True, eq=False)
class Ventricle:
    cavity: MeasuredStructure
    wall: MeasuredStructure | None
    is_right: bool

    @property
    def abbreviation(self) -> str:
        return "RV" if self.is_right else "LV"


def is_cine_stack(series: Series) -> bool:
    return series.slice_count > 1 and series.phase_count > 1


def is_ventricle(measurement_input: MeasurementInput, structure: MeasuredStructure) -> bool:
    """Return whether `structure` is a cavity in a series with several slices and several phases."""
    return structure.role is StructureRole.CAVITY and is_cine_stack(measurement_input.series)


def list_ventricles(measurement_input: MeasurementInput) -> list[Ventricle]:
    """Return the outlined ventricles, left before right.

    A cavity is a right ventricle if its name indicates that, or if only another cavity has a wall.
    """
    walls_by_cavity = {
        cavity: _find_enclosing_wall(measurement_input, cavity)
        for cavity in measurement_input.get_structures_with_role(StructureRole.CAVITY)
        if is_ventricle(measurement_input, cavity)
    }
    has_left_wall = any(
        wall and not is_right_ventricle_name(cavity.name) for cavity, wall in walls_by_cavity.items()
    )
    ventricles = [
        Ventricle(cavity, wall, is_right_ventricle_name(cavity.name) or (has_left_wall and wall is None))
        for cavity, wall in walls_by_cavity.items()
    ]
    return sorted(ventricles, key=lambda ventricle: ventricle.is_right)


def apply_slice_limits(measurement_input: MeasurementInput) -> MeasurementInput:
    """Return `measurement_input` with the limits in its options assigned to each cavity and its wall."""
    options = measurement_input.options
    if not options.has_limits:
        return measurement_input
    replacements: dict[MeasuredStructure, MeasuredStructure] = {}
    for ventricle in list_ventricles(measurement_input):
        limits = options.right_limits if ventricle.is_right else options.left_limits
        if limits.is_set:
            systolic_phases = _find_systolic_phases(measurement_input, ventricle.cavity, limits)
            for structure in filter(None, (ventricle.cavity, ventricle.wall)):
                replacements.setdefault(
                    structure, replace(structure, limits=limits, systolic_phases=systolic_phases)
                )
    structures = tuple(replacements.get(structure, structure) for structure in measurement_input.structures)
    return replace(measurement_input, structures=structures)


def _find_systolic_phases(
    measurement_input: MeasurementInput, cavity: MeasuredStructure, limits: VentricleLimits
) -> frozenset[int]:
    """Return the consecutive phases in which `cavity` is nearer to its minimum than to its maximum size.

    Only slices within both of `limits` are compared, so that a limit cannot bias its own assignment.
    """
    options, phase_count = measurement_input.options, measurement_input.series.phase_count
    total_areas: dict[int, float] = defaultdict(float)
    slice_counts: Counter[int] = Counter()
    for (z, phase), outline in cavity.outlines.items():
        if z in limits.diastole and z in limits.systole and z not in options.excluded_slices:
            total_areas[phase] += compute_pixel_area(outline)
            slice_counts[phase] += 1
    max_slice_count = max(slice_counts.values(), default=0)
    total_areas = {
        phase: area for phase, area in total_areas.items() if 2 * slice_counts[phase] > max_slice_count
    }
    phases: set[int | None] = {options.end_systole}
    if len(total_areas) > 1:
        min_phase = min(total_areas, key=total_areas.__getitem__)
        threshold = (total_areas[min_phase] + max(total_areas.values())) / 2
        for direction in (-1, 1):
            for offset in range(phase_count):
                phase = (min_phase + direction * offset) % phase_count
                if total_areas.get(phase, 0) >= threshold:
                    break
                phases.add(phase)
    return frozenset(phase for phase in phases if phase is not None and phase != options.end_diastole)


def _find_enclosing_wall(
    measurement_input: MeasurementInput, cavity: MeasuredStructure
) -> MeasuredStructure | None:
    """Return a wall that contains the centroid of `cavity` on the majority of a sample of images."""
    for wall in measurement_input.get_structures_with_role(StructureRole.WALL):
        indices = sorted(cavity.outlines.keys() & wall.outlines.keys())
        votes = [
            contains_point(
                get_largest_contour(wall.outlines[index].contours),
                compute_centroid(get_largest_contour(cavity.outlines[index].contours)),
            )
            for index in indices[:: max(len(indices) // _WALL_SAMPLE_COUNT, 1)]
        ]
        if 2 * sum(votes) > len(votes):
            return wall
    return None
