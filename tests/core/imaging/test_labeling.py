import numpy as np
import pytest
from scipy import ndimage

from wormtrail.core.imaging.labeling import ConnectedComponents


@pytest.mark.parametrize("density", [0, 0.05, 0.3, 0.9, 1])
@pytest.mark.parametrize("connect_diagonals", [False, True])
def test_components_match_scipy(density, connect_diagonals):
    rng = np.random.default_rng(0)
    mask, slice_weights = rng.random((7, 9, 13)) < density, rng.random(7)
    expected, expected_count = ndimage.label(mask, np.ones((3, 3, 3)) if connect_diagonals else None)

    components = ConnectedComponents.from_mask(mask, connect_diagonals=connect_diagonals)
    numbers = np.arange(1, expected_count + 1)
    assert components.count == expected_count
    assert np.array_equal(components.render_values(numbers), expected)
    assert np.array_equal(components.find_components(np.argwhere(mask | True)), expected[mask] - 1)
    expected_sizes = [(expected == number).sum(axis=(1, 2)) @ slice_weights for number in numbers]
    assert components.compute_sizes(slice_weights) == pytest.approx(expected_sizes)
