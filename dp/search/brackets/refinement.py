"""A bracket on the optimum of a programme, from ever finer grids.

The search runs on a grid's estimates. The lower end comes from the doubts of its sweeps. The upper end is the
guaranteed objective of a policy made from them, once that policy is guaranteed to meet the constraints.
"""

import contextlib
import math
from functools import cached_property

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.law import TIE
from dp.limits import Limits
from dp.methods.base import terms_of
from dp.methods.grid.sweeps import Grid
from dp.methods.neutral import neutral_optimum
from dp.methods.remainder import Remainder, still_to_spend
from dp.numerics.arrays import Bracket
from dp.programme import Programme
from dp.search.answer import Answer, Unmet
from dp.search.brackets.stage import Stage, Statement, TieBreak
from dp.search.cutting import Mixture
from dp.search.levels import Asked
from dp.terms import MeanTerm, QuantileTerm, Term

# A bracket around 0 has no relative width. It is closed once it is this share of the largest cost, or of probability 1.
FLOOR = 1e-9
_FEWEST_CELLS, _FIRST_CELLS, _FIRST_WORK = 24, (128, 1024), 200_000
_MOST_GROWTH, _LEAST_GROWTH, _MOST_STAGES = 6.0, 1.25, 40
_TIE_BREAK_SHARE, _TARGET_SHARE = 0.04, 0.4  # Of the width allowed.


def can_be_bounded(programme: Programme) -> bool:
    return len({term.sign for term in programme.tails}) == 1


def is_closed(bracket: Bracket, tolerance: float, size: float) -> bool:
    return bracket[1] - bracket[0] <= allowed_width(bracket, tolerance, size)


def allowed_width(bracket: Bracket, tolerance: float, size: float) -> float:
    largest = max((abs(end) for end in bracket if math.isfinite(end)), default=0.0)
    around_zero = bracket[0] <= TIE * size and bracket[1] >= -TIE * size
    return max(tolerance * largest, FLOOR * (size if around_zero else min(size, largest)))


def size_of(programme: Programme) -> float:
    """What one step can add to the objective."""
    sizes = [
        float(weight)
        * (float(np.abs(programme.model.costs(term.total, term.sign).floats).max()) if term.has_unit else 1)
        for weight, term in programme.objective
    ]
    return sum(sizes) if sizes else 1.0


class Shared:
    """The grid and the unit that programmes have in common when they differ only in their bounds."""

    def __init__(self) -> None:
        self.grid: Grid | None = None
        self.asked: Asked = []
        self.unit, self.tie_break = math.inf, TieBreak()


