"""Sweeps of a grid, as the search sees them. Their figures are estimates, and only `proved` is a bound."""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from dp.methods.base import Levels, Method, Sweep, Weights
from dp.methods.grid.layer import VALUE
from dp.methods.grid.start import Start
from dp.methods.grid.sweeps import Grid, Swept
from dp.numerics.arrays import Bracket, Floats
from dp.numerics.exact import Multiples
from dp.programme import Programme
from dp.terms import PenaltyTerm

_CANDIDATES, _COMBINATIONS = 2048, 40_000


class GridMethod(Method):
    """Each penalty's level lies in its span. Where that is an interval, a candidate stands for the stretch below it.

    With one penalty, a sweep serves every level. With more, it serves those that move together.
    """

    name = "rounded lattice"

    def __init__(self, programme: Programme, grid: Grid, spans: Mapping[PenaltyTerm, Bracket]) -> None:
        super().__init__(programme)
        self.grid, self.sweeps_every_level = grid, len(self.penalties) == 1
        self.free = [term for term in self.penalties if spans[term][0] < spans[term][1]]
        count = min(_CANDIDATES, round(_COMBINATIONS ** (1 / max(len(self.free), 1))))
        self.levels = {}
        self.edges: dict[PenaltyTerm, Floats] = {}
        self.spacing = math.inf  # Of the latest sweep, at the start.
        for term in self.penalties:
            low, high = spans[term]
            if term in self.free:
                step = 2.0 ** math.ceil(math.log2(max((high - low) / count, 1e-15 * max(-low, high))))
                multiples = np.arange(math.floor(low / step), math.ceil(high / step) + 1)
                self.edges[term] = multiples.astype(np.float64) * step
                self.levels[term] = Levels.of(Multiples(multiples[1:], 1).times(Fraction(step)), self.reference(term))
            else:
                self.edges[term], self.levels[term] = np.array([low, high]), Levels.fixed(Fraction(high))
        self.stretches = np.array([self.edges[term][1] - self.edges[term][0] for term in self.penalties])

    def budgets(self, candidate: int) -> Floats:
        """Each penalty's level."""
        return np.array(
            [self.edges[term][1 + at] for term, at in zip(self.penalties, self.places(candidate), strict=True)]
        )

    def swept(self, candidate: int, weights: Weights) -> Swept:
        budgets = self.budgets(candidate)
        return self.grid.swept(tuple(map(float, weights)), tuple(budgets - budgets[0]))

    def start(self, candidate: int, weights: Weights) -> Start:
        budgets = self.budgets(candidate)
        start = self.grid.start(tuple(map(float, weights)), tuple(budgets - budgets[0]))
        self.spacing = start.spacing
        return start

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        start, first = self.start(candidate, weights), 0 if self.sweeps_every_level else candidate
        budgets = self.edges[self.penalties[0]][1:] if self.sweeps_every_level else self.budgets(candidate)[:1]
        return Sweep(weights, first, np.array([start.at(1 + plane, budgets) for plane in range(len(self.terms))]))

    def _covering(self, candidate: int, weights: Weights) -> Floats:
        """For every candidate, the least first budget at which this one's sweep has no priced level below its own."""
        budgets = self.budgets(candidate)
        moved = np.full(self.shape, self.edges[self.penalties[0]][1] - budgets[0])
        for term, own, weight in zip(self.penalties, budgets, weights[len(self.means) :], strict=True):
            if weight:
                np.maximum(moved, self.along(term, self.edges[term][1:] - own), out=moved)
        return moved.ravel() + budgets[0] + 1e-15 * (np.abs(budgets).max() + np.abs(moved.ravel()))

    def bounds(self, sweep: Sweep) -> Floats:
        if self.sweeps_every_level:
            return super().bounds(sweep)
        return self.start(sweep.first, sweep.weights).at(VALUE, self._covering(sweep.first, sweep.weights))

    def proved(self, candidate: int, weights: Weights, rises: Floats) -> Floats:
        """For every candidate, a lower bound on the swept minimum all along its stretch.

        The rest of the Lagrangian falls by `rises[i]` for each unit that level `i` is below the candidate's.
        """
        start = self.start(candidate, weights)
        if self.sweeps_every_level and self.free:
            return start.least(self.edges[self.free[0]], float(rises[0]))
        return start.bound(self._covering(candidate, weights)) - float(rises @ self.stretches)
