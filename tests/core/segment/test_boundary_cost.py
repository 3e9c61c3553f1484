"""The worm and ShRAC with the learned boundary cost and with the edge cost, from close and rough starts."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import combinations

import numpy as np
import pytest
from shape_priors import build_lungs_prior, compute_example_center, get_chest_film

from wormtrail.core.geometry.contour import contains_point, create_ellipse
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_mean_boundary_distance
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Method
from wormtrail.core.phantoms.structure_names import LEFT_LUNG, RIGHT_LUNG
from wormtrail.core.priors.file import decode_prior
from wormtrail.core.segment.methods import segment_image, start_segmentation
from wormtrail.core.segment.run import SegmentationFailed
from wormtrail.core.segment.settings import BoundaryCost, Settings
from wormtrail.core.segment.shrac.settings import Polarity, ShracSettings, StartShape
from wormtrail.core.segment.worm.settings import WormSettings

CENTERLINE_SETTINGS = Settings(Method.SHRAC, shrac=ShracSettings(start_shape=StartShape.LUNG_CENTERLINE))
both_methods = pytest.mark.parametrize("method", [Method.WORM, Method.SHRAC])


@cache
def load_sample_prior():
    return decode_prior((files("wormtrail.resources") / "synthetic-right-lung.prior").read_bytes())


@pytest.fixture(scope="module")
def lung():
    return get_chest_film(20).to_example(RIGHT_LUNG)


def create_displaced_ellipse(example):
    return create_ellipse(np.add(compute_example_center(example), (25, -30)), (65, 160))


def collect_steps_and_result(*args, **kwargs):
    run, steps = start_segmentation(*args, **kwargs), []
    while True:
        try:
            steps.append(next(run))
        except StopIteration as stop:
            return steps, stop.value


def segment_from_click(example, prior, settings):
    return segment_image(example.image, prior, compute_example_center(example), settings=settings).contour


@both_methods
def test_learned_cost_is_the_default_and_is_more_accurate_than_edges(lung, method):
    learned, edges = (
        compute_contour_jaccard([segment_from_click(lung, load_sample_prior(), settings)], lung.contours)
        for settings in (Settings(method), Settings(method, boundary_cost=BoundaryCost.EDGES))
    )
    assert learned > max(edges, 0.98)


@both_methods
def test_edge_cost_does_not_use_the_appearance_model(lung, method):
    prior = load_sample_prior()
    assert np.array_equal(
        segment_from_click(lung, prior, Settings(method, boundary_cost=BoundaryCost.EDGES)),
        segment_from_click(lung, replace(prior, appearance=None), Settings(method)),
    )


def test_fixed_polarity_selects_the_edge_cost(lung):
    settings = Settings(Method.SHRAC, shrac=ShracSettings(polarity=Polarity.DARK_INSIDE))
    assert np.array_equal(
        segment_from_click(lung, load_sample_prior(), settings),
        segment_from_click(lung, load_sample_prior(), replace(settings, boundary_cost=BoundaryCost.EDGES)),
    )


def test_worm_returns_its_trail_over_the_learned_cost(lung):
    """A high alpha holds the trail on the shape estimate, so the contour must follow it there."""
    contours = []
    for alpha in (None, 5):
        settings = Settings(Method.WORM, WormSettings(alpha=alpha))
        steps, result = collect_steps_and_result(
            lung.image, load_sample_prior(), compute_example_center(lung), settings=settings
        )
        grid_step = np.hypot(*np.diff(steps[-1].trail, axis=0).T).min()
        assert compute_mean_boundary_distance([steps[-1].trail], [result.contour]) < 0.4 * grid_step
        contours.append(result.contour)
    assert not np.array_equal(*contours)


@pytest.mark.parametrize("boundary_cost", BoundaryCost)
def test_shrac_returns_the_best_of_distinct_candidates_from_a_wide_grid(lung, boundary_cost):
    settings = Settings(Method.SHRAC, boundary_cost=boundary_cost)
    steps, result = collect_steps_and_result(
        lung.image, load_sample_prior(), compute_example_center(lung), settings=settings
    )
    first_step = next(step for step in steps if step.candidates)
    assert first_step.search_grid.shape[:2] == (48, 21)
    assert len(first_step.candidates) >= 4
    # The current contour accompanies the paths, and is the middle of the grid.
    paths = [path for path in first_step.candidates if not np.allclose(path, first_step.search_grid[:, 10])]
    assert all(np.mean((first != second).any(axis=1)) >= 0.25 for first, second in combinations(paths, 2))
    assert (
        compute_mean_boundary_distance([steps[-1].candidates[steps[-1].best_index]], [result.contour]) < 1.5
    )


@both_methods
@pytest.mark.parametrize("boundary_cost", BoundaryCost)
def test_displaced_ellipse_converges_to_the_lung(lung, method, boundary_cost):
    ellipse = create_displaced_ellipse(lung)
    settings = Settings(method, boundary_cost=boundary_cost)
    result = segment_image(lung.image, load_sample_prior(), initial_contour=ellipse, settings=settings)
    assert compute_contour_jaccard([ellipse], lung.contours) < 0.6
    assert compute_contour_jaccard([result.contour], lung.contours) > 0.93


@pytest.mark.parametrize("side", [LEFT_LUNG, RIGHT_LUNG])
def test_shape_estimate_moves_from_the_ellipse_to_either_lung_as_the_trail_grows(side):
    example = get_chest_film(20).to_example(side)
    steps, result = collect_steps_and_result(
        example.image,
        build_lungs_prior(),
        initial_contour=create_displaced_ellipse(example),
        settings=Settings(Method.WORM),
    )
    first, last = (
        compute_contour_jaccard(steps[index].shape_estimate, example.contours) for index in (0, -2)
    )
    assert first < 0.7 < 0.9 < last
    assert compute_contour_jaccard([result.contour], example.contours) > 0.9


@pytest.mark.parametrize("side", [LEFT_LUNG, RIGHT_LUNG])
def test_valley_search_starts_on_the_lung_of_the_click(side):
    example = get_chest_film(20).to_example(side)
    steps, result = collect_steps_and_result(
        example.image, build_lungs_prior(), compute_example_center(example), settings=CENTERLINE_SETTINGS
    )
    assert 0.55 < compute_contour_jaccard(steps[0].shape_estimate, example.contours) < 0.85
    assert compute_contour_jaccard([result.contour], example.contours) > 0.9


def test_valley_search_without_a_click_selects_the_side_of_the_examples(lung):
    first_step = next(start_segmentation(lung.image, load_sample_prior(), settings=CENTERLINE_SETTINGS))
    assert contains_point(first_step.shape_estimate[0], compute_example_center(lung))


@pytest.mark.parametrize("shape", [(90, 120), (2, 2), (1, 300), (400, 3)])
def test_valley_search_fails_on_an_image_without_a_valley(shape):
    ramp = Image(np.indices(shape)[1].astype(np.float32))
    with pytest.raises(SegmentationFailed, match="No lung centerline"):
        segment_image(ramp, load_sample_prior(), settings=CENTERLINE_SETTINGS)


@both_methods
@pytest.mark.parametrize("shape", [(120, 160), (2, 2), (400, 3)])
@pytest.mark.parametrize("inputs", [{"click": (1, 1)}, {"initial_contour": create_ellipse((1, 1), (40, 9))}])
def test_learned_cost_on_noise_fails_or_needs_review(method, shape, inputs):
    noise = Image(np.random.default_rng(0).normal(size=shape))
    with suppress(SegmentationFailed):
        result = segment_image(noise, load_sample_prior(), settings=Settings(method), **inputs)
        assert result.reason
        assert np.isfinite(result.contour).all()
