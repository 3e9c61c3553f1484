"""Transforms between pixel coordinates and patient coordinates (LPS, in mm)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray

type Vector = tuple[float, float, float]

# Screen right is the patient's left or posterior, and screen down is inferior or posterior. One rule for all
# planes yields the standard axial, coronal and sagittal views, and is stable between similar oblique planes.
_SCREEN_RIGHT_LPS = np.array([1.0, 1.0, 0.0])
_SCREEN_DOWN_LPS = np.array([0.0, 0.5, -1.0])


@dataclass(frozen=True)
class ImagePlane:
    """The position and orientation of an image in patient coordinates (LPS, in mm)."""

    origin: Vector
    """The center of pixel (0, 0)."""
    x_step: Vector
    """The displacement from one column to the next."""
    y_step: Vector
    """The displacement from one row to the next."""

    @property
    def normal(self) -> FloatArray:
        return _compute_normal(self.x_step, self.y_step).copy()

    def pixel_to_patient(self, points: FloatArray) -> FloatArray:
        """Convert (n, 2) pixel coordinates to (n, 3) patient coordinates."""
        return np.asarray(self.origin) + points @ np.array([self.x_step, self.y_step])

    def patient_to_pixel(self, points: FloatArray) -> FloatArray:
        """Project (n, 3) patient coordinates onto the plane, and return (n, 2) pixel coordinates."""
        return (points - self.origin) @ _compute_pseudoinverse(self.x_step, self.y_step)


def to_vector(values: FloatArray) -> Vector:
    x, y, z = values.tolist()
    return x, y, z


@lru_cache  # Parallel planes have the same result.
def _compute_normal(x_step: Vector, y_step: Vector) -> FloatArray:
    cross = np.cross(x_step, y_step)
    return cross / np.linalg.norm(cross)


# Cached, because all slices of a stack share the matrix and an RTSTRUCT needs it for thousands of contours.
@lru_cache
def _compute_pseudoinverse(x_step: Vector, y_step: Vector) -> FloatArray:
    return np.linalg.pinv(np.array([x_step, y_step]))


def compute_canonical_orientation(directions: tuple[Vector, Vector] | None) -> FloatArray:
    """Return the (2, 2) signed permutation of (x, y) that best gives the standard display orientation.

    `directions` holds the LPS unit vectors of the image's x and y axes. None gives the identity.
    """
    if directions is None:
        return np.eye(2)
    alignment = np.array([_SCREEN_RIGHT_LPS, _SCREEN_DOWN_LPS]) @ np.array(directions).T
    keeps_axes = np.trace(np.abs(alignment)) >= np.trace(np.abs(alignment[::-1]))
    return np.where(alignment < 0, -1.0, 1.0) * (np.eye(2) if keeps_axes else np.eye(2)[::-1])
