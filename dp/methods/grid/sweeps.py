"""A backward pass over every step, on windows of budgets that follow the values and leave out what cannot matter."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.law import EPSILON
from dp.limits import TRANSITION_SIZE, Limits
from dp.methods.grid.kernels import Moves, Scratch, backup
from dp.methods.grid.layer import PAD, Layer, fill_ends, stride
from dp.methods.grid.start import Start
from dp.methods.reach import reachable_rows
from dp.methods.remainder import Remainder, still_to_spend
from dp.model import Model
from dp.numerics.arrays import Bracket, Floats, Ints
from dp.numerics.jit import in_threads, thread_count
from dp.numerics.lanes import LANES
from dp.terms import MeanTerm, PenaltyTerm

_THREADED_WORK, _LARGEST_NODE = 600_000, 2**45
_REMAINDER = 40  # Over the square of the cells: the share of a typical total that may lie past the last step.
_STEP_WORK = 100_000  # The time that a step takes in Python, in transitions.
_FEWEST_SWEEPS, _LARGEST_SWEEPS, _RECENT_RUNS = 30, 5, 2_000_000
Numbers = tuple[float, ...]
Key = tuple[Numbers, Numbers]


class Actions(NamedTuple):
    """In `row[i]`, which is `step * states + state`, `action[i]` is best from the budget `top[i]` down to the next."""

    row: Ints
    top: Floats
    action: Ints


class Swept(NamedTuple):
    """After step `k`, the budgets that matter lie in `windows[k]`."""

    start: Start
    actions: Actions
    windows: Floats


class Grid:
    """The sweeps of a model with `cells` to twice as many in a window, for first budgets in `span`.

    The budget is that of the first penalty. `scales[i]` is an expectation of penalty `i` that counts as large: a
    chance, or a CVaR's tail.
    """

    def __init__(
        self, model: Model, means: Sequence[MeanTerm], penalties: Sequence[PenaltyTerm], scales: Sequence[float],
        cells: int, span: Bracket, remainder: Remainder, limits: Limits,
    ) -> None:  # fmt: skip
        self.model, self.means, self.cells, self.remainder, self.limits = model, means, cells, remainder, limits
        self.span, self._slopes, self.scales = (
            span,
            np.array([term.slope for term in penalties], float),
            np.array(scales),
        )
        self._costs = np.array([model.mean_costs(term.total, term.sign) for term in means])
        self.steps = model.longest_episode or self._cut()
        first, state = reachable_rows(model, self.steps, limits)
        self._discounts = float(model.discount) ** np.arange(self.steps + 1.0)
        going = ~model.ends[state]
        self._first, self._state = np.r_[0, going.cumsum()][first], state[going]
        self._has_ends = (np.diff(self._first) < np.diff(first)).tolist()
        self._outcomes = self._by_step(np.add, np.diff(model.state_first_outcome))
        self._cells = np.full(self.steps, cells)
        if self._slopes.all():  # An overrun's error is in proportion to the discount, and a chance's is not.
            fewest = min(cells, 32 + 3 * math.isqrt(int(model.clock.remainder())))
            self._cells = np.maximum(cells * np.cbrt(self._discounts[:-1]), fewest).astype(int)
        self.work = 1.5 * float(self._cells @ self._outcomes)
        layer = 2 * cells * int(np.diff(self._first).max() + 1) * (len(means) + len(penalties) + 3)
        self.size = max(TRANSITION_SIZE * self.work, 16 * layer)
        self._starts: dict[Key, Start] = {}
        self._recent: dict[Key, Swept] = {}

    @property
    def is_spent(self) -> bool:
        """Whether its sweeps together have had all the time that the limit allows."""
        work = len(self._starts) * TRANSITION_SIZE * (self.work + _STEP_WORK * self.steps)
        return len(self._starts) >= _FEWEST_SWEEPS and work > _LARGEST_SWEEPS * self.limits.max_size

    def start(self, weights: Numbers, offsets: Numbers) -> Start:
        if (weights, offsets) not in self._starts:
            if self.is_spent:
                raise TooLargeError("the search takes too many sweeps")
            self.sweep(weights, offsets)
        return self._starts[weights, offsets]

    def sweep(self, weights: Numbers, offsets: Numbers) -> Swept:
        """At these weights on the terms. Each penalty's level lies `offsets[i]` above the first budget."""
        swept = self._recent.pop((weights, offsets), None) or self._sweep(weights, offsets)
        while sum(len(one.actions.row) for one in self._recent.values()) > _RECENT_RUNS:
            del self._recent[next(iter(self._recent))]
        self._recent[weights, offsets], self._starts[weights, offsets] = swept, swept.start
        return swept

    def _cut(self) -> int:
        amounts = self.model.constraint_cost.floats
        typical = float(self._mean_sizes.mean())
        typical = min(typical, float(np.ptp(amounts))) or typical
        share = typical / np.abs(amounts).max() if typical else 1.0
        return self.model.clock.steps(max(min(share * _REMAINDER / self.cells**2, 0.5), 1e-100))

    @cached_property
    def _mean_sizes(self) -> Floats:
        """Of the amounts that each pair spends."""
        t = self.model.transitions
        return np.add.reduceat(t.probability * np.abs(self.model.constraint_cost.floats), t.first_outcome[:-1])

    def _by_step(self, combine: np.ufunc, by_state: np.ndarray) -> np.ndarray:
        return combine.reduceat(by_state[self._state[: self._first[-2]]], self._first[:-2])

    def _extremes(self, rarest: float) -> tuple[Floats, Floats]:
        """The least and the most that each step spends, among the outcomes that are not rarer."""
        model, found = self.model, []
        amounts = np.where(model.transitions.probability >= rarest, model.constraint_cost.floats, np.nan)
        for combine in (np.fmin, np.fmax):
            by_state = np.zeros(len(model.states))
            by_state[~model.ends] = combine.reduceat(amounts, model.state_first_outcome[:-1][~model.ends])
            found.append(np.nan_to_num(self._by_step(combine, by_state)) * self._discounts[:-1])
        return found[0], found[1]

    @cached_property
    def _spending(self) -> list[list[float]]:
        """For each step: the least and the most that it spends, and that is likely to have been spent before it."""
        likely = self._extremes(1 / (self.cells * self.model.clock.remainder()))
        return np.array([*self._extremes(0.0), *(each.cumsum() - each for each in likely)]).T.tolist()  # type: ignore[no-any-return]

    def _sweep(self, weights: Numbers, offsets: Numbers) -> Swept:
        self.limits.tell(f"sweep {len(self._starts) + 1} on a grid of {self.cells:,} budgets")
        model, row_of, runs, frames = self.model, np.zeros(len(self.model.states) + 1, np.int64), [], []
        for layer, found in self.layers(weights, offsets, row_of):
            runs.append(found)
            frames.append((layer.low, layer.nodes, layer.spacing))
        low, nodes, spacing = np.array(frames[::-1]).T
        step = np.repeat(np.arange(self.steps + 1), [len(found) for found in runs[::-1]])
        state, node, slot = np.concatenate(runs)[::-1].T
        row, t = step * len(model.states) + state, model.transitions
        top = np.where(np.diff(row, prepend=-1), np.inf, np.roll(node, 1))
        actions = Actions(row, top, t.action[t.first_pair[state.astype(np.int64)] + slot.astype(np.int64)])
        rows = row_of[np.where(model.ends[model.start_states], -1, model.start_states)]
        start = Start.of(
            layer, rows, model.start_probabilities, self._rounding(weights, np.abs(low * spacing) + nodes * spacing)
        )
        windows = np.array([low, low + nodes - 1]).T[1:] * spacing[1:, None]
        return Swept(start, actions._replace(row=row.astype(np.int64)), windows)

    @cached_property
    def _step_rounding(self) -> float:
        return 4 * EPSILON * (16 + int(np.diff(self.model.transitions.first_outcome).max()))

    def _rounding(self, weights: Sequence[float], budgets: Floats) -> float:
        """What floats may lose where costs cancel. The doubts have the part that is relative to the values."""
        on_means, on_overrun = np.array(weights[: len(self.means)]), np.dot(weights[len(self.means) :], self._slopes)
        largest = (on_means @ np.abs(self._costs) + on_overrun * self._mean_sizes).max()
        to_come = self._discounts.sum() * self.model.clock.remainder() * largest
        return float(self._step_rounding * (to_come + on_overrun * budgets.sum()))

    def layers(
        self, weights: Sequence[float], offsets: Sequence[float], row_of: Ints
    ) -> Iterator[tuple[Layer, Floats]]:
        """From the last step to the first, each with its runs. Until the next, `row_of[state]` is of that layer."""
        walk = _Pass(self, np.array(weights, float), np.array(offsets, float), self.span, row_of)
        yield (layer := walk.last_layer()), np.zeros((0, 3))
        for step in reversed(range(self.steps)):
            layer, runs = walk.before(step, layer)
            yield layer, runs


