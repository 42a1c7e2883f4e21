"""The budgets `nu - spent` (or `t - spent`) at which the bank keeps values."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.arrays import Floats
from refcvar.learners.run import CHANCE, NEUTRAL, Aim


class Grid(NamedTuple):
    """Bin `i` is the budget `(first + i) * unit`. Unless it is `exact`, a cost is shared between two bins."""

    first: int = 0
    bins: int = 1
    unit: float = 1.0
    exact: bool = True

    @property
    def budgets(self) -> Floats:
        return np.arange(self.first, self.first + self.bins, dtype=float) * self.unit


def grid_for(aim: Aim, costs: Floats, discount: float, steps: int, most_bins: int) -> Grid:
    """The budgets between which it is open whether an episode overruns, given the constraint `costs` seen so far."""
    if aim.kind == NEUTRAL:
        return Grid()
    level = aim.threshold if aim.kind == CHANCE else aim.bound
    weight = steps if discount == 1 else (1 - discount**steps) / (1 - discount)
    least, most = min(costs.min(), 0) * weight, max(costs.max(), 0) * weight
    low = max(least, min(level - most, 0)) if aim.kind == CHANCE else least
    high = min(most, max(level - least, 0))
    unit = common_unit(costs, most_bins) if discount == 1 or steps == 1 else None
    exact = unit is not None and (high - low) / unit <= most_bins - 4
    if unit is None or not exact:
        unit = float(high - low or np.abs(costs).max() or 1) / (most_bins - 4)
    first = math.floor(low / unit)
    return Grid(first, math.ceil(high / unit) - first + 2, unit, bool(exact))


def common_unit(costs: Floats, most_bins: int) -> float | None:
    """The largest number of which every cost is a multiple, to rounding, if the smallest is few enough of them."""
    sizes = np.unique(np.abs(costs[costs != 0]))
    if not len(sizes):
        return 1.0
    parts = 1
    for ratio in (sizes / sizes[0]).tolist():
        fraction = Fraction(ratio).limit_denominator(most_bins)
        parts = math.lcm(parts, fraction.denominator)
        if parts > most_bins or abs(fraction - ratio) > 1e-12 * ratio:
            return None
    return float(sizes[0] / parts)
