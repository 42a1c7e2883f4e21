"""The ensemble's backward sweep over a batch of transitions, and the forward pass that mixes two of its heads.

Values are `[2, bins * heads]`: the mean cost to go and the excess, for every budget and every head. So one transition
updates them all, as a shifted multiply-add. They are single precision for speed, so the mean is kept as what it adds to
the risk-neutral value, which is double precision and takes any offset.
"""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, kernel, lean_kernel
from refcvar.learners.risk import RiskBound, penalty
from refcvar.learners.tabular.grid import Grid, bin_of
from refcvar.learners.tabular.samples import END, Samples

_u, _f = np.uint64, np.float32
_TIE, _EXACT_TIE = 1e-9, 1e-4


class QTables(NamedTuple):
    """Row `row_of[step, state]` has `q[row, action]` from a `weight` of samples, and its best `choice` and `values`.

    `before` holds the values of the last sweep. The three `neutral` tables are the risk-neutral counterparts.
    """

    row_of: np.ndarray
    q: np.ndarray
    weight: Floats
    values: np.ndarray
    before: np.ndarray
    choice: np.ndarray
    neutral_q: Floats
    neutral_values: Floats
    neutral_before: Floats


class Heads(NamedTuple):
    """For each budget and head: the price of excess, what an action's uncertainty adds to it when it is chosen, and
    what it adds to the value. An explorer has both below 0.
    """

    lam: np.ndarray
    caution: np.ndarray
    hope: np.ndarray


class SweepStage(NamedTuple):
    """The `step` that is swept, and its discount `weight`. An episode that outlasts the last step pays `rest`
    in its constraint cost, and `forfeit` in its cost.
    """

    step: int
    weight: float
    rest: float
    retain: float
    forfeit: float


class ThreadShare(NamedTuple):
    """A thread takes the states `part`, `part + parts` and so on. `score` is its working space."""

    part: int
    parts: int
    score: np.ndarray


@inlined
def _split(grid: Grid, weight: float, cost: float) -> tuple[int, float]:
    """A cost in whole points of the lattice, and the share that goes one further."""
    points = min(max(weight * (cost - grid.centre) / grid.unit, -1e17), 1e17)
    tie = _EXACT_TIE if grid.exact else _TIE
    whole = math.floor(points + tie)
    return whole, points - whole if points - whole > tie else 0.0


@inlined
def _add_shifted(
    target: np.ndarray, source: np.ndarray, p: float, shift: int, grid: Grid, step: int, slope: float
) -> None:
    """Add `p` times the next step's values at `shift` points less. Below a bin the excess grows by `slope` a point."""
    heads, cell, passed = target.shape[1] // grid.points.shape[1], 0, 0
    while cell < grid.used[step]:
        wanted = grid.points[step, cell] - shift
        found = bin_of(grid, step + 1, wanted, passed)
        short = grid.points[step + 1, found] - wanted
        passed = passed if short > 0 else found
        count = min(grid.run[step, cell], grid.run[step + 1, found]) if short == 0 else 1
        into, out_of = _u(cell * heads), _u(found * heads)
        for part in range(2):
            missing = _f(part * slope * max(short, 0))
            for index in range(_u(count * heads)):
                target[part, into + index] += _f(p) * (source[part, out_of + index] + missing)
        cell += count


@inlined
def _add_ending(target: np.ndarray, p: float, amount: float, grid: Grid, step: int, risk: RiskBound) -> None:
    heads = target.shape[1] // grid.points.shape[1]
    # Each step that shares a cost between bins blurs the total, and one on a chance threshold must count as bad.
    margin = math.sqrt(step) * grid.unit if risk.slope == 0 and not grid.exact else 0.0
    for cell in range(grid.used[step]):
        overrun = amount - grid.origin[step] - grid.points[step, cell] * grid.unit + margin
        if overrun < 0 and not risk.is_mean:
            break
        for head in range(heads):
            target[1, _u(cell * heads + head)] += _f(p * penalty(risk, overrun, 0.0))


