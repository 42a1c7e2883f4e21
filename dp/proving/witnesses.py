"""Exact optima with their dual witnesses. Floats rule out the clear cases, and fractions settle the close ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.methods.rational import ZERO, Blend, RationalModel
from dp.methods.unrolled import BellmanRoute
from dp.model import Model
from dp.search.levels import SAFEST, Line, Search, least_risk
from dp.unroll import unroll

MAX_TRANSITIONS = 20_000_000
_MOST_SWEEPS, _DIGITS = 12, 6
_MARGIN = 1e-9  # Floats are trusted only where a bound holds by this much, relative to its terms.


class Witness(NamedTuple):
    """No `nu` from `low` to `high` does better, as the paper's multiplier `lam` shows. None: by the risk alone."""

    low: Fraction
    high: Fraction
    lam: Fraction | None


class Prover:
    """All figures are costs. A chance goal has a `threshold`, a `tail` of 1, and 0 as its only `nu`."""

    def __init__(self, model: Model, tail: Fraction, threshold: Fraction | None = None) -> None:
        graph = unroll(model, MAX_TRANSITIONS)
        self.tail, self.threshold = tail, threshold
        self.exact = RationalModel(model, chance=threshold is not None)
        self.nus = graph.totals.fractions() if threshold is None else [ZERO]
        self.route = BellmanRoute(graph, self.nus[0] if threshold is None else threshold, chance=threshold is not None)
        self.cost_size = float(np.abs(model.cost.floats).max()) * len(graph.layers)

    def _level(self, candidate: int) -> Fraction:
        return self.nus[candidate] if self.threshold is None else self.threshold

    def _optimum_at(self, candidate: int, bound: Fraction, lam: float) -> Blend | None:
        allowance = (bound - self.nus[candidate]) * self.tail
        return self.exact.optimum(self._level(candidate), allowance, Fraction(f"{lam:.9g}"))

    def _sweep(self, candidate: int, lam: float) -> Line:
        sweep = self.route.sweep(candidate, lam)
        return Line(lam, float(sweep.mean[0]), float(sweep.excess[0]))

    def _room(self, candidate: int, line: Line, mean: float = 0.0) -> Fraction:
        """A lower bound on `excess / tail` at this candidate, among policies no dearer than `mean`."""
        gain = (line.mean - mean - _MARGIN * self.cost_size) / line.lam
        return Fraction(line.excess + gain - _MARGIN * (line.excess + self.route.nus[candidate])) / self.tail

    def _cover(self, bound: Fraction, witness_for: Callable[[int], tuple[Fraction, Fraction | None]]) -> list[Witness]:
        """Work down from the bound. `witness_for` gives the least `nu` that a witness reaches, and its `lam`."""
        witnesses, candidate = [], bisect_right(self.nus, bound) - 1
        while candidate >= 0:
            reach, lam = witness_for(candidate)
            lowest = bisect_left(self.nus, reach)
            witnesses.append(Witness(self.nus[lowest], self.nus[candidate], lam))
            candidate = lowest - 1
        return witnesses[::-1]

    def least_risk(self) -> tuple[Fraction, int, list[Witness]]:
        """The least risk, a candidate that attains it, and the witnesses."""

        def risk_at(candidate: int) -> tuple[Fraction, int]:
            return self.nus[candidate] + self.exact.sweep(self._level(candidate), None).excess / self.tail, candidate

        best = risk_at(least_risk(self.route, float(self.tail))[1])

        def witness_for(candidate: int) -> tuple[Fraction, None]:
            nonlocal best
            reach = best[0] - self._room(candidate, self._sweep(candidate, SAFEST))
            if reach > self.nus[candidate] and candidate != best[1]:
                best = min(best, risk_at(candidate))
            return min(reach, self.nus[candidate]), None

        witnesses = self._cover(best[0], witness_for)
        return *best, witnesses

    def guess(self, bound: Fraction) -> Blend | None:
        """The exact optimum at the `nu` that is best in floats, if that is feasible."""
        offset = float(bound - self.nus[0])
        best = Search(self.route, (offset - self.route.nus) * float(self.tail)).run().best
        return None if best is None else self._optimum_at(best.candidate, bound, best.lam)

    def at(self, candidate: int, bound: Fraction) -> Blend:
        blend = self._optimum_at(candidate, bound, 1.0)
        assert blend is not None
        return blend

    def least_mean(self, bound: Fraction, best: Blend) -> tuple[Blend, list[Witness]]:
        """The optimum and its witnesses, from any feasible blend."""
        lam = float(best.lam) or 1.0

        def witness_for(candidate: int) -> tuple[Fraction, Fraction | None]:
            nonlocal best, lam
            blend: Blend | None = best
            if self._level(candidate) != best.level:
                needed = float((bound - self.nus[candidate]) * self.tail)
                line = self._widest(candidate, lam, float(best.mean), needed)
                lam, room = line.lam, self._room(candidate, line, float(best.mean))
                if bound - room <= self.nus[candidate]:
                    return bound - room, Fraction(repr(lam)) * self.tail
                blend = self._optimum_at(candidate, bound, lam)
            if blend is None:
                return self.nus[candidate], None
            best = min(best, blend, key=lambda one: one.mean)
            # A multiplier of 0 says that no policy at all has a better mean.
            return self.nus[candidate if blend.lam else 0], blend.lam * self.tail

        witnesses = self._cover(bound, witness_for) if best.lam else [Witness(self.nus[0], self.nus[-1], ZERO)]
        return best, witnesses

    def _widest(self, candidate: int, lam: float, mean: float, needed: float) -> Line:
        """A line whose room is nearly the most that any has, or passes the `needed` excess if any does."""
        lines: list[Line] = []
        factor = 1.02
        while len(lines) < _MOST_SWEEPS:
            lines.append(self._sweep(candidate, float(f"{lam:.{_DIGITS}g}")))
            best = max(lines, key=lambda line: self._room(candidate, line, mean))
            cheap = max((line for line in lines if line.mean <= mean), default=None)
            dear = min((line for line in lines if line.mean > mean), default=None)
            if cheap and dear and cheap.excess > dear.excess:
                lam = (dear.mean - cheap.mean) / (cheap.excess - dear.excess)
                most = cheap.excess - (mean - cheap.mean) / lam
                if most <= needed or self._room(candidate, best, mean) * self.tail > (needed + 3 * most) / 4:
                    break
            else:
                lam, factor = lam * factor if cheap else lam / factor, min(factor**3, 10)
        return best
