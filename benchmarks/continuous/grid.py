"""A continuous problem's latent state on a grid, as a finite model for `refcvar.solve`."""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.continuous.problem import Problem, Reference
from dp.goals import BestChance, BestCVaR, Chance, CVaR, Neutral, WeightedSum
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.arrays import Floats, Ints
from dp.policy import Policy
from dp.solve import solve

_NOISE = np.linspace(-5, 5, 101)
_WEIGHT = np.exp(-(_NOISE**2) / 2) / np.exp(-(_NOISE**2) / 2).sum()
_NEGLIGIBLE, _TIE_BREAK = 1e-10, 1e-8
_START, _END = 0, 1


class Grid:
    """One step is three of the model's, which keeps its outcomes few: x is drawn, then y, and then the action pays.

    The model's totals are costs, and its constraint cost counts whole `unit`s. `fineness` divides every spacing.
    """

    def __init__(self, problem: Problem, fineness: float) -> None:
        self.problem, (x_steps, y_values, unit), goal = problem, problem.resolution, problem.goal
        self.x = np.linspace(0, 1, round(x_steps * fineness) + 1)
        count = round(y_values * fineness) if y_values > 1 else 1
        self.y, self.unit = (np.arange(count) + 0.5) / count, unit / fineness
        self.goal: CVaR | Chance
        if isinstance(
            goal, Chance
        ):  # Halfway between two totals, the threshold splits the law as it does the true one.
            threshold = round(problem.constraint_sign * float(goal.threshold) / self.unit) + 0.5
            self.unit = problem.constraint_sign * float(goal.threshold) / threshold
            self.goal = Chance(threshold=threshold, bound=goal.bound)
        else:
            self.goal = CVaR(confidence=goal.confidence, bound=problem.constraint_sign * float(goal.bound) / self.unit)
        shape, self._states = (problem.horizon, len(self.x)), 2
        self.x_drawn, self.deciding, self.paid = (self._number(*shape, n) for n in (1, count, problem.actions))

    def _number(self, *shape: int) -> Ints:
        numbers = self._states + np.arange(np.prod(shape)).reshape(shape)
        self._states += numbers.size
        return numbers

    def model(self) -> Model:
        state, action, after, probability, cost, units = map(np.concatenate, zip(*self._outcomes(), strict=True))
        labels = range(self._states), range(self.problem.actions)
        return from_columns(*labels, state, action, after, probability, cost, units).with_options()

    def solved(self) -> tuple[Reference, Policy]:
        """The figures of this grid in the problem's units, and its optimal policy."""
        model, goal = self.model(), self.goal
        is_chance = isinstance(goal, Chance)
        least_risk = BestChance(threshold=goal.threshold) if is_chance else BestCVaR(confidence=goal.confidence)
        # The model is too large to settle the safest policy's ties in fractions, so a tiny weight breaks them.
        safety = WeightedSum(parts=[(1, least_risk), (_TIE_BREAK, Neutral())])
        best, safest, neutral = (solve(model, one, tolerance=0) for one in (goal, safety, Neutral()))
        assert best.best_risk is None
        risk_span = (goal.risk(neutral.evaluation.law) - safest.risk) * (1 if is_chance else self.unit)
        return Reference(self.problem.objective_sign * best.mean, safest.mean - neutral.mean, risk_span), best.policy

    def on_observations(self, policy: Policy) -> Callable[[int, Floats, Floats], Floats]:
        """A policy of the model, which recovers x and y from an observation and acts as at the nearest point."""
        problem = self.problem
        unmixing = np.linalg.inv(problem.mixing).T

        def play(step: int, observations: Floats, spent: Floats) -> Floats:
            x, y = problem.latent((observations @ unmixing).T)
            column = (np.asarray(y) * len(self.y)).astype(int).clip(0, len(self.y) - 1)
            state = self.deciding[step, np.rint(x * (len(self.x) - 1)).astype(int), column]
            weights = policy(3 * step + 2, state, problem.constraint_sign * spent / self.unit)
            # The model leaves out outcomes that are all but impossible, and has no answer after one.
            return weights + ~weights.any(axis=1, keepdims=True)

        return play

    def _outcomes(self) -> Iterator[tuple[np.ndarray, ...]]:
        problem, last = self.problem, self.problem.horizon - 1
        yield _rows(_START, 0, self.x_drawn[0, :, 0], self._law_of_x(problem.start(_NOISE)))
        yield _rows(self.x_drawn, 0, self.deciding, 1 / len(self.y))
        for step, action in np.ndindex(problem.horizon, problem.actions):
            onward = self.paid[step, :, action, None, None] if step < last else _END
            x, y, here = self.x[:, None, None], self.y[:, None], self.deciding[step, :, :, None]
            chance, shape = problem.event_chance(step, x, y, action), (len(self.x), len(self.y), len(_NOISE))
            branches = []
            for event, share in enumerate((1 - chance, chance)):
                objective, constraint = (
                    np.broadcast_to(one, shape) for one in problem.pay(step, x, y, action, event, _NOISE)
                )
                branches.append((share, objective @ _WEIGHT, problem.constraint_sign * constraint / self.unit))
            # Only the objective's mean matters, so every outcome of an action may carry it.
            cost = problem.objective_sign * sum(share * mean[..., None] for share, mean, _ in branches)
            for event, (share, _, constraint) in enumerate(branches):
                units, law = _on_whole_numbers(constraint)
                yield _rows(here, action, _END if event and problem.event_ends else onward, share * law, cost, units)
            if step < last:
                moved = self._law_of_x(problem.move(step, self.x[:, None], action, _NOISE))
                yield _rows(self.paid[step, :, action, None], 0, self.x_drawn[step + 1, :, 0], moved)

    def _law_of_x(self, unclipped: Floats) -> Floats:
        points, law = _on_whole_numbers(unclipped.clip(0, 1) * (len(self.x) - 1))
        return law @ (points.clip(0, len(self.x) - 1)[:, None] == np.arange(len(self.x)))


def _rows(*columns: np.ndarray | float) -> tuple[np.ndarray, ...]:
    """State, action, next state, probability, cost and constraint cost. The last two are 0 if left out."""
    whole = np.broadcast_arrays(*columns, *[0.0] * (6 - len(columns)))
    return tuple(column[whole[3] > _NEGLIGIBLE] for column in whole)


def _on_whole_numbers(values: Floats) -> tuple[Floats, Floats]:
    """Whole numbers, and a law on them for each row of `values[..., noise]`, with its mean and nearly its variance.

    Sharing a value between its two neighbours adds variance, so the values are first drawn in by as much.
    """
    mean = (values @ _WEIGHT)[..., None]
    variance, shrunk = np.maximum((values - mean) ** 2 @ _WEIGHT, 1e-30), values
    for _ in range(4):
        added = (shrunk % 1 * (1 - shrunk % 1)) @ _WEIGHT
        shrunk = mean + (values - mean) * np.sqrt((1 - added / variance).clip(0))[..., None]
    points = np.arange(np.floor(shrunk.min()), np.floor(shrunk.max()) + 2)
    below, upper = np.divmod(shrunk.reshape(-1, len(_NOISE)) - points[0], 1)
    place, size = (below.astype(int) + len(points) * np.arange(len(below))[:, None]).ravel(), len(below) * len(points)
    law = np.bincount(place, ((1 - upper) * _WEIGHT).ravel(), size) + np.bincount(
        place + 1, (upper * _WEIGHT).ravel(), size
    )
    return points, law.reshape(*values.shape[:-1], len(points))
