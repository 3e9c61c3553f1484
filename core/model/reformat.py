"""The planes of a volume as images."""

from dataclasses import replace

import numpy as np

from wormtrail.core.imaging.reslice import reslice_volume
from wormtrail.core.model.image import BoundingBox, Image, Spacing
from wormtrail.core.model.view_state import MultiplanarState, Orientation
from wormtrail.core.model.volume import Volume

_BACKGROUND_SAMPLE_STRIDE = 4


class Reformatter:
    """Reslices `volume`, omitting each slice's pixels outside `crop_box`. Caches the latest images."""

    def __init__(self, volume: Volume, crop_box: BoundingBox | None = None) -> None:
        self.volume, self.crop_box = volume, crop_box
        self._values, self._offset = volume.values, (0, 0, 0)
        if box := crop_box:
            self._values = volume.values[:, box.top : box.bottom + 1, box.left : box.right + 1].copy()
            self._offset = 0, box.top, box.left
        stride = _BACKGROUND_SAMPLE_STRIDE
        sample = self._values[::stride, ::stride, ::stride]
        self._value_range = float(sample.min(initial=0)), float(sample.max(initial=0))
        self._cache: dict[Orientation, tuple[object, Image]] = {}

    def get_image(
        self,
        state: MultiplanarState,
        orientation: Orientation,
        acquired_image: Image,
        slab_thickness_mm: float = 0.0,
    ) -> Image:
        """Return the current plane of `orientation`, as a maximum intensity projection if it has a thickness.

        `acquired_image` is the current slice, which supplies the attributes other than pixels and geometry.
        """
        key = state.indices[orientation], slab_thickness_mm
        if orientation not in self._cache or self._cache[orientation][0] != key:
            self._cache[orientation] = (
                key,
                self._reslice_plane(state, orientation, acquired_image, slab_thickness_mm),
            )
        return self._cache[orientation][1]

    def _reslice_plane(
        self,
        state: MultiplanarState,
        orientation: Orientation,
        acquired_image: Image,
        slab_thickness_mm: float,
    ) -> Image:
        plane = state.compute_plane(orientation)
        pixels = reslice_volume(
            self._values,
            self.volume.geometry,
            plane,
            state.grid.get_shape(orientation),
            offset=self._offset,
            slab_thickness_mm=slab_thickness_mm,
            fill_value=self._value_range[acquired_image.inverted],
        )
        if orientation is state.grid.acquired_orientation:
            return replace(acquired_image, pixels=pixels, color_pixels=None)
        steps = np.array([plane.x_step, plane.y_step])
        lengths = np.linalg.norm(steps, axis=1)
        x_direction, y_direction = map(tuple, (steps / lengths[:, None]).tolist())
        return Image(
            pixels,
            Spacing(float(lengths[1]), float(lengths[0])),
            inverted=acquired_image.inverted,
            directions=(x_direction, y_direction) if acquired_image.directions else None,
            plane=plane,
            modality=acquired_image.modality,
            unit=acquired_image.unit,
        )
