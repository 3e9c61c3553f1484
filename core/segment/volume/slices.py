"""The prior's 2D models on thick slices, where they are more accurate in-plane than the 3D model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from wormtrail.core.appearance.volume.example import compute_signed_distance
from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.appearance.volume.grid import compute_grid_axes, find_thick_axis, threshold_field
from wormtrail.core.appearance.volume.statistics import StructureStatistics
from wormtrail.core.geometry.arrays import Contour, Mask, Point
from wormtrail.core.geometry.contour import compute_signed_area
from wormtrail.core.geometry.overlap import compute_dice
from wormtrail.core.geometry.raster import rasterise, trace
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.segmentation import VoxelPoint
from wormtrail.core.model.volume import Volume
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.run import Result, SegmentationFailed
from wormtrail.core.segment.volume.parallel import map_in_threads

_MIN_PIXEL_COUNT = 18
_MIN_CLICK_CONFIDENCE = 0.75
_MIN_CONFIDENCE = 0.7
_MIN_AGREEMENT = 0.75
"""The minimum Dice overlap with the 3D section. A 2D result below it is treated as another structure."""
_MIN_WALL_AGREEMENT = 0.5
"""The minimum for a result with holes, whose Dice overlap is more sensitive to displacement."""
_MIN_NEIGHBOR_AGREEMENT = 0.5
_MAX_LEAK_AREA_RATIO = 1.3
_MAX_FILLED_HOLE_FRACTION = 0.05
_MIN_THICKNESS_RATIO = 0.11
"""The minimum ratio of the examples' slice spacing to the cube root of their volume for 2D refinement."""
_MAX_ABSENT_SLICE_COUNT = 2
"""The maximum number of end slices to remove. A longer run indicates that the 2D models failed."""
_THICKNESS_RATIOS = (0.14, 0.18)
_REFINED_WEIGHTS = (0.5, 0.65)
"""The weight of the 2D result at each of `_THICKNESS_RATIOS`. The 3D model is weaker on fewer slices."""


@dataclass(frozen=True, eq=False)
class SliceSegmenter:
    """Segments the planes of `volume` across its array `axis`, with the 2D models of `prior`."""

    volume: Volume
    prior: Prior
    axis: int

    @classmethod
    def from_volume(cls, volume: Volume, prior: Prior | None) -> Self | None:
        """Return None unless `volume` has thick slices and `prior` has an appearance model."""
        if prior is None or prior.appearance is None or find_thick_axis(volume.geometry) is None:
            return None
        return cls(volume, prior, int(volume.geometry.spacing.argmax()))

    def segment_click(self, click: VoxelPoint) -> SliceReference | None:
        """Return the outer boundary around `click` in its slice, or None if it is not reliable."""
        index = min(round(click[::-1][self.axis]), self.volume.geometry.shape[self.axis] - 1)
        y, x = np.delete(click[::-1], self.axis).tolist()
        image = self._extract_image(index)
        result = self._segment_image(image, (x, y), None) if image.contains_point((x, y)) else None
        if result is None or result.confidence < _MIN_CLICK_CONFIDENCE:
            return None
        return SliceReference(self, index, result.contour, rasterise([result.contour], image.shape))

    def refine_labels(
        self, labels: LabelVolume, reference: SliceReference | None, statistics: StructureStatistics
    ) -> LabelVolume:
        """Resegment the slices of `labels` in 2D, if the examples in `statistics` span few slices."""
        thickness_ratio = statistics.spacing[0] / np.cbrt(statistics.volume_mm3)
        if thickness_ratio < _MIN_THICKNESS_RATIO:
            return labels
        weight = float(np.interp(thickness_ratio, _THICKNESS_RATIOS, _REFINED_WEIGHTS))
        start = labels.offset[self.axis]
        indices = range(start, start + labels.mask.shape[self.axis])
        sections = {index: self.extract_mask(labels, index) for index in indices}
        if reference and reference.index in sections and reference.detect_leak(sections[reference.index]):
            masks = self._propagate_reference(reference, sections)
        else:
            refined = map_in_threads(
                lambda index: self._refine_section(sections[index], index, weight), indices
            )
            masks = [
                sections[index] if mask is None else mask
                for index, mask in zip(indices, refined, strict=True)
            ]
            if reference:
                for index in _list_absent_ends(dict(zip(indices, refined, strict=True)), reference.index):
                    masks[index - start] = np.zeros_like(reference.mask)
        z, y, x = (start if axis == self.axis else 0 for axis in range(3))
        return LabelVolume.from_mask(np.stack(masks, self.axis), (z, y, x))

    def extract_mask(self, labels: LabelVolume, index: int) -> Mask:
        z, y, x = (
            slice(index, index + 1) if axis == self.axis else slice(0, size)
            for axis, size in enumerate(self.volume.geometry.shape)
        )
        return labels.extract_box((z, y, x)).squeeze(self.axis)

    def _propagate_reference(self, reference: SliceReference, sections: dict[int, Mask]) -> list[Mask]:
        """Propagate `reference` over `sections`. Where that fails, clip the section to its neighbor."""
        masks = {reference.index: reference.mask}
        for step in (-1, 1):
            index, contour = reference.index + step, reference.contour
            while index in sections:
                neighbor = masks[index - step]
                masks[index] = sections[index] & neighbor
                result = self._segment_image(self._extract_image(index), None, contour)
                if result and result.confidence >= _MIN_CONFIDENCE:
                    mask = rasterise([result.contour], neighbor.shape)
                    if compute_dice(mask, neighbor) >= _MIN_NEIGHBOR_AGREEMENT:
                        masks[index], contour = mask, result.contour
                index += step
        return [masks[index] for index in sections]

    def _refine_section(self, mask: Mask, index: int, weight: float) -> Mask | None:
        """Move the largest component of `mask` toward an agreeing 2D result, by the fraction `weight`.

        Return None if the 2D models find no structure there.
        """
        if np.count_nonzero(mask) < _MIN_PIXEL_COUNT:
            return mask
        contour = max(trace(mask), key=lambda contour: abs(compute_signed_area(contour)))
        initial = rasterise([contour], mask.shape)
        if np.count_nonzero(initial) < _MIN_PIXEL_COUNT:
            return mask
        result = self._segment_image(self._extract_image(index), None, contour)
        if result is None:
            return None
        if result.confidence < _MIN_CONFIDENCE:
            return mask
        filled = rasterise([result.contour], mask.shape)
        wall = filled & rasterise(result.contours, mask.shape)
        if not np.array_equal(wall, filled):
            if compute_dice(wall, initial & mask) < _MIN_WALL_AGREEMENT:
                return mask
            return _blend_masks(wall, initial & mask, weight) | (mask & ~initial)
        if compute_dice(filled, initial) < _MIN_AGREEMENT:
            return mask
        refined, holes = _blend_masks(filled, initial, weight), initial & ~mask
        if holes.sum() > _MAX_FILLED_HOLE_FRACTION * initial.sum():
            refined &= ~holes
        return refined | (mask & ~initial)

    def _extract_image(self, index: int) -> Image:
        geometry = self.volume.geometry
        row_spacing, column_spacing = np.delete(geometry.spacing, self.axis).tolist()
        axes = np.delete(compute_grid_axes(geometry), self.axis, axis=0)
        y_direction, x_direction = (axes / np.linalg.norm(axes, axis=1, keepdims=True)).tolist()
        return Image(
            np.ascontiguousarray(np.moveaxis(self.volume.values, self.axis, 0)[index]),
            Spacing(row_spacing, column_spacing),
            directions=(tuple(x_direction), tuple(y_direction)),
        )

    def _segment_image(self, image: Image, click: Point | None, contour: Contour | None) -> Result | None:
        try:
            result = segment_image(image, self.prior, click, initial_contour=contour, estimate_overlap=False)
        except SegmentationFailed:
            return None
        return None if result.is_absent else result


