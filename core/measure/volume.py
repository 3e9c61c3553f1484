"""Volumes by slice summation. Each slice's thickness is derived from the positions of its neighbors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput, compute_pixel_area
from wormtrail.core.measure.quantities import (
    MeasurementGroup,
    Quantity,
    format_index_ranges,
    has_unreviewed_outlines,
)
from wormtrail.core.measure.scale import PixelScale
from wormtrail.core.model.image import LengthBasis
from wormtrail.core.model.role import StructureRole
from wormtrail.core.model.series import Series

# The maximum ratio of a slice interval to the median. A larger interval indicates a missing slice.
_MAX_INTERVAL_RATIO = 1.5


@dataclass(frozen=True)
class VolumeMeasurement:
    """The volume of one structure in one phase. It is valid only if `unavailable_reason` is empty."""

    phase: int
    slice_indices: tuple[int, ...]
    """The slices that are outlined and not excluded."""
    unavailable_reason: str = ""
    volume_ml: float = 0.0
    ml_per_pixel: Mapping[int, float] = field(default_factory=dict)
    """The voxel volume, by slice index."""
    basis: LengthBasis = LengthBasis.PIXELS
    provisional: bool = False
    voxel_count: int | None = None
    """None unless all outlines are voxel-based."""
    lacks_end_image: bool = False
    """Whether the volume is unavailable because an image beside the first or last outline is missing."""
    gap_slices: tuple[int, ...] = ()
    """The slices without an outline that make the volume unavailable."""
    ml_by_slice: Mapping[int, float] = field(default_factory=dict)
    """The contribution of each slice to `volume_ml`, in slice order."""


def compute_volume(
    measurement_input: MeasurementInput, structure: MeasuredStructure, phase: int
) -> VolumeMeasurement:
    """Sum area times slice thickness over the outlined slices. Drawn outlines must be contiguous."""
    series = measurement_input.series
    outlines = measurement_input.get_included_outlines(structure, phase)
    slice_indices = tuple(outlines)
    if series.slice_positions is None:
        return VolumeMeasurement(phase, slice_indices, "The slices have no known positions.")
    # A ventricle is contiguous, so an empty slice in it is a gap even in a label volume.
    is_ventricular = series.phase_count > 1 and structure.role in (StructureRole.CAVITY, StructureRole.WALL)
    counted_slices = {z for z, outline in outlines.items() if outline.is_voxel_based and not is_ventricular}
    if len(slice_indices) < 2 and not counted_slices:
        return VolumeMeasurement(phase, slice_indices, "A volume needs outlines on at least two slices.")
    gap_slices = [
        z
        for lower, upper in pairwise(slice_indices)
        for z in _list_skipped_slices(measurement_input, phase, lower, upper)
        if not {lower, upper} <= counted_slices or (z, phase) in structure.rejected_indices
    ]
    if gap_slices:
        reason = f"There is a gap in the outlines, at {format_index_ranges('slice', gap_slices)}."
        return VolumeMeasurement(phase, slice_indices, reason, gap_slices=tuple(gap_slices))
    for z in (slice_indices[0] - 1, slice_indices[-1] + 1):
        is_included = 0 <= z < series.slice_count and measurement_input.is_included(structure, (z, phase))
        if is_included and series.grid[z][phase] is None:
            reason = f"The image of slice {z + 1} is missing, and the structure may extend into it."
            return VolumeMeasurement(phase, slice_indices, reason, lacks_end_image=True)
    scales = {z: PixelScale.from_outline(series, (z, phase), outline) for z, outline in outlines.items()}
    if any(scale.basis is LengthBasis.PIXELS for scale in scales.values()):
        return VolumeMeasurement(phase, slice_indices, "The images have no calibration.")
    summed_slices = _list_summed_slices(series, phase, slice_indices)
    positions = [series.slice_positions[z] for z in summed_slices]
    thicknesses_mm = dict(zip(summed_slices, np.gradient(positions).tolist(), strict=True))
    ml_per_pixel = {z: scale.width * scale.height * thicknesses_mm[z] / 1000 for z, scale in scales.items()}
    areas = {z: compute_pixel_area(outline) for z, outline in outlines.items()}
    ml_by_slice = {z: area * ml_per_pixel[z] for z, area in areas.items()}
    is_voxel_based = all(outline.is_voxel_based for outline in outlines.values())
    return VolumeMeasurement(
        phase,
        slice_indices,
        volume_ml=sum(ml_by_slice.values()),
        ml_by_slice=ml_by_slice,
        ml_per_pixel=ml_per_pixel,
        basis=scales[slice_indices[0]].basis,
        provisional=has_unreviewed_outlines(outlines.values()),
        voxel_count=round(sum(areas.values())) if is_voxel_based else None,
    )


def compute_volume_curve(
    measurement_input: MeasurementInput, structure: MeasuredStructure
) -> list[VolumeMeasurement]:
    """Return one measurement for each phase, including the unavailable ones."""
    phases = range(measurement_input.series.phase_count)
    return [compute_volume(measurement_input, structure, phase) for phase in phases]


def summarize_volume(measurement_input: MeasurementInput, volume: VolumeMeasurement) -> MeasurementGroup:
    if volume.unavailable_reason:
        return MeasurementGroup("Volume", unavailable_reason=volume.unavailable_reason)
    quantities = [Quantity("volume", "Volume", volume.volume_ml, "ml", 1 if volume.volume_ml >= 10 else 3)]
    method = "Slice summation"
    if volume.voxel_count is not None:
        quantities.append(Quantity("voxel_count", "Voxels", volume.voxel_count, decimals=0))
        method = "Voxel count"
    notes = (
        f"{method} of {format_index_ranges('slice', volume.slice_indices)}.",
        *iter_stack_notes(measurement_input, volume),
    )
    return MeasurementGroup("Volume", tuple(quantities), volume.basis, volume.provisional, notes)


def iter_stack_notes(measurement_input: MeasurementInput, volume: VolumeMeasurement) -> Iterator[str]:
    """Yield notes on excluded slices, missing slices and truncation. `volume` must be available."""
    series = measurement_input.series
    assert series.slice_positions
    if excluded_slices := measurement_input.options.excluded_slices:
        yield f"Excluded: {format_index_ranges('slice', excluded_slices)}."
    if any(
        _list_skipped_slices(measurement_input, volume.phase, *pair)
        for pair in pairwise(volume.slice_indices)
    ):
        yield "The slices in between are empty, and count as zero."
    summed_slices = _list_summed_slices(series, volume.phase, volume.slice_indices)
    outlined_slices = set(volume.slice_indices)
    median_interval_mm = np.median(np.diff(series.slice_positions))
    for lower, upper in pairwise(summed_slices):
        interval_mm = series.slice_positions[upper] - series.slice_positions[lower]
        is_outlined = lower in outlined_slices or upper in outlined_slices
        if is_outlined and interval_mm > _MAX_INTERVAL_RATIO * median_interval_mm:
            yield (
                f"A slice is missing between slices {lower + 1} and {upper + 1}, which are "
                f"{interval_mm:.3g} mm apart. They stand in for it."
            )
    if volume.slice_indices[0] == 0 or volume.slice_indices[-1] == series.slice_count - 1:
        yield "The outlines reach the end of the stack; anything beyond it is not counted."


def _list_skipped_slices(
    measurement_input: MeasurementInput, phase: int, lower: int, upper: int
) -> list[int]:
    """Return the slices strictly between `lower` and `upper` that have an image and are not excluded."""
    grid, excluded_slices = measurement_input.series.grid, measurement_input.options.excluded_slices
    return [z for z in range(lower + 1, upper) if grid[z][phase] and z not in excluded_slices]


def _list_summed_slices(series: Series, phase: int, slice_indices: tuple[int, ...]) -> list[int]:
    """Return all slices except the missing images within `slice_indices`, whose neighbors replace them."""
    return [
        z
        for z, image_infos in enumerate(series.grid)
        if image_infos[phase] or not slice_indices[0] < z < slice_indices[-1]
    ]
