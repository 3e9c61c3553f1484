import numpy as np
import pytest

from wormtrail.core.geometry.contour import create_ellipse, resample_contour
from wormtrail.core.geometry.correspondence import cluster_shapes, establish_correspondence, normalize_shapes

KITE = np.array([(0.0, 0.0), (50.0, 5.0), (70.0, 90.0), (-10.0, 40.0)])


def test_correspondence_is_invariant_to_start_vertex_orientation_and_scale():
    rng = np.random.default_rng(0)
    corners = [(KITE + rng.normal(0, 3, KITE.shape)) * rng.uniform(0.5, 3) + 100 * k for k in range(6)]
    contours = [
        np.roll(resample_contour(shape, 300), 47 * k, axis=0)[:: (-1) ** k] for k, shape in enumerate(corners)
    ]
    points = establish_correspondence(contours)
    corner_indices = [
        np.linalg.norm(landmarks[:, None] - shape_corners, axis=2).argmin(axis=0)
        for landmarks, shape_corners in zip(points, corners, strict=True)
    ]
    index_offsets = (np.array(corner_indices) - corner_indices[0] + 48) % 96 - 48
    assert np.abs(index_offsets).max() <= 2


def test_clustering_separates_mirrored_shapes_but_not_similar_ellipses():
    rng = np.random.default_rng(0)
    kites = [(KITE + rng.normal(0, 2, KITE.shape)) * ((-1) ** k, 1) for k in range(12)]
    labels = cluster_shapes(normalize_shapes(establish_correspondence(kites)))
    assert (len(set(labels[::2])), len(set(labels[1::2])), set(labels)) == (1, 1, {0, 1})
    ellipses = [create_ellipse((0, 0), (10, rng.uniform(7, 10)), rng.normal(0, 0.4)) for _ in range(30)]
    assert cluster_shapes(normalize_shapes(establish_correspondence(ellipses))) == pytest.approx(0)
