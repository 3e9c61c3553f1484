"""The view of an image that the methods use: square pixels, normal polarity and standard orientation."""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, FloatArray, Point
from wormtrail.core.geometry.patient import compute_canonical_orientation
from wormtrail.core.imaging.resampling import resample_grid
from wormtrail.core.model.image import Image


@dataclass(frozen=True, eq=False)
class ImagePatch:
    """A rectangular region of a `CanonicalView`, sampled at intervals of `step` canonical units."""

    pixels: Float32Array
    origin: FloatArray
    """The canonical coordinates of the center of pixel (0, 0)."""
    step: float

    def to_canonical(self, points: FloatArray) -> FloatArray:
        return points * self.step + self.origin

    def from_canonical(self, points: FloatArray) -> FloatArray:
        return (points - self.origin) / self.step


class CanonicalView:
    """An image in canonical coordinates, which run from (0, 0) at its corner to `size`.

    The unit is the shorter side of a pixel, or `unit_mm` millimeters. Pixels are copied only by
    `extract_patch`, so the cost does not depend on the size of the whole image.
    """

    def __init__(self, image: Image) -> None:
        self.image = image
        orientation = compute_canonical_orientation(image.directions)
        self._is_transposed = bool(orientation[0, 0] == 0)
        self._pixel_size = np.array([1.0, image.aspect_ratio]) / min(1.0, image.aspect_ratio)
        self._pixel_to_canonical = orientation * self._pixel_size
        self._canonical_to_pixel = (orientation / self._pixel_size).T
        size_pixels = np.array(image.shape[::-1], np.float64)
        self._image_center = (size_pixels - 1) / 2
        self.size: FloatArray = np.abs(self._pixel_to_canonical) @ size_pixels
        spacing = image.spacing
        self.unit_mm = min(spacing.between_rows, spacing.between_columns) if spacing else None

    @property
    def extent(self) -> float:
        """The square root of the image area, in canonical units."""
        return float(np.sqrt(self.size.prod()))

    def from_pixels(self, points: FloatArray | Point) -> FloatArray:
        """Convert (..., 2) pixel coordinates to canonical coordinates."""
        return (np.asarray(points) - self._image_center) @ self._pixel_to_canonical.T + self.size / 2

    def to_pixels(self, points: FloatArray) -> FloatArray:
        """Convert (..., 2) canonical coordinates to pixel coordinates."""
        return (points - self.size / 2) @ self._canonical_to_pixel.T + self._image_center

    def extract_patch(self, min_corner: FloatArray, max_corner: FloatArray, step: float) -> ImagePatch:
        """Sample the box from `min_corner` to `max_corner` at intervals of `step`, replicating the border."""
        sample_counts = np.maximum(np.ceil((max_corner - min_corner) / step - 1e-9).astype(int), 2)
        origin = (min_corner + max_corner) / 2 - (sample_counts - 1) * step / 2
        first_sample, last_sample = self.to_pixels(np.array([origin, origin + (sample_counts - 1) * step]))
        stored_counts = sample_counts[::-1] if self._is_transposed else sample_counts
        strides = (last_sample - first_sample) / (stored_counts - 1)
        xs, ys = (first_sample[axis] + strides[axis] * np.arange(stored_counts[axis]) for axis in (0, 1))
        x_step, y_step = step / self._pixel_size
        pixels = resample_grid(self.image.pixels, xs, ys, x_step, y_step)
        if self.image.inverted:
            np.negative(pixels, out=pixels)
        return ImagePatch(np.ascontiguousarray(pixels.T) if self._is_transposed else pixels, origin, step)

    def resample_image(self, step: float) -> ImagePatch:
        """Sample the whole image at intervals of `step` canonical units."""
        return self.extract_patch(np.zeros(2), self.size, step)
