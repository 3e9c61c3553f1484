from dataclasses import replace

import pytest
from scipy import special, stats

from wormtrail.core.model.confidence import (
    OverlapEstimate,
    find_lowest_estimate,
    format_confidence,
    get_overlap_estimate,
    select_next_example,
)
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus


def create_outline(confidence, spread):
    origin = OutlineOrigin(OutlineSource.SEGMENTED, confidence_spread=spread)
    return Outline((), ReviewStatus.PROPOSED, origin, confidence)


def test_interval_is_the_central_80_percent_of_a_logit_normal():
    estimate = get_overlap_estimate(create_outline(0.9, 0.5))
    expected = special.expit(stats.norm(special.logit(0.9), 0.5).interval(0.8))
    assert (estimate.lower, estimate.upper) == pytest.approx(expected, abs=1e-4)
    assert format_confidence(estimate) == "Expected overlap 82\N{EN DASH}95%"
    assert format_confidence(estimate, compact=True) == "82\N{EN DASH}95%"


def test_interval_text_never_reaches_100_percent():
    assert format_confidence(OverlapEstimate.from_confidence(1, 0.5), compact=True) == "98\N{EN DASH}99%"


@pytest.mark.parametrize(
    ("confidence", "spread"), [(0.94, None), (None, 0.5), (7, 0.5), (0.9, -1), (0.9, 1e9)]
)
def test_uncalibrated_or_invalid_confidence_has_no_estimate(confidence, spread):
    assert (
        format_confidence(get_overlap_estimate(create_outline(confidence, spread))) == "No overlap estimate"
    )


def test_manual_edit_invalidates_the_estimate_but_refinement_does_not():
    edited = replace(create_outline(0.9, 0.5), edited=True)
    assert get_overlap_estimate(edited) is None
    assert get_overlap_estimate(replace(edited, vertex_confidence=(1.0,))).expected == 0.9


def test_next_example_has_the_lowest_estimate():
    outlines = {
        "uncalibrated": [create_outline(0.1, None)],
        "accurate": [create_outline(0.9, 0.5)],
        "uncertain": [create_outline(0.95, 0.5), create_outline(0.7, 0.5)],
    }
    estimates = {name: find_lowest_estimate(group) for name, group in outlines.items()}
    assert select_next_example(estimates) == "uncertain"
    assert select_next_example({"uncalibrated": None}) is None
