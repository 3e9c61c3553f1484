"""Behavior that the worm and ShRAC share."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from shape_priors import (
    build_bean_prior,
    build_lungs_prior,
    compute_example_center,
    get_chest_film,
    make_bean_example,
)

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_mean_boundary_distance
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.phantoms.rendering import generate_texture, render_soft_mask
from wormtrail.core.phantoms.structure_names import LEFT_LUNG, RIGHT_LUNG
from wormtrail.core.priors.file import decode_prior, encode_prior
from wormtrail.core.segment.methods import segment_image, start_segmentation
from wormtrail.core.segment.run import SegmentationFailed, run_to_completion
from wormtrail.core.segment.settings import Settings
from wormtrail.core.training.build import build_prior

EXAMPLE = make_bean_example(30)


@pytest.fixture(params=[Method.WORM, Method.SHRAC])
def settings(request):
    return Settings(request.param)


@pytest.mark.parametrize("example_count", [1, 2, 8])
@pytest.mark.parametrize("click", [compute_example_center(EXAMPLE), None])
def test_structure_is_segmented_for_any_example_count(settings, example_count, click):
    result = segment_image(EXAMPLE.image, build_bean_prior(example_count), click, settings=settings)
    assert compute_mean_boundary_distance([result.contour], EXAMPLE.contours) < (
        1 if example_count == 1 else 0.6
    )
    assert result.status is ReviewStatus.PROPOSED


def test_annotation_margin_is_learned(settings):
    dilated_example = make_bean_example(30, margin=2.0)
    result = segment_image(
        dilated_example.image,
        build_bean_prior(margin=2.0),
        compute_example_center(dilated_example),
        settings=settings,
    )
    assert compute_mean_boundary_distance([result.contour], dilated_example.contours) < 0.7


@pytest.mark.parametrize("side", [LEFT_LUNG, RIGHT_LUNG])
def test_pooled_prior_finds_the_lung_that_was_clicked(settings, side):
    example = get_chest_film(20).to_example(side)
    result = segment_image(
        example.image, build_lungs_prior(), compute_example_center(example), settings=settings
    )
    assert compute_contour_jaccard([result.contour], example.contours) > 0.9


@pytest.mark.parametrize(
    "image",
    [
        Image(EXAMPLE.image.pixels * 40000 + 9000),
        Image(EXAMPLE.image.pixels * 300 - 1000),
        Image(EXAMPLE.image.pixels * 1e-6),
        Image(-EXAMPLE.image.pixels, inverted=True),
    ],
)
def test_result_is_independent_of_the_intensity_range(settings, image):
    reference, result = (
        segment_image(variant, build_bean_prior(), compute_example_center(EXAMPLE), settings=settings)
        for variant in (EXAMPLE.image, image)
    )
    assert compute_mean_boundary_distance([reference.contour], [result.contour]) < 0.1


@pytest.mark.parametrize("zoom", [(6, 6), (1, 3), (0.5, 0.5)])
def test_result_is_robust_to_resolution_and_pixel_aspect_ratio(settings, zoom):
    pixels = ndimage.zoom(EXAMPLE.image.pixels, zoom[::-1], order=1, grid_mode=True, mode="nearest")
    true_contour = (EXAMPLE.boundary + 0.5) * zoom - 0.5
    image = Image(pixels, header_aspect_ratio=zoom[0] / zoom[1])
    result = segment_image(image, build_bean_prior(), tuple(true_contour.mean(axis=0)), settings=settings)
    assert compute_contour_jaccard([result.contour], [true_contour]) > 0.96


def test_emitting_steps_and_serializing_the_prior_do_not_change_the_result(settings):
    reference = segment_image(
        EXAMPLE.image, build_bean_prior(), compute_example_center(EXAMPLE), settings=settings
    )
    decoded_prior = decode_prior(encode_prior(build_bean_prior()))
    animated = run_to_completion(
        start_segmentation(EXAMPLE.image, decoded_prior, compute_example_center(EXAMPLE), settings=settings)
    )
    assert np.array_equal(reference.contour, animated.contour)


def test_no_steps_are_yielded_if_emit_steps_is_false(settings):
    assert not list(
        start_segmentation(
            EXAMPLE.image,
            build_bean_prior(),
            compute_example_center(EXAMPLE),
            settings=settings,
            emit_steps=False,
        )
    )


@pytest.mark.parametrize("shape", [(120, 160), (2, 2), (1, 300), (400, 3)])
@pytest.mark.parametrize(
    ("method", "with_prior"), [(Method.WORM, False), (Method.WORM, True), (Method.SHRAC, True)]
)
def test_noise_image_fails_or_needs_review(shape, method, with_prior):
    noise = Image(np.random.default_rng(0).normal(size=shape))
    for click in ((0, 0), (shape[1] // 2, shape[0] // 2)):
        with suppress(SegmentationFailed):
            result = segment_image(
                noise, build_bean_prior() if with_prior else None, click, settings=Settings(method)
            )
            assert result.status is ReviewStatus.NEEDS_REVIEW
            assert np.isfinite(result.contour).all()


def test_degenerate_initial_contour_is_rejected(settings):
    with pytest.raises(SegmentationFailed, match="initial contour is too thin"):
        segment_image(
            EXAMPLE.image,
            build_bean_prior(),
            initial_contour=create_ellipse((80, 60), (50, 0.2)),
            settings=settings,
        )


def make_rotated_ellipse_example(seed):
    rng = np.random.default_rng(seed)
    true_contour = create_ellipse(rng.normal((80, 60), 3), (40, 14), seed * 0.83)
    return Example(
        Image(render_soft_mask(true_contour, (120, 160), 1) + 0.1 * generate_texture(rng, (120, 160), 1.5)),
        (true_contour,),
    )


def test_rotation_is_learned_from_the_examples():
    prior = build_prior([make_rotated_ellipse_example(seed) for seed in range(24)], include_appearance=False)
    for method in (Method.WORM, Method.SHRAC):
        examples = [make_rotated_ellipse_example(seed) for seed in range(40, 47)]
        results = [
            segment_image(example.image, prior, compute_example_center(example), settings=Settings(method))
            for example in examples
        ]
        jaccards = [
            compute_contour_jaccard([result.contour], example.contours)
            for result, example in zip(results, examples, strict=True)
        ]
        assert np.median(jaccards) > 0.93


def test_whole_image_search_for_a_tiny_structure_is_rejected(settings):
    prior = build_bean_prior()
    tiny_prior = replace(prior, shapes=replace(prior.shapes, radii=prior.shapes.radii / 100))
    with pytest.raises(SegmentationFailed, match="too small for a search"):
        segment_image(EXAMPLE.image, tiny_prior, settings=settings)
