"""Conversion of a labeled volume to training examples, whether all or only some of its slices are labeled."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from wormtrail.core.appearance.volume.example import VolumeExample, crop_example
from wormtrail.core.geometry.arrays import Mask
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.training_set import MIN_EXAMPLE_AREA
from wormtrail.core.model.volume import Volume

MAX_SLICES_PER_VOLUME = 6
"""The maximum number of 2D examples per volume. Adjacent slices are largely redundant."""
# The minimum pixel count of a 2D example, doubled because a traced contour's area is below its pixel count.
_MIN_SLICE_PIXEL_COUNT = 2 * MIN_EXAMPLE_AREA
_MIN_GAP_OVERLAP = 0.5
_MAX_SLAB_THICKNESS_RATIO = 0.35
_MIN_SLAB_END_AREA_RATIO = 0.6


def select_training_slices(labels: LabelVolume) -> list[int]:
    """Return evenly spaced indices of the slices where a component of `labels` can be a 2D example."""
    pixel_counts = [np.bincount(ndimage.label(mask)[0][mask]).max(initial=0) for mask in labels.mask]
    indices = [
        index for index, count in enumerate(pixel_counts, labels.offset[0]) if count >= _MIN_SLICE_PIXEL_COUNT
    ]
    count = min(len(indices), MAX_SLICES_PER_VOLUME)
    return [indices[(2 * position + 1) * len(indices) // (2 * count)] for position in range(count)]


def extract_slice_examples(example: VolumeExample) -> list[Example]:
    """Return the 2D examples on `select_training_slices` of `example`."""
    volume, geometry = example.volume, example.volume.geometry
    _, row_spacing, column_spacing = geometry.spacing.tolist()
    x_direction, y_direction = (
        (geometry.x_step / column_spacing).tolist(),
        (geometry.y_step / row_spacing).tolist(),
    )
    return [
        Example.from_mask(
            Image(
                volume.values[index],
                Spacing(row_spacing, column_spacing),
                directions=(tuple(x_direction), tuple(y_direction)),
                modality=volume.modality,
            ),
            example.labels.extract_slice(index, geometry.shape[1:]),
            example.patient,
        )
        for index in select_training_slices(example.labels)
    ]


def infer_labeled_slices(example: VolumeExample) -> VolumeExample | None:
    """Return `example` with the `labeled_slices` inferred from its labels and image, unless already set.

    Returns None if the labels do not show the structure's extent: one slice, or a thin slab of the structure.
    """
    if example.labeled_slices is not None or example.tissue_centroid is not None:
        return example
    volume, labels = example.volume, example.labels
    masks = {index: mask for index, mask in enumerate(labels.mask, labels.offset[0]) if mask.any()}
    if len(masks) < 2:
        return None
    evidence = _SliceEvidence(volume, labels, masks)
    gaps = [(first, last) for first, last in pairwise(masks) if last > first + 1]
    unlabeled_gaps = [gap for gap in gaps if evidence.is_gap_unlabeled(*gap)]
    if not unlabeled_gaps:
        return None if evidence.is_slab() else example
    if 2 * len(unlabeled_gaps) >= len(gaps):
        unlabeled_gaps = gaps
    # Labeling every nth slice also omits up to n - 1 slices at each end.
    interval = round(float(np.median(np.diff(list(masks)))))
    end_gaps = [(min(masks) - interval, min(masks)), (max(masks), max(masks) + interval)]
    unlabeled = {index for first, last in unlabeled_gaps + end_gaps for index in range(first + 1, last)}
    return replace(example, labeled_slices=frozenset(range(len(volume.values))) - unlabeled)


def create_cropped_example(volume: Volume, labels: LabelVolume, patient: str = "") -> VolumeExample | None:
    """Return the training crop of `volume`, or None if `infer_labeled_slices` returns None."""
    example = infer_labeled_slices(VolumeExample(volume, labels, patient=patient))
    return example and crop_example(example)


def mirror_volume_example(example: VolumeExample) -> VolumeExample:
    """Return `example` reflected between the patient's left and right."""
    geometry, centroid, signs = example.volume.geometry, example.tissue_centroid, np.array((-1, 1, 1))
    mirrored_geometry = replace(
        geometry,
        x_step=geometry.x_step * signs,
        y_step=geometry.y_step * signs,
        slice_origins=geometry.slice_origins * signs,
    )
    return replace(
        example,
        volume=replace(example.volume, geometry=mirrored_geometry),
        tissue_centroid=centroid and (-centroid[0], centroid[1], centroid[2]),
    )


class _SliceEvidence:
    """Tests of whether a structure continues into slices that have no labels. `masks` are its sections."""

    def __init__(self, volume: Volume, labels: LabelVolume, masks: Mapping[int, Mask]) -> None:
        self._values = volume.values[:, labels.box[1], labels.box[2]]
        self._masks, self._spacing = masks, volume.geometry.spacing

    def is_gap_unlabeled(self, first: int, last: int) -> bool:
        """Return whether the structure continues through the empty slices between `first` and `last`."""
        masks = self._masks
        shared_mask = masks[first] & masks[last]
        if not shared_mask.any():
            return False
        if any({index - 1, index + 1}.isdisjoint(masks) for index in (first, last)):
            return True
        overlap = float(shared_mask.sum() / max(masks[first].sum(), masks[last].sum()))
        return overlap >= _MIN_GAP_OVERLAP and self._has_same_intensity(
            shared_mask, (first, last), range(first + 1, last)
        )

    def is_slab(self) -> bool:
        """Return whether the labels are thin and untapered at both ends, while the tissue continues."""
        masks, first, last = self._masks, min(self._masks), max(self._masks)
        max_area = max(mask.sum() for mask in masks.values())
        diameter_mm = 2 * np.sqrt(max_area * self._spacing[1:].prod() / np.pi)
        is_thin = bool(len(masks) * self._spacing[0] < _MAX_SLAB_THICKNESS_RATIO * diameter_mm)
        return is_thin and all(
            0 <= neighbor < len(self._values)
            and masks[end].sum() > _MIN_SLAB_END_AREA_RATIO * max_area
            and self._has_same_intensity(masks[end], [end], [neighbor])
            for end, neighbor in ((first, first - 1), (last, last + 1))
        )

    def _has_same_intensity(self, mask: Mask, labeled: Iterable[int], unlabeled: Iterable[int]) -> bool:
        inside = np.concatenate([self._values[index][mask] for index in labeled])
        lower, upper = np.percentile(inside, (10, 90))
        return all(lower <= np.median(self._values[index][mask]) <= upper for index in unlabeled)
