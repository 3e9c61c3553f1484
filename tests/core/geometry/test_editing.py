import tracemalloc

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from wormtrail.core.geometry.contour import compute_signed_area, create_ellipse, find_closest_points
from wormtrail.core.geometry.editing import regions, reshaping
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_mean_boundary_distance

CIRCLE = create_ellipse((0, 0), (50, 50), vertex_count=400)
BOX = np.array([(0, 0), (100, 0), (100, 60), (0, 60)], float)


def compute_area(contours):
    return shapely.build_area(
        shapely.multilinestrings([shapely.linearrings(contour) for contour in contours])
    ).area


def create_stroke(*points):
    return reshaping.smooth_stroke(np.array(points, float), 0.5)


def test_spline_interpolates_knots_and_approximates_a_circle():
    knots = CIRCLE[[0, 40, 100, 150, 190, 250, 300, 350]]
    curve = reshaping.interpolate_spline(np.vstack((knots, knots[-1], knots[0])))
    assert np.abs(find_closest_points(curve, knots)[0] - knots).max() < 1e-9
    assert np.abs(np.hypot(*curve.T) - 50).max() < 1.2
    assert compute_signed_area(reshaping.interpolate_spline(CIRCLE[::100])) == pytest.approx(
        np.pi * 50**2, rel=0.002
    )


def test_drag_falloff_is_symmetric_and_wraps_around():
    displacements = np.hypot(*(reshaping.drag_vertex(CIRCLE, 2, np.array([10.0, 0]), 20) - CIRCLE).T)
    assert displacements[2] == pytest.approx(10)
    assert displacements[2 + 12] == pytest.approx(displacements[2 - 12]) == pytest.approx(5.4, abs=0.1)
    assert not displacements[28:-24].any()


def test_smoothing_removes_noise_and_preserves_area():
    noisy = CIRCLE * (1 + 0.02 * np.sin(np.arange(400) * np.pi / 5))[:, None]
    result = reshaping.smooth_proportionally(noisy)
    assert np.abs(np.hypot(*result.T) - 50).max() < 0.2
    assert compute_signed_area(result) == pytest.approx(compute_signed_area(CIRCLE), rel=0.002)


@pytest.mark.parametrize("start", range(4))
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("stroke", "expected"),
    [
        ([(20, 0), (20, -10), (60, -10), (60, 0)], 6400),
        ([(20, 0), (20, 10), (60, 10), (60, 0)], 5600),
        ([(30, -25), (30, 90)], 4200),
        ([(20, 15), (20, -10), (60, -10), (60, 15)], 6400),
        ([(80, 0), (80, 20), (130, 20)], 5600),
        ([(10, 0), (10, -10), (110, -10), (110, 70), (10, 70), (10, 60)], 8600),
    ],
    ids=["bulge", "dent", "transection", "overshoot", "corner", "most of the perimeter"],
)
def test_splice_replaces_the_section_between_stroke_endpoints(stroke, expected, direction, start):
    result = reshaping.splice_stroke(np.roll(BOX, start, axis=0), create_stroke(*stroke)[::direction], 3)
    assert abs(compute_signed_area(result)) == pytest.approx(expected, abs=3)


def test_splice_and_distance_use_bounded_memory_on_long_contours():
    circle, stroke = (
        create_ellipse((0, 0), (900, 900), vertex_count=6000),
        create_stroke((500, -1000), (500, 1000)),
    )
    tracemalloc.start()
    result = reshaping.splice_stroke(circle, stroke, 3)
    distance = compute_mean_boundary_distance([circle], [circle * 1.01])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result[:, 0].max(), distance) == pytest.approx((500, 9), abs=0.01)
    assert peak < 10e6


def test_enclosed_area_follows_the_even_odd_rule():
    small_contours = [
        create_ellipse((x, y), (1, 1), vertex_count=4) for x in range(5, 150, 10) for y in (10, 30, 50)
    ]
    assert regions.compute_enclosed_area([*small_contours, BOX]) == pytest.approx(6000 - 30 * 2 + 15 * 2)


def test_holes_and_islands_can_be_added_and_removed():
    hole, island = create_ellipse((30, 30), (10, 5)), create_ellipse((150, 30), (8, 8))
    outline = regions.add_region(regions.subtract_region([BOX], hole), island)
    assert compute_area(outline) == pytest.approx(
        6000 - compute_signed_area(hole) + compute_signed_area(island)
    )
    assert compute_area(regions.remove_component_at(outline, np.array([30, 30]))) == pytest.approx(
        6000 + compute_signed_area(island)
    )
    assert len(regions.remove_component_at(outline, np.array([80, 30]))) == 3
    assert compute_area(regions.get_disjoint_components(outline, island + 3)) == pytest.approx(
        6000 - compute_signed_area(hole)
    )
    assert compute_area(regions.subtract_region([BOX], BOX + np.array([90, 0]))) == pytest.approx(5400)


@pytest.mark.parametrize(("x", "outward", "sign"), [((80, 110), True, 1), ((120, 90), False, -1)])
def test_push_boundary_changes_area_by_the_swept_disk(x, outward, sign):
    result = regions.push_boundary([BOX], np.column_stack((x, (30, 30))), 10, outward=outward)
    assert compute_area(result) == pytest.approx(6000 + sign * (200 + 50 * np.pi), abs=1)


def test_overlapping_stroke_yields_a_single_contour():
    angles = np.linspace(0, 2.3 * np.pi, 200)
    spiral = (50 + 1.5 * np.cos(angles * 3.5))[:, None] * np.column_stack((np.cos(angles), np.sin(angles)))
    [contour] = regions.remove_self_intersections([spiral])
    assert compute_contour_jaccard([contour], [CIRCLE]) > 0.95


@settings(max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=12))
def test_remove_self_intersections_returns_valid_polygons(points):
    for contour in regions.remove_self_intersections([np.array(points, float).reshape(-1, 2)]):
        assert shapely.Polygon(contour).is_valid
        assert abs(compute_signed_area(contour)) > 0
