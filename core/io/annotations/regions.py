"""Assembly of structures from the polygons and masks that 2D annotation tools save."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, Mask
from wormtrail.core.geometry.editing.regions import subtract_outline, unite_outlines
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.io.annotations.conversion import (
    add_import_notes,
    create_imported_outline,
    trace_imported_mask,
)
from wormtrail.core.io.annotations.polygons import CLIPPED_NOTE, check_polygon, clip_to_image, exceeds_image
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.series import ImageIndex, Outlined

ELLIPSE_VERTEX_COUNT = 256
"""Vertex count at which the polygon's area is within 0.01% of the ellipse's."""


@dataclass(frozen=True, eq=False)
class Region:
    """One drawn shape: even-odd `contours`, with pixel centers on the integers."""

    name: str
    index: ImageIndex
    contours: tuple[Contour, ...]
    is_voxel_based: bool = False
    is_subtracted: bool = False
    """Whether the region is subtracted from all earlier regions of its image, regardless of name."""
    color: str = ""


def convert_corner_polygon(points: Sequence[Sequence[float]] | FloatArray) -> Contour:
    """Validate (n, 2) `points` and move their origin from the corner of the first pixel to its center."""
    contour = np.array(points, np.float64) - 0.5
    if len(contour) > 1 and np.array_equal(contour[0], contour[-1]):
        contour = contour[:-1]
    check_polygon(contour)
    return contour


def assemble_structures(regions: Sequence[Region], shape: tuple[int, int]) -> list[Outlined]:
    """Return the union of the `regions` of each name and image, clipped to `shape` (rows, columns)."""
    regions_by_name: dict[str, dict[ImageIndex, list[Region]]] = {}
    for region in regions:
        if not region.is_subtracted:
            regions_by_name.setdefault(region.name, {}).setdefault(region.index, []).append(region)
            continue
        for regions_by_index in regions_by_name.values():
            regions_by_index.get(region.index, []).append(region)
    structures = []
    for name, regions_by_index in regions_by_name.items():
        named_regions = [region for group in regions_by_index.values() for region in group]
        outlines = {
            index: outline
            for index, group in regions_by_index.items()
            if (outline := _combine_regions(group, shape)).contours
        }
        is_clipped = any(exceeds_image(region.contours, shape) for region in named_regions)
        structure = Outlined(name, outlines, named_regions[0].color)
        structures.append(add_import_notes(structure, [CLIPPED_NOTE] if is_clipped else []))
    return structures


def _combine_regions(regions: Sequence[Region], shape: tuple[int, int]) -> Outline:
    if any(region.is_voxel_based for region in regions):
        mask: Mask = np.zeros(shape, np.bool_)
        for region in regions:
            mask[rasterise(region.contours, shape)] = not region.is_subtracted
        return trace_imported_mask(mask)
    outlines: list[tuple[Contour, ...]] = []
    for region in regions:
        if region.is_subtracted:
            outlines = [subtract_outline(unite_outlines(outlines), region.contours)]
        else:
            is_clipped = exceeds_image(region.contours, shape)
            outlines.append(clip_to_image(region.contours, shape) if is_clipped else region.contours)
    return create_imported_outline(unite_outlines(outlines))
