import numpy as np
import pytest

from wormtrail.core.geometry.contour import create_ellipse, get_next_vertices
from wormtrail.core.geometry.distance_maps import compute_signed_distance_map
from wormtrail.core.segment.shrac.energy import ImageTerm, compute_edge_field
from wormtrail.core.segment.shrac.msdp import (
    find_best_closed_paths,
    find_distinct_closed_paths,
    prune_clusters,
)
from wormtrail.core.segment.shrac.search_space import (
    build_search_grid,
    compute_transition_costs,
)
from wormtrail.core.segment.shrac.settings import SearchMode, ShracSettings

CONTOUR = create_ellipse((50, 40), (28, 14), 0.4, 48)
UNIFORM_DEVIATIONS = np.ones(48)


def test_cluster_pruning_keeps_local_minima_and_the_current_contour():
    costs = np.tile([3.0, 1, 2, 5, 4], (1, 5, 1))
    is_finite = np.isfinite(prune_clusters(costs)[0])
    assert is_finite[0].tolist() == [False, True, False, False, True]
    assert is_finite[2].tolist() == [False, True, True, False, True]


def test_closed_path_exists_when_the_local_minima_form_none():
    # Each candidate's best segment leads to the next candidate, so no path of three points can close.
    costs = np.abs(np.arange(5.0) - (np.arange(5)[:, None] + 1) % 5) * np.ones((3, 1, 1))
    assert find_best_closed_paths(prune_clusters(costs), 5)[0].tolist() == [[2, 2, 2]]


@pytest.mark.parametrize("search", SearchMode)
@pytest.mark.parametrize("seed", range(4))
def test_pruning_always_leaves_a_closed_path(search, seed):
    rng = np.random.default_rng(seed)
    field = compute_edge_field(rng.random((80, 100), np.float32) * (seed > 0), 1.0)
    settings = ShracSettings(search)
    grid = build_search_grid(
        CONTOUR + rng.normal(0, seed, CONTOUR.shape), 20.0, 8, UNIFORM_DEVIATIONS, settings
    )
    costs = compute_transition_costs(ImageTerm.from_edges(field, rng.normal(size=(48, 2))), grid, settings)
    assert len(find_distinct_closed_paths(costs, 5, 0.3))


def test_orientation_pruning_removes_segments_above_the_angle_limit():
    settings = ShracSettings(cluster_pruning=False)
    grid = build_search_grid(CONTOUR, 8.0, 4, UNIFORM_DEVIATIONS, settings)
    costs = compute_transition_costs(
        ImageTerm.from_edges(np.zeros((3, 80, 100), np.float32), np.ones((48, 2))), grid, settings
    )
    points, tangents = grid @ (1, 1j), (get_next_vertices(CONTOUR) - CONTOUR) @ (1, 1j)
    angles = np.angle(
        (np.roll(points, -1, axis=0)[:, None] - points[..., None]) / tangents[:, None, None], deg=True
    )
    assert np.array_equal(np.isinf(costs), np.abs(angles) > 50)


def test_level_sets_lie_at_equal_distances_and_never_cross():
    grid = build_search_grid(CONTOUR, 20.0, 4, UNIFORM_DEVIATIONS, ShracSettings(SearchMode.LEVEL_SETS))
    x, y = np.moveaxis((grid + 30).round().astype(int), -1, 0)
    levels = compute_signed_distance_map(CONTOUR + 30, 150, 170)[y, x]
    assert levels[:, 4:] == pytest.approx(np.tile([0, 5, 10, 15, 20], (48, 1)), abs=0.8)
    assert (np.diff(levels, axis=1) > 1).all()


def test_search_lines_follow_the_mode_and_scale_with_the_deviation():
    def compute_spans(normal_deviations=UNIFORM_DEVIATIONS, **options):
        grid = build_search_grid(CONTOUR, 5.0, 2, normal_deviations, ShracSettings(**options))
        return grid[:, -1] - grid[:, 0]

    rays = CONTOUR - CONTOUR.mean(axis=0)
    assert compute_spans(search=SearchMode.FIXED) == pytest.approx(np.tile((0, 10), (48, 1)))
    assert compute_spans(search=SearchMode.RADIAL) == pytest.approx(10 * rays / np.hypot(*rays.T)[:, None])
    assert np.hypot(*compute_spans(np.repeat([1.0, 2.0], 24)).T) == pytest.approx(
        np.repeat([20 / 3, 40 / 3], 24)
    )
