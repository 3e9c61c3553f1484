"""The model of a hole or a secondary component of a structure."""

from dataclasses import dataclass

from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.model.shape_set import ShapeSet


@dataclass(frozen=True, eq=False)
class SecondaryContourModel:
    """A contour besides the main boundary, learned from the examples that have it.

    A contour index is 0 for the main boundary, and counts `Prior.secondary_models` from 1.
    """

    parent_index: int
    """The contour index of the innermost enclosing contour, or 0 if there is none."""
    depth: int
    """The number of enclosing contours: 0 for a separate component, 1 for a hole, 2 for an island."""
    relative_poses: FloatArray
    """(examples, 3): the pose in the frame of the parent. See `geometry.topology`."""
    shapes: ShapeSet
    appearance: AppearanceModel | None = None

    def __post_init__(self) -> None:
        if self.relative_poses.shape != (len(self.shapes), 3):
            raise ValueError(
                f"relative_poses has shape {self.relative_poses.shape}, expected {(len(self.shapes), 3)}"
            )
