"""The models and goals that the engine is timed on. A size is horizon x states x budgets up to the threshold."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import refcvar
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.model import Model
from dp.model.build import from_columns
from refcvar.problems.gridworld import chance_goal, gridworld

CONFIDENCE = 0.95
ACTIONS, OUTCOMES = 4, 3


@dataclass(frozen=True)
class Case:
    """Each bound lies midway between the least risk and that of the risk-neutral policy."""

    model: Model
    threshold: int

    @property
    def triples(self) -> int:
        return self.model.horizon * len(self.model.states) * self.threshold

    @cached_property
    def chance(self) -> Chance:
        safest = refcvar.solve(self.model, Chance(threshold=self.threshold, bound=0))
        least, neutral = safest.best_risk or 0.0, self._neutral_law.tail_probability(self.threshold)
        return Chance(threshold=self.threshold, bound=_midway(least, neutral))

    @cached_property
    def cvar(self) -> CVaR:
        least = refcvar.solve(self.model, BestCVaR(confidence=CONFIDENCE)).upper
        return CVaR(confidence=CONFIDENCE, bound=_midway(least, self._neutral_law.cvar(CONFIDENCE)))

    @cached_property
    def _neutral_law(self) -> "refcvar.Law":
        return refcvar.solve(self.model, Neutral()).evaluation.law


def _midway(least: float, neutral: float) -> float:
    return float(f"{(least + neutral) / 2:.6g}")


def grid(size: float) -> Case:
    """The built-in gridworld and its own threshold, with `4 * side` steps."""
    side = round((size / 16) ** 0.25)
    return Case(gridworld(size=side, horizon=4 * side), math.ceil(chance_goal(side).threshold))


def random_sparse(size: float, seed: int = 0) -> Case:
    """Outcomes go anywhere, at a cost of 0 to 9 and a constraint cost of 0 to 3. The threshold is a typical total."""
    horizon = round(1.6 * size**0.25)
    threshold = round(1.5 * horizon)
    states, rng = round(size / horizon / threshold), np.random.default_rng(seed)
    state, action, _ = (axis.ravel() for axis in np.indices((states, ACTIONS, OUTCOMES)))
    percent = 1 + rng.multinomial(100 - OUTCOMES, rng.dirichlet(np.ones(OUTCOMES), states * ACTIONS)).ravel()
    next_state, cost, constraint = (rng.integers(end, size=len(state)) for end in (states, 10, 4))
    numbers = (percent / 100).tolist(), cost.tolist(), constraint.tolist()
    model = from_columns(range(states), range(ACTIONS), state, action, next_state, *numbers, name="random")
    return Case(model.with_options(horizon=horizon), threshold)


FAMILIES = {"gridworld": grid, "random": random_sparse}


def fresh(model: Model) -> Model:
    """The same model with nothing cached."""
    cost = dataclasses.replace(model.cost)
    constraint = cost if model.constraint_cost is model.cost else dataclasses.replace(model.constraint_cost)
    probability = dataclasses.replace(model.written_probability)
    return dataclasses.replace(model, cost=cost, constraint_cost=constraint, written_probability=probability)
