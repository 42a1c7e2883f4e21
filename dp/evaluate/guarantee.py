"""Bounds on the risk of a policy that counts in rounded units, from its last count and the moments of its error.

With `y` the count less the level, `e` the error and any `t > 0`:

    [y + e >= 0] <= exp(t (y + e))
    (y + e)+     <= exp(t (y + e) - 1) / t     and     (y + e)+ <= (y + e) + exp(-t (y + e) - 1) / t

Each count takes the least of these. docs/brackets.md has the argument.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from dp.evaluate.counting import Carried, Counting
from dp.law import EPSILON
from dp.methods.remainder import still_to_spend
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.numerics.jit import in_threads
from dp.terms import PenaltyTerm, QuantileTerm, TailTerm

# Over the error's standard deviation, the tilts that suit an overrun, a chance, and a rare chance.
_TILTS, _RARE = (1.5, 3.5, 7.0), 1e-4
_LEVELS, _LARGEST_EXPONENT, _FARTHEST = 24, 500, Fraction(10**200)
_MASS = Carried(1)


def error_size(model: Model, unit: float, steps: int) -> float:
    """About the standard deviation of a count's error, in units. A poor guess makes a bound loose, never wrong."""
    amounts = np.abs(model.constraint_cost.floats)
    amounts = np.sort(amounts)[:: 1 + len(amounts) // 64] / unit
    variances = np.minimum(np.outer(float(model.discount) ** np.arange(steps), amounts), 1 / 12)
    return math.sqrt(max(float(variances.mean(axis=1).sum()), 1 / 12))


class Guarantee:
    """For `terms` on the model's constraint total, in costs. `side` is 1 for upper bounds, -1 for lower."""

    def __init__(self, counting: Counting, terms: Sequence[TailTerm], side: int = 1) -> None:
        rounding, self.side = counting.rounding, side
        self.unit, self._counts = rounding.unit, np.arange(rounding.low[-1], rounding.high[-1] + 1.0)
        self._size = error_size(counting.model, rounding.unit, rounding.steps)
        steepest = _LARGEST_EXPONENT / min(rounding.steps + 1, 60 * self._size)
        overrun, chance, rare = (min(tilt / self._size, steepest) for tilt in _TILTS)
        self._counting, self._steeper = counting, Carried(side, rare)
        self._overrun = [Carried(side, moment=True), *[Carried(side, overrun), Carried(side, -overrun)] * (side > 0)]
        self._chance = [Carried(side, drop=True), Carried(side, side * chance)]
        overruns = [isinstance(term, PenaltyTerm) and term.slope > 0 for term in terms]
        wanted = self._overrun * any(overruns) + self._chance * (not all(overruns)) + [_MASS] * (not any(overruns))
        self._arrived = dict(zip(wanted, in_threads(counting.carry, [(one,) for one in wanted]), strict=True))
        self.played = self._arrived[self._overrun[0] if any(overruns) else _MASS].played
        # Sums of positive numbers lose this share at most.
        self.rounding = (
            EPSILON * rounding.steps * (len(counting.model.cost.floats) + int(counting.plays.width.max()) + 20)
        )

    def figure(self, term: TailTerm) -> float:
        if isinstance(term, QuantileTerm):
            return self._quantile(1 - term.confidence)
        assert isinstance(term, PenaltyTerm)
        if not term.slope:
            level = float(min(max(term.fixed_level / Fraction(self.unit), -_FARTHEST), _FARTHEST))
            return self._chance_from(level)
        value, level = (self._greatest_cvar if self.side > 0 else self._least_cvar)(float(term.tail))
        return (value + self.side * 1e-15 * (abs(value) + abs(level))) * self.unit

    def _tilted(self, carried: Carried, past: Floats) -> Floats:
        """A bound on `E[exp(tilt (past + error))]` at each count. It is 0 where the error cannot make up `past`."""
        arrived = self._arrived[carried] = self._arrived.get(carried) or self._counting.carry(carried)
        worst = past + (arrived.most if carried.tilt > 0 else arrived.least)
        with np.errstate(divide="ignore"):
            # A moment that overflowed may have met a mass of 0. `fmin` reads the NaN as no bound.
            exponent = np.fmin(np.log(arrived.ended[0]) + carried.tilt * past, _LARGEST_EXPONENT)
        return np.where(carried.tilt * worst < 0, 0.0, np.exp(np.maximum(exponent, -_LARGEST_EXPONENT)))

    def _chance_from(self, level: float) -> float:
        kept, past = self._arrived[self._chance[0]], self._counts - level + self.side * 1e-15 * abs(level)
        crossing = np.minimum(kept.ended[0], self._tilted(self._chance[1], past) * (1 + self.rounding))
        if self.side > 0:
            if 0 < crossing.sum() < _RARE:
                crossing = np.minimum(crossing, self._tilted(self._steeper, past) * (1 + self.rounding))
            return min(float(crossing.sum() + kept.past) * (1 + self.rounding), 1.0)
        return max(float((kept.ended[0] * (1 - self.rounding) - crossing).clip(min=0).sum()) - 1e-100, 0.0)

    def _quantile(self, tail: Fraction) -> float:
        """The least level that is surely passed that rarely, or the greatest that surely is not."""
        low, high = self._counts[0] - 1, self._counts[-1] + 40 * self._size
        if self._chance_from(high) > tail if self.side > 0 else self._chance_from(low) <= tail:
            return still_to_spend(self._counting.model, 0)[self.side > 0]  # Too much left the window.
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (middle, high) if self._chance_from(middle) > tail else (low, middle)
        return float((high if self.side > 0 else low) * self.unit)

    def _greatest_cvar(self, tail: float) -> tuple[float, float]:
        plain, up, down = self._overrun
        arrived = self._arrived[plain]
        mass, moment = arrived.ended
        moment = moment + self.rounding * mass * (arrived.most - arrived.least)
        at_risk = self._counts[min(int(np.searchsorted(mass.cumsum(), 1 - tail)), len(mass) - 1)]
        levels = at_risk + np.r_[self._size * np.linspace(-3, 9, _LEVELS + 1), arrived.most]
        past, scale = self._counts - levels[:, None], math.e * up.tilt
        bounds = [
            self._tilted(up, past) / scale,
            mass * past + moment + self._tilted(down, past) / scale + self.rounding * mass * np.abs(past),
            mass * np.maximum(past + arrived.most, 0),
        ]
        values = levels + (np.min(bounds, axis=0).sum(axis=1) + arrived.past) * (1 + self.rounding) / tail
        return float(values.min()), float(levels[values.argmin()])

    def _least_cvar(self, tail: float) -> tuple[float, float]:
        """The mean total over the highest counts, which have the tail's probability. No such event has more."""
        arrived = self._arrived[self._overrun[0]]
        mass, moment, counts = *arrived.ended[:, ::-1], self._counts[::-1]
        taken = np.clip(tail - np.r_[0, mass[:-1].cumsum()], 0, mass)
        totals = counts + np.divide(moment, mass, out=np.zeros(len(mass)), where=mass > 0)
        level = float(counts[np.flatnonzero(taken)[-1]])
        doubt = self.rounding * (
            taken @ np.abs(totals - level) + tail * (np.ptp(counts) + arrived.most - arrived.least)
        )
        return level + float(taken @ (totals - level) - doubt) / tail, level
