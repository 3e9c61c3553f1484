"""The image-to-screen transform: zoom, pan, rotation and flip."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from wormtrail.core.geometry.arrays import FloatArray, Point

MIN_MAGNIFICATION = 0.2
MAX_ZOOM = 64.0
_FIT_FRACTION = 0.98

type ViewOrientation = tuple[tuple[int, int], tuple[int, int]]
"""A signed permutation matrix from image (x, y) to screen (x, y)."""

IDENTITY_ORIENTATION: ViewOrientation = ((1, 0), (0, 1))
ROTATE_90_CLOCKWISE: ViewOrientation = ((0, -1), (1, 0))
FLIP_HORIZONTAL: ViewOrientation = ((-1, 0), (0, 1))
FLIP_VERTICAL: ViewOrientation = ((1, 0), (0, -1))


def to_view_orientation(matrix: ArrayLike) -> ViewOrientation:
    """Convert a (2, 2) signed permutation `matrix` to its hashable form."""
    (a, b), (c, d) = np.asarray(matrix).astype(int).tolist()
    return (a, b), (c, d)


@dataclass(frozen=True)
class Viewport:
    """Maps (x, y) image pixels to screen pixels. Methods that change the view return a new viewport."""

    size: Point
    """The view's width and height in screen pixels."""
    shape: tuple[int, int]
    """The image's (rows, columns)."""
    aspect: float = 1.0
    """An image pixel's height divided by its width."""
    orientation: ViewOrientation = IDENTITY_ORIENTATION
    magnification: float = 1.0
    """The zoom relative to the fit-to-view zoom, so that resizing the window preserves it."""
    pan: Point = (0.0, 0.0)
    """The offset from the image's center to the view's center, as fractions of the image's size."""

    @cached_property
    def zoom(self) -> float:
        """Screen pixels per image column."""
        extent = np.abs(self.orientation) @ (self.shape[1], self.shape[0] * self.aspect)
        return float(self.magnification * _FIT_FRACTION * (np.maximum(self.size, 1) / extent).min())

    @cached_property
    def matrix(self) -> FloatArray:
        """The (2, 2) linear part of the image-to-screen transform."""
        return np.array(self.orientation) * (self.zoom, self.zoom * self.aspect)

    @property
    def visible_bounds(self) -> FloatArray:
        """The (2, 2) minimum and maximum corners of the view, in image pixels."""
        return np.sort(self.to_image(np.array([(0, 0), self.size])), axis=0)

    @cached_property
    def _offset(self) -> FloatArray:
        view_center = (np.array(self.pan) + 0.5) * self.shape[::-1] - 0.5
        return np.array(self.size) / 2 - self.matrix @ view_center

    @cached_property
    def _inverse_matrix(self) -> FloatArray:
        return np.linalg.inv(self.matrix).astype(np.float64, copy=False)

    def to_screen(self, points: FloatArray | Point) -> FloatArray:
        return np.asarray(points) @ self.matrix.T + self._offset

    def to_image(self, points: FloatArray | Point) -> FloatArray:
        return (np.asarray(points) - self._offset) @ self._inverse_matrix.T

    def pan_by(self, delta: FloatArray | Point) -> Self:
        """Move the image by `delta` screen pixels, limited so that the view's center stays on the image."""
        x, y = (self.pan - np.linalg.solve(self.matrix, delta) / self.shape[::-1]).clip(-0.5, 0.5)
        return replace(self, pan=(float(x), float(y)))

    def zoom_by(self, factor: float, anchor: Point) -> Self:
        """Zoom by `factor`, keeping the image point at the screen position `anchor` fixed."""
        factor = min(factor, max(1.0, MAX_ZOOM / self.zoom))
        zoomed = replace(self, magnification=max(self.magnification * factor, MIN_MAGNIFICATION))
        return zoomed.pan_by(anchor - zoomed.to_screen(self.to_image(anchor)))

    def apply_orientation(self, transform: ViewOrientation) -> Self:
        """Rotate or flip the view by `transform`, in screen coordinates."""
        return replace(self, orientation=to_view_orientation(np.array(transform) @ self.orientation))

    def fit_image(self) -> Self:
        return replace(self, magnification=1.0, pan=(0.0, 0.0))

    def fit_box(self, min_corner: FloatArray, max_corner: FloatArray) -> Self:
        """Fit the box from `min_corner` to `max_corner`, in image pixels, to the view."""
        fitted = self.fit_image()
        magnification = (np.array(self.size) / np.abs(fitted.matrix @ (max_corner - min_corner))).min()
        x, y = ((min_corner + max_corner) / 2 + 0.5) / self.shape[::-1] - 0.5
        return replace(self, magnification=float(magnification), pan=(float(x), float(y)))
