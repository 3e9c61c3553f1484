"""Measurements of outlines on one image."""

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour
from wormtrail.core.geometry.contour import compute_perimeter
from wormtrail.core.geometry.editing.regions import get_largest_contour
from wormtrail.core.geometry.raster import trace
from wormtrail.core.measure.distances import BoundaryDistances
from wormtrail.core.measure.extents import (
    compute_diameters,
    compute_ellipse_axes,
    compute_ellipse_circumference,
)
from wormtrail.core.measure.inputs import (
    MeasuredStructure,
    MeasurementInput,
    compute_overlap_area,
    compute_pixel_area,
)
from wormtrail.core.measure.quantities import MeasurementGroup, Quantity, has_unreviewed_outlines
from wormtrail.core.measure.scale import PixelScale
from wormtrail.core.model.image import LengthBasis
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.outline_voxels import compute_pixel_box, rasterize_in_box
from wormtrail.core.model.series import ImageIndex, Series


def measure_size(
    measurement_input: MeasurementInput, structure: MeasuredStructure, index: ImageIndex
) -> MeasurementGroup:
    """Return the area, perimeter, diameters and equivalent ellipse, in mm if the image is calibrated."""
    outline = structure.outlines[index]
    scale = PixelScale.from_series(measurement_input.series, index, *outline.contours)
    unit = scale.unit
    contours = [contour * scale.pixel_size for contour in _get_measured_contours(outline)]
    largest_contour = get_largest_contour(contours)
    long_diameter, short_diameter = compute_diameters(largest_contour)
    major_axis, minor_axis = compute_ellipse_axes(largest_contour)
    circumference = compute_ellipse_circumference(major_axis, minor_axis)
    area = compute_pixel_area(outline) * scale.width * scale.height
    quantities: tuple[Quantity, ...] = (
        Quantity("area", "Area", area, f"{unit}²", 0 if area >= 100 else 1),
        Quantity("perimeter", "Perimeter", sum(map(compute_perimeter, contours)), unit),
        Quantity("long_diameter", "Long diameter", long_diameter, unit),
        Quantity("short_diameter", "Short diameter", short_diameter, unit),
        Quantity("ellipse_major", "Ellipse, major axis", major_axis, unit),
        Quantity("ellipse_minor", "Ellipse, minor axis", minor_axis, unit),
        Quantity("ellipse_circumference", "Ellipse, circumference", circumference, unit),
    )
    notes: tuple[str, ...] = (
        ("The diameters and the ellipse are those of the largest contour.",) if len(contours) > 1 else ()
    )
    if scale.basis is LengthBasis.DETECTOR and (
        factor := _read_magnification(measurement_input.series, index)
    ):
        quantities += (
            Quantity("area_corrected", "Area, corrected", area / factor**2, f"{unit}²"),
            Quantity("long_diameter_corrected", "Long diameter, corrected", long_diameter / factor, unit),
            Quantity("short_diameter_corrected", "Short diameter, corrected", short_diameter / factor, unit),
        )
        notes += (
            f"Corrected values are estimates in the patient, for the stated magnification of {factor:g}.",
        )
    return MeasurementGroup("Size", quantities, scale.basis, has_unreviewed_outlines([outline]), notes)


def _get_measured_contours(outline: Outline) -> tuple[Contour, ...]:
    """Retrace a voxel-based `outline`, because a project smooths its contours differently for display."""
    if not outline.is_voxel_based:
        return outline.contours
    return trace(rasterize_in_box(outline, compute_pixel_box(outline))) or outline.contours


def _read_magnification(series: Series, index: ImageIndex) -> float | None:
    try:
        return series.image(*index).magnification_factor
    except WormtrailError:  # The size at the detector needs no access to the file.
        return None


def measure_agreement(
    measurement_input: MeasurementInput,
    first: MeasuredStructure,
    second: MeasuredStructure,
    index: ImageIndex,
) -> MeasurementGroup:
    """Return the overlap of two structures at `index`, and their boundary distances."""
    outlines = first.outlines[index], second.outlines[index]
    scale = PixelScale.from_series(
        measurement_input.series, index, *outlines[0].contours, *outlines[1].contours
    )
    overlap_sum = compute_overlap_area(*outlines) + compute_overlap_area(*outlines[::-1])
    dice = overlap_sum / sum(map(compute_pixel_area, outlines)) if overlap_sum else 0.0
    distances = BoundaryDistances.from_outline_pairs([outlines], scale)
    quantities = (
        Quantity("dice", "Dice", dice, decimals=3),
        Quantity("jaccard", "Jaccard", dice / (2 - dice), decimals=3),
        Quantity("mean_distance", "Mean distance", distances.mean, scale.unit, 2),
        Quantity("hausdorff_95", "95% Hausdorff distance", distances.hausdorff_95, scale.unit, 2),
    )
    return MeasurementGroup("Agreement", quantities, scale.basis, has_unreviewed_outlines(outlines))
