"""The models and goals that the engine is timed on. A size is horizon x states x budgets up to the threshold."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

import refcvar
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.arrays import Ints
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
    return _random(size, horizon, round(1.5 * horizon), seed, ACTIONS, OUTCOMES, lambda rng, n: rng.integers(4, size=n))


def long(size: float, seed: int = 0) -> Case:
    """Few states and many steps, with 2 actions of 5 outcomes. A step spends 0 or 1."""
    horizon = round(3 * size ** (1 / 3))
    return _random(size, horizon, round(0.5 * horizon), seed, 2, 5, lambda rng, n: rng.integers(2, size=n))


def wide(size: float, seed: int = 0) -> Case:
    """Many states and few budgets, with 8 actions of 2 outcomes. One outcome in three spends 1."""
    horizon = round(0.8 * size**0.25)
    return _random(size, horizon, round(horizon / 3), seed, 8, 2, lambda rng, n: rng.integers(3, size=n) // 2)


def local(size: float, seed: int = 0) -> Case:
    """A ring, with 3 actions of 2 outcomes that move up to 5 places. A step spends 0 to 9."""
    horizon = round(1.25 * size**0.25)
    return _random(size, horizon, round(4.5 * horizon), seed, 3, 2, lambda rng, n: rng.integers(10, size=n), reach=5)


def drawn(size: float, seed: int) -> Case:
    """The shape is random too: 2 to 8 actions, 2 to 5 outcomes, and steps that spend up to a most of 1 to 5."""
    shape = np.random.default_rng([seed, 1])
    actions, outcomes, most = shape.integers([2, 2, 1], [9, 6, 6]).tolist()
    horizon = round(size ** shape.uniform(0.2, 0.36))
    threshold = round(horizon * most / 2)
    return _random(size, horizon, threshold, seed, actions, outcomes, lambda rng, n: rng.integers(most + 1, size=n))


def _random(
    size: float, horizon: int, threshold: int, seed: int, actions: int, outcomes: int,
    spend: Callable[[np.random.Generator, int], Ints], reach: int | None = None,
) -> Case:  # fmt: skip
    states, rng = round(size / horizon / threshold), np.random.default_rng(seed)
    state, action, _ = (axis.ravel() for axis in np.indices((states, actions, outcomes)))
    percent = 1 + rng.multinomial(100 - outcomes, rng.dirichlet(np.ones(outcomes), states * actions)).ravel()
    count = len(state)
    after = (state + rng.integers(-reach, reach + 1, count)) % states if reach else rng.integers(states, size=count)
    numbers = (percent / 100).tolist(), rng.integers(10, size=count).tolist(), spend(rng, count).tolist()
    model = from_columns(range(states), range(actions), state, action, after, *numbers, name="random")
    return Case(model.with_options(horizon=horizon), threshold)


FAMILIES = {"gridworld": grid, "random": random_sparse}
SHAPES = {**FAMILIES, "long": long, "wide": wide, "local": local}
SHAPES |= {f"drawn {seed}": partial(drawn, seed=seed) for seed in range(6)}


def fresh(model: Model) -> Model:
    """The same model with nothing cached."""
    cost = dataclasses.replace(model.cost)
    constraint = cost if model.constraint_cost is model.cost else dataclasses.replace(model.constraint_cost)
    probability = dataclasses.replace(model.written_probability)
    return dataclasses.replace(model, cost=cost, constraint_cost=constraint, written_probability=probability)
