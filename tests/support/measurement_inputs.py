"""Factories of series and outlines with known measurements."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.measure.chambers import apply_slice_limits
from wormtrail.core.measure.inputs import MeasuredStructure, MeasurementInput, MeasurementOptions
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.model.series import (
    ImageInfo,
    ImageReference,
    Outlined,
    Series,
    SeriesMetadata,
    SourceFormat,
)

ANISOTROPIC_SPACING = Spacing(between_rows=0.5, between_columns=2.0)


def make_outline(*contours, status=ReviewStatus.ACCEPTED):
    source = OutlineSource.DRAWN if status is ReviewStatus.ACCEPTED else OutlineSource.SEGMENTED
    return Outline(tuple(np.array(contour, float) for contour in contours), status, OutlineOrigin(source))


def make_rectangle(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def make_circle(radius_mm, center_mm=(60, 40)):
    """Return a physical circle, in the pixel coordinates of `ANISOTROPIC_SPACING`."""
    return create_ellipse(center_mm, (radius_mm, radius_mm), vertex_count=360) / (2.0, 0.5)


def make_blank_series(
    slice_count=1, phase_count=1, spacing=ANISOTROPIC_SPACING, slice_spacing_mm=10.0, pixels=None, **metadata
):
    image = Image(np.zeros((160, 70)) if pixels is None else pixels, spacing)
    grid = tuple(
        tuple(ImageInfo(ImageReference(Path("none")), spacing=spacing) for _ in range(phase_count))
        for _ in range(slice_count)
    )
    positions = (
        tuple(slice_spacing_mm * z for z in range(slice_count))
        if slice_spacing_mm and slice_count > 1
        else None
    )
    return Series(
        "blank",
        SourceFormat.DICOM,
        *image.shape,
        grid,
        lambda _: image,
        SeriesMetadata(**metadata),
        positions,
    )


def make_measurement_input(series, outlines_by_name, **options):
    structures = tuple(
        MeasuredStructure.from_outlined(Outlined(name, outlines))
        for name, outlines in outlines_by_name.items()
    )
    return apply_slice_limits(MeasurementInput(series, structures, MeasurementOptions(**options)))


def remove_image(series, index):
    grid = [
        [None if (z, phase) == index else image_info for phase, image_info in enumerate(row)]
        for z, row in enumerate(series.grid)
    ]
    return replace(series, grid=tuple(map(tuple, grid)))
