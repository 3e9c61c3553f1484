"""The end-diastolic and end-systolic images of a cine with their results, and the edits made on them."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.contour import compute_centroid
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.long_axis import LongAxisView, find_long_axis_view
from wormtrail.core.measure.quantities import split_into_ranges
from wormtrail.core.measure.ventricle import VentricleAnalysis, analyze_ventricles
from wormtrail.core.model.image import Image
from wormtrail.core.model.series import ImageIndex, Series
from wormtrail.core.project.measurement import (
    build_measurement_input,
    get_measurement_options,
    update_measurement_options,
)
from wormtrail.core.project.outlines import UNREVIEWED_STATUSES
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place
from wormtrail.core.project.stacks import ImageRange


@dataclass(frozen=True, eq=False)
class HeartOverview:
    case_id: str
    measurement_input: MeasurementInput
    analyses: list[VentricleAnalysis]
    selected: VentricleAnalysis
    """The item of `analyses` whose phases and limits are displayed."""
    long_axis: LongAxisView | None

    @property
    def phases(self) -> tuple[int, int]:
        """The indices of end-diastole and end-systole."""
        return self.selected.cycle.diastole.phase, self.selected.cycle.systole.phase

    @property
    def structures(self) -> list[MeasuredStructure]:
        """The walls and cavities of all ventricles."""
        ventricles = [analysis.ventricle for analysis in self.analyses]
        structures = (item for ventricle in ventricles for item in (ventricle.wall, ventricle.cavity) if item)
        return list(dict.fromkeys(structures))

    def list_unreviewed_outlines(self) -> list[tuple[MeasuredStructure, ImageIndex]]:
        """Return the included outlines of `structures` in `phases` that are not accepted yet."""
        return [
            (structure, (z, phase))
            for structure in self.structures
            for phase in dict.fromkeys(self.phases)
            for z, outline in self.measurement_input.get_included_outlines(structure, phase).items()
            if outline.status in UNREVIEWED_STATUSES
        ]

    def compute_bounds(self) -> FloatArray:
        """Return the (2, 2) minimum and maximum (x, y) of the outlines in `phases`, in pixels."""
        outlines = [item for structure in self.structures for item in structure.outlines.items()]
        outlines = [item for item in outlines if item[0][1] in self.phases] or outlines
        points = np.concatenate([contour for _, outline in outlines for contour in outline.contours])
        return np.array([points.min(axis=0), points.max(axis=0)])


def build_heart_overview(project: Project, case_id: str, structure_name: str) -> HeartOverview | None:
    """Analyze the case, and select the ventricle of `structure_name` or else the first. None without one."""
    measurement_input = build_measurement_input(project, case_id)
    if not (analyses := analyze_ventricles(measurement_input)):
        return None
    structure = measurement_input.find_structure(structure_name)
    matches = (item for item in analyses if structure in (item.ventricle.cavity, item.ventricle.wall))
    selected = next(matches, analyses[0]) if structure else analyses[0]
    long_axis = _find_long_axis_view(project, measurement_input.series, selected.ventricle.cavity)
    return HeartOverview(case_id, measurement_input, analyses, selected, long_axis)


def load_optional_image(series: Series, index: ImageIndex) -> Image | None:
    """Return the image at `index`, or None if it is missing or unreadable."""
    with suppress(WormtrailError):
        return series.image(*index)
    return None


def set_slice_limit(
    project: Project, case_id: str, slice_index: int, *, is_right: bool, is_systole: bool, is_first: bool
) -> None:
    """Set one of the four limits of a ventricle to `slice_index`, as one undo step."""
    options = get_measurement_options(project, case_id)
    limits = options.right_limits if is_right else options.left_limits
    ends = limits.systole if is_systole else limits.diastole
    ends = replace(ends, first=slice_index) if is_first else replace(ends, last=slice_index)
    limits = replace(limits, systole=ends) if is_systole else replace(limits, diastole=ends)
    field_name = "right_limits" if is_right else "left_limits"
    update_measurement_options(project, case_id, "Set the limit", **{field_name: limits})


def list_added_ranges(
    project: Project, overview: HeartOverview, limit_index: int, *, is_systole: bool
) -> list[ImageRange]:
    """Return the images between the outlines of `overview` and the newly stored limit at `limit_index`.

    They are in the outlined phases to which that limit applies.
    """
    cycle, cavity = overview.selected.cycle, overview.selected.ventricle.cavity
    outlined = (cycle.systole if is_systole else cycle.diastole).slice_indices
    if not outlined or outlined[0] <= limit_index <= outlined[-1]:
        return []
    slices = (
        range(limit_index, outlined[0])
        if limit_index < outlined[0]
        else range(outlined[-1] + 1, limit_index + 1)
    )
    limited_cavity = build_measurement_input(project, overview.case_id).find_structure(cavity.name)
    assert limited_cavity
    phases = {
        volume.phase
        for volume in cycle.complete_phases
        if (volume.phase in limited_cavity.systolic_phases) == is_systole
    }
    return [ImageRange(slices, phase_range) for phase_range in split_into_ranges(phases)]


def accept_displayed_phases(project: Project, overview: HeartOverview) -> None:
    """Accept the outlines in `overview.phases`, and select those phases so that no other affects a result."""
    structure_ids = {structure.name: structure.id for structure in project.structures.list_all()}
    for structure, index in overview.list_unreviewed_outlines():
        place = Place(overview.case_id, *index)
        project.outlines.accept(structure_ids[structure.name], place, as_example=False)
    diastole, systole = overview.phases
    update_measurement_options(
        project, overview.case_id, "Choose the phases", end_diastole=diastole, end_systole=systole
    )


def _find_long_axis_view(project: Project, series: Series, cavity: MeasuredStructure) -> LongAxisView | None:
    index = sorted(cavity.outlines)[len(cavity.outlines) // 2]
    if (plane := series.get_image_info(*index).plane) is None:
        return None
    center = compute_centroid(get_largest_contour(cavity.outlines[index].contours))
    study_series = [
        project.cases.get_stored_series(case.id)
        for case in project.cases.list_all()
        if case.metadata.study_uid == series.metadata.study_uid
    ]
    return find_long_axis_view(series, plane.pixel_to_patient(center), study_series)
