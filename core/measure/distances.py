"""Distances between the boundaries of two structures, in a plane or in three dimensions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.contour import compute_perimeter
from wormtrail.core.geometry.overlap import compute_boundary_distances
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.measure.scale import PixelScale
from wormtrail.core.measure.voxels import find_boundary_faces
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Outline

# The margin for rounding error, because distances on a voxel grid often equal the tolerance.
_TOLERANCE_MARGIN = 1e-6


class _DirectedDistances(NamedTuple):
    """The distances from the elements of one boundary to the other boundary."""

    distances: FloatArray
    weights: FloatArray
    """The length or area of each element."""


@dataclass(frozen=True, eq=False)
class BoundaryDistances:
    """Statistics of the distances in both directions, weighted by boundary length or surface area."""

    directions: tuple[_DirectedDistances, _DirectedDistances]

    @classmethod
    def from_outline_pairs(cls, pairs: Iterable[tuple[Outline, Outline]], scale: PixelScale) -> Self:
        """Pool the distances of one or more `pairs`, in `scale.unit`. Each pair must lie on one image."""
        forward: list[tuple[FloatArray, FloatArray]] = []
        backward: list[tuple[FloatArray, FloatArray]] = []
        for pair in pairs:
            first, second = ([contour * scale.pixel_size for contour in outline.contours] for outline in pair)
            for samples, source, target in ((forward, first, second), (backward, second, first)):
                distances = compute_boundary_distances(source, target)
                length = sum(map(compute_perimeter, source)) / len(distances)
                samples.append((distances, np.full(len(distances), length)))
        return cls((_DirectedDistances(*np.hstack(forward)), _DirectedDistances(*np.hstack(backward))))

    @classmethod
    def from_label_volumes(cls, first: LabelVolume, second: LabelVolume, geometry: VolumeGeometry) -> Self:
        """Measure in mm between the centers of the boundary faces. Neither volume may be empty."""
        from scipy.spatial import KDTree  # slow to import

        faces = find_boundary_faces(first), find_boundary_faces(second)
        points = [geometry.voxel_to_patient(voxels) for voxels in faces]
        forward, backward = (
            _DirectedDistances(
                # Compacting the k-d tree's nodes makes queries far from a surface many times slower.
                KDTree(points[1 - side], 64, compact_nodes=False, balanced_tree=False).query(points[side])[0],
                _compute_face_areas(faces[side], geometry),
            )
            for side in (0, 1)
        )
        return cls((forward, backward))

    @property
    def mean(self) -> float:
        """The average of the two directed mean distances."""
        return sum(float(np.average(values, weights=weights)) for values, weights in self.directions) / 2

    @property
    def hausdorff_95(self) -> float:
        """The maximum of the two directed 95th percentiles."""
        return max(
            float(np.percentile(values, 95, weights=weights, method="inverted_cdf"))
            for values, weights in self.directions
        )

    @property
    def hausdorff(self) -> float:
        """The maximum distance."""
        return max(float(values.max()) for values, _ in self.directions)

    def compute_surface_dice(self, tolerance: float) -> float:
        """Return the fraction of both boundaries that is within `tolerance` of the other boundary."""
        values, weights = np.hstack(self.directions)
        return float(np.average(values <= tolerance + _TOLERANCE_MARGIN, weights=weights))


def _compute_face_areas(faces: FloatArray, geometry: VolumeGeometry) -> FloatArray:
    """Return the (n,) areas in mm² of the (n, 3) `faces` from `find_boundary_faces`."""
    _, row_spacing, column_spacing = geometry.spacing
    slice_indices = faces[:, 2].astype(np.intp).clip(0, geometry.shape[0] - 1)
    slice_widths = np.gradient(geometry.slice_positions)[slice_indices]
    is_normal_axis = faces % 1 != 0
    return np.select(
        [is_normal_axis[:, 0], is_normal_axis[:, 1]],
        [row_spacing * slice_widths, column_spacing * slice_widths],
        row_spacing * column_spacing,
    )
