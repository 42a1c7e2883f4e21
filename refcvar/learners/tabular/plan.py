"""Choosing a first budget and a mixture of two heads, from what each head expects at the start."""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints
from refcvar.learners.risk import ROUNDING, RiskBound


class Plan(NamedTuple):
    """From budget `bin`, follow the `risky` head with probability `share`, else the `safe` one. All in costs.

    `lam` is the price of excess at which the two tie. A plan that is not `feasible` is the safest one.
    """

    bin: int
    safe: int
    risky: int
    share: float
    lam: float
    feasible: bool
    mean: float = 0.0
    risk: float = 0.0


def cheapest_plan(risk: RiskBound, bins: Ints, budgets: Floats, mean: Floats, excess: Floats) -> Plan:
    """The cheapest feasible mixture from one of `bins`, given `budgets[bin]` and each `[bin, head]`'s two figures."""
    budgets, mean, figure = budgets[bins], mean[bins], excess[bins]
    # The tables are single precision.
    if not risk.free_level:
        bound = np.full((1, 1, 1), risk.bound + 1e-7 * abs(risk.bound))
    else:
        figure = budgets[:, None] + figure / risk.tail
        bound = risk.bound + ROUNDING * abs(risk.bound) + 1e-7 * np.abs(risk.bound - budgets)[:, None, None]
    if (figure > bound[..., 0]).all():
        best = row, head = np.unravel_index(figure.argmin(), figure.shape)
        return Plan(int(bins[row]), int(head), int(head), 0.0, math.inf, False, mean[best], figure[best])
    safe_figure, risky_figure = figure[:, :, None], figure[:, None]
    safe_mean, risky_mean = mean[:, :, None], mean[:, None]
    crossing = (risky_figure > bound) & (safe_figure <= bound) & (risky_mean < safe_mean)
    spread = np.where(crossing, risky_figure - safe_figure, 1)
    share = np.where(crossing, np.maximum(risk.bound - safe_figure, 0) / spread, 0)
    mixed = np.where(safe_figure <= bound, safe_mean + share * (risky_mean - safe_mean), math.inf)
    best = row, safe, risky = np.unravel_index(mixed.argmin(), mixed.shape)
    lam = (mean[row, safe] - mean[row, risky]) / spread[best] / risk.tail if share[best] else 0.0
    heads_mixed = int(safe), int(risky if share[best] else safe)
    return Plan(int(bins[row]), *heads_mixed, float(share[best]), float(lam), True, mixed[best], risk.bound)
