"""The search on one grid: the mixture that its estimates favour, and the bound that its sweeps prove."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.methods.grid.layer import VALUE
from dp.methods.grid.method import GridMethod
from dp.methods.grid.sweeps import Grid
from dp.numerics.arrays import Bracket, Floats
from dp.programme import Programme
from dp.search.brackets.width import Width
from dp.search.cutting import FIRST_STRIDE, Mixture, Prices
from dp.search.levels import Asked, Search
from dp.search.rows import Rows
from dp.terms import ChanceTerm, MeanTerm, PenaltyTerm, QuantileTerm

_SEARCH_SHARE, _SEVERAL_LEVELS_SHARE = 0.1, 0.35  # Of the width allowed, what a search may leave open.
_LONGEST_STRIDE = 1.5


class Statement(NamedTuple):
    """A quantile is `searched` as the least level at which a chance is small. That chance is then the `quantile`."""

    given: Programme
    searched: Programme
    quantile: ChanceTerm | None = None

    @classmethod
    def of(cls, given: Programme) -> "Statement":
        if not (given.objective and isinstance(term := given.terms[0], QuantileTerm)):
            return cls(given, given)
        # The candidates set its level. This one only keeps it apart from the user's own chances.
        rarely = term.at_most(Fraction(1, 10**400))
        assert isinstance(rarely.term, ChanceTerm)
        searched = dataclasses.replace(given, objective=(), constraints=(*given.constraints, rarely))
        return cls(given, searched, rarely.term)


class TieBreak(NamedTuple):
    """The mean that breaks ties is added to the objective with a small `weight`. That adds `most` at most."""

    weight: float = 0.0
    term: MeanTerm | None = None
    most: float = 0.0


class Stage:
    """`asked` lists the sweeps that the grid has made for programmes like this one."""

    def __init__(
        self, statement: Statement, grid: Grid, spans: Mapping[PenaltyTerm, Bracket], asked: Asked, tie_break: TieBreak
    ) -> None:
        self.statement, self.asked, self._tie_break, programme = statement, asked, tie_break, statement.searched
        self.method = method = GridMethod(programme, grid, spans)  # Its terms are in the order of the grid's.
        if tie_break.term:
            objective = *programme.objective, (Fraction(tie_break.weight), tie_break.term)
            programme = dataclasses.replace(programme, objective=objective)
        self.rows = Rows.of(method, programme)
        self.allowance = self.rows.hopeful
        # What each row gains as each penalty's level rises.
        tails = [float(term.tail) * term.has_free_level for term in method.penalties]
        self._rises = np.array(self.rows.matrix)[:, len(method.means) :] * tails
        if term := statement.quantile:
            weight = self._rises[0, method.penalties.index(term)] = float(statement.given.objective[0][0])
            levels = np.broadcast_to(method.along(term, method.edges[term][1:]), method.shape)
            self.allowance[0] -= weight * levels.ravel()
        self.best: Mixture | None = None
        self._guess: Prices | None = None
        self._proved, self._proofs, self._stride = np.full(self.allowance.shape[1], -math.inf), 0, FIRST_STRIDE
        # Penalties are never negative. The search makes no sweep for that, so it is proved here.
        self._penalty_rows = [at for at, row in enumerate(self.rows.matrix) if at and not any(row[: len(method.means)])]
        for row in self._penalty_rows:
            self._proved[self.allowance[row] + 1.001 * (self._rises[row] @ method.stretches) < 0] = math.inf

    def try_first(self, before: Mixture) -> None:
        """One sweep at the prices of a coarser grid's mixture. The spread of its own prices is a good first stride."""
        self._guess, prices = before.prices, np.array([line.prices for line in before.lines], float)
        if self.method.sweeps_every_level and all(before.prices != own for own, _ in self.asked):
            self.asked.append((before.prices, 0))
        spread = (prices.max(axis=0) / np.maximum(prices.min(axis=0), 1e-150)).max()
        self._stride = float(np.clip(spread, self._stride, _LONGEST_STRIDE))

    def search(self, width: Width, so_far: float) -> None:
        """It need not be much finer than the next bracket will be, after one whose width is `so_far`."""
        share = _SEARCH_SHARE if self.method.sweeps_every_level else _SEVERAL_LEVELS_SHARE
        self._gap = max(_SEARCH_SHARE * width.floor, so_far / 200 if so_far < math.inf else 0, 1e-300)
        self._share = share * width.tolerance * (not width.zero)
        if not self.method.sweeps_every_level:  # Each level costs a sweep.
            self._gap = max(self._gap, so_far / 10 if so_far < math.inf else 0)
            self._share = self._share if so_far < math.inf else 0.02
        self.best = self.searched(self.allowance).best
        # The search skips a level that is past its CVaR's bound, though the stretch below it may not be. And where it
        # finds no mixture, it may have stopped at a constraint that only seems out of reach.
        for row in self._penalty_rows:
            weakest, prices = int(self.proved.argmin()), tuple(np.eye(len(self.allowance))[row].tolist())
            is_skipped = self.allowance[row, weakest] < 0 or not self.best
            if is_skipped and self.proved[weakest] < math.inf and not self.method.grid.is_spent:
                self.method.sweep(weakest, self.rows.weights(prices))
                self.asked.append((prices, weakest))

    def searched(self, allowance: Floats, only: int | None = None) -> Search:
        """Over all the candidates, or `only` one."""
        options = {"gap": self._gap, "share": self._share, "stride": self._stride}
        search = Search(self.rows, allowance, guess=self._guess, asked=self.asked, **options)
        if only is not None:
            search.keep_to(only)
        with contextlib.suppress(TooLargeError):  # Many levels may take more sweeps than the limit allows.
            search.run()
        return search

    @property
    def proved(self) -> Floats:
        """For each candidate, a lower bound on the objective of any feasible policy whose levels it stands for."""
        for prices, candidate in self.asked[self._proofs :]:
            priced = np.array(prices, float)
            bound = self.method.proved(candidate, self.rows.weights(prices), priced @ self._rises)
            bound -= priced @ self.allowance + 1e-15 * (priced @ np.abs(self.allowance))
            bound = bound - self._tie_break.most if prices[0] else np.where(bound > 0, math.inf, -math.inf)
            np.maximum(self._proved, bound, out=self._proved)
        self._proofs = len(self.asked)
        return self._proved

    @property
    def estimate(self) -> float:
        """Of the optimum, without the tie-break."""
        assert self.best
        weight, term, _ = self._tie_break
        return float(self.best.value - (weight * self.best.figures[self.method.terms.index(term)] if term else 0))

    @property
    def doubt(self) -> float:
        """How far the bound is under the estimate, for want of a finer grid. A search of several levels leaves more."""
        if not self.best:
            return math.inf
        if self.method.sweeps_every_level:
            return self.estimate - float(self.proved.min())
        start = self.method.start(self.best.candidate, self.best.policies[0][0])
        budget = self.method.budgets(self.best.candidate)[:1]
        return float((start.at(VALUE, budget) - start.bound(budget))[0])

    @property
    def spacing(self) -> float:
        return self.method.spacing

    @property
    def widest_stretch(self) -> float:
        """Between candidates, for the bound to be about as good as the grid allows."""
        return 8 * self.spacing if self.method.sweeps_every_level else 0.0
