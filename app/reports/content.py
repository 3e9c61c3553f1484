"""Selecting the text of a case's report: the key results, the conventions and the full measurements."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput
from wormtrail.core.measure.intensity import INTENSITY_TITLE
from wormtrail.core.measure.quantities import MeasurementGroup, Quantity, has_unreviewed_outlines
from wormtrail.core.measure.solid import EXTENT_TITLE
from wormtrail.core.measure.summary import VOLUME_INTENSITY_TITLE, StructureSummary
from wormtrail.core.measure.ventricle import VentricleAnalysis
from wormtrail.core.model.notes import merge_notes
from wormtrail.core.model.outline import OutlineSource
from wormtrail.core.model.role import StructureRole
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.project.case_records import format_image_index

type Summaries = Mapping[MeasuredStructure, StructureSummary]

MAX_KEY_QUANTITY_COUNT = 4
_MAX_KEY_RESULT_COUNT = 4
# The quantity keys of each type of key result, in descending order of priority.
_VENTRICLE_KEYS = (
    "ejection_fraction",
    "end_diastolic_volume",
    "end_systolic_volume",
    "mass",
    "stroke_volume",
)
_CHEST_KEYS = ("cardiothoracic_ratio", "cardiac_diameter", "thoracic_diameter")
_VOLUME_KEYS = ("volume", "longest_3d_diameter", "suv_max", "craniocaudal_extent", "intensity_mean")
_PLANAR_KEYS = ("area", "long_diameter", "short_diameter")
_KEY_TITLES = {"intensity_mean": "Mean intensity"}
_DEFINITIONS = {
    "long_diameter": "The long diameter is the greatest distance across the outline.",
    "short_diameter": "The short diameter is the longest chord perpendicular to it.",
    "longest_3d_diameter": "The longest 3D diameter is the greatest distance between two boundary points.",
}
_SOURCE_PHRASES = {OutlineSource.SEGMENTED: "segmented automatically"}
# The minimum area that a key result gives in square centimeters.
_MIN_LARGE_AREA_MM2 = 1000
# The minimum value that a key result gives without decimals.
_MIN_INTEGER_VALUE = 100
_GENERAL_CONVENTION = "No normal ranges are given: they depend on the population and the outlining method."


class KeyResult(NamedTuple):
    """One row of the numbers that lead the report."""

    title: str
    quantities: list[Quantity]
    groups: list[MeasurementGroup]
    """The sources of `quantities`, and the groups whose `unavailable_reason` explains a missing one."""

    @property
    def is_provisional(self) -> bool:
        return any(group.provisional for group in self.groups)


def select_key_results(summaries: Summaries) -> list[KeyResult]:
    """Return the ventricular function or cardiothoracic ratio, followed by the other structures' sizes."""
    results, covered_roles = [], set[StructureRole]()
    analyses = _list_analyses(summaries)
    for analysis in analyses:
        groups = [analysis.function, *filter(None, [analysis.mass])]
        title = "Right ventricle" if analysis.ventricle.is_right else "Left ventricle"
        if sum(other.ventricle.is_right == analysis.ventricle.is_right for other in analyses) > 1:
            title = analysis.ventricle.cavity.name
        results.append(_create_key_result(title, groups, _VENTRICLE_KEYS))
        covered_roles |= {StructureRole.CAVITY, StructureRole.WALL}
    for summary in summaries.values():
        for group in summary.measurement_groups:
            if any(quantity.key == _CHEST_KEYS[0] for quantity in group.quantities):
                results.append(_create_key_result(group.title, [group], _CHEST_KEYS))
                covered_roles |= {StructureRole.HEART, StructureRole.LUNG}
    results += [
        _create_size_result(structure.name, summary)
        for structure, summary in summaries.items()
        if structure.role not in covered_roles
    ]
    return results[:_MAX_KEY_RESULT_COUNT]


def list_conventions(summaries: Summaries, key_results: list[KeyResult]) -> list[str]:
    """Return how the key results were measured, and how each structure was outlined."""
    titles_by_note: dict[str, dict[str, None]] = {}
    for result in key_results:
        for group in result.groups:
            for note in group.notes:
                titles_by_note.setdefault(note, {})[result.title] = None
    notes_by_prefix: dict[str, list[str]] = {}
    for note, titles in titles_by_note.items():
        prefix = "" if len(titles) == len(key_results) else f"{', '.join(titles)}: "
        notes_by_prefix.setdefault(prefix, []).append(note)
    groups = [group for summary in summaries.values() for group in summary.measurement_groups]
    is_provisional = any(group.provisional for group in groups)
    keys = [quantity.key for result in key_results for quantity in result.quantities]
    conventions = [
        *(prefix + " ".join(notes) for prefix, notes in notes_by_prefix.items()),
        *(
            note
            for item in _list_analyses(summaries)
            if item.wall_thickness
            for note in item.wall_thickness.notes
        ),
        " ".join(
            merge_notes((group.basis_text for group in groups), (_DEFINITIONS.get(key, "") for key in keys))
        ),
        " ".join(_describe_provenance(structure, is_provisional=is_provisional) for structure in summaries),
        _GENERAL_CONVENTION,
    ]
    return [text for text in conventions if text]


