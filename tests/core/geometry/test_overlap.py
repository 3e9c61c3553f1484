import pytest

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.overlap import (
    compute_contour_jaccard,
    compute_dice,
    compute_jaccard,
    compute_mean_boundary_distance,
)
from wormtrail.core.geometry.raster import rasterise


def test_overlap_and_distance_of_concentric_circles():
    small, large = ([create_ellipse((60, 50), (radius, radius), vertex_count=400)] for radius in (30, 40))
    masks = [rasterise(outline, (100, 120)) for outline in (small, large)]
    assert [compute_jaccard(*masks), compute_contour_jaccard(small, large)] == pytest.approx(
        [9 / 16] * 2, abs=0.005
    )
    assert compute_dice(*masks) == pytest.approx(18 / 25, abs=0.005)
    assert compute_mean_boundary_distance(small, large) == pytest.approx(10, abs=0.01)
