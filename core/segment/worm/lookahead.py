"""The worm's look-ahead: dynamic programming for the body of minimum energy (eq. 8 to 10)."""

from functools import cache

import numpy as np

from wormtrail.core.geometry.arrays import Float32Array, IntArray
from wormtrail.core.jit.compiler import compile_kernel

HEADINGS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])
"""The (dx, dy) moves to the eight neighbors, clockwise on the screen."""
MOVE_LENGTHS = np.hypot(*HEADINGS.T).astype(np.float32)

COST_CHANNEL, STIFFNESS_CHANNEL, FLOW_X_CHANNEL, FLOW_Y_CHANNEL = range(4)
"""The channels of a (rows, columns, 4) cost map.

A move costs the pixel's COST times the move's length, its STIFFNESS if the worm turns, and the component of
the move against the FLOW. Every turn has a squared second difference of 1 in eq. 9.
"""

_MOVES = HEADINGS.astype(np.float32)
_X, _Y, _HEADING, _STRAIGHT, _LEFT, _RIGHT = range(6)


@cache
def build_state_lattices(body_length: int) -> tuple[IntArray, IntArray]:
    """Return the (headings, states, 6) table of reachable states in stage order, and (headings, 2) extents.

    A state holds its offset from the worm, its heading, and its predecessors for a straight move and for each
    45-degree turn. Every move increases the distance from the start. State 0 is the start, and state 1 is the
    sentinel for no predecessor. An extent is the index range of the last stage.
    """
    lattices = [_enumerate_states(heading, body_length) for heading in range(len(HEADINGS))]
    table = np.zeros((len(HEADINGS), max(len(states) for states, _ in lattices), 6), np.int64)
    for heading, (states, _) in enumerate(lattices):
        table[heading, : len(states)] = states
    return table, np.array([(last_stage_start, len(states)) for states, last_stage_start in lattices])


def _enumerate_states(first_heading: int, body_length: int) -> tuple[list[list[int]], int]:
    states = [[0, 0, first_heading, 1, 1, 1]] * 2
    moves, previous_stage = HEADINGS.tolist(), [0]
    for _ in range(body_length):
        stage_indices: dict[tuple[int, int, int], int] = {}
        for index in previous_stage:
            x, y, heading = states[index][:3]
            for predecessor_column, turn in ((_STRAIGHT, 0), (_LEFT, -1), (_RIGHT, 1)):
                dx, dy = moves[(heading + turn) % 8]
                if (x + dx) ** 2 + (y + dy) ** 2 > x * x + y * y:
                    key = (x + dx, y + dy, (heading + turn) % 8)
                    if key not in stage_indices:
                        stage_indices[key] = len(states)
                        states.append([*key, 1, 1, 1])
                    states[stage_indices[key]][predecessor_column] = index
        previous_stage = list(stage_indices.values())
    return states, previous_stage[0]


@compile_kernel
def find_optimal_body(
    cost_map: Float32Array, x: int, y: int, states: IntArray, extent: IntArray, body: IntArray
) -> float:
    """Write the (x, y, heading) rows of the optimal body into `body`, and return its energy (eq. 8).

    (`x`, `y`) must be at least `len(body)` pixels from the border of `cost_map`.
    """
    energy = np.empty(extent[1], np.float32)
    energy[0], energy[1] = 0, np.inf
    cells, stride = cost_map.reshape(-1, 4), cost_map.shape[1]
    for index in range(2, extent[1]):
        i = np.uint64(index)
        cell = np.uint64((y + states[i, _Y]) * stride + x + states[i, _X])
        heading = np.uint64(states[i, _HEADING])
        turn_energy = min(energy[np.uint64(states[i, _LEFT])], energy[np.uint64(states[i, _RIGHT])])
        previous_energy = min(
            energy[np.uint64(states[i, _STRAIGHT])], turn_energy + cells[cell, STIFFNESS_CHANNEL]
        )
        flow_component = (
            _MOVES[heading, 0] * cells[cell, FLOW_X_CHANNEL]
            + _MOVES[heading, 1] * cells[cell, FLOW_Y_CHANNEL]
        )
        move_cost = MOVE_LENGTHS[heading] * cells[cell, COST_CHANNEL]
        energy[i] = previous_energy + move_cost - min(flow_component, np.float32(0))
    state, min_energy = extent[0], np.float32(np.inf)
    for index in range(extent[0], extent[1]):
        if energy[np.uint64(index)] < min_energy:
            state, min_energy = index, energy[np.uint64(index)]
    for stage in range(len(body) - 1, -1, -1):
        body_x, body_y = x + states[state, _X], y + states[state, _Y]
        body[stage, 0], body[stage, 1], body[stage, 2] = body_x, body_y, states[state, _HEADING]
        straight, left, right = states[state, _STRAIGHT], states[state, _LEFT], states[state, _RIGHT]
        turn = left if energy[left] <= energy[right] else right
        state = (
            straight
            if energy[straight] <= energy[turn] + cost_map[body_y, body_x, STIFFNESS_CHANNEL]
            else turn
        )
    return float(min_energy)
