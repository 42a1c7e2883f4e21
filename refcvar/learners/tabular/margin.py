"""Keeping away from each bound by a number of standard errors of the policy's own estimated risk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats
from refcvar.learners.run import Proposal

_MOST_TIGHTENINGS, _MOST_HALVINGS = 3, 4
# Planning again is not worth it for a policy that has this share of its margin.
_ENOUGH = 0.9


class Candidate(NamedTuple):
    """A proposal, and a function for the standard error of each of its constraints."""

    proposal: Proposal
    errors: Callable[[], Floats]


def with_margin(plan: Callable[[Floats], Candidate], constraints: int, margin: float) -> Proposal:
    """`plan` is given the room to leave within each bound. The result's `attainable` is about the bounds themselves.

    The errors depend on the policy, so the room grows until it suits the policy that it leads to.
    """
    room = np.zeros(constraints)
    best = plan(room)
    if not (margin and constraints and best.proposal.attainable):
        return best.proposal
    for _ in range(_MOST_TIGHTENINGS):
        wanted = margin * best.errors()
        if (room >= _ENOUGH * wanted).all():
            break
        wanted = np.maximum(wanted, room)
        if (tighter := plan(wanted)).proposal.attainable:
            best, room = tighter, wanted
        elif constraints == 1:
            return tighter.proposal._replace(attainable=True)  # The safest policy.
        else:
            return _between(plan, best, room, wanted)
    return best.proposal


def _between(plan: Callable[[Floats], Candidate], best: Candidate, room: Floats, too_much: Floats) -> Proposal:
    """The safest policy for one bound may break another, so each bound gets as much of its room as can be had.

    A bound that can only just be met takes nothing from the others.
    """
    for index in np.flatnonzero(too_much > room):
        own = (too_much - room) * (np.arange(len(room)) == index)
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            if (tighter := plan(room + share * own)).proposal.attainable:
                best, room = tighter, room + share * own
                break
    return best.proposal
