"""Sweeps over a lattice. A transition is a shifted multiply-add over a window of budgets."""

from typing import Any, NamedTuple

import numpy as np

from dp.law import FAINT
from dp.methods.lattice.layout import Rows
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, kernel, lean_kernel
from dp.numerics.lanes import (
    LANES,
    lesser_lanes,
    load,
    lowest_bit,
    maximum,
    multiply_add,
    opaque,
    spread,
    store,
    subtract,
    where_negative,
)

_u = np.uint64
COST, EXCESS, FIRST_MEAN = range(3)
_COUNTDOWN = np.arange(LANES, -LANES, -1.0)


class Layers(NamedTuple):
    """Step `k` has its costs to go in `values[k % 2, COST]`, and its excesses, in units, in `values[k % 2, EXCESS]`.

    Where the cost is a weighted sum of means, each of those follows from `FIRST_MEAN` on.
    Rows are extended on both sides by their overhang, up to `LANES` cells, so that a block can be read across an edge.
    From `3 * state` on, `window[k % 2]` has the place that a budget of 0 would have in the state's row, and the first
    and last at which a block can start. `slope` is the excess of one missing unit of budget.
    """

    values: Floats
    window: Ints
    steps: int
    slope: float


class Prices(NamedTuple):
    """An action that trails another by `lead` at these, throughout a block, is screened out there."""

    on_mean: float
    on_excess: float
    lead: float


@lean_kernel
def backward(
    t: Transitions, spending: Ints, rows: Rows, layers: Layers, prices: Prices, live: np.ndarray | None,
    step_costs: Floats | None, choice: np.ndarray, first_step: int, last_step: int, part: int, parts: int,
    scratch: Floats,
) -> None:  # fmt: skip
    """The optimal Bellman operator, from `last_step` down to `first_step`, on one of `parts` shares of the cells.

    Unless `choice` is empty, it gets each cell's best action, counted from its state's first. Means with these
    `step_costs` are taken along the best actions. With the `live` bits of a screen, there is neither, and no slope.
    """
    for step in range(last_step, first_step - 1, -1):
        _back_up(t, spending, rows, layers, prices, live, step_costs, choice, scratch, step, part, parts)


