"""The regressions from evidence to the log-odds of the Jaccard index.

`tests/benchmarks/confidence_fit.py` fits their coefficients on held-out training patients.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class OverlapRegression:
    intercept: float
    weights: Mapping[str, float]
    """The decrease of the log-odds per unit of evidence, by the name of the evidence."""
    spread_coefficients: tuple[float, float]
    """The residual standard deviation: a constant, and the factor of 1 / sqrt(example count)."""

    def predict_log_odds(self, evidence: Mapping[str, float]) -> tuple[float, float]:
        """Return the median and the standard deviation of the log-odds."""
        median = self.intercept - sum(weight * evidence[name] for name, weight in self.weights.items())
        constant, factor = self.spread_coefficients
        return median, constant + factor * evidence["example_scarcity"]


REGRESSIONS = {
    "auto": OverlapRegression(
        intercept=-1.991,
        weights={
            "coarse_offset": 0.233,
            "coarse_segment_error": 0.019,
            "fine_error": 0.277,
            "fine_misfit": 0.489,
            "disagreement": 0.16,
            "shape_distance": 0.259,
            "size_distance": 0.056,
            "example_scarcity": 0.606,
            "region_error": 0.187,
            "example_error": 0.274,
        },
        spread_coefficients=(0.42, 0.2),
    ),
    "auto without a region model": OverlapRegression(
        intercept=-1.618,
        weights={
            "coarse_offset": 0.248,
            "coarse_segment_error": 0.053,
            "fine_error": 0.551,
            "fine_misfit": 0.402,
            "disagreement": 0.183,
            "shape_distance": 0.268,
            "size_distance": 0.051,
            "example_scarcity": 0.262,
        },
        spread_coefficients=(0.41, 0.25),
    ),
    "any contour": OverlapRegression(
        intercept=-0.629,
        weights={
            "coarse_error": 0.354,
            "coarse_offset": 0.35,
            "coarse_segment_error": 0.054,
            "coarse_misfit": 0.233,
            "shape_distance": 0.256,
            "size_distance": 0.116,
        },
        spread_coefficients=(0.4, 0.34),
    ),
}
"""In order of preference."""


def select_regression(evidence: Mapping[str, float]) -> OverlapRegression:
    """Return the first of `REGRESSIONS` whose inputs are all in `evidence`."""
    return next(
        regression for regression in REGRESSIONS.values() if regression.weights.keys() <= evidence.keys()
    )
