"""A backward pass over every step, on windows of budgets that follow the values and leave out what cannot matter."""

import math
from collections.abc import Iterator

import numpy as np

from dp.law import EPSILON
from dp.methods.grid.kernels import Moves, Scratch, backup
from dp.methods.grid.layer import PAD, Layer, fill_ends
from dp.methods.grid.layout import Layout
from dp.methods.remainder import still_to_spend
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import in_threads, thread_count
from dp.numerics.lanes import LANES

_THREADED_WORK, _LARGEST_NODE, _FINEST = 400_000, 2**45, 1e-290


class Backward:
    """At these `weights` on the terms. Each penalty's level lies `offsets[i]` above the first budget.

    It yields each step's layer with its runs, from the last step on. Until the next, `row_of[state]` is of that layer,
    and `row_of[-1]` is the row of the states that end the episode.
    """

    def __init__(self, layout: Layout, weights: Floats, offsets: Floats) -> None:
        self.layout, self.weights, self.offsets = layout, weights, offsets
        model, t, means = layout.model, layout.model.transitions, len(layout.costs)
        self.row_of, self._prices = np.zeros(len(model.states) + 1, np.int64), weights[means:]
        costs = np.vstack([weights[:means] @ layout.costs, layout.costs, np.zeros((len(offsets), len(t.action)))])
        outcomes = model.next_state_or_end, t.probability, model.constraint_cost.floats
        self._moves = Moves(t.first_pair, t.first_outcome, *outcomes, costs, layout.step_rounding)
        self._slopes = np.r_[self._prices @ layout.slopes, np.zeros(means), layout.slopes]
        self._jump = float(self._prices @ (1 - layout.slopes))
        self._room, self._nothing = [np.zeros(0)] * 2, np.zeros((1, means))
        most_runs = layout.most_rows * (2 * layout.cells + 1)
        reads, pairs = (int(np.diff(first).max()) + LANES for first in (model.state_first_outcome, t.first_pair))
        shapes: list[tuple[int, ...]] = [(reads, 2), (pairs,), (2 * LANES,), (most_runs, 3)]
        self._scratch = [Scratch(np.empty((reads, 3), np.int64), *map(np.empty, shapes)) for _ in range(thread_count())]

    def __iter__(self) -> Iterator[tuple[Layer, Floats]]:
        yield (layer := self._last_layer()), np.zeros((0, 3))
        for step in reversed(range(self.layout.steps)):
            layer, runs = self._before(step, layer)
            yield layer, runs

    def _use_spacing(self, spacing: float) -> None:
        """What is negligible falls with the square of the cells, as the doubts do."""
        layout = self.layout
        small = layout.scales * (layout.cells * spacing) ** layout.slopes / layout.cells**2
        self._negligible = np.r_[self._prices @ small, np.full(len(layout.costs), np.inf), small]
        self._kinks = self._kinks_after(0.0, spacing)
        self._window_of_ends = int(self._kinks.min()) - 2, int(self._kinks.max()) + 1

    def _kinks_after(self, spent: float, spacing: float) -> Ints:
        budgets = spent - self.offsets
        return np.floor((budgets - 4 * EPSILON * np.abs(budgets)) / spacing).astype(np.int64)

    def _empty(self, step: int, rows: int, low: int, high: int, spacing: float) -> Layer:
        shape = rows, len(self._slopes) + 2, high - low + 1 + 2 * PAD
        if len(self._room[step % 2]) < (size := math.prod(shape)):
            self._room[step % 2] = np.empty(2 * size)
        planes = self._room[step % 2][:size].reshape(shape)
        return Layer(planes, np.empty((rows, 2)), self._slopes, self._jump > 0, PAD, low, high - low + 1, spacing)

    def _trimmed(self, layer: Layer) -> Layer:
        return layer.trimmed(self._negligible, 5 * self._jump / self.layout.cells**2)

    def _last_layer(self) -> Layer:
        layout, step, cells = self.layout, self.layout.steps, self.layout.cells_at[-1]
        states, rest = layout.states(step), still_to_spend(layout.model, step)[0]
        width = max(layout.last_width, np.ptp(self.offsets) - rest)
        self._use_spacing(spacing := 2.0 ** math.ceil(math.log2(max(width / cells, _FINEST))))
        # A gentle ramp keeps the doubt of a chance small. It costs little where the steps count for so little.
        kinks, ramp = (
            self._kinks_after(rest, spacing),
            max(int(layout.last_width / spacing / 8), 1) if layout.model.endless else 1,
        )
        layer = self._empty(step, len(states) + 1, int(kinks.min()) - ramp - 1, self._window_of_ends[1], spacing)
        fill_ends(layer, 0, layout.discounts[-1] * layout.remainder.least[states], kinks, ramp, self.weights)
        fill_ends(layer, len(states), self._nothing, self._kinks, 1, self.weights)
        self.row_of[states], self.row_of[-1] = np.arange(len(states)), len(states)
        return self._trimmed(layer)

    def _window(self, step: int, later: Layer) -> tuple[int, int]:
        """The nodes from which the later window can be reached, less those that the first budgets hardly reach."""
        layout, spacing = self.layout, later.spacing
        least, most, lowest, highest = layout.spending[step]
        low = later.low + math.floor(least / spacing) - 3
        high = later.low + later.nodes + math.ceil(most / spacing) + 1
        if layout.has_ends[step]:
            low, high = min(low, self._window_of_ends[0]), max(high, self._window_of_ends[1])
        # Doubt spreads from an edge by a cell a step, and the cells of earlier steps may be wider.
        cells = layout.cells_at[step]
        widest = max(1, (highest - lowest) / spacing / cells)
        spare = min((2 * step + 4) * widest, cells / 2 + 6 * widest)
        if not (later.jumps and self._slopes[0]):  # Only the leftmost cell bounds a jump beside an overrun.
            low = min(max(low, math.floor(lowest / spacing - spare)), high - 2)
        return low, max(min(high, math.ceil(highest / spacing + spare)), low + 2)

    def _before(self, step: int, later: Layer) -> tuple[Layer, Floats]:
        layout = self.layout
        low, high = self._window(step, later)
        while high - low > 2 * layout.cells_at[step] or max(high, -low) > _LARGEST_NODE:
            self._use_spacing(2 * later.spacing)
            low, high = self._window(step, later := self._trimmed(later.coarser()))
        states, ends = layout.states(step), layout.has_ends[step]
        now, rows = self._empty(step, len(states) + ends, low, high, later.spacing), len(states)
        parts = self._scratch if layout.outcomes[step] * now.nodes > _THREADED_WORK else self._scratch[:1]
        nudge = 2 * EPSILON * (step + 8)  # It outweighs the rounding of an amount and of the discount's power.
        common = self._moves, later, self.row_of, now, states, layout.discounts[step], nudge
        jobs = [(*common, rows * at // len(parts), rows * (at + 1) // len(parts), own) for at, own in enumerate(parts)]
        runs = np.concatenate([own.runs[:count] for own, count in zip(parts, in_threads(backup, jobs), strict=True)])
        if ends:
            fill_ends(now, rows, self._nothing, self._kinks, 1, self.weights)
        self.row_of[states], self.row_of[-1] = np.arange(rows), rows
        return self._trimmed(now), runs
