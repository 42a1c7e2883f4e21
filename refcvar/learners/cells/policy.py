"""The policy that `fitted-q` returns. Its `state` is the simulator's observation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.policy import Policy
from refcvar.learners.cells.budgets import Budgets, nearest_bin
from refcvar.learners.cells.partition import Partition

# What every action gets where the policy cannot know which are legal, so that a mask always leaves one.
_LEAK = 1e-12


@dataclass(eq=False)
class CellPolicy(Policy):
    """Plays `risky[step, cell, bin]` with probability `share`, else `safe[step, cell, bin]`. Its last step repeats.

    `cells` gives each observation's cell, or is a table by state. `legal` is a table by state too, or one row that has
    the actions that were always legal.
    """

    cells: Partition | Ints
    legal: Bools
    safe: np.ndarray
    risky: np.ndarray
    share: float
    budgets: Budgets
    first_budget: float
    sign: int

    def __post_init__(self) -> None:
        self.reads_spent = bool(self.safe.shape[2] > 1)

    def _place(self, step: int, state: Any, spent: Any) -> tuple[int, Ints, Any]:
        step, budgets = min(step, len(self.safe) - 1), self.budgets
        cell = self.cells.cells(state) if isinstance(self.cells, Partition) else self.cells[np.asarray(state, np.int64)]
        above = self.first_budget - self.sign * spent - budgets.lowest[step]
        return step, cell, nearest_bin(above / budgets.unit, budgets.bins[step])

    def action(self, step: int, observation: np.ndarray, spent: float, u: float) -> int:
        """One action, from the uniform draw `u`, whether it is legal or not."""
        step, cell, budget = self._place(step, observation[None], spent)
        return int((self.risky if u < self.share else self.safe)[step, cell[0], budget])

    def __call__(self, step: int, state: Any, spent: Floats) -> Floats:
        place, every = self._place(step, state, np.asarray(spent, float)), np.arange(len(state))
        result = np.zeros((len(state), self.legal.shape[-1]))
        result[every, self.safe[place]] = 1 - self.share
        result[every, self.risky[place]] += self.share
        if self.legal.ndim == 1:
            return result if self.legal.all() else result * (1 - _LEAK * len(self.legal)) + _LEAK
        legal = self.legal[state]
        result = np.where((result * legal).any(axis=1, keepdims=True), result * legal, legal)
        return result / np.maximum(result.sum(axis=1, keepdims=True), _LEAK)