def iter_titled_groups(case_input: MeasurementInput, summaries: Summaries) -> Iterator[MeasurementGroup]:
    """Yield the groups with their structure's name and position. A ventricle has only its cardiac groups."""
    analyses = _list_analyses(summaries)
    for analysis in analyses:
        for group in analysis.groups:
            yield replace(group, title=f"{analysis.ventricle.cavity.name}: {group.title.lower()}")
    for structure, summary in summaries.items():
        if any(structure in (analysis.ventricle.cavity, analysis.ventricle.wall) for analysis in analyses):
            continue
        index = summary.key_image_index
        phase_text = f"Phase {index[1] + 1}" if case_input.series.phase_count > 1 else ""
        position_by_title = {
            **dict.fromkeys(("Size", INTENSITY_TITLE), format_position(case_input, index)),
            **dict.fromkeys(("Volume", EXTENT_TITLE, VOLUME_INTENSITY_TITLE), phase_text),
        }
        for group in summary.measurement_groups:
            position = position_by_title.get(group.title)
            yield replace(
                group,
                title=f"{structure.name}: {group.title.lower()}" if position is not None else group.title,
                notes=(f"{position}.", *group.notes) if position else group.notes,
            )


def format_position(case_input: MeasurementInput, index: ImageIndex, title: str = "") -> str:
    """Return `title` followed by the slice and phase of `index`, such as "Axial, slice 3"."""
    return f"{title}{format_image_index(case_input.series.grid, index)}".lstrip(", ").capitalize()


def _list_analyses(summaries: Summaries) -> list[VentricleAnalysis]:
    """Return the analyses of the ventricles, left before right."""
    analyses = (summary.ventricle_analysis for summary in summaries.values() if summary.ventricle_analysis)
    return sorted(analyses, key=lambda analysis: analysis.ventricle.is_right)


def _create_size_result(name: str, summary: StructureSummary) -> KeyResult:
    """Select the volume's quantities, or else the key image's with the reason why there is no volume."""
    groups = list(summary.measurement_groups)
    volume_groups = [group for group in groups if group.title == "Volume"]
    if volume_groups and not volume_groups[0].unavailable_reason:
        return _create_key_result(name, [group for group in groups if group.title != "Size"], _VOLUME_KEYS)
    size_groups = [group for group in groups if group.title == "Size"]
    return _create_key_result(name, volume_groups + size_groups, _PLANAR_KEYS)


def _create_key_result(title: str, groups: list[MeasurementGroup], keys: tuple[str, ...]) -> KeyResult:
    available = {
        quantity.key: quantity
        for group in groups
        for quantity in group.quantities
        if quantity.unit or quantity.key != "intensity_mean"
    }
    selected = [available[key] for key in keys if key in available][:MAX_KEY_QUANTITY_COUNT]
    return KeyResult(
        title,
        [*map(_simplify_quantity, selected)],
        [group for group in groups if group.unavailable_reason or set(group.quantities) & set(selected)],
    )


def _simplify_quantity(quantity: Quantity) -> Quantity:
    """Return `quantity` with the title, unit and precision of a key result."""
    if quantity.unit == "mm²" and quantity.value >= _MIN_LARGE_AREA_MM2:
        quantity = replace(quantity, value=quantity.value / 100, unit="cm²", decimals=1)
    decimals = 0 if abs(quantity.value) >= _MIN_INTEGER_VALUE else quantity.decimals
    return replace(quantity, title=_KEY_TITLES.get(quantity.key, quantity.title), decimals=decimals)


def _describe_provenance(structure: MeasuredStructure, *, is_provisional: bool) -> str:
    outlines = structure.outlines.values()
    phrases = sorted(
        {_SOURCE_PHRASES.get(outline.origin.source, outline.origin.source) for outline in outlines}
    )
    if any(outline.edited for outline in outlines):
        phrases.append("corrected")
    if has_unreviewed_outlines(outlines):
        phrases.append("not fully reviewed" if is_provisional else "accepted on the measured images")
    else:
        phrases.append("accepted")
    return f"{structure.name}: {', '.join(phrases)}."
