"""The augmented MDP on a lattice of budgets: which `(step, state, budget)` can matter, and where each is stored.

A budget is `nu` (or `t`) less what has been spent, in whole units. Each reachable
`(step, state)` is a row with a contiguous window of budgets. Past the most that can still be spent, a larger budget
changes nothing. Below the least, the overrun is certain, and grows one for one. So a budget is clamped into that range.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.limits import TRANSITION_SIZE, Limits
from dp.methods.reach import ROW_SIZE, reachable_rows
from dp.model import Model
from dp.numerics.arrays import Ints, offsets
from dp.numerics.jit import kernel
from dp.numerics.lanes import LANES

# What else counts towards the size, in triples: the two layers of values, and a candidate.
LAYER_CELL_SIZE, CANDIDATE_SIZE = 16, 100
_FARTHEST = 2**60
_u = np.uint64


class Rows(NamedTuple):
    """Step `k` has rows `first[k]:first[k + 1]`, sorted by state. Row `r` keeps the budgets from `low[r]` on in the
    cells `cell[r]:cell[r + 1]`. No outcome leads more than `overhang` units outside a row's budgets.
    """

    first: Ints
    state: Ints
    low: Ints
    cell: Ints
    overhang: int

    def start_cells(self, budget: int) -> Ints:
        starts = self.first[1]
        return self.cell[:starts] + (budget - self.low[:starts]).clip(0, np.diff(self.cell[: starts + 1]) - 1)


@dataclass(frozen=True, eq=False)
class Lattice:
    """A model of `steps` steps at most, whose outcome `o` spends `spending[o]` whole units."""

    model: Model
    unit: Fraction
    spending: Ints
    steps: int
    limits: Limits

    @classmethod
    def of(cls, model: Model, limits: Limits) -> "Lattice | None":
        """None unless the costs are undiscounted, and floats can count their totals."""
        steps = model.longest_episode
        if steps is None or (model.discount != 1 and steps > 1) or (counted := model.constraint_cost.units) is None:
            return None
        if steps * counted.largest >= 2**53:
            return None
        limits.check(ROW_SIZE * steps, f"a horizon of {steps:,} steps")
        return cls(model, counted.unit, counted.counts.astype(np.int64), steps, limits)

    @cached_property
    def _reach(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The rows, with the least and the most that each can still spend."""
        model, (first, state) = self.model, reachable_rows(self.model, self.steps, self.limits)
        return (
            first,
            state,
            *_still_to_spend(model.state_first_outcome, model.transitions.next_state, self.spending, first, state),
        )

    @cached_property
    def total_range(self) -> tuple[int, int]:
        """The least and the greatest total, in units."""
        first, _, least, most = self._reach
        return int(least[: first[1]].min()), int(most[: first[1]].max())

    @property
    def most_actions(self) -> int:
        return int(np.diff(self.model.transitions.first_pair).max())

    def rows(self, lowest: int, highest: int, *, flat: bool) -> Rows:
        """The windows that first budgets from `lowest` to `highest` can reach. A `flat` penalty needs one more cell."""
        first, state, least, most = self._reach
        model = self.model
        low, width, overhang = _windows(
            model.state_first_outcome, model.transitions.next_state, self.spending,
            first, state, least, most + flat, lowest, highest,
        )  # fmt: skip
        if width.sum(dtype=float) > _FARTHEST:
            raise TooLargeError("the constraint costs are too far apart for a lattice; round them to a coarser unit")
        return Rows(first, state, low, offsets(width), overhang)

    def transitions(self, rows: Rows) -> float:
        # Not `@`, which wakes BLAS threads: that can take longer than a sweep, and they then spin on the other cores.
        return float((np.diff(rows.cell) * np.diff(self.model.state_first_outcome)[rows.state].astype(float)).sum())

    def size(self, rows: Rows, candidates: int, means: int = 1) -> float:
        work = TRANSITION_SIZE * self.transitions(rows)
        return max(
            int(rows.cell[-1]) * means, LAYER_CELL_SIZE * means * widest_layer(rows), CANDIDATE_SIZE * candidates, work
        )


def widest_layer(rows: Rows) -> int:
    """The most cells that one step's values take, with each row's extensions at their widest."""
    return int((np.diff(rows.cell[rows.first]) + 2 * LANES * np.diff(rows.first)).max())


@kernel
def _still_to_spend(
    first_outcome: Ints, next_state: Ints, spending: Ints, first: Ints, state: Ints
) -> tuple[Ints, Ints]:
    least, most = np.zeros(len(state), np.int64), np.zeros(len(state), np.int64)
    least_later, most_later = np.zeros((2, len(first_outcome)), np.int64)  # By state.
    for step in range(len(first) - 3, -1, -1):
        for row in range(_u(first[step]), _u(first[step + 1])):
            outcome, end = _u(first_outcome[_u(state[row])]), _u(first_outcome[_u(state[row] + 1)])
            low, high = (_FARTHEST, -_FARTHEST) if outcome < end else (0, 0)
            while outcome < end:
                spent, after = spending[outcome], _u(next_state[outcome])
                low, high = min(low, spent + least_later[after]), max(high, spent + most_later[after])
                outcome += _u(1)
            least[row], most[row] = low, high
        for row in range(_u(first[step]), _u(first[step + 1])):
            least_later[_u(state[row])], most_later[_u(state[row])] = least[row], most[row]
    return least, most


@kernel
def _windows(
    first_outcome: Ints, next_state: Ints, spending: Ints, first: Ints, state: Ints,
    least: Ints, most: Ints, lowest: int, highest: int,
) -> tuple[Ints, Ints, int]:  # fmt: skip
    low, width, steps, overhang = np.empty(len(state), np.int64), np.empty(len(state), np.int64), len(first) - 2, 0
    # The budgets that arrive at each state.
    lows, highs = np.full(len(first_outcome), _FARTHEST), np.full(len(first_outcome), -_FARTHEST)
    for x in state[: first[1]]:
        lows[x], highs[x] = lowest, highest
    for step in range(steps + 1):
        rows = range(_u(first[step]), _u(first[step + 1]))
        for row in rows:
            x = _u(state[row])
            low[row], high = min(max(lows[x], least[row]), most[row]), min(max(highs[x], least[row]), most[row])
            if step:
                overhang = max(overhang, low[row] - lows[x], highs[x] - high)
            width[row], lows[x], highs[x] = high - low[row] + 1, _FARTHEST, -_FARTHEST
        for row in rows:
            x, bottom, top = _u(state[row]), low[row], low[row] + width[row] - 1
            for outcome in range(_u(first_outcome[x]), _u(first_outcome[x + _u(step < steps)])):
                spent, after = spending[outcome], _u(next_state[outcome])
                lows[after], highs[after] = min(lows[after], bottom - spent), max(highs[after], top - spent)
    return low, width, overhang
