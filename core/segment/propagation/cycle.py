"""Temporal regularization of one slice over the cardiac cycle, whose last phase adjoins the first."""

from collections.abc import Mapping

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray

MIN_CYCLE_PHASE_COUNT = 6
"""The minimum phase count that shows a contraction."""
_MIN_FILTER_PHASE_COUNT = 12
"""With fewer phases, the filter window would span the whole systole."""
_WINDOW_OFFSETS = range(-2, 3)
# A quadratic Savitzky-Golay filter, which preserves the extrema at end-diastole and end-systole.
_SMOOTHING_WEIGHTS = np.array([-3, 12, 17, 12, -3]) / 35
_MAX_DEVIATION_RADII = 0.15
"""The maximum mean distance of a contour from the temporal median."""
_MIN_INTERVAL_PHASE_COUNT = 3


def find_temporal_outliers(contours: Mapping[int, Contour], phase_count: int) -> dict[int, Contour]:
    """Return the temporal median for each phase of the corresponding `contours` that deviates from it."""
    outliers = {}
    for phase, window in _collect_windows(contours, phase_count).items():
        median = np.median(window, axis=0)
        radius = np.linalg.norm(median - median.mean(axis=0), axis=1).mean()
        if np.linalg.norm(contours[phase] - median, axis=1).mean() > _MAX_DEVIATION_RADII * radius:
            outliers[phase] = median
    return outliers


def smooth_over_phases(contours: Mapping[int, Contour], phase_count: int) -> dict[int, Contour]:
    """Return `contours` with each vertex smoothed over the phases. The vertices must correspond."""
    windows = _collect_windows(contours, phase_count)
    return dict(contours) | {
        phase: np.tensordot(_SMOOTHING_WEIGHTS, window, 1) for phase, window in windows.items()
    }


def select_present_phases(is_present: Mapping[int, bool], volumes: Mapping[int, float]) -> set[int]:
    """Return the phases in which a slice shows the structure, given the noisy evidence `is_present`.

    A ventricle is longest in diastole. So the result is all phases, none, or the cyclic interval that agrees
    best with `is_present`, which includes the maximum of `volumes` and excludes the minimum.
    """
    if len(is_present) < MIN_CYCLE_PHASE_COUNT:
        return {phase for phase, value in is_present.items() if value}
    phases = sorted(is_present)
    diastole, systole = max(phases, key=volumes.__getitem__), min(phases, key=volumes.__getitem__)
    intervals = [
        {phases[(start + offset) % len(phases)] for offset in range(length)}
        for start in range(len(phases))
        for length in range(_MIN_INTERVAL_PHASE_COUNT, len(phases))
    ]
    return max(
        [set(), set(phases), *(item for item in intervals if diastole in item and systole not in item)],
        key=lambda interval: sum(1 if is_present[phase] else -1 for phase in interval),
    )


def compute_phase_distance(first: int, second: int, phase_count: int) -> int:
    return min((first - second) % phase_count, (second - first) % phase_count)


def _collect_windows(contours: Mapping[int, Contour], phase_count: int) -> dict[int, FloatArray]:
    """Return the (window, vertices, 2) contours around each phase whose window is complete."""
    if phase_count < _MIN_FILTER_PHASE_COUNT:
        return {}
    windows = {phase: [(phase + offset) % phase_count for offset in _WINDOW_OFFSETS] for phase in contours}
    return {
        phase: np.array([contours[other] for other in window])
        for phase, window in windows.items()
        if all(other in contours for other in window)
    }
