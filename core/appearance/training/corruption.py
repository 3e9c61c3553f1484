"""Occlusion and noise augmentation that simulates disease, devices and acquisition noise."""

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array

_CORRUPTION_PROBABILITY = 0.65
"""The probability that each type of corruption is applied to a sample."""
_OVERLAY_STD = 0.25
_NOISE_STD = 0.05


def occlude_crops(crops: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Blend a soft rectangle of another crop, rotated by 180 degrees, into the (n, side, side) `crops`."""
    sample_count, side, _ = crops.shape
    centers, widths = (
        rng.uniform(-0.7, 0.7, (2, sample_count, 1)),
        rng.uniform(0.12, 0.4, (2, sample_count, 1)),
    )
    exponents = np.minimum(((np.linspace(-1, 1, side) - centers) / widths) ** 4, 20)
    window_x, window_y = np.exp(-exponents).astype(np.float32)
    opacity = (
        window_x[:, None] * (window_y * (rng.random((sample_count, 1)) < _CORRUPTION_PROBABILITY))[:, :, None]
    )
    return crops + opacity * (np.float32(0.7) * np.roll(crops, 1, axis=0)[:, ::-1, ::-1] - crops)


def occlude_boundary_segments(samples: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Replace one segment per contour of (contours, points, samples) `samples` by a false or faint edge."""
    sample_count, point_count, _ = samples.shape
    distances = np.abs((np.arange(point_count) / point_count - rng.random((sample_count, 1)) + 0.5) % 1 - 0.5)
    opacity = (2 - 2 * distances / rng.uniform(0.025, 0.125, (sample_count, 1))).clip(0, 1)
    opacity *= rng.uniform(0.5, 1, (sample_count, 1)) * (
        rng.random((sample_count, 1)) < _CORRUPTION_PROBABILITY
    )
    occluders = np.roll(samples, 2, axis=0)
    is_faint = rng.random(sample_count) < 0.5
    mean_intensities = rng.standard_normal((np.count_nonzero(is_faint), 1, 1), np.float32)
    occluders[is_faint] = (
        np.float32(0.3) * np.roll(occluders[is_faint], point_count // 2, axis=1) + mean_intensities
    )
    return samples + opacity[..., None].astype(np.float32) * (occluders - samples)


def add_clutter(samples: Float32Array, noise: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Return `samples` plus a faint, shifted copy of another contour's samples and a slice of `noise`."""
    factor_shape = (len(samples), 1, 1)
    result = np.roll(samples, (1, rng.integers(samples.shape[1])), axis=(0, 1))
    result *= rng.normal(0, _OVERLAY_STD, factor_shape).astype(np.float32) * (
        rng.random(factor_shape) < _CORRUPTION_PROBABILITY
    )
    result += samples
    start = rng.integers(len(noise) - samples.size)
    noise_scales = rng.normal(0, _NOISE_STD, factor_shape).astype(np.float32)
    result += noise[start : start + samples.size].reshape(samples.shape) * noise_scales
    return result
