import numpy as np
import pytest
from scipy import ndimage
from shape_priors import build_bean_prior, compute_example_center, make_bean_example
from skimage import feature

from wormtrail.core.geometry.contour import find_closest_points
from wormtrail.core.imaging.gradients import apply_gaussian_blur, compute_gradients
from wormtrail.core.model.image import Image
from wormtrail.core.segment.worm.edge_map import compute_edge_map
from wormtrail.core.segment.worm.graph import compute_distance_transform, detect_canny_edges


@pytest.mark.parametrize("density", [0.001, 0.02, 0.5])
@pytest.mark.parametrize("limit", [6.0, np.inf])
def test_distances_are_euclidean(density, limit):
    edges = np.random.default_rng(1).random((53, 81)) < density
    expected = ndimage.distance_transform_edt(~edges).clip(max=limit)
    assert compute_distance_transform(edges, limit) == pytest.approx(expected, abs=1e-4)


def test_blur_is_gaussian():
    pixels = make_bean_example(0).image.pixels
    expected = ndimage.gaussian_filter(pixels, 2, mode="nearest", radius=5)
    assert apply_gaussian_blur(pixels, 2.0) == pytest.approx(expected, abs=1e-5)


def test_edges_agree_with_scikit_image():
    pixels = make_bean_example(0).image.pixels
    field = compute_gradients(apply_gaussian_blur(pixels, 1.5))
    actual = detect_canny_edges(field, *np.quantile(field[2].astype(float), (0.7, 0.9)))[3:-3, 3:-3]
    expected = feature.canny(pixels, 1.5, 0.7, 0.9, use_quantiles=True, mode="nearest")[3:-3, 3:-3]
    assert expected.sum() > 200
    assert (actual & expected).sum() / (actual | expected).sum() > 0.8


@pytest.mark.parametrize("with_prior", [False, True])
def test_edge_map_aligns_with_the_boundary_of_a_rotated_image(with_prior):
    example = make_bean_example(20)
    rotated_image = Image(example.image.pixels.T[::-1], directions=((0, 0, -1), (-1, 0, 0)))
    true_contour = np.column_stack((example.boundary[:, 1], 159 - example.boundary[:, 0]))
    x, y = compute_example_center(example)

    edge_map = compute_edge_map(rotated_image, build_bean_prior() if with_prior else None, (y, 159 - x))

    rows, columns = np.nonzero(edge_map.edges)
    points = np.column_stack((columns, rows, np.ones(len(rows)))) @ edge_map.grid_to_pixels.T
    distances = np.hypot(*(find_closest_points(true_contour, points)[0] - points).T)
    assert np.count_nonzero(distances < 1) > 60
    assert np.array_equal(edge_map.distance_map == 0, edge_map.edges)
