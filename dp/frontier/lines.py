"""Every sweep of a method with one mean and one penalty, kept as lines that serve any bound.

A line is the `(lam, mean, excess)` of the best policy for one candidate `nu` at one `lam`. The cutting is that of
`dp.search.cutting` for one constraint. Here it is compiled, and starts from all the lines so far, because a
frontier asks hundreds of times.
"""

import math

import numpy as np

from dp.law import FAINT, SAME, TIE
from dp.limits import Limits
from dp.methods.base import Method
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel

LAM, MEAN, EXCESS, EARLIER = range(4)
_LINE_SIZE = 32  # In triples: 32 bytes, in a table that doubles.
_SAME_LAM, SAFEST = 1e-13, math.inf


class Lines:
    """The lines of the first `count` candidates. Each links to the `EARLIER` one of its candidate."""

    def __init__(self, method: Method, count: int, limits: Limits) -> None:
        self.method, self.limits, self.nus = method, limits, method.levels[method.penalties[0]].floats[:count]
        self._table, self._used, self._latest = np.empty((8 * count, 4)), 0, np.full(count, -1)
        self.neutral, self.safest = self._sweep_all(0.0), self._sweep_all(SAFEST)

    def _sweep_all(self, lam: float) -> Floats:
        before = self._used
        while self._used - before < len(self.nus):
            self._sweep(self._used - before, lam)
        return self._table[self._latest]

    def _sweep(self, candidate: int, lam: float) -> None:
        _, first, (mean, excess) = self.method.sweep(candidate, (0.0, 1.0) if lam == SAFEST else (1.0, lam))
        if len(mean) < len(self.nus):  # A method that sweeps every candidate at once tells of its own progress.
            self.limits.tell(f"sweep {self._used + 1} among {len(self.nus)} values of nu")
        if self._used + len(self.nus) > len(self._table):
            self.limits.check(_LINE_SIZE * self._used, "the frontier's table of sweeps")
            self._table = np.concatenate([self._table, np.empty_like(self._table)])
        self._used = _append(self._table, self._used, self._latest, lam, first, mean, excess)

    def least_mean(
        self, candidates: Ints, allowance: Floats, *, ceiling: float = math.inf, enough: float = -math.inf,
        steep: float = 0.0,
    ) -> tuple[float, int, bool]:  # fmt: skip
        """The least mean with `excess <= allowance[i]` at some `candidates[i]`, that one, and if ties cannot change it.

        Means from `ceiling` up are not sought, and any mean down at `enough` ends the search. A `steep` multiplier is
        tried first, where the allowances leave no room.
        """
        lower, sides, seen = np.full(len(candidates), -math.inf), np.full((len(candidates), 2), -1), 0
        while True:
            best, at, decisive, wanted, lam = _advise(
                self._table, self._latest, seen, candidates, allowance, lower, sides, ceiling, steep
            )
            if wanted < 0 or best <= enough:
                return best, at, decisive
            seen = self._used
            self._sweep(wanted, lam)

    def cheapest(self, lam: float, tail: float) -> tuple[int, float, float]:
        """The candidate, mean and excess with the least `mean + lam * (excess + tail * nu)`."""
        while True:
            at, line, wanted = _advise_cheapest(self._table, self._latest, self.nus, lam, tail)
            if wanted < 0:
                return at, float(self._table[line, MEAN]), float(self._table[line, EXCESS])
            self._sweep(wanted, lam)


@kernel
def _append(table: Floats, used: int, latest: Ints, lam: float, first: int, mean: Floats, excess: Floats) -> int:
    for i in range(min(len(mean), len(latest) - first)):
        table[used, LAM], table[used, MEAN], table[used, EXCESS] = lam, mean[i], excess[i]
        table[used, EARLIER], latest[first + i] = latest[first + i], used
        used += 1
    return used


@kernel
def _absorb(table: Floats, line: int, seen: int, limit: float, safe: int, risky: int, lower: float) -> tuple:
    """The nearest line on each side of the limit, and the dual bound, after the lines from `seen` on."""
    while line >= seen:
        lam, excess = table[line, LAM], table[line, EXCESS]
        if lam < SAFEST:
            lower = max(lower, table[line, MEAN] + lam * (excess - limit))
        if excess <= limit and (safe < 0 or lam < table[safe, LAM]):
            safe = line
        elif excess > limit and (risky < 0 or lam > table[risky, LAM]):
            risky = line
        line = int(table[line, EARLIER])
    return safe, risky, lower


