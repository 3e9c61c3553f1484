"""The nesting and relative poses of the contours of an outline, and matching them between outlines.

A pose is (x, y, log radius): a contour's center and the logarithm of its root-mean-square radius.
"""

from collections.abc import Sequence

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_signed_area, contains_point, resample_contour
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT, compute_center_and_radius

_MAX_RADIUS_RATIO = 3.0
# The tolerance of a contour's position, in radii of the reference contour, grows with their distance.
_BASE_TOLERANCE_RADII = 0.6
_TOLERANCE_PER_DISTANCE = 0.35


def compute_pose(contour: Contour) -> FloatArray:
    center, radius = compute_center_and_radius(resample_contour(contour, LANDMARK_COUNT))
    return np.append(center, np.log(radius))


def to_relative_poses(poses: FloatArray, reference: FloatArray) -> FloatArray:
    """Express the (..., 3) `poses` in the frame in which the pose `reference` is (0, 0, 0)."""
    differences = poses - reference
    return np.concatenate((differences[..., :2] / np.exp(reference[..., 2:]), differences[..., 2:]), axis=-1)


def from_relative_poses(poses: FloatArray, reference: FloatArray) -> FloatArray:
    """Invert `to_relative_poses`."""
    return reference + np.concatenate((poses[..., :2] * np.exp(reference[..., 2:]), poses[..., 2:]), axis=-1)


def find_enclosing_indices(contours: Sequence[Contour]) -> list[list[int]]:
    """Return the indices of the contours around each of `contours`, innermost first."""
    areas = [abs(compute_signed_area(contour)) for contour in contours]
    order = sorted(range(len(contours)), key=areas.__getitem__)
    return [
        [other for other in order if areas[other] > area and _is_mostly_inside(contour, contours[other])]
        for contour, area in zip(contours, areas, strict=True)
    ]


def match_poses(
    expected_poses: FloatArray,
    expected_depths: Sequence[int],
    actual_poses: FloatArray,
    actual_depths: Sequence[int],
) -> tuple[dict[int, int], float]:
    """Pair (n, 3) relative poses of equal nesting depth greedily, nearest first.

    Returns the actual index by expected index, and a cost: under 1 for a pair, and 1 for an unpaired pose.
    """
    differences = actual_poses - expected_poses[:, None]
    tolerances = _BASE_TOLERANCE_RADII + _TOLERANCE_PER_DISTANCE * np.hypot(*expected_poses[:, :2].T)
    costs = np.hypot(
        np.linalg.norm(differences[..., :2], axis=-1) / tolerances[:, None],
        differences[..., 2] / np.log(_MAX_RADIUS_RATIO),
    )
    costs[np.not_equal.outer(expected_depths, actual_depths)] = np.inf
    matches: dict[int, int] = {}
    total_cost = float(sum(costs.shape))
    while costs.size and costs.min() < 1:
        expected_index, actual_index = divmod(int(costs.argmin()), costs.shape[1])
        matches[expected_index] = actual_index
        total_cost += costs[expected_index, actual_index] - 2
        costs[expected_index], costs[:, actual_index] = np.inf, np.inf
    return matches, total_cost


def _is_mostly_inside(inner: Contour, outer: Contour) -> bool:
    """Test three vertices, because a hole may touch its outer contour."""
    return sum(contains_point(outer, inner[len(inner) * third // 3]) for third in range(3)) >= 2
