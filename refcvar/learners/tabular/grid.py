"""The budgets `nu - spent` (or `t - spent`) at which the ensemble keeps values.

They are points of a lattice. Each step keeps only the stretches that episodes can reach and that leave it open whether
they overrun, so the empty space that an offset or a huge cost opens up takes no bins.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, kernel
from refcvar.learners.risk import ROUNDING, RiskBound
from refcvar.learners.tabular.costs import StepCosts

_MOST_STRETCHES = 64
# Bins to the spread of one step's costs, at most. A chance jumps at its threshold, so it gains from far more.
_FINEST_CVAR, _FINEST_CHANCE = 1e4, 1e8


class Grid(NamedTuple):
    """Bin `i` of step `k` is the budget `origin[k] + points[k, i] * unit`. It begins `run[k, i]` consecutive points.

    Step `k` uses its first `used[k]` bins, and its origin is lower than the last by the cost `centre`.
    Unless the grid is `exact`, the rest of a cost is shared between
    two bins. A budget that is not kept takes the nearest bin, but none that is more than `reach` points above it.
    """

    points: Ints
    run: Ints
    used: Ints
    origin: Floats
    unit: float = 1.0
    centre: float = 0.0
    exact: bool = True
    reach: int = 2**62

    @classmethod
    def single(cls, steps: int) -> "Grid":
        ones = np.ones(steps, np.int64)
        return cls(np.zeros((steps, 1), np.int64), ones.reshape(-1, 1), ones, np.zeros(steps))

    def same_as(self, other: "Grid") -> bool:
        return all(np.array_equal(np.asarray(a), np.asarray(b)) for a, b in zip(self, other, strict=True))

    def with_last_step_twice(self) -> "Grid":
        step = np.arange(len(self.used) + 1).clip(max=len(self.used) - 1)
        return Grid(self.points[step], self.run[step], self.used[step], self.origin[step], *self[4:])

    def budgets(self, step: int) -> Floats:
        return self.origin[step] + self.points[step, : self.used[step]] * self.unit

    def around(self, step: int, budgets: Floats) -> tuple[Ints, Ints, Floats]:
        """The bins below and above each budget, and the share of the one above."""
        position = np.round((budgets - self.origin[step]) / self.unit, 6).clip(-1e17, 1e17)
        below = np.floor(position).astype(np.int64)
        return _bins_of(self, step, below), _bins_of(self, step, below + 1), position - below


@inlined
def bin_of(grid: Grid, step: int, point: int, first: int) -> int:
    """The bin that stands for a point of the lattice. The search begins at bin `first`."""
    points, run = grid.points[step], grid.run[step]
    after = first + run[first]
    while after < grid.used[step] and points[after] <= point:
        first, after = after, after + run[after]
    beyond = point - points[after - 1]
    if beyond <= 0:
        return int(first + max(point - points[first], 0))
    return int(after if after < grid.used[step] and points[after] - point < min(beyond, grid.reach) else after - 1)


@kernel
def _bins_of(grid: Grid, step: int, points: Ints) -> Ints:
    return np.array([bin_of(grid, step, point, 0) for point in points], np.int64)


class Payments(NamedTuple):
    """Step `k` pays between the two `limits[k]`, times `weights[k]`. An episode that lasts them all pays `rest` too."""

    limits: Floats
    weights: Floats
    rest: float
    ends_early: bool


class Stretches:
    """For each step, the intervals of budgets that are worth keeping. `level` is the threshold or the highest `nu`."""

    def __init__(self, risk: RiskBound, level: float, costs: StepCosts, payments: Payments, most_bins: int) -> None:
        limits, weights, rest, ends_early = payments
        self.weights, self.centre, self.ends_early = weights, costs.median, ends_early
        self.chance, usual_total = risk.is_probability, costs.median * weights.sum() + rest
        self.first = level - ROUNDING * abs(level) if self.chance else usual_total
        # A cost that the level leaves room for is not huge.
        self.costs = costs.ordinary(within=4 * abs(level - usual_total))
        self.spread = float(np.ptp(costs.ordinary()))
        most = min(_MOST_STRETCHES, most_bins // 8)
        ordinary = _joined(np.column_stack([self.costs, self.costs]), most)
        paid = weights[:, None, None] * ordinary.clip(limits[:, :1, None], limits[:, 1:, None])
        lowest, highest = self._to_go(limits[:, 0], rest, min), self._to_go(limits[:, 1], rest, max)
        safe = self._to_go((self.costs[-1] + np.ptp(self.costs)).clip(*limits.T), rest, max)
        budgets = np.full((1, 2), self.first) if self.chance else self._totals(paid, rest, most).clip(max=level)
        self.ends = np.empty((len(weights), most, 2))
        for step in range(len(weights)):
            if step:
                # Huge costs lead here, where an episode is sure to overrun, or sure not to.
                decided = np.repeat([[lowest[step]], [safe[step]]], 2, axis=1)
                budgets = _joined(np.vstack([budgets.clip(lowest[step], highest[step]), decided]), most)
            self.ends[step] = budgets[np.minimum(np.arange(most), len(budgets) - 1)]
            budgets = _sums(budgets, -paid[step, :, ::-1])

    def _to_go(self, costs: Floats, rest: float, side: Callable[[float, float], float]) -> Floats:
        """From each step on, the least or the greatest total of episodes that pay these costs until they end."""
        totals = np.empty(len(costs))
        for step in reversed(range(len(costs))):
            totals[step] = rest = self.weights[step] * costs[step] + (side(rest, 0.0) if self.ends_early else rest)
        return totals

    def _totals(self, paid: Floats, rest: float, most: int) -> Floats:
        totals = np.full((1, 2), rest)
        for amounts in paid[::-1]:
            totals = _joined(_sums(np.vstack([totals, [0, 0]]) if self.ends_early else totals, amounts), most)
        return totals

    def exact_grid(self, most_bins: int) -> Grid | None:
        """None unless the costs have a common unit that is coarse enough."""
        # Where episodes differ in length, their totals differ by the centre too, and each is a candidate for nu.
        apart = np.append(self.costs - self.centre, self.centre * (self.ends_early and not self.chance))
        unit = common_unit(apart, most_bins, error=1e-15 * np.abs(self.costs).max())
        if unit is None or self.weights[-1] != 1 or self._bins(unit) > most_bins:
            return None
        return self._grid(unit, self.centre, self.first, exact=True)

    def shared_grid(self, most_bins: int, room: int, old: Grid) -> Grid:
        """The finest that fits. Interpolating blurs what has been learned, so an `old` lattice that serves is kept."""
        size = float(np.abs(self.ends).max()) or 1.0
        fine = max((self.spread or size) / (_FINEST_CHANCE if self.chance else _FINEST_CVAR), 1e-14 * size)
        coarse = max(fine, 4 * size)
        while coarse > 1.01 * fine:
            middle = math.sqrt(fine) * math.sqrt(coarse)
            fine, coarse = (middle, coarse) if self._bins(middle) > most_bins else (fine, middle)
        if not old.exact and old.unit < 2 * coarse and self._bins(old.unit) <= min(room, 1.5 * most_bins):
            return self._grid(old.unit, old.centre, old.origin[0], exact=False)
        return self._grid(coarse, self.centre, self.first, exact=False)

    def _origin(self, centre: float, first: float) -> Floats:
        return first - centre * (np.cumsum(self.weights) - self.weights)

    def _runs(self, unit: float, origin: Floats) -> tuple[Floats, Floats]:
        """The first point of each stretch and its number of points, with none counted twice."""
        position = (self.ends - origin[:, None, None]) / unit
        low, high = np.floor(position[..., 0]) - 1, np.ceil(position[..., 1]) + 1
        high[:, -1] += self.chance * math.isqrt(len(origin))  # The last bin must be clear of the sweep's margin.
        low[:, 1:] = np.maximum(low[:, 1:], high[:, :-1] + 1)
        return low, high - low + 1

    def _bins(self, unit: float) -> float:
        return float(self._runs(unit, self._origin(self.centre, self.first))[1].sum(axis=1).max())

    def _grid(self, unit: float, centre: float, first: float, *, exact: bool) -> Grid:
        origin = self._origin(centre, first)
        low, count = (part.astype(np.int64) for part in self._runs(unit, origin))
        used = count.sum(axis=1)
        bins = int(used.max())
        count[:, -1] += bins - used
        index = np.arange(bins)
        points = np.repeat((low - count.cumsum(axis=1) + count).ravel(), count.ravel()).reshape(-1, bins) + index
        last = np.where(np.diff(points, append=points[:, -1:]) != 1, index, bins).clip(max=used[:, None] - 1)
        run = np.minimum.accumulate(last[:, ::-1], axis=1)[:, ::-1] - index + 1
        grid = Grid(points, run, used, origin, float(unit), centre, exact)
        # Less budget adds a known amount to a CVaR's excess at most, but any amount to a chance.
        return grid._replace(reach=len(origin) + 1) if self.chance else grid


def _sums(first: Floats, second: Floats) -> Floats:
    return (first[:, None] + second).reshape(-1, 2)


def _joined(intervals: Floats, most: int) -> Floats:
    """The union of intervals, in order, with the narrowest gaps filled until `most` are left."""
    low, high = np.sort(intervals, axis=0).T
    gaps = low[1:] - high[:-1]
    kept = np.flatnonzero(gaps > 0)
    kept = np.sort(kept[np.argsort(-gaps[kept])[: most - 1]])
    return np.column_stack([low[np.append(0, kept + 1)], high[np.append(kept, -1)]])


def common_unit(costs: Floats, most_bins: int, error: float = 0.0) -> float | None:
    """The largest number of which every cost is a multiple, to rounding, if the smallest is few enough of them.

    Each cost may be off by `error`.
    """
    sizes = np.unique(np.abs(costs[np.abs(costs) > error]))
    if not len(sizes):
        return 1.0
    parts = 1
    for ratio in (sizes / sizes[0]).tolist():
        fraction = Fraction(ratio).limit_denominator(most_bins)
        parts = math.lcm(parts, fraction.denominator)
        if parts > most_bins or abs(fraction - ratio) > (1e-12 + 2 * error / sizes[0]) * ratio:
            return None
    return float(sizes[-1] / round(sizes[-1] / sizes[0] * parts))
