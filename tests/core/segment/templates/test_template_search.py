import numpy as np
import pytest
from shape_priors import build_bean_prior, compute_example_center, make_bean_example

from wormtrail.core.geometry.contour import contains_point
from wormtrail.core.geometry.overlap import compute_contour_jaccard
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.segment.templates.features import find_best_shift, sample_profiles, split_polyphase
from wormtrail.core.segment.templates.search import compute_match_contours, match_templates


def match_example(example, click):
    prior, view = build_bean_prior(), CanonicalView(example.image)
    return match_templates(
        view, prior.shapes, prior.templates, None if click is None else view.from_pixels(click)
    )


@pytest.mark.parametrize(("left", "top"), [(17, 17), (18, 17), (17, 18), (18, 18)])
def test_strided_search_matches_exhaustive_search(left, top):
    templates = build_bean_prior().templates
    example = make_bean_example(30)
    match = match_example(example, compute_example_center(example))[0]
    features, weights = match.features.patch.pixels, templates.weights[0]
    points, normals = templates.probes[0][0] * match.radius, templates.probes[1][0]
    position_scores = np.zeros((features.shape[1] - 2 * top, features.shape[2] - 2 * left))
    shifts = np.argwhere(position_scores == 0)[:, ::-1] + (left, top)
    scores = (sample_profiles(features, points + shifts[:, None], normals) * weights).sum(axis=(1, 2, 3))

    *best_shift, score = find_best_shift(
        features, split_polyphase(features), points, normals, weights, left, top, position_scores
    )

    assert best_shift == pytest.approx(shifts[scores.argmax()], abs=1)
    assert score == pytest.approx(scores.max(), abs=0.05 * np.ptp(scores))
    assert score == pytest.approx(
        (sample_profiles(features, points[None] + best_shift, normals) * weights).sum(), 1e-4
    )


@pytest.mark.parametrize("click", [compute_example_center(make_bean_example(31)), None])
def test_best_match_overlaps_the_structure(click):
    example = make_bean_example(31)
    contour = compute_match_contours(match_example(example, click), build_bean_prior().templates)[0]
    assert compute_contour_jaccard([CanonicalView(example.image).to_pixels(contour)], example.contours) > 0.9


def test_best_match_encloses_a_click_outside_the_structure():
    example, click = make_bean_example(31), (15, 100)
    contour = compute_match_contours(match_example(example, click), build_bean_prior().templates)[0]
    assert contains_point(CanonicalView(example.image).to_pixels(contour), click)
