"""The viewer's calculations that need no widget: viewport, windowing, readouts and linked scrolling."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.pixels import apply_windowing

from wormtrail.app.viewer import readouts
from wormtrail.app.viewer.linked_scrolling import compute_linked_index
from wormtrail.app.viewer.outline_rendering import find_uncertain_segments
from wormtrail.app.viewer.viewport import FLIP_HORIZONTAL, ROTATE_90_CLOCKWISE, Viewport
from wormtrail.app.viewer.windowing import IntensityMapping, compute_auto_window, list_window_presets
from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.model.image import (
    BoundingBox,
    Image,
    LengthBasis,
    Spacing,
    UltrasoundRegion,
    VoiLut,
    VoiWindow,
)
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SeriesMetadata, SourceFormat

VIEWPORT = Viewport((800, 500), (60, 90), aspect=2.0)
AXIAL_IMAGE = Image(np.zeros((60, 90)), Spacing(2.0, 1.0), directions=((1, 0, 0), (0, 1, 0)))


def test_fitted_image_is_centered_with_true_aspect_ratio():
    min_corner, max_corner = VIEWPORT.to_screen(np.array([(-0.5, -0.5), (89.5, 59.5)]))
    assert (min_corner + max_corner) / 2 == pytest.approx((400, 250))
    assert max_corner - min_corner == pytest.approx((490 * 90 / 120, 490))


def test_zoom_keeps_anchor_point_fixed():
    rotated_viewport = VIEWPORT.apply_orientation(ROTATE_90_CLOCKWISE).apply_orientation(FLIP_HORIZONTAL)
    assert rotated_viewport.zoom_by(3, (350, 200)).to_image((350, 200)) == pytest.approx(
        rotated_viewport.to_image((350, 200))
    )


def test_pan_keeps_view_center_on_image():
    assert AXIAL_IMAGE.contains_point(VIEWPORT.pan_by((1e5, -1e5)).to_image((400, 250)).round(6))


@pytest.mark.parametrize(
    ("transforms", "expected_labels"),
    [
        ((), "RALP"),
        ((FLIP_HORIZONTAL,), "LARP"),
        ((ROTATE_90_CLOCKWISE,), "PRAL"),
        ((ROTATE_90_CLOCKWISE, FLIP_HORIZONTAL), "ARPL"),
    ],
)
def test_orientation_labels_follow_rotation_and_flip(transforms, expected_labels):
    viewport = VIEWPORT
    for transform in transforms:
        viewport = viewport.apply_orientation(transform)
    assert readouts.compute_orientation_labels(AXIAL_IMAGE, viewport) == tuple(expected_labels)
    assert readouts.compute_orientation_labels(replace(AXIAL_IMAGE, directions=None), viewport) is None


@pytest.mark.parametrize("voi_function", ["LINEAR_EXACT", "SIGMOID"])
def test_windowing_matches_pydicom(voi_function):
    header = Dataset()
    header.PhotometricInterpretation, header.BitsStored, header.PixelRepresentation = "MONOCHROME2", 8, 0
    header.WindowCenter, header.WindowWidth, header.VOILUTFunction = 40, 400, voi_function
    values = np.linspace(-1000, 1000, 300 * 400, dtype=np.float32).reshape(300, 400)
    mapping = IntensityMapping(VoiWindow(40, 400, is_sigmoid=voi_function == "SIGMOID"))
    expected = apply_windowing(values, header)
    assert np.abs(mapping.map_values(values) - expected).max() <= 0.51
    assert np.abs(replace(mapping, inverted=True).map_values(values) - (255 - expected)).max() <= 0.51


def test_voi_lut_clamps_values_outside_its_range():
    lut = VoiLut(10, np.array([0.2, 1.0, 0.6], np.float32))
    assert IntensityMapping(lut).map_values(np.array([[0, 10, 11, 12, 99]], np.float32)).tolist() == [
        [51, 51, 255, 153, 153]
    ]


def test_auto_window_ignores_outlier_and_ct_padding():
    pixels = np.linspace(-1000, 1000, 10_000).reshape(100, 100)
    pixels[:10], pixels[50, 50] = -3024, 30_000
    window = compute_auto_window(Image(pixels, unit="HU"))
    assert (window.center, window.width) == pytest.approx((-15, 2020), abs=15)


def test_ct_presets_require_hounsfield_units():
    assert "Lung" in [window.name for window in list_window_presets(replace(AXIAL_IMAGE, unit="HU"))]
    assert "Lung" not in [window.name for window in list_window_presets(AXIAL_IMAGE)]


@pytest.mark.parametrize(
    ("spacing", "text"),
    [
        (Spacing(2.0, 0.5), "8.1 mm"),
        (Spacing(2.0, 0.5, LengthBasis.DETECTOR), "8.1 mm at the detector"),
        (None, "5.0 px"),
    ],
)
def test_length_text_includes_basis(spacing, text):
    assert (
        readouts.format_length(replace(AXIAL_IMAGE, spacing=spacing), np.array([(1.0, 1.0), (4.0, 5.0)]))
        == text
    )


def test_ultrasound_length_is_in_mm_only_within_one_region():
    regions = (
        UltrasoundRegion(BoundingBox(0, 0, 39, 59), Spacing(0.1, 0.1)),
        UltrasoundRegion(BoundingBox(40, 0, 89, 59), Spacing(0.3, 0.3)),
    )
    image = Image(AXIAL_IMAGE.pixels, ultrasound_regions=regions)
    lengths = [readouts.format_length(image, np.array([(x, 5), (x + 20, 5)])) for x in (5, 30, 50)]
    assert lengths == ["2.0 mm", "20.0 px", "6.0 mm"]
    assert readouts.compute_scale_bar(image, VIEWPORT) is None


def test_scale_bar_length_matches_label():
    length, text = readouts.compute_scale_bar(AXIAL_IMAGE, VIEWPORT)
    assert text == "2 cm"
    assert length == pytest.approx(VIEWPORT.to_screen((20, 0))[0] - VIEWPORT.to_screen((0, 0))[0])


def test_uncertain_segment_wraps_around_first_vertex():
    contour = np.arange(8.0).repeat(2).reshape(8, 2)
    segments = find_uncertain_segments(contour, np.array([0, 1, 1, 0, 1, 1, 0, 0]), 0.5)
    assert [segment[:, 0].tolist() for segment in segments] == [[3, 4], [6, 7, 0, 1]]
    assert len(find_uncertain_segments(contour, np.zeros(8), 0.5)[0]) == 9


def create_stack(z_positions, frame_of_reference, phase_count=1):
    grid = tuple(
        (ImageInfo(ImageReference(None), ImagePlane((0, 0, z), (1, 0, 0), (0, 1, 0))),) * phase_count
        for z in z_positions
    )
    return Series(
        "", SourceFormat.DICOM, 1, 1, grid, None, SeriesMetadata(frame_of_reference=frame_of_reference)
    )


def test_same_frame_of_reference_links_by_patient_position():
    thin_stack, thick_stack = create_stack(range(40), "1"), create_stack(range(35, -1, -5), "1")
    assert compute_linked_index(thin_stack, (11, 0), thick_stack, ((0, 0), (0, 0))) == (5, 0)


def test_different_frames_of_reference_keep_anchor_offset():
    current, earlier = create_stack(range(40), "1", 20), create_stack(range(500, 600, 5), "2", 10)
    assert compute_linked_index(current, (20, 8), earlier, ((10, 0), (4, 0))) == (6, 4)
