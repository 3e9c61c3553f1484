"""The voxel grid of a stack of parallel slices, and its transforms to patient space (LPS, millimeters).

Arrays are indexed [slice, row, column]. Voxel coordinates are (x, y, z) = (column, row, slice), with voxel
centers on the integers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray

type VolumeShape = tuple[int, int, int]
"""(slice_count, row_count, column_count)"""
type VoxelBox = tuple[slice, slice, slice]
"""An index into a [slice, row, column] array, with explicit `start` and `stop`."""

_UNIFORM_TOLERANCE_VOXELS = 0.1


@dataclass(frozen=True, eq=False)
class VolumeGeometry:
    """At least two slices, which may be unevenly spaced, or sheared as under a tilted gantry."""

    shape: VolumeShape
    x_step: FloatArray
    """(3,) displacement from one column to the next."""
    y_step: FloatArray
    """(3,) displacement from one row to the next."""
    slice_origins: FloatArray
    """(slice_count, 3) center of pixel (0, 0) on each slice, strictly monotonic along the normal."""
    frame_of_reference: str = ""

    @classmethod
    def from_affine(cls, shape: VolumeShape, voxel_to_patient: FloatArray) -> Self:
        """Return the uniform grid of a (4, 4) affine on (x, y, z, 1)."""
        x_step, y_step, z_step, origin = np.asarray(voxel_to_patient, np.float64)[:3].T
        return cls(shape, x_step, y_step, origin + np.arange(shape[0])[:, None] * z_step)

    @cached_property
    def normal(self) -> FloatArray:
        """(3,) unit normal of the slices, pointing toward higher slice indices."""
        cross = np.cross(self.x_step, self.y_step)
        return (
            cross / np.linalg.norm(cross) * np.sign(cross @ (self.slice_origins[-1] - self.slice_origins[0]))
        )

    @cached_property
    def slice_positions(self) -> FloatArray:
        """(slice_count,) increasing distances from the first slice along `normal`."""
        return (self.slice_origins - self.slice_origins[0]) @ self.normal

    @cached_property
    def spacing(self) -> FloatArray:
        """(3,) distances between slices (their median), rows and columns, in array axis order."""
        slice_spacing = np.median(np.diff(self.slice_positions))
        return np.array([slice_spacing, np.linalg.norm(self.y_step), np.linalg.norm(self.x_step)])

    @cached_property
    def voxel_volumes_mm3(self) -> FloatArray:
        """(slice_count,) volume of one voxel of each slice. A slice extends halfway to its neighbors."""
        return np.linalg.norm(np.cross(self.x_step, self.y_step)) * np.gradient(self.slice_positions)

    @cached_property
    def affine(self) -> FloatArray:
        """(4, 4) voxel-to-patient matrix through the first and the last slice. Exact if `is_uniform`."""
        z_step = (self.slice_origins[-1] - self.slice_origins[0]) / (self.shape[0] - 1)
        columns = np.column_stack((self.x_step, self.y_step, z_step, self.slice_origins[0]))
        return np.vstack((columns, (0, 0, 0, 1)))

    @cached_property
    def is_uniform(self) -> bool:
        """Whether `affine` places every slice to within a tenth of a voxel. It may be sheared."""
        return self._is_placed_by(self.affine)

    @cached_property
    def orthogonal_affine(self) -> FloatArray:
        """`affine` with exactly orthogonal axes, which some programs require. Exact if `is_rectilinear`."""
        # Headers round their direction cosines.
        y_step = self.y_step - self.x_step * (self.x_step @ self.y_step) / (self.x_step @ self.x_step)
        y_step *= np.linalg.norm(self.y_step) / np.linalg.norm(y_step)
        z_step = self.normal * self.slice_positions[-1] / (self.shape[0] - 1)
        return np.vstack(
            (np.column_stack((self.x_step, y_step, z_step, self.slice_origins[0])), (0, 0, 0, 1))
        )

    @cached_property
    def is_rectilinear(self) -> bool:
        """Whether the grid is uniform and its slices are not sheared."""
        return self._is_placed_by(self.orthogonal_affine)

    def _is_placed_by(self, affine: FloatArray) -> bool:
        voxels = np.linalg.solve(affine[:3, :3], (self.slice_origins - self.slice_origins[0]).T).T
        expected = np.arange(self.shape[0])[:, None] * (0, 0, 1)
        return bool(np.abs(voxels - expected).max() < _UNIFORM_TOLERANCE_VOXELS)

    def voxel_to_patient(self, voxels: FloatArray) -> FloatArray:
        """Map (..., 3) voxel coordinates to patient space, linearly between and beyond the slices."""
        voxels = np.asarray(voxels, np.float64)
        return self._interpolate_origins(voxels[..., 2]) + voxels[..., :2] @ self._in_plane_steps

    def patient_to_voxel(self, points: FloatArray) -> FloatArray:
        """Map (..., 3) patient coordinates to voxel coordinates. The inverse of `voxel_to_patient`."""
        points, positions = np.asarray(points, np.float64), self.slice_positions
        depth = (points - self.slice_origins[0]) @ self.normal
        lower = np.clip(np.searchsorted(positions, depth) - 1, 0, len(positions) - 2)
        z = lower + (depth - positions[lower]) / (positions[lower + 1] - positions[lower])
        xy = (points - self._interpolate_origins(z)) @ self.patient_to_in_plane
        return np.concatenate((xy, z[..., None]), axis=-1)

    @cached_property
    def patient_to_in_plane(self) -> FloatArray:
        """(3, 2) matrix that maps a displacement from a slice's origin to (x, y)."""
        return np.linalg.pinv(self._in_plane_steps)

    @cached_property
    def _in_plane_steps(self) -> FloatArray:
        return np.array([self.x_step, self.y_step])

    @cached_property
    def _slice_steps(self) -> FloatArray:
        return np.diff(self.slice_origins, axis=0)

    def _interpolate_origins(self, z: FloatArray) -> FloatArray:
        origins = self.slice_origins
        lower = np.clip(np.floor(z).astype(np.intp), 0, len(origins) - 2)
        steps = self._slice_steps.take(lower, axis=0)
        return origins.take(lower, axis=0) + (z - lower)[..., None] * steps
