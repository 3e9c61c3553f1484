"""Detection of outlier examples, such as the wrong side, the wrong organ or a drawing error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, limit_samples
from wormtrail.core.geometry.correspondence import (
    LANDMARK_COUNT,
    compute_center_and_radius,
    establish_correspondence,
    normalize_shapes,
)
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.example import Example

MIN_EXAMPLE_COUNT = 5
_MAX_REFERENCE_COUNT = 256
# Shape outlier thresholds on the neighbor distance: its ratio to the median, and its value in radii.
_SHAPE_DISTANCE_RATIO = 2.5
_MIN_SHAPE_DISTANCE_RADII = 0.1
# Size outlier thresholds: the robust z-score and the ratio to the median. Both must be exceeded.
_MIN_SIZE_Z_SCORE = 4.0
_MIN_SIZE_FACTOR = 1.6


@dataclass(frozen=True, eq=False)
class ExampleShape:
    """The geometry of an example, without its pixels."""

    boundary: Contour
    """In canonical coordinates, as fractions of the image extent."""
    extent_mm: float

    @classmethod
    def from_example(cls, example: Example) -> ExampleShape:
        view = CanonicalView(example.image)
        return cls(view.from_pixels(example.boundary) / view.extent, view.extent * (view.unit_mm or np.nan))


def find_outliers(shapes: Sequence[ExampleShape]) -> dict[int, str]:
    """Map the index of each outlier in `shapes` to a reason. Empty for fewer than `MIN_EXAMPLE_COUNT`."""
    if len(shapes) < MIN_EXAMPLE_COUNT:
        return {}
    points = establish_correspondence([shape.boundary for shape in shapes])
    relative_radii = compute_center_and_radius(points)[1]
    # Field of view and magnification vary, so the relative and the physical size must both be outliers.
    relative_classes = _classify_sizes(relative_radii)
    physical_classes = _classify_sizes(relative_radii * [shape.extent_mm for shape in shapes])
    size_classes = np.where(
        np.isnan(physical_classes) | (physical_classes == relative_classes), relative_classes, 0
    )
    size_outliers = {
        int(i): f"Much {'larger' if size_classes[i] > 0 else 'smaller'} than the others"
        for i in size_classes.nonzero()[0]
    }
    return size_outliers | dict.fromkeys(
        _find_shape_outliers(normalize_shapes(points)), "Its shape is unlike the others"
    )


def _find_shape_outliers(shapes: FloatArray) -> list[int]:
    flat = shapes.reshape(len(shapes), -1) / np.sqrt(LANDMARK_COUNT)
    # Use the k-th nearest neighbor: the mean fails for two clusters, and the nearest neighbor fails when the
    # same error is made twice.
    references = limit_samples(flat, _MAX_REFERENCE_COUNT)
    distances = np.sqrt((2 - 2 * flat @ references.T).clip(0))  # Each row has unit norm.
    neighbor_distances = np.sort(distances, axis=1)[:, max(2, len(references) // 6)]
    return np.flatnonzero(
        neighbor_distances
        > max(_SHAPE_DISTANCE_RATIO * np.median(neighbor_distances), _MIN_SHAPE_DISTANCE_RADII)
    ).tolist()


def _classify_sizes(radii: FloatArray) -> FloatArray:
    """Return 1 for too large, -1 for too small, 0 for normal and NaN for unknown `radii`."""
    if np.isfinite(radii).sum() < MIN_EXAMPLE_COUNT:
        return np.full(len(radii), np.nan)
    log_ratios = np.log(radii / np.nanmedian(radii))
    threshold = max(
        _MIN_SIZE_Z_SCORE * 1.4826 * float(np.nanmedian(np.abs(log_ratios))), np.log(_MIN_SIZE_FACTOR)
    )
    return np.sign(log_ratios) * (np.abs(log_ratios) > threshold)
