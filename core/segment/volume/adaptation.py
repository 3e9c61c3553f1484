"""Test-time adaptation: intensity histograms of the structure and its surroundings in one image."""

import numpy as np
from scipy import ndimage

from wormtrail.core.appearance.volume.features import FeatureMaps
from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.geometry.arrays import Float32Array, FloatArray

_BIN_EDGES = np.linspace(-2.5, 2.5, 61)
"""The histogram bins, which span the range of `normalize_intensity`."""
_SMOOTHING_BINS = 1.2
_MIN_BIN_PROBABILITY = 0.002
_SHELL_STEPS = 4
_MAX_SAMPLE_COUNT = 20_000


def compute_intensity_log_ratios(maps: FeatureMaps, estimate: Field, points: FloatArray) -> Float32Array:
    """Return the log-likelihood ratio, structure to background, of the intensity at the (n, 3) `points`.

    Both histograms are measured near the surface of `estimate`, which has the grid of `maps.levels[0]`.
    """
    image = maps.levels[0]
    indices = np.arange(image.values.size)
    if len(indices) > _MAX_SAMPLE_COUNT:
        indices = np.random.default_rng(0).integers(len(indices), size=_MAX_SAMPLE_COUNT)
    proximity = estimate.blur(_SHELL_STEPS * maps.step).sample(image.get_points(indices))
    weights = np.sqrt(np.maximum(proximity * (1 - proximity), 0))
    intensities, probabilities = image.values.flat[indices], estimate.values.flat[indices]
    densities = []
    for memberships in (probabilities, 1 - probabilities):
        counts = np.histogram(intensities, _BIN_EDGES, weights=weights * memberships)[0]
        counts = ndimage.gaussian_filter1d(counts, _SMOOTHING_BINS)
        densities.append(counts / max(counts.sum(), 1e-9) + _MIN_BIN_PROBABILITY)
    bin_centers = (_BIN_EDGES[:-1] + _BIN_EDGES[1:]) / 2
    log_ratios = np.interp(image.sample(points), bin_centers, np.log(densities[0] / densities[1]))
    return np.asarray(log_ratios, np.float32)
