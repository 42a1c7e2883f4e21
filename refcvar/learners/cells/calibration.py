"""Measuring on fresh episodes how far an estimate misjudges its policies, so that the result can allow for it."""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats
from refcvar.learners.risk import RiskBound, penalties

# How far the true risk may stray from moving one for one with the estimate's.
_SLOPE_ERROR = 0.25
# In standard errors: by how much an earlier policy must beat a later one.
_LUCK = 2.0


class Trial(NamedTuple):
    """A policy whose risk the estimate `foretold`, with the risk that episodes `showed` and its standard error."""

    foretold: float
    showed: float
    error: float

    @classmethod
    def of(cls, risk: RiskBound, foretold: float, totals: Floats) -> "Trial":
        count = len(totals)
        if not risk.free_level:
            losses = penalties(risk, totals, risk.level)
            # A few episodes may show no bad total at all, though the chance is as great as the bound.
            variance = max(losses.var(), risk.is_probability * min(risk.bound, 0.5) * (1 - min(risk.bound, 0.5)))
            return cls(foretold, float(losses.mean()), math.sqrt(variance / count))
        # At an atom the variance jumps with the VaR, so it is taken at a VaR that is on the low side.
        levels = np.clip([1 - risk.tail, 1 - risk.tail - math.sqrt(risk.tail / count)], 0, 1)
        nu, low_nu = np.quantile(totals, levels, method="inverted_cdf")
        error = penalties(risk, totals, low_nu).std() / (risk.tail * math.sqrt(count))
        return cls(foretold, float(nu + penalties(risk, totals, nu).mean() / risk.tail), float(error))


def misjudgement(trials: list[Trial], foretold: float) -> tuple[float, float]:
    """What to add to a risk that the estimate foretells, and the standard error of that. Nearer trials count more."""
    if not trials:
        return 0.0, 0.0
    own, showed, error = np.array(trials).T
    variance = error**2 + (_SLOPE_ERROR * (own - foretold)) ** 2
    if not variance.all():
        return float((showed - own)[variance.argmin()]), 0.0
    return float(np.average(showed - own, weights=1 / variance)), float(np.sum(1 / variance) ** -0.5)


def aim(trials: list[Trial], bound: float, margin: float, share_done: float = 1.0) -> float:
    """The risk that the estimate should foretell, for the true one to be `margin` standard errors within the bound.

    Where only a share of the episodes is done, the error is the one that all of them will leave.
    """
    foretold = trials[-1].foretold if trials else bound
    for _ in range(3):
        offset, error = misjudgement(trials, foretold)
        if share_done < 1 and trials:
            error = float(sum(1 / max(one.error, 1e-150) ** 2 for one in trials) / share_done) ** -0.5
        foretold = bound - offset - margin * error
    return foretold


def first_unbeaten(costs: list[Floats]) -> int:
    """Of policies with these costs in fresh episodes, the first that no other beats by more than chance would."""
    tried = np.array([index for index, own in enumerate(costs) if len(own) > 1], np.int64)
    if not len(tried):
        return 0
    mean, variance = np.array([(costs[one].mean(), costs[one].var(ddof=1) / len(costs[one])) for one in tried]).T
    beaten = mean[:, None] - mean > _LUCK * np.sqrt(variance[:, None] + variance)
    return int(tried[beaten.any(axis=1).argmin()])
