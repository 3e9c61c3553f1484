import numpy as np
import pytest

from wormtrail.core.jit.matrix import multiply_matrices


@pytest.mark.parametrize("shape", [(6, 1, 16), (13, 37, 35), (5, 9, 40), (40, 9, 1)])
@pytest.mark.parametrize("orders", ["CC", "FC", "CF"])
def test_product_equals_numpy_for_partial_tiles_and_transposes(shape, orders):
    rng = np.random.default_rng(0)
    left = np.asarray(rng.normal(size=shape[:2]), np.float32, order=orders[0])
    right = np.asarray(rng.normal(size=shape[1:]), np.float32, order=orders[1])
    np.testing.assert_allclose(multiply_matrices(left, right), left @ right, atol=1e-4)


def test_mismatched_shapes_are_rejected():
    with pytest.raises(ValueError, match="mismatch"):
        multiply_matrices(np.ones((8, 9), np.float32), np.ones((10, 16), np.float32))
