"""Compiled rollouts beside a vectorised NumPy sampler."""

from typing import NamedTuple

import numpy as np

import refcvar
from benchmarks.timing import fastest, heading, row
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import in_threads, lean_kernel
from refcvar.simulators.compiled import Dynamics, cumulate
from refcvar.simulators.from_model import simulator_of
from refcvar.simulators.rollouts import Block, lanes, play

EPISODES = 1_000_000


class Totals(NamedTuple):
    """For each episode: G and J as costs, and its length."""

    cost: Floats
    constraint: Floats
    length: Ints


def roll_out(dynamics: Dynamics, probabilities: Floats, episodes: int, seed: int) -> Totals:
    """The totals of `episodes` episodes under `probabilities[row, action]`, on threads."""
    totals = Totals(np.empty(episodes), np.empty(episodes), np.empty(episodes, np.int64))
    cumulative = cumulate(probabilities)
    in_threads(_fill, [(dynamics, cumulative, seed, *lane, totals, Block.of(dynamics)) for lane in lanes(episodes)])
    return totals


@lean_kernel
def _fill(
    dynamics: Dynamics, cumulative: Floats, seed: int, first: int, last: int, totals: Totals, block: Block
) -> None:
    for begin in range(first, last, len(block.cost)):
        count = min(len(block.cost), last - begin)
        play(dynamics, cumulative, seed, begin, count, len(block.owner), block)
        for slot in range(count):
            totals.cost[begin + slot], totals.constraint[begin + slot] = block.cost[slot], block.constraint[slot]
            totals.length[begin + slot] = block.length[slot]


def numpy_rollouts(dynamics: Dynamics, probabilities: np.ndarray, episodes: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The same alias tables, in batches that fit the cache, dropping episodes as they end."""
    rng, steps, batch = np.random.default_rng(0), 0, 50_000
    first, count = dynamics.spans.T.astype(np.intp)
    field = {name: np.ascontiguousarray(dynamics.outcomes[name]) for name in dynamics.outcomes.dtype.names}
    alias, next_state = field["alias"].astype(np.intp), field["state"].astype(np.intp)
    thresholds = np.ascontiguousarray(cumulate(probabilities).T[:-1])
    cost, constraint = np.zeros(episodes), np.zeros(episodes)

    def draw(pair: np.ndarray) -> np.ndarray:
        scaled = rng.random(len(pair)) * count[pair]
        whole = scaled.astype(np.intp)
        slot = first[pair] + whole
        return np.where(scaled - whole < field["keep"][slot], slot, alias[slot])

    for begin in range(0, episodes, batch):
        alive = np.arange(begin, min(begin + batch, episodes))
        state = next_state[draw(np.full(len(alive), -1))]
        for step in range(dynamics.limit):
            u, table_row = rng.random(len(alive)), step * dynamics.row_stride + state
            outcome = draw(sum((column[table_row] <= u for column in thresholds), state * dynamics.actions))
            cost[alive] += dynamics.discount**step * field["cost"][outcome]
            constraint[alive] += dynamics.discount**step * field["constraint"][outcome]
            steps += len(alive)
            going = np.flatnonzero(~field["ends"][outcome])
            alive, state = alive[going], next_state[outcome[going]]
    return cost, constraint, steps


def compare_on(name: str) -> None:
    simulator = simulator_of(refcvar.load(name))
    uniform = simulator.legal_table[simulator.rows()[1]].astype(float)
    ours, totals = fastest(lambda: roll_out(simulator.dynamics, uniform, EPISODES, 0))
    theirs, (cost, _, steps) = fastest(lambda: numpy_rollouts(simulator.dynamics, uniform, EPISODES))
    assert abs(cost.mean() - totals.cost.mean()) < 6 * cost.std() * (2 / EPISODES) ** 0.5
    rate, numpy_rate = totals.length.sum() / ours, steps / theirs
    row(name, f"{rate:.2e}", f"{numpy_rate:.2e}", f"{rate / numpy_rate:.1f}x")


def main() -> None:
    heading("Uniform play on", "refcvar, steps/s", "NumPy, steps/s", "Ratio")
    for name in ("stopping", "betting"):
        compare_on(name)
