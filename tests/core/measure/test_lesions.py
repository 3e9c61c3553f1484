import numpy as np
import pytest
from scipy import ndimage

from wormtrail.core.io.annotations.conversion import trace_imported_mask
from wormtrail.core.measure.lesions import split_lesions
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline_voxels import rasterize_slices


@pytest.mark.parametrize("density", [0.03, 0.1, 0.2, 0.6])
def test_lesions_are_the_connected_components_of_scipy(density):
    mask = np.random.default_rng(0).random((7, 11, 16)) < density
    outlines = {z: trace_imported_mask(pixels) for z, pixels in enumerate(mask)}
    components, count = ndimage.label(mask, np.ones((3, 3, 3)))
    lesions = split_lesions(outlines, LabelVolume(mask), None)
    actual = [rasterize_slices(lesion, mask.shape[1:]).to_dense(mask.shape).tobytes() for lesion in lesions]
    assert sorted(actual) == sorted((components == number + 1).tobytes() for number in range(count))
