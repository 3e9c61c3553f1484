"""The region model: whether the points in a wide band around a contour belong to the structure.

It shares no weights with the boundary networks and is not told the distance of a point from the contour, so
its disagreement with a contour is independent evidence of an error.
"""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.boundary import compute_positional_encoding
from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.appearance.network import CircularConvNet
from wormtrail.core.appearance.sampling import WarpedImageBatch, standardize_samples
from wormtrail.core.geometry.arrays import Float32Array, FloatArray
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT

RAY_COUNT = 24
_RING_OFFSETS = np.array([-0.55, -0.33, -0.18, -0.09, -0.028, 0.028, 0.09, 0.18, 0.33, 0.55])
"""The offset of each ring of points along the outward normals, in band units."""
_BOUNDARY_OFFSETS = np.array([-0.68, *(_RING_OFFSETS[1:] + _RING_OFFSETS[:-1]) / 2, 0.68])
"""The possible offsets of the true boundary: before, between and after the rings."""
_STENCIL_SPACINGS = np.array([0.05, 0.13, 0.33, 0.8])
"""The sample spacing of each 3 x 3 stencil at a point, in band units."""
_STENCIL_SIZE = 9
_CENTER_INDEX = _STENCIL_SIZE // 2
_SAMPLE_COUNT = _STENCIL_SIZE * len(_STENCIL_SPACINGS)
REGION_FEATURE_COUNT = _SAMPLE_COUNT + 1 + compute_positional_encoding(RAY_COUNT).shape[1]
_MAX_LOG_ODDS = 3.9


@dataclass(frozen=True, eq=False)
class RegionModel:
    band_unit: float
    """The length unit of the band, in radii. It is shorter for a thin shape."""
    network: CircularConvNet
    """Classifies the points of each ring as (outside, inside)."""

    def __post_init__(self) -> None:
        sizes = (self.network.weights[0].shape[0], self.network.weights[-1].shape[1])
        if sizes != (REGION_FEATURE_COUNT, 2) or not self.band_unit > 0:
            raise ValueError(
                f"the region model has (inputs, outputs) = {sizes} and band_unit {self.band_unit}, "
                f"expected {(REGION_FEATURE_COUNT, 2)} and a positive number"
            )

    def estimate_errors(self, images: WarpedImageBatch, contour: ContourBatch) -> FloatArray:
        """Return the (RAY_COUNT,) RMS distances, in radii, from the single `contour` to the true boundary."""
        samples = sample_band(images, *compute_band(contour, self.band_unit))
        logits = self.network(compute_region_features(samples)[0])
        log_odds = (logits[..., 1] - logits[..., 0]).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        # A boundary offset implies that exactly the rings before it are inside.
        likelihoods = np.ones((len(_BOUNDARY_OFFSETS), RAY_COUNT))
        likelihoods[1:] = np.exp(log_odds.cumsum(axis=0))
        return self.band_unit * np.sqrt(_BOUNDARY_OFFSETS**2 @ likelihoods / likelihoods.sum(axis=0))


def compute_band(contours: ContourBatch, band_unit: float) -> tuple[FloatArray, FloatArray]:
    """Return the (contours, rings, RAY_COUNT, 2) points, and (contours, 1, RAY_COUNT, 2) normals of one unit.

    `contours` have `LANDMARK_COUNT` points.
    """
    rays = np.s_[:, None, :: LANDMARK_COUNT // RAY_COUNT]
    normals = contours.normals[rays] * (band_unit * contours.radii)[:, None, None, None]
    return contours.points[rays] + _RING_OFFSETS[:, None, None] * normals, normals


def sample_band(images: WarpedImageBatch, points: FloatArray, normals: FloatArray) -> Float32Array:
    """Return (contours, rings * RAY_COUNT, samples) standardized stencils for a result of `compute_band`."""
    centers = points.reshape(len(points), -1, 2)
    steps = normals.repeat(len(_RING_OFFSETS), axis=1).reshape(centers.shape)
    samples = np.concatenate(
        [images.sample_grids(centers, steps * spacing, 3, 3) for spacing in _STENCIL_SPACINGS], axis=2
    )
    standardize_samples(samples.reshape(len(samples), -1), images.gammas)
    return samples


def compute_region_features(samples: Float32Array) -> Float32Array:
    """Return (contours, rings, RAY_COUNT, REGION_FEATURE_COUNT) inputs for `samples` from `sample_band`.

    They are the stencils relative to their center, the center's intensity relative to the two innermost rings
    and to the band, and a positional encoding of the ray.
    """
    samples = samples.reshape(len(samples), -1, RAY_COUNT, _SAMPLE_COUNT)
    centers = samples[..., _CENTER_INDEX]
    features = np.empty((*centers.shape, REGION_FEATURE_COUNT), np.float32)
    features[..., :_SAMPLE_COUNT] = samples - centers[..., None]
    features[..., _CENTER_INDEX] = centers - centers[:, :2].mean(axis=(1, 2), keepdims=True)
    features[..., _SAMPLE_COUNT] = centers
    features[..., _SAMPLE_COUNT + 1 :] = compute_positional_encoding(RAY_COUNT)
    return features
