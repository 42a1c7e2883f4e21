"""Two-sided confidence intervals from independent episodes. Totals are costs here, so the bad tail is the upper one."""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats

FINITE_SAMPLE, ASYMPTOTIC = "finite-sample", "asymptotic"
# With fewer episodes than this behind a variance, the normal approximation is not trusted.
FEWEST_EFFECTIVE = 30


class Interval(NamedTuple):
    """An estimate and its interval. A finite-sample one holds for any number of episodes; an end may be infinite."""

    value: float
    low: float
    high: float
    kind: str

    def times(self, sign: int) -> "Interval":
        low, high = sorted((sign * self.low + 0.0, sign * self.high + 0.0))
        return Interval(sign * self.value + 0.0, low, high, self.kind)

    def within(self, least: float, most: float) -> "Interval":
        """Cut down to what is known. An interval that lies wholly outside has missed, and is moved in."""
        low, high, width = max(self.low, least), min(self.high, most), self.high - self.low
        if self.high < least:
            high = min(least + width, most)
        elif self.low > most:
            low = max(most - width, least)
        return Interval(min(max(self.value, low), high), low, high, self.kind)

    def __str__(self) -> str:
        return f"{self.value:.6g} in [{self.low:.6g}, {self.high:.6g}] ({self.kind})"


def probability_interval(hits: int, trials: int, level: float) -> Interval:
    """Clopper and Pearson's."""
    from scipy.stats import binomtest

    low, high = binomtest(hits, trials).proportion_ci(level, "exact")
    return Interval(hits / trials, float(low), float(high), FINITE_SAMPLE)


def tail_mean_interval(totals: Floats, tail: float, level: float, limits: tuple[float, float]) -> Interval:
    """For the mean of the worst `tail` of the mass: the CVaR, or the mean if `tail` is 1. No total passes `limits`."""
    from scipy.stats import t

    worst_first, count = np.sort(totals)[::-1], len(totals)
    value = _band_mean(worst_first, 0, tail, limits)
    effective = _effective_count(_excess(worst_first, tail))
    if effective < FEWEST_EFFECTIVE:
        # Dvoretzky-Kiefer-Wolfowitz: every quantile lies within `shift` of its place in the sample.
        shift = math.sqrt(math.log(2 / (1 - level)) / (2 * count))
        low, high = (_band_mean(worst_first, start, tail, limits) for start in (shift, -shift))
        return Interval(value, low, high, FINITE_SAMPLE)
    z = float(t.ppf((1 + level) / 2, effective))
    # The variance is taken at the least VaR that the sample allows, since at an atom it jumps with the VaR.
    excess = _excess(worst_first, tail + z * math.sqrt(tail * (1 - tail) / count))
    margin = z * float(excess.std(ddof=1)) / (tail * math.sqrt(count))
    return Interval(value, value - margin, value + margin, ASYMPTOTIC)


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
