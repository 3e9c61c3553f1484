"""Locating the slices of a short-axis stack on a long-axis image of the same study."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.series import ImageIndex, Series

_MAX_NORMAL_COSINE = 0.35
"""The maximum absolute cosine between the normals of a short-axis and a long-axis plane."""
_MAX_CENTER_DISTANCE_MM = 20
"""The maximum distance from the ventricle's center to a long-axis plane."""
_CUT_LINE_LENGTH_MM = 110


@dataclass(frozen=True, eq=False)
class LongAxisView:
    series: Series
    slice_index: int
    cut_lines: FloatArray
    """Shape (short-axis slices, 2, 2): the (x, y) endpoints of each intersection, in long-axis pixels."""

    def get_image_index(self, cycle_fraction: float) -> ImageIndex:
        """Return the image at `cycle_fraction`, from 0 to 1, of the cardiac cycle."""
        phase_count = self.series.phase_count
        return self.slice_index, round(cycle_fraction * phase_count) % phase_count


def find_long_axis_view(
    stack: Series, center_lps: FloatArray, candidates: Iterable[Series]
) -> LongAxisView | None:
    """Return the plane among `candidates` that is perpendicular to `stack` and nearest to `center_lps`.

    It must have the study and the frame of reference of `stack`. A cine takes precedence over a still image.
    """
    stack_planes = [plane for z in range(stack.slice_count) if (plane := _get_slice_plane(stack, z))]
    identity = stack.metadata.study_uid, stack.metadata.frame_of_reference
    if len(stack_planes) < stack.slice_count or not all(identity):
        return None
    matches = []
    for series in candidates:
        if (series.metadata.study_uid, series.metadata.frame_of_reference) != identity:
            continue
        for z in range(series.slice_count):
            plane = _get_slice_plane(series, z)
            if plane and abs(plane.normal @ stack_planes[0].normal) < _MAX_NORMAL_COSINE:
                distance_mm = abs(plane.normal @ (center_lps - plane.origin))
                if distance_mm < _MAX_CENTER_DISTANCE_MM:
                    matches.append(((series.phase_count == 1, distance_mm), series, z, plane))
    if not matches:
        return None
    _, series, z, plane = min(matches, key=lambda match: match[0])
    return LongAxisView(
        series, z, np.array([_compute_cut_line(plane, other, center_lps) for other in stack_planes])
    )


def _get_slice_plane(series: Series, slice_index: int) -> ImagePlane | None:
    return next((image_info.plane for image_info in series.grid[slice_index] if image_info), None)


def _compute_cut_line(plane: ImagePlane, other: ImagePlane, center_lps: FloatArray) -> FloatArray:
    """Return the (2, 2) endpoints, in the pixels of `plane`, of its intersection with `other`."""
    direction = np.cross(plane.normal, other.normal)
    direction /= np.linalg.norm(direction)
    midpoint = np.linalg.solve(
        [plane.normal, other.normal, direction],
        [plane.normal @ plane.origin, other.normal @ other.origin, direction @ center_lps],
    )
    return plane.patient_to_pixel(midpoint + np.outer((-0.5, 0.5), _CUT_LINE_LENGTH_MM * direction))
