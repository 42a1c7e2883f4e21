"""A short spell of uniform play, from which a learner takes its units and ranges."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Floats, Ints
from refcvar.learners.run import Task
from refcvar.simulators.base import Episode, Simulator
from refcvar.simulators.compiled import CompiledSimulator, cumulate, new_seed
from refcvar.simulators.rollouts import Block, play

_SHARE, _MOST_STEPS = 0.02, 50_000
_PROBE_SHARE, _PROBE_STEPS, _FEWEST_VALUES = 0.1, 1000, 10


@dataclass(frozen=True)
class WarmUp:
    """G and J of each episode, as costs, and the step and observation of each decision."""

    cost: Floats
    constraint: Floats
    step: Ints
    observation: Any

    @property
    def episode_length(self) -> float:
        return max(1.0, len(self.step) / len(self.cost))


def scale_of(totals: Floats) -> float:
    """The standard deviation; for totals that never vary, their size, or else 1."""
    size = float(np.abs(totals).max())
    return float(totals.std()) if np.ptp(totals) > 1e-9 * size else size or 1.0


def warm_up(task: Task) -> WarmUp:
    """Whole episodes, for 2% of the budget or 50,000 steps, whichever is less."""
    simulator, wanted = task.simulator, max(1, min(_MOST_STEPS, int(_SHARE * task.budget)))
    with task.using_reserve():
        if isinstance(simulator, CompiledSimulator):
            totals, step, observation = _play_compiled(task, simulator, wanted)
        else:
            totals, step, observation = _play_in_python(task, wanted)
    task.spend(len(step))
    if not len(totals):
        raise InputError(f"steps is {task.budget}, too few to finish one episode; raise `steps=`")
    if simulator.is_shortest_path:  # Or a free loop would be the cheapest way.
        task.cut = task.cut._replace(forfeit=task.forfeit(totals))
    if task.reserve < 2 * len(step) / len(totals):  # No estimate could be made in it, so learning gets it back.
        task.reserve = 0
    return WarmUp(totals[:, 0], totals[:, 1], step, observation)


def probe_for_reals(simulator: Simulator, rng: np.random.Generator, budget: float) -> tuple[bool, int]:
    """Whether uniform play shows fractional numbers that hardly ever come twice, and the steps that it took.

    The type of an observation does not tell: the cells of a grid are often floats, and a walk may start at `[0]`.
    """
    met: Counter[tuple[int, float]] = Counter()
    steps, most = 0, int(min(_PROBE_STEPS, _PROBE_SHARE * budget))
    while steps < most:
        episode, before = Episode(simulator, rng), set[tuple[int, float]]()
        while not episode.over and steps < most:
            entries = enumerate(np.ravel(episode.observation).tolist())
            fractional = {(place, entry) for place, entry in entries if isinstance(entry, float) and entry % 1}
            met.update(fractional - before)  # An entry that stays as it was has not come again.
            before = fractional
            episode.play(int(rng.choice(np.flatnonzero(episode.legal()))))
            steps += 1
    return len(met) >= _FEWEST_VALUES and list(met.values()).count(1) > 0.9 * len(met), steps


def _play_in_python(task: Task, wanted: int) -> tuple[Floats, Ints, Any]:
    totals: list[tuple[float, float]] = []
    steps: list[int] = []
    observations = []
    while len(steps) < wanted:
        episode = task.episode()
        while not episode.over and len(steps) < task.left:
            steps.append(episode.steps)
            observations.append(np.array(episode.observation))
            episode.play(int(task.rng.choice(np.flatnonzero(episode.legal()))))
        if episode.over:
            totals.append((episode.cost, episode.spent))
    return np.array(totals), np.array(steps), np.array(observations)


def _play_compiled(task: Task, simulator: CompiledSimulator, wanted: int) -> tuple[Floats, Ints, Any]:
    uniform, dynamics = cumulate(simulator.legal_table.astype(float)), task.dynamics._replace(row_stride=0)
    block = Block.of(dynamics, min(256, wanted // dynamics.limit))
    totals, steps, states, taken = [np.zeros((0, 2))], [], [], 0
    while taken < wanted:
        count, finished = play(dynamics, uniform, new_seed(task.rng), 0, len(block.cost), task.left - taken, block)
        still_going = np.cumsum(np.bincount(block.length)[::-1])[::-1][1:]
        steps.append(np.repeat(np.arange(len(still_going)), still_going))
        states.append(block.visited[:count].astype(np.int64) // simulator.actions)
        taken += int(count)
        if not finished:
            break
        totals.append(np.column_stack([block.cost, block.constraint]))
    return np.concatenate(totals), np.concatenate(steps), np.concatenate(states)
