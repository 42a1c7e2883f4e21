"""Sweeps over a lattice. A transition is a shifted multiply-add over a window of budgets.

Values are stored as (mean, excess) pairs, side by side, for two layers at a time. The excess is in units.
"""

from typing import NamedTuple

import numpy as np

from dp.arrays import Floats, Ints
from dp.jit import inlined, kernel, lean_kernel
from dp.lattice import Rows, Spending, shift
from dp.model import Transitions

CHUNK = 512  # Cells that are worked on at once, so that their sums stay in the fastest cache.
_u = np.uint64


class Layers(NamedTuple):
    """Step `k` is in `values[k % 2]`, and `window[k % 2, state]` is the (low, width, first cell) of a state's row.

    `last_mean[state]` is the cost to go after the last step, and `slope` the excess of one missing unit of budget.
    """

    values: Floats
    window: Ints
    weight: Floats
    last_mean: Floats
    slope: float


@inlined
def add_window(total: Floats, count: int, budget: int, p: float, layers: Layers, side: int, state: int) -> None:
    """Add `p` times a state's values at the `count` budgets from `budget` on, extending its window on both sides."""
    values, window = layers.values[side], layers.window[side, _u(state)]
    width, source = window[1], 2 * window[2]
    before = window[0] - budget
    left, right = min(max(before, 0), count), min(max(before + width, 0), count)
    if left > 0:
        mean, excess, slope = p * values[_u(source)], values[_u(source + 1)], layers.slope
        for cell in range(left):
            total[_u(2 * cell)] += mean
            total[_u(2 * cell + 1)] += p * (excess + slope * (before - cell))
    target, origin = _u(2 * left), _u(source + 2 * (left - before))
    for index in range(_u(2 * (right - left))):
        total[target + index] += p * values[origin + index]
    if right < count:
        mean, excess = p * values[_u(source + 2 * width - 2)], p * values[_u(source + 2 * width - 1)]
        for cell in range(right, count):
            total[_u(2 * cell)] += mean
            total[_u(2 * cell + 1)] += excess


@lean_kernel
def backward(
    t: Transitions, spending: Spending, rows: Rows, layers: Layers, on_mean: float, on_excess: float,
    choice: np.ndarray, first_step: int, last_step: int, part: int, parts: int, scratch: Floats,
) -> None:  # fmt: skip
    """The optimal Bellman operator, from `last_step` down to `first_step`, on every `parts`-th share of the cells.

    Unless `choice` is empty, it gets each cell's best action, counted from its state's first.
    """
    for step in range(last_step, first_step - 1, -1):
        side, base = step % 2, rows.cell[rows.first[step]]
        cells = rows.cell[rows.first[step + 1]] - base
        begin, end = base + cells * part // parts, base + cells * (part + 1) // parts
        for row in range(rows.first[step], rows.first[step + 1]):
            state, start, stop = rows.state[row], rows.cell[row], rows.cell[row + 1]
            if begin <= start < end:
                window = layers.window[side, state]
                window[0], window[1], window[2] = rows.low[row], stop - start, start - base
            for cell in range(max(start, begin), min(stop, end), CHUNK):
                count, budget = min(CHUNK, stop - cell, end - cell), rows.low[row] + cell - start
                best = layers.values[side, 2 * (cell - base) :]
                if step == len(spending.scale) or t.first_pair[state] == t.first_pair[state + 1]:
                    going = t.first_pair[state] < t.first_pair[state + 1]
                    for index in range(count):
                        best[2 * index] = layers.last_mean[state]
                        best[2 * index + 1] = layers.slope == 0 and budget + index <= spending.rest * going
                    continue
                for pair in range(t.first_pair[state], t.first_pair[state + 1]):
                    slot = pair - t.first_pair[state]
                    total, now = scratch if slot else best, layers.weight[step] * t.mean_cost[pair]
                    for index in range(count):
                        total[_u(2 * index)], total[_u(2 * index + 1)] = now, 0.0
                    for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                        left = budget - shift(spending, step, outcome)
                        add_window(
                            total, count, left, t.probability[_u(outcome)], layers, 1 - side, t.next_state[_u(outcome)]
                        )
                    if slot:
                        _keep_better(best, scratch, count, on_mean, on_excess, choice[min(cell, len(choice)) :], slot)