@lean_kernel
def sweep(
    tables: QTables, heads: Heads, grid: Grid, samples: Samples, first: Ints, risk: RiskBound,
    stage: SweepStage, thread: ThreadShare,
) -> None:  # fmt: skip
    """Update one step's rows from the samples `first[pair]:first[pair + 1]` of each pair.

    With `n` new samples a pair's weight becomes `W = retain * W + n`, and with `rate = n / W` its values become

        Q = mean target(new values) + (1 - rate) * (Q - mean target(values before))

    which adds the change that this sweep made to the next values, and then moves by `rate` towards the target.
    """
    (step, weight, rest, retain, forfeit), (part, parts, score) = stage, thread
    actions, slope = tables.q.shape[1], risk.slope * grid.unit
    least_excess = _f(-math.inf if risk.is_mean else 0)
    for state in range(part, tables.row_of.shape[1], parts):
        row = tables.row_of[step, state]
        if row < 0:
            continue
        for action in range(actions):
            q, pair, count = tables.q[row, action], state * actions + action, 0.0
            for sample in range(first[pair], first[pair + 1]):
                count += samples.seen[sample]
            if count == 0:
                tables.weight[row, action] *= 0.5  # It has missed a change, so new samples should soon replace it.
                continue
            tables.weight[row, action] = retain * tables.weight[row, action] + count
            keep = 1 - count / tables.weight[row, action]
            neutral = keep * tables.neutral_q[row, action]
            for index in range(q.shape[1]):
                q[0, index], q[1, index] = _f(keep) * q[0, index], _f(keep) * q[1, index]
            for sample in range(first[pair], first[pair + 1]):
                p, paid, after = samples.seen[sample] / count, samples.constraint[sample], samples.next_state[sample]
                neutral += (1 - keep) * p * weight * samples.cost[sample]
                if after == END or step + 1 == len(tables.row_of):
                    _add_ending(q, (1 - keep) * p, weight * paid + (0 if after == END else rest), grid, step, risk)
                    if after != END and forfeit:
                        neutral += (1 - keep) * p * forfeit
                    continue
                if risk.is_mean:  # It has no budget, so each step pays its own part.
                    _add_ending(q, (1 - keep) * p, weight * paid, grid, step, risk)
                    paid = 0.0
                later, (shift, further) = tables.row_of[step + 1, after], _split(grid, weight, paid)
                neutral += p * (tables.neutral_values[later] - keep * tables.neutral_before[later])
                for extra in range(2 if further > 0 else 1):
                    share = p * (further if extra else 1 - further)
                    _add_shifted(q, tables.values[later], share, shift + extra, grid, step, slope)
                    if keep > 0:
                        _add_shifted(q, tables.before[later], -keep * share, shift + extra, grid, step, slope)
            tables.neutral_q[row, action] = neutral
        if not _choose(tables, heads, row, weight, least_excess, score):  # Nothing is known, so it counts as an end.
            for index in range(len(score)):
                tables.values[row, 0, index] = tables.values[row, 1, index] = 0
            _add_ending(tables.values[row], 1.0, 0.0, grid, step, risk)


@inlined
def _choose(
    tables: QTables, heads: Heads, row: int, weight: float, least_excess: np.float32, score: np.ndarray
) -> bool:
    """Set a row's choices and values, and return whether any of its actions has been tried."""
    least = math.inf
    for action in range(tables.q.shape[1]):
        if tables.weight[row, action] > 0:
            least = min(least, tables.neutral_q[row, action])
    values, choice, tried = tables.values[row], tables.choice[row], False
    for action in range(tables.q.shape[1]):
        if tables.weight[row, action] > 0:
            q, doubt = tables.q[row, action], _f(weight / math.sqrt(max(tables.weight[row, action], 0.25)))
            extra = _f(tables.neutral_q[row, action] - least)
            for index in range(len(score)):
                mean, excess = q[0, index] + extra, max(q[1, index], least_excess)
                own = mean + heads.lam[index] * excess + heads.caution[index] * doubt
                better = (own < score[index]) | (not tried)
                score[index], choice[index] = own if better else score[index], action if better else choice[index]
                values[0, index] = mean + heads.hope[index] * doubt if better else values[0, index]
                values[1, index] = excess if better else values[1, index]
            tried = True
    tables.neutral_values[row] = least if tried else 0.0
    return tried


@kernel
def occupation(
    row_of: np.ndarray, choice: np.ndarray, grid: Grid, samples: Samples, first: Ints, discount: float, mass: Floats
) -> None:
    """Push the starting `mass[row, bin]` through the actions `choice[row, bin]`, along the sampled transitions."""
    actions = (len(first) - 1) // row_of.shape[1]
    for step in range(len(row_of) - 1):
        for state, row in enumerate(row_of[step]):
            for cell in range(mass.shape[1] if row >= 0 else 0):
                if mass[row, cell] == 0:
                    continue
                pair = state * actions + choice[row, cell]
                count = samples.seen[first[pair] : first[pair + 1]].sum()
                for sample in range(first[pair], first[pair + 1]):
                    if samples.next_state[sample] != END:
                        later, flow = (
                            row_of[step + 1, samples.next_state[sample]],
                            mass[row, cell] * samples.seen[sample] / count,
                        )
                        shift, further = _split(grid, discount**step, samples.constraint[sample])
                        point = grid.points[step, cell] - shift
                        mass[later, bin_of(grid, step + 1, point, 0)] += flow * (1 - further)
                        mass[later, bin_of(grid, step + 1, point - 1, 0)] += flow * further


@kernel
def add_rows(row_of: np.ndarray, rows: int, started: Ints, samples: Samples, first: Ints) -> int:
    """Number each new `(step, state)` that the samples lead to, and return how many rows there are."""
    actions = (len(first) - 1) // row_of.shape[1]
    for state in started:
        if row_of[0, state] < 0:
            row_of[0, state], rows = rows, rows + 1
    for step in range(len(row_of) - 1):
        for state in range(row_of.shape[1]):
            for sample in range(first[state * actions], first[(state + (row_of[step, state] >= 0)) * actions]):
                after = samples.next_state[sample]
                if after != END and row_of[step + 1, after] < 0:
                    row_of[step + 1, after], rows = rows, rows + 1
    return rows
