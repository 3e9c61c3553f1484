import numpy as np
import pytest

from wormtrail.core.project.label_blocks import encode_block, paint_block


@pytest.mark.parametrize("erase", [False, True])
def test_painted_block_equals_the_encoding_of_the_painted_mask(erase):
    rng = np.random.default_rng(0)
    for _ in range(300):
        mask = np.zeros((20, 36), np.bool_)
        mask[3:15, 5:30] = rng.random((12, 25)) < rng.choice([0.02, 0.6])
        top, left = rng.integers((17, 31)).tolist()
        stroke, content = rng.random((3, 5)) < 0.7, encode_block(mask)
        mask[top : top + 3, left : left + 5][stroke] = not erase
        assert paint_block(content, stroke, top, left, erase=erase) == encode_block(mask)
