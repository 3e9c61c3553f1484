"""Recovery of the label values of a raster mask that was antialiased or compressed as JPEG."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import FloatArray, Mask
from wormtrail.core.io.annotations.masks import LabelImage, find_distinct_values

_MIN_BLEND_COUNT = 3
"""Minimum number of intermediate values that indicates antialiasing rather than thin labels."""
_MAX_THIN_LABEL_COUNT = 16
_MAX_PAINT_COUNT = 41
_MIN_INTERIOR_FRACTION = 0.1
_MIN_EDGE_FRACTION = 0.8
_EDGE_RADIUS_PIXELS = 2
_MAX_BLEND_DISTANCE = 12
"""Maximum distance of a blended color from the line between two label colors, in 8-bit RGB."""
_MIN_THIN_PAINT_PIXELS = 20
_MIN_JPEG_CONTRAST = 32
_MAX_JPEG_ERROR_FRACTION = 0.08


def split_channels(values: NDArray[Any], is_color: bool) -> FloatArray:
    """Append a channel axis to `values`, which are 0xRRGGBB if `is_color` is true."""
    channels = [values >> shift & 255 for shift in (16, 8, 0)] if is_color else [values]
    return np.stack(channels, axis=-1).astype(np.float32)


def binarize_jpeg(values: LabelImage, is_color: bool) -> LabelImage:
    """Return 255 for the brighter and 0 for the darker of two values. Raise if there is a third."""
    from scipy.ndimage import minimum_filter  # Deferred: the import is slow, and few masks need it.

    if not values.any():
        return values
    channels = split_channels(values, is_color)
    brightness = channels.sum(axis=-1)
    is_bright = brightness > (brightness.min() + brightness.max()) / 2
    if np.ptp(brightness) >= _MIN_JPEG_CONTRAST:
        dark, bright = np.median(channels[~is_bright], axis=0), np.median(channels[is_bright], axis=0)
        errors = np.abs(channels - np.where(is_bright[..., None], bright, dark)).max(axis=-1)
        # Ringing alternates in sign, whereas another label deviates over a whole patch.
        if not minimum_filter(errors > _MAX_JPEG_ERROR_FRACTION * np.abs(bright - dark).max(), 5).any():
            return is_bright.astype(np.uint8) * 255
    raise WormtrailError(
        "The JPEG mask does not have exactly two clearly distinct values, and JPEG compression does not "
        "preserve labels. Save it as PNG from the original."
    )


def harden_edges(values: LabelImage, is_color: bool) -> LabelImage | None:
    """Assign each blended pixel to the nearest label value. Return None if `values` is not antialiased."""
    distinct_values = find_distinct_values(values)
    # Small integers are labels, however thin.
    if len(distinct_values) < 2 + _MIN_BLEND_COUNT or distinct_values[-1] < 128:
        return None
    paints = _find_paints(values, is_color)
    blend_count = len(distinct_values) - len(paints)
    if blend_count < _MIN_BLEND_COUNT or not 2 <= len(paints) <= _MAX_PAINT_COUNT:
        return None
    is_blend = ~np.isin(values, paints)
    is_near_paint = np.array([_dilate_mask(values == paint)[is_blend] for paint in paints])
    is_narrow = is_near_paint[1:].any(axis=0).mean() >= _MIN_EDGE_FRACTION
    is_blurred = blend_count > _MAX_THIN_LABEL_COUNT and is_blend.sum() < np.isin(values, paints[1:]).sum()
    if not (is_narrow or is_blurred):
        return None
    blend_channels = split_channels(values[is_blend], is_color)
    distances = np.array(
        [
            np.linalg.norm(blend_channels - paint, axis=1)
            for paint in split_channels(np.array(paints), is_color)
        ]
    )
    # A blend of two label colors can resemble a third that occurs elsewhere in the image.
    distances[~is_near_paint & (is_near_paint.sum(axis=0) > 1)] = np.inf
    hardened = values.copy()
    hardened[is_blend] = np.array(paints)[distances.argmin(axis=0)]
    return hardened if is_color or len(paints) == 2 else _remove_false_labels(hardened, paints)


def _find_paints(values: LabelImage, is_color: bool) -> list[int]:
    """Return the values that are not blends, with the most frequent first."""
    distinct_values, counts = np.unique_counts(values)
    interior_values, interior_counts = np.unique_counts(values[_find_interior(values)])
    is_paint = counts == counts.max()
    interior_indices = np.searchsorted(distinct_values, interior_values)
    is_paint[interior_indices] |= interior_counts >= _MIN_INTERIOR_FRACTION * counts[interior_indices]
    channels = split_channels(distinct_values, is_color)
    # A thin structure has no interior, but its color is the farthest from the background.
    is_paint[np.linalg.norm(channels - channels[counts.argmax()], axis=1).argmax()] = True
    if is_color and is_paint.sum() <= _MAX_PAINT_COUNT:
        is_frequent = counts >= _MIN_THIN_PAINT_PIXELS
        is_paint[is_frequent] |= (
            _compute_blend_distances(channels[is_frequent], channels[is_paint]) > _MAX_BLEND_DISTANCE
        )
    return distinct_values[is_paint][np.argsort(-counts[is_paint], kind="stable")].tolist()


def _find_interior(values: LabelImage) -> Mask:
    """Return the pixels whose diagonal neighbors have the same value."""
    padded = np.pad(values, 1, "edge")
    neighbors = padded[:-2, :-2], padded[:-2, 2:], padded[2:, :-2], padded[2:, 2:]
    return np.logical_and.reduce([values == neighbor for neighbor in neighbors])


def _compute_blend_distances(colors: FloatArray, paints: FloatArray) -> FloatArray:
    """Return the distance of each of the (n, 3) `colors` from the nearest mixture of two `paints`."""
    distances = np.full(len(colors), np.inf)
    for first, second in combinations(paints, 2):
        step = second - first
        fractions = ((colors - first) @ step / (step @ step)).clip(0, 1)
        distances = np.minimum(distances, np.linalg.norm(colors - first - fractions[:, None] * step, axis=1))
    return distances


def _dilate_mask(mask: Mask) -> Mask:
    from scipy.ndimage import maximum_filter  # Deferred: the import is slow, and few masks need it.

    return maximum_filter(mask, 2 * _EDGE_RADIUS_PIXELS + 1)


def _remove_false_labels(values: LabelImage, paints: list[int]) -> LabelImage:
    """Reassign the isolated pixels at which a blend of the extreme gray levels equals one between them."""
    low, high = min(paints), max(paints)
    interior, is_on_edge = _find_interior(values), _dilate_mask(values == low) & _dilate_mask(values == high)
    for paint in set(paints) - {low, high}:
        is_false = (values == paint) & is_on_edge & ~_dilate_mask(interior & (values == paint))
        values[is_false] = low if paint - low < high - paint else high
    return values