@inlined
def _keep_better(
    best: Floats, other: Floats, count: int, on_mean: float, on_excess: float, choice: np.ndarray, slot: int
) -> None:
    recording = len(choice) > 0
    for cell in range(count):
        at_mean, at_excess = _u(2 * cell), _u(2 * cell + 1)
        mean, excess, best_mean, best_excess = other[at_mean], other[at_excess], best[at_mean], best[at_excess]
        better = on_mean * (mean - best_mean) < on_excess * (best_excess - excess)
        best[at_mean], best[at_excess] = mean if better else best_mean, excess if better else best_excess
        if recording:
            choice[_u(cell)] = slot if better else choice[_u(cell)]


@kernel
def start_values(layers: Layers, states: Ints, probabilities: Floats, lowest: int, count: int) -> Floats:
    """The (mean, excess) pairs of the first budgets from `lowest` on."""
    total = np.zeros(2 * count)
    for index in range(len(states)):
        add_window(total, count, lowest, probabilities[index], layers, 0, states[index])
    return total


@kernel
def forward(
    t: Transitions, spending: Spending, rows: Rows, safe: np.ndarray, risky: np.ndarray,
    mass: Floats, row_of: Ints, first_step: int, last_step: int,
) -> tuple[Ints, Floats]:  # fmt: skip
    """Push the masses of two deterministic policies, paired in `mass[step % 2]`, through these steps.

    Returns the cells where the risky one arrives and differs, with its share of their mass.
    """
    cells, shares = [0][:0], [0.0][:0]
    for step in range(first_step, last_step + 1):
        now, later = mass[step % 2], mass[1 - step % 2]
        base, next_base = rows.cell[rows.first[step]], rows.cell[rows.first[step + 1]]
        later[: 2 * (rows.cell[rows.first[step + 2]] - next_base)] = 0
        for row in range(rows.first[step + 1], rows.first[step + 2]):
            row_of[rows.state[row]] = row
        for row in range(rows.first[step], rows.first[step + 1]):
            first_pair, start, stop = t.first_pair[rows.state[row]], rows.cell[row], rows.cell[row + 1]
            if first_pair == t.first_pair[rows.state[row] + 1]:
                continue
            for cell in range(start, stop):
                if safe[_u(cell)] != risky[_u(cell)] and now[2 * (cell - base) + 1] > 0:
                    cells.append(cell)
                    shares.append(now[2 * (cell - base) + 1] / (now[2 * (cell - base)] + now[2 * (cell - base) + 1]))
            for which in range(2):
                _push_row(t, spending, rows, risky if which else safe, now[which:], later[which:], row_of, step, row)
    return np.array(cells), np.array(shares)


@lean_kernel
def _push_row(
    t: Transitions, spending: Spending, rows: Rows, choice: np.ndarray,
    now: Floats, later: Floats, row_of: Ints, step: int, row: int,
) -> None:  # fmt: skip
    """Neighbouring budgets mostly share their action, so mass moves a run at a time."""
    base, next_base = rows.cell[rows.first[step]], rows.cell[rows.first[step + 1]]
    cell, stop = rows.cell[row], rows.cell[row + 1]
    while cell < stop:
        begin, cell = cell, cell + 1
        if now[_u(2 * (begin - base))] == 0:
            continue
        while cell < stop and choice[_u(cell)] == choice[_u(begin)]:
            cell += 1
        pair = t.first_pair[rows.state[row]] + choice[begin]
        for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
            p, target = t.probability[outcome], row_of[t.next_state[outcome]]
            low, high = rows.cell[target] - next_base, rows.cell[target + 1] - next_base - 1
            moved = rows.low[row] - rows.cell[row] - shift(spending, step, outcome) - rows.low[target] + low
            for source in range(begin, cell):
                later[_u(2 * min(max(source + moved, low), high))] += p * now[_u(2 * (source - base))]
