"""A bank of Q-learners, one head for each multiplier, that share every transition across all budgets and steps."""

import math
from typing import NamedTuple

import numpy as np

from dp.arrays import Floats, Ints, offsets
from dp.errors import TooLargeError
from dp.jit import in_threads, thread_count
from refcvar.learners.run import CHANCE, NEUTRAL, Aim
from refcvar.learners.tabular.grid import Grid, grid_for
from refcvar.learners.tabular.kernels import Heads, Tables, add_rows, occupation, sweep
from refcvar.learners.tabular.samples import Samples

FEWEST_BINS = 24
_SWEEP_WORK, _THREADED_WORK = 40_000_000, 300_000
_SWEEP_BYTES = 100_000_000
_MOST_ROW_CELLS = 20_000_000


class Plan(NamedTuple):
    """From budget `bin`, follow the `risky` head with probability `share`, else the `safe` one. All in costs.

    `lam` is the price of excess at which the two tie. A plan that is not `feasible` is the safest one.
    """

    bin: int
    safe: int
    risky: int
    share: float
    lam: float
    feasible: bool


class Bank:
    def __init__(self, aim: Aim, actions: int, heads: int, discount: float, most_bins: int, memory: int) -> None:
        self.aim, self.actions, self.heads, self.discount = aim, actions, heads, discount
        self.most_bins, self.memory = most_bins, memory
        self.grid, self.rows = Grid(), 0
        self.tables = self._empty(np.full((0, 0), -1, np.int32), self.grid)
        self._costs = np.zeros(0)

    def _empty(self, row_of: np.ndarray, grid: Grid) -> Tables:
        cells = grid.bins * self.heads
        q = np.zeros((self.rows, self.actions, 2, cells), np.float32)
        values, before = (np.zeros((self.rows, 2, cells), np.float32) for _ in range(2))
        return Tables(row_of, q, np.zeros(q.shape[:2]), values, before, np.zeros((self.rows, cells), np.uint16))

    def first_samples(self, samples: Samples) -> Ints:
        return offsets(np.bincount(samples.pair, minlength=self.tables.row_of.shape[1] * self.actions))

    def grow(self, samples: Samples, started: Ints, steps: int, states: int) -> None:
        """Make room for what these samples show: new rows, and a grid that fits their costs and the memory limit."""
        old, old_grid, old_rows = self.tables, self.grid, self.rows
        if steps * states > _MOST_ROW_CELLS:
            raise TooLargeError(
                f"{steps:,} steps of {states:,} states are too many for a table; use a learner with features"
            )
        row_of = np.full((steps, states), -1, np.int32)
        row_of[: len(old.row_of), : old.row_of.shape[1]] = old.row_of
        self.tables = old._replace(row_of=row_of)
        self.rows = add_rows(row_of, old_rows, started, samples, self.first_samples(samples))
        self._costs = np.union1d(self._costs, samples.constraint)[:: 1 + len(self._costs) // 100_000]
        grid = self._fitting_grid(len(samples.pair) / max(len(np.unique(samples.pair // self.actions)), 1))
        if (self.rows, grid) != (old_rows, old_grid):
            self.grid, self.tables = grid, self._empty(row_of, grid)
            self.tables.weight[:old_rows] = old.weight
            for row in range(0, old_rows, 256):
                block = slice(row, min(row + 256, old_rows))
                self.tables.q[block] = self._regridded(old.q[block], old_grid)
                self.tables.values[block] = self._regridded(old.values[block], old_grid)

    def _fitting_grid(self, samples_a_row: float) -> Grid:
        # Growing keeps the old tables beside the new, so each may take half of the memory.
        bytes_a_bin = self.rows * self.heads * (8 * self.actions + 18)
        room = self.memory // 2 // bytes_a_bin
        if room < (1 if self.aim.kind == NEUTRAL else FEWEST_BINS):
            raise TooLargeError(
                f"{self.rows:,} pairs of a step and a state do not fit in {self.memory / 1e6:,.0f} MB; "
                "raise the setting memory_mb, or shorten the horizon"
            )
        affordable = min(
            int(_SWEEP_WORK / (self.rows * self.heads * samples_a_row)), max(1024, _SWEEP_BYTES // bytes_a_bin)
        )
        common = self.aim, self._costs, self.discount, len(self.tables.row_of)
        grid = grid_for(*common, min(room, self.most_bins, max(4 * affordable, 128)))
        if not grid.exact:
            grid = grid_for(*common, min(room, self.most_bins, max(affordable, 128)))
        if grid.exact or self.grid.exact:
            return grid
        old = self.grid.budgets
        # Interpolating blurs what has been learned, so a grid that still serves is kept.
        serves = old[0] <= grid.budgets[0] + grid.unit and old[-1] >= grid.budgets[-2] - grid.unit
        return self.grid if serves and self.grid.bins <= room else grid

    def _regridded(self, values: np.ndarray, old: Grid) -> np.ndarray:
        if old == self.grid:
            return values
        position = self.grid.budgets / old.unit - old.first
        below = np.floor(position).clip(0, old.bins - 1).astype(int)
        further = (position - below).clip(0, 1)[:, None].astype(np.float32)
        by_bin = values.reshape(*values.shape[:-1], old.bins, self.heads)
        moved = by_bin[..., below, :] * (1 - further) + by_bin[..., np.minimum(below + 1, old.bins - 1), :] * further
        if self.aim.kind != CHANCE:
            moved[..., 1, :, :] += (old.unit * np.maximum(-position, 0))[:, None]
        return moved.reshape(*values.shape[:-1], -1)

    def update(self, samples: Samples, heads: Heads, retain: float) -> None:
        """One backward sweep. `retain` is the share of its weight that earlier data keeps."""
        self.tables = tables = self.tables._replace(values=self.tables.before, before=self.tables.values)
        tiled = Heads(*(np.tile(np.clip(column, -1e30, 1e30).astype(np.float32), self.grid.bins) for column in heads))
        common = tables, tiled, self.grid, samples, self.first_samples(samples), self.aim.kind == CHANCE
        work = self.grid.bins * self.heads * len(samples.pair) * self.rows / tables.row_of.size
        parts = thread_count() if work > _THREADED_WORK else 1
        scores = [np.empty(self.grid.bins * self.heads, np.float32) for _ in range(parts)]
        for step in reversed(range(len(tables.row_of))):
            jobs = [(*common, step, self.discount**step, retain, part, parts, scores[part]) for part in range(parts)]
            in_threads(sweep, jobs)

    def choices(self) -> np.ndarray:
        return self.tables.choice.reshape(self.rows, self.grid.bins, self.heads)

    def plan(self, aim: Aim, starts: Floats, heads: int, margin: float) -> Plan:
        """The cheapest feasible mixture of two of the first `heads`. A chance threshold moves `margin` bins closer."""
        if aim.kind == NEUTRAL:
            return Plan(0, 0, 0, 0.0, 0.0, True)
        budgets, law, started = self.grid.budgets, starts / starts.sum(), np.flatnonzero(starts[:-1])
        values = np.tensordot(law[started], self.tables.values[self.tables.row_of[0, started]], 1)
        mean, excess = values.reshape(2, -1, self.heads)[..., :heads]
        excess += law[-1] * (budgets <= 0 if aim.kind == CHANCE else np.maximum(-budgets, 0))[:, None]
        if aim.kind == CHANCE:
            level = aim.threshold / self.grid.unit - (0 if self.grid.exact else margin)
            bins = np.clip([math.ceil(min(max(level, -1e15), 1e15)) - self.grid.first], 0, len(budgets) - 1)
            risk = excess[bins]
        else:
            bins, risk = np.arange(len(budgets)), budgets[:, None] + excess / aim.tail
        mean, bound = mean[bins], aim.bound + 1e-7 * abs(aim.bound)  # The tables are single precision.
        if risk.min() > bound:
            row, head = np.unravel_index(risk.argmin(), risk.shape)
            return Plan(int(bins[row]), int(head), int(head), 0.0, math.inf, False)
        safe_risk, risky_risk, safe_mean, risky_mean = risk[:, :, None], risk[:, None], mean[:, :, None], mean[:, None]
        crossing = (risky_risk > bound) & (safe_risk <= bound) & (risky_mean < safe_mean)
        spread = np.where(crossing, risky_risk - safe_risk, 1)
        share = np.where(crossing, np.maximum(aim.bound - safe_risk, 0) / spread, 0)
        mixed = np.where(safe_risk <= bound, safe_mean + share * (risky_mean - safe_mean), math.inf)
        best = row, safe, risky = np.unravel_index(mixed.argmin(), mixed.shape)
        lam = (mean[row, safe] - mean[row, risky]) / spread[best] / aim.tail if share[best] else 0.0
        return Plan(
            int(bins[row]), int(safe), int(risky if share[best] else safe), float(share[best]), float(lam), True
        )

    def risky_share(self, plan: Plan, starts: Floats, samples: Samples) -> np.ndarray:
        """For each row and bin, the risky head's part of the mixture's visits, along these samples."""
        masses, row_of, started = [], self.tables.row_of, np.flatnonzero(starts[:-1])
        for head, share in ((plan.safe, 1 - plan.share), (plan.risky, plan.share)):
            mass = np.zeros((self.rows, self.grid.bins))
            mass[row_of[0, started], plan.bin] = share * starts[started]
            choice = np.ascontiguousarray(self.choices()[..., head])
            occupation(row_of, choice, self.grid, samples, self.first_samples(samples), self.discount, mass)
            masses.append(mass)
        total = masses[0] + masses[1]
        return np.divide(masses[1], total, out=np.full(total.shape, plan.share), where=total > 0).astype(np.float32)
