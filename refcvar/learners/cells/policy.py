"""The policy that `fitted-q` returns. Its `state` is the simulator's observation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import Policy
from refcvar.learners.cells.budgets import Budgets
from refcvar.learners.cells.partition import Partition

# What every action gets where the policy cannot know which are legal, so that a mask always leaves one.
LEAK = 1e-12


@dataclass(eq=False, repr=False)
class CellPolicy(Policy):
    """Plays `risky[step, cell, bin]` with probability `share`, else `safe[step, cell, bin]`. Its last step repeats.

    `cells` gives each observation's cell, or is a table by state. `legal` is then a table by state too, and otherwise
    one row. Each of its actions gets the `leak`.
    """

    cells: Partition | Ints
    legal: Bools
    leak: float
    safe: np.ndarray
    risky: np.ndarray
    share: float
    budgets: Budgets
    first_budget: float
    sign: int

    def __post_init__(self) -> None:
        self.reads_spent = bool(self.safe.shape[2] > 1)

    def __call__(self, step: int, state: Any, spent: Floats) -> Floats:
        cell, row = self._cells(state)
        spent = np.asarray(spent, float)
        return self._played(step, cell, row, spent if spent.shape == cell.shape else np.broadcast_to(spent, cell.shape))

    def across(self, step: int, observations: Floats, memory: Floats) -> Floats:
        """For each `spent` in `memory` with each observation."""
        cell, row = (np.tile(part, len(memory)) for part in self._cells(observations))
        return self._played(step, cell, row, memory.repeat(len(observations))).reshape(
            len(memory), len(observations), -1
        )

    def _cells(self, state: Any) -> tuple[Ints, Ints]:
        """With the rows of `legal`."""
        if isinstance(self.cells, Partition):
            return self.cells.cells(state), np.zeros(len(state), np.int64)
        row = np.asarray(state, np.int64).reshape(-1)
        return self.cells[row], row

    def _played(self, step: int, cell: Ints, row: Ints, spent: Floats) -> Floats:
        step, (lowest, bins, unit) = min(step, len(self.safe) - 1), self.budgets
        scale = (self.first_budget - lowest.item(step)) / unit, self.sign / unit, float(bins.item(step))
        return _probabilities(
            self.safe[step], self.risky[step], self.legal, cell, row, spent, scale, self.share, self.leak
        )


@kernel
def _probabilities(
    safe: np.ndarray, risky: np.ndarray, legal: Bools, cell: Ints, row: Ints, spent: Floats,
    scale: tuple[float, float, float], share: float, leak: float,
) -> Floats:  # fmt: skip
    """`scale` has the first budget's bin, the bins that a unit spent takes, and the number of bins."""
    result, (first, slope, bins) = np.zeros((len(cell), legal.shape[1])), scale
    for i in range(len(cell)):
        position = first - slope * spent[i] + 0.5
        budget, total = int(min(position, bins - 1)) if position > 0 else 0, 0.0
        for action in range(legal.shape[1]):
            weight = (1 - share) * (safe[cell[i], budget] == action) + share * (risky[cell[i], budget] == action)
            result[i, action] = (weight + leak) * legal[row[i], action]
            total += result[i, action]
        if total == 0:  # States that share a cell may differ in their actions.
            for action in range(legal.shape[1]):
                result[i, action] = legal[row[i], action]
                total += result[i, action]
        for action in range(legal.shape[1] if total else 0):
            result[i, action] /= total
    return result
