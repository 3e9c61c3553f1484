"""The voxels of one structure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.volume import VolumeShape, VoxelBox

type VoxelMask = NDArray[np.bool_]
"""A binary [slice, row, column] array."""
type VoxelOffset = tuple[int, int, int]
"""The (slice, row, column) index of a cropped array's first element within its volume."""


@dataclass(frozen=True, eq=False)
class LabelVolume:
    """An immutable binary mask on the grid of a series, cropped to a box that contains all its voxels."""

    mask: VoxelMask
    offset: VoxelOffset = (0, 0, 0)

    @classmethod
    def from_mask(cls, mask: VoxelMask, offset: VoxelOffset = (0, 0, 0)) -> Self:
        """Copy the bounding box of `mask`, whose first element lies at `offset`."""
        slices, projection = mask.any(axis=(1, 2)), mask.any(axis=0)
        if not slices.any():
            return cls(np.zeros((0, 0, 0), np.bool_))
        z, y, x = (np.flatnonzero(line) for line in (slices, projection.any(axis=1), projection.any(axis=0)))
        cropped = mask[z[0] : z[-1] + 1, y[0] : y[-1] + 1, x[0] : x[-1] + 1].astype(np.bool_, order="C")
        return cls(cropped, (offset[0] + int(z[0]), offset[1] + int(y[0]), offset[2] + int(x[0])))

    @property
    def box(self) -> VoxelBox:
        """The index of `mask` within the volume."""
        z, y, x = (
            slice(start, start + size) for start, size in zip(self.offset, self.mask.shape, strict=True)
        )
        return z, y, x

    @cached_property
    def voxel_count(self) -> int:
        return int(np.count_nonzero(self.mask))

    def extract_box(self, box: VoxelBox) -> VoxelMask:
        """Return a new array with the voxels in `box`, which may extend beyond `mask`."""
        result = np.zeros([axis.stop - axis.start for axis in box], np.bool_)
        overlap = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, self.box, strict=True)]
        if all(start < stop for start, stop in overlap):
            target, source = (
                tuple(
                    slice(start - axis.start, stop - axis.start)
                    for (start, stop), axis in zip(overlap, axes, strict=True)
                )
                for axes in (box, self.box)
            )
            result[target] = self.mask[source]
        return result

    def extract_slice(self, slice_index: int, image_shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Return the 2D mask of one slice, on the whole image of `image_shape` (rows, columns)."""
        box = slice(slice_index, slice_index + 1), slice(0, image_shape[0]), slice(0, image_shape[1])
        return np.asarray(self.extract_box(box)[0])

    def contains_point(self, point: tuple[float, float, float]) -> bool:
        """Return whether the voxel nearest to the (x, y, z) coordinates `point` is labeled."""
        x, y, z = (slice(round(value), round(value) + 1) for value in point)
        return bool(self.extract_box((z, y, x)).any())

    def to_dense(self, shape: VolumeShape) -> VoxelMask:
        """Return the mask on the whole grid."""
        return self.extract_box((slice(0, shape[0]), slice(0, shape[1]), slice(0, shape[2])))
