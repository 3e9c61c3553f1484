"""The shapes and poses of the examples: the component of a prior that all methods share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray, IntArray
from wormtrail.core.geometry.correspondence import (
    LANDMARK_COUNT,
    cluster_shapes,
    compute_center_and_radius,
    normalize_shapes,
)
from wormtrail.core.model.canonical_view import CanonicalView


@dataclass(frozen=True, eq=False)
class ShapeSet:
    points: FloatArray
    """Shape (examples, LANDMARK_COUNT, 2): corresponding landmarks in canonical orientation.

    They are clockwise, centered and scaled to radius 1, but not aligned in rotation.
    """
    cluster_labels: IntArray
    """The 0-based shape cluster of each example. Most priors have one cluster."""
    centers: FloatArray
    """Shape (examples, 2), as fractions of the image width and height."""
    radii: FloatArray
    """Root-mean-square radii, as fractions of `CanonicalView.extent`."""
    radii_mm: FloatArray
    """The same radii in mm. NaN for an example without a spacing."""

    def __post_init__(self) -> None:
        example_count = len(self.points)
        array_shapes = [
            array.shape
            for array in (self.points, self.centers, self.cluster_labels, self.radii, self.radii_mm)
        ]
        if not example_count or array_shapes != [
            (example_count, LANDMARK_COUNT, 2),
            (example_count, 2),
            (example_count,),
            (example_count,),
            (example_count,),
        ]:
            raise ValueError(
                f"points, centers, cluster_labels, radii and radii_mm do not match in shape: {array_shapes}."
            )

    def __len__(self) -> int:
        return len(self.points)

    @classmethod
    def from_landmarks(cls, views: Sequence[CanonicalView], points: FloatArray) -> ShapeSet:
        """Build a shape set from canonical landmarks `points` of shape (examples, LANDMARK_COUNT, 2)."""
        centers, radii = compute_center_and_radius(points)
        normalized = normalize_shapes(points)
        return cls(
            normalized,
            cluster_shapes(normalized),
            centers / [view.size for view in views],
            radii / [view.extent for view in views],
            radii * [view.unit_mm or np.nan for view in views],
        )

    def select_examples(self, indices: IntArray) -> ShapeSet:
        """Return the examples at `indices`, with their clusters renumbered from 0."""
        labels = np.unique(self.cluster_labels[indices], return_inverse=True)[1]
        return ShapeSet(
            self.points[indices], labels, self.centers[indices], self.radii[indices], self.radii_mm[indices]
        )

    def compute_cluster_means(self) -> FloatArray:
        """Return the normalized mean shape of each cluster, with shape (clusters, LANDMARK_COUNT, 2)."""
        labels = range(self.cluster_labels.max() + 1)
        return normalize_shapes(
            np.array([self.points[self.cluster_labels == label].mean(axis=0) for label in labels])
        )

    def compute_expected_radii(self, view: CanonicalView) -> FloatArray:
        """Return the example radii in the units of `view`, from their size in mm or relative size."""
        finite_radii_mm = self.radii_mm[np.isfinite(self.radii_mm)]
        if view.unit_mm and 2 * len(finite_radii_mm) > len(self):
            radii = finite_radii_mm / view.unit_mm
            # Ultrasound is zoomed to fit the structure, so its relative size can vary less than its size in
            # mm.
            is_mm_consistent = np.log(finite_radii_mm).std() <= 1.25 * np.log(self.radii).std() + 1e-9
            # A spacing can be a placeholder, so reject radii that are implausible for this image.
            if is_mm_consistent and 2 < np.median(radii) < view.extent:
                return radii
        return self.radii * view.extent
