import numpy as np
import PIL.Image
import pytest
from scipy.optimize import approx_fprime
from shape_priors import (
    build_bean_prior,
    build_lungs_prior,
    compute_example_center,
    get_chest_film,
    make_bean_example,
)

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.contour import compute_centroid, compute_normals, create_ellipse
from wormtrail.core.geometry.overlap import compute_contour_jaccard, compute_mean_boundary_distance
from wormtrail.core.geometry.procrustes import match_nearest_mean, rotate_shapes
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image
from wormtrail.core.model.outline import Method
from wormtrail.core.phantoms.paper_figures import generate_clavicles, generate_pedestrian
from wormtrail.core.phantoms.structure_names import LEFT_LUNG, RIGHT_LUNG
from wormtrail.core.priors.kernel_density import select_control_points
from wormtrail.core.segment.methods import segment_image, start_segmentation
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.shrac.energy import ImageTerm, compute_edge_field
from wormtrail.core.segment.shrac.refinement import compute_joint_energy, refine_contour
from wormtrail.core.segment.shrac.settings import Polarity, SearchMode, ShracSettings, StartShape
from wormtrail.core.training.build import build_prior

EXAMPLE = make_bean_example(40)


def create_settings(**options):
    return Settings(Method.SHRAC, shrac=ShracSettings(**options))


def create_perturbed_points():
    shape = rotate_shapes(
        select_control_points(build_bean_prior().mean_shapes[0]), 0.2
    ) * 31 + compute_example_center(EXAMPLE)
    return shape + np.random.default_rng(0).normal(0, 0.7, shape.shape)


@pytest.mark.parametrize(
    ("scale", "signed", "absolute"), [(1.0, 0, 0), (0.0, -1, 0), (0.0, 0, 1), (0.01, 0.5, 2)]
)
def test_gradient_matches_finite_differences(scale, signed, absolute):
    arguments = (
        build_bean_prior().kernel_model,
        scale,
        ImageTerm.from_edges(
            compute_edge_field(EXAMPLE.image.pixels, 2.0), np.tile((signed, absolute), (48, 1)) * 1.0
        ),
    )
    assert_gradient_matches_finite_differences(arguments)


def test_profile_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    centers = create_perturbed_points() + rng.normal(0, 4, (48, 2))
    term = ImageTerm.from_profiles(centers, 0.8 * compute_normals(centers), rng.random((48, 17)))
    assert_gradient_matches_finite_differences((build_bean_prior().kernel_model, 0.0, term))


def assert_gradient_matches_finite_differences(arguments):
    position, gradient = create_perturbed_points().ravel(), np.empty(96)
    compute_joint_energy(*arguments, position, gradient)
    expected = approx_fprime(
        position, lambda point: compute_joint_energy(*arguments, point, np.empty(96)), 1e-6
    )
    assert np.abs(gradient - expected).max() < 1e-4 * np.abs(expected).max()


def test_refinement_decreases_the_energy_and_converges_to_the_edge():
    field, weights = compute_edge_field(EXAMPLE.image.pixels, 2.0), np.tile((-2.0, 0), (48, 1))
    iterates, energies = refine_contour(
        build_bean_prior().kernel_model, ImageTerm.from_edges(field, weights), create_perturbed_points(), 60
    )
    assert (np.diff(energies) < 0).all()
    assert compute_mean_boundary_distance([iterates[0]], EXAMPLE.contours) > 2
    assert compute_mean_boundary_distance([iterates[-1]], EXAMPLE.contours) < 0.6


@pytest.mark.parametrize(
    "options",
    [
        *({"search": search} for search in SearchMode),
        {"polarity": Polarity.ABSOLUTE},
        {"polarity": Polarity.BRIGHT_INSIDE},
        {"orientation_pruning": False, "cluster_pruning": False, "candidates": 1},
    ],
)
def test_each_option_finds_the_shape_from_an_ellipse(options):
    start = create_ellipse(np.add(compute_example_center(EXAMPLE), (3, -4)), (36, 28))
    result = segment_image(
        EXAMPLE.image, build_bean_prior(), initial_contour=start, settings=create_settings(**options)
    )
    assert compute_contour_jaccard([result.contour], EXAMPLE.contours) > 0.96


def test_polarity_is_learned_and_the_opposite_polarity_misses_the_edge():
    assert (build_bean_prior().edge_signs[0].signed < 0).all()
    result = segment_image(
        EXAMPLE.image,
        build_bean_prior(),
        compute_example_center(EXAMPLE),
        settings=create_settings(polarity=Polarity.DARK_INSIDE),
    )
    assert compute_mean_boundary_distance([result.contour], EXAMPLE.contours) > 1.5


def compute_cluster_and_jaccard(prior, example, radii):
    start = create_ellipse(compute_centroid(example.boundary), radii)
    contour = segment_image(example.image, prior, initial_contour=start, settings=create_settings()).contour
    return match_nearest_mean(contour, prior.mean_shapes)[1], compute_contour_jaccard(
        [contour], example.contours
    )


