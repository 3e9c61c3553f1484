"""The phantom type and the rendering primitives that all phantoms share."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import get_next_vertices
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image


@dataclass(frozen=True, eq=False)
class Phantom:
    """A synthetic image and the true contour of each structure on it."""

    image: Image
    ground_truth: dict[str, Contour]

    def to_example(self, structure_name: str, patient: str = "") -> Example:
        return Example(self.image, (self.ground_truth[structure_name],), patient)


def smooth_chaikin(corners: FloatArray, *, closed: bool = True, iteration_count: int = 3) -> FloatArray:
    """Smooth the (n, 2) `corners` by Chaikin's corner cutting. A repeated vertex remains a sharp corner."""
    points = np.asarray(corners, np.float64)
    for _ in range(iteration_count):
        start, end = (points, get_next_vertices(points)) if closed else (points[:-1], points[1:])
        subdivided = np.stack((0.75 * start + 0.25 * end, 0.25 * start + 0.75 * end), axis=1).reshape(-1, 2)
        points = subdivided if closed else np.vstack((points[0], subdivided, points[-1]))
    return points


def blur_image(values: FloatArray, sigma: float) -> FloatArray:
    """Apply a Gaussian blur of `sigma` pixels, approximated by box filters if `sigma` is large."""
    if sigma < 4:
        return ndimage.gaussian_filter(values, sigma, truncate=3)
    # Two box filters approximate a Gaussian, at a cost that is independent of the width.
    width = 2 * round(1.22 * sigma) + 1
    return ndimage.uniform_filter(ndimage.uniform_filter(values, width), width)


def render_soft_mask(contour: Contour, shape: tuple[int, int], sigma: float) -> FloatArray:
    """Return 1 inside `contour` and 0 outside, blurred by `sigma` pixels. `shape` is (rows, columns)."""
    return blur_image(rasterise([contour], shape).astype(np.float64), sigma)


def generate_texture(rng: np.random.Generator, shape: tuple[int, int], sigma: float) -> FloatArray:
    """Return white noise blurred by `sigma` pixels and scaled to unit standard deviation."""
    noise = blur_image(rng.standard_normal(shape), sigma)
    return noise / noise.std()