@dataclass(frozen=True, eq=False)
class SliceReference:
    """The filled 2D result on the clicked slice, which is independent evidence for the 3D estimates."""

    segmenter: SliceSegmenter
    index: int
    contour: Contour
    mask: Mask

    def compute_agreement(self, estimate: Field) -> float:
        """Return the Dice overlap with the filled section of `estimate`."""
        labels = threshold_field(estimate, self.segmenter.volume.geometry)
        section = self.segmenter.extract_mask(labels, self.index)
        return compute_dice(ndimage.binary_fill_holes(section), self.mask)

    def detect_leak(self, section: Mask) -> bool:
        """Return whether `section` covers the reference and extends far beyond it."""
        area = self.mask.sum()
        is_covered = (section & self.mask).sum() > (1 - _MAX_FILLED_HOLE_FRACTION) * area
        return bool(is_covered and section.sum() > _MAX_LEAK_AREA_RATIO * area)


def _list_absent_ends(sections: dict[int, Mask | None], click_index: int) -> list[int]:
    """Return the indices of the outermost `sections` that are None, and of negligible ones beyond them."""
    indices: list[int] = []
    for end in (range(min(sections), click_index), range(max(sections), click_index, -1)):
        absent_positions = []
        for position, index in enumerate(index for index in end if index in sections):
            if (mask := sections[index]) is None:
                absent_positions.append(position)
            elif np.count_nonzero(mask) >= _MIN_PIXEL_COUNT:
                break
        if 0 < len(absent_positions) <= _MAX_ABSENT_SLICE_COUNT:
            indices += end[: absent_positions[-1] + 1]
    return indices


def _blend_masks(refined: Mask, initial: Mask, weight: float) -> Mask:
    """Interpolate between the signed distances of two overlapping masks."""
    box = ndimage.find_objects((refined | initial).astype(np.uint8))[0]
    first, second = (compute_signed_distance(mask[box], np.ones(2)) for mask in (refined, initial))
    result = np.zeros_like(refined)
    result[box] = second + weight * (first - second) > 0
    return result
