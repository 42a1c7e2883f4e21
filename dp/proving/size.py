"""Refusing a proof that would be too long to check, before any of it is worked out in fractions.

Work counts as the checker counts it, for the few passes that every proof has. Endless models are metered as swept.
"""

import math

import numpy as np

from dp.errors import TooLargeError
from dp.limits import Limits
from dp.methods.base import Method, Sweep, Weights
from dp.methods.lattice.method import LatticeMethod
from dp.methods.paths.method import PathMethod
from dp.methods.rational import RationalPaths
from dp.methods.reach import reachable_rows
from dp.methods.unrolled import UnrolledMethod
from dp.model import Model

MOST_WORK = 2_000_000_000
_FEWEST_PASSES, _SHORT_BITS, _LONGEST_SWEEPS = 2, 1500, 10
_NODE, _TRANSITION, _OUTCOME = 100, 3, 20  # What a pass takes for each. An outcome is met once a step.
_READING_BITS = 2000  # Reading an amount takes the square of its bits over this.


class MeteredPaths(RationalPaths):
    """One sweep may take the size limit, so a large model is refused within seconds. A proof may take a few."""

    def __init__(self, floats: PathMethod) -> None:
        super().__init__(floats, None)
        self._sweeps, self._before = 0, 0.0

    def begin_sweep(self) -> None:
        self._sweeps, self._before = self._sweeps + 1, self._work
        self.floats.limits.tell(f"sweep {self._sweeps} in fractions")

    def charge(self, size: float) -> None:
        super().charge(size)
        size = max(self._work - self._before, self._work / _LONGEST_SWEEPS)
        self.floats.limits.check(size, "a certificate of an endless model")

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        self.begin_sweep()
        return super().sweep(candidate, weights)


def check_size(model: Model, limits: Limits, method: Method | None = None) -> None:
    """With a `method`, the proof tells apart the amounts spent that it does."""
    if (steps := model.longest_episode) is None:
        return
    _check(_NODE * steps)
    states, amount_bits = reachable_rows(model, steps, limits)[1], steps * math.log2(model.discount.denominator)
    _check(len(states) * amount_bits**2 / _READING_BITS)
    work: float = _NODE * len(states) + _OUTCOME * int(np.diff(model.state_first_outcome)[states].sum())
    if isinstance(method, LatticeMethod):
        work += _NODE * float(method.rows.cell[-1]) + _TRANSITION * method.lattice.transitions(method.rows)
    elif isinstance(method, UnrolledMethod):
        work += _NODE * len(method.graph.state) + _TRANSITION * len(method.graph.target)
    (levels, level), first, each = model.written_probability.levels, model.transitions.first_outcome[:-1], 1
    written = levels.numerators.astype(object)[level]
    denominators = np.add.reduceat(written, first) // np.gcd.reduceat(written, first)
    # A step brings the denominators of its own states, so in an acyclic model each comes about once.
    repeats = min(steps, len(states) / len(np.unique(states)))
    for denominator in set(denominators[np.isin(model.pair_state, states)].tolist()):
        each = math.lcm(each, denominator)
        _check(_FEWEST_PASSES * work * (1 + (repeats * math.log2(each) + amount_bits) / _SHORT_BITS))


def _check(work: float) -> None:
    if work > MOST_WORK:
        raise TooLargeError(
            f"a certificate would take at least {work:.3g} operations to check, past the limit "
            f"of {MOST_WORK:.3g}; shorten the `horizon=`, or write the probabilities with fewer digits"
        )
