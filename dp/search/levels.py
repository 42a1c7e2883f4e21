"""The search over levels, for any method.

The optimum is the least of the LPs at each choice of levels, and it is not convex or unimodal in them. But every sweep
bounds the dual at every choice, so the search refines only the candidate with the least bound, and most are never seen.
"""

import math
from collections.abc import Sequence

import numpy as np

from dp.law import FAINT, TIE
from dp.methods.base import Method, Sweep
from dp.numerics.arrays import Floats, Ints
from dp.search.cutting import FIRST_STRIDE, Cutting, Line, Mixture, Prices
from dp.search.history import History
from dp.search.rows import Rows

Asked = list[tuple[Prices, int]]  # Each with the candidate that it was asked for.


class Search:
    """The least objective of `rows` within `allowance[row, candidate]`.

    It stops once no candidate can gain more than `gap`, or than a `share` of the best. A `guess` at the prices saves
    sweeps. A method that keeps its sweeps can be `asked` for those of earlier searches first, and the list is added to.
    """

    def __init__(
        self, rows: Rows, allowance: Floats, *,
        gap: float = 0.0, share: float = TIE, guess: Prices | None = None, stride: float = FIRST_STRIDE,
        asked: Asked | None = None,
    ) -> None:  # fmt: skip
        self.rows, self.method, self.allowance, self.gap, self._share = rows, rows.method, allowance, gap, share
        self._asked, self._stride = [] if asked is None else asked, stride
        self.lower = np.full(allowance.shape[1], -math.inf)
        self.best: Mixture | None = None
        self._settled = np.zeros(len(self.lower), np.bool_)
        self._guess = guess or (1, *[0.0] * (len(allowance) - 1))
        self._cuttings: dict[int, tuple[Cutting, int]] = {}
        self._history, self._room = History(rows, allowance), np.zeros(0)
        for row, own in zip(rows.matrix[1:], allowance[1:], strict=True):
            if not any(row[: len(self.method.means)]):  # Penalties are never negative.
                self.lower[own < 0] = math.inf
        for prices, candidate in self._asked:
            self._sweep(prices, min(candidate, len(self.lower) - 1))

    def seed(self, candidate: int, lines: Sequence[Line]) -> None:
        """Start from policies that another search found."""
        self._cutting(candidate).add([self.rows.line(None, line.weights, line.figures) for line in lines])

    def run(self) -> "Search":
        while True:
            bounds = np.where(self._settled, math.inf, self.lower)
            if bounds[least := int(bounds.argmin())] < self._cutoff:
                self._visit(least, bounds)
            elif self.best and not self.gap and not self._settled[self.best.candidate]:
                self._refine(self.best.candidate)  # Its value is proved, but its prices are not yet a dual optimum.
            else:
                return self

    @property
    def lower_bound(self) -> float:
        return min(float(self.lower.min()), self.best.value if self.best else math.inf)

    def lines(self, candidate: int) -> list[Line]:
        return self._cutting(candidate).lines

    def keep_to(self, candidate: int) -> None:
        """Give up the other candidates."""
        self.lower[np.arange(len(self.lower)) != candidate], self.best = math.inf, None
        self._offer(self._cutting(candidate))

    @property
    def _cutoff(self) -> float:
        return math.inf if self.best is None else self.best.value - max(self.gap, self._share * abs(self.best.value))

    def _visit(self, least: int, bounds: Floats) -> None:
        if self.best is None and len(self._room):  # A feasible policy is soonest found where there is the most room.
            least = int(np.where(bounds < math.inf, self._room, -math.inf).argmax())
        if least in self._cuttings or self.method.sweeps_every_level:
            self._refine(least)
            return
        run = most_promising(self.method, bounds, self._cutoff)
        self._refine(centre := middle(run))
        if self.method.has_chord(run):
            # Finishing the middle gives a policy to beat, and prices that suit its neighbours.
            while not self._settled[centre] and self.lower[centre] < self._cutoff:
                self._refine(centre)
            prices, weights = self._history.asked[-1]
            if any(weights[len(self.method.means) :]):
                self._raise_bounds(run, self.method.chord(run, weights), prices)

    def _cutting(self, candidate: int) -> Cutting:
        """With the lines of every sweep that has covered the candidate."""
        cutting, seen = self._cuttings.get(candidate) or (
            Cutting(candidate, self.allowance[:, candidate].tolist(), self._guess, stride=self._stride),
            0,
        )
        if lines := self._history.lines(candidate, seen):
            cutting.add(lines)
        self._cuttings[candidate] = cutting, len(self._history.asked)
        return cutting

    def _refine(self, candidate: int) -> None:
        """One more sweep for this candidate, or the finding that it needs none."""
        cutting = self._offer(self._cutting(candidate))
        if not cutting.settled and (self.lower[candidate] < self._cutoff or self._is_best(candidate)):
            self._sweep(prices := cutting.next_prices(), candidate)
            self._asked.append((prices, candidate))

    def _sweep(self, prices: Prices, candidate: int) -> None:
        self._absorb(prices, self.method.sweep(candidate, self.rows.weights(prices)))
        self._offer(self._cutting(candidate))

    def _is_best(self, candidate: int) -> bool:
        return self.best is not None and self.best.candidate == candidate

    def _offer(self, cutting: Cutting) -> Cutting:
        mixture = cutting.mixture
        if mixture and (self.best is None or mixture.value < self.best.value or self._is_best(cutting.candidate)):
            self.best = mixture
        if mixture and any(mixture.prices[1:]):
            self._guess = mixture.prices
        self._settled[cutting.candidate] = cutting.settled
        if cutting.settled and not mixture:
            self.lower[cutting.candidate] = math.inf
        return cutting

    def _absorb(self, prices: Prices, sweep: Sweep) -> None:
        self._raise_bounds(slice(None), self.method.bounds(sweep), prices)
        self._history.add(prices, sweep)
        if sweep.figures.shape[1] > 1 and not (self.best and any(prices[1:])):
            room = self.allowance - np.array(self.rows.matrix) @ sweep.figures
            self._room = room[np.argmax([any(term.has_free_level for _, term in row) for row in self.rows.sums])]
            feasible = np.flatnonzero((room[1:] >= 0).all(axis=0) & (self.lower < math.inf))
            if len(feasible) and not any(prices[1:]):
                # If the constraints cost nothing, the level with the most room is the value at risk.
                self._offer(self._cutting(int(feasible[self._room[feasible].argmax()])))

    def _raise_bounds(self, run: slice, value: Floats, prices: Prices) -> None:
        """`value` is at most the swept minimum at these prices."""
        bound = value - np.array(prices, float) @ self.allowance[:, run]
        if prices[0]:
            np.maximum(self.lower[run], bound, out=self.lower[run])
        else:
            self.lower[run][bound > 0] = math.inf


