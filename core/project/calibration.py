"""Assigning one pixel spacing to many cases."""

import math
from collections.abc import Iterable
from enum import StrEnum, auto

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.model.series import SourceFormat
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Case


class CalibrationScope(StrEnum):
    UNCALIBRATED = auto()
    DIRECTORY = auto()
    ALL = auto()


def list_cases_in_scope(project: Project, scope: CalibrationScope, current_id: str | None) -> list[Case]:
    """Return the raster cases in `scope` whose files state no spacing. `current_id` selects the directory."""
    cases = [
        case
        for case in project.cases.list_all()
        if case.source_format is SourceFormat.RASTER
        and not any(info and info.spacing for info in case.grid[0])
    ]
    match scope:
        case CalibrationScope.UNCALIBRATED:
            return [case for case in cases if case.calibration is None]
        case CalibrationScope.DIRECTORY:
            return [
                case for case in cases if current_id and case.directory == project.cases[current_id].directory
            ]
        case CalibrationScope.ALL:
            return cases


def calibrate_cases(project: Project, cases: Iterable[Case], spacing_mm: float) -> None:
    """Give `cases` square pixels of `spacing_mm`, in one undo step."""
    if not 0 < spacing_mm < math.inf:
        raise WormtrailError(t"Spacing={spacing_mm:g} mm must be greater than 0.")
    with project.step("Set the pixel spacing"):
        for case in cases:
            project.cases.set_calibration(case.id, Spacing(spacing_mm, spacing_mm, LengthBasis.USER))
