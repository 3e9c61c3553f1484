"""The diameters and the equivalent ellipse of a contour. Contours are (n, 2), in isotropic units."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from wormtrail.core.geometry.arrays import Contour, FloatArray, limit_samples
from wormtrail.core.geometry.contour import collect_edges, compute_centroid, get_next_vertices

# The vertex limit, which bounds the cost for contours traced from high-resolution masks.
_MAX_VERTEX_COUNT = 400


def find_widest_row(contours: Sequence[Contour]) -> FloatArray:
    """Return the (2, 2) endpoints of the longest horizontal span from the leftmost to the rightmost edge."""
    edges = collect_edges(contours)
    scanlines = limit_samples(np.unique(edges[:, 0, 1]), _MAX_VERTEX_COUNT)
    min_y, max_y = np.sort(edges[..., 1], axis=1).T
    start, stop = scanlines.searchsorted(min_y), scanlines.searchsorted(max_y, "right")
    # These arrays have one element for each intersection of an edge with a scanline.
    edge_indices = np.repeat(np.arange(len(edges)), stop - start)
    scanline_indices = np.arange(len(edge_indices)) - (np.cumsum(stop - start) - stop)[edge_indices]
    (x0, x1), (y0, y1) = edges[edge_indices].T
    x = x0 + (x1 - x0) * (scanlines[scanline_indices] - y0) / np.where(y0 == y1, 1, y1 - y0)
    min_x = np.full(len(scanlines), np.inf)
    max_x = np.full(len(scanlines), -np.inf)
    np.minimum.at(min_x, scanline_indices, x)
    np.maximum.at(max_x, scanline_indices, x)
    widest_index = np.argmax(max_x - min_x)
    y = scanlines[widest_index]
    return np.array([(min_x[widest_index], y), (max_x[widest_index], y)])


def compute_diameters(contour: Contour) -> tuple[float, float]:
    """Return the maximum Feret diameter, and the longest diameter perpendicular to it."""
    # Points are complex numbers here, so that a rotation is a product.
    hull = shapely.get_coordinates(shapely.convex_hull(shapely.linestrings(contour))) @ (1, 1j)
    chords = (limit_samples(hull, _MAX_VERTEX_COUNT)[:, None] - hull).ravel()
    longest_chord = chords[np.abs(chords).argmax()]
    rotated = (contour @ (1, 1j)) * np.exp(1j * (np.pi / 2 - np.angle(longest_chord)))
    short_endpoints = find_widest_row([np.column_stack((rotated.real, rotated.imag))])
    return float(abs(longest_chord)), float(np.ptp(short_endpoints[:, 0]))


def compute_ellipse_axes(contour: Contour) -> tuple[float, float]:
    """Return the full major and minor axes of the ellipse with the enclosed area's second moments."""
    starts = contour - compute_centroid(contour)
    ends = get_next_vertices(starts)
    cross_products = starts[:, 0] * ends[:, 1] - ends[:, 0] * starts[:, 1]
    if not cross_products.sum():
        return compute_diameters(contour)
    moments = sum((points.T * cross_products) @ points for points in (starts, ends, starts + ends))
    covariance = moments / (12 * cross_products.sum())
    minor, major = 4 * np.sqrt(np.abs(np.linalg.eigvalsh(covariance)))
    return float(major), float(minor)


def compute_ellipse_circumference(major: float, minor: float) -> float:
    """Apply Ramanujan's second approximation to the full axis lengths `major` and `minor`."""
    three_h = 3 * ((major - minor) / (major + minor)) ** 2 if major else 0.0
    return math.pi * (major + minor) / 2 * (1 + three_h / (10 + math.sqrt(4 - three_h)))