def most_promising(method: Method, lower: Floats, best: float) -> slice:
    """The run of open candidates that holds the least bound, and differs only in the last level."""
    least, length = int(lower.argmin()), method.shape[-1] if method.shape else 1
    first = least - least % length
    closed = np.concatenate([[-1], np.flatnonzero(lower[first : first + length] >= best), [length]]) + first
    after = int(np.searchsorted(closed, least))
    return slice(int(closed[after - 1]) + 1, int(closed[after]))


def middle(run: slice) -> int:
    return int(run.start + run.stop) // 2


def least_risks(method: Method) -> tuple[float, Ints]:
    """The least value of a method's only penalty term, and the candidates that may attain it."""
    (term,) = method.penalties
    nus, tail = method.levels[term].floats + float(term.offset(method.levels[term].reference)), float(term.tail)
    weights = *[0.0] * len(method.means), 1.0

    def risks(run: slice, excess: Floats | float, side: int) -> Floats:
        """Moved to one side by as much as they may be off."""
        return (
            nus[run] + side * 4 * np.spacing(np.abs(nus[run])) + (excess * (1 + side * TIE) + side * FAINT / TIE) / tail
        )

    every = slice(None)
    lower, excess, best = risks(every, 0.0, -1), np.full(len(nus), math.inf), math.inf
    while (lower < best).any():
        run = most_promising(method, lower, best)
        sweep = method.sweep(middle(run), weights)
        if method.has_chord(run):
            lower[run] = np.maximum(lower[run], risks(run, method.chord(run, weights), -1))
        lower = np.maximum(lower, risks(every, method.bounds(sweep), -1))
        swept = slice(sweep.first, sweep.first + sweep.figures.shape[1])
        excess[swept], lower[swept] = sweep.figures[-1], math.inf
        best = min(best, float(risks(swept, sweep.figures[-1], 1).min()))
    return float((nus + excess / tail).min()), np.flatnonzero(risks(every, excess, -1) <= best)
