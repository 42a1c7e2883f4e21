"""The experience as a finite model over cells: what each action led to, in each period."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints, offsets
from refcvar.learners.cells.experience import Experience, Moves
from refcvar.learners.cells.likeness import metric_of, periods_of
from refcvar.learners.cells.partition import Partition
from refcvar.learners.cells.smoothing import Regression, smooth_bases
from refcvar.learners.tabular.samples import END

_PARTITION_POINTS, _NOISE_SAMPLES, _COST_LEVELS = 100_000, 2000, 256


class Outcomes(NamedTuple):
    """Row `r` leads to the cells `after[first[r]:first[r + 1]]`, or `END`. `cost[r]` is its mean cost."""

    first: Ints
    after: Ints
    constraint: Floats
    probability: Floats
    cost: Floats


class Period:
    """Some steps' moves between cells. `outcomes` has the row `action * cells + cell`.

    `singles` has a row for each of a few moves, whose rows in `outcomes` are `single_rows`. They show one sample's
    noise.
    """

    def __init__(self, moves: Moves, legal: Bools, bases: list[Floats], level: Ints, rng: np.random.Generator) -> None:
        actions, cells = legal.shape
        row = moves.action * cells + moves.point
        counts = np.bincount(row, moves.seen, actions * cells)
        _, one, group = np.unique(
            (row * (cells + 1) + moves.after + 1) * (int(level.max()) + 1) + level,
            return_index=True,
            return_inverse=True,
        )
        seen, constraint = np.bincount(group, moves.seen), moves.constraint[one]
        constraint += np.bincount(group, moves.seen * (moves.constraint - constraint[group])) / seen
        first, cost = (
            offsets(np.bincount(row[one], minlength=len(counts))),
            np.bincount(row, moves.seen * moves.cost, len(counts)),
        )
        self.outcomes = Outcomes(first, moves.after[one], constraint, seen / counts[row[one]], cost / counts.clip(1))
        few = rng.choice(len(row), _NOISE_SAMPLES * actions, p=moves.seen / moves.seen.sum())
        self.singles = Outcomes(
            np.arange(len(few) + 1), moves.after[few], moves.constraint[few], np.ones(len(few)), moves.cost[few]
        )
        self.single_rows, self.counts = row[few], counts.reshape(legal.shape)
        tried = self.counts.any(axis=1, keepdims=True)
        self.allowed = tried & (legal | ~(legal & tried).any(axis=0))
        self.cost_range = np.array([constraint.min(), constraint.max()])
        self.typical_cost, self._bases = float(np.median(self.singles.cost)), bases

    @cached_property
    def regressions(self) -> list[Regression | None]:
        """They are costly, and a period with too many outcomes is dropped unused."""
        return [Regression(self._bases, own) if own.any() else None for own in self.counts]


@dataclass(eq=False)
class Estimate:
    """`moves` go between cells. `starts[cell]` is the law of the start, and `starts[END]` that of none.

    `legal[period, action, cell]` is what most visits showed. `bases` are for smoothing.
    """

    cells: Partition | Ints
    moves: Moves
    starts: Floats
    legal: Bools
    bases: list[Floats]
    period_starts: Ints

    @classmethod
    def of(cls, experience: Experience, most_cells: int, rng: np.random.Generator) -> "Estimate":
        moves, points = experience.moves, experience.points
        cells: Partition | Ints
        metric = None
        if points is None:
            met = np.union1d(moves.point, moves.after[moves.after != END])
            cells = cell = np.full(len(experience.legal), len(met))
            cell[met], places = np.arange(len(met)), np.zeros((len(met) + 1, 1))
        else:
            metric = metric_of(experience, points, rng)
            some = moves.point if len(moves.point) <= _PARTITION_POINTS else rng.choice(moves.point, _PARTITION_POINTS)
            partition, places = Partition.of(points[np.unique(some)], experience.centre, metric, most_cells)
            cell = partition.cells_of_centred(points)
            cells = partition if experience.task.simulator.states is None else cell
        between = moves._replace(point=cell[moves.point], after=np.append(cell, END)[moves.after])
        starts = np.bincount(np.append(cell, len(places)), experience.starts, len(places) + 1)
        masks = experience.legal[moves.point]
        first_steps = periods_of(experience, cell, metric, rng)
        place, size = _period_of(first_steps, moves.step) * len(places) + between.point, len(first_steps) * len(places)
        votes = np.array([np.bincount(place, moves.seen * (own - 0.5), size) for own in masks.T])
        legal = np.ascontiguousarray(votes.reshape(len(votes), len(first_steps), -1).swapaxes(0, 1)) >= 0
        bases = [np.ones((len(places), 1))] if points is None else smooth_bases(places)
        return cls(cells, between, starts / starts.sum(), legal, bases, first_steps)

    @property
    def cell_count(self) -> int:
        return int(self.legal.shape[2])

    def period_of(self, step: int) -> int:
        return int(_period_of(self.period_starts, np.asarray(step)))

    def periods(self, most_moves: int, by_cost: bool, rng: np.random.Generator) -> list[Period]:
        """Moves that differ only in their constraint cost stay apart if they go `by_cost`."""
        moves, found = self.moves, []
        level = _levels(moves.constraint) if by_cost else np.zeros(len(moves.seen), np.int64)
        number = _period_of(self.period_starts, moves.step)
        for index in range(len(self.period_starts)):
            own = np.flatnonzero(number == index)
            period = Period(moves.take(own), self.legal[index], self.bases, level[own], rng)
            if len(period.outcomes.after) > 1.5 * most_moves and len(self.bases) > 1:
                own = rng.choice(own, most_moves, replace=False)
                period = Period(moves.take(own), self.legal[index], self.bases, level[own], rng)
            found.append(period)
        return found

    def replayed(self, steps: int, episodes: int, rng: np.random.Generator) -> Floats:
        """The constraint costs `[step, episode]` of episodes that string moves together, with NaN after their ends."""
        moves, cells = self.moves, self.cell_count
        key = _period_of(self.period_starts, moves.step) * cells + moves.point
        order = np.argsort(key, kind="stable")
        edges = offsets(np.bincount(key, moves.seen, len(self.period_starts) * cells).astype(np.int64))
        mass, paid = np.cumsum(moves.seen[order]), np.full((steps, episodes), np.nan)
        cell, going = rng.choice(cells, episodes, p=self.starts[:-1] / self.starts[:-1].sum()), np.arange(episodes)
        for step in range(steps):
            offset = self.period_of(step) * cells
            low, high = edges[offset + cell], edges[offset + cell + 1]
            low, high = np.where(low < high, (low, high), edges[[[offset], [offset + cells]]])
            move = order[np.searchsorted(mass, rng.integers(low, high), "right")]
            paid[step, going] = moves.constraint[move]
            going, cell = (part[moves.after[move] != END] for part in (going, moves.after[move]))
        return paid


def _period_of(period_starts: Ints, step: Ints) -> Ints:
    return np.searchsorted(period_starts, step, "right") - 1


def _levels(costs: Floats) -> Ints:
    """A number for each cost, which it shares only with those that are very near."""
    quantum = np.ptp(np.quantile(costs, [0.01, 0.99])) / _COST_LEVELS
    return np.unique(np.round((costs - costs[0]) / quantum) if quantum else costs, return_inverse=True)[1]
