"""A bracket on the optimum of a programme, from ever finer grids.

The search runs on a grid's estimates. The lower end comes from the doubts of its sweeps. The upper end is the
guaranteed objective of a policy made from them, once that policy is guaranteed to meet the constraints.
"""

import contextlib
import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.law import TIE
from dp.limits import Limits
from dp.methods.base import terms_of
from dp.methods.grid.layout import Layout
from dp.methods.grid.sweeps import Grid
from dp.methods.neutral import neutral_optimum
from dp.methods.remainder import Remainder, still_to_spend
from dp.numerics.arrays import Bracket
from dp.programme import Programme
from dp.search.answer import Answer, Unmet
from dp.search.brackets.realising import Realiser
from dp.search.brackets.stage import Stage, Statement, TieBreak
from dp.search.brackets.width import FLOOR, Width, largest_step
from dp.search.cutting import Mixture
from dp.search.levels import Asked
from dp.terms import PenaltyTerm

_FEWEST_CELLS, _FIRST_CELLS, _FIRST_WORK = 24, (128, 1024), 200_000
_MOST_GROWTH, _LEAST_GROWTH, _MOST_STAGES = 6.0, 1.25, 40
_FINEST_SHARE, _STALLED_STAGES = 0.8, 3
_TIE_BREAK_SHARE, _CUT_SHARE, _TARGET_SHARE = 0.04, 0.1, 0.4  # Of the width allowed.


def can_be_bounded(programme: Programme) -> bool:
    return len({term.sign for term in programme.tails}) == 1


@dataclass
class Resolution:
    """A grid with the sweeps that were `asked` of it, and the unit of a count. A frontier's points share one."""

    grid: Grid | None = None
    asked: Asked = field(default_factory=list)
    tie_break: TieBreak = field(default_factory=TieBreak)
    unit: float = math.inf
    coarsest: tuple[Grid, Asked, TieBreak] | None = None


