"""Splitting a structure into lesions: its connected components."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.imaging.labeling import ConnectedComponents
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline_voxels import OutlinesBySlice


def split_lesions(
    outlines: OutlinesBySlice, labels: LabelVolume, slice_widths: FloatArray | None
) -> Sequence[OutlinesBySlice]:
    """Distribute the contours of `outlines` over the components of their voxels `labels`, largest first.

    Voxels that share a face, an edge or a corner are connected (26-connectivity). `slice_widths` weights the
    slices of the series for the order.
    """
    components = ConnectedComponents.from_mask(labels.mask, connect_diagonals=True)
    if components.count < 2:
        return [outlines]
    first_slice, top, left = labels.offset
    sizes = components.compute_sizes(
        np.ones(len(labels.mask)) if slice_widths is None else slice_widths[first_slice:]
    )
    numbers = components.render_values(
        np.arange(1, components.count + 1, dtype=np.min_scalar_type(components.count))
    )
    contours_by_component: dict[int, dict[int, list[Contour]]] = {}
    for slice_index, outline in outlines.items():
        slice_numbers = numbers[slice_index - first_slice]
        for contour in outline.contours if slice_numbers.any() else ():
            number = _find_nearest_component(slice_numbers, contour[0] - (left, top))
            contours_by_component.setdefault(number, {}).setdefault(slice_index, []).append(contour)
    return [
        {
            slice_index: replace(outlines[slice_index], contours=tuple(contours), vertex_confidence=())
            for slice_index, contours in contours_by_component[number].items()
        }
        for number in sorted(contours_by_component, key=lambda number: -sizes[number - 1])
    ]


def _find_nearest_component(components: NDArray[Any], point: FloatArray) -> int:
    """Return the nonzero value of the [row, column] `components` that is nearest to the (x, y) `point`."""
    x, y = point.tolist()
    radius = 2
    while True:
        left, top = max(round(x) - radius, 0), max(round(y) - radius, 0)
        window = components[top : max(round(y) + radius + 1, 0), left : max(round(x) + radius + 1, 0)]
        rows, columns = window.nonzero()
        if len(rows):
            nearest = np.hypot(columns + left - x, rows + top - y).argmin()
            return int(window[rows[nearest], columns[nearest]])
        radius *= 2
