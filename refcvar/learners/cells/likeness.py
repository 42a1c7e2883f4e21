"""Which points are alike, and which steps, judged by what followed the moves that were made there."""

import numpy as np
from scipy.sparse import csr_array

from dp.numerics.arrays import Floats, Ints
from refcvar.learners.cells.experience import Experience, Moves
from refcvar.learners.cells.metric import learned_metric, normalised
from refcvar.learners.cells.periods import period_starts
from refcvar.learners.tabular.samples import END

_METRIC_NUMBERS, _COUNTED_SAMPLES, _PERIOD_SAMPLES = 8_000_000, 40_000, 400_000
_FUTURES = 2, 10
_DIRECTIONS = 2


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
    at_once = leaving @ (followed - np.median(followed[:_COUNTED_SAMPLES], axis=0))
    for steps in _FUTURES:
        total = at_once
        for _ in range(2 * steps):
            total = at_once + (1 - 1 / steps) * (onward @ total)
        columns.append(total)
    return np.hstack(columns)


def metric_of(experience: Experience, points: np.ndarray, rng: np.random.Generator) -> Floats:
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
    is_used = np.append(~is_clock, is_clock.any() or not experience.task.simulator.stationary) & (
        np.ptp(inputs, axis=0) > 0
    )
    scale = np.divide(1, spread, out=np.zeros(len(spread)), where=is_used)
    inputs = (inputs - inputs.mean(axis=0)) * scale
    targets = np.column_stack([*_followed(moves), experience.legal[moves.point], to_come[moves.after]])
    metric = learned_metric(inputs, moves.action, targets, rng)[:, :-1]
    return normalised(metric, inputs[:, :-1]) * scale[:-1]


def periods_of(experience: Experience, cell: Ints, metric: Floats | None, rng: np.random.Generator) -> Ints:
    """The first step of each period. Point `i` is in `cell[i]`.

    Even on a stationary simulator, the step may tell what a noisy observation does not.
    """
    moves, points = experience.moves, experience.points
    if not moves.step.any() or (points is None and experience.task.simulator.stationary):
        return np.zeros(1, np.int64)
    moves = moves.take(rng.permutation(len(moves.seen))[:_PERIOD_SAMPLES])
    if points is None or metric is None:
        places = rng.normal(size=(len(cell), _DIRECTIONS))
    else:
        places = points @ metric[:_DIRECTIONS].T
    here = places[moves.point] - places[moves.point].mean(axis=0)
    moved = (places[moves.after] - places[moves.point]) * (moves.after != END)[:, None]
    *costs, ended = _followed(moves)
    masks = experience.legal[moves.point][:, ~experience.legal.all(axis=0)]
    sizes = [one.std() if np.ptp(one) > 1e-9 * np.abs(one).max() else np.inf for one in costs]
    # A change in a probability or in a place counts by its own size, however little they vary.
    targets = np.column_stack([np.column_stack(costs) / sizes, 2 * ended, 2 * masks, moved])
    row = np.unique(moves.action * len(cell) + cell[moves.point], return_inverse=True)[1]
    expected = np.column_stack([np.bincount(row, one) / np.bincount(row) for one in targets.T])
    return period_starts(moves.step, moves.action, targets - expected[row], here / (here.std(axis=0) + 1e-300))
