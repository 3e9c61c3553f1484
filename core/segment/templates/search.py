"""Multi-scale template search on downsampled copies of the image."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wormtrail.core.geometry.arrays import Contour, Float32Array, FloatArray
from wormtrail.core.geometry.distance_maps import compute_signed_distance_map
from wormtrail.core.jit.compiler import compile_kernel
from wormtrail.core.model.canonical_view import CanonicalView, ImagePatch
from wormtrail.core.model.shape_set import ShapeSet
from wormtrail.core.priors.parameters import TemplateSet
from wormtrail.core.segment.run import SegmentationFailed
from wormtrail.core.segment.templates.features import (
    compute_feature_patch,
    extract_source_patch,
    find_best_shift,
    split_polyphase,
)

SCALE_RATIO = 1.11
_SIZES_PER_PATCH = 3
_MAX_SIZE_COUNT = 18
_REFINED_SIZE_COUNT = 4
_MAX_TEMPLATES_FOR_MEAN_SEARCH = 5
_MAX_CENTER_COUNT = 2**19
# The weight of a pose's log-probability relative to the template score.
_POSE_PRIOR_WEIGHT = 0.04
# Minimum standard deviations, for very similar examples. Positions are fractions of the image size.
_MIN_LOG_SIZE_STD = 0.15
_MIN_POSITION_STD = 0.08
_POSITION_MARGIN = 0.2
# The minimum unpenalized distance from the click to the boundary, as a fraction of the thickness.
_MIN_CLICK_DEPTH_RATIO = 0.25
_SHALLOW_CLICK_COST = 0.3
_OUTSIDE_CLICK_COST = 100.0


class TemplateFeatures(NamedTuple):
    """The feature patch that several consecutive sizes share."""

    patch: ImagePatch
    polyphase_components: Float32Array
    """The result of `split_polyphase` for the patch."""
    anchor: FloatArray
    """In patch pixels: the click, or else the two corners of the range of centers."""


class TemplateMatch(NamedTuple):
    """The best position of one template at one radius, both in patch pixels."""

    features: TemplateFeatures
    template_index: int
    radius: float
    x: float
    y: float
    size_penalty: float
    """The weighted negative log-density of the radius among the examples."""
    score: float


def match_templates(
    view: CanonicalView, shapes: ShapeSet, templates: TemplateSet, click: FloatArray | None
) -> list[TemplateMatch]:
    """Return matches that enclose `click`, or lie near the examples' positions if it is None, best first.

    Each cluster's mean shape is matched at every size, and its other templates at the best sizes. Raises
    `SegmentationFailed` if `click` is None and there are too many positions to search.
    """
    points, normals = templates.probes
    clusters = templates.cluster_labels.tolist()
    biases = templates.biases.tolist()
    depth = _MIN_CLICK_DEPTH_RATIO * templates.thickness

    def match_template(
        template_features: TemplateFeatures, size: float, size_penalty: float, index: int
    ) -> TemplateMatch:
        scaled_points = points[index] * size
        if click is None:
            left, top, position_scores = _score_positions(
                view, shapes.centers[shapes.cluster_labels == clusters[index]], template_features
            )
        else:
            left, top, position_scores = _score_click_positions(
                template_features.anchor, scaled_points, depth * size
            )
        template = (scaled_points, normals[index], templates.weights[index])
        x, y, score = find_best_shift(
            template_features.patch.pixels,
            template_features.polyphase_components,
            *template,
            left,
            top,
            position_scores,
        )
        return TemplateMatch(
            template_features, index, size, x, y, size_penalty, score + biases[index] - size_penalty
        )

    # The mean of a cluster with many templates is too unrepresentative to determine the size.
    primary_indices = [
        i
        for i, cluster in enumerate(clusters)
        if i == clusters.index(cluster) or clusters.count(cluster) > _MAX_TEMPLATES_FOR_MEAN_SEARCH
    ]
    matches = [
        match_template(*size, index)
        for size in _iter_scales(view, shapes, templates, click)
        for index in primary_indices
    ]
    best = _sort_matches(matches)[0]
    for exponent in (-0.4, 0.4):
        matches.append(
            match_template(
                best.features, best.radius * SCALE_RATIO**exponent, best.size_penalty, best.template_index
            )
        )
    for match in _sort_matches(matches)[:_REFINED_SIZE_COUNT]:
        secondary_indices = [
            i
            for i, cluster in enumerate(clusters)
            if cluster == clusters[match.template_index] and i not in primary_indices
        ]
        matches += [
            match_template(match.features, match.radius, match.size_penalty, index)
            for index in secondary_indices
        ]
    return _sort_matches(matches)


def compute_match_contours(matches: list[TemplateMatch], templates: TemplateSet) -> FloatArray:
    """Return the (matches, LANDMARK_COUNT, 2) contours of `matches`, in canonical coordinates."""
    rows = [
        (match.radius, match.x, match.y, match.features.patch.step, *match.features.patch.origin.tolist())
        for match in matches
    ]
    sizes, centers, steps, origins = np.split(np.array(rows)[:, None], [1, 3, 4], axis=-1)
    return templates.shapes[[match.template_index for match in matches]] * (sizes * steps) + (
        centers * steps + origins
    )


def _sort_matches(matches: list[TemplateMatch]) -> list[TemplateMatch]:
    return sorted(matches, key=lambda match: -match.score)


def _iter_scales(
    view: CanonicalView, shapes: ShapeSet, templates: TemplateSet, click: FloatArray | None
) -> Iterator[tuple[TemplateFeatures, float, float]]:
    """Yield for each size its features, its radius in patch pixels and its penalty."""
    all_sizes, all_penalties = _select_sizes(shapes.compute_expected_radii(view))
    steps = all_sizes[:, _SIZES_PER_PATCH // 2] / templates.radius
    extents = templates.bounding_box * (all_sizes[:, -1, None, None] * SCALE_RATIO**0.5)
    if click is None:
        center_ranges = np.broadcast_to(_compute_center_range(view, shapes), extents.shape)
        if np.prod(np.ptp(center_ranges[0], axis=0) / steps[0]) > _MAX_CENTER_COUNT:
            raise SegmentationFailed(
                "The structure is too small for a search of the whole image. Click inside it."
            )
    else:
        center_ranges = click - extents[:, ::-1]
    boxes = center_ranges + extents
    source = extract_source_patch(view, boxes[-1], steps[0], steps[-1])
    for box, step, sizes, penalties in zip(
        boxes, steps.tolist(), all_sizes.tolist(), all_penalties.tolist(), strict=True
    ):
        features = compute_feature_patch(source, box, step)
        anchor = features.from_canonical(center_ranges[0] if click is None else click)
        template_features = TemplateFeatures(features, split_polyphase(features.pixels), anchor)
        for size, size_penalty in zip(sizes, penalties, strict=True):
            yield template_features, size / step, size_penalty


def _select_sizes(expected_radii: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the radii to search and their penalties, each (patches, _SIZES_PER_PATCH)."""
    log_radii = np.log(expected_radii)
    mean, std = log_radii.mean(), np.hypot(log_radii.std(), _MIN_LOG_SIZE_STD)
    low = min(log_radii.min() - 0.1, mean - 2.2 * std)
    high = max(log_radii.max() + 0.1, mean + 2.2 * std)
    patch_count = np.ceil((high - low) / np.log(SCALE_RATIO) / _SIZES_PER_PATCH)
    log_sizes = np.linspace(low, high, min(int(patch_count) * _SIZES_PER_PATCH, _MAX_SIZE_COUNT))
    log_sizes = log_sizes.reshape(-1, _SIZES_PER_PATCH)
    # Use a kernel density estimate, because sizes are often skewed or bimodal.
    density = ((1 + (log_sizes[..., None] - log_radii) ** 2 / (2 * _MIN_LOG_SIZE_STD) ** 2) ** -2.5).mean(
        axis=-1
    )
    return np.exp(log_sizes), -_POSE_PRIOR_WEIGHT * np.log(density)


