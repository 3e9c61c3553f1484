import numpy as np
import pytest
from shape_priors import build_bean_prior, compute_example_center, make_bean_example

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import (
    compute_perimeter,
    contains_point,
    create_ellipse,
    find_closest_points,
)
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_mean_boundary_distance
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Method, ReviewStatus
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.paper_figures import WALL_GAP_CENTERS, generate_room_with_gaps
from wormtrail.core.phantoms.rendering import render_soft_mask
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, EPICARDIUM
from wormtrail.core.segment.methods import segment_image, start_segmentation
from wormtrail.core.segment.run import SegmentationFailed
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.worm.settings import WormSettings
from wormtrail.core.training.build import build_prior

WORM_SETTINGS = Settings(Method.WORM)


def create_settings(**options):
    return Settings(Method.WORM, WormSettings(**options))


@pytest.mark.parametrize("click", [(45, 110), (100, 100), (90, 60), (125, 130)])
def test_figure_7_contour_bridges_both_gaps_and_reaches_the_corners(click):
    room = generate_room_with_gaps()
    contour = segment_image(room.image, None, click, settings=WORM_SETTINGS).contour
    gap_centers = np.array(WALL_GAP_CENTERS)
    assert contains_point(contour, click)
    assert compute_mean_boundary_distance([contour], room.contours) < 1
    assert np.hypot(*(find_closest_points(contour, gap_centers)[0] - gap_centers).T).max() < 4.5, (
        "within the wall's thickness"
    )
    assert np.hypot(*(find_closest_points(contour, room.boundary)[0] - room.boundary).T).max() < 5


def test_perimeter_has_no_staircase_bias():
    true_contour = create_ellipse((70.3, 51.8), (40, 27), 0.5, 400)
    result = segment_image(
        Image(render_soft_mask(true_contour, (110, 150), 1)), None, (60, 50), settings=WORM_SETTINGS
    )
    assert compute_perimeter(result.contour) == pytest.approx(compute_perimeter(true_contour), rel=0.01)
    assert result.status is ReviewStatus.PROPOSED


def test_prior_bridges_a_boundary_segment_without_edges():
    example = make_bean_example(20)
    x, y = compute_example_center(example)
    pixels = example.image.pixels.copy()
    pixels[int(y) - 12 : int(y) + 12, int(x) :] = 1

    def compute_error(settings):
        result = segment_image(Image(pixels), build_bean_prior(), (x, y), settings=settings)
        return compute_mean_boundary_distance([result.contour], example.contours)

    assert compute_error(WORM_SETTINGS) < 1
    with pytest.raises(SegmentationFailed, match="left the search region"):
        compute_error(create_settings(alpha=0))


def test_low_alpha_follows_an_abnormal_edge_and_high_alpha_follows_the_prior():
    example = make_bean_example(20)
    x, y = example.boundary[0]
    bump = render_soft_mask(create_ellipse((x - 2, y), (6, 10)), example.image.shape, 1)
    image = Image(np.maximum(example.image.pixels, bump))
    low, high = (
        segment_image(
            image, build_bean_prior(), compute_example_center(example), settings=create_settings(alpha=alpha)
        )
        for alpha in (0.2, 5)
    )
    assert low.contour[:, 0].max() > high.contour[:, 0].max() + 1


def test_shape_estimate_corrects_an_offset_initial_contour():
    example = make_bean_example(20)
    center = example.boundary.mean(axis=0)
    start = (example.boundary - center) * 1.08 + center + (2.5, -2)
    steps = list(
        start_segmentation(
            example.image, build_bean_prior(), tuple(center), initial_contour=start, settings=WORM_SETTINGS
        )
    )
    assert compute_mean_boundary_distance([start], example.contours) > 2
    assert compute_mean_boundary_distance(steps[-2].shape_estimate, example.contours) < 0.7
    assert not np.array_equal(steps[0].shape_estimate[0], steps[-2].shape_estimate[0])


def test_same_click_segments_two_structures_with_separate_priors_and_alphas():
    frames = [HeartCine(seed).render_frame(2 + seed % 3, seed % 8) for seed in range(8)]
    for name, alpha in ((ENDOCARDIUM, 0.2), (EPICARDIUM, 0.6)):
        prior = build_prior([frame.to_example(name) for frame in frames[:-1]], include_appearance=False)
        click = compute_example_center(frames[-1].to_example(ENDOCARDIUM))
        result = segment_image(frames[-1].image, prior, click, settings=create_settings(alpha=alpha))
        assert compute_contour_jaccard([result.contour], [frames[-1].ground_truth[name]]) > 0.88


@pytest.mark.parametrize("with_prior", [False, True])
def test_steps_show_a_trail_that_grows_from_the_click(with_prior):
    example = make_bean_example(21)
    *tracing_steps, final_step = start_segmentation(
        example.image,
        build_bean_prior() if with_prior else None,
        compute_example_center(example),
        settings=WORM_SETTINGS if with_prior else create_settings(alpha=0),
    )
    assert [len(step.trail) for step in tracing_steps] == list(range(2, len(tracing_steps) + 2))
    assert [step.worm_step_count for step in tracing_steps] == list(range(1, len(tracing_steps) + 1))
    shape_energies, image_energies, _ = np.transpose([step.worm_energies for step in tracing_steps])
    assert np.median(image_energies) < 2 < image_energies.max(), "the body is mostly on edges"
    assert shape_energies.any() == with_prior
    assert tracing_steps[0].trail[0] == pytest.approx(compute_example_center(example), abs=1.5)
    assert all(len(step.body) == 8 and len(step.shape_estimate) == with_prior for step in tracing_steps)
    assert np.hypot(*(final_step.trail - compute_example_center(example)).T).min() > 12, (
        "the lead-in is cut off"
    )


@pytest.mark.parametrize("length", [3, 16])
def test_minimum_and_maximum_body_length_segment_the_structure(length):
    example = make_bean_example(22)
    result = segment_image(
        example.image,
        build_bean_prior(),
        compute_example_center(example),
        settings=create_settings(body_length=length),
    )
    assert compute_contour_jaccard([result.contour], example.contours) > 0.95


def test_failure_to_close_raises_with_the_reason():
    step_edge_image = Image(np.tile(np.arange(90) > 50, (70, 1)))
    with pytest.raises(SegmentationFailed, match="could not close a contour: it left the search region"):
        segment_image(step_edge_image, None, (30, 30), settings=WORM_SETTINGS)


def test_click_is_required_without_a_prior():
    with pytest.raises(WormtrailError, match="needs a click"):
        segment_image(make_bean_example(0).image, settings=WORM_SETTINGS)


@pytest.mark.parametrize("options", [{"alpha": -1}, {"alpha": float("nan")}, {"body_length": 99}])
def test_out_of_range_settings_are_rejected(options):
    with pytest.raises(WormtrailError, match="must be between"):
        WormSettings(**options)