class Refinement:
    """`lower` and `upper` always enclose the optimum, and `spans` always hold optimal levels."""

    def __init__(self, programme: Programme, tolerance: float, limits: Limits, shared: Shared | None = None) -> None:
        if not can_be_bounded(programme):
            raise InputError(
                f"a bracket needs every tail on the same side of its total, not: {programme}; "
                "an exact answer needs a `horizon=` and the default `route=`"
            )
        self.statement, self.tolerance, self.limits = Statement.of(programme), tolerance, limits
        self.model, self.size, self.keeps_span = programme.model, size_of(programme), shared is not None
        self.shared = shared or Shared()
        self.means, self.penalties = terms_of(self.statement.searched)
        self.remainder = (
            self.shared.grid.remainder if self.shared.grid else Remainder.of(self.model, self.means, limits)
        )
        self.spans = {term: self._first_span(term) for term in self.penalties}
        self.lower, self.upper = (-math.inf if programme.objective else 0.0), math.inf
        self.estimate = math.nan
        self._before: Mixture | None = None
        self._errors: list[tuple[float, float]] = []

    def _first_span(self, term: Term) -> Bracket:
        least, most = still_to_spend(self.model, 0)
        least, most = least - (room := (most - least) / 64 or 1.0), most + room
        if not (term.has_free_level or term == self.statement.quantile):
            level = float(min(max(term.fixed_level, least), most))  # type: ignore[attr-defined]
            return level, level
        bounds = [bound for own, bound in self.statement.given.constraints if own == term]
        highest = float(min([most, *bounds]))
        return least, max(highest + 1e-15 * abs(highest), least + room)

    @property
    def allowed(self) -> float:
        bracket = (self.estimate,) * 2 if self.upper == math.inf else (min(self.estimate, self.upper), self.upper)
        return allowed_width((min(self.lower, bracket[0]), bracket[1]), self.tolerance, self.size)

    def answer(self) -> Answer | Unmet:
        best: Answer | None = None
        if self.shared.grid is None:
            self._first_grid()
        for _ in range(_MOST_STAGES):
            assert self.shared.grid
            stage = Stage(self.statement, self.shared.grid, self.spans, self.shared.asked, self.shared.tie_break)
            if self._before:
                stage.try_first(self._before)
            if closed := best is not None and self._closes(stage):
                break
            stage.search(self.tolerance, self.upper - self.lower, FLOOR * self.size)
            if stage.proved.min() == math.inf:
                return "infeasible"
            if closed := self._closes(stage):
                break
            found = None
            if stage.best:
                self.estimate, self._before = stage.estimate, stage.best
                with contextlib.suppress(TooLargeError):
                    found = stage.realised(self.shared.unit, max(self.allowed, (self.estimate - self.lower) / 2))
            if found and found.optimum[1] < self.upper:
                best, self.upper = found, found.optimum[1]
            closed = self._closes(stage)
            if closed or not (self._zoom(stage) or self._refine(stage, found)):
                break
        if best is None:
            return "undecided"
        return best._replace(optimum=(min(self.lower, self.upper), self.upper), stopped_short=not closed)

    def _closes(self, stage: Stage) -> bool:
        self.lower = max(self.lower, float(stage.proved.min()))
        return self.upper < math.inf and self.lower > -math.inf and is_closed((self.lower, self.upper), self.tolerance, self.size)

    @cached_property
    def _tie_break_range(self) -> Bracket:
        """Over all policies."""
        term = self.statement.given.tie_break
        assert term
        cost = self.model.mean_costs(term.total, term.sign)
        least, most = (neutral_optimum(self.model, self.limits, side * cost) for side in (1, -1))
        return least.mean, most.error - most.mean + TIE * abs(most.mean)

    def _scale(self, term: Term) -> float:
        if term.has_free_level:
            return float(term.tail)
        bounds = [bound for own, bound in self.statement.searched.constraints if own == term]
        return float(min([1, *bounds])) if bounds else max(min(1.0, self.upper, self.estimate), FLOOR)

    def _grid(self, cells: int) -> Grid:
        scales, span = [self._scale(term) for term in self.penalties], self.spans[self.penalties[0]]
        reach = sum(high - low for low, high in list(self.spans.values())[1:])
        span = self.shared.grid.span if self.keeps_span and self.shared.grid else (span[0], span[1] + reach)
        return Grid(self.model, self.means, self.penalties, scales, cells, span, self.remainder, self.limits)

    def _use(self, grid: Grid) -> None:
        self.shared.grid, self.shared.asked = grid, []
        if term := self.statement.given.tie_break:
            least, most = self._tie_break_range
            allowed = self.allowed if math.isfinite(self.estimate) else FLOOR * self.size
            weight = _TIE_BREAK_SHARE * allowed / (max(most - least, 1e-6 * abs(most)) or math.inf)
            self.shared.tie_break = TieBreak(weight, term, weight * most)

    def _first_grid(self) -> None:
        """As fine as comes nearly free."""
        cells = int(np.clip(_FIRST_WORK // len(self.model.cost.floats), *_FIRST_CELLS))
        while (grid := self._grid(cells)).size > self.limits.max_size and cells > _FEWEST_CELLS:
            cells = max(cells // 2, _FEWEST_CELLS)
        self.limits.check(grid.size, "the grid of budgets")
        self._use(grid)

    def _zoom(self, stage: Stage) -> bool:
        """Drop the levels that cannot be optimal. True if the candidates were too far apart for this grid."""
        method = stage.method
        still_open = (stage.proved < math.inf) & (stage.proved <= self.upper + FLOOR * self.size)
        still_open, too_far = still_open.reshape(method.shape), False
        for axis, term in enumerate(method.penalties):
            kept = np.flatnonzero(np.moveaxis(still_open, axis, 0).reshape(method.shape[axis], -1).any(axis=1))
            if term in method.free and len(kept):
                edges, (low, high) = method.edges[term], self.spans[term]
                span = max(low, float(edges[kept[0]])), min(high, float(edges[kept[-1] + 1]))
                if span[0] < span[1]:
                    self.spans[term] = span
                too_far |= len(kept) < len(edges) / 8 and edges[1] - edges[0] > 8 * stage.spacing
        if too_far and not method.sweeps_every_level:
            self.shared.asked.clear()
        return too_far

    def _refine(self, stage: Stage, found: Answer | None) -> bool:
        """A finer grid if the lower end is far from the estimate, and a finer unit if the upper end is."""
        grid, shared, target = stage.method.grid, self.shared, _TARGET_SHARE * self.allowed
        below = self.estimate - self.lower if stage.best else math.inf
        above = (found.optimum[1] if found else math.inf) - self.estimate
        order = 2.0 if all(term.slope for term in self.penalties) else 1.0
        if above < target:
            target = 2 * target - max(above, 0)
        finer = 1.0 if found and below <= target else self._growth(below / target, grid.cells)
        finer = min(finer, 0.9 * self.limits.max_size / grid.size)
        target = max(_TARGET_SHARE * self.allowed, 2 * _TARGET_SHARE * self.allowed - below)
        shorter = 1.0 if above <= target else min(2 * _MOST_GROWTH, max(1.5, 1.2 * (above / target) ** (1 / order)))
        if stage.counted:
            unit, size = stage.counted
            shared.unit = unit / min(max(shorter if found else 4.0, finer), max(0.9 * self.limits.max_size / size, 1))
            shorter = unit / shared.unit
        if grid.is_spent:
            return False
        if finer >= _LEAST_GROWTH and (next_grid := self._grid(int(grid.cells * finer))).size <= self.limits.max_size:
            self._use(next_grid)
            return True
        return bool(stage.counted) and shorter >= _LEAST_GROWTH and above > target

    def _growth(self, excess: float, cells: int) -> float:
        """The error falls with the square of the cells where the law is smooth, and only with the cells at an atom."""
        order = 2.0
        if self._errors and math.isfinite(excess + self._errors[-1][1]) and cells > self._errors[-1][0] and excess > 0:
            order = min(max(math.log(self._errors[-1][1] / excess) / math.log(cells / self._errors[-1][0]), 1), 2.5)
        self._errors.append((cells, excess if excess > 0 else math.nan))
        return min(_MOST_GROWTH, max(1.5, 1.1 * max(excess, 1) ** (1 / order))) if math.isfinite(excess) else 4.0
