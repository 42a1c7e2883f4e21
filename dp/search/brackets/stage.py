"""The search on one grid: the bound that its sweeps prove, and a policy that is guaranteed to meet the constraints."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate.counting import Counting
from dp.evaluate.guarantee import Guarantee, error_size
from dp.law import TIE
from dp.methods.grid.method import GridMethod
from dp.methods.grid.sweeps import Grid
from dp.methods.remainder import still_to_spend
from dp.numerics.arrays import Bracket, Floats
from dp.programme import Programme
from dp.search.answer import Answer
from dp.search.brackets.mixing import Mixer, without_memory
from dp.search.cutting import FIRST_STRIDE, Mixture, Prices
from dp.search.levels import Asked, Search
from dp.search.rows import Rows
from dp.terms import ChanceTerm, MeanTerm, QuantileTerm, Term

_SEARCH_SHARE, _SEVERAL_LEVELS_SHARE = 0.1, 0.3  # Of the tolerance, what a search may leave open.
_MARGIN = 18  # In standard deviations of the count's error.
_ATTEMPTS, _LONGEST_STRIDE = 6, 1.5


class Statement(NamedTuple):
    """A quantile is `searched` as the least level at which a chance is small. That chance is then the `quantile`."""

    given: Programme
    searched: Programme
    quantile: Term | None

    @classmethod
    def of(cls, given: Programme) -> "Statement":
        if not (given.objective and isinstance(term := given.terms[0], QuantileTerm)):
            return cls(given, given, None)
        # Its level is set by the candidates. This one only keeps it apart from the user's own chances.
        rarely = term.at_most(Fraction(1, 10**400))
        return cls(
            given, dataclasses.replace(given, objective=(), constraints=(*given.constraints, rarely)), rarely.term
        )


class TieBreak(NamedTuple):
    """The mean that breaks ties is added to the objective with a small `weight`. That adds `most` at most."""

    weight: float = 0.0
    term: MeanTerm | None = None
    most: float = 0.0


class Stage:
    """`asked` lists the sweeps that the grid has made for programmes like this one."""

    def __init__(
        self, statement: Statement, grid: Grid, spans: Mapping[Term, Bracket], asked: Asked, tie_break: TieBreak
    ) -> None:
        self.statement, self.asked, programme = statement, asked, statement.searched
        if tie_break.term:
            objective = *programme.objective, (Fraction(tie_break.weight), tie_break.term)
            programme = dataclasses.replace(programme, objective=objective)
        self.method = method = GridMethod(programme, grid, spans)
        self.rows, self._tie_break = Rows.of(method, programme), tie_break
        self.allowance = self.rows.hopeful
        # What each row gains as each penalty's level rises.
        self._rises = np.array(self.rows.matrix)[:, len(method.means) :] * [
            float(term.tail) * term.has_free_level for term in method.penalties
        ]
        if term := statement.quantile:
            weight = self._rises[0, method.penalties.index(term)] = float(statement.given.objective[0][0])  # type: ignore[arg-type]
            self.allowance[0] -= (
                weight * np.broadcast_to(method.along(term, method.edges[term][1:]), method.shape).ravel()
            )
        self.best: Mixture | None = None
        self._guess: Prices | None = None
        self._proved, self._proofs, self._stride = np.full(self.allowance.shape[1], -math.inf), 0, FIRST_STRIDE
        self.counted: tuple[float, float] | None = None

    def _searched(self, allowance: Floats) -> Search:
        search = Search(self.rows, allowance, gap=self._gap, share=self._share, guess=self._guess, stride=self._stride, asked=self.asked)
        with contextlib.suppress(TooLargeError):  # Many levels may take more sweeps than the limit allows.
            search.run()
        return search

    def try_first(self, before: Mixture) -> None:
        """One sweep at the prices of a coarser grid's mixture. The spread of its own prices is a good first stride."""
        self._guess = before.prices
        if self.method.sweeps_every_level and not self.asked:
            self.asked.append((before.prices, 0))
        asked = np.array([line.prices for line in before.lines], float)
        if len(asked) > 1:
            ratios = asked.max(axis=0) / np.maximum(asked.min(axis=0), 1e-300)
            self._stride = float(np.clip(ratios.max(), self._stride, _LONGEST_STRIDE))

    def search(self, tolerance: float, width: float, floor: float) -> None:
        """`width` is that of the bracket so far. A search need not be much finer than the next will be."""
        self._share = tolerance * (_SEARCH_SHARE if self.method.sweeps_every_level else _SEVERAL_LEVELS_SHARE)
        self._gap = max(_SEARCH_SHARE * floor, width / 200 if width < math.inf else 0, 1e-300)
        self.best = self._searched(self.allowance).best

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
    def spacing(self) -> float:
        prices, candidate = self.asked[-1]
        return self.method.swept(candidate, self.rows.weights(prices)).start.spacing

    def realised(self, unit: float, width: float) -> Answer | None:
        """A guarantee is a little worse than the estimate, so the search is run again with the bounds tightened by that.

        It stops once the room left in the constraints is worth little beside `width`.
        """
        mixture, best, mixers = self.best, None, dict[object, Mixer]()
        misses, unit = np.zeros(len(self.allowance)), min(unit, self.spacing)
        before = misses + math.nan, misses
        for attempt in range(_ATTEMPTS):
            if mixture is None:
                break
            answer, rows = self._evaluated(mixture, unit, mixers)
            prices, allowance = np.array(mixture.prices, float), self.allowance[:, mixture.candidate]
            excess = np.r_[0, rows]
            if (excess <= 0).all():
                best = answer if best is None or answer.optimum[1] < best.optimum[1] else best
                if -prices @ excess <= 0.12 * width:
                    break
            expected = np.array(self.rows.matrix) @ mixture.figures - allowance
            with np.errstate(divide="ignore", invalid="ignore"):
                slope = (excess - before[0]) / (expected - before[1])
                safety = np.fmin(0.03 * width / len(prices) / prices, np.abs(excess - expected) + 1e-9 * np.abs(allowance))
            before, misses = (excess, expected), misses + (excess > 0) * (attempt > 0)
            wanted = expected - (excess + safety * 2.5**misses) / np.where((slope > 0.3) & (slope < 4), slope, 1)
            search = self._searched(self.allowance + np.r_[0, wanted[1:]][:, None])
            # At other levels the guarantee would be worse by another amount.
            same = search.mixture(mixture.candidate)
            mixture = same if same and search.best and same.value <= search.best.value + 0.15 * width else search.best
        return best

    def _under(self, unit: float) -> float:
        """The units by which a policy aims under a threshold. It piles mass there, and its count's error must seldom
        carry that over: less often than the chance itself, and ever less so as the unit shrinks. Never, for a chance of 0.
        """
        grid, model = self.method.grid, self.method.model
        size = error_size(model, unit, grid.steps)
        seldom = grid.scales.min() * min(0.1, 300 * size * unit / (self.spacing * grid.cells))
        errors = size * math.sqrt(-2 * math.log(seldom)) if seldom else math.inf
        return min(errors, grid.steps + 2) + still_to_spend(model, grid.steps)[1] / unit

    def _evaluated(self, mixture: Mixture, unit: float, mixers: dict[object, Mixer]) -> tuple[Answer, list[float]]:
        """The mixture's policy with its guarantees, and by how much those pass the bounds, in the units of the rows."""
        method, (given, searched, quantile), grid = self.method, self.statement, self.method.grid
        model, budgets = method.model, method.budgets(mixture.candidate)
        unit = max(unit, float(np.abs(budgets).max()) / 2**48)
        size, under = error_size(model, unit, grid.steps), self._under(unit)
        aim = budgets[0] - under * unit * any(not term.slope and term != quantile for term in method.penalties)
        weights, shares = zip(*sorted(mixture.policies), strict=True)
        if (key := (mixture.candidate, weights)) not in mixers:
            mixers.clear()
            sweeps, margin = [method.swept(mixture.candidate, own) for own in weights], under + _MARGIN * size
            mixers[key] = Mixer(grid, sweeps, aim, unit, math.ceil(margin))
        policy = mixers[key].mixed(shares)
        counting = Counting(model, policy, grid.limits)
        self.counted = unit, counting.size
        guarantee, terms = Guarantee(counting, given.tails), dict.fromkeys([*method.means, *given.tails])
        found = {term: guarantee.figure(term) for term in given.tails}
        figures = {term: figure for term, (figure, _) in found.items()}
        for term, cost in zip(method.means, method.step_costs, strict=True):
            figures[term] = counting.mean(cost, guarantee.played)
        excess = [float((Fraction(figures[term]) - bound) * term.tail) for term, bound in given.constraints]
        if isinstance(quantile, ChanceTerm):
            level = Fraction(budgets[method.penalties.index(quantile)] + under * unit)
            excess.append(
                guarantee.figure(dataclasses.replace(quantile, threshold=level))[0]
                - float(searched.constraints[-1].bound)
            )
        value = sum((float(weight) * figures[term] for weight, term in given.objective), 0.0)
        priced = zip(mixture.prices[1:], given.constraints, strict=False)
        multipliers = None if quantile else tuple(float(price * constraint.term.tail) for price, constraint in priced)
        levels = {term: level for term, (_, level) in found.items()}
        optimum = -math.inf, value + 0.1 * TIE * abs(value)
        return Answer(
            method.name, without_memory(policy, model.legal), optimum, figures, levels, multipliers, exact=False
        ), excess
