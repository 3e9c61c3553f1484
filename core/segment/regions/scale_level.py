"""The image around a click at one resolution, with the gradient fields that the region search uses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.imaging.gradients import apply_gaussian_blur
from wormtrail.core.model.canonical_view import CanonicalView, ImagePatch
from wormtrail.core.segment.regions.closed_paths import find_closed_paths
from wormtrail.core.segment.regions.polygons import regularize_polygons

_BLUR_SIGMA = 0.8
# The width of the Gaussian window in which the gradient is normalized, in pixels.
_NORMALIZATION_SIGMA = 3.0
# Half the side of the square around the center in which the gradient's statistics are measured, in pixels.
_STATISTICS_RADIUS_PIXELS = 24
_BORDER_PIXELS = 3
# The minimum unit of gradients relative to the pixel values, so that float32 rounding does not form edges.
_MIN_RELATIVE_GRADIENT = 1e-4


@dataclass(frozen=True, eq=False)
class ScaleLevel:
    """Positions are in the pixels of `patch`."""

    patch: ImagePatch
    center: FloatArray
    pixels: Float32Array
    """The blurred pixels, in units of the mean gradient magnitude around `center`."""
    gradients: Float32Array
    """(rows, columns, 2)."""
    normalized_gradients: Float32Array
    """`gradients` over their local mean magnitude, so that a weak edge counts as much as a strong one."""
    intensity_scale: float
    """The ratio of `pixels` to the pixels of `patch`."""

    @classmethod
    def from_view(cls, view: CanonicalView, center: FloatArray, half_size: FloatArray, step: float) -> Self:
        """Sample the canonical box `center` +/- `half_size`, clipped to `view`, at intervals of `step`."""
        border = _BORDER_PIXELS * step
        patch = view.extract_patch(
            np.maximum(center - half_size, -border), np.minimum(center + half_size, view.size + border), step
        )
        pixels, center = apply_gaussian_blur(patch.pixels, _BLUR_SIGMA), patch.from_canonical(center)
        gradient_y, gradient_x = np.gradient(pixels)
        magnitudes = np.sqrt(gradient_x**2 + gradient_y**2)
        left, top = np.maximum(center.astype(int) - _STATISTICS_RADIUS_PIXELS, 0)
        right, bottom = center.astype(int) + _STATISTICS_RADIUS_PIXELS + 1
        local_magnitudes = magnitudes[top:bottom, left:right]
        mean_magnitude = (
            max(float(local_magnitudes.mean()), _MIN_RELATIVE_GRADIENT * float(np.abs(pixels).max())) or 1
        )
        noise_level = float(np.median(local_magnitudes)) + 0.05 * mean_magnitude
        gains = 1 / (apply_gaussian_blur(magnitudes, _NORMALIZATION_SIGMA) + noise_level)
        scale = 1 / mean_magnitude
        return cls(
            patch,
            center,
            pixels * scale,
            np.stack((gradient_x * scale, gradient_y * scale), axis=-1),
            np.stack((gradient_x * gains, gradient_y * gains), axis=-1),
            scale,
        )

    def snap_to_edges(
        self,
        polygons: FloatArray,
        polarities: ArrayLike,
        max_offset: float,
        interval: float,
        stiffness: float,
    ) -> FloatArray:
        """Return the closed minimal path within `max_offset` pixels of each of `polygons`.

        Offsets are sampled at `interval`. See `find_closed_paths` for `polarities` and `stiffness`.
        """
        offsets = np.arange(-max_offset, max_offset + interval / 2, interval, dtype=np.float64)
        polarities = np.full(len(polygons), polarities, np.float64)
        paths = find_closed_paths(self.normalized_gradients, polygons, polarities, offsets, stiffness)
        return regularize_polygons(paths, 0.0)
