"""Intensity barriers: the minimax intensity difference along paths from the click to each voxel."""

import numpy as np

from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.jit.compiler import compile_kernel

_UNREACHED = -10
_SWEEP_COUNT = 2


def compute_barriers(image: Field, click: FloatArray, seed_radius: float) -> tuple[Field, Field]:
    """Return the depth of the dark and the height of the bright barrier between `click` and each voxel.

    They are the residues of grayscale reconstruction by dilation and by erosion, from a box of
    `seed_radius` mm. They distinguish the clicked structure from a neighbor of equal intensity. `image` is
    normalized.
    """
    center = np.clip((click - image.origin) / image.spacing, 0, np.array(image.values.shape) - 1)
    start, stop = (np.round(center + sign * seed_radius / image.spacing).astype(int) for sign in (-1, 1))
    seed = tuple(map(slice, np.maximum(start, 0), stop + 1, strict=True))
    barriers = []
    for values in (image.values, -image.values):
        marker = np.full_like(values, _UNREACHED)
        marker[seed] = values[seed]
        _reconstruct_by_dilation(marker, values)
        barriers.append(image.replace_values(2 * np.sqrt(np.minimum(values - marker, 2))))
    return barriers[0], barriers[1]


@compile_kernel
def _reconstruct_by_dilation(marker: Float32Array, limit: Float32Array) -> None:
    """Dilate `marker` under `limit`, by raster sweeps forward and backward."""
    slice_count, row_count, column_count = marker.shape
    for sweep in range(2 * _SWEEP_COUNT):
        is_forward = sweep % 2 == 0
        for i in range(slice_count):
            z = i if is_forward else slice_count - 1 - i
            previous_z = max(z - 1, 0) if is_forward else min(z + 1, slice_count - 1)
            for j in range(row_count):
                y = j if is_forward else row_count - 1 - j
                previous_y = max(y - 1, 0) if is_forward else min(y + 1, row_count - 1)
                row, bound = marker[z, y], limit[z, y]
                below, beside = marker[previous_z, y], marker[z, previous_y]
                value = np.float32(_UNREACHED)
                for k in range(column_count):
                    x = np.uint64(k if is_forward else column_count - 1 - k)
                    value = min(max(value, max(row[x], max(below[x], beside[x]))), bound[x])
                    row[x] = value