@kernel
def _mix(table: Floats, safe: int, risky: int, allowance: float, steep: float) -> tuple[float, float]:
    """The mean of the two lines' mixture, and the `lam` that could improve it, or -1."""
    safe_lam, mean, excess = table[safe, LAM], table[safe, MEAN], table[safe, EXCESS]
    tight = allowance - excess <= TIE * excess
    if safe_lam == 0 or risky < 0 or (tight and safe_lam < SAFEST):
        return mean, -1.0
    lam = max(0.0, (mean - table[risky, MEAN]) / (table[risky, EXCESS] - excess))
    mixed = mean if tight else mean - lam * (allowance - excess)
    if not table[risky, LAM] * (1 + _SAME_LAM) < lam < safe_lam * (1 - _SAME_LAM):
        return mixed, -1.0
    return mixed, max(lam, steep) if tight else lam


@kernel
def _advise(
    table: Floats, latest: Ints, seen: int, candidates: Ints, allowance: Floats, lower: Floats, sides: Ints,
    ceiling: float, steep: float,
) -> tuple[float, int, bool, int, float]:  # fmt: skip
    """The best mean so far with its candidate and certainty, and the candidate and `lam` to sweep next, or -1."""
    best, at, least, wanted, wanted_lam = math.inf, -1, math.inf, -1, 0.0
    feasible, floor = True, math.inf
    for i, candidate in enumerate(candidates):
        limit = allowance[i] * (1 + TIE) + FAINT / TIE * (allowance[i] > 0)
        safe, risky, lower[i] = _absorb(table, latest[candidate], seen, limit, sides[i, 0], sides[i, 1], lower[i])
        sides[i, 0], sides[i, 1] = safe, risky
        if safe >= 0:
            mean, lam = _mix(table, safe, risky, allowance[i], steep)
            excess, floor = table[safe, EXCESS], min(floor, lower[i])
            clear = excess == 0 or excess <= allowance[i] * (1 - TIE) - FAINT / TIE
            if mean < best or (mean == best and clear):
                best, at, feasible = mean, candidate, clear
            if lam >= 0 and lower[i] < least:
                least, wanted, wanted_lam = lower[i], candidate, lam
    decisive = at < 0 or (feasible and best - floor <= SAME * abs(best))
    return best, at, decisive, wanted if least < min(ceiling, best - TIE * abs(best)) else -1, wanted_lam


@kernel
def _value_at(table: Floats, line: int, lam: float) -> tuple[float, float, int]:
    """Bounds on one candidate's least `mean + lam * excess`, which is concave in `lam`, and the upper one's line."""
    upper, best, below, above = math.inf, line, -1, -1
    while line >= 0:
        value = table[line, MEAN] + lam * table[line, EXCESS]
        if value < upper:
            upper, best = value, line
        if table[line, LAM] <= lam and (below < 0 or table[line, LAM] > table[below, LAM]):
            below = line
        if table[line, LAM] >= lam and (above < 0 or table[line, LAM] < table[above, LAM]):
            above = line
        line = int(table[line, EARLIER])
    low, high = table[below, LAM], table[above, LAM]
    if low == lam:
        return upper, upper, best
    start = table[below, MEAN] + low * table[below, EXCESS]
    slope = table[above, EXCESS]
    if high < SAFEST:
        slope = (table[above, MEAN] + high * table[above, EXCESS] - start) / (high - low)
    return start + (lam - low) * slope, upper, best


@kernel
def _advise_cheapest(table: Floats, latest: Ints, nus: Floats, lam: float, tail: float) -> tuple[int, int, int]:
    """The best candidate and line so far, and the candidate to sweep next, or -1."""
    best, at, best_line, least, wanted, floor = math.inf, 0, 0, math.inf, -1, -math.inf
    for candidate in range(len(nus) - 1, -1, -1):
        lower, upper, line = _value_at(table, latest[candidate], lam)
        floor, charge = max(floor, lower), lam * tail * nus[candidate]  # The excess only grows as nu falls.
        if upper + charge < best:
            best, at, best_line = upper + charge, candidate, line
        if floor < upper - 1e-2 * TIE * abs(upper) and floor + charge < least:
            least, wanted = floor + charge, candidate
    return at, best_line, wanted if least < best else -1
