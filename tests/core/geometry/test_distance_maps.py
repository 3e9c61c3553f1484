import numpy as np
import pytest
import shapely

from wormtrail.core.geometry.contour import collect_edges, contains_point, create_ellipse
from wormtrail.core.geometry.distance_maps import (
    compute_signed_distance_map,
    find_innermost_point,
    find_nearest_edges,
    sample_interior_point,
)

ARROW = np.array([(2.3, 1.2), (43.6, 4.4), (17.1, 11.7), (26.2, 32.9), (-3.4, 18.3)])
HORSESHOE = np.vstack((create_ellipse((0, 0), (50, 50))[:80], create_ellipse((0, 0), (42, 42))[79::-1]))


def test_signed_distances_are_exact():
    y, x = np.indices((30, 40))
    polygon = shapely.Polygon(ARROW)
    expected = np.where(shapely.contains_xy(polygon, x, y), -1, 1) * polygon.exterior.distance(
        shapely.points(x, y)
    )
    assert compute_signed_distance_map(ARROW, 30, 40) == pytest.approx(expected, abs=1e-3)


def test_nearest_edge_search_uses_a_cyclic_edge_range():
    y, x = np.mgrid[3:20, 5:30].reshape(2, -1)
    edge_distances = shapely.distance(
        shapely.linestrings(collect_edges([ARROW])[[3, 4, 0]])[:, None], shapely.points(x, y)
    )
    distances, nearest_edges = find_nearest_edges(ARROW, 3, 3, 5, 3, 17, 25)
    assert distances == pytest.approx(edge_distances.min(axis=0), abs=1e-3)
    assert edge_distances[nearest_edges, np.arange(len(x))] == pytest.approx(distances, abs=1e-3)


def test_interior_points_lie_inside_a_concave_contour():
    rng = np.random.default_rng(0)
    points = np.array([sample_interior_point(HORSESHOE, rng) for _ in range(20)])
    assert all(contains_point(HORSESHOE, point) for point in points)
    assert np.ptp(points, axis=0).min() > 50
    assert np.hypot(*find_innermost_point(HORSESHOE)) == pytest.approx(46, abs=0.3)
