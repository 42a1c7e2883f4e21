"""The exact frontier, in costs.

Each candidate `nu` gives a convex, continuous curve of the mean against the bound, which starts at the least
`nu + excess / tail`. The frontier is the least of these curves, so it can jump only where one starts. The Lagrangian
dual is its convex envelope.
"""

import bisect
import math
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.answer import Target
from dp.arrays import Floats, Ints
from dp.exact_search import AnyRoute, Space, route_on
from dp.frontier_lines import EXCESS, MEAN, Lines
from dp.lattice import TRANSITION_SIZE, Lattice
from dp.lattice_route import LatticeRoute
from dp.law import TIE
from dp.limits import Limits
from dp.search import SAFEST, Sweep, least_risk
from dp.unroll import Unrolled

_FIRST_CANDIDATES = 64
_SWEEPS_EACH = 10  # Off a lattice, about how many sweeps a candidate takes.
_STEEP = 1e9  # Times the frontier's overall slope, a `lam` at which the best policy is usually the safest.


class Corner(NamedTuple):
    """A policy's place in the plane. `risk` is measured from the route's reference."""

    risk: float
    mean: float
    candidate: int
    excess: float


class Step(NamedTuple):
    """The optimum tends to `before` as the bound rises to `bound`, where it is `mean`."""

    bound: Fraction
    before: float
    corner: Corner


class _MeanOnly(NamedTuple):
    """A route whose every sweep is of the risk-neutral policy."""

    route: AnyRoute

    @property
    def nus(self) -> Floats:
        return self.route.nus

    def sweep(self, candidate: int, lam: float) -> Sweep:
        return self.route.sweep(candidate, 0.0)._replace(lam=lam)