class Refinement:
    """`lower` and `upper` always enclose the optimum, and `spans` always hold optimal levels.

    A `shared` resolution serves programmes that differ only in their bounds, the loosest first.
    """

    def __init__(
        self, programme: Programme, tolerance: float, limits: Limits, shared: Resolution | None = None
    ) -> None:
        if not can_be_bounded(programme):
            raise InputError(
                f"a bracket needs every tail on the same side of its total, not: {programme}; "
                "an exact answer needs a `horizon=` and the default `route=`"
            )
        self.statement, self.width, self.limits = Statement.of(programme), Width.of(programme, tolerance), limits
        self.model, self.resolution, self._is_shared = programme.model, shared or Resolution(), shared is not None
        self.means, self.penalties = terms_of(self.statement.searched)
        self.spans = {term: self._first_span(term) for term in self.penalties}
        has_unit = any(term.has_unit for _, term in programme.objective)  # Chances are never negative.
        self.lower, self.upper, self.estimate = -math.inf if has_unit else 0.0, math.inf, math.nan
        self._before: Mixture | None = None
        self._widths: list[float] = []
        self._cut, self._last_error, self._last_width = 0.5, (0, math.nan), math.inf

    def answer(self) -> Answer | Unmet:
        best, now = None, self.resolution
        if now.grid:
            now.grid.begin()
        if now.coarsest and now.coarsest[0] is not now.grid:  # Prices are cheaper to find there.
            grid, asked, tie_break = now.coarsest
            grid.begin()
            (stage := Stage(self.statement, grid, self.spans, asked, tie_break)).search(self.width, math.inf)
            self._before = stage.best
        for _ in range(_MOST_STAGES):
            stage = Stage(self.statement, now.grid or self._first_grid(), self.spans, now.asked, now.tie_break)
            if self._before:
                stage.try_first(self._before)
            if not self._closes(stage):
                stage.search(self.width, self.upper - self.lower)
            if stage.proved.min() == math.inf:
                return "infeasible"
            if self._closes(stage):
                break
            realiser, found = Realiser(stage, now.unit), None
            if stage.best:
                self.estimate, self._before = stage.estimate, stage.best
                found = realiser.answer(max(self._allowed, (self.estimate - self.lower) / 2))
            if found and found.optimum[1] < self.upper:
                best, self.upper = found, found.optimum[1]
            above = (found.optimum[1] if found else math.inf) - self.estimate
            if self._closes(stage) or self._has_stalled(realiser):
                break
            if not (self._zoom(stage) or self._refine(stage, realiser, above)):
                break
        if best is None:
            if not self.statement.given.constraints:  # Any policy would do, so only the limit is in the way.
                raise TooLargeError("following a policy on the grid of budgets is past the limit; raise `max_size=`")
            return "undecided"
        return best._replace(optimum=(min(self.lower, self.upper), self.upper), stopped_short=not self._closes(stage))

    def _has_stalled(self, realiser: Realiser) -> bool:
        """The count is as fine as it may be, and the last few grids have gained next to nothing."""
        if realiser.size >= _FINEST_SHARE * self.limits.max_size:
            self._widths.append(self.upper - self.lower)
        return len(self._widths) > _STALLED_STAGES and self._widths[-1] > 0.99 * self._widths[-1 - _STALLED_STAGES]

    def _closes(self, stage: Stage) -> bool:
        self.lower = max(self.lower, float(stage.proved.min()))
        return self.width.closes((self.lower, self.upper))

    @property
    def _allowed(self) -> float:
        return self.width.allowed((min(self.lower, self.estimate), min(self.estimate, self.upper)), self.estimate)

    def _first_span(self, term: PenaltyTerm) -> Bracket:
        least, most = still_to_spend(self.model, 0)
        least, most = least - (room := (most - least) / 64 or 1.0), most + room
        if not (term.has_free_level or term == self.statement.quantile):
            return (float(min(max(term.fixed_level, Fraction(least)), Fraction(most))),) * 2
        highest = float(
            min([Fraction(most), *(bound for own, bound in self.statement.given.constraints if own == term)])
        )
        return least, max(highest + 1e-15 * abs(highest), least + room)

    def _first_grid(self) -> Grid:
        """As fine as comes nearly free."""
        cells = int(np.clip(_FIRST_WORK // len(self.model.cost.floats), *_FIRST_CELLS))
        while (layout := self.layout(cells)).size > self.limits.max_size and cells > _FEWEST_CELLS:
            cells = max(cells // 2, _FEWEST_CELLS)
        self.limits.check(layout.size, "the grid of budgets")
        self.resolution.coarsest = self._use(layout), self.resolution.asked, self.resolution.tie_break
        return self.resolution.coarsest[0]

    @property
    def _span(self) -> Bracket:
        """Of the first budgets that the next grid must serve."""
        if self._is_shared and self.resolution.grid:
            return self.resolution.grid.layout.span
        (low, high), *others = self.spans.values()
        return low, high + sum(high - low for low, high in others)

    def layout(self, cells: int) -> Layout:
        remainder = grid.layout.remainder if (grid := self.resolution.grid) else self._remainder
        scales = {term: self._scale(term) for term in self.penalties}
        return Layout(self.model, self.means, scales, self._span, cells, self._cut, remainder, self.limits)

    @cached_property
    def _remainder(self) -> Remainder:
        return Remainder.of(self.model, self.means, self.limits)

    def _scale(self, term: PenaltyTerm) -> float:
        if term.has_free_level:
            return float(term.tail)
        bounds = [bound for own, bound in self.statement.searched.constraints if own == term]
        return float(min(bounds)) if bounds else max(min(1.0, self.upper, self.estimate), FLOOR)

    def _use(self, layout: Layout) -> Grid:
        now = self.resolution
        spent, now.grid, now.asked = now.grid.spent if now.grid else 0.0, Grid(layout), []
        now.grid.begin(spent)
        if term := self.statement.given.tie_break:
            allowed = self._allowed if math.isfinite(self.estimate) else self.width.floor
            least, most = self._tie_break_range
            weight = _TIE_BREAK_SHARE * allowed / (max(most - least, 1e-6 * abs(most)) or math.inf)
            now.tie_break = TieBreak(weight, term, weight * most)
        return now.grid

    @cached_property
    def _tie_break_range(self) -> Bracket:
        """Over all policies."""
        term = self.statement.given.tie_break
        assert term
        cost = self.model.mean_costs(term.total, term.sign)
        least, most = (neutral_optimum(self.model, self.limits, side * cost) for side in (1, -1))
        return least.mean, most.error - most.mean + TIE * abs(most.mean)

    def _zoom(self, stage: Stage) -> bool:
        """Drop the levels that cannot be optimal. True if the candidates were too far apart to judge the grid."""
        method, too_far = stage.method, False
        still_open = ((stage.proved < math.inf) & (stage.proved <= self.upper + self.width.floor)).reshape(method.shape)
        for axis, term in enumerate(method.penalties):
            kept = np.flatnonzero(np.moveaxis(still_open, axis, 0).reshape(method.shape[axis], -1).any(axis=1))
            if term in method.free and len(kept):
                edges, (low, high) = method.edges[term], self.spans[term]
                span = max(low, float(edges[kept[0]])), min(high, float(edges[kept[-1] + 1]))
                self.spans[term] = span if span[0] < span[1] else (low, high)
                too_far |= len(kept) < len(edges) / 4 and edges[1] - edges[0] > stage.widest_stretch
        if not method.sweeps_every_level:
            stage.asked.clear()
        return too_far

    def _refine(self, stage: Stage, realiser: Realiser, above: float) -> bool:
        """A finer grid if the lower end is far below the estimate, and a finer unit if the upper end is far `above`."""
        layout, now, most = stage.method.grid.layout, self.resolution, 0.9 * self.limits.max_size
        several = not stage.method.sweeps_every_level  # Their search takes a larger share of the width.
        below, both = min(stage.doubt, self.estimate - self.lower), (2 - several / 2) * _TARGET_SHARE * self._allowed
        targets = [max(both / 2, both - max(other, 0)) for other in (above, below)]
        is_loose = not stage.best or below > targets[0]  # With no estimate yet, the targets are NaN.
        finer = self._growth(below / targets[0], layout.cells) if is_loose or above == math.inf else 1.0
        finer, is_cut_short = min(finer, max(most / layout.size, 1)), self._cuts_later(stage)
        shorter = 1.0
        if realiser.size:
            order = 2 if layout.slopes.all() else 1
            shorter = 4 if above == math.inf else 1.2 * max(above / targets[1], 0) ** (1 / order)
            shorter = min(max(shorter, 1.5) if above > targets[1] else 1, 2 * _MOST_GROWTH, most / realiser.size)
            now.unit = realiser.unit / max(shorter, min(finer, most / realiser.size), 1)
        if stage.method.grid.is_spent:
            return False
        # Where a finer unit has not brought the policy near the estimate, the fault is in the grid.
        if finer < _LEAST_GROWTH and above > targets[1] and realiser.unit < stage.spacing / 30:
            finer = min(2.0, most / layout.size)
        # The same cells are finer on a narrower span, as after a rare catastrophe has set the first.
        is_too_wide = is_loose and 4 * np.ptp(self._span) < np.ptp(layout.span)
        if finer >= _LEAST_GROWTH or is_cut_short or is_too_wide:
            with contextlib.suppress(TooLargeError):
                self.limits.check((layout := self.layout(int(layout.cells * finer))).size, "the grid of budgets")
                return bool(self._use(layout))
        was, self._last_width = self._last_width, self.upper - self.lower
        return shorter >= _LEAST_GROWTH or (several and self._last_width < 0.8 * was)

    def _cuts_later(self, stage: Stage) -> bool:
        """Moves the cut of an endless model, if what lies past it matters."""
        if not (self.model.endless and stage.best):
            return False
        method, weights = stage.method, stage.rows.weights(stage.best.prices)
        each = sum(
            weight * float(term.tail) * largest_step(self.model, term)
            for weight, term in zip(weights, method.terms, strict=True)
            if term.has_unit
        )
        cut = _CUT_SHARE * self._allowed / (each * self.model.clock.remainder() or 1e-300)
        self._cut = min(self._cut, cut / 2)
        return bool(cut < method.grid.layout.discounts[-1] and cut > 1e-99)

    def _growth(self, excess: float, cells: int) -> float:
        """The error falls with the square of the cells where the law is smooth, and only with the cells at an atom."""
        if not 1 < excess < math.inf:
            return 4.0 if excess > 1 or math.isnan(excess) else 1.5
        (fewer, before), order, self._last_error = self._last_error, 2.0, (cells, excess)
        if 0 < fewer < cells:
            order = min(max(math.log(before / excess) / math.log(cells / fewer), 1), 2.5)
        return min(_MOST_GROWTH, max(1.5, 1.1 * math.pow(excess, 1 / order)))
