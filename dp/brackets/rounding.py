"""Guaranteed brackets where exact answers are out of reach: endless models, and too many distinct totals.

Each step's discounted constraint cost is rounded to a whole number of units. Rounded down, no total is above the true
one, so that problem's optimum is a lower bound. Rounded up, no total is below it, so a policy that is feasible there,
with the rounded sum as its memory, is truly feasible. The objective is never rounded. The unit shrinks until the two
meet the tolerance, or the lattice would pass the size limit.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from dp.errors import TooLargeError
from dp.law import TIE
from dp.limits import Limits
from dp.methods.lattice.layout import DOWN, UP, Lattice
from dp.methods.lattice.method import LatticeRoute
from dp.methods.neutral import neutral_optimum
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.search.answer import Answer, Bracket, Target
from dp.search.levels import Search, with_margin
from dp.search.ties import answer_of, answer_of_line, exactly_on_the_bound, guarantee_of, safest_lines

# A bracket around 0 has no relative width. It is closed once it is this share of the largest cost, or of probability 1.
FLOOR = 1e-9
ROUTE = "rounded lattice"
_FIRST_CELLS, _MOST_CELLS, _MOST_SHRINKING = 1024, 2**44, 8
_SEARCH_SHARE = 0.1  # Of the tolerance, what each search over lam may leave open.


class Refinement:
    """The rounded lattices of one goal, ever finer. `nu_range` always holds an optimal `nu`."""

    def __init__(self, model: Model, target: Target, tolerance: float, limits: Limits) -> None:
        self.model, self.target, self.tolerance, self.limits = model, target, tolerance, limits
        self.neutral = neutral_optimum(model, limits) if model.endless else None
        self.nu_range: tuple[Fraction | None, Fraction | None] = None, None
        self.cost_size = float(np.abs(model.cost.floats).max())
        self.risk_size = 1.0 if target.chance else float(np.abs(model.constraint_cost.floats).max())
        gamma, steps = float(model.discount), model.longest_episode or math.inf
        largest_total = np.abs(model.constraint_cost.floats).max() * (
            steps if gamma == 1 else min(steps, 1 / (1 - gamma))
        )
        self._first_unit = Fraction(2) ** math.ceil(math.log2(largest_total or 1.0)) / _FIRST_CELLS
        self.unit, self.shrinking = self._first_unit, _MOST_SHRINKING

    def route(self, direction: int, margin: Fraction) -> LatticeRoute:
        """`margin` is added to every total."""
        lattice = Lattice.rounded(self.model, self.unit, direction, self.limits)
        low, high = self.nu_range
        if direction == UP and high is not None:  # Rounding up moves the best nu up with it.
            high += (lattice.steps + lattice.spending.rest) * self.unit
        if self.target.bound is not None and self.target.reference is not None:
            high = self.target.reference if high is None else min(high, self.target.reference)
        neutral = self.neutral and (self.neutral.values, self.neutral.policy)
        reference = (self.target.reference or Fraction(0)) - margin * self.target.chance
        return LatticeRoute(lattice, reference, chance=self.target.chance, nu_range=(low, high), neutral=neutral)

    def levels(self, margin: Fraction = Fraction(0)) -> Iterator[tuple[LatticeRoute, LatticeRoute]]:
        """Pairs of routes, rounded down and up, each finer than the last by `shrinking`, for as long as they fit."""
        yield self.route(DOWN, -margin), self.route(UP, margin)
        while self.shrinking > 1 and self.unit > self._first_unit * _FIRST_CELLS / _MOST_CELLS:
            coarser, self.unit = self.unit, self.unit / self.shrinking
            try:
                routes = self.route(DOWN, -margin), self.route(UP, margin)
            except TooLargeError:
                self.unit, self.shrinking = coarser, self.shrinking // 2
            else:
                yield routes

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

    def keep_nus(self, route: LatticeRoute, still_open: np.ndarray) -> None:
        """Between two lattice points the bound is linear in `nu`, so a cell is out when both of its ends are."""
        kept = np.flatnonzero(still_open)
        if len(kept) and not route.chance:
            # Past the greatest rounded total there are no candidates, but there may be true values of nu.
            high = self.nu_range[1] if kept[-1] == len(still_open) - 1 else route.nu(int(kept[-1]) + 1)
            self.nu_range = route.nu(int(kept[0]) - 1), high


def bounded_optimum(model: Model, target: Target, tolerance: float, limits: Limits) -> Answer:
    if target.bound is None:
        return _safest(model, target, tolerance, limits)
    refinement = Refinement(model, target, tolerance, limits)
    lower, upper, lam, closed = -math.inf, math.inf, None, False
    found: tuple[LatticeRoute, Search] | None = None

    def search(route: LatticeRoute, allowance: Floats) -> Search:
        gap = _SEARCH_SHARE * refinement.allowed((lower, upper), refinement.cost_size)
        return Search(route, allowance, gap=gap, lam=lam).run()

    for down, up in refinement.levels():
        hopeful = search(down, target.allowance(down.nus))
        if hopeful.best is None:
            break
        lower, lam = max(lower, hopeful.lower_bound - _tail_error(refinement)), hopeful.best.lam
        down.release()
        allowance = target.allowance(up.nus)
        careful = search(up, with_margin(allowance))
        if careful.best is None and target.chance and exactly_on_the_bound(up, target):
            careful = search(up, allowance)
        if careful.best is not None and careful.best.mean < upper:
            upper, found = careful.best.mean, (up, careful)
        up.release()
        if closed := found is not None and refinement.closes((lower, upper), refinement.cost_size):
            break
        refinement.keep_nus(down, np.isfinite(hopeful.lower) & (hopeful.lower <= upper + FLOOR * refinement.cost_size))
    if found is None:
        return _safest(model, target, tolerance, limits)._replace(undecided=hopeful.best is not None)
    return _guaranteed(*found, target)._replace(mean=(min(lower, upper), upper), stopped_short=not closed)


def _tail_error(refinement: Refinement) -> float:
    return refinement.neutral.error if refinement.neutral else 0.0


def _guaranteed(route: LatticeRoute, search: Search, target: Target) -> Answer:
    mean, risk = guarantee_of(route, search, target)
    return answer_of(route, search, target)._replace(route=ROUTE, guaranteed=(mean, min(risk, float(target.limit))))


def least_risk_bracket(refinement: Refinement, margin: Fraction = Fraction(0)) -> tuple[Bracket, bool, LatticeRoute]:
    """A bracket on the least risk, whether it closed, and the route that attains its upper end.

    It also holds for totals that are off by `margin`. The refinement's target has no bound.
    """
    target, lower, upper, closed = refinement.target, -math.inf, math.inf, False
    offset, slack = (0.0, 0.0) if target.chance else (float(target.reference or 0), float(margin))
    for down, up in refinement.levels(margin):
        hopeful, careful = (
            route.nus + route.sweep(0, math.inf).excess / float(target.tail) + offset for route in (down, up)
        )
        lower = max(lower, float(hopeful.min()) - slack)
        if careful.min() + slack < upper:
            upper, best = float(careful.min()) + slack, up
        up.release()
        if closed := refinement.closes((lower, upper), refinement.risk_size):
            break
        refinement.keep_nus(down, hopeful <= upper + FLOOR * refinement.risk_size)
    return (min(lower, upper), upper), closed, best


def _safest(model: Model, target: Target, tolerance: float, limits: Limits) -> Answer:
    unbounded = target._replace(bound=None, reference=target.reference if target.chance else None)
    refinement = Refinement(model, unbounded, tolerance, limits)
    bracket, closed, route = least_risk_bracket(refinement)
    line = safest_lines(route, target)[0]
    answer = answer_of_line(route, line)._replace(route=ROUTE, guaranteed=(line.mean, bracket[1]))
    return answer._replace(least_risk=bracket, stopped_short=not closed)
