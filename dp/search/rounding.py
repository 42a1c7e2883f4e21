"""Guaranteed brackets where exact answers are out of reach: endless models, and too many distinct totals.

Each step's discounted constraint cost is rounded to a whole number of units. Rounded down, no total is above the true
one, so that problem's optimum is a lower bound. Rounded up, no total is below it, so a policy that is feasible there,
with the rounded sum as its memory, is truly feasible. The objective is never rounded. The unit shrinks until the two
meet the tolerance, or the lattice would pass the size limit.
"""

import dataclasses
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.law import TIE
from dp.limits import Limits
from dp.methods.lattice.layout import DOWN, UP, Lattice
from dp.methods.lattice.method import LatticeMethod, Span
from dp.methods.neutral import neutral_optimum
from dp.numerics.arrays import Bools, Bracket, Floats
from dp.programme import Programme
from dp.search.answer import Answer, Unmet
from dp.search.cutting import Mixture
from dp.search.levels import Search
from dp.search.rows import Rows
from dp.search.safest import answer_of, exactly_on_the_bound, safest_lines
from dp.terms import PenaltyTerm

# A bracket around 0 has no relative width. It is closed once it is this share of the largest cost, or of probability 1.
FLOOR = 1e-9
ROUTE = "rounded lattice"
_FIRST_CELLS, _MOST_CELLS, _MOST_SHRINKING = 1024, 2**44, 8
_SEARCH_SHARE = 0.1  # Of the tolerance, what each search over lam may leave open.


def can_be_bounded(programme: Programme) -> bool:
    """One penalty term, as the objective or as the one constraint on a mean."""
    penalties = [term for term in programme.terms if isinstance(term, PenaltyTerm)]
    plain = all(weight == 1 for weight, _ in programme.objective) and len(programme.objective) == 1
    return plain and len(penalties) == 1 and programme.terms in (penalties, [programme.mean, *penalties])


class Refinement:
    """The rounded lattices of one programme, ever finer. `span` always holds an optimal level."""

    def __init__(self, programme: Programme, tolerance: float, limits: Limits) -> None:
        self.programme, self.tolerance, self.limits = dataclasses.replace(programme, tie_break=None), tolerance, limits
        self.model, self.term = programme.model, programme.tails[0]
        self.neutral = neutral_optimum(self.model, limits) if self.model.endless else None
        self.span: Span = None, None
        largest = float(np.abs(self.model.constraint_cost.floats).max())
        self.cost_size = float(np.abs(self.model.cost.floats).max())
        self.risk_size = largest if self.term.has_free_level else 1.0
        total = largest * self.model.clock.remainder()
        self._first_unit = Fraction(2) ** math.ceil(math.log2(total or 1.0)) / _FIRST_CELLS
        self.unit, self.shrinking = self._first_unit, _MOST_SHRINKING

    def method(self, direction: int, margin: Fraction) -> LatticeMethod:
        """`margin` is added to every total."""
        lattice, (low, high) = Lattice.rounded(self.model, self.unit, direction, self.limits), self.span
        if direction == UP and high is not None:  # Rounding up moves the best level up with it.
            high += (lattice.steps + lattice.spending.rest) * self.unit
        return LatticeMethod(self.programme, lattice, span=(low, high), margin=margin, neutral=self.neutral)

    def methods(self, margin: Fraction = Fraction(0)) -> Iterator[tuple[LatticeMethod, LatticeMethod]]:
        """Pairs, rounded down and up, each finer than the last by `shrinking`, for as long as they fit."""
        yield self.method(DOWN, -margin), self.method(UP, margin)
        while self.shrinking > 1 and self.unit > self._first_unit * _FIRST_CELLS / _MOST_CELLS:
            coarser, self.unit = self.unit, self.unit / self.shrinking
            try:
                methods = self.method(DOWN, -margin), self.method(UP, margin)
            except TooLargeError:
                self.unit, self.shrinking = coarser, self.shrinking // 2
            else:
                yield methods

    def allowed(self, bracket: Bracket, size: float) -> float:
        largest = max((abs(end) for end in bracket if math.isfinite(end)), default=0.0)
        around_zero = bracket[0] <= TIE * size and bracket[1] >= -TIE * size
        return max(self.tolerance * largest, FLOOR * (size if around_zero else min(size, largest)))

    def closes(self, bracket: Bracket, size: float) -> bool:
        """Whether the bracket meets the tolerance. If not, choose the next unit: the width goes with it."""
        width, allowed = bracket[1] - bracket[0], self.allowed(bracket, size)
        if width > allowed:
            self.shrinking = math.ceil(min(_MOST_SHRINKING, 1.3 * width / allowed))
        return width <= allowed

    def keep_levels(self, method: LatticeMethod, still_open: Bools) -> None:
        """Between two lattice points the bound is linear in the level, so a cell is out when both of its ends are."""
        kept = np.flatnonzero(still_open)
        if len(kept) and self.term.has_free_level:
            low, high = (method.lattice.unit * (method.lowest + int(end)) for end in (kept[0] - 1, kept[-1] + 1))
            # Past the greatest rounded total there are no candidates, but there may be true levels.
            self.span = low, self.span[1] if kept[-1] == len(still_open) - 1 else high


