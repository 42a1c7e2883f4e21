"""Playing any policy for many episodes. Each gives a total cost and a total constraint cost, where less is better."""

from typing import Any

import numpy as np

from dp.arrays import Floats, Ints
from dp.errors import InputError
from dp.evaluate import checked
from dp.jit import kernel
from dp.model import Model
from dp.policy import MemoryPolicy, Policy
from refcvar.simulators.base import Episode, Simulator
from refcvar.simulators.compiled import CompiledSimulator, cumulate, draw

BATCH = 50_000


def play_model(
    model: Model, simulator: CompiledSimulator, policy: Policy, episodes: int, rng: np.random.Generator
) -> Floats:
    """The policy is called once a step for each batch of episodes."""
    sizes = [min(BATCH, episodes - first) for first in range(0, episodes, BATCH)]
    return np.hstack([_play_batch(model, simulator, policy, size, rng) for size in sizes])


def _play_batch(
    model: Model, simulator: CompiledSimulator, policy: Policy, size: int, rng: np.random.Generator
) -> Floats:
    spans, outcomes = simulator.dynamics[:2]
    totals, memory, live = np.zeros((2, size)), _first_memory(policy, size), np.arange(size)
    arrived = outcomes[_draw_all(spans, outcomes, np.full(size, len(spans) - 1), rng.random(size))]
    for step in range(simulator.episode_limit):
        going = ~arrived["ends"]
        live, state, memory = live[going], arrived["state"][going].astype(np.int64), memory[going]
        if not len(live):
            break
        action = _sample(checked(model, step, state, memory, policy(step, state, memory)), rng)
        arrived = outcomes[_draw_all(spans, outcomes, state * simulator.actions + action, rng.random(len(live)))]
        totals[:, live] += simulator.discount**step * np.array([arrived["cost"], arrived["constraint"]])
        memory = _next_memory(policy, simulator, step, memory, arrived["constraint"])
    return totals


def play_simulator(simulator: Simulator, policy: Policy, episodes: int, rng: np.random.Generator) -> Floats:
    """A simulator holds one episode at a time, so the policy gets batches of one."""
    totals = np.zeros((2, episodes))
    for index in range(episodes):
        episode, memory = Episode(simulator, rng), _first_memory(policy, 1)
        while not episode.over:
            step = episode.steps
            weights = _legal_weights(episode, policy(step, np.array([episode.observation]), memory))
            _, constraint = episode.play(int(_sample(weights, rng)[0]))
            memory = _next_memory(policy, simulator, step, memory, np.array([constraint]))
        totals[:, index] = episode.cost, episode.spent
    return totals


def _legal_weights(episode: Episode, given: Any) -> Floats:
    legal, row = episode.legal(), np.asarray(given, float)
    if row.shape != (1, len(legal)) or not 0 <= row.min() <= row.max() < np.inf or not row[0, legal].any():
        raise InputError(
            f"at step {episode.steps} the policy returned {row.tolist()}; return one row of {len(legal)} "
            "probabilities, with some on an action that legal() allows"
        )
    return row * legal


def _sample(weights: Floats, rng: np.random.Generator) -> Ints:
    return (cumulate(weights)[:, :-1] <= rng.random((len(weights), 1))).sum(axis=1)


def _first_memory(policy: Policy, size: int) -> Floats:
    """What the policy is called with: its own memory, or else what it has spent."""
    return np.full(size, policy.first_memory if isinstance(policy, MemoryPolicy) else 0.0, float)


def _next_memory(policy: Policy, simulator: Simulator, step: int, memory: Floats, constraint: Floats) -> Floats:
    paid = simulator.constraint_sign * constraint
    if isinstance(policy, MemoryPolicy):
        return np.asarray(policy.remember(step, memory, paid), float)
    return memory + simulator.discount**step * paid


@kernel
def _draw_all(spans: np.ndarray, outcomes: np.ndarray, row: Ints, u: Floats) -> Ints:
    drawn = np.empty(len(row), np.int64)
    for i in range(len(row)):
        drawn[i] = draw(spans, outcomes, row[i], u[i])
    return drawn
