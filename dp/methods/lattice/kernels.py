"""Sweeps over a lattice. A transition is a shifted multiply-add over a window of budgets."""

from typing import Any, NamedTuple

import numpy as np

from dp.law import FAINT
from dp.methods.lattice.layout import Rows
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, kernel, lean_kernel
from dp.numerics.lanes import LANES, load, multiply_add, spread, store, where_negative

_u = np.uint64
COST, EXCESS, FIRST_MEAN = range(3)
_COUNTDOWN = np.arange(LANES, 0.0, -1)


class Layers(NamedTuple):
    """Step `k` has its costs to go in `values[k % 2, COST]`, and its excesses, in units, in `values[k % 2, EXCESS]`.

    Where the cost is a weighted sum of means, each of those follows from `FIRST_MEAN` on.
    `window[k % 2, state]` is the (low, width, place) of a state's row. Each row is extended by `LANES` cells on both
    sides, so that a block can be read across its edge. `slope` is the excess of one missing unit of budget.
    """

    values: Floats
    window: Ints
    steps: int
    slope: float


class Scratch(NamedTuple):
    """One thread's room: the (offset, width, place) that each outcome of a state reads, and a block's choices."""

    reads: Ints
    slots: Floats


@lean_kernel
def backward(
    t: Transitions, spending: Ints, rows: Rows, layers: Layers, on_mean: float, on_excess: float,
    step_costs: Floats | None, choice: np.ndarray, first_step: int, last_step: int, part: int, parts: int,
    scratch: Scratch,
) -> None:  # fmt: skip
    """The optimal Bellman operator, from `last_step` down to `first_step`, on one of `parts` shares of the cells.

    Unless `choice` is empty, it gets each cell's best action, counted from its state's first. Means with these
    `step_costs` are taken along the best actions.
    """
    for step in range(last_step, first_step - 1, -1):
        side, first_row, end_row = step % 2, rows.first[step], rows.first[step + 1]
        base, cells = rows.cell[first_row], rows.cell[end_row] - rows.cell[first_row]
        begin, end = base + cells * part // parts, base + cells * (part + 1) // parts
        means, excesses = layers.values[side, COST], layers.values[side, EXCESS]
        for row in range(first_row, end_row):
            state, start, stop = rows.state[row], rows.cell[row], rows.cell[row + 1]
            if stop <= begin or start >= end:
                continue
            place, width = start - base + LANES * (2 * (row - first_row) + 1), stop - start
            # A block belongs to the share that its first cell is in.
            blocks = range(max(begin - start + LANES - 1, 0) // LANES * LANES, min(width, end - start), LANES)
            if step == layers.steps or t.first_pair[state] == t.first_pair[state + 1]:
                for cell in blocks:
                    for index in range(cell, min(cell + LANES, width)):
                        means[place + index] = 0.0
                        excesses[place + index] = layers.slope == 0 and rows.low[row] + index <= 0
                    if step_costs is not None:
                        for term in range(len(step_costs)):
                            store(layers.values[side, FIRST_MEAN + term], place + cell, spread(0.0))
            else:
                _find_reads(t, spending, layers.window[1 - side], state, rows.low[row], scratch.reads)
                for cell in blocks:
                    mean, excess, slots = _best_block(t, layers, scratch.reads, step, state, cell, on_mean, on_excess)
                    store(means, place + cell, mean)
                    store(excesses, place + cell, excess)
                    if step_costs is not None:
                        store(scratch.slots, 0, slots)
                        _follow_block(
                            t, layers, step_costs, scratch, step, state, cell, min(LANES, width - cell), place
                        )
                    if len(choice):
                        store(scratch.slots, 0, slots)
                        for lane in range(min(LANES, width - cell)):
                            choice[_u(start + cell + lane)] = scratch.slots[lane]
            if start >= begin:
                window = layers.window[side, state]
                window[0], window[1], window[2] = rows.low[row], width, place
                store(means, place - LANES, spread(means[place]))
                store(
                    excesses,
                    place - LANES,
                    multiply_add(spread(layers.slope), load(_COUNTDOWN, 0), spread(excesses[place])),
                )
                if step_costs is not None:
                    for term in range(len(step_costs)):
                        own = layers.values[side, FIRST_MEAN + term]
                        store(own, place - LANES, spread(own[place]))
            if begin <= start + (width - 1) // LANES * LANES < end:
                if step_costs is not None:
                    for term in range(len(step_costs)):
                        own = layers.values[side, FIRST_MEAN + term]
                        store(own, place + width, spread(own[place + width - 1]))
                store(means, place + width, spread(means[place + width - 1]))
                store(excesses, place + width, spread(excesses[place + width - 1]))


@inlined
def _find_reads(t: Transitions, spending: Ints, window: Ints, state: int, low: int, reads: Ints) -> None:
    first = _u(t.first_outcome[t.first_pair[state]])
    for outcome in range(first, _u(t.first_outcome[t.first_pair[state + 1]])):
        after, read = _u(t.next_state[outcome]), outcome - first
        reads[read, 0] = low - spending[outcome] - window[after, 0]
        reads[read, 1], reads[read, 2] = window[after, 1], window[after, 2]


@inlined
def _best_block(
    t: Transitions, layers: Layers, reads: Ints, step: int, state: int, cell: int, on_mean: float, on_excess: float
) -> tuple[Any, Any, Any]:
    """The mean, excess and number of the best action, at `LANES` budgets."""
    means, excesses = layers.values[1 - step % 2, COST], layers.values[1 - step % 2, EXCESS]
    first_pair, zero, minus_one = _u(t.first_pair[state]), spread(0.0), spread(-1.0)
    sloped = layers.slope != 0
    first, best_mean, best_excess, slots = _u(t.first_outcome[first_pair]), zero, zero, zero
    for pair in range(first_pair, _u(t.first_pair[state + 1])):
        mean, excess, missing = spread(t.mean_cost[pair]), zero, 0.0
        for outcome in range(_u(t.first_outcome[pair]), _u(t.first_outcome[pair + _u(1)])):
            read, p = outcome - first, t.probability[outcome]
            offset = reads[read, 0] + cell
            source = reads[read, 2] + min(max(offset, -LANES), reads[read, 1])
            mean = multiply_add(spread(p), load(means, source), mean)
            excess = multiply_add(spread(p), load(excesses, source), excess)
            if sloped and offset < -LANES:
                missing -= p * (LANES + offset)
        excess = multiply_add(spread(layers.slope), spread(missing), excess)
        # Comparing differences lets the mean decide between equal excesses, however large their price.
        loss = multiply_add(spread(on_excess), multiply_add(minus_one, best_excess, excess), zero)
        loss = multiply_add(spread(on_mean), multiply_add(minus_one, best_mean, mean), loss)
        loss = minus_one if pair == first_pair else loss
        best_mean, best_excess = where_negative(loss, mean, best_mean), where_negative(loss, excess, best_excess)
        slots = where_negative(loss, spread(float(pair - first_pair)), slots)
    faint = where_negative(multiply_add(minus_one, best_excess, zero), spread(FAINT), zero)
    return best_mean, where_negative(multiply_add(minus_one, faint, best_excess), faint, best_excess), slots


@inlined
def _follow_block(
    t: Transitions, layers: Layers, step_costs: Floats, scratch: Scratch,
    step: int, state: int, cell: int, lanes: int, place: int,
) -> None:  # fmt: skip
    """Each mean under the actions in `scratch.slots`. Neighbouring budgets mostly share one, so few are summed."""
    used = 0  # A bit for each action, where those 64 apart share one.
    for lane in range(lanes):
        used |= 1 << (int(scratch.slots[_u(lane)]) & 63)
    first_pair, slots, reads = _u(t.first_pair[state]), load(scratch.slots, 0), scratch.reads
    first, later, now = _u(t.first_outcome[first_pair]), layers.values[1 - step % 2], layers.values[step % 2]
    for slot in range(t.first_pair[state + 1] - t.first_pair[state]):
        if not used >> (slot & 63) & 1:
            continue
        pair, earlier = first_pair + _u(slot), multiply_add(spread(-1.0), spread(float(slot)), slots)
        for term in range(_u(len(step_costs))):
            mean, own = spread(step_costs[term, pair]), _u(FIRST_MEAN) + term
            for outcome in range(_u(t.first_outcome[pair]), _u(t.first_outcome[pair + _u(1)])):
                read = outcome - first
                source = reads[read, 2] + min(max(reads[read, 0] + cell, -LANES), reads[read, 1])
                mean = multiply_add(spread(t.probability[outcome]), load(later[own], source), mean)
            store(now[own], place + cell, where_negative(earlier, load(now[own], place + cell), mean))


@kernel
def start_values(layers: Layers, states: Ints, probabilities: Floats, lowest: int, count: int) -> Floats:
    """Each of the values, at the first budgets from `lowest` on."""
    values = np.zeros((layers.values.shape[1], count))
    for index, state in enumerate(states):
        low, width, place = layers.window[0, state]
        for row in range(len(values)):
            slope, own, found = layers.slope * (row == EXCESS), layers.values[0, row], values[row]
            for candidate in range(count):
                offset = lowest + candidate - low
                value = own[place + min(max(offset, 0), width - 1)] + slope * max(-offset, 0)
                found[candidate] += probabilities[index] * value
    return values


@lean_kernel
def forward(
    t: Transitions, spending: Ints, rows: Rows, choices: np.ndarray, mass: Floats,
    row_of: Ints, first_step: int, last_step: int, cells: Ints, slots: np.ndarray, shares: Floats,
) -> int:  # fmt: skip
    """Push the masses of deterministic policies, `mass[step % 2, policy]`, through these steps.

    At the `cells` where one arrives and differs from the first, lists the `slots` played and their `shares`.
    """
    found, policies = 0, len(choices)
    for step in range(first_step, last_step + 1):
        now, later = mass[step % 2], mass[1 - step % 2]
        base, next_base = rows.cell[rows.first[step]], rows.cell[rows.first[step + 1]]
        for cell in range(_u(next_base - base)):
            differs, total = False, now[0, cell]
            for policy in range(1, policies):
                differs |= (choices[policy, _u(base) + cell] != choices[0, _u(base) + cell]) & (now[policy, cell] > 0)
                total += now[policy, cell]
            for policy in range(policies if differs else 0):
                cells[found], slots[found] = _u(base) + cell, choices[policy, _u(base) + cell]
                shares[found] = now[policy, cell] / total
                found += 1
        for row in range(rows.first[step + 1], rows.first[step + 2]):
            row_of[rows.state[row]] = row
        for policy in range(policies):
            for cell in range(_u(rows.cell[rows.first[step + 2]] - next_base)):
                later[policy, cell] = 0
            for row in range(rows.first[step], rows.first[step + 1]):
                if t.first_pair[rows.state[row]] < t.first_pair[rows.state[row] + 1]:
                    _push_row(t, spending, rows, choices[policy], now[policy], later[policy], row_of, step, row)
    return found


@inlined
def _push_row(
    t: Transitions, spending: Ints, rows: Rows, choice: np.ndarray,
    now: Floats, later: Floats, row_of: Ints, step: int, row: int,
) -> None:  # fmt: skip
    """Neighbouring budgets mostly share their action, so mass moves a run at a time."""
    base, next_base = rows.cell[rows.first[step]], rows.cell[rows.first[step + 1]]
    cell, stop = rows.cell[row], rows.cell[row + 1]
    while cell < stop:
        begin, cell = cell, cell + 1
        if now[_u(begin - base)] == 0:
            continue
        while cell < stop and choice[_u(cell)] == choice[_u(begin)]:
            cell += 1
        pair = t.first_pair[rows.state[row]] + choice[begin]
        for outcome in range(_u(t.first_outcome[pair]), _u(t.first_outcome[pair + 1])):
            p, target = t.probability[outcome], row_of[_u(t.next_state[outcome])]
            low, high = rows.cell[target] - next_base, rows.cell[target + 1] - next_base - 1
            moved = rows.low[row] - rows.cell[row] - spending[outcome] - rows.low[target] + low
            for source in range(begin, cell):
                later[_u(min(max(source + moved, low), high))] += p * now[_u(source - base)]
