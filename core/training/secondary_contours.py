"""Matching holes and components across the examples, so that each is learned as a separate contour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, limit_samples
from wormtrail.core.geometry.contour import compute_signed_area
from wormtrail.core.geometry.topology import (
    compute_pose,
    find_enclosing_indices,
    match_poses,
    to_relative_poses,
)
from wormtrail.core.model.canonical_view import CanonicalView
from wormtrail.core.model.example import Example
from wormtrail.core.model.training_set import MIN_EXAMPLE_AREA

MAX_CONTOUR_COUNT = 8
"""The maximum number of contours learned per example, largest first. Each needs a full training run."""
_MIN_AREA_FRACTION = 0.01
_MAX_REFERENCE_COUNT = 16


@dataclass(frozen=True, eq=False)
class ContourGroup:
    """One contour across the examples that have it. The other fields are as in `SecondaryContourModel`."""

    examples: list[Example]
    """The examples, each reduced to this group's contour."""
    parent_index: int
    depth: int
    relative_poses: FloatArray


@dataclass(frozen=True, eq=False)
class _Layout:
    """The significant contours of one example, largest first, with their poses in canonical coordinates."""

    contours: list[Contour]
    poses: FloatArray
    enclosing_indices: list[list[int]]

    @classmethod
    def from_example(cls, example: Example) -> _Layout:
        view, contours = CanonicalView(example.image), select_significant_contours(example)
        del contours[MAX_CONTOUR_COUNT:]
        poses = np.array([compute_pose(view.from_pixels(contour)) for contour in contours])
        return cls(contours, poses, find_enclosing_indices(contours))

    @property
    def depths(self) -> list[int]:
        return [len(indices) for indices in self.enclosing_indices]

    def get_parent_index(self, index: int) -> int:
        return next(iter(self.enclosing_indices[index]), 0)

    def match_reference(self, reference: _Layout) -> tuple[dict[int, int], float]:
        """Return the index of each contour by its index in `reference`, and the cost of that matching.

        Any outer contour may be the main one, because either of two similar components can be the larger.
        """
        expected_poses = to_relative_poses(reference.poses, reference.poses[0])
        matchings = []
        for pose, depth in zip(self.poses, self.depths, strict=True):
            if depth == 0:
                actual_poses = to_relative_poses(self.poses, pose)
                matches, cost = match_poses(expected_poses, reference.depths, actual_poses, self.depths)
                matchings.append((matches, cost + 2 * float(self.poses[0, 2] - pose[2])))
        return min(matchings, key=lambda matching: matching[1])


def select_significant_contours(example: Example) -> list[Contour]:
    """Return the largest contour of `example`, then the others above the minimum area, by descending area."""
    areas = np.abs([compute_signed_area(contour) for contour in example.contours])
    min_area = max(MIN_EXAMPLE_AREA, _MIN_AREA_FRACTION * areas.max())
    largest_index, *other_indices = np.argsort(-areas, kind="stable").tolist()
    return [example.contours[largest_index]] + [
        example.contours[index]
        for index in other_indices
        if areas[index] >= min_area
        and any(example.image.contains_point((x, y)) for x, y in example.contours[index])
    ]


def group_contours(examples: Sequence[Example]) -> list[ContourGroup]:
    """Return a group for the main boundary, then one for each contour that at least half of `examples` have.

    Returns an empty list if there is no such contour. A parent precedes its children.
    """
    if 2 * sum(len(example.contours) > 1 for example in examples) < len(examples):
        return []
    layouts = [_Layout.from_example(example) for example in examples]
    candidate_indices = np.flatnonzero([len(layout.contours) > 1 for layout in layouts])
    if 2 * len(candidate_indices) < len(examples):
        return []
    # The medoid has the typical set of contours, and the typical choice of the largest contour.
    reference = min(
        (layouts[index] for index in limit_samples(candidate_indices, _MAX_REFERENCE_COUNT)),
        key=lambda candidate: sum(layout.match_reference(candidate)[1] for layout in layouts),
    )
    matchings = [layout.match_reference(reference)[0] for layout in layouts]
    groups: dict[int, ContourGroup] = {}
    for index, depth in enumerate(reference.depths):
        parent_index = reference.get_parent_index(index)
        members, poses = [], []
        for example, layout, matches in zip(examples, layouts, matchings, strict=True):
            if index in matches and parent_index in matches:
                members.append(replace(example, contours=(layout.contours[matches[index]],)))
                poses.append(to_relative_poses(*layout.poses[[matches[index], matches[parent_index]]]))
        if index == 0:
            groups[0] = ContourGroup(members, 0, 0, np.array(poses))
        elif parent_index in groups and 2 * len(members) >= len(examples):
            groups[index] = ContourGroup(members, list(groups).index(parent_index), depth, np.array(poses))
    return list(groups.values()) if len(groups) > 1 else []
