from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from shape_priors import build_bean_prior, build_lungs_prior

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.correspondence import normalize_shapes
from wormtrail.core.geometry.distance_maps import compute_signed_distance_map
from wormtrail.core.geometry.overlap import compute_mean_boundary_distance
from wormtrail.core.geometry.procrustes import rotate_shapes
from wormtrail.core.priors.implicit import ImplicitShapeModel
from wormtrail.core.priors.kernel_density import (
    align_to_reference,
    compute_shape_energy,
    select_control_points,
)


def create_normalized_ellipse(stretch):
    return normalize_shapes(create_ellipse((0, 0), (1.4 + stretch, 1)))


def project_shape(model, shape):
    """Return the least-squares mode weights of the distance map of a normalized `shape`."""
    cell_size = model.cell_size
    distance_map = cell_size * compute_signed_distance_map(
        (shape - model.origin) / cell_size, *model.mean.shape
    )
    flat_modes = model.modes.reshape(len(model.modes), -1)
    return flat_modes @ (distance_map - model.mean).ravel() / np.vecdot(flat_modes, flat_modes)


def evaluate_energy(model, points):
    return compute_shape_energy(model, points, np.empty_like(points))


def test_single_deformation_gives_one_mode_of_unit_variance():
    stretches = np.linspace(-0.25, 0.25, 21)
    shapes = np.array([create_normalized_ellipse(stretch) for stretch in stretches])
    model = ImplicitShapeModel.from_shapes(shapes)
    assert model.explained_variance_ratios[0] > 0.97
    assert np.var([project_shape(model, shape)[0] for shape in shapes], ddof=1) == pytest.approx(1, abs=0.02)
    assert (
        compute_mean_boundary_distance(model.reconstruct_contours(), [create_normalized_ellipse(0)]) < 0.005
    )
    assert (
        compute_mean_boundary_distance(
            model.reconstruct_contours(project_shape(model, shapes[0])[:1]), [shapes[0]]
        )
        < 0.01
    )


@pytest.mark.parametrize("example_count", [1, 9])
def test_landmark_modes_follow_the_zero_level_set(example_count):
    shapes = np.array(
        [create_normalized_ellipse(stretch) for stretch in np.linspace(-0.25, 0.25, example_count)]
    )
    model = ImplicitShapeModel.from_shapes(shapes)
    mode_weights = [1.0, -1.0]
    landmarks = model.mean_landmarks + np.tensordot(mode_weights, model.landmark_modes[:2], 1)
    level_set = model.reconstruct_contours(mode_weights)
    mean_distance = compute_mean_boundary_distance(level_set, [model.mean_landmarks])
    assert compute_mean_boundary_distance(level_set, [landmarks]) < 0.3 * mean_distance


def test_subsampling_a_large_training_set_preserves_the_model():
    shapes = np.array([create_normalized_ellipse(stretch) for stretch in np.linspace(-0.25, 0.25, 3000)])
    large_model, small_model = (
        ImplicitShapeModel.from_shapes(shapes),
        ImplicitShapeModel.from_shapes(shapes[::30]),
    )
    assert (
        compute_mean_boundary_distance(large_model.reconstruct_contours(), small_model.reconstruct_contours())
        < 0.003
    )
    assert np.linalg.norm(large_model.modes[0]) == pytest.approx(
        np.linalg.norm(small_model.modes[0]), rel=0.03
    )


def test_rotation_is_modeled_as_pose():
    angles = np.linspace(-0.4, 0.4, 9)
    model = ImplicitShapeModel.from_shapes(
        np.array([rotate_shapes(create_normalized_ellipse(0), angle) for angle in angles])
    )
    assert model.rotation_std == pytest.approx(angles.std(), rel=0.05)
    assert (
        compute_mean_boundary_distance(model.reconstruct_contours([2]), model.reconstruct_contours()) < 0.015
    )


def test_single_example_model_has_nonzero_variance():
    model = build_bean_prior(1).implicit_models[0]
    assert (
        0.02
        < compute_mean_boundary_distance(model.reconstruct_contours([2]), model.reconstruct_contours())
        < 0.2
    )


def test_kernel_energy_matches_equation_5():
    prior = build_lungs_prior()
    model = prior.kernel_model
    points = select_control_points(prior.mean_shapes[0]) + np.random.default_rng(0).normal(0, 0.03, (48, 2))
    shapes = np.vstack((model.examples, align_to_reference(points, model.reference).ravel()))
    kernel_matrix = np.exp(-cdist(shapes, shapes, "sqeuclidean") / 48 / (2 * model.bandwidth**2))
    means = kernel_matrix[:, :-1].mean(axis=1)
    centered = kernel_matrix - means - means[:, None] + kernel_matrix[:-1, :-1].mean()
    eigenvalues, eigenvectors = (
        array[..., ::-1][..., : len(model.component_weights)] for array in np.linalg.eigh(centered[:-1, :-1])
    )
    variances = eigenvalues / len(model.examples)
    residual = variances[-1] / 2
    projections = centered[-1, :-1] @ eigenvectors / np.sqrt(eigenvalues)
    expected = projections**2 @ (1 / variances - 1 / residual) + centered[-1, -1] / residual
    assert evaluate_energy(model, points) == pytest.approx(expected)
    assert evaluate_energy(model, rotate_shapes(points, 1.1) * 70 + (300, -20)) == pytest.approx(expected)


def test_figure_2_ksde_has_a_ridge_where_pca_has_its_minimum():
    prior = build_lungs_prior()
    space = prior.shape_space
    left, right = (space.positions[prior.shapes.cluster_labels == cluster].mean(axis=0) for cluster in (0, 1))
    kernel, linear = space.compute_energies(np.linspace(left, right, 21))
    assert linear.argmin() == 10
    assert abs(kernel.argmax() - 10) <= 2
    assert kernel[10] > 5 * max(kernel[0], kernel[-1])


def test_shape_space_bounds_contain_the_examples_and_projection_ignores_vertex_order():
    prior = build_lungs_prior()
    space, (low, high) = prior.shape_space, prior.shape_space.bounds
    reindexed = np.roll(prior.shapes.points[3][::-1], 17, axis=0) * 90 + (200, 300)
    assert space.project_contour(reindexed) == pytest.approx(space.positions[3], abs=0.03)
    assert ((low < space.positions) & (space.positions < high)).all()
    assert space.compute_energy_maps(5)[0][0, -1] == pytest.approx(
        space.compute_energies(np.array([[high[0], low[1]]]))[0][0]
    )


def test_inconsistent_components_are_rejected():
    prior = build_bean_prior()
    with pytest.raises(ValueError, match="do not match"):
        replace(prior.templates, weights=prior.templates.weights[:, :5])
    with pytest.raises(ValueError, match="disagree"):
        replace(prior, templates=build_lungs_prior().templates)