def _unrolled_route(graph: Unrolled, tail: float, limits: Limits) -> tuple[AnyRoute, int]:
    """A route, and how many of its candidates matter: no `nu` past the CVaR of a risk-neutral policy does."""
    route = route_on(graph, graph.totals.fraction(len(graph.totals) // 2), chance=False)
    risk, at = least_risk(_MeanOnly(route), tail)
    count = min(int(np.searchsorted(route.nus, risk, "right")) + 1, len(route.nus))
    limits.check(TRANSITION_SIZE * _SWEEPS_EACH * count * len(graph.target), "the exact frontier")
    return route_on(graph, route.nu(at), chance=False), count


def _lattice_route(lattice: Lattice, tail: float) -> tuple[AnyRoute, int]:
    """The same. Every candidate slows every sweep here, so the low ones that are feasible too late go as well."""
    lowest, highest = (end * lattice.unit for end in lattice.total_range)
    span = _FIRST_CANDIDATES * lattice.unit
    while True:
        route = route_on(lattice, lowest, chance=False, highest_nu=lowest + span)
        risk, at = least_risk(_MeanOnly(route), tail)
        if risk <= span or lowest + span >= highest:
            break
        span = min(4 * span, Fraction(risk))
    in_time = route.nus + route.sweep(0, SAFEST).excess / tail <= risk * (1 + 10 * TIE)
    nu_range = route.nu(int(in_time.argmax())), lowest + Fraction(risk)
    route = LatticeRoute(lattice, route.nu(at), chance=False, nu_range=nu_range)
    return route, len(route.nus)


class ExactCurve:
    """`steps[0]` is the least feasible bound, and the others are the jumps. From `slack` on, the mean is the best."""

    def __init__(self, space: Space, target: Target, limits: Limits) -> None:
        self.tail, self.chance = target.tail, target.chance
        if target.chance and target.reference is not None:
            self.route, count = route_on(space, target.reference, chance=True), 1
        elif isinstance(space, Lattice):
            self.route, count = _lattice_route(space, target.tail)
        else:
            self.route, count = _unrolled_route(space, target.tail, limits)
        self.lines = lines = Lines(self.route, count, limits)
        self._everyone, self._starts = np.arange(count), lines.nus + lines.safest[:, EXCESS] / self.tail
        at = int((lines.nus + lines.neutral[:, EXCESS] / self.tail).argmin())
        free = self._corner(at, *lines.neutral[at, [MEAN, EXCESS]].tolist())
        safest_mean = float(lines.safest[self._starts.argmin(), MEAN])
        largest_cost = float(np.abs(space.model.cost.floats).max())
        self.rounding = TIE * max(abs(free.mean), abs(safest_mean), 1e-2 * largest_cost)
        self._steep = _STEEP * abs(safest_mean - free.mean) / (self.tail * (free.risk - self._starts.min()) or 1.0)
        self._least = self._start_of(self._groups[0], math.inf)
        self._hull, self._proven = [self._least], set[tuple[Corner, Corner]]()
        self._find_slack(free)
        self.slack, self.best_mean = self._bound_of(self._hull[-1]), self._hull[-1].mean
        self.steps = self._find_steps()

    def _corner(self, candidate: int, mean: float, excess: float) -> Corner:
        return Corner(float(self.lines.nus[candidate]) + excess / self.tail, mean, candidate, excess)

    def _bound_of(self, corner: Corner) -> Fraction:
        """The last digits of an excess are rounding, well within what feasibility forgives."""
        return self._nu(corner.candidate) + Fraction(f"{corner.excess / self.tail:.14e}")

    def _nu(self, candidate: int) -> Fraction:
        return Fraction(0) if self.chance else self.route.nu(candidate)

    def _risk_of(self, bound: Fraction) -> float:
        return float(bound if self.chance else bound - self.route.reference)

    @cached_property
    def _groups(self) -> list[Ints]:
        """The candidates in the order in which they become feasible. Those that only rounding parts go together."""
        order = np.argsort(self._starts, kind="stable")
        blur = (TIE * self.lines.safest[:, EXCESS] / self.tail + 4 * np.spacing(np.abs(self.lines.nus)))[order]
        return np.split(order, np.flatnonzero(np.diff(self._starts[order]) > np.maximum(blur[1:], blur[:-1])) + 1)

    def _start_of(self, group: Ints, ceiling: float) -> Corner:
        least_excess = self.lines.safest[:, EXCESS]
        mean, at = self.lines.least_mean(group, least_excess[group], ceiling=ceiling, steep=self._steep)
        return self._corner(at, mean, float(least_excess[at]))

    def _find_steps(self) -> list[Step]:
        steps, reached = [Step(self._bound_of(self._least), math.inf, self._least)], self._least.mean
        for group in self._groups[1:]:
            if reached <= self.best_mean + self.rounding:
                break
            corner = self._start_of(group, reached - self.rounding)
            if corner.mean < reached - self.rounding:
                earlier = np.flatnonzero(self._starts < self._starts[group[0]])
                allowance = (corner.risk - self.lines.nus[earlier]) * self.tail
                before, _ = self.lines.least_mean(earlier, allowance, enough=corner.mean + self.rounding)
                if before > corner.mean + self.rounding:
                    steps.append(Step(self._bound_of(corner), before, corner))
                reached = min(before, corner.mean)
        return steps

    def _below(self, left: Corner, right: Corner) -> Corner | None:
        """A corner of the envelope under the chord between two of its points."""
        slope = (left.mean - right.mean) / (right.risk - left.risk)
        found = self._corner(*self.lines.cheapest(max(slope, 0.0) / self.tail, self.tail))
        gain = right.mean - found.mean + slope * (right.risk - found.risk)
        return found if gain > 0.1 * self.rounding and left.risk < found.risk < right.risk else None

    def _find_slack(self, free: Corner) -> None:
        """End the envelope at the least risk that has the best mean."""
        best = free.mean + self.rounding
        if self._least.mean <= best or free.risk <= self._least.risk:
            return
        while found := self._below(self._hull[-1], free):
            if found.mean <= best:
                free = found
            else:
                self._hull.append(found)
        self._proven.add((self._hull[-1], free))
        self._hull.append(free)

    def mean(self, bound: Fraction) -> float:
        """Infinite if the bound cannot be met."""
        if bound >= self.slack:
            return self.best_mean
        nus = self.lines.nus
        # Measuring from the nearest candidate keeps a bound that sits on it, or just under it, exact.
        nearest = int(np.abs(nus - self._risk_of(bound)).argmin())
        allowance = (float(bound - self._nu(nearest)) + (nus[nearest] - nus)) * self.tail
        mean, _ = self.lines.least_mean(self._everyone, allowance)
        passed = bisect.bisect_right(self.steps, bound, key=lambda step: step.bound)
        return min(mean, self.steps[passed - 1].corner.mean) if passed else mean

    def dual(self, bound: Fraction, mean: float) -> float:
        """The dual at a feasible bound whose optimum is `mean`. A chance goal is one LP, so it has no gap."""
        dual = mean if self.chance or bound >= self.slack else self._envelope(self._risk_of(bound))
        return dual if dual < mean - 10 * self.rounding else mean

    def _envelope(self, risk: float) -> float:
        while 0 < (after := bisect.bisect_left(self._hull, (risk,))) < len(self._hull):
            left, right = self._hull[after - 1 : after + 1]
            if (left, right) in self._proven or (found := self._below(left, right)) is None:
                self._proven.add((left, right))
                return right.mean + (left.mean - right.mean) * (right.risk - risk) / (right.risk - left.risk)
            self._hull.insert(after, found)
        return self._hull[min(after, len(self._hull) - 1)].mean
