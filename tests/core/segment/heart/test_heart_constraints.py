from dataclasses import replace

import numpy as np
import pytest

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.editing.regions import (
    compute_area_outside,
    compute_enclosed_area,
    compute_intersection_area,
)
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, EPICARDIUM
from wormtrail.core.segment.heart.right_ventricle import separate_right_ventricle
from wormtrail.core.segment.heart.wall import constrain_epicardia, segment_epicardium
from wormtrail.core.segment.run import Result


def create_circle(radius, x=50):
    return create_ellipse((x, 50), (radius, radius))


@pytest.mark.parametrize("index", [(1, 0), (4, 6), (7, 3)])
def test_epicardium_is_derived_from_the_endocardium(index):
    frame = HeartCine(3).render_frame(*index)
    result = segment_epicardium(frame.image, frame.ground_truth[ENDOCARDIUM], None)
    assert compute_contour_jaccard([result.contour], [frame.ground_truth[EPICARDIUM]]) > 0.9
    assert not result.reason


def test_epicardium_without_an_edge_is_flagged():
    frame = HeartCine(3).render_frame(2, 0)
    endocardium = frame.ground_truth[ENDOCARDIUM]
    image = replace(frame.image, pixels=100 + 400 * rasterise([endocardium], frame.image.shape))
    assert "edge is weak" in segment_epicardium(image, endocardium, None).reason


def test_epicardium_encloses_the_cavity_with_a_nearly_constant_wall_volume():
    endocardia = {(0, phase): create_circle(20) for phase in range(5)}
    contours = [
        create_circle(26),
        create_circle(26),
        create_circle(34),
        create_circle(26),
        create_circle(26, x=58),
    ]
    results = constrain_epicardia(
        {(0, phase): Result(item, 0.9) for phase, item in enumerate(contours)}, endocardia, 5
    )
    areas = np.array([compute_enclosed_area([result.contour]) for result in results.values()]) / np.pi - 20**2
    assert areas[0] == pytest.approx(26**2 - 20**2, rel=0.02)
    assert areas.max() < 1.17 * areas[0]
    assert [bool(result.reason) for result in results.values()] == [False, False, True, False, False]
    assert compute_area_outside([endocardia[0, 4]], [results[0, 4].contour]) == 0


@pytest.mark.parametrize(("x", "is_flagged"), [(16, False), (24, True), (0, True)])
def test_right_ventricle_is_separated_from_the_left(x, is_flagged):
    outline = separate_right_ventricle(Result(create_circle(10, x), 0.9).outline(), create_circle(25))
    assert compute_intersection_area(outline.contours, [create_circle(25)]) < 1e-6
    assert bool(outline.reason) == is_flagged


def test_right_ventricle_inside_the_left_is_discarded():
    assert separate_right_ventricle(Result(create_circle(10, 45), 0.9).outline(), create_circle(25)) is None
