"""The policies that our learners return. Their `state` is the simulator's observation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dp.methods.lattice.policy import LatticePolicy
from dp.methods.paths.policy import PathPolicy
from dp.numerics.arrays import Floats, Ints
from dp.policy import GuaranteedPolicy, Policy
from dp.runs import RoundedPolicy
from dp.thresholds import from_cells
from refcvar.learners.tabular.grid import Grid
from refcvar.learners.tabular.samples import States


@dataclass(eq=False, repr=False)
class GridPolicy(Policy):
    """Plays `risky[row, bin]` with `share[row, bin]`, else `safe[row, bin]`.

    A budget between two bins is shared between them, as the ensemble assumed.
    Where it has learned nothing, it plays the legal actions alike.
    """

    states: States
    row_of: np.ndarray
    safe: np.ndarray
    risky: np.ndarray
    share: np.ndarray | None
    grid: Grid
    first_budget: float
    sign: int

    def __post_init__(self) -> None:
        self.reads_spent = bool(self.safe.shape[1] > 1)

    @classmethod
    def stationary(cls, states: States, action: Ints) -> "GridPolicy":
        """Plays `action[state]`, or the legal actions alike where that is -1."""
        choice = np.arange(states.actions, dtype=np.uint16)[:, None]
        return cls(states, action[None], choice, choice, None, Grid.single(1), 0.0, 1)

    def followed_by(self, action: Ints) -> "GridPolicy":
        """The same with `action[state]` after its last step, and where it has learned nothing."""
        rows, bins = self.safe.shape
        later = np.where(action < 0, -1, rows + action).astype(self.row_of.dtype)
        each = np.arange(self.states.actions, dtype=self.safe.dtype)[:, None].repeat(bins, axis=1)
        return replace(
            self,
            row_of=np.vstack([np.where(self.row_of < 0, later, self.row_of), later]),
            safe=np.vstack([self.safe, each]),
            risky=np.vstack([self.risky, each]),
            share=None if self.share is None else np.pad(self.share, ((0, len(each)), (0, 0))),
            grid=self.grid.with_last_step_twice(),
        )

    def __call__(self, step: int, state: Any, spent: Floats) -> Floats:
        number = self.states.known(step, state)
        met = (number >= 0) & (number < self.row_of.shape[1])
        step = min(step, len(self.row_of) - 1)
        row = np.where(met, self.row_of[step, number * met], -1)
        budget = self.first_budget - self.sign * np.broadcast_to(np.asarray(spent, float), len(number))
        below, above, further = self.grid.around(step, budget)
        result, every = np.zeros((len(number), self.states.actions)), np.arange(len(number))
        for cell, weight in ((below, 1 - further), (above, further)):
            share = 0.0 if self.share is None else self.share[row, cell].astype(float)
            result[every, self.safe[row, cell]] += weight * (1 - share)
            result[every, self.risky[row, cell]] += weight * share
        if (lost := row < 0).any():
            legal = np.where(met[lost, None], self.states.legal[number[lost] * met[lost]], True)
            result[lost] = legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)
        return result


class SolvedPolicy(Policy):
    """The optimum of an estimated model, with a `fallback` for situations that the estimate cannot reach."""

    def __init__(self, solved: Policy, states: int, fallback: GridPolicy) -> None:
        if isinstance(solved, LatticePolicy | PathPolicy):  # Its cells need the whole estimate, which no file holds.
            solved = from_cells(solved)
        self.solved, self.states, self.fallback = solved, states, fallback
        self.reads_spent = solved.reads_spent or fallback.reads_spent
        self.reads_step = solved.reads_step or len(fallback.row_of) > 1
        self.changes_within = None if fallback.reads_spent else solved.changes_within

    def __call__(self, step: int, state: Any, spent: Floats) -> Floats:
        return self._play(step, state, np.asarray(spent, float), 1.0)

    def _play(self, step: int, state: Any, spent: Floats, unit: float) -> Floats:
        number = self.fallback.states.known(step, state)
        met, spent = (number >= 0) & (number < self.states), np.broadcast_to(spent, len(number))
        result = self.solved.recall(step, number * met, spent) * met[:, None]
        if (lost := ~result.any(axis=1)).any():
            result[lost] = self.fallback(step, [state[index] for index in np.flatnonzero(lost)], spent[lost] * unit)
        return result


class SolvedMemoryPolicy(GuaranteedPolicy, SolvedPolicy):
    """The same where the estimate was solved on a rounded lattice, whose memory it keeps."""

    solved: RoundedPolicy

    def __init__(self, solved: RoundedPolicy, states: int, fallback: GridPolicy) -> None:
        super().__init__(solved, states, fallback)
        self.reads_spent = False

    def recall(self, step: int, state: Any, memory: Floats) -> Floats:
        return self._play(step, state, np.asarray(memory, float), self.solved.rounding.sign * self.solved.rounding.unit)

    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        return self.solved.remember(step, memory, constraint)
