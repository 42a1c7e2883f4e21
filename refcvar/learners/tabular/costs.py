"""The costs of single steps that a learner has met, and which of them are huge beside the rest."""

from typing import NamedTuple

import numpy as np

from dp.arrays import Floats

_HUGE, _MOST_VALUES = 30, 100_000


class StepCosts(NamedTuple):
    """The distinct `values` in order, and the `median` of the latest samples."""

    values: Floats = np.zeros(0)
    median: float = 0.0

    def plus(self, costs: Floats, seen: Floats) -> "StepCosts":
        order = np.argsort(costs)
        median = costs[order[np.searchsorted(np.cumsum(seen[order]), seen.sum() / 2)]]
        return StepCosts(np.union1d(self.values[:: 1 + len(self.values) // _MOST_VALUES], costs), float(median))

    def ordinary(self, within: float = 0.0) -> Floats:
        """Outwards from the median, the values up to the first that is many times as far out as the one before.

        Those `within` this distance are ordinary anyway.
        """
        distance = np.abs(self.values - self.median)
        out = np.sort(distance[distance > 1e-12 * abs(self.median)])
        jumps = np.flatnonzero((out[1:] > _HUGE * out[:-1]) & (out[1:] > within))
        # Among many close values the nearest are a poor guide, so no more than half are called huge.
        jumps = jumps[jumps >= (len(out) - 1) // 2 - 1]
        return self.values[distance <= out[jumps[0]]] if len(jumps) else self.values
