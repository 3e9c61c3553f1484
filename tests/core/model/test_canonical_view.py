import numpy as np
import pytest

from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.image import Image, Spacing

PIXELS = np.random.default_rng(0).random((5, 7))
PLANE_DIRECTIONS = {
    "axial": ((1, 0, 0), (0, 1, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "sagittal": ((0, 1, 0), (0, 0, -1)),
}


@pytest.mark.parametrize("plane_name", PLANE_DIRECTIONS)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("x_sign", [1, -1])
@pytest.mark.parametrize("y_sign", [1, -1])
def test_all_storage_orientations_yield_the_same_canonical_view(plane_name, transposed, x_sign, y_sign):
    right, down = np.array(PLANE_DIRECTIONS[plane_name])
    pixels, directions = PIXELS[::y_sign, ::x_sign], (tuple(right * x_sign), tuple(down * y_sign))
    image = (
        Image(pixels.T, directions=directions[::-1]) if transposed else Image(pixels, directions=directions)
    )
    view = CanonicalView(image)
    assert view.resample_image(1).pixels == pytest.approx(PIXELS, abs=1e-6)
    x, y = view.to_pixels(np.array([4.5, 1.5])).round().astype(int)
    assert image.pixels[y, x] == pytest.approx(PIXELS[1, 4])


def test_anisotropic_pixels_are_resampled_to_square_at_the_same_positions():
    y, x = np.mgrid[:40, :90]
    view = CanonicalView(Image(-(x + 100.0 * y), Spacing(1.5, 0.5), inverted=True))
    assert (view.size.tolist(), view.unit_mm) == ([90, 120], 0.5)
    patch = view.extract_patch(np.array([20.0, 30.0]), np.array([70.0, 90.0]), 2)
    source_x, source_y = view.to_pixels(patch.to_canonical(np.array([7.0, 11.0])))
    assert patch.pixels[11, 7] == pytest.approx(source_x + 100 * source_y, rel=1e-5)


def test_downsampling_does_not_alias():
    stripes = np.tile(np.arange(300) % 2, (200, 1))
    assert CanonicalView(Image(stripes)).resample_image(7).pixels[:, 1:-1] == pytest.approx(0.5, abs=0.02)
