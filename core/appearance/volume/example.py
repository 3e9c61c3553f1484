"""A labeled volume, and its cropping and downsampling for training."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from wormtrail.core.appearance.volume.grid import (
    compute_grid_axes,
    get_voxel_coordinates,
    read_field,
    read_labels,
    select_coordinates,
)
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.volume import Volume

MAX_BOX_VOXEL_COUNT = 400_000
"""The maximum voxel count of a structure's bounding box. A larger structure uses a coarser grid."""
_MARGIN_EXTENTS = 0.7
_MIN_MARGIN_VOXELS = 8
_THUMBNAIL_VOXEL_COUNT = 50_000


@dataclass(frozen=True, eq=False)
class VolumeExample:
    volume: Volume
    labels: LabelVolume
    labeled_slices: frozenset[int] | None = None
    """The slices on which `labels` is known, or None for all."""
    patient: str = ""
    tissue_centroid: tuple[float, float, float] | None = None
    """Set by `crop_example`: the patient-space centroid of the tissue in the uncropped volume."""


def crop_example(example: VolumeExample) -> VolumeExample:
    """Return the neighborhood of the structure, at training resolution. Training results are unchanged.

    Raise `WormtrailError` if no voxel is labeled.
    """
    if example.tissue_centroid is not None:
        return example
    volume, labels = example.volume, complete_labels(example)
    geometry, source = volume.geometry, get_voxel_coordinates(volume.geometry)
    lower, upper = np.array([axis[box][[0, -1]] for axis, box in zip(source, labels.box, strict=True)]).T
    extents = upper - lower + geometry.spacing
    margin = np.maximum(_MARGIN_EXTENTS * extents.max(), _MIN_MARGIN_VOXELS * geometry.spacing)
    target = select_coordinates(source, lower - margin, upper + margin, extents.prod() / MAX_BOX_VOXEL_COUNT)
    image = read_field(volume.values, source, target)
    values = np.round(image.values).astype(np.int16) if volume.values.dtype == np.int16 else image.values
    axes = compute_grid_axes(geometry)
    affine = np.column_stack(
        (*(axes * image.spacing[:, None])[::-1], geometry.slice_origins[0] + image.origin @ axes)
    )
    shape = len(target[0]), len(target[1]), len(target[2])
    labeled_slices = example.labeled_slices
    if labeled_slices is not None:
        indices = np.round((source[0][sorted(labeled_slices)] - image.origin[0]) / image.spacing[0])
        labeled_slices = frozenset(int(index) for index in indices if 0 <= index < shape[0])
    fractions = read_labels(labels, source, target).values
    x, y, z = compute_tissue_centroid(volume).tolist()
    return VolumeExample(
        Volume(values, VolumeGeometry.from_affine(shape, affine), volume.modality, volume.unit),
        LabelVolume.from_mask(fractions >= min(0.5, float(fractions.max()))),
        labeled_slices,
        example.patient,
        (x, y, z),
    )


def compute_tissue_centroid(volume: Volume) -> FloatArray:
    """Return the patient-space centroid of the voxels that are brighter than the volume's mean."""
    source = get_voxel_coordinates(volume.geometry)
    end = np.array([axis[-1] for axis in source])
    target = select_coordinates(source, np.zeros(3), end, end.prod() / _THUMBNAIL_VOXEL_COUNT)
    image = read_field(volume.values, source, target)
    threshold = min(float(image.values.mean()), float(image.values.max()))
    centroid = image.get_points(np.flatnonzero(image.values >= threshold)).mean(axis=0)
    return np.asarray(volume.geometry.slice_origins[0] + centroid @ compute_grid_axes(volume.geometry))


def complete_labels(example: VolumeExample) -> LabelVolume:
    """Fill the unlabeled slices by shape-based interpolation. Raise `WormtrailError` if no voxel is labeled.

    The labeled slices are assumed to span the structure, so it ends within one labeling interval.
    """
    labels = LabelVolume.from_mask(example.labels.mask, example.labels.offset)
    slice_count, spacing = example.volume.geometry.shape[0], example.volume.geometry.spacing
    labeled = range(slice_count) if example.labeled_slices is None else sorted(example.labeled_slices)
    start, stop = labels.box[0].start, labels.box[0].stop
    occupied = [index for index in labeled if start <= index < stop and labels.mask[index - start].any()]
    if not occupied:
        raise WormtrailError(t"The example has no labeled voxel on any of its {len(labeled)} labeled slices.")
    if len(labeled) == slice_count:
        return labels
    mask = labels.extract_box((slice(0, slice_count), *labels.box[1:]))
    distances = {index: compute_signed_distance(mask[index], spacing[1:]) for index in occupied}
    depth = max(distance.max() for distance in distances.values())
    interval = round(np.median(np.diff(occupied))) if len(occupied) > 1 else int(2 * depth / spacing[0]) + 1
    result = np.zeros_like(mask)
    for first, second in pairwise(sorted({*labeled, occupied[0] - interval, occupied[-1] + interval})):
        if first not in distances and second not in distances:
            continue
        for index in range(max(first, 0), min(second, slice_count)):
            weight = (index - first) / (second - first)
            if first in distances and second in distances:
                result[index] = (1 - weight) * distances[first] + weight * distances[second] > 0
            else:
                distance, fraction = (
                    (distances[first], weight) if first in distances else (distances[second], 1 - weight)
                )
                result[index] = distance > distance.max() * min(1.3 * fraction, 1) ** 2
    return LabelVolume.from_mask(result, (0, *labels.offset[1:]))


def compute_signed_distance(mask: np.ndarray, spacing: FloatArray) -> FloatArray:
    """Return the distance to the boundary of the 2D `mask`, positive inside, in the unit of `spacing`."""
    padded = np.pad(mask, 1)
    inside, outside = (ndimage.distance_transform_edt(side, spacing) for side in (padded, ~padded))
    return np.asarray(inside - outside)[1:-1, 1:-1]
