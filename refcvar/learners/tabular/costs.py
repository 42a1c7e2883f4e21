"""The costs of single steps that a learner has met, and which of them are huge beside the rest."""

from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats

_HUGE, _BULK, _MOST_VALUES = 30, 0.6, 100_000


class StepCosts(NamedTuple):
    """The distinct `values` in order, the latest samples' `median`, and how far from it their `bulk` lies."""

    values: Floats = np.zeros(0)
    median: float = 0.0
    bulk: float = 0.0

    def plus(self, costs: Floats, seen: Floats) -> "StepCosts":
        median = _quantile(costs, seen, 0.5)
        values = np.union1d(self.values[:: 1 + len(self.values) // _MOST_VALUES], costs)
        return StepCosts(values, median, _quantile(np.abs(costs - median), seen, _BULK))

    def ordinary(self, within: float = 0.0) -> Floats:
        """Outwards from the median, the values up to the first that is many times as far out as the one before.

        The bulk, and those `within` this distance, are ordinary anyway.
        """
        distance = np.abs(self.values - self.median)
        out = np.sort(distance[distance > 1e-12 * abs(self.median)])
        jumps = np.flatnonzero((out[1:] > _HUGE * out[:-1]) & (out[1:] > max(within, self.bulk)))
        return self.values[distance <= out[jumps[0]]] if len(jumps) else self.values


def _quantile(values: Floats, weights: Floats, level: float) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), level * weights.sum())]])
