"""Policies that are stored on a lattice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dp.methods.lattice.layout import Lattice, Rows
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, lean_kernel
from dp.policy import Policy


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


def no_choices(lattice: Lattice, rows: Rows, policies: int) -> np.ndarray:
    return np.zeros((policies, rows.cell[-1]), np.min_scalar_type(lattice.most_actions - 1))


class _Once:
    """Choices that are worked out when they are first needed, for a policy and all its copies."""

    def __init__(self, choices: Choices | Callable[[], Choices]) -> None:
        self._choices = choices

    def __call__(self) -> Choices:
        if not isinstance(choices := self._choices, Choices):
            self._choices = choices = choices()
        return choices

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine may round a tie the other way, so the choices themselves are pickled."""
        return _Once, (self(),)


class LatticePolicy(Policy):
    """An exact policy. It takes `spent` to the nearest unit."""

    def __init__(self, choices: Choices | Callable[[], Choices]) -> None:
        self._choices = _Once(choices)

    @property
    def choices(self) -> Choices:
        return self._choices()

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        lattice = self.choices.lattice
        return self.choices.probabilities(
            step, state, np.divide(spent, float(lattice.model.constraint_sign * lattice.unit))
        )


@lean_kernel
def _look_up(
    t: Transitions, rows: Rows, usual: np.ndarray, mixed: Mixed,
    step: int, state: Ints, budget: Floats, result: Floats,
) -> None:  # fmt: skip
    x, row, near_from, near_to = np.int64(-1), np.int64(-1), np.int64(0), np.int64(0)
    for index in range(len(state)):
        if state[index] != x:
            x, row = state[index], np.int64(-1)
            place = _bisect(rows.state, x, rows.first[step], rows.first[step + 1])
            if place < rows.first[step + 1] and rows.state[place] == x and t.first_pair[x] < t.first_pair[x + 1]:
                row, mixtures = place, len(mixed.cell)
                near_from = _bisect(mixed.cell, rows.cell[row], np.int64(0), mixtures)
                near_to = _bisect(mixed.cell, rows.cell[row + 1], near_from, mixtures)
        if row < 0 or np.isnan(budget[index]):
            continue
        cell = rows.cell[row] + int(min(max(budget[index] - rows.low[row], 0), rows.cell[row + 1] - rows.cell[row] - 1))
        place = _bisect(mixed.cell, cell, near_from, near_to)
        if place == near_to or mixed.cell[place] != cell:
            result[index, t.action[t.first_pair[x] + usual[cell]]] = 1
        while place < near_to and mixed.cell[place] == cell:
            result[index, t.action[t.first_pair[x] + mixed.slot[place]]] += mixed.share[place]
            place += 1


@inlined
def _bisect(ordered: Ints, value: Any, low: Any, high: Any) -> Any:
    """`np.searchsorted` within a range, which would take a second to compile."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low
