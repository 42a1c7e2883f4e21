"""The budgets `nu - spent` (or `t - spent`) at which `fitted-q` keeps values: those that its episodes leave open."""

from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints
from refcvar.learners.risk import ROUNDING, RiskBound
from refcvar.learners.tabular.grid import Grid, common_unit

# What is added at each end, as a share of the spread that the episodes showed.
_SLACK, _RARE = 0.1, 0.003
_MOST_EXACT_COSTS = 1000


class Budgets(NamedTuple):
    """Bin `i` of step `k` is the budget `lowest[k] + i * unit`, for `i` below `bins[k]`."""

    lowest: Floats
    bins: Ints
    unit: float = 1.0

    @classmethod
    def single(cls, steps: int) -> "Budgets":
        return cls(np.zeros(steps), np.ones(steps, np.int64))

    def at(self, step: int) -> Floats:
        return self.lowest[step] + self.unit * np.arange(self.bins[step])

    def as_grid(self) -> Grid:
        points = np.tile(np.arange(self.bins.max()), (len(self.bins), 1))
        return Grid(points, self.bins[:, None] - points, self.bins, self.lowest, self.unit)


def open_budgets(
    risk: RiskBound, paid: Floats, discount: float, highest_nu: float, costs: Floats, most: int
) -> Budgets:
    """`paid[step, episode]` are constraint costs, with NaN after an episode's end, and `costs` all that were met.

    Costs with a common unit are kept exactly, if that takes few enough bins.
    """
    weights, usual = np.power(discount, np.arange(len(paid))), float(np.nanmedian(paid))
    low, high = _windows(risk, paid * weights[:, None], highest_nu)
    unit, distinct = float((high - low).max()) / most or abs(usual) or 1.0, np.unique(costs)
    if discount == 1 and len(distinct) <= _MOST_EXACT_COSTS:
        apart = np.append(distinct - usual, usual * np.isnan(paid).any())
        exact = common_unit(apart, 2 * most, error=1e-15 * np.abs(distinct).max())
        unit = exact if exact and 2 * exact >= unit else unit
    # The usual cost moves a budget from one bin to another, and so is not blurred.
    first = usual * weights.sum() if risk.free_level else risk.level - ROUNDING * abs(risk.level)
    origin = first - usual * (np.cumsum(weights) - weights)
    below, above = np.floor((low - origin) / unit) - 1, np.ceil((high - origin) / unit) + 1
    if not risk.free_level:
        below[0] = above[0] = 0
    return Budgets(origin + below * unit, (above - below + 1).astype(np.int64), unit)


def _windows(risk: RiskBound, paid: Floats, highest_nu: float) -> tuple[Floats, Floats]:
    """For each step, the budgets that episodes can have and that they may or may not overrun."""
    going, amounts = ~np.isnan(paid), np.nan_to_num(paid)
    spent = amounts.cumsum(axis=0) - amounts
    totals = amounts.sum(axis=0)
    lowest = highest = risk.level
    if risk.free_level:
        least, middle = np.quantile(totals, [0.05, 0.5])
        highest = min(highest_nu, totals.max() + _SLACK * np.ptp(totals))
        lowest = min(least, highest - abs(middle - least))
    (least_spent, most_spent), (least_to_go, most_to_go) = _range(spent, going), _range(totals - spent, going)
    low, high = (
        (end - spent).clip(least_to_go, most_to_go) for end, spent in ((lowest, most_spent), (highest, least_spent))
    )
    low[0], high[0] = lowest, highest
    return low, high


def _range(values: Floats, going: np.ndarray) -> tuple[Floats, Floats]:
    """Over the episodes that go on at each step. Where few do, those of earlier steps count too."""
    least, most, some = np.full(len(values), np.inf), np.full(len(values), -np.inf), going.any(axis=1)
    least[some], most[some] = np.nanquantile(np.where(going, values, np.nan)[some], [_RARE, 1 - _RARE], axis=1)
    few = max(int((going.mean(axis=1) >= 0.1).sum()) - 1, 0)
    least[few:], most[few:] = np.minimum.accumulate(least[few:]), np.maximum.accumulate(most[few:])
    return least - _SLACK * (most - least), most + _SLACK * (most - least)
