"""Playing any policy for many episodes. Each gives a total cost and a total constraint cost, where less is better."""

import bisect
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import MemoryPolicy, Policy
from dp.relabel import OtherTotalPolicy
from refcvar.simulators.base import Episode, Simulator
from refcvar.simulators.compiled import CompiledSimulator, cumulate, draw
from refcvar.simulators.patience import Patience

BATCH = 50_000
MOST_EPISODES = 10_000_000
# Given the step, the states, the memories and a policy's answer, it returns the answer or refuses it.
Vet = Callable[[int, Ints, Floats, Floats], Floats]


class Played(NamedTuple):
    """For each episode: its totals, its steps, and the discount on what would have followed its cut, or else 0.

    `end` is the state of a model in which it ended, or else -1.
    If the steps ran out first, the episodes are not `complete`, and only their lengths mean anything.
    """

    cost: Floats
    constraint: Floats
    length: Floats
    rest: Floats
    end: Floats
    complete: bool


def play_compiled(
    simulator: CompiledSimulator, policy: Policy, episodes: int, rng: np.random.Generator,
    most_steps: float = math.inf, vet: Vet | None = None,
) -> Played:  # fmt: skip
    """The policy is called once a step for each batch of episodes."""
    table, complete, patience = np.zeros((5, episodes)), True, Patience(simulator)
    for some in patience.batches(episodes, BATCH):
        batch = table[:, some]
        complete = complete and _play_batch(simulator, policy, batch, rng, patience.cut.limit, most_steps, vet)
        patience.note(*batch[2:4])
        most_steps -= batch[2].sum()
    return Played._make([*table, complete])


def _play_batch(
    simulator: CompiledSimulator, policy: Policy, table: Floats, rng: np.random.Generator,
    limit: int, most_steps: float, vet: Vet | None,
) -> bool:  # fmt: skip
    spans, outcomes = simulator.dynamics[:2]
    totals, length, rest = table[:2], table[2], table[3]
    view, policy = (policy.view, policy.policy) if isinstance(policy, OtherTotalPolicy) else (None, policy)
    size: int = table.shape[1]
    memory, live = _first_memory(policy, size), np.arange(size)
    arrived = outcomes[_draw_all(spans, outcomes, np.full(size, len(spans) - 1), rng.random(size))]
    for step in range(limit):
        going, table[4, live] = ~arrived["ends"], arrived["state"]
        live, state, memory = live[going], arrived["state"][going].astype(np.int64), memory[going]
        most_steps -= len(live)
        if not len(live) or most_steps < 0:
            return not len(live)
        weights = policy.recall(step, state, memory)
        action = sample(vet(step, state, memory, weights) if vet else weights, rng)
        assert simulator.legal_table[state, action].all()
        drawn = _draw_all(spans, outcomes, state * simulator.actions + action, rng.random(len(live)))
        arrived = outcomes[drawn]
        totals[:, live] += simulator.discount**step * np.array([arrived["cost"], arrived["constraint"]])
        length[live] = step + 1
        # A compiled simulator numbers outcomes as its model does.
        cost = view.constraint_cost.floats[drawn] if view else arrived["constraint"]
        memory = _next_memory(policy, simulator, step, memory, (view or simulator).constraint_sign * cost)
    cut, table[4, live] = live[~arrived["ends"]], arrived["state"]
    rest[cut], table[4, cut] = (simulator.horizon is None) * simulator.discount**limit, -1
    return True


def play_simulator(
    simulator: Simulator, policy: Policy, episodes: int, rng: np.random.Generator, most_steps: float = math.inf
) -> Played:
    """A simulator holds one episode at a time, so the policy gets batches of one."""
    table, patience = np.zeros((5, episodes)), Patience(simulator)
    for index in range(episodes):
        episode, memory = Episode(simulator, rng, patience.cut), _first_memory(policy, 1)
        while not episode.over and episode.steps < most_steps:
            step = episode.steps
            given = policy.recall(step, np.array([episode.observation]), memory)
            _, constraint = episode.play(pick(legal_weights(step, episode.legal(), given), rng.random()))
            memory = _next_memory(policy, simulator, step, memory, np.array([simulator.constraint_sign * constraint]))
        table[:, index] = figures_of(episode)
        patience.note(*table[2:4, index])
        most_steps -= episode.steps
        if not episode.over:
            return Played._make([*table, False])
    return Played._make([*table, True])


def figures_of(episode: Episode) -> tuple[float, ...]:
    """In the order of `Played`."""
    end = episode.observation if episode.terminal and isinstance(episode.simulator, CompiledSimulator) else -1
    rest = episode.weight if episode.unfinished or not episode.ended else 0
    return episode.cost, episode.spent, episode.steps, rest, end


def legal_weights(step: int, legal: Bools, given: Any) -> list[float]:
    """For one situation. On so few numbers, lists are several times as fast as arrays."""
    row = np.asarray(given, float)
    numbers = row[0].tolist() if row.shape == (1, len(legal)) else [-1.0]
    weights = [number * allowed for number, allowed in zip(numbers, legal.tolist(), strict=False)]
    if not (min(numbers) >= 0 and 0 < sum(weights) < math.inf):
        raise InputError(
            f"at step {step} the policy returned {row.tolist()}; return one row of {len(legal)} "
            "probabilities, with some on an action that legal() allows"
        )
    return weights


def pick(weights: list[float], u: float) -> int:
    """The action that the uniform `u` selects."""
    sums = list(itertools.accumulate(weights))
    return bisect.bisect_right(sums, u * sums[-1], hi=bisect.bisect_left(sums, sums[-1]))


def sample(weights: Floats, rng: np.random.Generator) -> Ints:
    return (cumulate(weights)[:, :-1] <= rng.random((len(weights), 1))).sum(axis=1)


def _first_memory(policy: Policy, size: int) -> Floats:
    """What the policy is called with: its own memory, or else what it has spent."""
    return np.full(size, policy.first_memory if isinstance(policy, MemoryPolicy) else 0.0, float)


def _next_memory(policy: Policy, simulator: Simulator, step: int, memory: Floats, paid: Floats) -> Floats:
    """`paid` is in the user's sign."""
    if isinstance(policy, MemoryPolicy):
        return np.asarray(policy.remember(step, memory, paid), float)
    return memory + simulator.discount**step * paid


@kernel
def _draw_all(spans: np.ndarray, outcomes: np.ndarray, row: Ints, u: Floats) -> Ints:
    drawn = np.empty(len(row), np.int64)
    for i in range(len(row)):
        drawn[i] = draw(spans, outcomes, row[i], u[i])
    return drawn
