"""Validated examples in canonical coordinates, with landmarks in correspondence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray
from wormtrail.core.geometry.contour import compute_signed_area, orient_clockwise
from wormtrail.core.geometry.correspondence import establish_correspondence
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.example import Example
from wormtrail.core.model.shape_set import ShapeSet

MIN_EXAMPLE_AREA = 9


@dataclass(frozen=True, eq=False)
class TrainingSet:
    views: tuple[CanonicalView, ...]
    boundaries: tuple[Contour, ...]
    """Clockwise, in canonical coordinates, with all their original vertices."""
    landmarks: FloatArray
    """Shape (examples, LANDMARK_COUNT, 2): corresponding landmarks on `boundaries`."""
    patient_indices: IntArray
    shapes: ShapeSet

    def __len__(self) -> int:
        return len(self.views)

    @classmethod
    def from_examples(cls, examples: Sequence[Example]) -> TrainingSet:
        """Build a training set. Raises `WormtrailError` if `examples` is empty or an example is unusable."""
        if not examples:
            raise WormtrailError("A prior needs at least one example.")
        for example in examples:
            if not example.contours or abs(compute_signed_area(example.boundary)) < MIN_EXAMPLE_AREA:
                raise WormtrailError(
                    t"{example.name:case}: the outline's area is less than {MIN_EXAMPLE_AREA} pixels."
                )
            if not any(example.image.contains_point((x, y)) for x, y in example.boundary):
                raise WormtrailError(t"{example.name:case}: the outline lies outside its image.")
            if not np.ptp(example.image.pixels):
                raise WormtrailError(
                    t"{example.name:case}: the image is blank (all pixels have the value "
                    t"{example.image.pixels[0, 0]:g})."
                )
        views = tuple(CanonicalView(example.image) for example in examples)
        boundaries = tuple(
            orient_clockwise(view.from_pixels(example.boundary))
            for view, example in zip(views, examples, strict=True)
        )
        landmarks = establish_correspondence(boundaries)
        return cls(
            views,
            boundaries,
            landmarks,
            assign_patient_indices(examples),
            ShapeSet.from_landmarks(views, landmarks),
        )


class _HasPatient(Protocol):
    @property
    def patient(self) -> str: ...


def assign_patient_indices(examples: Sequence[_HasPatient]) -> IntArray:
    """Return the 0-based patient index of each example, in order of first appearance."""
    patient_indices: dict[str | int, int] = {}
    return np.array(
        [
            patient_indices.setdefault(example.patient or index, len(patient_indices))
            for index, example in enumerate(examples)
        ]
    )
