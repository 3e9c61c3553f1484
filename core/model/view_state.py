"""The three planes of a multiplanar view, and the cursor at which they intersect."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import product
from typing import Self

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.patient import ImagePlane, to_vector
from wormtrail.core.geometry.volume import VolumeGeometry

# The maximum sample count per axis of an oblique reformat, unless the volume itself has more.
_MAX_OBLIQUE_SAMPLE_COUNT = 640
_ALIGNMENT_TOLERANCE = 1e-4


class Orientation(IntEnum):
    """The value is the LPS axis that is normal to the plane."""

    SAGITTAL = 0
    CORONAL = 1
    AXIAL = 2


# The LPS axes along a reformat's x and y. The superior end of axis 2 is at the top.
_IN_PLANE_AXES = {Orientation.SAGITTAL: (1, 2), Orientation.CORONAL: (0, 2), Orientation.AXIAL: (0, 1)}


@dataclass(frozen=True, eq=False)
class PlaneGrid:
    """Three families of planes through a volume: its slices, and two that are normal to patient axes.

    The acquired slices represent the nearest orientation. If the volume is uniform and aligned with the
    patient axes, each pixel of a reformat is one voxel.
    """

    geometry: VolumeGeometry

    @cached_property
    def acquired_orientation(self) -> Orientation:
        return Orientation(int(np.abs(self.geometry.normal).argmax()))

    @cached_property
    def normals(self) -> FloatArray:
        """(3, 3) unit normals, indexed by `Orientation`."""
        normals = np.eye(3)
        normals[self.acquired_orientation] = self.geometry.normal
        return normals

    @cached_property
    def positions(self) -> tuple[FloatArray, ...]:
        """For each `Orientation`, the increasing distances of its planes from the patient origin."""
        positions = [origin + step * np.arange(count) for origin, step, count in self._axis_samples]
        positions[self.acquired_orientation] = self.geometry.slice_origins @ self.geometry.normal
        return tuple(positions)

    def get_shape(self, orientation: Orientation) -> tuple[int, int]:
        """Return the (rows, columns) of the planes of `orientation`."""
        if orientation is self.acquired_orientation:
            return self.geometry.shape[1:]
        x_axis, y_axis = _IN_PLANE_AXES[orientation]
        return self._axis_samples[y_axis][2], self._axis_samples[x_axis][2]

    def compute_plane(self, orientation: Orientation, index: int) -> ImagePlane:
        """Return plane number `index` of `orientation`. A reformat has the radiological orientation."""
        geometry = self.geometry
        if orientation is self.acquired_orientation:
            return ImagePlane(
                *map(to_vector, (geometry.slice_origins[index], geometry.x_step, geometry.y_step))
            )
        origin, spacing, counts = np.array(self._axis_samples).T
        origin[2] += spacing[2] * (counts[2] - 1)
        origin[orientation] = self.positions[orientation][index]
        x_step, y_step = np.diag(spacing * (1, 1, -1))[list(_IN_PLANE_AXES[orientation])]
        return ImagePlane(to_vector(origin), to_vector(x_step), to_vector(y_step))

    @cached_property
    def _axis_samples(self) -> list[tuple[float, float, int]]:
        """(first coordinate, spacing, count) along each patient axis, spanning all voxel centers."""
        geometry = self.geometry
        in_plane_corners = np.array(list(product((0, geometry.shape[2] - 1), (0, geometry.shape[1] - 1))))
        corners = geometry.slice_origins[:, None] + in_plane_corners @ (geometry.x_step, geometry.y_step)
        origin, extent = corners.min(axis=(0, 1)), np.ptp(corners, axis=(0, 1))
        steps = np.abs(geometry.affine[:3, :3])
        is_aligned = (steps.max(axis=0) > (1 - _ALIGNMENT_TOLERANCE) * steps.sum(axis=0)).all()
        if is_aligned and geometry.is_uniform:
            spacing = steps.max(axis=1)
        else:
            max_count = max(_MAX_OBLIQUE_SAMPLE_COUNT, *geometry.shape)
            spacing = np.maximum(geometry.spacing.min(), extent / (max_count - 1))
        counts = np.round(extent / spacing).astype(int) + 1
        return list(zip(origin.tolist(), spacing.tolist(), counts.tolist(), strict=True))


@dataclass(frozen=True)
class MultiplanarState:
    """One plane of each orientation. Methods that move the cursor return a new state."""

    grid: PlaneGrid
    indices: tuple[int, ...]
    """The index of the current plane, for each `Orientation`."""

    @classmethod
    def from_slice(cls, geometry: VolumeGeometry, slice_index: int) -> Self:
        """Return the state whose cursor is at the center of a slice."""
        center = np.array([geometry.shape[2] // 2, geometry.shape[1] // 2, slice_index])
        return cls(PlaneGrid(geometry), (0, 0, 0)).move_cursor(geometry.voxel_to_patient(center))

    @cached_property
    def cursor(self) -> FloatArray:
        """(3,) patient coordinates of the point that lies on all three planes."""
        distances = [
            positions[index] for positions, index in zip(self.grid.positions, self.indices, strict=True)
        ]
        return np.linalg.solve(self.grid.normals, distances).astype(np.float64, copy=False)

    @property
    def slice_index(self) -> int:
        return self.indices[self.grid.acquired_orientation]

    def compute_plane(self, orientation: Orientation) -> ImagePlane:
        return _get_plane(self.grid, orientation, self.indices[orientation])

    def move_cursor(self, point: FloatArray) -> Self:
        """Select the plane of each orientation that is nearest to the (3,) patient coordinates `point`."""
        pairs = zip(self.grid.positions, self.grid.normals @ point, strict=True)
        return replace(
            self, indices=tuple(int(np.abs(positions - distance).argmin()) for positions, distance in pairs)
        )

    def select_plane(self, orientation: Orientation, index: int) -> Self:
        """Select plane `index` of `orientation`, clamped to the volume. The other planes are unchanged."""
        indices = list(self.indices)
        indices[orientation] = min(max(index, 0), len(self.grid.positions[orientation]) - 1)
        return replace(self, indices=tuple(indices))


# Cached: scrolling does not change the other two planes, which each frame requests repeatedly.
_get_plane = lru_cache(maxsize=8)(PlaneGrid.compute_plane)