class _Pass:
    def __init__(self, grid: Grid, weights: Floats, offsets: Floats, span: Bracket, row_of: Ints) -> None:
        self.grid, self.weights, self.offsets, self.span, self.row_of = grid, weights, offsets, span, row_of
        model, t, means = grid.model, grid.model.transitions, len(grid.means)
        self.prices = weights[means:]
        costs = np.vstack([weights[:means] @ grid._costs, grid._costs, np.zeros((len(offsets), len(t.action)))])
        amounts = model.constraint_cost.floats
        self.moves = Moves(
            t.first_pair, t.first_outcome, model.next_state_or_end, t.probability, amounts, costs, grid._step_rounding
        )
        self.slopes = np.r_[self.prices @ grid._slopes, np.zeros(means), grid._slopes]
        self.jumps = bool(self.prices @ (1 - grid._slopes))
        self.leak = 5 * float(self.prices @ (1 - grid._slopes)) / grid.cells**2
        self.room, self.nothing = [np.zeros(0)] * 2, np.zeros((1, means))
        outcomes, pairs = (int(np.diff(first).max()) + LANES for first in (model.state_first_outcome, t.first_pair))
        most_runs = min(int(np.diff(grid._first).max()) * (2 * grid.cells + 8), 2**40)
        self.scratch = [
            Scratch(
                np.empty((outcomes, 3), np.int64),
                np.empty((outcomes, 2)),
                np.empty(pairs),
                np.empty(2 * LANES),
                np.empty((most_runs, 3)),
            )
            for _ in range(thread_count())
        ]

    def space(self, spacing: float) -> None:
        grid = self.grid
        small = grid.scales * (grid.cells * spacing) ** grid._slopes / grid.cells**2
        self.negligible = np.r_[self.prices @ small, np.full(len(grid.means), np.inf), small]
        self.kinks = self.kinks_at(0.0, spacing)
        self.ends = int(self.kinks.min()) - 2, int(self.kinks.max()) + 1

    def kinks_at(self, spent: float, spacing: float) -> Ints:
        budgets = spent - self.offsets
        return np.floor((budgets - 4 * EPSILON * np.abs(budgets)) / spacing).astype(np.int64)

    def empty(self, step: int, rows: int, low: int, high: int, spacing: float) -> Layer:
        shape = rows, len(self.slopes) + 2, stride(high - low + 1)
        if len(self.room[step % 2]) < (size := shape[0] * shape[1] * shape[2]):
            self.room[step % 2] = np.zeros(0)
            self.room[step % 2] = np.empty(2 * size)
        planes, lines = self.room[step % 2][:size].reshape(shape), np.empty((rows, 2, len(self.slopes)))
        return Layer(planes, lines, self.slopes, self.jumps, PAD, low, high - low + 1, spacing)

    def states(self, step: int) -> Ints:
        return self.grid._state[self.grid._first[step] : self.grid._first[step + 1]][::-1].copy()

    def last_layer(self) -> Layer:
        grid, step = self.grid, self.grid.steps
        states, rest, cells = self.states(step), still_to_spend(grid.model, step)[0], int(grid._cells[-1])
        least, most, *_ = grid._spending[-1]
        width = max(most - least, np.ptp(self.offsets) - rest) or abs(most) or 1.0
        self.space(spacing := 2.0 ** math.ceil(math.log2(max(width / cells, 1e-290))))
        # A gentle ramp keeps the doubt of a chance small. It costs little where the steps count for so little.
        kinks, ramp = self.kinks_at(rest, spacing), cells // 8 if grid.model.endless else 1
        layer = self.empty(step, len(states) + 1, int(kinks.min()) - ramp - 1, self.ends[1], spacing)
        fill_ends(layer, 0, grid._discounts[-1] * grid.remainder.least[states], kinks, ramp, self.weights)
        fill_ends(layer, len(states), self.nothing, self.kinks, 1, self.weights)
        self.row_of[states], self.row_of[-1] = np.arange(len(states)), len(states)
        return layer.trimmed(self.negligible, self.leak)

    def window(self, step: int, later: Layer) -> tuple[int, int]:
        """The nodes from which the later window can be reached, less those that the first budgets hardly reach."""
        least, most, least_before, most_before = self.grid._spending[step]
        spacing = later.spacing
        low = later.low + math.floor(least / spacing) - 3
        high = later.low + later.nodes + math.ceil(most / spacing) + 1
        if self.grid._has_ends[step]:
            low, high = min(low, self.ends[0]), max(high, self.ends[1])
        spare = min(2 * step + 4, int(self.grid._cells[step]) // 2)
        # A jump beside an overrun has no bound on the left but the one that is carried from step to step.
        if not (self.jumps and self.slopes[0]):
            low = min(max(low, math.floor((self.span[0] - most_before) / spacing) - spare), high - 2)
        return low, max(min(high, math.ceil((self.span[1] - least_before) / spacing) + spare), low + 2)

    def before(self, step: int, later: Layer) -> tuple[Layer, Floats]:
        grid = self.grid
        low, high = self.window(step, later)
        while high - low > 2 * grid._cells[step] or max(high, -low) > _LARGEST_NODE:
            self.space(2 * later.spacing)
            later = later.coarser().trimmed(self.negligible, self.leak)
            low, high = self.window(step, later)
        states, ends = self.states(step), grid._has_ends[step]
        now, rows = self.empty(step, len(states) + ends, low, high, later.spacing), len(states)
        common, discount = (self.moves, later, self.row_of, now, states), grid._discounts[step]
        parts = thread_count() if grid._outcomes[step] * now.nodes > _THREADED_WORK else 1
        nudge = 2 * EPSILON * (step + 8)  # It outweighs the rounding of the amount and of the discount's power.
        jobs = [
            (*common, rows * part // parts, rows * (part + 1) // parts, discount, nudge, self.scratch[part])
            for part in range(parts)
        ]
        runs = np.concatenate(
            [own.runs[:count] for own, count in zip(self.scratch, in_threads(backup, jobs), strict=False)]
        )
        if ends:
            fill_ends(now, rows, self.nothing, self.kinks, 1, self.weights)
        self.row_of[states], self.row_of[-1] = np.arange(rows), rows
        return now.trimmed(self.negligible, self.leak), runs
