"""Two-sided confidence intervals from independent episodes. Totals are costs here, so the bad tail is the upper one."""

import math

import numpy as np

from dp.law import TIE
from dp.numerics.arrays import Floats
from refcvar.grading.figure import ASYMPTOTIC, FINITE_SAMPLE, Figure

# With fewer episodes than this behind a variance, the normal approximation is not trusted.
FEWEST_EFFECTIVE = 30


def probability_interval(hits: int, trials: int, level: float) -> Figure:
    """Clopper and Pearson's."""
    from scipy.stats import binomtest

    low, high = binomtest(hits, trials).proportion_ci(level, "exact")
    return Figure(hits / trials, float(low), float(high), "estimated", kind=FINITE_SAMPLE)


def quantile_interval(totals: Floats, confidence: float, level: float, limits: tuple[float, float]) -> Figure:
    """Between two order statistics, since the number of totals up to the quantile is binomial."""
    from scipy.stats import binom

    count, ordered = len(totals), np.r_[limits[0], np.sort(totals), limits[1]]
    first, last = binom.ppf([(1 - level) / 2, (1 + level) / 2], count, confidence).astype(int)
    value, low, high = ordered[[math.ceil(confidence * count * (1 - TIE)), first, last + 1]].tolist()
    # The totals were added in floats.
    low, high = low * (1 - math.copysign(TIE, low)), high * (1 + math.copysign(TIE, high))
    return Figure(value, low, high, "estimated", kind=FINITE_SAMPLE)


def tail_mean_interval(totals: Floats, tail: float, level: float, limits: tuple[float, float]) -> Figure:
    """For the mean of the worst `tail` of the mass: the CVaR, or the mean if `tail` is 1. No total passes `limits`."""
    from scipy.stats import t

    worst_first, count = np.sort(totals)[::-1], len(totals)
    value = _band_mean(worst_first, 0, tail, limits)
    effective = _effective_count(_excess(worst_first, tail))
    if effective < FEWEST_EFFECTIVE:
        # Dvoretzky-Kiefer-Wolfowitz: every quantile lies within `shift` of its place in the sample.
        shift = math.sqrt(math.log(2 / (1 - level)) / (2 * count))
        low, high = (_band_mean(worst_first, start, tail, limits) for start in (shift, -shift))
        return Figure(value, low, high, "estimated", kind=FINITE_SAMPLE)
    z = float(t.ppf((1 + level) / 2, effective))
    # The variance is taken at the least VaR that the sample allows, since at an atom it jumps with the VaR.
    excess = _excess(worst_first, tail + z * math.sqrt(tail * (1 - tail) / count))
    margin = z * float(excess.std(ddof=1)) / (tail * math.sqrt(count))
    return Figure(value, value - margin, value + margin, "estimated", kind=ASYMPTOTIC)


def _excess(worst_first: Floats, tail: float) -> Floats:
    return np.maximum(worst_first - worst_first[min(int(tail * len(worst_first)), len(worst_first) - 1)], 0)


def _effective_count(values: Floats) -> float:
    """How many samples carry the variance: about `k` if `k` stand out from the rest, and 0 if all are equal."""
    if not np.ptp(values):
        return 0.0
    squares = ((values - values.mean()) / np.ptp(values)) ** 2
    return float(squares.sum() ** 2 / (squares**2).sum())


def _band_mean(worst_first: Floats, start: float, width: float, limits: tuple[float, float]) -> float:
    """The mean of the quantiles from `start` to `start + width`, counted from the worst. The limits lie outside."""
    edges = np.r_[-np.inf, np.linspace(0, 1, len(worst_first) + 1), np.inf]
    weights, values = np.diff(edges.clip(start, start + width)), np.r_[limits[1], worst_first, limits[0]]
    weights, values = weights[weights > 0], values[weights > 0]
    return float(np.clip(np.average(values, weights=weights), values[-1], values[0]))
