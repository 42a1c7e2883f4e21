"""The search over `nu` and `lam`, for any route that can sweep the augmented MDP.

For one `nu`, the constraint is `excess <= allowance`, where the excess is `E[(J - nu)+]` or `P(J >= t)`. A sweep at
`lam` finds the deterministic policy with the least `mean + lam * excess`: one line under the concave dual. Intersecting
the last line on each side of the allowance gives the next `lam`, and mixing those two policies gives the optimum.
Each sweep also bounds the dual of every other `nu`, so most are never visited.

`lam` here prices the excess. The paper's multiplier is `lam * (1 - alpha)` for CVaR.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from dp.law import FAINT, TIE
from dp.numerics.arrays import Floats, Ints

SAFEST = math.inf  # As `lam`: minimise the excess alone.
SAME = 1e-9  # Bounds on an optimum that are this near, relatively, make it exact.
_SHORTEST_CHORD = 8
_FIRST_STRIDE, _LAST_STRIDE = 1.03, 100


class Sweep(NamedTuple):
    """The mean and excess of the best policy at `lam`, for the candidates from `first` on."""

    lam: float
    first: int
    mean: Floats
    excess: Floats


class Route(Protocol):
    """`nus` are the candidates, increasing, as costs less a reference. A chance goal has one."""

    @property
    def nus(self) -> Floats: ...

    def sweep(self, candidate: int, lam: float) -> Sweep:
        """A sweep that covers this candidate, and others where they come free."""


@runtime_checkable
class Chorded(Protocol):
    """A route whose sweeps serve one candidate each, but which can bound a whole run of them."""

    def chord(self, run: slice, lam: float) -> Floats: ...


class Line(NamedTuple):
    lam: float
    mean: float
    excess: float


@dataclass(frozen=True)
class Mixture:
    """Follow the `risky` line's policy with probability `share`, else the `safe` one's. `lam` is the dual optimum."""

    candidate: int
    safe: Line
    risky: Line
    share: float
    lam: float

    @property
    def mean(self) -> float:
        return self.safe.mean + self.share * (self.risky.mean - self.safe.mean)

    @property
    def excess(self) -> float:
        return self.safe.excess + self.share * (self.risky.excess - self.safe.excess)

    def is_within_rounding(self, lower: float) -> bool:
        """Whether a lower bound on the optimum leaves no room for a better mean."""
        return self.mean - lower <= SAME * ((1 - self.share) * abs(self.safe.mean) + self.share * abs(self.risky.mean))


def weights(lam: float) -> tuple[float, float]:
    """The weights of the mean and of the excess."""
    return (0.0, 1.0) if lam == SAFEST else (1.0, lam)


def value_bounds(nus: Floats, sweep: Sweep) -> Floats:
    """Lower bounds on the swept minimum at every candidate: the excess falls with `nu`, at a slope of 1 at most."""
    on_mean, on_excess = weights(sweep.lam)
    value = on_mean * sweep.mean + on_excess * sweep.excess
    if len(value) == len(nus):
        return value
    last = sweep.first + len(value) - 1
    falls = on_excess * (nus[last + 1 :] - nus[last])
    # The margin covers the rounding of a difference between nearly equal numbers.
    beyond = value[-1] - falls - TIE * (abs(value[-1]) + falls)
    return np.concatenate([np.full(sweep.first, value[0]), value, beyond])


def with_benefit_of_doubt(allowance: Floats) -> Floats:
    """An excess that seems to be past this is truly past the allowance."""
    return allowance * (1 + TIE) + FAINT / TIE * (allowance > 0)


def with_margin(allowance: Floats) -> Floats:
    """A search within this finds only policies that are truly within the allowance."""
    return np.where(allowance > FAINT / TIE**2, allowance * (1 - 3 * TIE), np.minimum(allowance, 0))


def least_risk(route: Route, tail: float) -> tuple[float, int]:
    """The least `nu + excess / tail` of any policy, and its candidate."""
    risks = route.nus + _least_excesses(route, tail) / tail
    return float(risks.min()), int(risks.argmin())


def nearly_least_risk(route: Route, tail: float) -> Ints:
    """The candidates whose least risk may be the least of all, for all that floats can tell."""
    excess = _least_excesses(route, tail)
    return np.flatnonzero(_risks(route.nus, excess, tail, -1) <= _risks(route.nus, excess, tail, 1).min())


def _risks(nus: Floats, excess: Floats, tail: float, side: int) -> Floats:
    """`nu + excess / tail`, moved to one side by as much as it may be off."""
    return nus + side * 4 * np.spacing(np.abs(nus)) + (excess * (1 + side * TIE) + side * FAINT / TIE) / tail


def _least_excesses(route: Route, tail: float) -> Floats:
    """Infinite for the candidates that are ruled out unswept."""
    nus = route.nus
    lower, excess, best = _risks(nus, np.zeros(len(nus)), tail, -1), np.full(len(nus), math.inf), math.inf
    while (lower < best).any():
        run = _most_promising(lower, best)
        sweep = route.sweep(_middle(run), SAFEST)
        if _has_chord(route, run):
            lower[run] = np.maximum(lower[run], _risks(nus[run], route.chord(run, SAFEST), tail, -1))  # type: ignore[attr-defined]
        lower = np.maximum(lower, _risks(nus, value_bounds(nus, sweep), tail, -1))
        swept = slice(sweep.first, sweep.first + len(sweep.excess))
        excess[swept], lower[swept] = sweep.excess, math.inf
        best = min(best, float(_risks(nus[swept], sweep.excess, tail, 1).min()))
    return excess


def _middle(run: slice) -> int:
    return int(run.start + run.stop) // 2


def _has_chord(route: Route, run: slice) -> bool:
    return run.stop - run.start >= _SHORTEST_CHORD and isinstance(route, Chorded)


def _most_promising(lower: Floats, best: float) -> slice:
    """The run of open candidates that holds the least bound."""
    least = int(lower.argmin())
    closed = np.concatenate([[-1], np.flatnonzero(lower >= best), [len(lower)]])
    after = int(np.searchsorted(closed, least))
    return slice(int(closed[after - 1]) + 1, int(closed[after]))


class Search:
    """Minimise the mean subject to `excess <= allowance[i]` for some candidate `i`.

    An excess that passes its allowance only by rounding counts as within it, so `lower_bound` is always sound. The
    search stops once no candidate can gain more than `gap`, or than rounding. A guess at `lam` saves sweeps.
    """

    def __init__(self, route: Route, allowance: Floats, *, gap: float = 0.0, lam: float | None = None) -> None:
        self.route, self.allowance, self.gap = route, allowance, gap
        self.limit = with_benefit_of_doubt(allowance)
        self.lower = np.where(self.limit < 0, math.inf, -math.inf)
        self.settled = np.zeros(len(allowance), np.bool_)
        self.best: Mixture | None = None
        # For each candidate, the nearest line on each side of its allowance, as rows (lam, mean, excess).
        self._safe = np.full((3, len(allowance)), math.nan)
        self._risky = np.full((3, len(allowance)), math.nan)
        self._swept_lam = 0.0
        self._last_lam, self._stride = lam or 0.0, _FIRST_STRIDE if lam else math.inf

    def run(self) -> "Search":
        while True:
            open_bounds = np.where(self.settled, math.inf, self.lower)
            if (open_bounds < self._cutoff).any():
                self._visit(open_bounds)
            elif self.best and not self.gap and not self.settled[self.best.candidate]:
                self._refine(self.best.candidate)  # Its value is proved, but its `lam` is not yet a dual optimum.
            else:
                return self

    @property
    def lower_bound(self) -> float:
        return min(float(self.lower.min()), self.best.mean if self.best else math.inf)

    def is_decisive(self, *, trust_zero: bool) -> bool:
        """Whether the best mixture is the optimum whichever way the ties fall."""
        assert self.best is not None
        excess, allowance = self.best.safe.excess, self.allowance[self.best.candidate]
        feasible = excess <= allowance * (1 - TIE) - FAINT / TIE or (trust_zero and excess == 0)
        return feasible and self.best.is_within_rounding(self.lower_bound)

    @property
    def _cutoff(self) -> float:
        if self.best is None:
            return math.inf
        return self.best.mean - max(self.gap, TIE * abs(self.best.mean))

    def _visit(self, open_bounds: Floats) -> None:
        least = int(open_bounds.argmin())
        if not (math.isnan(self._safe[0, least]) and math.isnan(self._risky[0, least])):
            self._refine(least)
            return
        run = _most_promising(open_bounds, self._cutoff)
        middle = _middle(run)
        self._refine(middle)
        if _has_chord(self.route, run):
            # Finishing the middle gives a policy to beat, and a multiplier that suits its neighbours.
            self._stride = _FIRST_STRIDE if self._last_lam else math.inf
            while not self.settled[middle] and self.lower[middle] < self._cutoff:
                self._refine(middle)
            if self._swept_lam:
                self._raise_bounds(run, self.route.chord(run, self._swept_lam), self._swept_lam)  # type: ignore[attr-defined]

    def _raise_bounds(self, run: slice, value: Floats, lam: float) -> None:
        """`value` is at most the swept minimum at `lam`."""
        if lam == SAFEST:
            self.lower[run][value > self.limit[run]] = math.inf
        else:
            np.maximum(self.lower[run], value - lam * self.limit[run], out=self.lower[run])

    def absorb(self, sweep: Sweep) -> None:
        """Learn from a sweep, which may have been made for another allowance."""
        self._raise_bounds(slice(None), value_bounds(self.route.nus, sweep), sweep.lam)
        self._swept_lam = sweep.lam or self._swept_lam
        swept = slice(sweep.first, sweep.first + len(sweep.excess))
        feasible = sweep.excess <= self.limit[swept]
        safe, risky = self._safe[:, swept], self._risky[:, swept]
        for side, nearer in ((safe, feasible & ~(safe[0] <= sweep.lam)), (risky, ~feasible & ~(risky[0] >= sweep.lam))):
            np.copyto(side[0], sweep.lam, where=nearer)
            np.copyto(side[1], sweep.mean, where=nearer)
            np.copyto(side[2], sweep.excess, where=nearer)

    def _lines(self, candidate: int) -> tuple[Line, Line]:
        return Line(*self._safe[:, candidate].tolist()), Line(*self._risky[:, candidate].tolist())

    def _refine(self, candidate: int) -> None:
        """One more sweep for this candidate, or the finding that it needs none."""
        safe, risky = self._lines(candidate)
        if safe.lam == 0:
            self.settled[candidate] = True
            roomiest = int(np.where(self._safe[0] == 0, self.allowance - self._safe[2], -math.inf).argmax())
            neutral = self._lines(roomiest)[0]
            self._settle(Mixture(roomiest, neutral, neutral, 0.0, 0.0))
        elif math.isnan(safe.lam) or math.isnan(risky.lam):
            self.absorb(self.route.sweep(candidate, self._other_side(safe, risky)))
        else:
            self._cut(self._mixture(candidate, safe, risky))

    def _other_side(self, safe: Line, risky: Line) -> float:
        """A `lam` that may give the missing line: ever further from a guess, and in the end 0 or the safest."""
        if math.isnan(safe.lam) and math.isnan(risky.lam):
            return self._last_lam  # That of a neighbour often rules a candidate out at once.
        stride, self._stride = self._stride, self._stride**4 if self._stride < _LAST_STRIDE else math.inf
        if math.isnan(safe.lam):
            return risky.lam * stride if risky.lam else SAFEST
        return safe.lam / stride if safe.lam < SAFEST else 0.0

    def _mixture(self, candidate: int, safe: Line, risky: Line) -> Mixture:
        spread = risky.excess - safe.excess
        lam = max(0.0, (safe.mean - risky.mean) / spread)
        room = float(self.allowance[candidate]) - safe.excess
        worth_mixing = lam > 0 and room > TIE * safe.excess
        return Mixture(candidate, safe, risky, room / spread if worth_mixing else 0.0, lam)

    def _cut(self, mixture: Mixture) -> None:
        safe, risky, lam = mixture.safe, mixture.risky, mixture.lam
        self._offer(mixture)
        if not risky.lam < lam < safe.lam:  # One of the two lines is already optimal where they cross.
            self._settle(mixture)
            return
        sweep = self.route.sweep(mixture.candidate, lam)
        self.absorb(sweep)
        self._last_lam = lam
        mean, excess = (float(column[mixture.candidate - sweep.first]) for column in (sweep.mean, sweep.excess))
        gain = (safe.mean - mean) + lam * (safe.excess - excess)
        if gain <= TIE * 1e-2 * (abs(mean) + lam * excess):
            self._settle(mixture)

    def _offer(self, mixture: Mixture) -> None:
        if self.best is None or mixture.mean <= self.best.mean:
            self.best = mixture

    def _settle(self, mixture: Mixture) -> None:
        self._offer(mixture)
        self.settled[mixture.candidate] = True
