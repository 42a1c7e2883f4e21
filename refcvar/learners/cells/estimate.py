"""The experience as a finite model over cells: which points are alike, which steps are, and what each action led to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dp.numerics.arrays import Bools, Floats, Ints, offsets
from refcvar.learners.cells.experience import Experience, Moves
from refcvar.learners.cells.metric import learned_metric, normalised
from refcvar.learners.cells.partition import Partition
from refcvar.learners.cells.periods import period_starts
from refcvar.learners.cells.smoothing import Regression, smooth_bases
from refcvar.learners.tabular.samples import END

_METRIC_NUMBERS, _COUNTED_SAMPLES = 8_000_000, 40_000
_PARTITION_POINTS, _PERIOD_SAMPLES, _NOISE_SAMPLES = 100_000, 400_000, 2000
_COST_LEVELS, _DIRECTIONS = 256, 2
_FUTURES = 2, 10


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
        self.regressions = [Regression(bases, own) if own.any() else None for own in self.counts]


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
    partition: Partition | None

    @classmethod
    def of(cls, experience: Experience, most_cells: int, rng: np.random.Generator) -> "Estimate":
        moves, points, timed = experience.moves, experience.points, not experience.task.simulator.stationary
        cells: Partition | Ints
        partition = None
        if points is None:
            met = np.union1d(moves.point, moves.after[moves.after != END])
            cells = cell = np.full(len(experience.legal), len(met))
            cell[met], places = np.arange(len(met)), np.zeros((len(met) + 1, 1))
        else:
            metric = _metric(experience, points, timed, rng)
            some = moves.point if len(moves.point) <= _PARTITION_POINTS else rng.choice(moves.point, _PARTITION_POINTS)
            partition, places = Partition.of(points[np.unique(some)], experience.centre, metric, most_cells)
            cell = partition.cells_of_centred(points)
            cells = partition if experience.task.simulator.states is None else cell
        between = moves._replace(point=cell[moves.point], after=np.append(cell, END)[moves.after])
        starts = np.bincount(np.append(cell, len(places)), experience.starts, len(places) + 1)
        masks = experience.legal[moves.point]
        # Even if the simulator is stationary, the step may tell what a noisy observation does not.
        by_step = timed or (points is not None and moves.step.any())
        first_steps = _period_starts(between, masks, places, rng) if by_step else np.zeros(1, np.int64)
        place, size = _period_of(first_steps, moves.step) * len(places) + between.point, len(first_steps) * len(places)
        votes = np.array([np.bincount(place, moves.seen * (own - 0.5), size) for own in masks.T])
        legal = np.ascontiguousarray(votes.reshape(len(votes), len(first_steps), -1).swapaxes(0, 1)) >= 0
        bases = [np.ones((len(places), 1))] if points is None else smooth_bases(places)
        return cls(cells, between, starts / starts.sum(), legal, bases, first_steps, partition)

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
            if len(period.outcomes.after) > 1.5 * most_moves and self.partition:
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


def _followed(moves: Moves) -> list[Floats]:
    """What a move shows at once. Risk comes from the spread of the costs as much as from their mean."""
    return [
        moves.cost,
        moves.constraint,
        np.abs(moves.constraint - np.median(moves.constraint)),
        1.0 * (moves.after == END),
    ]


def _to_come(moves: Moves, points: int) -> Floats:
    """For each point, and last for the end, what the moves from there on showed, over a near and a far future."""
    followed, columns = np.column_stack(_followed(moves)), []
    share = moves.seen / np.bincount(moves.point, moves.seen)[moves.point]
    leaving = csr_array((share, (moves.point, np.arange(len(share)))), (points + 1, len(share)))
    onward = csr_array((share, (moves.point, moves.after % (points + 1))), (points + 1, points + 1))
    at_once = leaving @ (followed - np.median(followed[:_PARTITION_POINTS], axis=0))
    for steps in _FUTURES:
        total = at_once
        for _ in range(2 * steps):
            total = at_once + (1 - 1 / steps) * (onward @ total)
        columns.append(total)
    return np.hstack(columns)


def _metric(experience: Experience, points: np.ndarray, timed: bool, rng: np.random.Generator) -> Floats:
    """The map of the points. An input that only tells the step is left out, since the periods stand for it."""
    moves, most = experience.moves, _METRIC_NUMBERS // points.shape[1]
    to_come = _to_come(moves, len(points))
    if (moves.seen == 1).all():
        moves = moves.take(rng.permutation(len(moves.seen))[:most])
    else:
        moves = moves.take(rng.choice(len(moves.seen), min(most, _COUNTED_SAMPLES), p=moves.seen / moves.seen.sum()))
    inputs = points[moves.point].astype(float)
    _, one, group = np.unique(moves.step, return_index=True, return_inverse=True)
    is_clock = (inputs == inputs[one[group]]).all(axis=0) & (np.ptp(inputs, axis=0) > 0)
    inputs = np.column_stack([inputs, moves.step])
    spread = inputs.std(axis=0)
    is_used = np.append(~is_clock, timed or is_clock.any()) & (np.ptp(inputs, axis=0) > 0)
    scale = np.divide(1, spread, out=np.zeros(len(spread)), where=is_used)
    inputs = (inputs - inputs.mean(axis=0)) * scale
    targets = np.column_stack([*_followed(moves), experience.legal[moves.point], to_come[moves.after]])
    metric = learned_metric(inputs, moves.action, targets, rng)[:, :-1]
    return normalised(metric, inputs[:, :-1]) * scale[:-1]


def _period_starts(moves: Moves, masks: Bools, places: Floats, rng: np.random.Generator) -> Ints:
    if len(moves.seen) > _PERIOD_SAMPLES:
        some = rng.choice(len(moves.seen), _PERIOD_SAMPLES, replace=False)
        moves, masks = moves.take(some), masks[some]
    directions = places[:, :_DIRECTIONS] - places[moves.point, :_DIRECTIONS].mean(axis=0)
    directions /= directions[moves.point].std(axis=0) + 1e-300
    arrivals = directions if places.any() else rng.normal(size=(len(places), _DIRECTIONS))
    targets = np.column_stack(
        [
            *_followed(moves),
            masks[:, ~masks.all(axis=0)],
            arrivals[np.where(moves.after == END, moves.point, moves.after)],
        ]
    )
    row = np.unique(moves.action * len(places) + moves.point, return_inverse=True)[1]
    expected = np.column_stack([np.bincount(row, one) / np.bincount(row) for one in targets.T])
    spread = targets.std(axis=0)
    surprises = (targets - expected[row]) / np.where(spread > 1e-9 * np.abs(targets).max(axis=0), spread, np.inf)
    return period_starts(moves.step, moves.action, surprises, directions[moves.point])
