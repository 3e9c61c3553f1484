"""Segmentation without a prior, from a click, an ellipse, and inside and outside points."""

import numpy as np
import pytest
from scipy import ndimage
from shape_priors import build_bean_prior

from wormtrail.core import find_outline, open_series, pair_outlines
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import contains_point, create_ellipse
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_jaccard
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.image import Image
from wormtrail.core.phantoms.rendering import render_soft_mask
from wormtrail.core.segment.regions.level_sets import trace_level_sets
from wormtrail.core.segment.regions.polygons import fill_polygon
from wormtrail.core.segment.run import SegmentationFailed

SHAPE = (150, 200)
BODY = create_ellipse((100, 75), (85, 62))
ORGAN = create_ellipse((70, 70), (34, 24), 0.5)
LESION = create_ellipse((62, 66), (10, 8))
_ARC_ANGLES = np.linspace(0.1, np.pi - 0.1, 40)
_ARC = np.column_stack((-np.cos(_ARC_ANGLES), -np.sin(_ARC_ANGLES)))
ARCH = np.concatenate(((100, 100) + _ARC * (55, 42), ((100, 100) + _ARC * (43, 31))[::-1]))


def render_image(*layers, offset=0, noise=5):
    """Add each (contour, contrast) of `layers` to Gaussian noise."""
    pixels = np.random.default_rng(0).normal(offset, noise, SHAPE)
    return Image(pixels + sum(contrast * render_soft_mask(contour, SHAPE, 1) for contour, contrast in layers))


def compute_overlap(contour, expected):
    return compute_contour_jaccard([contour], [expected])


def test_level_sets_match_the_connected_components_of_scipy():
    costs = np.full((40, 50), 9, np.float32)
    costs[5:30, 8:20], costs[22:30, 8:44], costs[10:20, 10:18], costs[3:12, 30:40] = 4, 4, 0, 0
    polygons = trace_level_sets(costs, 12, 12, 20, 900)
    assert len(polygons) == 2
    for polygon, threshold in zip(polygons, (0, 4), strict=True):
        labels, _ = ndimage.label(costs <= threshold)
        mask = np.empty(costs.shape, np.bool_)
        fill_polygon(polygon, 0.0, 0.0, 1.0, mask)
        assert np.array_equal(mask, rasterise([polygon], costs.shape))
        assert compute_jaccard(mask, labels == labels[12, 12]) > 0.98


def test_click_selects_a_faint_organ_instead_of_the_body():
    spine = create_ellipse((125, 105), (12, 12))
    image = render_image((BODY, 1000), (ORGAN, 40), (spine, 500), offset=-1000)
    assert compute_overlap(find_outline(image, None, (80, 72)).contour, ORGAN) > 0.93


@pytest.mark.parametrize("contrast", [100, -100])
@pytest.mark.parametrize("noise", [1, 10])
def test_click_selects_a_small_object_on_a_plain_background(contrast, noise):
    image = render_image((LESION, contrast), noise=noise)
    assert compute_overlap(find_outline(image, None, (64, 65)).contour, LESION) > 0.9


def test_click_at_one_end_selects_a_thin_curved_structure():
    assert compute_overlap(find_outline(render_image((ARCH, 60)), None, (53, 88)).contour, ARCH) > 0.9


def test_ellipse_selects_a_structure_that_excludes_its_center():
    result = find_outline(render_image((ARCH, 60)), initial_contour=create_ellipse((102, 76), (57, 21)))
    assert compute_overlap(result.contour, ARCH) > 0.9


def test_candidates_include_both_nested_structures():
    result = find_outline(render_image((ORGAN, 50), (LESION, 50)), None, (62, 66))
    for expected in (ORGAN, LESION):
        assert (
            max(compute_overlap(contour, expected) for contour in (result.contour, *result.alternatives))
            > 0.9
        )


@pytest.mark.parametrize(("keyword", "expected"), [("inside_points", ORGAN), ("outside_points", LESION)])
def test_second_point_selects_between_nested_structures(keyword, expected):
    result = find_outline(render_image((ORGAN, 50), (LESION, 50)), None, (62, 66), **{keyword: [(88, 78)]})
    assert compute_overlap(result.contour, expected) > 0.9


def test_points_are_respected_where_the_image_has_no_edge():
    inside, outside = (108, 88), (50, 58)
    result = find_outline(
        render_image((ORGAN, 50)), initial_contour=ORGAN, inside_points=[inside], outside_points=[outside]
    )
    assert contains_point(result.contour, inside)
    assert not contains_point(result.contour, outside)
    assert compute_overlap(result.contour, ORGAN) > 0.6


def test_contradictory_points_and_points_with_a_prior_are_rejected():
    image = render_image((ORGAN, 50))
    with pytest.raises(SegmentationFailed, match="No contour separates"):
        find_outline(image, None, (70, 70), inside_points=[(80, 70)], outside_points=[(80, 70)])
    with pytest.raises(WormtrailError, match="only without a prior"):
        find_outline(image, build_bean_prior(), (70, 70), inside_points=[(80, 70)])


def test_click_in_a_real_liver_does_not_select_the_thorax(real_data):
    directory = real_data / "dicom" / "seg_liver"
    series = open_series(directory / "image")
    (liver,) = pair_outlines([series], [directory / "liver.dcm"]).pairs[0].structures
    for index, outline in liver.outlines.items():
        result = find_outline(series.image(*index), None, (156, 221))
        assert compute_contour_jaccard(result.contours, outline.contours) > 0.85


@pytest.mark.parametrize("scale", [0.5, 1, 1.7])
@pytest.mark.parametrize(("dtype", "blur_sigma"), [(np.float32, 0), (np.float32, 1), (np.uint16, 1)])
def test_click_finds_a_noiseless_ellipse(scale, dtype, blur_sigma):
    expected = rasterise([create_ellipse((55, 45), (26 * scale, 16 * scale), 0.4)], (90, 112))
    pixels = 60 + 120 * ndimage.gaussian_filter(expected.astype(float), blur_sigma)
    result = find_outline(Image(pixels.astype(dtype)), None, (55, 45))
    assert compute_jaccard(rasterise(result.contours, expected.shape), expected) > 0.9
