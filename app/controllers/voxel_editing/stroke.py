"""A brush stroke in progress."""

import numpy as np

from wormtrail.app.controllers.voxel_editing.options import EditOptions
from wormtrail.app.controllers.voxel_editing.targets import EditTarget
from wormtrail.core.geometry.arrays import FloatArray, Point
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.imaging.label_editing.brush import rasterize_stroke
from wormtrail.core.imaging.label_editing.crops import MaskCrop, create_box, get_box_offset, join_boxes
from wormtrail.core.imaging.label_editing.thresholds import IntensityRange, threshold_values
from wormtrail.core.model.label_volume import LabelVolume

# The buffer is over-allocated by this margin, to amortize reallocation over mouse events.
_BUFFER_GROWTH_VOXELS = 48


class BrushStroke:
    """Accumulates the covered voxels and previews them. It does not modify the project."""

    def __init__(
        self,
        target: EditTarget,
        plane: ImagePlane,
        options: EditOptions,
        intensity_range: IntensityRange | None,
        *,
        erase: bool,
    ) -> None:
        self.target, self.erase = target, erase
        self._plane, self._options, self._intensity_range = plane, options, intensity_range
        self._values = target.require_values() if self._intensity_range else None
        self._last_point: FloatArray | None = None
        self._buffer = LabelVolume(np.zeros((0, 0, 0), np.bool_))

    @property
    def labels(self) -> LabelVolume:
        return LabelVolume.from_mask(self._buffer.mask, self._buffer.offset)

    def extend_to(self, pixel: Point) -> None:
        """Move the brush in a straight line to `pixel`, (x, y) in the stroke's plane."""
        end = self._plane.pixel_to_patient(np.array(pixel))
        start, self._last_point = end if self._last_point is None else self._last_point, end
        disc_plane = None if self._options.is_sphere else self._plane
        crop = rasterize_stroke(
            self.target.geometry, start, end, self._options.brush_diameter / 2, disc_plane
        )
        if self._values is not None and self._intensity_range:
            crop.mask[:] &= threshold_values(self._values[crop.box], self._intensity_range)
        if crop.mask.size:
            self._add_to_buffer(crop)
            self.target.show_preview(self._buffer, erase=self.erase)

    def _add_to_buffer(self, crop: MaskCrop) -> None:
        old_box = self._buffer.box if self._buffer.mask.size else crop.box
        box = join_boxes(old_box, crop.box)
        if box != self._buffer.box:
            old_bounds, bounds = (
                np.array([(axis.start, axis.stop) for axis in axes]) for axes in (old_box, box)
            )
            bounds += np.sign(bounds - old_bounds) * _BUFFER_GROWTH_VOXELS
            box = create_box(*bounds.T.clip(0, self.target.geometry.shape))
            self._buffer = LabelVolume(self._buffer.extract_box(box), get_box_offset(box))
        start = np.subtract(crop.offset, self._buffer.offset)
        self._buffer.mask[create_box(start, start + crop.mask.shape)] |= crop.mask
