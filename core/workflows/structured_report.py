"""The measurements of the structured report format, which `core.io` is too low a layer to compute."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wormtrail.core.io.annotations.reported_measurements import ReportedMeasurement, StructureMeasurements
from wormtrail.core.model.series import Outlined, Series

if TYPE_CHECKING:
    from wormtrail.core.measure.inputs import MeasurementInput
    from wormtrail.core.measure.quantities import MeasurementGroup


def measure_for_report(
    series: Series, structures: Sequence[Outlined], case_input: MeasurementInput | None = None
) -> list[StructureMeasurements]:
    """Measure `structures` as the results table does. This is a `MeasureCallback`.

    A project's `case_input` supplies the options, and the structures of the same names with their roles and
    rejected outlines. `structures` must then have all of their other outlines.
    """
    # Deferred: these modules import numba, which the other export formats do not need.
    from wormtrail.core.measure.chambers import apply_slice_limits
    from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
    from wormtrail.core.measure.summary import summarize_structure

    case_input = case_input or MeasurementInput(series, ())
    measured_structures = tuple(
        case_input.find_structure(item.name) or MeasuredStructure.from_outlined(item) for item in structures
    )
    case_input = apply_slice_limits(MeasurementInput(series, measured_structures, case_input.options))
    results = []
    for structure in case_input.structures:
        summary = summarize_structure(case_input, structure)
        groups = summary.measurement_groups
        measurements = [
            ReportedMeasurement(
                quantity.key, quantity.title, quantity.value, quantity.unit, _is_planar(group)
            )
            for group in groups
            for quantity in group.quantities
        ]
        notes = [
            *(note for group in groups for note in _list_notes(group)),
            *case_input.list_notes(structure),
        ]
        results.append(
            StructureMeasurements(summary.key_image_index, measurements, list(dict.fromkeys(notes)))
        )
    return results


def _is_planar(group: MeasurementGroup) -> bool:
    """Return whether `group` is the size or the intensity of the key image."""
    from wormtrail.core.measure.intensity import INTENSITY_TITLE

    return group.title == INTENSITY_TITLE or any(quantity.key == "area" for quantity in group.quantities)


def _list_notes(group: MeasurementGroup) -> list[str]:
    if group.unavailable_reason:
        return [f"No {group.title.lower()}: {group.unavailable_reason}"]
    provisional_note = f"{group.title} is provisional." if group.provisional else ""
    return [note for note in (provisional_note, group.basis_text, *group.notes) if note]
