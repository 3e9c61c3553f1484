"""Measurement inputs and per-case measurement options of a project."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.chambers import apply_slice_limits
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput, MeasurementOptions, SourceState
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress
from wormtrail.core.project.cases import StudyMissingError
from wormtrail.core.project.project import Project
from wormtrail.core.project.schema import MEASUREMENT_OPTIONS_KEY


def get_measurement_options(project: Project, case_id: str) -> MeasurementOptions:
    return project.get_attribute(case_id, MEASUREMENT_OPTIONS_KEY, MeasurementOptions, MeasurementOptions())


def update_measurement_options(project: Project, case_id: str, label: str, **fields: Any) -> None:
    """Set `fields` of the case's `MeasurementOptions`, in one undo step named `label`."""
    options = replace(get_measurement_options(project, case_id), **fields)
    with project.step(label):
        project.set_attribute(
            case_id, MEASUREMENT_OPTIONS_KEY, None if options == MeasurementOptions() else options
        )


def build_measurement_input(project: Project, case_id: str) -> MeasurementInput:
    """Return a thread-safe snapshot of the case, with the structures in project order."""
    structures = tuple(
        MeasuredStructure.from_outlined(
            Outlined(structure.name, project.outlines.get_for_series(structure.id, case_id), structure.color),
            structure.role,
        )
        for structure in project.structures.list_all()
    )
    series, options = project.cases.get_stored_series(case_id), get_measurement_options(project, case_id)
    return apply_slice_limits(MeasurementInput(series, structures, options))


def verify_sources(
    measurement_input: MeasurementInput, progress: ProgressCallback = ignore_progress
) -> MeasurementInput:
    """Return a project's `measurement_input` with its `source_state`. This loads every outlined image."""
    indices = {index for structure in measurement_input.structures for index in structure.outlines}
    return replace(
        measurement_input, source_state=find_source_state(measurement_input.series, indices, progress)
    )


def find_source_state(
    series: Series, indices: Collection[ImageIndex], progress: ProgressCallback = ignore_progress
) -> SourceState:
    """Compare the images at `indices` of a project's `series` with their recorded identities."""
    state = SourceState.UNCHANGED
    for index in iter_with_progress(sorted(indices), progress, "Verifying the images"):
        try:
            series.image(*index)
        except StudyMissingError:
            state = SourceState.MISSING
        except WormtrailError:  # An unreadable file counts as changed.
            return SourceState.CHANGED
    return state
