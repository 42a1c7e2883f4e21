"""Playing a table policy on a compiled simulator."""

from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import lean_kernel
from refcvar.simulators.compiled import Dynamics, choose, draw, episode_key, uniform

_LANE_EPISODES, _MAX_LANES = 4096, 16
_BLOCK_EPISODES, _BLOCK_STEPS = 256, 1_000_000


class Block(NamedTuple):
    """Room for episodes that are played side by side, so that one's wait for memory hides behind another's work.

    Decision `n` belongs to episode `owner[n]`, and `visited[n]` is its `row * actions + action`.
    """

    cost: Floats
    constraint: Floats
    length: Ints
    owner: np.ndarray
    visited: np.ndarray
    key: np.ndarray
    state: np.ndarray

    @classmethod
    def of(cls, dynamics: Dynamics, episodes: int = _BLOCK_EPISODES) -> "Block":
        size = max(1, min(episodes, _BLOCK_STEPS // dynamics.limit))
        log = np.empty((2, size * (dynamics.limit + 1) + 1), np.uint32)
        totals = np.empty(size), np.empty(size), np.empty(size, np.int64)
        return cls(*totals, log[0], log[1], np.empty(size, np.uint64), np.empty(size, np.uint32))


def lanes(episodes: int) -> list[tuple[int, int]]:
    """Ranges of episodes for threads. They depend on the count alone, so that sums are the same on any machine."""
    count = min(_MAX_LANES, 2 ** (max(1, episodes // _LANE_EPISODES).bit_length() - 1))
    return [(episodes * lane // count, episodes * (lane + 1) // count) for lane in range(count)]


@lean_kernel
def play(
    dynamics: Dynamics, cumulative: Floats, seed: int, first: int, count: int, most: int, block: Block
) -> tuple[np.int64, bool]:
    """Fill the block with episodes `first:first + count`. Returns the steps taken, `most` at most, and if all ended."""
    spans, outcomes, actions, discount, limit, row_stride, forfeit = dynamics
    cost, constraint, length, owner, visited, key, state = block
    # `owner` is also the queue: an episode that goes on is appended to it, without a branch.
    done, queued, weight = np.uint64(0), np.uint64(0), 1.0
    for slot in range(count):
        key[slot] = episode_key(seed, first + slot)
        outcome = outcomes[draw(spans, outcomes, -1, uniform(key[slot], 0))]
        cost[slot], constraint[slot], length[slot], state[slot], owner[queued] = 0.0, 0.0, 0, outcome.state, slot
        queued += np.uint64(not outcome.ends)
    for step in range(limit):
        if queued == done or queued > most:
            return np.int64(done), bool(queued == done)
        first_decision, done = done, queued
        for decision in range(first_decision, done):
            episode = owner[decision]
            row = np.uint64(step * row_stride + state[episode])
            action = choose(cumulative, row, uniform(key[episode], 2 * step + 1))
            visited[decision] = np.int64(row) * actions + action
            pair = np.uint64(state[episode] * actions + action)
            outcome = outcomes[draw(spans, outcomes, pair, uniform(key[episode], 2 * step + 2))]
            cost[episode] += weight * outcome.cost
            constraint[episode] += weight * outcome.constraint
            length[episode], state[episode], owner[queued] = step + 1, outcome.state, episode
            queued += np.uint64(not outcome.ends)
        weight *= discount
    for decision in range(done, queued):
        cost[owner[decision]] += forfeit[0]
        constraint[owner[decision]] += forfeit[1]
    return np.int64(done), True
