"""An ensemble of Q-learners, one head for each multiplier, that share every transition across all budgets and steps."""

import math

import numpy as np

from dp.clock import Clock
from dp.errors import TooLargeError
from dp.numerics.arrays import Bools, Floats, Ints, offsets
from dp.numerics.jit import in_threads, thread_count
from refcvar.learners.risk import RiskBound, level_at, penalties
from refcvar.learners.tabular.costs import StepCosts
from refcvar.learners.tabular.grid import Grid, Payments, Stretches
from refcvar.learners.tabular.kernels import Heads, QTables, SweepStage, ThreadShare, add_rows, occupation, sweep
from refcvar.learners.tabular.plan import Plan, cheapest_plan
from refcvar.learners.tabular.samples import END, Samples

FEWEST_BINS = 24
_SWEEP_WORK, _THREADED_WORK = 40_000_000, 300_000
_SWEEP_BYTES = 100_000_000
_BYTES_A_STEP_AND_STATE = 50


class Ensemble:
    def __init__(
        self,
        risk: RiskBound,
        actions: int,
        heads: int,
        discount: float,
        most_bins: int,
        memory: int,
        endless: bool = False,
    ) -> None:
        self.risk, self.actions, self.heads, self.discount, self.endless = risk, actions, heads, discount, endless
        self.most_bins, self.memory = most_bins, memory
        self.grid, self.rows = Grid.single(1), 0
        self.tables = self._empty(np.full((0, 0), -1, np.int32))
        self.costs, self.ends_early = StepCosts(), False
        self._least, self._greatest = np.zeros((2, 0))

    @property
    def bins(self) -> int:
        return int(self.grid.points.shape[1])

    @property
    def rest(self) -> float:
        """What an endless episode usually pays after its cut. With an offset, that is not small."""
        if not self.endless:
            return 0.0
        return self.costs.median * Clock(self.discount, None).remainder(len(self.tables.row_of))

    def _empty(self, row_of: np.ndarray) -> QTables:
        cells = self.bins * self.heads
        q, choice = np.zeros((self.rows, self.actions, 2, cells), np.float32), np.zeros((self.rows, cells), np.uint16)
        values, before = (np.zeros((self.rows, 2, cells), np.float32) for _ in range(2))
        weight, neutral_q = np.zeros((2, self.rows, self.actions))
        return QTables(row_of, q, weight, values, before, choice, neutral_q, *np.zeros((2, self.rows)))

    def first_samples(self, samples: Samples) -> Ints:
        return offsets(np.bincount(samples.pair, minlength=self.tables.row_of.shape[1] * self.actions))

    def grow(self, samples: Samples, started: Ints, steps: int, states: int, highest_nu: float = -math.inf) -> None:
        """Make room for what these samples show: new rows, and a grid that fits their costs and the memory limit.

        The candidates for `nu` go up to the bound, or to `highest_nu` if that is more.
        """
        old, old_grid, old_rows = self.tables, self.grid, self.rows
        if steps * states * _BYTES_A_STEP_AND_STATE > self.memory:
            raise self._too_large(f"{steps:,} steps of {states:,} states")
        row_of = np.full((steps, states), -1, np.int32)
        row_of[: len(old.row_of), : old.row_of.shape[1]] = old.row_of
        self.tables = old._replace(row_of=row_of)
        self.rows = add_rows(row_of, old_rows, started, samples, self.first_samples(samples))
        self._note_costs(samples)
        samples_a_row = len(samples.pair) / max(len(np.unique(samples.pair // self.actions)), 1)
        self.grid = self._fitting_grid(samples_a_row, max(self.risk.bound, highest_nu))
        if self.rows != old_rows or not self.grid.same_as(old_grid):
            self.tables = self._empty(row_of)
            self._carry_over(old, old_grid)

    def _note_costs(self, samples: Samples) -> None:
        """Keep the costs met, the least and the greatest of each state, and whether an episode can end early."""
        row_of, state = self.tables.row_of, samples.pair // self.actions
        self.costs = self.costs.plus(samples.constraint, samples.seen)
        self.ends_early |= bool((row_of[:-1, np.unique(state[samples.next_state == END])] >= 0).any())
        new = np.full(row_of.shape[1] - len(self._least), np.inf)
        self._least, self._greatest = np.append(self._least, new), np.append(self._greatest, -new)
        np.minimum.at(self._least, state, samples.constraint)
        np.maximum.at(self._greatest, state, samples.constraint)

    def _cost_limits(self) -> Floats:
        """The least and the greatest cost of each step. One of which nothing is known gets the median."""
        met = self.tables.row_of >= 0
        least = np.broadcast_to(self._least, met.shape).min(axis=1, where=met, initial=np.inf)
        greatest = np.broadcast_to(self._greatest, met.shape).max(axis=1, where=met, initial=-np.inf)
        return np.nan_to_num(np.column_stack([least, greatest]), posinf=self.costs.median, neginf=self.costs.median)

    def _too_large(self, what: str) -> TooLargeError:
        return TooLargeError(
            f"{what} do not fit in {self.memory / 1e6:,.0f} MB; raise the setting memory_mb, "
            "or choose an `algorithm=` with features"
        )

    def _fitting_grid(self, samples_a_row: float, highest_nu: float) -> Grid:
        # Growing keeps the old tables beside the new, so each may take half of the memory.
        bytes_a_bin, steps = self.rows * self.heads * (8 * self.actions + 18), len(self.tables.row_of)
        room = self.memory // 2 // bytes_a_bin
        if room < (FEWEST_BINS if self.risk.has_budget else 1):
            raise self._too_large(f"{self.rows:,} pairs of a step and a state")
        if not self.risk.has_budget:
            return Grid.single(steps)
        affordable = min(
            int(_SWEEP_WORK / (self.rows * self.heads * samples_a_row)), max(1024, _SWEEP_BYTES // bytes_a_bin)
        )
        room = min(room, self.most_bins)
        if_exact, if_shared = min(room, max(4 * affordable, 128)), min(room, max(affordable, 128))
        weights = np.power(self.discount, np.arange(steps), dtype=float)
        payments = Payments(self._cost_limits(), weights, self.rest, self.ends_early)
        kept = Stretches(self.risk, level_at(self.risk, highest_nu), self.costs, payments, if_shared)
        return kept.exact_grid(if_exact) or kept.shared_grid(if_shared, room, self.grid)

    def _carry_over(self, old: QTables, old_grid: Grid) -> None:
        """Fill the new tables from the old, interpolating between the old budgets."""
        rows, grid = len(old.weight), self.grid
        for name in ("weight", "neutral_q", "neutral_values"):
            getattr(self.tables, name)[:rows] = getattr(old, name)
        if not old_grid.exact and old_grid.unit > 4 * grid.unit:
            self.distrust()  # What was learned is too blurred to keep.
        for step, row_of in enumerate(old.row_of):
            budgets = grid.budgets(step)
            below, above, further = old_grid.around(step, budgets)
            short = np.maximum(old_grid.budgets(step)[below] - budgets, 0) * self.risk.slope
            further, own = further[:, None].astype(np.float32), row_of[row_of >= 0]
            for block in (own[first : first + 256] for first in range(0, len(own), 256)):
                for source, target in ((old.q, self.tables.q), (old.values, self.tables.values)):
                    by_bin = source[block].reshape(len(block), *source.shape[1:-1], len(old_grid.run[0]), self.heads)
                    moved = by_bin.take(below, axis=-2)
                    if further.any():
                        moved += further * (by_bin.take(above, axis=-2) - moved)
                    moved[..., 1, :, :] += short[:, None].astype(np.float32)
                    target[block, ..., : len(budgets) * self.heads] = moved.reshape(*moved.shape[:-2], -1)

    def update(self, samples: Samples, heads: Heads, retain: float, forfeit: tuple[float, float] = (0.0, 0.0)) -> None:
        """One backward sweep. `retain` is the share of its weight that earlier data keeps.

        An episode that outlasts the tables pays the `forfeit`, as in `Cut`.
        """
        old = self.tables
        self.tables = tables = old._replace(
            values=old.before, before=old.values, neutral_values=old.neutral_before, neutral_before=old.neutral_values
        )
        tiled = Heads(*(np.tile(np.clip(column, -1e30, 1e30).astype(np.float32), self.bins) for column in heads))
        common = tables, tiled, self.grid, samples, self.first_samples(samples), self.risk
        work = self.bins * self.heads * len(samples.pair) * self.rows / tables.row_of.size
        parts = thread_count() if work > _THREADED_WORK else 1
        shares = [ThreadShare(part, parts, np.empty(self.bins * self.heads, np.float32)) for part in range(parts)]
        rest = self.rest + forfeit[1]
        for step in reversed(range(len(tables.row_of))):
            stage = SweepStage(step, self.discount**step, rest, retain, forfeit[0])
            in_threads(sweep, [(*common, stage, share) for share in shares])

    def distrust(self) -> None:
        """New samples all but replace what has been learned."""
        self.tables.weight[:] = np.minimum(self.tables.weight, 1e-3)

    def forget(self, pairs: Bools) -> None:
        """No head chooses these `[state, action]` until it has new samples of them."""
        step, state = np.nonzero(self.tables.row_of >= 0)
        self.tables.weight[self.tables.row_of[step, state]] *= ~pairs[state]

    @property
    def first_steps(self) -> Ints:
        """For each state, the first step at which an episode can be there, or 0."""
        return (self.tables.row_of >= 0).argmax(axis=0)

    @property
    def tries(self) -> Floats:
        """For each pair, the samples that its values rest on. Old samples count for less than one."""
        row = self.tables.row_of[self.first_steps, np.arange(self.tables.row_of.shape[1])]
        return np.where(row[:, None] >= 0, self.tables.weight[row], 0.0).ravel()

    def cost_of_haste(self) -> Floats:
        """For each state, what its risk-neutral value loses if it is met in the second half of the steps."""
        row_of, values = self.tables.row_of, self.tables.neutral_values
        state, late = np.arange(row_of.shape[1]), row_of[len(row_of) // 2 :]
        first, later = row_of[self.first_steps, state], late[(late >= 0).argmax(axis=0), state]
        return np.where(later >= 0, values[later] - values[first], 0.0)

    def choices(self) -> np.ndarray:
        return self.tables.choice.reshape(self.rows, self.bins, self.heads)

    def plan(self, risk: RiskBound, starts: Floats, heads: int) -> Plan:
        """The cheapest feasible mixture of two of the first `heads`."""
        if not risk.active:
            return Plan(0, 0, 0, 0.0, 0.0, True)
        budgets, law, started = self.grid.budgets(0), starts / starts.sum(), np.flatnonzero(starts[:-1])
        rows = self.tables.row_of[0, started]
        values = np.tensordot(law[started], self.tables.values[rows], 1)
        mean, excess = values.reshape(2, -1, self.heads)[:, : len(budgets), :heads]
        mean += law[started] @ self.tables.neutral_values[rows]
        excess += law[-1] * penalties(risk, -budgets, 0.0)[:, None]
        bins = np.arange(len(budgets)) if risk.free_level else np.flatnonzero(self.grid.points[0] == 0)
        return cheapest_plan(risk, bins, budgets, mean, excess)

    def risky_share(self, plan: Plan, starts: Floats, samples: Samples) -> np.ndarray:
        """For each row and bin, the risky head's part of the mixture's visits, along these samples."""
        masses, row_of, started = [], self.tables.row_of, np.flatnonzero(starts[:-1])
        for head, share in ((plan.safe, 1 - plan.share), (plan.risky, plan.share)):
            mass = np.zeros((self.rows, self.bins))
            mass[row_of[0, started], plan.bin] = share * starts[started]
            choice = np.ascontiguousarray(self.choices()[..., head])
            occupation(row_of, choice, self.grid, samples, self.first_samples(samples), self.discount, mass)
            masses.append(mass)
        total = masses[0] + masses[1]
        return np.divide(masses[1], total, out=np.full(total.shape, plan.share), where=total > 0).astype(np.float32)
