"""Policies that are stored on a lattice."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dp.methods.lattice.layout import Lattice, Rows, Spending, rounded, shift
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import ChoicePolicy, GuaranteedPolicy, Policy


class Mixed(NamedTuple):
    """Entry `i` plays its state's action number `slot[i]` at `cell[i]`, with `share[i]`. Cells are in order."""

    cell: Ints
    slot: np.ndarray
    share: Floats

    @classmethod
    def room(cls, entries: int, like: np.ndarray) -> "Mixed":
        return cls(np.empty(entries, np.int64), np.empty(entries, like.dtype), np.empty(entries))


@dataclass(frozen=True, eq=False)
class Choices:
    """Cell `c` plays its state's action number `usual[c]`, unless it is among the `mixed`."""

    lattice: Lattice
    rows: Rows
    first_budget: int
    usual: np.ndarray
    mixed: Mixed

    def probabilities(self, step: int, state: Ints, spent_units: Floats) -> Floats:
        model, state = self.lattice.model, np.atleast_1d(np.asarray(state, np.int64))
        result = np.zeros((len(state), len(model.actions)))
        if 0 <= step < self.lattice.steps:
            budget = self.first_budget - np.rint(np.broadcast_to(spent_units, len(state)))
            _look_up(model.transitions, self.rows, self.usual, self.mixed, step, state, budget, result)
        return result

    def expectation(self, last: Floats) -> float:
        """Of `last[state]`, for the state in which the episode ends or the lattice does."""
        model, rows = self.lattice.model, self.rows
        values = _expectations(model.transitions, self.lattice.spending, rows, self.usual, self.mixed, last)
        return float(model.start_probabilities @ values[rows.start_cells(self.first_budget)])


class LatticePolicy(Policy):
    """An exact policy. It takes `spent` to the nearest unit."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        lattice = self.choices.lattice
        return self.choices.probabilities(
            step, state, np.divide(spent, float(lattice.model.constraint_sign * lattice.unit))
        )


class RoundedPolicy(GuaranteedPolicy):
    """Its memory is the constraint cost so far in whole units, each step's rounded up, so it is never too hopeful.

    In an endless model the risk-neutral policy `afterwards` takes over once the rest cannot matter.
    """

    def __init__(self, choices: Choices, afterwards: ChoicePolicy | None) -> None:
        self.choices, self.afterwards = choices, afterwards

    def recall(self, step: int, state: Ints, memory: Floats) -> Floats:
        if self.afterwards and step >= self.choices.lattice.steps:
            return self.afterwards(step, state, memory)
        return self.choices.probabilities(step, state, np.asarray(memory, float))

    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        lattice = self.choices.lattice
        if step >= lattice.steps:
            return np.zeros_like(memory)
        amounts = lattice.model.constraint_sign * np.asarray(constraint, float) * lattice.spending.scale[step]
        return memory + _all_rounded(amounts, lattice.spending.direction)


@kernel
def _all_rounded(amounts: Floats, direction: int) -> Ints:
    return np.array([rounded(amount, direction) for amount in amounts])


@kernel
def _expectations(
    t: Transitions, spending: Spending, rows: Rows,
    usual: np.ndarray, mixed: Mixed, last: Floats,
) -> Floats:  # fmt: skip
    """At each cell of step 0."""
    row_of, now, place = np.zeros(len(last), np.int64), np.zeros(0), len(mixed.cell)
    for step in range(len(spending.scale), -1, -1):
        base, next_base = rows.cell[rows.first[step]], rows.cell[rows.first[step + 1]]
        later, now = now, np.zeros(next_base - base)
        for row in range(rows.first[step + 1] - 1, rows.first[step] - 1, -1):
            state, first_pair = rows.state[row], t.first_pair[rows.state[row]]
            if step == len(spending.scale) or first_pair == t.first_pair[state + 1]:
                now[rows.cell[row] - base : rows.cell[row + 1] - base] = last[state]
                continue
            for cell in range(rows.cell[row + 1] - 1, rows.cell[row] - 1, -1):
                end = place
                while place and mixed.cell[place - 1] == cell:
                    place -= 1
                for entry in range(place, max(end, place + 1)):
                    pair = first_pair + (mixed.slot[entry] if entry < end else usual[cell])
                    weight = mixed.share[entry] if entry < end else 1.0
                    for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                        after = row_of[t.next_state[outcome]]
                        spent = shift(spending.cost[outcome], spending.scale[step], spending.direction)
                        offset = max(rows.low[row] + cell - rows.cell[row] - spent - rows.low[after], 0)
                        arrival = min(rows.cell[after] + offset, rows.cell[after + 1] - 1)
                        now[cell - base] += weight * t.probability[outcome] * later[arrival - next_base]
        for row in range(rows.first[step], rows.first[step + 1]):
            row_of[rows.state[row]] = row
    return now


@kernel
def _look_up(
    t: Transitions, rows: Rows, usual: np.ndarray, mixed: Mixed,
    step: int, state: Ints, budget: Floats, result: Floats,
) -> None:  # fmt: skip
    states = rows.state[rows.first[step] : rows.first[step + 1]]
    x, row, near_from, near_to = -1, -1, 0, 0
    for index in range(len(state)):
        if state[index] != x:
            x, row = state[index], -1
            place = np.searchsorted(states, x)
            if place < len(states) and states[place] == x and t.first_pair[x] < t.first_pair[x + 1]:
                row = rows.first[step] + place
                near_from, near_to = np.searchsorted(mixed.cell, rows.cell[row : row + 2])
        if row < 0 or np.isnan(budget[index]):
            continue
        cell = rows.cell[row] + int(min(max(budget[index] - rows.low[row], 0), rows.cell[row + 1] - rows.cell[row] - 1))
        place = near_from + np.searchsorted(mixed.cell[near_from:near_to], cell) if near_from < near_to else near_to
        if place == near_to or mixed.cell[place] != cell:
            result[index, t.action[t.first_pair[x] + usual[cell]]] = 1
        while place < near_to and mixed.cell[place] == cell:
            result[index, t.action[t.first_pair[x] + mixed.slot[place]]] += mixed.share[place]
            place += 1
