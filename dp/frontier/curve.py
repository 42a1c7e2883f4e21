"""The exact frontier, in costs.

Each candidate `nu` gives a convex, continuous curve of the mean against the bound, which starts at the least
`nu + excess / tail`. The frontier is the least of these curves, so it can jump only where one starts. The Lagrangian
dual is its convex envelope.
"""

import bisect
import math
from fractions import Fraction
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.frontier.lines import EXCESS, MEAN, Lines
from dp.law import CANCELLING, FAINT, SAME, TIE
from dp.limits import TRANSITION_SIZE, Limits
from dp.methods.base import Method
from dp.methods.choice import Space, method_on
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.method import LatticeMethod
from dp.methods.paths.method import PathMethod
from dp.methods.paths.space import Paths
from dp.methods.unrolled import UnrolledMethod
from dp.numerics.arrays import Floats, Ints, smallest
from dp.programme import Programme
from dp.search.paths import first_rises
from dp.unroll import Unrolled

_FIRST_CANDIDATES, _SHORT_DIGITS = 64, 10
_SWEEPS_EACH = 10  # Off a lattice, about how many sweeps a candidate takes.
_STEEP = 1e9  # Times the frontier's overall slope, a `lam` at which the best policy is usually the safest.


class Corner(NamedTuple):
    """A policy's place in the plane. `risk` is measured from the levels' reference."""

    risk: float
    mean: float
    candidate: int
    excess: float


class Landmark(NamedTuple):
    """The optimum falls from `before` to `mean` at the bound `surely`, or within rounding under it.

    It may do so at exactly the short decimal `perhaps`, which floats cannot confirm.
    """

    perhaps: Fraction | None
    surely: Fraction
    before: float
    mean: float


def _neutral_risk(method: Method) -> tuple[float, int]:
    """The CVaR of a risk-neutral policy, measured from the reference, and its candidate. No later `nu` matters."""
    (term,) = method.penalties
    nus, tail = method.levels[term].floats, float(term.tail)

    @cache
    def risks(candidate: int) -> Floats:
        _, first, (_, excess) = method.sweep(candidate, (1.0, 0.0))
        return nus[first : first + len(excess)] + excess / tail

    if method.sweeps_every_level:
        return float(risks(0).min()), int(risks(0).argmin())
    at = bisect.bisect_left(range(len(nus) - 1), True, key=lambda one: risks(one + 1)[0] >= risks(one)[0])
    return float(risks(at)[0]), at


