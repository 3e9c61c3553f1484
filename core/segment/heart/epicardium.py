"""The epicardium without a prior: dynamic programming on the polar image around the endocardium."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from wormtrail.core.geometry.arrays import FloatArray, IntArray
from wormtrail.core.segment.heart import polar
from wormtrail.core.segment.heart.blood_pool import BloodPool
from wormtrail.core.segment.run import Result

_STEP_MM = 0.5
_THICKNESSES_MM = np.arange(3, 26, _STEP_MM)
_SATURATION = 0.3
"""The blood fraction at which the contrast saturates, so that fat does not outweigh lung."""
_DARK_EDGE_WEIGHT = 0.7
_FOREIGN_TISSUE_WEIGHT = 0.06
"""The cost per mm of enclosing tissue that is brighter or darker than myocardium."""
_FOREIGN_TISSUE_THRESHOLD = 0.4
_SMOOTHNESS_WEIGHT = 0.05
"""The cost of a change in thickness between adjacent rays, per square mm."""
_UNIFORMITY_WEIGHT = 0.001
"""The cost of a deviation from the best uniform thickness, per square mm."""
_SMOOTHING_STD_RAYS = 2.5
_DISTINCT_EDGE_PER_MM = 0.08
"""The gradient of the contrast at which a vertex has full confidence."""
_MIN_MEAN_CONFIDENCE = 0.9
_MAX_THICKNESS_STD_RADII = 0.12
"""The standard deviation of the wall thickness above which the result is flagged, in cavity radii."""
_UNEVEN_WALL_REASON = "The epicardium was derived without a prior, and the wall thickness is uneven."
_WEAK_EDGE_REASON = (
    "The epicardium was derived without a prior, and its edge is weak. Review the highlighted segments."
)


def derive_epicardium(pool: BloodPool) -> Result:
    """Return the pixel contour at which the myocardium around `pool` ends, flagged if it is uncertain."""
    radii = pool.radii + _THICKNESSES_MM[:, None] / pool.unit_mm
    contrasts = np.tanh(pool.sample_blood_fractions(polar.from_radii(radii, pool.center)).T / _SATURATION)
    gradients = gaussian_filter1d(contrasts, 1 / _STEP_MM, order=1, mode="nearest") / _STEP_MM
    edges = np.maximum(
        gradients * (contrasts > -_FOREIGN_TISSUE_THRESHOLD), 0
    ) + _DARK_EDGE_WEIGHT * np.maximum(-gradients * (contrasts < 0), 0)
    foreign_mm = _STEP_MM * np.maximum(np.abs(contrasts) - _FOREIGN_TISSUE_THRESHOLD, 0).cumsum(axis=1)
    costs = _FOREIGN_TISSUE_WEIGHT * foreign_mm - edges
    uniform_mm = _THICKNESSES_MM[gaussian_filter1d(costs.mean(axis=0), 1 / _STEP_MM).argmin()]
    costs += _UNIFORMITY_WEIGHT * (_THICKNESSES_MM - uniform_mm) ** 2
    path = _find_cyclic_path(costs)
    wall_radii = pool.radii + _THICKNESSES_MM[path] / pool.unit_mm
    smoothed_radii = gaussian_filter1d(wall_radii, _SMOOTHING_STD_RAYS, mode="wrap")
    strengths = gaussian_filter1d(edges[np.arange(len(path)), path], _SMOOTHING_STD_RAYS, mode="wrap")
    vertex_confidence = np.minimum(strengths / _DISTINCT_EDGE_PER_MM, 1)
    confidence = float(vertex_confidence.mean())
    reason = ""
    if confidence < _MIN_MEAN_CONFIDENCE:
        reason = _WEAK_EDGE_REASON
    elif np.std(smoothed_radii - pool.radii) > _MAX_THICKNESS_STD_RADII * pool.radii.mean():
        reason = _UNEVEN_WALL_REASON
    contour = pool.view.to_pixels(polar.from_radii(smoothed_radii, pool.center))
    return Result(contour, confidence, reason, vertex_confidence)


def _find_cyclic_path(costs: FloatArray) -> IntArray:
    """Return the Viterbi path through the (rays, thicknesses) `costs`, as the middle of two revolutions."""
    transitions = _SMOOTHNESS_WEIGHT * np.subtract.outer(_THICKNESSES_MM, _THICKNESSES_MM) ** 2
    margin = len(costs) // 2
    totals = [np.zeros(costs.shape[1])]
    for ray_costs in np.pad(costs, ((margin, margin), (0, 0)), "wrap"):
        totals.append(ray_costs + (totals[-1] + transitions).min(axis=1))
    path = [int(totals[-1].argmin())]
    for previous_totals in totals[-2:0:-1]:
        path.append(int((previous_totals + transitions[path[-1]]).argmin()))
    return np.array(path[::-1][margin:-margin])
