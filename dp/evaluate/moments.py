"""Probability mass that carries the mean and variance of the objective with it."""

from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints


class Moments(NamedTuple):
    """For each group of paths: its probability, and the mean and variance of its objective so far."""

    mass: Floats
    mean: Floats
    variance: Floats

    def take(self, index: Ints | slice) -> "Moments":
        return Moments(self.mass[index], self.mean[index], self.variance[index])

    def pooled(self, group: Ints, groups: int) -> "Moments":
        """Merge paths by `group`. Centring before squaring keeps a small variance beside a large mean."""
        mass = np.bincount(group, self.mass, groups).astype(float)
        share = np.divide(self.mass, mass[group], out=np.zeros(len(group)), where=self.mass > 0)
        mean = np.bincount(group, share * self.mean, groups).astype(float)
        variance = np.bincount(group, share * (self.variance + (self.mean - mean[group]) ** 2), groups)
        return Moments(mass, mean, variance.astype(float))