def test_figure_1_same_ellipse_converges_to_either_lung():
    prior = build_lungs_prior()
    results = [
        compute_cluster_and_jaccard(prior, get_chest_film(20).to_example(side), (80, 190))
        for side in (LEFT_LUNG, RIGHT_LUNG)
    ]
    assert [cluster for cluster, _ in results] == [
        prior.shapes.cluster_labels[0],
        prior.shapes.cluster_labels[-1],
    ]
    assert min(jaccard for _, jaccard in results) > 0.9


def test_figure_1_on_real_films(real_data):
    def iter_lung_examples(split, side, example_count):
        directory = real_data / "montgomery" / split
        for path in sorted((directory / "images").iterdir())[:example_count]:
            pixels, mask = (
                np.asarray(PIL.Image.open(file_path).convert("F"))
                for file_path in (path, directory / "masks" / side / path.name)
            )
            yield Example.from_mask(Image(pixels), mask > 127)

    sides = ("left_lung", "right_lung")
    prior = build_prior(
        [lung for side in sides for lung in iter_lung_examples("train", side, 69)], include_appearance=False
    )
    for side, cluster in zip(sides, prior.shapes.cluster_labels[[0, -1]], strict=True):
        clusters, jaccards = zip(
            *(
                compute_cluster_and_jaccard(prior, lung, (65, 160))
                for lung in iter_lung_examples("test", side, 35)
            ),
            strict=True,
        )
        assert clusters.count(cluster) >= 0.9 * len(clusters)
        assert np.median(jaccards) > 0.88
    assert prior.shapes.cluster_labels[0] != prior.shapes.cluster_labels[-1]


def test_msdp_escapes_the_local_minima_of_iqn_at_the_ribs():
    prior = build_prior([generate_clavicles(seed) for seed in range(10)], include_appearance=False)
    examples = [generate_clavicles(seed) for seed in range(50, 65)]

    def compute_median_error(iqn):
        # Fix `image_weight`: the value learned from ten examples varies, and changes the error by a few
        # pixels.
        settings = create_settings(search=SearchMode.FIXED, varied_steps=False, iqn=iqn, image_weight=1.5)
        results = [
            segment_image(
                example.image, prior, initial_contour=np.add(example.boundary, (0, 22)), settings=settings
            )
            for example in examples
        ]
        return np.median(
            [
                compute_mean_boundary_distance([result.contour], example.contours)
                for result, example in zip(results, examples, strict=True)
            ]
        )

    assert compute_median_error(False) < 2 < 6 < compute_median_error(True)


def test_pedestrian_is_segmented_from_the_bounding_polygon():
    prior = build_prior([generate_pedestrian(seed) for seed in range(12)], include_appearance=False)
    example = generate_pedestrian(50)
    settings = create_settings(start_shape=StartShape.BOUNDING_POLYGON)
    polygon = next(start_segmentation(example.image, prior, settings=settings)).shape_estimate
    assert compute_contour_jaccard(polygon, example.contours) < 0.65
    assert (
        compute_contour_jaccard(
            [segment_image(example.image, prior, settings=settings).contour], example.contours
        )
        > 0.9
    )


def test_steps_contain_the_grid_candidates_and_best_index():
    steps = list(
        start_segmentation(
            EXAMPLE.image, build_bean_prior(), compute_example_center(EXAMPLE), settings=create_settings()
        )
    )
    assert steps[1].search_grid.shape[0] == 48
    for step in (step for step in steps if step.candidates):
        assert len(step.candidates) == len(step.energies) == len(step.shape_positions)
    selection_steps = [step for step in steps if step.best_index is not None]
    assert [step.best_index for step in selection_steps] == [
        np.argmin(step.energies) for step in selection_steps
    ]
    assert len(selection_steps) == 2
    assert compute_contour_jaccard([steps[-1].candidates[steps[-1].best_index]], EXAMPLE.contours) > 0.96


def test_iqn_has_no_search_space():
    steps = list(
        start_segmentation(
            EXAMPLE.image,
            build_bean_prior(),
            compute_example_center(EXAMPLE),
            settings=create_settings(iqn=True),
        )
    )
    assert all(step.search_grid is None and len(step.candidates) <= 1 for step in steps)


def test_alternatives_differ_from_the_best_contour():
    example = get_chest_film(20).to_example(LEFT_LUNG)
    result = segment_image(
        example.image,
        build_lungs_prior(),
        initial_contour=create_ellipse(compute_example_center(example), (80, 190)),
        settings=create_settings(),
    )
    assert result.alternatives
    assert all(np.abs(alternative - result.contour).max() > 3 for alternative in result.alternatives)


def test_shrac_requires_a_prior():
    with pytest.raises(WormtrailError, match="needs a prior"):
        segment_image(EXAMPLE.image, None, compute_example_center(EXAMPLE), settings=create_settings())
