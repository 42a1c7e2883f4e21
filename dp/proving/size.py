"""Refusing a proof that would be too long to check, before any of it is worked out."""

import math

import numpy as np

from dp.errors import TooLargeError
from dp.methods.choice import Spaces, method_on
from dp.methods.lattice.method import LatticeMethod
from dp.methods.unrolled import UnrolledMethod
from dp.programme import Programme
from dp.terms import QuantileTerm

MAX_TRANSITIONS, _SHORT_BITS = 60_000_000, 2000
_STEP_TRANSITIONS, _SPARSE_COST = 10, 3  # What a step counts for, and a transition that serves one amount spent.


def check_size(programme: Programme, spaces: Spaces) -> None:
    """A transition counts for more where the exact numbers are long. An endless model is metered as it is swept."""
    model = programme.model
    if (steps := model.longest_episode) is None:
        return
    t, (levels, level) = model.transitions, model.written_probability.levels
    sums = np.add.reduceat(levels.numerators.astype(object)[level], t.first_outcome[:-1])
    each = math.lcm(*sorted(set(sums.tolist()))[:50]) * model.discount.denominator
    bits, transitions = (
        steps * math.log2(each),
        (len(t.cost) * (steps if model.clocked else 1) + _STEP_TRANSITIONS * steps),
    )
    _check(_SPARSE_COST * transitions, bits)
    if programme.tails and not any(isinstance(term, QuantileTerm) for term in programme.tails):
        bounded = Programme(model, (), programme.constraints) if programme.constraints else None
        method = bounded and bounded.tails and method_on(next(spaces.suiting(bounded)), bounded, spaces.limits)
        if isinstance(method, LatticeMethod):
            _check(method.lattice.transitions(method.rows), bits)
        elif isinstance(method, UnrolledMethod):
            _check(len(method.graph.target), bits)


def _check(transitions: float, bits: float) -> None:
    if (size := transitions * max(bits / _SHORT_BITS, 1)) > MAX_TRANSITIONS:
        raise TooLargeError(
            f"a certificate would take {size:.3g} transitions, past its limit of {MAX_TRANSITIONS:.3g}; "
            "shorten the `horizon=`, or write the probabilities with fewer digits"
        )
