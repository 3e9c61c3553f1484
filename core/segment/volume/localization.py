"""Coarse localization from a click, by comparing hypotheses of the structure's size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.volume.field import Field
from wormtrail.core.geometry.overlap import compute_dice
from wormtrail.core.segment.volume.cascade import Cascade, blend_estimates, remove_islands
from wormtrail.core.segment.volume.parallel import map_in_threads
from wormtrail.core.segment.volume.slices import SliceReference

_SCALES = (1.0, 0.7)
"""The sizes that are always tried, relative to the examples' mean."""
_SMALL_SCALE = 0.5
_SMALL_SCALE_PENALTY = 0.03
_SUFFICIENT_SCORE = 0.88
_SCORE_TEMPERATURE = 0.02
_REFERENCE_WEIGHT = 0.25
_POSE_THRESHOLD = 0.6
_HYPOTHESIS_POINT_COUNT = 5000
_HYPOTHESIS_LOCATE_WEIGHT = 0.35
"""The weight of the located estimate, which prevents drift in a region pass."""
_FINAL_PASSES = ((16_000, 0.2),)


@dataclass(frozen=True, eq=False)
class _Hypothesis:
    localization_field: Field
    estimate: Field
    score: float


def iter_region_estimates(cascade: Cascade, reference: SliceReference | None) -> Iterator[Field]:
    """Yield successively better estimates. `reference` contributes to the size selection."""
    locations = map_in_threads(cascade.locate, _SCALES)
    localization_field = blend_estimates(locations[0], locations[1], 0.5)
    yield localization_field
    cascade.estimate_rotation(remove_islands(localization_field, cascade.click))
    hypotheses = map_in_threads(lambda field: _evaluate_hypothesis(cascade, field, reference), locations)
    scores = [hypothesis.score for hypothesis in hypotheses]
    if max(scores) < _SUFFICIENT_SCORE and scores[1] > scores[0] - _SCORE_TEMPERATURE:
        hypotheses.append(_evaluate_hypothesis(cascade, cascade.locate(_SMALL_SCALE), reference))
        scores.append(hypotheses[-1].score - _SMALL_SCALE_PENALTY)
    weights = np.exp((np.array(scores) - max(scores)) / _SCORE_TEMPERATURE)
    localization_field = _average_fields(
        [hypothesis.localization_field for hypothesis in hypotheses], weights
    )
    estimate = _average_fields([hypothesis.estimate for hypothesis in hypotheses], weights)
    yield estimate
    for point_count, weight in _FINAL_PASSES:
        region = _classify_around_core(cascade, estimate, point_count)
        estimate = remove_islands(blend_estimates(region, localization_field, weight), cascade.click)
        yield estimate


def _evaluate_hypothesis(
    cascade: Cascade, localization_field: Field, reference: SliceReference | None
) -> _Hypothesis:
    """Score `localization_field` by the region stage's agreement and certainty."""
    region = _classify_around_core(cascade, localization_field, _HYPOTHESIS_POINT_COUNT)
    estimate = remove_islands(
        blend_estimates(region, localization_field, _HYPOTHESIS_LOCATE_WEIGHT), cascade.click
    )
    probabilities = region.values
    is_located = localization_field.resample(region.coordinates, pad=True).values > 0.5
    agreement = compute_dice(probabilities > 0.5, is_located) if is_located.any() else 0.0
    score = (agreement + float(np.square(probabilities).sum() / probabilities.sum())) / 2
    if reference:
        score += _REFERENCE_WEIGHT * (reference.compute_agreement(estimate) - score)
    return _Hypothesis(localization_field, estimate, score)


def _classify_around_core(cascade: Cascade, estimate: Field, point_count: int) -> Field:
    # Only the confident core sets the pose, because a leak would grow with each pass.
    core = estimate.replace_values(estimate.values * (0.5 / (_POSE_THRESHOLD * estimate.values.max())))
    return cascade.classify_region(remove_islands(core, cascade.click), point_count)


def _average_fields(fields: list[Field], weights: np.ndarray) -> Field:
    """Return the weighted mean, on the grid of the field with the largest weight."""
    main = fields[weights.argmax()]
    values = [field.resample(main.coordinates, pad=True).values for field in fields]
    return main.replace_values(np.average(values, axis=0, weights=weights))
