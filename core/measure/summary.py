"""All measurements of one structure in one case, for the results table and the report."""

from dataclasses import dataclass, replace

from wormtrail.core.errors import WormtrailError
from wormtrail.core.measure.cardiothoracic import measure_cardiothoracic_ratio
from wormtrail.core.measure.chambers import is_ventricle
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput, compute_pixel_area
from wormtrail.core.measure.intensity import INTENSITY_TITLE, measure_intensity, measure_pooled_intensity
from wormtrail.core.measure.lesions import split_lesions
from wormtrail.core.measure.planar import measure_size
from wormtrail.core.measure.quantities import MeasurementGroup
from wormtrail.core.measure.solid import measure_extent
from wormtrail.core.measure.ventricle import VentricleAnalysis, analyze_ventricle
from wormtrail.core.measure.volume import compute_volume, summarize_volume
from wormtrail.core.model.outline_voxels import rasterize_slices
from wormtrail.core.model.role import StructureRole
from wormtrail.core.model.series import ImageIndex
from wormtrail.core.progress import ProgressCallback, ignore_progress, iter_with_progress

VOLUME_INTENSITY_TITLE = "Intensity of the whole volume"


@dataclass(frozen=True)
class StructureSummary:
    key_image_index: ImageIndex
    """The (slice, phase) on which the size is measured. The whole structure is measured in its phase."""
    measurement_groups: tuple[MeasurementGroup, ...]
    ventricle_analysis: VentricleAnalysis | None = None
    """None unless the structure is a ventricular cavity in a cine."""


def select_key_image(measurement_input: MeasurementInput, structure: MeasuredStructure) -> ImageIndex:
    """Return the index of the largest outline in the phase of maximum area. Excluded slices have area 0."""
    areas = {
        index: compute_pixel_area(outline) if measurement_input.is_included(structure, index) else 0.0
        for index, outline in sorted(measurement_input.get_reported_outlines(structure).items())
    }
    phase_totals = dict.fromkeys(sorted({phase for _, phase in areas}), 0.0)
    for (_, phase), area in areas.items():
        phase_totals[phase] += area
    key_phase = max(phase_totals, key=phase_totals.__getitem__)
    return max((index for index in areas if index[1] == key_phase), key=areas.__getitem__)


def measure_image(
    measurement_input: MeasurementInput, structure: MeasuredStructure, index: ImageIndex
) -> list[MeasurementGroup]:
    """Return the size and intensity at `index`. A read error makes the last group unavailable."""
    size = _measure_size_if_readable(measurement_input, structure, index)
    if size.unavailable_reason:
        return [size]
    return [size, _measure_image_intensity(measurement_input, structure, index)]


def measure_whole_structure(
    measurement_input: MeasurementInput,
    structure: MeasuredStructure,
    phase: int,
    progress: ProgressCallback = ignore_progress,
) -> list[MeasurementGroup]:
    """Return the extent, if there is a volume, and the intensity of all included slices in `phase`."""
    series, outlines = measurement_input.series, measurement_input.get_included_outlines(structure, phase)
    if not outlines:
        return []
    slice_indices = iter_with_progress(outlines, progress, "Measuring")
    try:
        intensity = measure_pooled_intensity((series.image(z, phase), outlines[z]) for z in slice_indices)
    except WormtrailError:
        intensity = _create_unreadable_group(INTENSITY_TITLE)
    groups = [replace(intensity, title=VOLUME_INTENSITY_TITLE)]
    volume = compute_volume(measurement_input, structure, phase)
    if not volume.unavailable_reason:
        groups.insert(0, measure_extent(measurement_input, structure, volume, progress))
    return groups


def list_lesions(
    measurement_input: MeasurementInput, structure: MeasuredStructure
) -> list[MeasuredStructure]:
    """Return the connected components of `structure` in the phase of its key image, largest first."""
    if not structure.outlines:
        return []
    series, (_, phase) = measurement_input.series, select_key_image(measurement_input, structure)
    outlines = measurement_input.get_included_outlines(structure, phase)
    lesions = split_lesions(outlines, rasterize_slices(outlines, series.shape), series.slice_widths)
    return [
        replace(
            structure,
            role=StructureRole.NONE,
            outlines={(z, phase): outline for z, outline in lesion.items()},
        )
        for lesion in lesions
        if lesion
    ]


def summarize_structure(
    measurement_input: MeasurementInput, structure: MeasuredStructure, index: ImageIndex | None = None
) -> StructureSummary:
    """Measure `structure`, which must have an outline. `index` defaults to the key image."""
    index = index or select_key_image(measurement_input, structure)
    has_function = is_ventricle(measurement_input, structure)
    analysis = analyze_ventricle(measurement_input, structure) if has_function else None
    groups = analysis.groups if analysis else []
    if measurement_input.series.slice_count > 1:
        groups.append(
            summarize_volume(measurement_input, compute_volume(measurement_input, structure, index[1]))
        )
    if structure is _find_ratio_structure(measurement_input) and (
        ratio := measure_cardiothoracic_ratio(measurement_input)
    ):
        groups.append(ratio)
    if measurement_input.series.slice_count > 1:
        groups += measure_whole_structure(measurement_input, structure, index[1])
        groups.append(_measure_size_if_readable(measurement_input, structure, index))
    else:
        groups += measure_image(measurement_input, structure, index)
    return StructureSummary(index, tuple(groups), analysis)


def _measure_size_if_readable(
    measurement_input: MeasurementInput, structure: MeasuredStructure, index: ImageIndex
) -> MeasurementGroup:
    try:
        return measure_size(measurement_input, structure, index)
    except WormtrailError:
        return _create_unreadable_group("Size")


def _measure_image_intensity(
    measurement_input: MeasurementInput, structure: MeasuredStructure, index: ImageIndex
) -> MeasurementGroup:
    try:
        return measure_intensity(measurement_input.series.image(*index), structure.outlines[index])
    except WormtrailError:
        return _create_unreadable_group(INTENSITY_TITLE)


def _create_unreadable_group(title: str) -> MeasurementGroup:
    # The error's own message contains the file path, which may identify the patient.
    return MeasurementGroup(title, unavailable_reason="The image cannot be read.")


def _find_ratio_structure(measurement_input: MeasurementInput) -> MeasuredStructure | None:
    """Return the structure that reports the cardiothoracic ratio: the heart, or else the first lung."""
    structures = measurement_input.get_structures_with_role(StructureRole.HEART)
    if not structures and measurement_input.options.cardiac:
        structures = measurement_input.get_structures_with_role(StructureRole.LUNG)
    return structures[0] if structures else None
