"""A classifier that learns the structure's intensity and texture from marked voxels of the same image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import Float32Array, FloatArray

_QUANTILES = np.linspace(0, 1, 65)
_INTENSITY_SIGMA_VOXELS = 0.7
_TEXTURE_SIGMA_VOXELS = 1.1
_HISTOGRAM_SHAPE = (48, 16)
"""The bin counts for intensity and texture."""
_MAX_TEXTURE_DEVIATION = 0.4
# The mixture weight of a uniform density, which bounds the log-likelihood ratio of unobserved features.
_UNIFORM_WEIGHT = 0.03


@dataclass(frozen=True, eq=False)
class AppearanceFeatures:
    intensity: Float32Array
    """Denoised quantiles from 0 to 1, so that no setting depends on the modality."""
    bin_indices: np.ndarray
    """Each voxel's flat index in the joint histogram of intensity and local standard deviation."""

    @classmethod
    def from_values(cls, values: Float32Array, spacing: FloatArray) -> Self:
        levels = np.quantile(values, _QUANTILES)
        # Equal levels, as in a region of constant padding, map to the mean of their quantiles.
        levels, level_indices = np.unique(levels, return_inverse=True)
        quantiles = np.bincount(level_indices, _QUANTILES) / np.bincount(level_indices)
        ranks = np.interp(values, levels, quantiles).astype(np.float32)
        unit_sigmas = spacing.min() / spacing
        intensity = ndimage.gaussian_filter(ranks, _INTENSITY_SIGMA_VOXELS * unit_sigmas)
        mean, mean_square = (
            ndimage.gaussian_filter(moment, _TEXTURE_SIGMA_VOXELS * unit_sigmas)
            for moment in (ranks, ranks**2)
        )
        texture = np.sqrt(np.sqrt(np.abs(mean_square - mean**2)) / _MAX_TEXTURE_DEVIATION)
        bins = [
            (feature * count).astype(np.intp)
            for feature, count in zip((intensity, texture), _HISTOGRAM_SHAPE, strict=True)
        ]
        return cls(intensity, np.ravel_multi_index(bins, _HISTOGRAM_SHAPE, mode="clip"))

    def compute_log_odds(
        self, foreground_weights: np.ndarray, background_weights: np.ndarray
    ) -> Float32Array:
        """Return each voxel's log-likelihood ratio under the two weighted kernel density estimates."""
        ratios = self._estimate_density(foreground_weights) / self._estimate_density(background_weights)
        return np.log(ratios).astype(np.float32)[self.bin_indices]

    def _estimate_density(self, weights: np.ndarray) -> FloatArray:
        bin_count = int(np.prod(_HISTOGRAM_SHAPE))
        counts = np.bincount(self.bin_indices.ravel(), weights.ravel(), bin_count)
        smoothed = ndimage.gaussian_filter(counts.reshape(_HISTOGRAM_SHAPE), 1).ravel()
        return smoothed / max(counts.sum(), 1e-9) + _UNIFORM_WEIGHT / bin_count
