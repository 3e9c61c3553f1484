"""The coarse grid on which a draft is solved, which makes its cost independent of the structure's size."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry


@dataclass(frozen=True, eq=False)
class BlockGrid:
    """A partition of `geometry` into blocks of whole voxels, at least two along each axis."""

    geometry: VolumeGeometry
    edges: tuple[np.ndarray, ...]
    """For each array axis, the index of each block's first voxel, followed by the voxel count."""

    @classmethod
    def from_geometry(cls, geometry: VolumeGeometry, max_block_count: int) -> Self:
        """Choose blocks that are as nearly cubic in millimeters as the voxels allow."""
        shape, block_size_mm = np.array(geometry.shape), geometry.spacing.min()
        counts = shape
        while counts.prod() > max_block_count:
            block_size_mm *= 1.05
            counts = np.ceil(shape / np.maximum(np.round(block_size_mm / geometry.spacing), 1)).clip(min=2)
        edges = (
            np.linspace(0, size, int(count) + 1).round() for size, count in zip(shape, counts, strict=True)
        )
        return cls(geometry, tuple(axis_edges.astype(np.intp) for axis_edges in edges))

    @cached_property
    def centers(self) -> list[FloatArray]:
        """For each array axis, the voxel coordinate of each block's center."""
        return [(edges[:-1] + edges[1:] - 1) / 2 for edges in self.edges]

    @cached_property
    def block_geometry(self) -> VolumeGeometry:
        """The grid of the blocks' centers, evenly spaced within a slice."""
        geometry, (z, y, x) = self.geometry, self.centers
        origins = geometry.voxel_to_patient(np.column_stack(np.broadcast_arrays(x[0], y[0], z)))
        x_step, y_step = geometry.x_step * np.diff(x).mean(), geometry.y_step * np.diff(y).mean()
        return VolumeGeometry((len(z), len(y), len(x)), x_step, y_step, origins)

    def downsample(self, values: np.ndarray) -> Float32Array:
        """Return the mean of the [slice, row, column] `values` in each block."""
        z, y, x = self.edges
        sums = np.array([slab.sum(axis=0, dtype=np.float32) for slab in np.split(values, z[1:-1])])
        sums = np.add.reduceat(np.add.reduceat(sums, y[:-1], axis=1), x[:-1], axis=2)
        return (sums / math.prod(np.ix_(*map(np.diff, self.edges)))).astype(np.float32)

    def upsample(self, block_values: Float32Array) -> Float32Array:
        """Interpolate `block_values` linearly at every voxel."""
        z, y, x = (
            np.array([np.interp(range(size), centers, unit) for unit in np.eye(len(centers))], np.float32)
            for size, centers in zip(self.geometry.shape, self.centers, strict=True)
        )
        return np.tensordot(z.T, y.T @ block_values @ x, axes=1)
