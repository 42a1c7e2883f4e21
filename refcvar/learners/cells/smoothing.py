"""Sharing what the samples say between neighbouring cells, by Gaussian-process regression.

A cell's true value is a smooth function of its place, plus a part of its own. In units of one sample's variance, the
first has the `amplitude` and the second the `nugget` that make the cells' averages most likely. So smooth problems are
smoothed, and states that have nothing in common are left alone.
"""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats

_CENTRES, _LENGTH, _CONSTANT = 256, 2.0, 3.0
_NUGGETS = 1e-4, 3e-3, 0.03, 0.3, 10.0, 1e4
_AMPLITUDES = np.logspace(-4, 6, 31)


def smooth_basis(places: Floats) -> Floats:
    """Features of the cells whose products approximate a Matern kernel (Nystrom), the smoothest first.

    The first cells lie all over the space, since they come from the first splits.
    """
    centres = places[:_CENTRES]
    squares = np.square(places).sum(axis=1)[:, None] + np.square(centres).sum(axis=1) - 2 * places @ centres.T
    distance = np.sqrt(3 * squares.clip(0)) / _LENGTH
    kernel = (1 + distance) * np.exp(-distance) + _CONSTANT
    strength, axes = np.linalg.eigh(kernel[: len(centres)])
    kept = np.flatnonzero(strength > 1e-11 * strength[-1])[::-1]
    return kernel @ (axes[:, kept] / np.sqrt(strength[kept]))


class Smoother(NamedTuple):
    """`trust` is the share of a cell's own average in its value, and `doubt` the value's error over one sample's."""

    features: np.ndarray
    weighted: np.ndarray
    trust: np.ndarray
    doubt: np.ndarray

    def apply(self, averages: np.ndarray) -> None:
        """Smooth each column in place."""
        fit = self.features @ (self.weighted @ averages)
        averages -= fit
        averages *= self.trust
        averages += fit


class Regression:
    """For one action, with `counts[cell]` samples."""

    def __init__(self, basis: Floats, counts: Floats) -> None:
        self.counts, self.seen = counts, np.flatnonzero(counts)
        self.basis = basis[:, : max(16, int(math.sqrt(counts.sum())))]
        self.rows = self.basis[self.seen]
        self.weights = 1 / np.add.outer(_NUGGETS, 1 / counts[self.seen])
        self.spectra = [np.linalg.eigh((self.rows.T * weight) @ self.rows) for weight in self.weights]

    def smoother(self, averages: Floats, variances: Floats) -> Smoother:
        """The one that best explains a few columns of `averages`, whose samples have these `variances`."""
        values = averages[self.seen].astype(float)
        values -= self.weights[0] @ values / self.weights[0].sum()
        values /= np.sqrt(np.maximum(variances, 1e-6 * np.square(values).mean(axis=0) + 1e-300))
        values = values[:, values.any(axis=0)]
        misfits = []
        for weight, (strength, axes) in zip(self.weights, self.spectra, strict=True):
            along = np.square(axes.T @ (self.rows.T @ (weight[:, None] * values))).sum(axis=1)
            explained = (along / (strength.clip(0) + 1 / _AMPLITUDES[:, None])).sum(axis=1)
            freedom = np.log1p(_AMPLITUDES[:, None] * strength.clip(0)).sum(axis=1) - np.log(weight).sum()
            misfits.append(weight @ np.square(values).sum(axis=1) - explained + values.shape[1] * freedom)
        which, amplitude = np.unravel_index(np.argmin(misfits), np.shape(misfits))
        return self._made(int(which), _AMPLITUDES[amplitude])

    def _made(self, which: int, amplitude: float) -> Smoother:
        (strength, axes), nugget, weight = self.spectra[which], _NUGGETS[which], np.zeros(len(self.counts))
        weight[self.seen] = self.weights[which]
        features, trust = self.basis @ (axes / np.sqrt(strength.clip(0) + 1 / amplitude)), nugget * weight
        doubt = np.sqrt((1 - trust) ** 2 * np.square(features).sum(axis=1) + nugget * (1 - trust))
        # A constant must come back whole, or an action with few samples would be drawn towards 0.
        lost = 1 - features @ (features.T @ weight)
        level = weight * lost / (weight @ lost)
        parts = np.column_stack([features, lost]), np.vstack([features.T * weight, level]), trust[:, None], doubt
        return Smoother._make(np.ascontiguousarray(part, np.float32) for part in parts)