@inlined
def _back_up(
    t: Transitions, spending: Ints, rows: Rows, layers: Layers, prices: Prices, live: np.ndarray | None,
    step_costs: Floats | None, choice: np.ndarray, scratch: Floats, step: int, part: int, parts: int,
) -> None:  # fmt: skip
    """One step. A block belongs to the share that its first cell is in."""
    first_row, now, windows = rows.first[step], layers.values[step & 1], layers.window[step & 1]
    base, cells = rows.cell[first_row], rows.cell[rows.first[step + 1]] - rows.cell[first_row]
    begin, end = base + cells * part // parts, base + cells * (part + 1) // parts
    means, excesses, later, margin = now[COST], now[EXCESS], 1 - (step & 1), min(rows.overhang, LANES)
    for row in range(_row_of_cell(rows, step, begin), rows.first[step + 1]):
        state, low, start = _u(rows.state[_u(row)]), rows.low[_u(row)], rows.cell[_u(row)]
        if start >= end:
            break
        # Whole blocks are written, which may run into the next row. So a gap parts the rows that start in each share.
        gaps = part if start >= begin else ((start - base + 1) * parts - 1) // cells
        place = start - base + margin * (2 * (row - first_row) + 1) + LANES * gaps
        width = rows.cell[_u(row + 1)] - start
        going = step < layers.steps and t.first_pair[state] < t.first_pair[state + _u(1)]
        for block in range(max(begin - start + LANES - 1, 0) // LANES, (min(width, end - start) + LANES - 1) // LANES):
            cell, number = block * LANES, _u(start // LANES + row + block)  # No two blocks have one number.
            lanes = min(LANES, width - cell)
            if not going:
                for index in range(cell, cell + lanes):
                    means[_u(place + index)] = 0.0
                    excesses[_u(place + index)] = layers.slope == 0 and low + index <= 0
                if step_costs is not None:
                    for term in range(len(step_costs)):
                        store(now[FIRST_MEAN + term], place + cell, spread(0.0))
                continue
            mean, excess, slots = _best_block(
                t, spending, layers, prices, live, number, later, state, low + cell, lanes
            )
            store(means, place + cell, mean)
            store(excesses, place + cell, excess)
            if step_costs is not None:
                store(scratch, 0, slots)
                _follow_block(t, spending, layers, step_costs, scratch, later, state, low + cell, lanes, place + cell)
            if live is None and len(choice):
                store(scratch, 0, slots)
                for lane in range(lanes):
                    choice[_u(start + cell + lane)] = scratch[_u(lane)]
        if start >= begin:
            own = _u(3) * state
            windows[own], windows[own + _u(1)], windows[own + _u(2)] = place - low, place - LANES, place + width
            _extend_down(means, place, margin, 0.0)
            _extend_down(excesses, place, margin, layers.slope if live is None else 0.0)
            if step_costs is not None:
                for term in range(FIRST_MEAN, len(now)):
                    _extend_down(now[term], place, margin, 0.0)
        if begin <= start + (width - 1) // LANES * LANES < end:
            store(means, place + width, spread(means[_u(place + width - 1)]))
            store(excesses, place + width, spread(excesses[_u(place + width - 1)]))
            if step_costs is not None:
                for term in range(FIRST_MEAN, len(now)):
                    store(now[term], place + width, spread(now[term, place + width - 1]))


@inlined
def _extend_down(values: Floats, place: int, margin: int, slope: float) -> None:
    edge = spread(values[_u(place)])
    if slope:
        edge = multiply_add(spread(slope), load(_COUNTDOWN, LANES - margin), edge)
    if margin == LANES:
        store(values, place - LANES, edge)
    else:  # It runs into the row's first block, which is put back.
        first = load(values, place)
        store(values, place - margin, edge)
        store(values, place, first)


@inlined
def _row_of_cell(rows: Rows, step: int, cell: int) -> int:
    low, high = rows.first[step], rows.first[step + 1]
    while high - low > 1 and rows.cell[low] < cell:
        middle = (low + high) // 2
        low, high = (middle, high) if rows.cell[middle] <= cell else (low, middle)
    return low


@inlined
def _source(t: Transitions, spending: Ints, windows: Ints, outcome: Any, budget: int) -> tuple[int, int]:
    """Where an outcome reads the block that starts at this budget, and the units by which it falls short of there."""
    own = _u(3) * _u(t.next_state[outcome])
    place, lowest = windows[own] + budget - spending[outcome], windows[own + _u(1)]
    return min(max(place, lowest), windows[own + _u(2)]), lowest - place


@inlined
def _best_block(
    t: Transitions, spending: Ints, layers: Layers, prices: Prices, live: np.ndarray | None, block: Any,
    later: int, state: Any, budget: int, lanes: int,
) -> tuple[Any, Any, Any]:  # fmt: skip
    """The mean, excess and number of the best action, at `LANES` budgets, of which the first `lanes` matter."""
    first_pair, zero, every = t.first_pair[state], spread(0.0), (1 << lanes) - 1
    slot, left = 0, t.first_pair[state + _u(1)] - first_pair - 1  # How many actions are left, or else their bits.
    if live is not None:
        left = np.int64(live[block]) & ((2 << left) - 1)
        slot, left = lowest_bit(left), left & (left - 1)
    best_mean, best_excess = _expected(t, spending, layers, live, later, _u(first_pair + slot), budget)
    slots, kept = zero, 1 << slot
    while left:
        slot, left = (slot + 1, left - 1) if live is None else (lowest_bit(left), left & (left - 1))
        mean, excess = _expected(t, spending, layers, live, later, _u(first_pair + slot), budget)
        # Comparing differences lets the mean decide between equal excesses, however large their price.
        loss = multiply_add(spread(prices.on_excess), subtract(excess, best_excess), zero)
        loss = multiply_add(spread(prices.on_mean), subtract(mean, best_mean), loss)
        best_mean, best_excess = where_negative(loss, mean, best_mean), where_negative(loss, excess, best_excess)
        slots = where_negative(loss, spread(float(slot)), slots)
        if live is not None:
            kept *= lesser_lanes(loss, spread(-prices.lead)) & every != every
            kept |= (lesser_lanes(spread(prices.lead), loss) & every != every) << slot
    if live is not None:
        live[block] = kept
    faint = where_negative(subtract(zero, best_excess), spread(FAINT), zero)
    return best_mean, maximum(faint, best_excess), slots


@inlined
def _expected(
    t: Transitions, spending: Ints, layers: Layers, live: np.ndarray | None, later: int, pair: Any, budget: int
) -> tuple[Any, Any]:
    """One action's mean and excess."""
    means, excesses, windows = layers.values[later, COST], layers.values[later, EXCESS], layers.window[later]
    mean, excess, missing = spread(t.mean_cost[pair]), spread(0.0), 0.0
    outcome, end = _u(t.first_outcome[pair]), _u(t.first_outcome[pair + _u(1)])
    while outcome < end:
        (source, short), p = _source(t, spending, windows, outcome, budget), t.probability[outcome]
        mean = multiply_add(spread(p), load(means, source), mean)
        excess = multiply_add(spread(p), load(excesses, source), excess)
        if live is None and short > 0:
            missing += p * short
        outcome = opaque(outcome + _u(1))
    return mean, multiply_add(spread(layers.slope), spread(missing), excess) if live is None else excess


@inlined
def _follow_block(
    t: Transitions, spending: Ints, layers: Layers, step_costs: Floats, scratch: Floats,
    later: int, state: Any, budget: int, lanes: int, place: int,
) -> None:  # fmt: skip
    """Each mean under the actions in `scratch`. Neighbouring budgets mostly share one, so few are summed."""
    used = 0  # A bit for each action, where those 64 apart share one.
    for lane in range(lanes):
        used |= 1 << (int(scratch[_u(lane)]) & 63)
    first_pair, slots, windows = t.first_pair[state], load(scratch, 0), layers.window[later]
    after, now = layers.values[later], layers.values[1 - later]
    for slot in range(t.first_pair[state + _u(1)] - first_pair):
        if not used >> (slot & 63) & 1:
            continue
        pair, earlier = _u(first_pair + slot), subtract(slots, spread(float(slot)))
        for term in range(_u(len(step_costs))):
            mean, own = spread(step_costs[term, pair]), _u(FIRST_MEAN) + term
            for outcome in range(_u(t.first_outcome[pair]), _u(t.first_outcome[pair + _u(1)])):
                source, _ = _source(t, spending, windows, outcome, budget)
                mean = multiply_add(spread(t.probability[outcome]), load(after[own], source), mean)
            store(now[own], place, where_negative(earlier, load(now[own], place), mean))


@kernel
def start_values(layers: Layers, states: Ints, probabilities: Floats, lowest: int, count: int) -> Floats:
    """Each of the values, at the first budgets from `lowest` on."""
    values = np.zeros((layers.values.shape[1], count))
    for index, state in enumerate(states):
        origin, before, end = layers.window[0, 3 * state : 3 * state + 3]
        for row in range(len(values)):
            slope, own, found = layers.slope * (row == EXCESS), layers.values[0, row], values[row]
            for candidate in range(count):
                place, first = origin + lowest + candidate, before + LANES
                value = own[min(max(place, first), end - 1)] + slope * max(first - place, 0)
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
