"""Which steps behave alike, and so can share their samples."""

import numpy as np

from dp.numerics.arrays import Floats, Ints

# The least squared change in a surprise that makes a cut: in itself, and over its variance.
_EFFECT, _SIGNIFICANCE = 0.001, 16.0
_MOST_PERIODS = 32


def period_starts(step: Ints, action: Ints, surprises: Floats, directions: Floats) -> Ints:
    """The first step of each period, by binary segmentation.

    `surprises` are what followed each sample less what its cell and action lead one to expect, over the spread of what
    follows. A step differs if they are off for some action, on average or along one of the `directions` of the input.
    """
    steps, actions = int(step.max()) + 1, int(action.max()) + 1
    group, regressors = step * actions + action, [np.ones(len(step)), *directions.T]

    def running(values: Floats) -> Floats:
        sums = np.bincount(group, values, steps * actions).reshape(steps, actions)
        return np.vstack([np.zeros(actions), sums.cumsum(axis=0)])

    weight = np.hstack([running(x * x) for x in regressors for _ in surprises.T])
    total = np.hstack([running(x * y) for x in regressors for y in surprises.T])
    square = np.hstack([running((x * y) ** 2) for x in regressors for y in surprises.T])
    starts, pending = [0], [(0, steps)]
    while pending and len(starts) < _MOST_PERIODS:
        first, last = pending.pop(0)
        sides = [
            (sums[first + 1 : last] - sums[first], sums[last] - sums[first + 1 : last])
            for sums in (weight, total, square)
        ]
        (early, late), (early_total, late_total), (early_square, late_square) = sides
        with np.errstate(all="ignore"):
            change = (early_total / early - late_total / late) ** 2
            pooled = (early_square + late_square) / (early * late)
            noise = np.maximum(early_square / early**2 + late_square / late**2, pooled)
            evidence = np.nan_to_num(np.where(change > _EFFECT, change / noise, 0), posinf=0).max(axis=1)
        if len(evidence) and evidence.max() > _SIGNIFICANCE:
            starts.append(cut := first + 1 + int(evidence.argmax()))
            pending += [(first, cut), (cut, last)]
    return np.sort(starts)
