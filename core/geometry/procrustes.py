"""Procrustes alignment and shape measures shared by the implicit and kernel shape models."""

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_perimeter, compute_signed_area
from wormtrail.core.geometry.correspondence import match_landmarks, normalize_shapes


def compute_thickness(shape: Contour) -> float:
    """Return 2 * area / perimeter, which is the radius of a disk or the width of a strip."""
    return 2 * abs(compute_signed_area(shape)) / max(compute_perimeter(shape), 1e-12)


def compute_procrustes_angle(reference: Contour, shapes: FloatArray) -> FloatArray:
    """Return the rotation, in radians, from `reference` to each of the centered (..., n, 2) `shapes`.

    Unlike the major axis, this least-squares angle is also well defined for round shapes.
    """
    cross_products = reference[:, 0] * shapes[..., 1] - reference[:, 1] * shapes[..., 0]
    return np.arctan2(cross_products.sum(axis=-1), (reference * shapes).sum(axis=(-2, -1)))


def rotate_shapes(shapes: FloatArray, angles: FloatArray | float) -> FloatArray:
    """Rotate the (..., n, 2) `shapes` about the origin by `angles`, in radians."""
    points = (shapes[..., 0] + 1j * shapes[..., 1]) * np.exp(1j * np.asarray(angles))[..., None]
    return np.stack((points.real, points.imag), axis=-1)


def match_nearest_mean(contour: Contour, means: FloatArray) -> tuple[Contour, int]:
    """Match `contour` to the nearest of the normalized (k, n, 2) `means`.

    Returns the (n, 2) landmarks on `contour` and the index of that mean.
    """
    landmarks = np.array([match_landmarks(contour, mean) for mean in means])
    cluster_index = int(((normalize_shapes(landmarks) - means) ** 2).sum(axis=(1, 2)).argmin())
    return landmarks[cluster_index], cluster_index