def bounded_optimum(programme: Programme, tolerance: float, limits: Limits) -> Answer | Unmet:
    if not can_be_bounded(programme):
        raise InputError(
            f"only one CVaR or chance term, alone or under a mean, can be bracketed, not: {programme}; "
            "an exact answer needs a `horizon=` and the default `route=`"
        )
    refinement = Refinement(programme, tolerance, limits)
    if programme.constraints:
        return _least_mean(refinement)
    bracket, closed, method = least_risk_bracket(refinement)
    answer = answer_of(method, safest_lines(method))
    figures = answer.figures | {refinement.term: bracket[1]}
    return answer._replace(route=ROUTE, optimum=bracket, figures=figures, exact=False, stopped_short=not closed)


def _least_mean(refinement: Refinement) -> Answer | Unmet:
    lower, upper, guess, closed = -math.inf, math.inf, None, False
    found: tuple[LatticeMethod, Mixture] | None = None

    def search(rows: Rows, allowance: Floats) -> Search:
        gap = _SEARCH_SHARE * refinement.allowed((lower, upper), refinement.cost_size)
        return Search(rows, allowance, gap=gap, guess=guess).run()

    for down, up in refinement.methods():
        hopeful = search(rows := Rows.of(down, down.programme), rows.hopeful)
        if hopeful.best is None:
            return "infeasible"
        lower = max(lower, hopeful.lower_bound - (refinement.neutral.error if refinement.neutral else 0.0))
        guess = hopeful.best.prices
        down.release()
        careful = search(rows := Rows.of(up, up.programme), rows.careful).best
        if careful is None and not refinement.term.has_free_level and exactly_on_the_bound(up):
            careful = search(rows, rows.hopeful).best
        if careful and careful.value < upper:
            upper, found = careful.value, (up, careful)
        up.release()
        if closed := found is not None and refinement.closes((lower, upper), refinement.cost_size):
            break
        still_open = np.isfinite(hopeful.lower) & (hopeful.lower <= upper + FLOOR * refinement.cost_size)
        refinement.keep_levels(down, still_open)
    if found is None:
        return "undecided"
    answer = Answer.of(*found, (min(lower, upper), upper))
    return answer.guaranteeing(refinement.programme)._replace(route=ROUTE, stopped_short=not closed)


def least_risk_bracket(refinement: Refinement, margin: Fraction = Fraction(0)) -> tuple[Bracket, bool, LatticeMethod]:
    """A bracket on the least value of the term, whether it closed, and the method that attains its upper end.

    It also holds for totals that are off by `margin`.
    """
    term, lower, upper, closed = refinement.term, -math.inf, math.inf, False
    slack = float(term.offset(margin))
    for down, up in refinement.methods(margin):
        hopeful, careful = (
            method.levels[term].floats + method.sweep(0, (0.0, 1.0)).figures[1] / float(term.tail)
            for method in (down, up)
        )
        lower = max(lower, float(hopeful.min()) - slack)
        if careful.min() + slack < upper:
            upper, best = float(careful.min()) + slack, up
        up.release()
        if closed := refinement.closes((lower, upper), refinement.risk_size):
            break
        refinement.keep_levels(down, hopeful <= upper + FLOOR * refinement.risk_size)
    return (min(lower, upper), upper), closed, best
