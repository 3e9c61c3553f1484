"""The parameters that the worm and ShRAC learn from the example images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray, IntArray
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT
from wormtrail.core.geometry.procrustes import compute_thickness

TEMPLATE_POINT_COUNT = 32
PROFILE_OFFSETS = (-6.0, -4.0, -2.5, -1.2, 0.0, 1.2, 2.5, 4.0)
"""The sample offsets along the outward normal, in template pixels."""
PROFILE_CHANNEL_COUNT = 4
"""The channels are the signed and absolute normal gradient, the absolute tangential gradient, and intensity.
"""
_RADIUS_RANGE_PIXELS = (10.0, 50.0)
_THICKNESS_PIXELS = 4.0


def compute_template_radius(shapes: FloatArray) -> float:
    """Return the radius in pixels to which the structure is resampled for matching templates of `shapes`."""
    return float(np.clip(_THICKNESS_PIXELS / compute_thickness(shapes[0]), *_RADIUS_RANGE_PIXELS))


def compute_profile_probes(shapes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the profile positions on `shapes` and their normals, each (..., TEMPLATE_POINT_COUNT, 2)."""
    stride = LANDMARK_COUNT // TEMPLATE_POINT_COUNT
    return shapes[..., ::stride, :].copy(), compute_normals(shapes)[..., ::stride, :].copy()


@dataclass(frozen=True, eq=False)
class TemplateSet:
    """Representative shapes with linear filters on their boundary profiles. They initialize both methods."""

    shapes: FloatArray
    """(templates, LANDMARK_COUNT, 2), normalized."""
    cluster_labels: IntArray
    weights: FloatArray
    """(templates, TEMPLATE_POINT_COUNT, len(PROFILE_OFFSETS), PROFILE_CHANNEL_COUNT)."""
    biases: FloatArray
    """(templates,), calibrated so that a template scores about 1 on the structure and 0 elsewhere."""
    reference_scores: FloatArray
    """(templates,): the median score on the examples' outlines."""

    def __post_init__(self) -> None:
        template_count = len(self.shapes)
        expected = [
            (template_count, LANDMARK_COUNT, 2),
            (template_count, TEMPLATE_POINT_COUNT, len(PROFILE_OFFSETS), PROFILE_CHANNEL_COUNT),
            *[(template_count,)] * 3,
        ]
        arrays = (self.shapes, self.weights, self.cluster_labels, self.biases, self.reference_scores)
        if not template_count or [array.shape for array in arrays] != expected:
            actual = [array.shape for array in arrays]
            raise ValueError(f"the template array shapes {actual} do not match {expected} or are empty")
        if not all(np.isfinite(array).all() for array in arrays) or np.abs(self.shapes).max() > 10:
            raise ValueError("a template has a non-finite value or a coordinate outside [-10, 10]")

    @cached_property
    def radius(self) -> float:
        return compute_template_radius(self.shapes)

    @cached_property
    def probes(self) -> tuple[FloatArray, FloatArray]:
        return compute_profile_probes(self.shapes)

    @cached_property
    def thickness(self) -> float:
        return compute_thickness(self.shapes[0])

    @cached_property
    def bounding_box(self) -> FloatArray:
        """(2, 2): the minimum and maximum (x, y) over all shapes."""
        return np.array([self.shapes.min(axis=(0, 1)), self.shapes.max(axis=(0, 1))])


@dataclass(frozen=True, eq=False)
class EdgeSigns:
    """The edge polarity and strength of the examples at each landmark."""

    signed: FloatArray
    """(LANDMARK_COUNT,): positive where the outside is brighter."""
    absolute: FloatArray
    """(LANDMARK_COUNT,): the weight of the edge strength regardless of its sign."""

    def __post_init__(self) -> None:
        if any(array.shape != (LANDMARK_COUNT,) for array in (self.signed, self.absolute)):
            raise ValueError(
                f"the edge sign shapes {self.signed.shape} and {self.absolute.shape} "
                f"do not match ({LANDMARK_COUNT},)"
            )


@dataclass(frozen=True, eq=False)
class WormParameters:
    alpha: float
    margins: FloatArray
    """(clusters, LANDMARK_COUNT): the outward offset from the worm's trail to the examples, in radii."""


@dataclass(frozen=True, eq=False)
class ShracParameters:
    image_weight: float
    margins: FloatArray
    """(clusters, LANDMARK_COUNT): the outward offset from ShRAC's contours to the examples, in radii."""
