"""A learner's curve over its seeds, whose checkpoints need not fall at the same steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats

# Seeds pass a checkpoint at slightly different steps. Within this ratio, the last of those stands for them all.
_SAME_STEP = 1.02


class Curve(NamedTuple):
    """One run's figure at each of its checkpoints, in order."""

    steps: Floats
    values: Floats

    def running_mean(self) -> "Curve":
        """Over the steps so far, where a checkpoint's value stands for the steps that led up to it."""
        weighted = np.cumsum(self.values * np.diff(self.steps, prepend=0))
        return Curve(self.steps, np.divide(weighted, self.steps, out=self.values.copy(), where=self.steps > 0))


class Band(NamedTuple):
    steps: Floats
    median: Floats
    least: Floats
    most: Floats


def over_seeds(curves: Sequence[Curve]) -> Band:
    """At each step, a seed has the figure of its latest checkpoint. The band starts once every seed has one."""
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[steps >= max(curve.steps[0] for curve in curves)]
    if len(curves) > 1:
        steps = steps[_thinned(steps)]
    held = [curve.values[np.searchsorted(curve.steps, steps, "right") - 1] for curve in curves]
    return Band(steps, np.median(held, axis=0), np.min(held, axis=0), np.max(held, axis=0))


def _thinned(steps: Floats) -> list[int]:
    kept = [len(steps) - 1]
    for place in reversed(range(len(steps) - 1)):
        if steps[place] * _SAME_STEP < steps[kept[-1]]:
            kept.append(place)
    return kept[::-1]
