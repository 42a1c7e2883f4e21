"""The actions that can still be best under a chance, as the search closes in on its price.

A chance lies between 0 and 1. So as its price moves by `d`, every action's value moves the same way by at most `d`, and
one that trails another by more than that still trails. Sweeps skip those, and give the same figures to the last digit.
"""

import math

import numpy as np

from dp.methods.lattice.layout import Lattice, Rows
from dp.numerics.lanes import LANES

_MOST_ACTIONS = 32
_LEAST_WORK = 200_000  # Transitions. Fewer do not repay compiling a second kernel.


class Screen:
    """Each block of budgets has a bit for each action, which is set if that may be best at a price within a range."""

    def __init__(self, lattice: Lattice, rows: Rows) -> None:
        model, steps = lattice.model, lattice.steps
        self._live = np.empty(rows.cell[-1] // LANES + len(rows.state), np.uint32)
        self._prices: list[float] = []
        self._low, self._high = math.inf, -math.inf
        self._largest_mean = steps * float(np.abs(model.transitions.mean_cost).max())
        self._rounding = 16 * math.ulp(1) * steps * (int(np.diff(model.state_first_outcome).max()) + 4)

    @classmethod
    def of(cls, lattice: Lattice, rows: Rows) -> "Screen | None":
        """None where it would not pay, or the actions do not fit."""
        if lattice.transitions(rows) < _LEAST_WORK or lattice.most_actions > _MOST_ACTIONS:
            return None
        return cls(lattice, rows)

    def narrowed(self, on_mean: float, on_excess: float) -> tuple[np.ndarray, float]:
        """For a sweep at these weights: the bits, and by how much an action must trail for the sweep to clear its own.

        A search mostly stays between the nearest prices that it has tried, and below twice its last. If it does not,
        every action is back.
        """
        price = on_excess / on_mean if on_mean > 0 else math.inf
        if not self._low <= price <= self._high:
            self._live.fill(2**_MOST_ACTIONS - 1)
            if not 0 < 2 * price < math.inf:
                self._low, self._high = math.inf, -math.inf
                return self._live, math.inf
            self._low, self._high = 0.0, math.inf
        self._low = max([self._low, *(tried for tried in self._prices if tried < price)])
        self._high = min([self._high, 2 * price, *(tried for tried in self._prices if tried > price)])
        self._prices.append(price)
        move = max(price - self._low, self._high - price)
        return self._live, on_mean * (move + self._rounding * (self._largest_mean + self._high))
