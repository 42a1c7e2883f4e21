"""A continuous problem as a learner meets it: one step at a time."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from benchmarks.continuous.problem import Formula, Problem
from dp.numerics.arrays import Floats
from refcvar.simulators.base import Simulator, Step

DRIFT = 0.8  # The correlation of a distractor from one step to the next.
FRESH = math.sqrt(1 - DRIFT**2)


class ContinuousSimulator(Simulator):
    """It makes none of the optional promises, as a user's first simulator would not."""

    def __init__(self, problem: Problem) -> None:
        self.actions, self.horizon, self._problem = problem.actions, problem.horizon, problem
        self.objective_sign, self.constraint_sign = problem.objective_sign, problem.constraint_sign
        self._show, self._advance = _compiled(problem.move, problem.event_chance, problem.pay, problem.raw)

    def reset(self, rng: np.random.Generator) -> Floats:
        problem, self._steps = self._problem, 0
        # All of an episode's randomness at once, since a call to the generator takes longer than a step.
        self._noise = rng.standard_normal((problem.horizon + 1, 4 + problem.distractors))
        self._latent = self._noise[-1, 2:].copy()
        self._latent[:2] = min(max(problem.start(self._latent[0]), 0), 1), rng.random()
        observation = np.empty(len(problem.mixing))
        self._show(self._latent, problem.mixing, observation)
        return observation

    def step(self, action: int) -> Step:
        if not (0 <= action < self.actions and self._steps < self._problem.horizon):
            raise ValueError(f"there is no action {action} at step {self._steps}")
        mixing = self._problem.mixing
        observation = np.empty(len(mixing))
        objective, constraint, event = self._advance(
            self._steps, action, self._latent, self._noise, mixing, observation
        )
        self._steps += 1
        return Step(observation, objective, constraint, event and self._problem.event_ends)


@numba.njit
def _uniform(normal: float) -> float:
    return 0.5 * math.erfc(-normal / math.sqrt(2))


@functools.cache
def _compiled(*formulas: Formula) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """`latent` is x, y and the distractors."""
    move, event_chance, pay, raw = map(numba.njit, formulas)

    @numba.njit
    def show(latent: Floats, mixing: Floats, observation: Floats) -> None:
        numbers = raw(latent[0], latent[1], latent[2:])
        for row in range(len(mixing)):
            observation[row] = 0
            for column in range(len(mixing)):
                observation[row] += mixing[row, column] * numbers[column]

    @numba.njit
    def advance(
        step: int, action: int, latent: Floats, noise: Floats, mixing: Floats, observation: Floats
    ) -> tuple[float, float, bool]:
        x, y, drawn = latent[0], latent[1], noise[step]
        event = _uniform(drawn[0]) < event_chance(step, x, y, action)
        objective, constraint = pay(step, x, y, action, int(event), drawn[1])
        latent[0], latent[1] = min(max(move(step, x, action, drawn[2]), 0.0), 1.0), _uniform(drawn[3])
        for place in range(2, len(latent)):
            latent[place] = DRIFT * latent[place] + FRESH * drawn[place + 2]
        show(latent, mixing, observation)
        return objective, constraint, event

    return show, advance
