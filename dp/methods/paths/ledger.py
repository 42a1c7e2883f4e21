"""A total in whole units, counted so that it never falls.

Give each state the least that can still be spent from it. What has been spent, plus that, never falls along an episode,
and at the end it is the total (Johnson's reweighting). This needs only that no cycle's total is negative.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.errors import CycleError, TooLargeError
from dp.model import Model
from dp.model.cycles import cycle_text
from dp.numerics.arrays import Bools, Ints
from dp.numerics.graphs import FAR, least_totals, owners


class Ledger(NamedTuple):
    """It counts the constraint cost times `way`, which is -1 if that falls on cycles. An outcome adds `spending`."""

    way: int
    unit: Fraction
    least: Ints
    spending: Ints

    @classmethod
    def of(cls, model: Model, goal: Bools) -> "Ledger":
        """`least` is taken up to any of the states in `goal`."""
        name, counted, t = model.constraint_name, model.constraint_cost.units, model.transitions
        if counted is None or counted.largest * len(model.states) >= 2**53:
            raise TooLargeError(
                f"{name!r} has no common unit, and {cycle_text(model)} is a cycle; "
                "round it to a few digits, or give a `horizon=` or a `discount=` below 1"
            )
        source, cycles = owners(model.state_first_outcome), []
        used = model.reachable[source]
        for way in 1, -1:
            least, cycle = least_totals(model.state_first_outcome, t.next_state, way * counted.counts, used, goal)
            if not len(cycle):
                least[least == FAR] = 0
                spending = (way * counted.counts + least[t.next_state] - least[source]) * used
                return cls(way, counted.unit, least, spending)
            cycles.append(cycle_text(model, np.searchsorted(t.first_outcome, cycle, "right") - 1))
        falling, rising = cycles[:: model.constraint_sign]
        raise CycleError(
            f"{name!r} can fall on the cycle {falling}, and rise on the cycle {rising}, "
            "so its tail has no exact answer; give a `horizon=` or a `discount=` below 1"
        )

    def in_units(self, total: Fraction) -> float:
        """A constraint cost in the ledger's units."""
        return float(self.way * total / self.unit)
