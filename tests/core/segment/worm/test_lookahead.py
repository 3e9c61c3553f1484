from itertools import pairwise, product

import numpy as np
import pytest

from wormtrail.core.segment.worm.lookahead import (
    COST_CHANNEL,
    FLOW_X_CHANNEL,
    HEADINGS,
    STIFFNESS_CHANNEL,
    build_state_lattices,
    find_optimal_body,
)
from wormtrail.core.segment.worm.settings import WormSettings
from wormtrail.core.segment.worm.tracing import build_cost_map

START = np.array([9, 7])


def compute_body_energy(cost_map, first_heading, headings):
    """Return eq. 8 and 9 for one body, or infinity if a move does not lead away from the start."""
    moves = HEADINGS[[first_heading, *headings]]
    offsets = np.cumsum([(0, 0), *moves[1:]], axis=0)
    if any(current @ current <= previous @ previous for previous, current in pairwise(offsets)):
        return np.inf
    x, y = (START + offsets[1:]).T
    bending = (np.diff(moves, axis=0) ** 2).sum(axis=1)
    flow_costs = -(moves[1:] * cost_map[y, x, FLOW_X_CHANNEL:]).sum(axis=1).clip(max=0)
    move_costs = cost_map[y, x, COST_CHANNEL] * np.hypot(*moves[1:].T)
    return (move_costs + cost_map[y, x, STIFFNESS_CHANNEL] * bending + flow_costs).sum()


@pytest.mark.parametrize(
    ("length", "heading"), [(3, 0), (4, 5), *((5, heading) for heading in range(8)), (7, 3)]
)
def test_optimal_body_matches_brute_force(length, heading):
    cost_map = np.random.default_rng([length, heading]).random((16, 19, 4), np.float32) * 3
    cost_map[..., FLOW_X_CHANNEL:] -= 1.5
    bodies = ((heading + np.cumsum(turns)) % 8 for turns in product((-1, 0, 1), repeat=length))
    min_energy = min(compute_body_energy(cost_map, heading, body) for body in bodies)

    states, extents = build_state_lattices(length)
    body = np.empty((length, 3), np.int64)
    energy = find_optimal_body(cost_map, *START.tolist(), states[heading], extents[heading], body)

    assert energy == pytest.approx(min_energy, rel=1e-5)
    assert compute_body_energy(cost_map, heading, body[:, 2]) == pytest.approx(min_energy, rel=1e-5)
    assert np.array_equal(body[:, :2], START + np.cumsum(HEADINGS[body[:, 2]], axis=0))


def test_stiffness_is_low_on_edges_and_high_in_gaps():
    cost_map = build_cost_map(np.array([[0, 0.5, 1, 7]], np.float32), WormSettings())
    assert cost_map[0, :, STIFFNESS_CHANNEL] == pytest.approx([0.1, 0.1, 1, 1])