def _compute_center_range(view: CanonicalView, shapes: ShapeSet) -> FloatArray:
    corners = np.array(
        [shapes.centers.min(axis=0) - _POSITION_MARGIN, shapes.centers.max(axis=0) + _POSITION_MARGIN]
    )
    return corners.clip(0, 1) * view.size


def _score_positions(
    view: CanonicalView, example_centers: FloatArray, template_features: TemplateFeatures
) -> tuple[int, int, FloatArray]:
    """Return the x and y of the first center, and the weighted log-prior of each center, indexed [y, x]."""
    mean = template_features.patch.from_canonical(example_centers.mean(axis=0) * view.size)
    std = np.hypot(example_centers.std(axis=0), _MIN_POSITION_STD) * view.size / template_features.patch.step
    first, last = template_features.anchor.round()
    x, y = (((np.arange(first[i], last[i] + 1) - mean[i]) / std[i]) ** 2 for i in (0, 1))
    return int(first[0]), int(first[1]), -_POSE_PRIOR_WEIGHT * 0.5 * (x + y[:, None])


@compile_kernel
def _score_click_positions(
    click: FloatArray, shape: Contour, min_depth: float
) -> tuple[int, int, FloatArray]:
    """Return the x and y of the first center at which `shape` can enclose `click`, and all scores."""
    # These centers form the point reflection of the shape about the click.
    reflected, corner, size = np.empty(shape.shape), np.empty(2, np.int64), np.empty(2, np.int64)
    for axis in range(2):
        low, high = np.inf, -np.inf
        for i in range(len(shape)):
            low, high = min(low, click[axis] - shape[i, axis]), max(high, click[axis] - shape[i, axis])
        corner[axis] = np.ceil(low)
        size[axis] = max(int(high - corner[axis]), 0) + 1
        for i in range(len(shape)):
            reflected[i, axis] = click[axis] - shape[i, axis] - corner[axis]
    position_scores = compute_signed_distance_map(reflected, size[1], size[0])
    for y in range(size[1]):
        for x in range(size[0]):
            depth_deficit = max(1 + position_scores[y, x] / min_depth, 0.0)
            position_scores[y, x] = (
                -_SHALLOW_CLICK_COST * depth_deficit * depth_deficit
                if depth_deficit < 2
                else -_OUTSIDE_CLICK_COST
            )
    return corner[0], corner[1], position_scores
