"""The deep interior voxels of a structure, which serve as simulated clicks."""

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import IntArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume

_MAX_SAMPLES_PER_AXIS = 96


def find_interior_voxels(labels: LabelVolume, geometry: VolumeGeometry) -> IntArray:
    """Return the (n, 3) voxels (x, y, z) with at least half the maximum depth in `labels`, deepest first.

    `labels` must not be empty. A large volume is subsampled.
    """
    strides = np.array(labels.mask.shape) // _MAX_SAMPLES_PER_AXIS + 1
    mask = labels.mask[:: strides[0], :: strides[1], :: strides[2]]
    if not mask.any():
        mask, strides = labels.mask, np.ones(3, np.int64)
    depths = np.asarray(ndimage.distance_transform_edt(np.pad(mask, 1), geometry.spacing * strides))[
        1:-1, 1:-1, 1:-1
    ]
    is_interior = depths >= depths.max() / 2
    voxels = np.argwhere(is_interior)[np.argsort(-depths[is_interior], kind="stable")]
    return np.asarray(voxels * strides + labels.offset)[:, ::-1]
