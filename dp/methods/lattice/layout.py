"""The augmented MDP on a lattice of budgets: which `(step, state, budget)` can matter, and where each is stored.

A budget is `nu` (or `t`) less what has been spent, in whole units and discounted to step 0. Each reachable
`(step, state)` is a row with a contiguous window of budgets. Past the most that can still be spent, a larger budget
changes nothing. Below the least, the overrun is certain, and grows one for one. So a budget is clamped into that range.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.limits import TRANSITION_SIZE, Limits
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, offsets
from dp.numerics.jit import inlined, kernel
from dp.numerics.lanes import LANES

DOWN, EXACT, UP = -1, 0, 1
# What else counts towards the size, in triples: a row's bookkeeping, the two layers of values, and a candidate.
ROW_SIZE, LAYER_CELL_SIZE, CANDIDATE_SIZE = 20, 16, 100
_FARTHEST = 2**60


class Spending(NamedTuple):
    """Outcome `o` spends `cost[o] * scale[k]` units at step `k`, rounded towards `direction`.

    A state that is still going after the last step spends `rest`.
    """

    cost: Floats
    scale: Floats
    direction: int
    rest: int


class Rows(NamedTuple):
    """Step `k` has rows `first[k]:first[k + 1]`, sorted by state. Row `r` keeps the budgets from `low[r]` on in the
    cells `cell[r]:cell[r + 1]`.
    """

    first: Ints
    state: Ints
    low: Ints
    cell: Ints

    def start_cells(self, budget: int) -> Ints:
        starts = self.first[1]
        return self.cell[:starts] + (budget - self.low[:starts]).clip(0, np.diff(self.cell[: starts + 1]) - 1)


@inlined
def rounded(amount: float, direction: int) -> np.int64:
    """The nudge outweighs the float error of `amount`, so that rounding goes the promised way."""
    nudged = amount + direction * 1e-13 * abs(amount)
    return np.int64(np.ceil(nudged) if direction > 0 else np.floor(nudged))


@inlined
def shift(cost: float, scale: float, direction: int) -> np.int64:
    """The units that an outcome spends. See `Spending`."""
    return np.int64(cost) if direction == EXACT else rounded(cost * scale, direction)


@dataclass(frozen=True, eq=False)
class Lattice:
    """A model with its constraint costs in whole units. An endless one is cut where the rest is within a few units."""

    model: Model
    unit: Fraction
    spending: Spending
    limits: Limits

    @classmethod
    def exact(cls, model: Model, limits: Limits) -> "Lattice | None":
        """The lattice on which nothing is rounded, if there is one whose totals floats can count."""
        steps = model.longest_episode
        if steps is None or (model.discount != 1 and steps > 1) or (counted := model.constraint_cost.units) is None:
            return None
        if steps * counted.largest >= 2**53:
            return None
        limits.check(ROW_SIZE * steps, f"a horizon of {steps:,} steps")
        return cls(model, counted.unit, Spending(counted.counts.astype(float), np.ones(steps), EXACT, 0), limits)

    @classmethod
    def rounded(cls, model: Model, unit: Fraction, direction: int, limits: Limits) -> "Lattice":
        cost, gamma, steps, rest = model.constraint_cost.floats, float(model.discount), model.longest_episode, 0
        if steps is None:
            largest = max(np.abs(cost).max() / unit, 2.0)
            steps = math.ceil(math.log(largest) / -math.log(gamma))
            extreme = max(cost.max(), 0) if direction == UP else min(cost.min(), 0)
            rest = int(rounded(extreme * gamma**steps / float((1 - model.discount) * unit), direction))
        limits.check(ROW_SIZE * steps, f"a horizon of {steps:,} steps")
        # Each power carries the discount's rounding error `k` times over, so it is taken through a logarithm.
        powers = np.exp(np.arange(steps) * _logarithm(model.discount))
        return cls(model, unit, Spending(cost, np.maximum(powers / float(unit), 1e-200), direction, rest), limits)

    @property
    def steps(self) -> int:
        return len(self.spending.scale)

    @cached_property
    def _reach(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The rows, with the least and the most that each can still spend."""
        model, t, limits = self.model, self.model.transitions, self.limits
        most_rows, most_edges = limits.max_size // ROW_SIZE, int(limits.max_size / TRANSITION_SIZE / 20)
        first, state = _reachable(
            model.state_first_outcome, t.next_state, model.start_states, self.steps, most_rows, most_edges
        )
        if first[-1] < 0:
            size = self.steps * max(ROW_SIZE * len(model.states), len(t.cost))
            limits.check(max(size, limits.max_size + 1), f"a lattice of {self.steps:,} steps")
        return first, state, *_still_to_spend(model.state_first_outcome, t.next_state, self.spending, first, state)

    @cached_property
    def total_range(self) -> tuple[int, int]:
        """The least and the greatest total, in units."""
        first, _, least, most = self._reach
        return int(least[: first[1]].min()), int(most[: first[1]].max())

    def rows(self, lowest: int, highest: int, *, flat: bool) -> Rows:
        """The windows that first budgets from `lowest` to `highest` can reach. A `flat` penalty needs one more cell."""
        first, state, least, most = self._reach
        model = self.model
        low, width = _windows(
            model.state_first_outcome, model.transitions.next_state, self.spending,
            first, state, least, most + flat, lowest, highest,
        )  # fmt: skip
        if width.sum(dtype=float) > _FARTHEST:
            raise TooLargeError("the constraint costs are too far apart for a lattice; round them to a coarser unit")
        return Rows(first, state, low, offsets(width))

    def transitions(self, rows: Rows) -> float:
        return float(np.diff(rows.cell) @ np.diff(self.model.state_first_outcome)[rows.state].astype(float))

    def size(self, rows: Rows, candidates: int, means: int = 1) -> float:
        work = TRANSITION_SIZE * self.transitions(rows)
        return max(
            int(rows.cell[-1]) * means, LAYER_CELL_SIZE * means * widest_layer(rows), CANDIDATE_SIZE * candidates, work
        )


