from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import compute_normals, create_ellipse, find_closest_points
from wormtrail.core.geometry.correspondence import match_landmarks
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.confidence import get_overlap_estimate
from wormtrail.core.model.image import Image, Spacing
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.phantoms.chest import generate_chest_film
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, LEFT_LUNG, RIGHT_LUNG
from wormtrail.core.priors.file import decode_prior, encode_prior
from wormtrail.core.segment.assessment import assess_result
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.methods import segment_image, start_segmentation
from wormtrail.core.segment.run import Result, SegmentationFailed, SegmentationRequest
from wormtrail.core.segment.settings import Settings
from wormtrail.core.training.build import build_prior

get_chest_film = cache(generate_chest_film)


def compute_jaccard(first, second):
    return compute_contour_jaccard([first], [second])


def compute_center(contour):
    return tuple(contour.mean(axis=0))


@pytest.fixture(scope="module")
def prior():
    return build_prior([get_chest_film(seed).to_example(RIGHT_LUNG) for seed in range(4)], training_scale=0.5)


@pytest.fixture(scope="module")
def baseline(prior):
    """Return a held-out image, its right lung contour, and the result of a click at the center."""
    image, true_contour = get_chest_film(20).image, get_chest_film(20).ground_truth[RIGHT_LUNG]
    return image, true_contour, segment_image(image, prior, compute_center(true_contour))


def test_one_click_segments_a_held_out_lung(baseline):
    _, true_contour, result = baseline
    assert compute_jaccard(result.contour, true_contour) > 0.96
    assert result.status is ReviewStatus.PROPOSED
    assert result.vertex_confidence.shape == (len(result.contour),)


