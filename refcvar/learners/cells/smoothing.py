"""Sharing what the samples say between neighbouring cells, by Gaussian-process regression.

A cell's true value is a smooth function of its place, plus a part of its own. In units of one sample's variance, the
first has the `amplitude` and the second the `nugget` that make the cells' averages most likely. So smooth problems are
smoothed, and states that have nothing in common are left alone.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from dp.numerics.arrays import Floats
from dp.numerics.jit import vector_kernel

_CENTRES, _CONSTANT = 256, 3.0
# Distances are in units of the points' spread. Matern's kernel follows kinks, and the Gaussian has less noise.
_KERNELS = (lambda distance: (1 + distance / 3) * np.exp(-distance / 3), lambda distance: np.exp(-(distance**2) / 6))
_NUGGETS = 1e-4, 0.01, 0.3, 10.0, 1e4
_LUCKY, _UNTRIED = 5, 10
_AMPLITUDES = np.logspace(-4, 8, 37)


def smooth_bases(places: Floats) -> list[Floats]:
    """For each kernel, features of the cells whose products approximate it (Nystrom), the smoothest first.

    The first cells serve as centres. They lie all over the space, since they come from the first splits.
    """
    distance, bases = cdist(places, places[:_CENTRES]), []
    for similarity in _KERNELS:
        kernel = similarity(distance) + _CONSTANT
        strength, axes = np.linalg.eigh(kernel[:_CENTRES])
        kept = np.flatnonzero(strength > 1e-12 * strength[-1])[::-1]
        bases.append(kernel @ (axes[:, kept] / np.sqrt(strength[kept])))
    return bases


class Smoother(NamedTuple):
    """`trust` is the share of a cell's own average in its value, and `doubt` the value's error over one sample's."""

    features: np.ndarray
    weighted: np.ndarray
    trust: np.ndarray
    doubt: np.ndarray

    def apply(self, averages: np.ndarray) -> None:
        """Smooth each column in place."""
        _blend(averages, self.features @ (self.weighted @ averages), self.trust)


@vector_kernel
def _blend(averages: np.ndarray, fit: np.ndarray, trust: np.ndarray) -> None:
    """The fit is kept within the range of the averages. Over many steps, what it overshoots would add up."""
    least, most = averages[trust.argmax()].copy(), averages[trust.argmax()].copy()
    for cell in range(len(trust)):
        for column in range(len(least) if trust[cell] else 0):
            least[column], most[column] = (
                min(least[column], averages[cell, column]),
                max(most[column], averages[cell, column]),
            )
    for cell in range(len(trust)):
        for column in range(len(least)):
            smooth = fit[cell, column]
            averages[cell, column] = min(
                max(smooth + trust[cell] * (averages[cell, column] - smooth), least[column]), most[column]
            )


class Prior(NamedTuple):
    """A basis and a nugget, with the `weight` of each cell's average, and the spectrum of the Gram matrix."""

    basis: Floats
    nugget: float
    weight: Floats
    strength: Floats
    axes: Floats

    @classmethod
    def of(cls, basis: Floats, nugget: float, counts: Floats) -> "Prior":
        weight = counts / (1 + nugget * counts)
        strength, axes = np.linalg.eigh((basis.T * weight) @ basis)
        return cls(basis, nugget, weight, strength.clip(0), axes)

    def misfits(self, values: Floats) -> Floats:
        """For each amplitude, -2 times the log likelihood of these columns of averages."""
        along = np.square(self.axes.T @ (self.basis.T @ (self.weight[:, None] * values))).sum(axis=1)
        explained = (along / (self.strength + 1 / _AMPLITUDES[:, None])).sum(axis=1)
        freedom = (
            np.log1p(_AMPLITUDES[:, None] * self.strength).sum(axis=1) - np.log(self.weight[self.weight > 0]).sum()
        )
        return self.weight @ np.square(values).sum(axis=1) - explained + values.shape[1] * freedom

    def smoother(self, amplitude: float) -> Smoother:
        basis, nugget, weight, strength, axes = self
        features, trust = basis @ (axes / np.sqrt(strength + 1 / amplitude)), nugget * weight
        # A cell's own errors count for more: each is a new chance to be lucky, most of all where it has no samples.
        own = nugget * (1 - trust) * (1 + np.where(weight > 0, _LUCKY, _UNTRIED) ** 2 * nugget / (1 + nugget))
        doubt = np.sqrt((1 - trust) ** 2 * np.square(features).sum(axis=1) + own)
        # A constant must come back whole, or an action with few samples would be drawn towards 0.
        lost = 1 - features @ (features.T @ weight)
        level = weight * lost / (weight @ lost)
        parts = np.column_stack([features, lost]), np.vstack([features.T * weight, level]), trust, doubt
        return Smoother._make(np.ascontiguousarray(part, np.float32) for part in parts)


class Regression:
    """For one action, with `counts[cell]` samples."""

    def __init__(self, bases: list[Floats], counts: Floats) -> None:
        self.counts, most = counts, max(16, int(math.sqrt(counts.sum())))
        self.priors = [Prior.of(basis[:, :most], nugget, counts) for basis in bases for nugget in _NUGGETS]

    def smoother(self, averages: Floats, variances: Floats) -> Smoother:
        """The one that best explains a few columns of `averages`, whose samples have these `variances`."""
        values = (averages - self.counts @ averages / self.counts.sum()) * (self.counts > 0)[:, None]
        values /= np.sqrt(np.maximum(variances, 1e-6 * np.square(values).mean(axis=0) + 1e-300))
        misfits = np.array([prior.misfits(values[:, values.any(axis=0)]) for prior in self.priors])
        which, amplitude = np.unravel_index(misfits.argmin(), misfits.shape)
        return self.priors[which].smoother(_AMPLITUDES[amplitude])
