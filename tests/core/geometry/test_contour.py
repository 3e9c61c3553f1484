import numpy as np
import pytest
import shapely

from wormtrail.core.geometry import contour

ARROW = np.array([(2.3, 1.2), (30.6, 4.4), (17.1, 11.7), (26.2, 22.9), (-3.4, 18.3)])


def test_measurements_match_shapely():
    polygon = shapely.Polygon(ARROW)
    assert contour.compute_signed_area(ARROW) == pytest.approx(polygon.area)
    assert contour.compute_signed_area(ARROW[::-1]) == pytest.approx(-polygon.area)
    assert contour.compute_perimeter(ARROW) == pytest.approx(polygon.length)
    assert contour.compute_centroid(ARROW) == pytest.approx(polygon.centroid.coords[0])
    points = np.random.default_rng(0).uniform(-5, 35, (200, 2))
    assert [contour.contains_point(ARROW, point) for point in points] == shapely.contains_xy(
        polygon, points
    ).tolist()
    distances = np.hypot(*(contour.find_closest_points(ARROW, points)[0] - points).T)
    assert distances == pytest.approx(shapely.distance(polygon.exterior, shapely.points(points)))


def test_circle_normals_point_outward_and_refinement_preserves_radius():
    circle = contour.create_ellipse((5, -2), (10, 10), vertex_count=32)
    assert contour.compute_normals(circle) == pytest.approx((circle - (5, -2)) / 10)
    for refined in (contour.subdivide_contour(circle), contour.smooth_contour(circle, 1)):
        assert np.hypot(*(refined - (5, -2)).T) == pytest.approx(10, abs=0.01)
