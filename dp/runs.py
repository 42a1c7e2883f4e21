"""Policies that are stored as runs of budgets: in each step and state, the action changes at only a few totals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import GuaranteedPolicy

LOWEST = -(2**62)
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True, eq=False)
class Runs:
    """What to play for each whole number of units spent, counted as a cost.

    In `row[i]`, which is `step * states + state`, entry `i` plays `action[i]` with `probability[i]`, from `start[i]`
    units up to the row's next start. Entries are sorted by row, start and action, and a row's first start is `LOWEST`.
    """

    states: int
    actions: int
    row: Ints
    start: Ints
    action: Ints
    probability: Floats

    def probabilities(self, step: int, state: Ints, units: Floats) -> Floats:
        """A row of zeros where the step has no such state."""
        row = step * self.states + np.atleast_1d(np.asarray(state, np.int64))
        result, units = np.zeros((len(row), self.actions)), np.array(np.broadcast_to(units, len(row)), float)
        first, end = np.searchsorted(self.row, [row, row + 1])
        _look_up(self.start, self.action, self.probability, first, end, units, result)
        return result


@dataclass(frozen=True, eq=False)
class Rounding:
    """How a policy counts what it spends, in whole numbers of `unit`, from 0. `sign` is -1 for a reward.

    Step `k` adds `floor(sign * amount * scale[k] + dither[k])`. The count is then kept from `low[k]` to `high[k]`, past
    which it no longer changes what is best. The dither keeps the errors of many steps from leaning one way.
    """

    unit: float
    discount: float
    sign: int
    low: Ints
    high: Ints

    @property
    def steps(self) -> int:
        return len(self.low)

    @cached_property
    def scale(self) -> Floats:
        """A running product, which every machine rounds alike."""
        return np.cumprod(np.r_[1 / self.unit, np.full(self.steps - 1, self.discount)], dtype=np.float64)

    @cached_property
    def dither(self) -> Floats:
        return (0.5 + np.arange(self.steps, dtype=float) * _GOLDEN) % 1

    def after(self, step: int, units: Floats, amount: Floats) -> Floats:
        if step >= self.steps:
            return np.zeros_like(units)
        added = np.floor(self.sign * np.asarray(amount, float) * self.scale[step] + self.dither[step])
        return np.clip(units + added, self.low[step], self.high[step])


class RoundedPolicy(GuaranteedPolicy):
    """Its memory is the count of its `rounding`. An endless model's has one more step of runs, which repeats."""

    def __init__(self, runs: Runs, rounding: Rounding) -> None:
        self.runs, self.rounding = runs, rounding

    def recall(self, step: int, state: Ints, memory: Floats) -> Floats:
        return self.runs.probabilities(min(step, self.rounding.steps), state, memory)

    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        return self.rounding.after(step, memory, constraint)


@kernel
def _look_up(
    start: Ints, action: Ints, probability: Floats, first: Ints, end: Ints, units: Floats, result: Floats
) -> None:
    for index in range(len(first)):
        if first[index] == end[index] or np.isnan(units[index]):
            continue
        last = first[index] + np.searchsorted(start[first[index] : end[index]], max(units[index], LOWEST), "right") - 1
        entry = last
        while entry >= first[index] and start[entry] == start[last]:
            result[index, action[entry]] = probability[entry]
            entry -= 1
