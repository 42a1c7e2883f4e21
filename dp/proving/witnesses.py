"""Exact optima with their dual witnesses. Floats rule out the clear cases, and fractions settle the close ones."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.limits import Limits
from dp.methods.rational import RationalMethod
from dp.methods.unrolled import UnrolledMethod
from dp.programme import Programme
from dp.search.cutting import Mixture
from dp.search.levels import Search, least_risks
from dp.search.master import Master
from dp.search.rows import Rows
from dp.search.ties import mixture_in_fractions
from dp.unroll import unroll

MAX_TRANSITIONS = 20_000_000
_MOST_SWEEPS, _DIGITS = 12, 6
_MARGIN = 1e-9  # Floats are trusted only where a bound holds by this much, relative to its terms.
_SAFEST = 0, 1


class Witness(NamedTuple):
    """No `nu` from `low` to `high` does better, as the paper's multiplier `lam` shows. None: by the risk alone."""

    low: Fraction
    high: Fraction
    lam: Fraction | None


class Prover:
    """For the mean and one penalty term, in costs. A term with a fixed level has 0 as its only `nu`."""

    def __init__(self, programme: Programme) -> None:
        model, graph = programme.model, unroll(programme.model, MAX_TRANSITIONS)
        unbounded = dataclasses.replace(programme, objective=((Fraction(1), programme.tails[0]),), constraints=())
        self.floats = UnrolledMethod(unbounded, graph, Limits())
        self.exact, (self.term,) = RationalMethod(self.floats, None), self.floats.penalties
        self.nus = [self.term.offset(level) for level in self.floats.levels[self.term].exact.fractions()]
        self.cost_size = float(np.abs(model.cost.floats).max()) * len(graph.layers)

    def _rows(self, bound: Fraction) -> Rows:
        sums = ((Fraction(1), self.floats.means[0]),), ((self.term.tail, self.term),)
        return Rows(self.floats, sums, (Fraction(0), bound * self.term.tail))

    def at(self, candidate: int, bound: Fraction, lam: float = 1.0) -> Mixture | None:
        return mixture_in_fractions(dataclasses.replace(self._rows(bound), method=self.exact), candidate, (1, lam))

    def _room(self, candidate: int, excess: float) -> Fraction:
        """A lower bound on the true `excess / tail`, from one in floats."""
        nu = self.nus[candidate]
        return Fraction(excess - _MARGIN * (abs(excess) + float(nu - self.nus[0] + abs(nu) / 10**6))) / self.term.tail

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
            return self.nus[candidate] + self.exact.sweep(candidate, _SAFEST).figures[1, 0] / self.term.tail, candidate

        best = risk_at(int(least_risks(self.floats)[1][-1]))

        def witness_for(candidate: int) -> tuple[Fraction, None]:
            nonlocal best
            reach = best[0] - self._room(candidate, self.floats.sweep(candidate, _SAFEST).figures[1, 0])
            if reach > self.nus[candidate] and candidate != best[1]:
                best = min(best, risk_at(candidate))
            return min(reach, self.nus[candidate]), None

        witnesses = self._cover(best[0], witness_for)
        return *best, witnesses

    def guess(self, bound: Fraction) -> Mixture | None:
        """The exact optimum at the `nu` that is best in floats, if that is feasible."""
        best = Search(rows := self._rows(bound), rows.hopeful).run().best
        return best and self.at(best.candidate, bound, best.prices[1])

    def least_mean(self, bound: Fraction, best: Mixture) -> tuple[Mixture, list[Witness]]:
        """The optimum and its witnesses, from any feasible mixture."""
        lam, tail = float(min(best.prices[1], 10**300)) or 1.0, self.term.tail

        def witness_for(candidate: int) -> tuple[Fraction, Fraction | None]:
            nonlocal best, lam
            found: Mixture | None = best
            if candidate != best.candidate:
                excess, lam = self._widest(
                    candidate, lam, float(best.value), float((bound - self.nus[candidate]) * tail)
                )
                if (reach := bound - self._room(candidate, excess)) <= self.nus[candidate]:
                    return reach, Fraction(repr(lam)) * tail
                found = self.at(candidate, bound, lam)
            if found is None:
                return self.nus[candidate], None
            best = min(best, found, key=lambda one: one.value)
            # A multiplier of 0 says that no policy at all has a better mean.
            return self.nus[candidate if found.prices[1] else 0], found.prices[1] * tail

        if not best.prices[1]:
            return best, [Witness(self.nus[0], self.nus[-1], Fraction(0))]
        witnesses = self._cover(bound, witness_for)
        return best, witnesses

    def _widest(self, candidate: int, lam: float, mean: float, needed: float) -> tuple[float, float]:
        """A lower bound on the excess of policies no dearer than `mean`, with the `lam` that shows it.

        It is nearly the best such bound, or else that falls short of the `needed` excess too.
        """
        master, factor = Master([mean]), 1.02
        found: list[tuple[float, float]] = []
        while len(found) < _MOST_SWEEPS:
            lam = float(f"{lam:.{_DIGITS}g}")
            its_mean, excess = self.floats.sweep(candidate, (1, lam)).figures[:, 0].tolist()
            found.append((excess + (its_mean - mean - _MARGIN * self.cost_size) / lam, lam))
            master.add([excess, its_mean])
            most, _, (feasible, price) = master.solve()
            if not (feasible and price):
                lam, factor = lam * factor if feasible else lam / factor, min(factor**3, 10)
            elif most <= needed or max(found)[0] > (needed + 3 * most) / 4:
                break
            else:
                lam = 1 / price
        return max(found)
