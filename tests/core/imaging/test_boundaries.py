import numpy as np
import pytest

from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.imaging.boundaries import trace_boundaries


@pytest.mark.parametrize("density", [0, 0.1, 0.5, 0.9, 1])
def test_boundaries_rasterize_to_the_mask(density):
    mask = np.random.default_rng(1).random((37, 52)) < density
    contours = trace_boundaries(mask, (5, 3))
    np.testing.assert_array_equal(rasterise(contours, (45, 60)), np.pad(mask, ((3, 5), (5, 3))))


def test_boundary_of_a_disk_has_the_length_of_its_circle():
    y, x = np.indices((90, 100))
    (contour,) = trace_boundaries(np.hypot(x - 50.3, y - 44.6) < 40)
    length = np.linalg.norm(contour - np.roll(contour, 1, axis=0), axis=1).sum()
    assert length == pytest.approx(2 * np.pi * 40, rel=0.01)
