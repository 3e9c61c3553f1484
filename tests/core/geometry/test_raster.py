import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays

from wormtrail.core.geometry.contour import compute_perimeter, create_ellipse
from wormtrail.core.geometry.raster import rasterise, trace

ARROW = np.array([(2.3, 1.2), (30.6, 4.4), (17.1, 11.7), (26.2, 22.9), (-3.4, 18.3)])


def test_mask_contains_pixels_whose_centers_are_inside():
    y, x = np.mgrid[:20, :28]
    assert (rasterise([ARROW], (20, 28)) == shapely.contains_xy(shapely.Polygon(ARROW), x, y)).all()


def test_empty_or_out_of_bounds_contours_yield_an_empty_mask():
    assert not rasterise([], (3, 4)).any()
    assert not rasterise(
        [np.empty((0, 2)), ARROW - (-40, 0), ARROW - (40, 0), ARROW - (0, 40)], (20, 28)
    ).any()


@settings(deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=24)))
def test_mask_round_trips_through_trace(mask):
    assert (rasterise(trace(mask), mask.shape) == mask).all()


@pytest.mark.parametrize("radii", [(40, 30), (55, 32), (300, 170)])
def test_traced_contour_preserves_perimeter(radii):
    expected = create_ellipse((310.3, 220.6), radii, 0.4, vertex_count=2000)
    (traced,) = trace(rasterise([expected], (440, 620)))
    assert compute_perimeter(traced) == pytest.approx(compute_perimeter(expected), rel=0.003)
