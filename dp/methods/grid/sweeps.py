"""The sweeps of one layout, kept so that many searches can use them."""

from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.limits import TRANSITION_SIZE
from dp.methods.grid.backward import Backward
from dp.methods.grid.layout import Layout
from dp.methods.grid.start import Start
from dp.numerics.arrays import Floats, Ints

_STEP_WORK = 100_000  # The time that a step takes in Python, in transitions.
_FEWEST_SWEEPS, _LARGEST_SWEEPS, _RECENT_RUNS = 30, 6, 1_500_000
Numbers = tuple[float, ...]


class Actions(NamedTuple):
    """In `row[i]`, which is `step * states + state`, `action[i]` is best from the budget `top[i]` down to the next.

    Rows are in order, and the first `top` of each is infinite.
    """

    row: Ints
    top: Floats
    action: Ints


class Swept(NamedTuple):
    """After step `k`, the budgets that matter lie in `windows[k]`."""

    actions: Actions
    windows: Floats


class Grid:
    """A sweep is named by the `weights` and `offsets` of its `Backward` pass. Only the latest keep their actions."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._starts: dict[tuple[Numbers, Numbers], Start] = {}
        self._recent: dict[tuple[Numbers, Numbers], Swept] = {}
        self.begin()

    def begin(self, spent: float = 0.0) -> None:
        """The sweeps for a new answer, which has already `spent` this size on other grids."""
        self._made, self.spent = 0, spent

    @property
    def is_spent(self) -> bool:
        """Whether the answer's sweeps together have had all the time that the limit allows."""
        return self._made >= _FEWEST_SWEEPS and self.spent > _LARGEST_SWEEPS * self.layout.limits.max_size

    def start(self, weights: Numbers, offsets: Numbers) -> Start:
        if (weights, offsets) not in self._starts:
            if self.is_spent:
                raise TooLargeError("the search takes too many sweeps")
            self.swept(weights, offsets)
        return self._starts[weights, offsets]

    def swept(self, weights: Numbers, offsets: Numbers) -> Swept:
        swept = self._recent.pop((weights, offsets), None) or self._sweep(weights, offsets)
        while len(self._recent) > 2 and sum(len(one.actions.row) for one in self._recent.values()) > _RECENT_RUNS:
            del self._recent[next(iter(self._recent))]
        self._recent[weights, offsets] = swept
        return swept

    def _sweep(self, weights: Numbers, offsets: Numbers) -> Swept:
        layout, model, runs, frames = self.layout, self.layout.model, [], []
        self._made, self.spent = (
            self._made + 1,
            self.spent + TRANSITION_SIZE * (layout.work + _STEP_WORK * layout.steps),
        )
        layout.limits.tell(f"sweep {len(self._starts) + 1} on a grid of {layout.cells:,} budgets")
        for layer, found in (backward := Backward(layout, np.array(weights), np.array(offsets))):
            runs.append(found)
            frames.append((layer.low * layer.spacing, (layer.low + layer.nodes - 1) * layer.spacing))
        windows = np.array(frames[::-1])
        rows = backward.row_of[np.where(model.ends[model.start_states], -1, model.start_states)]
        rounding = layout.rounding(backward.weights, np.abs(windows).max(axis=1))
        self._starts[weights, offsets] = Start.of(layer, rows, model.start_probabilities, rounding)
        step = np.repeat(np.arange(layout.steps + 1), [len(found) for found in runs[::-1]])
        state, budget, slot = np.concatenate(runs)[::-1].T
        t, state = model.transitions, state.astype(np.int64)
        row = step * len(model.states) + state
        top = np.where(np.diff(row, prepend=-1), np.inf, np.roll(budget, 1))
        return Swept(Actions(row, top, t.action[t.first_pair[state] + slot.astype(np.int64)]), windows[1:])