def test_result_is_independent_of_the_initialization(prior, baseline):
    image, true_contour, result = baseline
    center = np.array(compute_center(true_contour))
    variants = [
        segment_image(image, prior, tuple((center + point) / 2))
        for point in true_contour[:: len(true_contour) // 5]
    ]
    variants += [
        segment_image(image, prior),
        segment_image(image, prior, initial_contour=create_ellipse(tuple(center + 10), (60, 130))),
    ]
    assert min(compute_jaccard(variant.contour, result.contour) for variant in variants) > 0.985


@pytest.mark.parametrize(
    ("modality", "is_flagged"), [("MR", True), ("CR", False), ("OT", False), ("", False)]
)
def test_modality_mismatch_flags_a_confident_result(prior, baseline, modality, is_flagged):
    image, true_contour, _ = baseline
    decoded = decode_prior(encode_prior(prior))
    result = segment_image(replace(image, modality=modality), decoded, compute_center(true_contour))
    assert result.reason == ("The examples are DX, but this is MR." if is_flagged else "")


def resize_image(image, x_zoom, y_zoom):
    pixels = ndimage.zoom(image.pixels, (y_zoom, x_zoom), order=1, mode="nearest", grid_mode=True)
    spacing = Spacing(image.spacing.between_rows / y_zoom, image.spacing.between_columns / x_zoom)
    resized_image = replace(image, pixels=pixels, spacing=spacing)
    return resized_image, lambda points: (points + 0.5) * (x_zoom, y_zoom) - 0.5


def rotate_image(image):
    right, down = np.array(image.directions)
    rotated_image = replace(image, pixels=image.pixels[::-1].T, directions=(tuple(-down), tuple(right)))
    return rotated_image, lambda points: points[..., ::-1] * (-1, 1) + (image.shape[0] - 1, 0)


def replace_pixels(image, pixels, **changes):
    return replace(image, pixels=pixels, **changes), lambda points: points


ENCODINGS = {
    "larger": lambda image: resize_image(image, 4, 4),
    "anisotropic pixels": lambda image: resize_image(image, 1.5, 0.5),
    "8 bits": lambda image: replace_pixels(image, np.round(image.pixels * (255 / image.pixels.max()))),
    "other polarity": lambda image: replace_pixels(image, 60000 - image.pixels, inverted=not image.inverted),
    "rotated": rotate_image,
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_result_is_independent_of_the_image_encoding(prior, baseline, encoding):
    image, true_contour, result = baseline
    encoded_image, transform_points = ENCODINGS[encoding](image)
    encoded_result = segment_image(
        encoded_image, prior, tuple(transform_points(np.array(compute_center(true_contour))))
    )
    assert compute_jaccard(encoded_result.contour, transform_points(result.contour)) > 0.985


def test_rotated_image_without_orientation_is_segmented_and_flagged(prior, baseline):
    image, true_contour, _ = baseline
    true_contour = true_contour[:, ::-1] * (-1, 1) + (image.shape[0] - 1, 0)
    result = segment_image(
        Image(image.pixels[::-1].T, image.spacing, inverted=image.inverted),
        prior,
        compute_center(true_contour),
    )
    assert compute_jaccard(result.contour, true_contour) > 0.95
    assert result.status is ReviewStatus.NEEDS_REVIEW


@pytest.mark.parametrize("scenario", ["other side", "abdomen", "noise", "other modality"])
def test_click_outside_the_structure_needs_review(prior, baseline, scenario):
    heart = HeartCine(0).render_frame(3, 0)
    image, click = {
        "other side": (baseline[0], compute_center(get_chest_film(20).ground_truth[LEFT_LUNG])),
        "abdomen": (baseline[0], (300, 570)),
        "noise": (Image(np.random.default_rng(0).normal(size=(600, 640))), compute_center(baseline[1])),
        "other modality": (heart.image, compute_center(heart.ground_truth[ENDOCARDIUM])),
    }[scenario]
    result = segment_image(image, prior, click)
    assert result.status is ReviewStatus.NEEDS_REVIEW
    assert result.confidence < baseline[2].confidence


@pytest.mark.parametrize("method", Method)
def test_every_method_estimates_its_jaccard_index(prior, baseline, method):
    image, true_contour, _ = baseline
    result = segment_image(image, prior, compute_center(true_contour), settings=Settings(method))
    assert get_overlap_estimate(result.outline()).expected == pytest.approx(
        compute_jaccard(result.contour, true_contour), abs=0.05
    )
    assert result.context is None


def assess_contour(prior, image, contour):
    view = CanonicalView(image)
    return assess_result(SegmentationRequest(view, prior), Result(view.from_pixels(contour), 1))


def test_assessment_of_a_given_contour_follows_its_overlap(prior, baseline):
    image, true_contour, _ = baseline
    apex_y, height = true_contour[:, 1].min(), np.ptp(true_contour[:, 1])
    exact, *truncated = (
        assess_contour(prior, image, np.minimum(true_contour, (np.inf, apex_y + fraction * height)))
        for fraction in (1, 0.75, 0.5)
    )
    assert exact.confidence > 0.9 > truncated[0].confidence > truncated[1].confidence
    assert not exact.reason
    assert "shape or size" in truncated[1].reason


def test_interval_is_wider_with_fewer_examples(prior, baseline):
    image, true_contour, _ = baseline
    single_example_prior = replace(prior, shapes=prior.shapes.select_examples(np.arange(1)))
    spreads = [
        assess_contour(item, image, true_contour).confidence_spread for item in (prior, single_example_prior)
    ]
    assert spreads[0] < spreads[1]


def test_region_model_detects_a_contour_inside_the_structure(prior, baseline):
    image, _, result = baseline
    view = CanonicalView(image)
    landmarks = match_landmarks(view.from_pixels(result.contour), prior.mean_shapes[0])
    contour = ContourBatch(landmarks[None])
    shrunk = ContourBatch(contour.points - 0.15 * contour.radii * contour.normals)
    images = BoundaryPredictor.from_contours(view, prior.appearance, contour).images
    model = decode_prior(encode_prior(prior)).appearance.region_model
    assert np.median(model.estimate_errors(images, contour)) < 0.05
    expected_error = 0.15 * contour.radii[0] / shrunk.radii[0]
    assert np.median(model.estimate_errors(images, shrunk)) == pytest.approx(expected_error, abs=0.05)


def test_estimate_needs_an_appearance_model_but_no_region_model(prior, baseline):
    image, true_contour, result = baseline
    appearance = replace(prior.appearance, region_model=None, example_error=None)
    old_prior_estimate, *missing_estimates = (
        get_overlap_estimate(segment_image(image, item, compute_center(true_contour)).outline())
        for item in (replace(prior, appearance=appearance), replace(prior, appearance=None), None)
    )
    assert old_prior_estimate.expected == pytest.approx(result.confidence, abs=0.02)
    assert missing_estimates == [None, None]


def test_occluded_segment_has_lower_vertex_confidence(prior, baseline):
    image, true_contour, _ = baseline
    occlusion_center = (
        true_contour[true_contour[:, 0].argmin()] * 0.5 + true_contour[true_contour[:, 1].argmin()] * 0.5
    )
    occlusion_center = find_closest_points(true_contour, occlusion_center[None])[0][0]
    y, x = np.indices(image.shape)
    opacity = np.exp(-((np.hypot(x - occlusion_center[0], y - occlusion_center[1]) / 70) ** 6))
    result = segment_image(
        replace(image, pixels=image.pixels + opacity * (image.pixels.mean() - image.pixels)), prior
    )
    distances = np.hypot(*(result.contour - occlusion_center).T)
    assert (
        result.vertex_confidence[distances < 40].mean()
        < result.vertex_confidence[distances > 140].mean() - 0.1
    )


def test_correction_interpolates_its_points_and_preserves_distant_vertices(prior, baseline):
    image, _, result = baseline
    reference, vertex_count = result.contour, len(result.contour)
    dent_index = int(np.abs(reference - (reference[:, 0].min(), reference[:, 1].mean())).sum(axis=1).argmin())
    index_distances = np.abs(
        (np.arange(vertex_count) - dent_index + vertex_count // 2) % vertex_count - vertex_count // 2
    )
    dented = reference - compute_normals(reference) * (14 * np.exp(-((index_distances / 11) ** 2)))[:, None]
    correction_points = (tuple(reference[dent_index]), tuple(reference[(dent_index + 12) % vertex_count]))
    corrected = segment_image(
        image, prior, initial_contour=dented, correction_points=correction_points
    ).contour
    assert find_closest_points(corrected, np.array(correction_points))[0] == pytest.approx(
        np.array(correction_points), abs=0.01
    )
    assert 1 - compute_jaccard(corrected, reference) < (1 - compute_jaccard(dented, reference)) / 2
    assert (
        np.abs(
            find_closest_points(corrected, reference[index_distances > vertex_count / 4])[0]
            - reference[index_distances > vertex_count / 4]
        ).max()
        < 0.5
    )


def test_emitting_steps_does_not_change_the_result(prior, baseline):
    image, true_contour, result = baseline
    run, steps = start_segmentation(image, prior, compute_center(true_contour)), []
    with pytest.raises(StopIteration) as stop:
        while True:
            steps.append(next(run))
    assert np.array_equal(stop.value.value.contour, result.contour)
    assert len(steps[0].candidates) > 1
    assert compute_jaccard(steps[-1].shape_estimate[0], true_contour) > max(
        compute_jaccard(start, true_contour) for start in steps[0].candidates
    )


def test_pooled_prior_from_one_example_per_side_segments_both_lungs():
    pooled = build_prior(
        [get_chest_film(0).to_example(side) for side in (RIGHT_LUNG, LEFT_LUNG)], training_scale=0.3
    )
    for true_contour in (get_chest_film(20).ground_truth[side] for side in (RIGHT_LUNG, LEFT_LUNG)):
        assert (
            compute_jaccard(
                segment_image(get_chest_film(20).image, pooled, compute_center(true_contour)).contour,
                true_contour,
            )
            > 0.9
        )


@pytest.mark.parametrize("shape", [(1, 9), (2, 2), (5, 300), (17, 11)])
@pytest.mark.parametrize("click", [None, (0, 0)])
def test_tiny_image_fails_or_needs_review(prior, shape, click):
    image = Image(np.random.default_rng(0).random(shape))
    try:
        assert segment_image(image, prior, click).status is ReviewStatus.NEEDS_REVIEW
    except SegmentationFailed as error:
        assert "No structure that matches the examples" in str(error)


def test_invalid_requests_raise_with_the_cause(prior, baseline):
    image = baseline[0]
    with pytest.raises(WormtrailError, match="outside the image"):
        segment_image(image, prior, (-3, 10))
    with pytest.raises(SegmentationFailed, match="blank"):
        segment_image(Image(np.ones((50, 60))), prior, (20, 20))
    with pytest.raises(WormtrailError, match="require an initial contour"):
        segment_image(image, prior, correction_points=((20, 20),))
    with pytest.raises(WormtrailError, match="area of 0 square pixels, but the minimum is 1"):
        segment_image(image, prior, initial_contour=np.array([(5.0, 5.0), (9.0, 9.0), (7.0, 7.0)]))


def test_lung_far_larger_than_the_examples_is_segmented_and_flagged(prior, baseline):
    image, true_contour, _ = baseline
    spacing = Spacing(*[image.spacing.between_rows * 3] * 2)
    result = segment_image(replace(image, spacing=spacing), prior, compute_center(true_contour))
    assert compute_jaccard(result.contour, true_contour) > 0.95
    assert "smaller or larger" in result.reason


def test_lung_far_smaller_than_the_examples_is_segmented_and_flagged(prior, baseline):
    image, true_contour, _ = baseline
    small, transform_points = resize_image(image, 0.22, 0.22)
    padded = replace(image, pixels=np.pad(small.pixels, ((170, 300), (150, 350)), mode="edge"))
    true_contour = transform_points(true_contour) + np.array([150, 170])
    result = segment_image(padded, prior, compute_center(true_contour))
    assert compute_jaccard(result.contour, true_contour) > 0.9
    assert "smaller or larger" in result.reason
