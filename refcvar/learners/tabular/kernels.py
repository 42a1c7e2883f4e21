"""The bank's backward sweep over a batch of transitions, and the forward pass that mixes two of its heads.

Values are `[2, bins * heads]`: the mean cost to go and the excess, for every budget and every head. So one transition
updates them all, as a shifted multiply-add.
"""

import math
from typing import NamedTuple

import numpy as np

from dp.arrays import Floats, Ints
from dp.jit import inlined, kernel, lean_kernel
from refcvar.learners.tabular.grid import Grid
from refcvar.learners.tabular.samples import END, Samples

_u, _f = np.uint64, np.float32
_TIE = 1e-9


class Tables(NamedTuple):
    """Row `row_of[step, state]` has `q[row, action]` from a `weight` of samples, and its best `choice` and `values`.

    `before` holds the values of the last sweep.
    """

    row_of: np.ndarray
    q: np.ndarray
    weight: Floats
    values: np.ndarray
    before: np.ndarray
    choice: np.ndarray


class Heads(NamedTuple):
    """For each budget and head: the price of excess, what an action's uncertainty adds to it when it is chosen, and
    what it adds to the value. An explorer has both below 0.
    """

    lam: np.ndarray
    caution: np.ndarray
    hope: np.ndarray


@inlined
def _split(grid: Grid, amount: float) -> tuple[int, float]:
    """A cost in whole bins, and the share that goes one bin further."""
    bins = min(max(amount / grid.unit, -1e15), 1e15)
    whole = math.floor(bins + _TIE)
    return whole, bins - whole if bins - whole > _TIE else 0.0


@inlined
def _add_shifted(target: np.ndarray, source: np.ndarray, p: float, shift: int, bins: int, slope: float) -> None:
    """Add `p` times the values at `shift` bins less budget. Below the grid the excess grows by `slope` a bin."""
    heads = target.shape[1] // bins
    left, right = min(max(shift, 0), bins), min(max(bins + shift, 0), bins)
    for part in range(2):
        for cell in range(left):
            missing = _f(part * slope * (shift - cell))
            for head in range(heads):
                target[part, _u(cell * heads + head)] += _f(p) * (source[part, _u(head)] + missing)
        into, out_of = _u(left * heads), _u((left - shift) * heads)
        for index in range(_u((right - left) * heads)):
            target[part, into + index] += _f(p) * source[part, out_of + index]
        for cell in range(right, bins):
            for head in range(heads):
                target[part, _u(cell * heads + head)] += _f(p) * source[part, _u((bins - 1) * heads + head)]


@inlined
def _add_ending(target: np.ndarray, p: float, amount: float, grid: Grid, chance: bool) -> None:
    heads = target.shape[1] // grid.bins
    for cell in range(grid.bins):
        overrun = amount - (grid.first + cell) * grid.unit
        if overrun < -_TIE * grid.unit:
            break
        for head in range(heads):
            target[1, _u(cell * heads + head)] += _f(p if chance else p * max(overrun, 0))


@lean_kernel
def sweep(
    tables: Tables, heads: Heads, grid: Grid, samples: Samples, first: Ints, chance: bool,
    step: int, weight: float, retain: float, part: int, parts: int, score: np.ndarray,
) -> None:  # fmt: skip
    """Update one step's rows from the samples `first[pair]:first[pair + 1]` of each pair.

    With `n` new samples a pair's weight becomes `W = retain * W + n`, and with `rate = n / W` its values become

        Q = mean target(new values) + (1 - rate) * (Q - mean target(values before))

    which adds the change that this sweep made to the next values, and then moves by `rate` towards the target.
    """
    actions, slope = tables.q.shape[1], 0.0 if chance else grid.unit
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
            keep, cost = 1 - count / tables.weight[row, action], 0.0
            for sample in range(first[pair], first[pair + 1]):
                cost += (1 - keep) * weight * samples.cost[sample] * samples.seen[sample] / count
            for index in range(q.shape[1]):
                q[0, index], q[1, index] = _f(keep) * q[0, index] + _f(cost), _f(keep) * q[1, index]
            for sample in range(first[pair], first[pair + 1]):
                p, amount, after = (
                    samples.seen[sample] / count,
                    weight * samples.constraint[sample],
                    samples.next_state[sample],
                )
                if after == END or step + 1 == len(tables.row_of):
                    _add_ending(q, (1 - keep) * p, amount, grid, chance)
                    continue
                later, (shift, further) = tables.row_of[step + 1, after], _split(grid, amount)
                for extra in range(2 if further > 0 else 1):
                    share = p * (further if extra else 1 - further)
                    _add_shifted(q, tables.values[later], share, shift + extra, grid.bins, slope)
                    if keep > 0:
                        _add_shifted(q, tables.before[later], -keep * share, shift + extra, grid.bins, slope)
        _choose(tables, heads, grid, row, weight, chance, score)


@inlined
def _choose(tables: Tables, heads: Heads, grid: Grid, row: int, weight: float, chance: bool, score: np.ndarray) -> None:
    values, choice, tried = tables.values[row], tables.choice[row], False
    for action in range(tables.q.shape[1]):
        if tables.weight[row, action] > 0:
            q, doubt = tables.q[row, action], _f(weight / math.sqrt(max(tables.weight[row, action], 0.25)))
            for index in range(len(score)):
                excess = max(q[1, index], _f(0))
                own = q[0, index] + heads.lam[index] * excess + heads.caution[index] * doubt
                better = (own < score[index]) | (not tried)
                score[index], choice[index] = own if better else score[index], action if better else choice[index]
                values[0, index] = q[0, index] + heads.hope[index] * doubt if better else values[0, index]
                values[1, index] = excess if better else values[1, index]
            tried = True
    if not tried:  # Nothing is known of this state yet, so it counts as an end.
        for index in range(len(score)):
            values[0, index] = values[1, index] = 0
        _add_ending(values, 1.0, 0.0, grid, chance)


@kernel
def occupation(
    row_of: np.ndarray, choice: np.ndarray, grid: Grid, samples: Samples, first: Ints, discount: float, mass: Floats
) -> None:
    """Push the starting `mass[row, bin]` through the actions `choice[row, bin]`, along the sampled transitions."""
    actions = (len(first) - 1) // row_of.shape[1]
    for step in range(len(row_of) - 1):
        for state, row in enumerate(row_of[step]):
            for cell in range(grid.bins if row >= 0 else 0):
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
                        shift, further = _split(grid, discount**step * samples.constraint[sample])
                        mass[later, min(max(cell - shift, 0), grid.bins - 1)] += flow * (1 - further)
                        mass[later, min(max(cell - shift - 1, 0), grid.bins - 1)] += flow * further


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
