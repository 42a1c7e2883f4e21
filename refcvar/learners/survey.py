"""A short spell of uniform play, from which a learner takes its units and ranges."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dp.arrays import Floats, Ints
from dp.errors import InputError
from dp.jit import kernel
from refcvar.learners.run import Task
from refcvar.simulators.base import Episode
from refcvar.simulators.compiled import CompiledSimulator, Dynamics, cumulate, episode_key, new_seed
from refcvar.simulators.rollouts import play

_SHARE, _MOST_STEPS = 0.02, 50_000


@dataclass(frozen=True)
class Survey:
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


def survey(task: Task) -> Survey:
    """Whole episodes, for 2% of the budget or 50,000 steps, whichever is less."""
    simulator, wanted = task.simulator, max(1, min(_MOST_STEPS, int(_SHARE * task.budget)))
    if isinstance(simulator, CompiledSimulator):
        uniform = cumulate(simulator.legal_table.astype(float))
        dynamics = simulator.dynamics._replace(row_stride=0)
        totals, step, visited = _survey(dynamics, uniform, new_seed(task.rng), wanted, task.left)
        observation: Any = visited // simulator.actions
    else:
        totals, step, observation = _survey_in_python(task, wanted)
    task.spend(len(step))
    if not len(totals):
        raise InputError(f"steps is {task.budget}, too few to finish one episode; raise it")
    return Survey(totals[:, 0], totals[:, 1], step, observation)


def _survey_in_python(task: Task, wanted: int) -> tuple[Floats, Ints, Any]:
    totals: list[tuple[float, float]] = []
    steps: list[int] = []
    observations = []
    while len(steps) < wanted:
        episode = Episode(task.simulator, task.rng)
        while not episode.over and len(steps) < task.left:
            steps.append(episode.steps)
            observations.append(np.array(episode.observation))
            episode.play(int(task.rng.choice(np.flatnonzero(episode.legal()))))
        if episode.over:
            totals.append((episode.cost, episode.spent))
    return np.array(totals), np.array(steps), np.array(observations)


@kernel
def _survey(dynamics: Dynamics, cumulative: Floats, seed: int, wanted: int, most: int) -> tuple[Floats, Ints, Ints]:
    totals = np.empty((wanted + 1000, 2))
    step, visited = np.empty(wanted + dynamics.limit, np.int64), np.empty(wanted + dynamics.limit, np.int64)
    episodes = steps = 0
    while steps < wanted and episodes < len(totals):
        cost, constraint, length, finished = play(
            dynamics, cumulative, episode_key(seed, episodes), most - steps, visited[steps:]
        )
        for k in range(length):
            step[steps + k] = k
        totals[episodes, 0], totals[episodes, 1] = cost, constraint
        episodes, steps = episodes + finished, steps + length
    return totals[:episodes], step[:steps], visited[:steps]