def _unrolled_method(graph: Unrolled, programme: Programme, limits: Limits) -> tuple[Method, int]:
    """With how many of its candidates matter."""
    term = programme.tails[0]
    middle = term.sign * programme.model.constraint_sign * graph.totals.fraction(len(graph.totals) // 2)
    risk, at = _neutral_risk(method := UnrolledMethod(programme, graph, limits, middle))
    nus = method.levels[term].floats
    count = min(int(np.searchsorted(nus, risk, "right")) + 1, len(nus))
    limits.check(TRANSITION_SIZE * _SWEEPS_EACH * count * len(graph.target), "the exact frontier")
    return UnrolledMethod(programme, graph, limits, method.level(at)[term]), count


def _lattice_method(lattice: Lattice, programme: Programme) -> tuple[Method, int]:
    """The same. Every candidate slows every sweep here, so the low ones that are feasible too late go as well."""
    lowest, highest = (end * lattice.unit for end in lattice.total_range)
    term, span = programme.tails[0], _FIRST_CANDIDATES * lattice.unit
    while True:
        risk, at = _neutral_risk(method := LatticeMethod(programme, lattice, span=(None, lowest + span), around=lowest))
        if risk <= span or lowest + span >= highest:
            break
        span = min(4 * span, Fraction(risk))
    starts = method.levels[term].floats + method.sweep(0, (0.0, 1.0)).figures[1] / float(term.tail)
    first = method.level(int((starts <= risk * (1 + 10 * TIE)).argmax()))[term]
    method = LatticeMethod(programme, lattice, span=(first, lowest + Fraction(risk)), around=method.level(at)[term])
    return method, method.shape[0]


def _path_method(paths: Paths, programme: Programme) -> tuple[Method, int]:
    """The same where totals have no greatest value."""
    term, unit = programme.tails[0], paths.ledger.unit
    rise, around = first_rises(paths, programme)[term], paths.facing(term) * paths.lowest * unit
    while True:
        risk, _ = _neutral_risk(method := PathMethod(programme, paths, {term: rise}, around))
        if paths.facing(term) < 0 or risk <= rise * unit:
            return method, method.shape[0]
        rise = min(3 * rise, math.ceil(risk / unit))


class ExactCurve:
    """Of a mean under one penalty term. `least` is the least feasible bound. From `slack` on, the mean is the best."""

    def __init__(self, space: Space, programme: Programme, limits: Limits) -> None:
        self.term, self.model = programme.tails[0], programme.model
        self.tail, self.chance = float(self.term.tail), not self.term.has_free_level
        unbounded = Programme(self.model, (*programme.objective, (Fraction(1), self.term)))
        if self.chance or space is None:
            method, count = method_on(space, unbounded, limits), 1
        elif isinstance(space, Paths):
            method, count = _path_method(space, unbounded)
        elif isinstance(space, Lattice):
            method, count = _lattice_method(space, unbounded)
        else:
            method, count = _unrolled_method(space, unbounded, limits)
        self.levels, self.lines = method.levels[self.term], (lines := Lines(method, count, limits))
        self._everyone, self._starts = np.arange(count), lines.nus + lines.safest[:, EXCESS] / self.tail
        at = int((lines.nus + lines.neutral[:, EXCESS] / self.tail).argmin())
        free = self._corner(at, *lines.neutral[at, [MEAN, EXCESS]].tolist())
        safest_mean = float(lines.safest[self._starts.argmin(), MEAN])
        self._check_digits(free)
        self._least_rounding = TIE * 1e-2 * smallest(self.model.cost.floats)
        self._steep = _STEEP * abs(safest_mean - free.mean) / (self.tail * (free.risk - self._starts.min()) or 1.0)
        self._least = self._start_of(self._groups[0], math.inf)
        self._hull, self._proven = [self._least], set[tuple[Corner, Corner]]()
        self._find_slack(free)
        best = self._hull[-1]
        self.least, self.slack = (
            self._landmark(self._least, math.inf),
            self._landmark(best, best.mean + SAME * abs(best.mean)),
        )
        self.jumps = self._find_jumps()

    def _check_digits(self, free: Corner) -> None:
        """A CVaR that is a small difference of two large terms cannot be put in order among the others."""
        size = np.maximum(
            np.abs(self._starts + float(self.levels.reference)), smallest(self.model.constraint_cost.floats)
        )
        terms = self.lines.safest[:, EXCESS] / self.tail
        if not self.chance and ((terms > CANCELLING * size) & (self._starts - TIE * terms <= free.risk)).any():
            raise TooLargeError("the totals are too far apart for one frontier in floats")

    def _rounding(self, mean: float) -> float:
        return max(TIE * abs(mean), self._least_rounding)

    def _corner(self, candidate: int, mean: float, excess: float) -> Corner:
        return Corner(float(self.lines.nus[candidate]) + excess / self.tail, mean, candidate, excess)

    def _landmark(self, corner: Corner, before: float) -> Landmark:
        nu, above = self._nu(corner.candidate), corner.excess / self.tail
        short = (
            Fraction(f"{float(nu + Fraction(above)):.{_SHORT_DIGITS}g}")
            if abs(nu + above) > TIE * above
            else Fraction(0)
        )
        perhaps = short if above and abs(short - nu - above) <= 0.1 * TIE * above else None
        return Landmark(perhaps, nu + Fraction(above * (1 + 3 * TIE)), before, corner.mean)

    def _nu(self, candidate: int) -> Fraction:
        return Fraction(0) if self.chance else self.levels.exact.fraction(candidate)

    def _risk_of(self, bound: Fraction) -> float:
        return float(bound if self.chance else bound - self.levels.reference)

    @cached_property
    def _groups(self) -> list[Ints]:
        """The candidates in the order in which they become feasible. Those that only rounding parts go together."""
        order = np.argsort(self._starts, kind="stable")
        blur = (TIE * self.lines.safest[:, EXCESS] / self.tail + 4 * np.spacing(np.abs(self.lines.nus)))[order]
        return np.split(order, np.flatnonzero(np.diff(self._starts[order]) > np.maximum(blur[1:], blur[:-1])) + 1)

    def _start_of(self, group: Ints, ceiling: float) -> Corner:
        least_excess = self.lines.safest[:, EXCESS]
        mean, at, _ = self.lines.least_mean(group, least_excess[group], ceiling=ceiling, steep=self._steep)
        return self._corner(at, mean, float(least_excess[at]))

    def _find_jumps(self) -> list[Landmark]:
        jumps, reached = [], self._least.mean
        for group in self._groups[1:]:
            rounding = self._rounding(reached)
            if reached <= self.slack.mean + rounding:
                break
            corner = self._start_of(group, reached - rounding)
            if corner.mean < reached - rounding:
                earlier, enough = (
                    np.flatnonzero(self._starts < self._starts[group[0]]),
                    corner.mean + self._rounding(corner.mean),
                )
                allowance = (corner.risk - self.lines.nus[earlier]) * self.tail
                before, *_ = self.lines.least_mean(earlier, allowance, enough=enough)
                if before > enough:
                    jumps.append(self._landmark(corner, before))
                reached = min(before, corner.mean)
        return jumps

    def _below(self, left: Corner, right: Corner) -> Corner | None:
        """A corner of the envelope under the chord between two of its points."""
        slope = (left.mean - right.mean) / (right.risk - left.risk)
        found = self._corner(*self.lines.cheapest(max(slope, 0.0) / self.tail, self.tail))
        gain = right.mean - found.mean + slope * (right.risk - found.risk)
        return found if gain > 0.1 * self._rounding(found.mean) and left.risk < found.risk < right.risk else None

    def _find_slack(self, free: Corner) -> None:
        """End the envelope at the least risk that has the best mean."""
        best = free.mean + self._rounding(free.mean)
        if self._least.mean <= best or free.risk <= self._least.risk:
            return
        while found := self._below(self._hull[-1], free):
            if found.mean <= best:
                free = found
            else:
                self._hull.append(found)
        self._proven.add((self._hull[-1], free))
        self._hull.append(free)

    def mean(self, bound: Fraction) -> float | None:
        """Infinite if the bound cannot be met, and None if it rests on a tie."""
        if bound >= min(self.slack.surely, 1 if self.chance else math.inf):
            return self.slack.mean
        nus = self.lines.nus
        # Measuring from the nearest candidate keeps a bound that sits on it, or just under it, exact.
        nearest = int(np.abs(nus - self._risk_of(bound)).argmin())
        allowance = (float(bound - self._nu(nearest)) + (nus[nearest] - nus)) * self.tail
        mean, _, decisive = self.lines.least_mean(self._everyone, allowance)
        return mean if decisive and self.model.transitions.probability.min() > FAINT else None

    def dual(self, bound: Fraction, mean: float) -> float:
        """The dual at a feasible bound whose optimum is `mean`. A chance goal is one LP, so it has no gap."""
        dual = mean if self.chance or bound >= self.slack.surely else self._envelope(self._risk_of(bound))
        return dual if dual < mean - 10 * self._rounding(mean) else mean

    def _envelope(self, risk: float) -> float:
        while 0 < (after := bisect.bisect_left(self._hull, (risk,))) < len(self._hull):
            left, right = self._hull[after - 1 : after + 1]
            if (left, right) in self._proven or (found := self._below(left, right)) is None:
                self._proven.add((left, right))
                return right.mean + (left.mean - right.mean) * (right.risk - risk) / (right.risk - left.risk)
            self._hull.insert(after, found)
        return self._hull[min(after, len(self._hull) - 1)].mean