def widest_layer(rows: Rows) -> int:
    """The most cells that one step's values take, with each row's extensions."""
    return int((np.diff(rows.cell[rows.first]) + 2 * LANES * np.diff(rows.first)).max())


def _logarithm(discount: Fraction) -> float:
    return math.log1p(float(discount - 1)) if discount > 0.5 else math.log(discount)


@kernel
def _reachable(
    first_outcome: Ints, next_state: Ints, start: Ints, steps: int, most_rows: int, most_edges: int
) -> tuple[Ints, Ints]:
    """The states of each step. The last entry of `first` is -1 if there are too many."""
    first, seen_at = np.zeros(steps + 2, np.int64), np.full(len(first_outcome), -1)
    state = np.empty(min(most_rows, len(first_outcome) * (steps + 1)) + len(first_outcome), np.int64)
    state[: len(start)], first[1] = start, len(start)
    count, edges = len(start), 0
    for step in range(steps):
        for x in state[first[step] : first[step + 1]]:
            edges += first_outcome[x + 1] - first_outcome[x]
            for outcome in range(first_outcome[x], first_outcome[x + 1]):
                y = next_state[outcome]
                if seen_at[y] != step:
                    seen_at[y], state[count] = step, y
                    count += 1
        if count > most_rows or edges > most_edges:
            first[-1] = -1
            break
        first[step + 2], layer = count, state[first[step + 1] : count]
        if 16 * len(layer) > len(seen_at):
            layer[:] = np.flatnonzero(seen_at == step)
        else:
            layer.sort()
    return first, state[:count]


@kernel
def _still_to_spend(
    first_outcome: Ints, next_state: Ints, spending: Spending, first: Ints, state: Ints
) -> tuple[Ints, Ints]:
    least, most = np.zeros(len(state), np.int64), np.zeros(len(state), np.int64)
    row_of, steps = np.zeros(len(first_outcome), np.int64), len(first) - 2
    cost, scale, direction, _ = spending
    for step in range(steps, -1, -1):
        for row in range(first[step], first[step + 1]):
            outcomes = range(first_outcome[state[row]], first_outcome[state[row] + 1])
            if len(outcomes) and step == steps:
                least[row] = most[row] = spending.rest
            elif len(outcomes):
                low, high = _FARTHEST, -_FARTHEST
                for outcome in outcomes:
                    spent, later = shift(cost[outcome], scale[step], direction), row_of[next_state[outcome]]
                    low, high = min(low, spent + least[later]), max(high, spent + most[later])
                least[row], most[row] = low, high
        for row in range(first[step], first[step + 1]):
            row_of[state[row]] = row
    return least, most


@kernel
def _windows(
    first_outcome: Ints, next_state: Ints, spending: Spending, first: Ints, state: Ints,
    least: Ints, most: Ints, lowest: int, highest: int,
) -> tuple[Ints, Ints]:  # fmt: skip
    low, high = np.full(len(state), _FARTHEST), np.full(len(state), -_FARTHEST)
    low[: first[1]], high[: first[1]] = lowest, highest
    row_of, steps = np.zeros(len(first_outcome), np.int64), len(first) - 2
    cost, scale, direction, _ = spending
    for step in range(steps + 1):
        for row in range(first[step + 1], first[min(step + 2, steps + 1)]):
            row_of[state[row]] = row
        for row in range(first[step], first[step + 1]):
            low[row], high[row] = min(max(low[row], least[row]), most[row]), min(max(high[row], least[row]), most[row])
            for outcome in range(first_outcome[state[row]], first_outcome[state[row] + (step < steps)]):
                spent, later = shift(cost[outcome], scale[step], direction), row_of[next_state[outcome]]
                low[later], high[later] = min(low[later], low[row] - spent), max(high[later], high[row] - spent)
    return low, high - low + 1
