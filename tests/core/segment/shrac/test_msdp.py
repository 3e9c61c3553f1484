from itertools import combinations, product

import numpy as np
import pytest

from wormtrail.core.segment.shrac.msdp import find_best_closed_paths, find_distinct_closed_paths


def compute_path_cost(costs, path):
    return costs[np.arange(len(path)), path, np.roll(path, -1)].sum()


@pytest.mark.parametrize(
    ("point_count", "candidate_count", "path_count"), [(2, 2, 9), (3, 4, 1), (5, 4, 5), (6, 3, 20)]
)
@pytest.mark.parametrize("pruned_fraction", [0, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_best_closed_paths_match_brute_force(point_count, candidate_count, path_count, pruned_fraction, seed):
    rng = np.random.default_rng(seed)
    costs = rng.normal(size=(point_count, candidate_count, candidate_count))
    costs[rng.random(costs.shape) < pruned_fraction] = np.inf
    all_costs = sorted(
        compute_path_cost(costs, path) for path in product(range(candidate_count), repeat=point_count)
    )

    paths, totals = find_best_closed_paths(costs, path_count)

    assert totals == pytest.approx([cost for cost in all_costs[:path_count] if cost < np.inf])
    assert [compute_path_cost(costs, path) for path in paths] == pytest.approx(totals)
    assert len(set(map(tuple, paths))) == len(paths)


def test_distinct_paths_follow_separate_valleys_whereas_the_best_paths_share_one():
    point_costs = np.ones(21)
    point_costs[[3, 10, 17]] = (0.1, 0, 0.2)
    is_allowed = np.abs(np.arange(21)[:, None] - np.arange(21)) <= 1
    costs = np.tile(np.where(is_allowed, point_costs, np.inf), (48, 1, 1))

    paths = find_distinct_closed_paths(costs, 5, 0.5)

    assert paths[:3].tolist() == [[10] * 48, [3] * 48, [17] * 48]
    assert all(np.mean(np.abs(first - second) > 1) >= 0.25 for first, second in combinations(paths, 2))
    assert (np.median(find_best_closed_paths(costs, 5)[0], axis=1) == 10).all()
