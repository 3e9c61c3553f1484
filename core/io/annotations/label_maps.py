"""The grid, label values and layers that the writers of label maps share."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.series import ImageIndex, Outlined, Series
from wormtrail.core.model.volume import compute_volume_geometry

MAX_LABEL_VALUE = 2**16 - 1
_DEFAULT_COLORS = ("#f0c419", "#2fb8e6", "#e8604c", "#5fd068", "#c678dd", "#f08c2e")


def compute_export_grid(series: Series) -> VolumeGeometry | None:
    """Return the voxel grid of `series` in the patient, or None if it has none.

    A single slice gets a second one at the distance of its thickness, which defines the third axis.
    """
    plane = series.first_image_info.plane
    if plane and series.slice_count == 1 and series.slice_positions is not None:
        origins = plane.origin + np.outer((0, series.metadata.thickness_mm or 1.0), plane.normal)
        return VolumeGeometry((2, *series.shape), np.array(plane.x_step), np.array(plane.y_step), origins)
    try:
        return compute_volume_geometry(series)
    except WormtrailError:
        return None


def get_display_rgb(structure: Outlined, number: int) -> list[int]:
    """Return the 8-bit RGB color of `structure`, or the default for its 1-based `number`."""
    return list(bytes.fromhex((structure.color or _DEFAULT_COLORS[(number - 1) % len(_DEFAULT_COLORS)])[1:]))


def assign_label_values(names: Iterable[str]) -> dict[str, int]:
    """Return a value for each of `names`. "label 7" keeps 7, and the others get the free values in order."""
    names = list(dict.fromkeys(names))
    matches = (re.fullmatch(r"label ([1-9][0-9]{0,4})", name) for name in names)
    fixed_values = {
        match[0]: int(match[1]) for match in matches if match and int(match[1]) <= MAX_LABEL_VALUE
    }
    free_values = (value for value in count(1) if value not in fixed_values.values())
    return {name: fixed_values.get(name) or next(free_values) for name in names}


def select_label_type(values: Iterable[int]) -> np.dtype[Any]:
    """Return the smallest little-endian unsigned type that holds `values`."""
    return np.dtype("u1" if max(values) < 256 else "<u2")


def find_overlaps(structures: Sequence[Outlined], shape: tuple[int, int]) -> set[tuple[int, int]]:
    """Return the index pairs (earlier, later) of the `structures` that share a pixel."""
    overlaps = set()
    for index in {index for structure in structures for index in structure.outlines}:
        numbers = [number for number, structure in enumerate(structures) if index in structure.outlines]
        covered, masks = np.zeros(shape, np.bool_), dict[int, NDArray[np.bool_]]()
        for number in numbers if len(numbers) > 1 else ():
            mask = rasterise(structures[number].outlines[index].contours, shape)
            if (covered & mask).any():
                overlaps |= {(other, number) for other in masks if (masks[other] & mask).any()}
            covered |= mask
            masks[number] = mask
    return overlaps


def draw_labels(
    labeled_structures: Iterable[tuple[int, Outlined]], index: ImageIndex, labels: NDArray[Any]
) -> None:
    """Set the pixels of each (value, structure) on the image at `index` in the (rows, columns) `labels`."""
    for value, structure in labeled_structures:
        if index in structure.outlines:
            labels[rasterise(structure.outlines[index].contours, (len(labels), labels.shape[1]))] = value
