"""Playing a table policy on a compiled simulator."""

from typing import NamedTuple

import numpy as np

from dp.arrays import Floats, Ints
from dp.jit import in_threads, inlined, kernel
from refcvar.simulators.compiled import Dynamics, choose, cumulate, draw, episode_key, uniform

_LANE_EPISODES, _MAX_LANES = 4096, 16


class Totals(NamedTuple):
    """For each episode: G and J as costs, and its length."""

    cost: Floats
    constraint: Floats
    length: Ints


def lanes(episodes: int) -> list[tuple[int, int]]:
    """Ranges of episodes for threads. They depend on the count alone, so that sums are the same on any machine."""
    count = min(_MAX_LANES, 2 ** (max(1, episodes // _LANE_EPISODES).bit_length() - 1))
    return [(episodes * lane // count, episodes * (lane + 1) // count) for lane in range(count)]


@inlined
def play(
    dynamics: Dynamics, cumulative: Floats, key: np.uint64, most: int, visited: Ints
) -> tuple[float, float, int, bool]:
    """One episode of `most` steps at most: (G, J, steps, whether it finished).

    `visited[k]` becomes `row * actions + action` of step k.
    """
    spans, outcomes, actions, discount, limit, row_stride = dynamics
    outcome = outcomes[draw(spans, outcomes, -1, uniform(key, 0))]
    cost, constraint, weight, step = 0.0, 0.0, 1.0, 0
    while not outcome.ends and step < min(limit, most):
        row = np.uint64(step * row_stride + outcome.state)
        action = choose(cumulative, row, uniform(key, 2 * step + 1))
        visited[np.uint64(step)] = np.int64(row) * actions + action
        pair = np.uint64(outcome.state * actions + action)
        outcome = outcomes[draw(spans, outcomes, pair, uniform(key, 2 * step + 2))]
        cost += weight * outcome.cost
        constraint += weight * outcome.constraint
        weight *= discount
        step += 1
    return cost, constraint, step, outcome.ends or step == limit


def roll_out(dynamics: Dynamics, probabilities: Floats, episodes: int, seed: int) -> Totals:
    """The totals of `episodes` episodes under `probabilities[row, action]`, on threads."""
    totals = Totals(np.empty(episodes), np.empty(episodes), np.empty(episodes, np.int64))
    cumulative = cumulate(probabilities)
    in_threads(_fill, [(dynamics, cumulative, seed, *lane, totals) for lane in lanes(episodes)])
    return totals


@kernel
def _fill(dynamics: Dynamics, cumulative: Floats, seed: int, first: int, last: int, totals: Totals) -> None:
    visited = np.empty(dynamics.limit, np.int64)
    costs, constraints, lengths = totals
    for episode in range(first, last):
        result = play(dynamics, cumulative, episode_key(seed, episode), dynamics.limit, visited)
        costs[episode], constraints[episode], lengths[episode] = result[:3]
