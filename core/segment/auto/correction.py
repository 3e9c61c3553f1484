"""Correction of an outline through boundary points that the user clicked.

A click measures the error at one point. Gaussian process regression extends it along the contour: far along
smooth and uncertain segments, and little past a corner or into a confident segment.
"""

import numpy as np

from wormtrail.core.appearance.contour_batch import (
    ContourBatch,
    select_coarse_landmarks,
    upsample_coarse_values,
)
from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray
from wormtrail.core.geometry.contour import (
    compute_edge_lengths,
    compute_normals,
    compute_perimeter,
    compute_signed_area,
    find_closest_points,
    get_next_vertices,
    resample_contour,
)
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT, compute_center_and_radius
from wormtrail.core.segment.auto.prediction import BoundaryPredictor

# Length scales of the Matern 3/2 kernels: (multiple of the shape's thickness, multiple of the largest error).
_BROAD_LENGTH_SCALE = (0.35, 0.85)
_NARROW_LENGTH_SCALE = (0.05, 0.35)
_NARROW_KERNEL_WEIGHT = 0.11
_THICKNESSES_PER_RADIAN = 1.5
"""The arc length added per radian of turning, in thicknesses. It decorrelates the two sides of a corner."""
_OBSERVATION_STD_RADII = 0.012
_PROBE_OFFSETS = (-3, 3)


def correct_contour(
    predictor: BoundaryPredictor, outline: Contour, landmarks: Contour, correction_points: FloatArray
) -> Contour:
    """Return `outline` deformed to pass through the (n, 2) `correction_points`.

    `landmarks` are the points of `outline` that correspond to the prior's shapes.
    """
    appearance = predictor.appearance
    fine = predictor.predict_boundary(appearance.fine_stage, ContourBatch(landmarks[None]), _PROBE_OFFSETS)
    coarse = predictor.predict_boundary(
        appearance.coarse_stage, ContourBatch(select_coarse_landmarks(landmarks[None])), _PROBE_OFFSETS
    )
    variances = fine.variances[0] + upsample_coarse_values(coarse.variances[0] + coarse.offsets[0] ** 2)
    shape_covariance = appearance.deformation_model.compute_normal_covariance(landmarks)
    return _deform_contour(outline, landmarks, correction_points, variances, shape_covariance)


def correct_contour_without_prior(outline: Contour, correction_points: FloatArray) -> Contour:
    """Like `correct_contour`, but with a uniform uncertainty and no shape model."""
    landmarks = resample_contour(outline, LANDMARK_COUNT)
    shape_covariance = np.eye(LANDMARK_COUNT) * compute_center_and_radius(landmarks)[1] ** 2
    return _deform_contour(outline, landmarks, correction_points, np.ones(LANDMARK_COUNT), shape_covariance)


def _deform_contour(
    outline: Contour,
    landmarks: Contour,
    correction_points: FloatArray,
    variances: FloatArray,
    shape_covariance: FloatArray,
) -> Contour:
    displacements = _regress_displacements(landmarks, correction_points, variances, shape_covariance)
    if len(outline) < 2 * LANDMARK_COUNT:
        outline = resample_contour(outline, 4 * LANDMARK_COUNT)
    arc_positions = find_closest_points(landmarks, outline)[1]
    shifts = [
        np.interp(arc_positions, np.arange(LANDMARK_COUNT), component, period=LANDMARK_COUNT)
        for component in displacements.T
    ]
    return _interpolate_points(outline + np.column_stack(shifts), correction_points)


def _regress_displacements(
    landmarks: Contour, correction_points: FloatArray, variances: FloatArray, shape_covariance: FloatArray
) -> FloatArray:
    """Return the posterior mean displacement of each landmark along its normal, as (n, 2) vectors."""
    residuals, nearest_indices = _compute_residuals(landmarks, correction_points)
    normals = compute_normals(landmarks)
    max_residual = float(np.hypot(*residuals.T).max())
    thickness = 2 * abs(compute_signed_area(landmarks)) / compute_perimeter(landmarks)
    turning_angles = np.hypot(*(get_next_vertices(normals) - normals).T)
    arc_distances = _compute_arc_distances(
        compute_edge_lengths(landmarks) + _THICKNESSES_PER_RADIAN * thickness * turning_angles
    )

    def compute_correlation(length_scale: tuple[float, float]) -> FloatArray:
        distance = arc_distances / (length_scale[0] * thickness + length_scale[1] * max_residual + 1e-9)
        return (1 + distance) * np.exp(-distance)

    uncertainty = (
        (variances + np.roll(variances, 1) + np.roll(variances, -1)) / (3 * variances.mean())
    ) ** 0.25
    # The errors were filtered by the shape model: a family of ellipses has elliptical errors.
    noise = np.eye(LANDMARK_COUNT) * (_OBSERVATION_STD_RADII * compute_center_and_radius(landmarks)[1]) ** 2
    smoother = np.linalg.solve(shape_covariance + noise, shape_covariance).T
    covariance = (
        smoother
        @ (compute_correlation(_BROAD_LENGTH_SCALE) * np.outer(uncertainty, uncertainty))
        @ smoother[nearest_indices].T
    )
    covariance += _NARROW_KERNEL_WEIGHT * compute_correlation(_NARROW_LENGTH_SCALE)[:, nearest_indices]
    targets = (residuals * normals[nearest_indices]).sum(axis=1)
    displacements = covariance @ np.linalg.solve(
        covariance[nearest_indices] + 1e-3 * np.eye(len(correction_points)), targets
    )
    return displacements.clip(-max_residual, max_residual)[:, None] * normals


def _interpolate_points(contour: Contour, correction_points: FloatArray) -> Contour:
    """Remove the remaining residuals at `correction_points` by moving only the nearby vertices."""
    for correction_point in correction_points:
        (residual,), (nearest_index,) = _compute_residuals(contour, correction_point[None])
        lengths = compute_edge_lengths(contour)
        falloff_length = max(1.5 * lengths.sum() / LANDMARK_COUNT, np.hypot(*residual))
        contour = (
            contour
            + np.exp(-((_compute_arc_distances(lengths, nearest_index) / falloff_length) ** 2))[:, None]
            * residual
        )
    for correction_point, nearest_index in zip(
        correction_points, _compute_residuals(contour, correction_points)[1], strict=True
    ):
        contour[nearest_index] = correction_point
    return contour


def _compute_residuals(contour: Contour, correction_points: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the vector from `contour` to each correction point, and the vertex nearest to its origin."""
    closest_points, arc_positions = find_closest_points(contour, correction_points)
    return correction_points - closest_points, np.round(arc_positions).astype(np.int64) % len(contour)


def _compute_arc_distances(edge_lengths: FloatArray, origin: int | None = None) -> FloatArray:
    """Return the shorter arc length from vertex `origin` to all vertices, or between all pairs if None."""
    arc_lengths = np.cumsum(edge_lengths) - edge_lengths
    arc_distances = np.abs(arc_lengths - (arc_lengths[:, None] if origin is None else arc_lengths[origin]))
    return np.minimum(arc_distances, edge_lengths.sum() - arc_distances)
