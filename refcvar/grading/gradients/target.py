"""What an estimator should average to, and how far the textbook estimator is from that on given episodes."""

from collections.abc import Iterator

import numpy as np

from dp.evaluate import Walk
from dp.goals import Chance, CVaR, Goal
from dp.law import tail_mass
from dp.numerics.arrays import Floats
from dp.numerics.exact import exact
from refcvar.grading.gradients.episodes import Chain, Episodes, Paths, Point
from refcvar.grading.gradients.parameters import Parameters

GROUPS = 50


class Target:
    """The exact gradient lies from `low` to `high`, which differ only for `nu` at an atom.

    `largest_score` and `mean_score` say how much an episode's payoff can move each coordinate, at most in one step
    and on average over an episode.
    """

    def __init__(self, parameters: Parameters, goal: Goal, wrt: str, point: Point) -> None:
        self.parameters, self.goal, self.wrt, self.point = parameters, goal, wrt, point
        self.exact = parameters.gradient(goal, point.nu, point.lam)
        ends = self.exact.nu if wrt == "nu" else [getattr(self.exact, wrt)] * 2
        self.low, self.high = (np.asarray(end, float) for end in ends)
        self.largest_score, self.mean_score = np.full(self.low.shape, 1.0), np.full(self.low.shape, 1.0)
        if wrt == "theta":
            self.largest_score = self.mean_score = np.zeros(self.low.shape)
            for largest, mean in map(parameters.score_sizes, Walk(parameters.model, parameters.policy)):
                self.largest_score, self.mean_score = np.maximum(self.largest_score, largest), self.mean_score + mean

    def payoff_size(self, chain: Chain, paths: Paths) -> float:
        """The mean size of the terms in a payoff."""
        return sum(float(weight @ self._sizes(episodes)) for episodes, weight in self._groups(chain, paths))

    def textbook_miss(self, chain: Chain, paths: Paths) -> tuple[Floats, Floats]:
        """How far the textbook estimator is off on drawn episodes, and its standard error, from `GROUPS` groups."""
        ends = np.array([self.low, self.high])
        mean, squares = np.zeros_like(ends), np.zeros_like(ends)
        for episodes, weight in self._groups(chain, paths):
            error = self._textbook(episodes, weight / weight.sum()) - ends
            mean, squares = mean + weight.sum() * error, squares + weight.sum() * error**2
        return np.abs(mean).max(axis=0), np.sqrt(np.maximum(squares - mean**2, 0).max(axis=0) / (GROUPS - 1))

    def _groups(self, chain: Chain, paths: Paths) -> Iterator[tuple[Episodes, Floats]]:
        for rows in np.array_split(np.arange(len(paths.end)), min(GROUPS, len(paths.end))):
            yield chain.episodes(paths, rows, self.point), paths.weight[rows]

    def _textbook(self, episodes: Episodes, weight: Floats) -> Floats:
        model, lam = self.parameters.model, self.point.lam
        if self.wrt == "nu":
            assert isinstance(self.goal, CVaR)
            past = model.constraint_sign * (episodes.total_constraint - self.point.nu)
            slopes = 1 - np.array([past >= 0, past > 0]) / tail_mass(self.goal.confidence)
            return np.sort(model.objective_sign * model.constraint_sign * lam * (slopes @ weight))
        violation = model.objective_sign * self._violation(episodes.total_constraint)
        if self.wrt == "lam":
            return np.asarray(weight @ violation)
        weight, total = weight * (episodes.total_cost + lam * violation - self.exact.value), np.zeros(self.low.shape)
        for step, live in enumerate(episodes.mask.T[episodes.mask.any(axis=0)]):
            played = (column[live, step] for column in (episodes.states, episodes.spent, episodes.actions))
            state, spent, action = played
            total += self.parameters.weighted_score(step, state, spent, action, weight[live])
        return total

    def _violation(self, total: Floats) -> Floats:
        goal, sign, nu = self.goal, self.parameters.model.constraint_sign, self.point.nu
        if isinstance(goal, Chance):
            return np.asarray((sign * (total - float(exact(goal.threshold))) >= 0) - float(exact(goal.bound)), float)
        if isinstance(goal, CVaR):
            excess = np.maximum(sign * (total - nu), 0) / tail_mass(goal.confidence)
            return sign * (nu - float(exact(goal.bound))) + excess
        return np.zeros_like(total)

    def _sizes(self, episodes: Episodes) -> Floats:
        """What is added up in a payoff, without the cancellation."""
        total, lam = episodes.total_constraint, self.point.lam
        risk = np.full(len(total), float(isinstance(self.goal, Chance)))
        if isinstance(self.goal, CVaR):
            tail = tail_mass(self.goal.confidence)
            if self.wrt == "nu":
                return np.full(len(total), lam / tail)
            risk = (np.abs(total) + abs(self.point.nu)) / tail + abs(float(exact(self.goal.bound)))
        return risk if self.wrt == "lam" else np.abs(episodes.costs).sum(axis=1) + lam * risk
