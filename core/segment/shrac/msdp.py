"""Multi-solution dynamic programming (MSDP): the k lowest-cost closed paths in a trellis (section 3.2)."""

import numpy as np

from wormtrail.core.geometry.arrays import FloatArray, IntArray
from wormtrail.core.jit.compiler import compile_kernel

# Two paths coincide at a point if their candidate indices differ by at most this number.
_COINCIDENCE_RADIUS = 1
# The minimum fraction of points at which two distinct paths do not coincide.
_MIN_DISTINCT_FRACTION = 0.25
# The number of searches that may yield a duplicate before fewer paths are returned.
_EXTRA_SEARCH_COUNT = 2


@compile_kernel
def find_distinct_closed_paths(costs: FloatArray, max_path_count: int, penalty: float) -> IntArray:
    """Return up to `max_path_count` mutually distinct closed paths (paths, points), the cheapest first.

    This is the diverse M-best method: after each search, `penalty` is added to the cost of every candidate
    that coincides with its path. Each search applies `prune_clusters`. See `find_best_closed_paths` for
    `costs`.
    """
    # Numba gives a literal 1 its own type, and would compile `find_best_closed_paths` a second time.
    one: int = np.int64(1)  # type: ignore[assignment]
    costs = costs.copy()
    point_count, candidate_count, _ = costs.shape
    paths, path_count = np.empty((max_path_count, point_count), np.int64), 0
    for _ in range(max_path_count + _EXTRA_SEARCH_COUNT):
        best_paths = find_best_closed_paths(prune_clusters(costs), one)[0]
        if not len(best_paths):
            break
        path, is_distinct = best_paths[0], True
        for other in range(path_count):
            distinct_count = 0
            for i in range(point_count):
                distinct_count += abs(path[i] - paths[other, i]) > _COINCIDENCE_RADIUS
            is_distinct &= distinct_count >= _MIN_DISTINCT_FRACTION * point_count
        for i in range(point_count):
            paths[path_count, i] = path[i]
            first, last = path[i] - _COINCIDENCE_RADIUS, path[i] + _COINCIDENCE_RADIUS
            for j in range(max(first, 0), min(last + 1, candidate_count)):
                for k in range(candidate_count):
                    costs[i, j, k] += penalty
        path_count += is_distinct
        if path_count == max_path_count:
            break
    return paths[:path_count]


@compile_kernel
def prune_clusters(costs: FloatArray) -> FloatArray:
    """Prune clustered solutions: keep only the local minima of `costs` along the last axis (Fig. 8).

    This can eliminate every closed path, so the segments of the current contour are always kept.
    """
    point_count, candidate_count, _ = costs.shape
    pruned, middle = np.empty(costs.shape), candidate_count // 2
    for i in range(point_count):
        for j in range(candidate_count):
            previous = np.inf
            for k in range(candidate_count):
                cost, following = costs[i, j, k], costs[i, j, k + 1] if k + 1 < candidate_count else np.inf
                pruned[i, j, k] = cost if (cost < previous) & (cost <= following) else np.inf
                previous = cost
        pruned[i, middle, middle] = costs[i, middle, middle]
    return pruned


@compile_kernel
def find_best_closed_paths(costs: FloatArray, max_path_count: int) -> tuple[IntArray, FloatArray]:
    """Return up to `max_path_count` closed paths (paths, points) and their costs, in exact cost order.

    `costs[i, j, k]` is the cost from candidate j of point i to candidate k of the next point, and is infinite
    for a forbidden transition.
    """
    point_count, candidate_count, _ = costs.shape
    cost_to_go = _compute_cost_to_go(costs)
    paths, totals = np.zeros((max_path_count, point_count), np.int64), np.full(max_path_count, np.inf)
    partial_costs = np.empty((point_count + 1, candidate_count, max_path_count))
    backpointers = np.empty((point_count + 1, candidate_count, max_path_count), np.int64)
    start_bounds = cost_to_go[0].copy()
    for _ in range(candidate_count):
        # A closed path ends at its start, so each start needs a separate pass, in order of lower bound.
        start_candidate = start_bounds.argmin()
        if start_bounds[start_candidate] >= totals[-1]:
            break
        start_bounds[start_candidate] = np.inf
        _run_forward_pass(costs, cost_to_go, totals[-1], start_candidate, partial_costs, backpointers)
        for rank in range(max_path_count):
            total, insert_index = partial_costs[point_count, start_candidate, rank], max_path_count - 1
            if total >= totals[insert_index]:
                break
            while insert_index and totals[insert_index - 1] > total:
                totals[insert_index] = totals[insert_index - 1]
                for i in range(point_count):
                    paths[insert_index, i] = paths[insert_index - 1, i]
                insert_index -= 1
            totals[insert_index], link = total, start_candidate * max_path_count + rank
            for i in range(point_count, 0, -1):
                link = backpointers[i, link // max_path_count, link % max_path_count]
                paths[insert_index, i - 1] = link // max_path_count
    path_count = 0
    while path_count < max_path_count and totals[path_count] < np.inf:
        path_count += 1
    return paths[:path_count], totals[:path_count]


@compile_kernel
def _compute_cost_to_go(costs: FloatArray) -> FloatArray:
    """Return the minimum cost from each candidate to any end: a lower bound that prunes most paths."""
    point_count, candidate_count, _ = costs.shape
    cost_to_go = np.zeros((point_count + 1, candidate_count))
    for i in range(point_count - 1, -1, -1):
        for j in range(candidate_count):
            min_cost = np.inf
            for k in range(candidate_count):
                min_cost = min(min_cost, costs[i, j, k] + cost_to_go[i + 1, k])
            cost_to_go[i, j] = min_cost
    return cost_to_go


@compile_kernel
def _run_forward_pass(
    costs: FloatArray,
    cost_to_go: FloatArray,
    cost_limit: float,
    start_candidate: int,
    partial_costs: FloatArray,
    backpointers: IntArray,
) -> None:
    """Run the list Viterbi recursion from `start_candidate`, pruning paths with a bound >= `cost_limit`."""
    point_count, candidate_count, _ = costs.shape
    max_path_count = partial_costs.shape[2]
    partial_costs[:] = np.inf
    partial_costs[0, start_candidate, 0] = 0
    for i in range(point_count):
        for j in range(candidate_count):
            if partial_costs[i, j, 0] + cost_to_go[i, j] >= cost_limit:
                continue
            for k in range(candidate_count):
                for rank in range(max_path_count):
                    total, insert_index = partial_costs[i, j, rank] + costs[i, j, k], max_path_count - 1
                    if total >= partial_costs[i + 1, k, insert_index]:
                        break
                    while insert_index and partial_costs[i + 1, k, insert_index - 1] > total:
                        partial_costs[i + 1, k, insert_index] = partial_costs[i + 1, k, insert_index - 1]
                        backpointers[i + 1, k, insert_index] = backpointers[i + 1, k, insert_index - 1]
                        insert_index -= 1
                    partial_costs[i + 1, k, insert_index], backpointers[i + 1, k, insert_index] = (
                        total,
                        j * max_path_count + rank,
                    )
