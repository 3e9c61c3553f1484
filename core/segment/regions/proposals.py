"""Generating many closed contours at one scale level: level sets, closed minimal paths and deformations."""

from itertools import product

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray
from wormtrail.core.geometry.contour import compute_edge_lengths, contains_point
from wormtrail.core.segment.regions.level_sets import dilate_image, trace_level_sets
from wormtrail.core.segment.regions.polygons import VERTEX_COUNT, fit_ellipses, regularize_polygons
from wormtrail.core.segment.regions.scale_level import ScaleLevel

# A dark interior, a bright interior, and either.
_POLARITIES = (1, -1, 0)
# The radii of the morphological openings, in pixels. An opening cuts the narrow leaks of a level set.
_OPENING_RADII = (0, 1, 3)
# Half the side of the square whose median is the seed's intensity, in pixels.
_SEED_RADIUS_PIXELS = 2
# A deformation's displacement and Gaussian width, as multiples of the point's distance from the contour.
_DISPLACEMENT_FACTORS = (1.2, 1.6, 2.0)
_WIDTH_FACTORS = (1.0, 2.0, 4.0)


def propose_level_sets(level: ScaleLevel, seeds: FloatArray, min_area: float, max_area: float) -> FloatArray:
    """Return the boundaries of the dark, bright and homogeneous regions around each of the (n, 2) `seeds`."""
    pixels, radius = level.pixels, _SEED_RADIUS_PIXELS
    seed_pixels = seeds.round().astype(int).clip(radius, np.array(pixels.shape[::-1]) - radius - 1).tolist()
    polygons, polygon_polarities = [], []
    for (x, y), polarity in product(seed_pixels, _POLARITIES):
        if polarity:
            costs = pixels * polarity
        else:
            costs = np.abs(
                pixels - np.median(pixels[y - radius : y + radius + 1, x - radius : x + radius + 1])
            )
        for opening_radius in _OPENING_RADII:
            # The opening erodes the level sets through the costs, and then dilates their boundaries.
            min_eroded_area = int(min_area * (1 - 0.15 * opening_radius))
            eroded = trace_level_sets(
                dilate_image(costs, opening_radius), x, y, min_eroded_area, int(max_area)
            )
            polygons.append(regularize_polygons(eroded, float(opening_radius)))
            polygon_polarities += [polarity] * len(eroded)
    return level.snap_to_edges(np.concatenate(polygons), polygon_polarities, 1.5, 0.75, 0.08)


def propose_closed_paths(level: ScaleLevel, ellipses: FloatArray, max_offset: float) -> FloatArray:
    """Return closed minimal paths from `ellipses`, with each edge polarity and several stiffnesses.

    The first search extends `max_offset` pixels. Later ones start from the ellipse of the previous path,
    which removes the dependence on the position of the click.
    """
    polarities = np.tile(_POLARITIES, len(ellipses))
    initial_paths = level.snap_to_edges(
        ellipses.repeat(len(_POLARITIES), axis=0), polarities, max_offset, 1, 0.08
    )
    centered_paths = level.snap_to_edges(fit_ellipses(initial_paths), polarities, 7, 1, 0.1)
    stiff_paths = level.snap_to_edges(fit_ellipses(centered_paths), polarities, 4, 0.5, 0.15)
    stiff_paths = level.snap_to_edges(fit_ellipses(stiff_paths), polarities, 2, 0.33, 0.2)
    flexible_paths = level.snap_to_edges(centered_paths, polarities, 5, 1, 0.04)
    return np.concatenate((centered_paths, stiff_paths, flexible_paths))


def propose_adjustments(level: ScaleLevel, polygons: FloatArray) -> FloatArray:
    """Return `polygons`, and the nearby smooth closed path of each with each edge polarity."""
    polarities = np.tile(_POLARITIES, len(polygons))
    paths = level.snap_to_edges(polygons.repeat(len(_POLARITIES), axis=0), polarities, 3, 0.5, 0.2)
    return np.concatenate((polygons, paths))


def deform_to_points(polygon: Contour, inside_points: FloatArray, outside_points: FloatArray) -> FloatArray:
    """Return local deformations of `polygon` that move its boundary past each point on the wrong side."""
    labeled_points = [(point, True) for point in inside_points] + [(point, False) for point in outside_points]
    deformations = []
    for displacement_factor, width_factor in product(_DISPLACEMENT_FACTORS, _WIDTH_FACTORS):
        deformed = polygon
        for point, is_inside in labeled_points:
            if contains_point(deformed, point) != is_inside:
                deformed = _displace_boundary(deformed, point, displacement_factor, width_factor)
        deformations.append(deformed)
    return np.array(deformations)


def _displace_boundary(
    polygon: Contour, point: FloatArray, displacement_factor: float, width_factor: float
) -> Contour:
    """Translate the vertices nearest to `point` toward it, with a Gaussian falloff along `polygon`."""
    distances = np.hypot(*(point - polygon).T)
    nearest_index, edge_length = distances.argmin(), compute_edge_lengths(polygon).mean()
    index_offsets = (
        np.arange(VERTEX_COUNT) - nearest_index + VERTEX_COUNT // 2
    ) % VERTEX_COUNT - VERTEX_COUNT // 2
    sigma = np.clip(width_factor * distances[nearest_index] / edge_length, 2, VERTEX_COUNT / 7)
    weights = displacement_factor * np.exp(-0.5 * (index_offsets / sigma) ** 2)
    displaced = polygon + weights[:, None] * (point - polygon[nearest_index])
    return np.asarray(regularize_polygons(displaced[None], 0.0)[0])
