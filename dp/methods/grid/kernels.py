"""One step of the Bellman operator on a grid of budgets, with a bound on what interpolation hides."""

from typing import Any, NamedTuple

import numpy as np

from dp.methods.grid.layer import DOUBT, OVERRUN, PAD, SAFE, SHIFTED_DOUBT, VALUE, Layer, line, shift_doubts
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, lean_kernel
from dp.numerics.lanes import (
    LANES,
    equal_lanes,
    following,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    spread,
    store,
    subtract,
    where_negative,
)

_u = np.uint64
_CELLS = LANES - 1  # A block of nodes holds this many whole cells.
_TIE = 1e-13  # An action must be better by this share to replace an earlier one, so that rounding makes no runs.
_AHEAD = 4 * LANES  # A state reads more rows at once than the processor foresees. Prefetching doubles the speed.
_COUNT = np.arange(float(LANES))


class Moves(NamedTuple):
    """The model. An outcome leads to `target`, which is the number of states for an end, and spends `amount`.

    `costs[plane, pair]` is what a step adds to the value and to each figure. `rounding` is a step's relative error.
    """

    first_pair: Ints
    first_outcome: Ints
    target: Ints
    probability: Floats
    amount: Floats
    costs: Floats
    rounding: float


class Scratch(NamedTuple):
    """One thread's room. `runs` lists each row's (state, budget, slot) from the left: the slot is best from there."""

    reads: Ints
    weights: Floats
    missing: Floats
    slots: Floats
    runs: Floats


@lean_kernel
def backup(
    moves: Moves, later: Layer, row_of: Ints, now: Layer, states: Ints, discount: float, nudge: float,
    first_row: int, end_row: int, scratch: Scratch,
) -> int:  # fmt: skip
    """Fills these rows of `now`, and returns the number of runs. Each amount counts as less by the share `nudge`."""
    count, planes, stride = 0, now.planes.shape[1], now.planes.shape[2]
    for row in range(first_row, end_row):
        state, place = states[row], row * planes * stride + now.origin
        _find_reads(moves, later, row_of, now, state, discount, nudge, scratch)
        _find_lines(moves, later, row_of, now, row, state, discount, nudge)
        playing = -1.0
        for node in range(0, now.nodes, _CELLS):
            value, doubt, slots = _best_block(moves, later, state, node, discount, scratch)
            store(now.planes, place + node, value)
            store(now.planes, place + (planes + DOUBT) * stride + node, _clipped(moves, now, row, node, value, doubt))
            _follow_block(moves, later, now, state, place, node, discount, slots, scratch)
            if equal_lanes(slots, spread(playing)) != 2**LANES - 1:
                store(scratch.slots, 0, slots)
                for lane in range(min(_CELLS, now.nodes - node)):
                    if scratch.slots[lane] != playing:
                        playing = scratch.slots[lane]
                        scratch.runs[count, 0], scratch.runs[count, 1] = (
                            state,
                            (now.low + node + lane - 0.5) * now.spacing,
                        )
                        scratch.runs[count, 2] = playing
                        count += 1
        if now.jumps:
            _fill_dips(now, row, moves.rounding)
        if now.jumps and now.slopes[VALUE]:
            # This doubt also serves every smaller budget, where a level bound would not keep up with the rising line.
            value, doubt, _ = _best_block(moves, later, state, 0, discount, scratch)
            store(scratch.slots, 0, multiply_add(spread(moves.rounding), _size(value), doubt))
            now.planes[row, DOUBT, now.origin] = scratch.slots[0]
        shift_doubts(now, row, 0, now.nodes - 2)
    return count


@inlined
def _fill_dips(now: Layer, row: int, rounding: float) -> None:
    """Less budget is never better. Without this, the doubt around a jump would lure the bound into its dip."""
    value, doubt, surely = now.planes[row, VALUE], now.planes[row, DOUBT], -np.inf
    for left in range(now.origin + now.nodes - 2, now.origin - 1, -1):
        higher, own = max(value[_u(left)], value[_u(left + 1)]), doubt[_u(left)]
        doubt[_u(left)] = min(own, higher - surely + rounding * abs(higher))
        surely = max(surely, value[_u(left)] - own)


@inlined
def _find_reads(
    moves: Moves, later: Layer, row_of: Ints, now: Layer, state: int, discount: float, nudge: float, scratch: Scratch
) -> None:
    """Where each outcome takes node 0: between two nodes of a later row, with a weight on each."""
    planes, stride, scale = later.planes.shape[1], later.planes.shape[2], discount / now.spacing
    first_pair = _u(moves.first_pair[state])
    first = _u(moves.first_outcome[first_pair])
    for pair in range(first_pair, _u(moves.first_pair[state + 1])):
        missing = 0.0
        for outcome in range(_u(moves.first_outcome[pair]), _u(moves.first_outcome[pair + _u(1)])):
            read, p, spent = outcome - first, moves.probability[outcome], moves.amount[outcome] * scale
            spent -= nudge * abs(spent)
            node, past = float(now.low - later.low) - np.ceil(spent), np.ceil(spent) - spent
            near = max(node, -float(now.nodes + PAD))
            missing += p * (near - node)
            scratch.reads[read, 0] = int(min(near, float(later.nodes)))
            scratch.reads[read, 1] = row_of[_u(moves.target[outcome])] * planes * stride + later.origin
            scratch.reads[read, 2] = (planes + (SHIFTED_DOUBT if past else DOUBT)) * stride
            scratch.weights[read, 0], scratch.weights[read, 1] = p * (1 - past), p * past
        scratch.missing[pair - first_pair] = missing


@inlined
def _find_lines(
    moves: Moves, later: Layer, row_of: Ints, now: Layer, row: int, state: int, discount: float, nudge: float
) -> None:
    """Each is the value of a problem without a budget."""
    least_safe = least_overrun = np.inf
    for pair in range(_u(moves.first_pair[state]), _u(moves.first_pair[state + 1])):
        safe = overrun = discount * moves.costs[VALUE, pair]
        for outcome in range(_u(moves.first_outcome[pair]), _u(moves.first_outcome[pair + _u(1)])):
            p, amount, after = moves.probability[outcome], moves.amount[outcome], _u(row_of[_u(moves.target[outcome])])
            safe += p * later.lines[after, SAFE]
            overrun += p * (later.lines[after, OVERRUN] + discount * now.slopes[VALUE] * (amount - nudge * abs(amount)))
        least_safe, least_overrun = min(least_safe, safe), min(least_overrun, overrun)
    now.lines[row, SAFE], now.lines[row, OVERRUN] = least_safe, least_overrun


@inlined
def _expected(
    moves: Moves, later: Layer, state: int, pair: int, plane: int, node: int, discount: float, scratch: Scratch,
    with_doubt: bool,
) -> tuple[Any, Any]:  # fmt: skip
    """A pair's interpolated Q-values at a block of nodes, and their doubt in the cell that follows each."""
    first, offset = _u(moves.first_outcome[moves.first_pair[state]]), plane * later.planes.shape[2]
    q, doubt, missing = spread(0.0), spread(0.0), scratch.missing[_u(pair - moves.first_pair[state])]
    for outcome in range(_u(moves.first_outcome[_u(pair)]), _u(moves.first_outcome[_u(pair + 1)])):
        read, p = outcome - first, moves.probability[outcome]
        arrival = scratch.reads[read, 0] + node
        if arrival < -PAD:
            missing, arrival = missing - p * (PAD + arrival), -PAD
        source = scratch.reads[read, 1] + min(arrival, later.nodes)
        q = multiply_add(spread(scratch.weights[read, 0]), load(later.planes, source + offset), q)
        q = multiply_add(spread(scratch.weights[read, 1]), load(later.planes, source + offset + 1), q)
        prefetch(later.planes, source + offset + _AHEAD)
        if with_doubt:
            prefetch(later.planes, source + scratch.reads[read, 2] + _AHEAD)
            doubt = multiply_add(spread(p), load(later.planes, source + scratch.reads[read, 2]), doubt)
    constant = discount * moves.costs[plane, _u(pair)] + missing * later.spacing * later.slopes[plane]
    return subtract(q, spread(-constant)), doubt


@inlined
def _best_block(
    moves: Moves, later: Layer, state: int, node: int, discount: float, scratch: Scratch
) -> tuple[Any, Any, Any]:
    """In a cell the truth is above one action's chord less its doubt, so the worst of those is taken at both ends."""
    value = left = right = spread(np.inf)
    slots = spread(0.0)
    for pair in range(moves.first_pair[state], moves.first_pair[state + 1]):
        q, doubt = _expected(moves, later, state, pair, VALUE, node, discount, scratch, True)
        left, right = minimum(left, subtract(q, doubt)), minimum(right, subtract(following(q), doubt))
        loss = multiply_add(spread(_TIE), _size(q), subtract(q, value))
        slots = where_negative(loss, spread(float(pair - moves.first_pair[state])), slots)
        value = where_negative(loss, q, value)
    return value, maximum(subtract(value, left), subtract(following(value), right)), slots


@inlined
def _size(value: Any) -> Any:
    return maximum(value, subtract(spread(0.0), value))


@inlined
def _clipped(moves: Moves, now: Layer, row: int, node: int, value: Any, doubt: Any) -> Any:
    """No value is under the safe line, nor under the other if no penalty jumps. Rounding is then allowed for."""
    higher = maximum(value, following(value))
    doubt = minimum(doubt, subtract(higher, spread(now.lines[row, SAFE])))
    if not now.jumps:
        fall = now.slopes[VALUE] * now.spacing
        above = multiply_add(spread(fall), load(_COUNT, 0), subtract(value, spread(line(now, row, OVERRUN, node))))
        doubt = minimum(doubt, maximum(above, following(above)))
    return multiply_add(spread(moves.rounding), _size(higher), doubt)


@inlined
def _follow_block(
    moves: Moves, later: Layer, now: Layer, state: int, place: int, node: int, discount: float, slots: Any,
    scratch: Scratch,
) -> None:  # fmt: skip
    """Each figure under the best actions. Neighbouring budgets mostly share one, so few are summed."""
    for slot in range(moves.first_pair[state + 1] - moves.first_pair[state]):
        playing = equal_lanes(slots, spread(float(slot)))
        if not playing:
            continue
        for plane in range(1, len(now.slopes)):
            pair, target = moves.first_pair[state] + slot, place + plane * now.planes.shape[2] + node
            q = _expected(moves, later, state, pair, plane, node, discount, scratch, False)[0]
            if playing != 2**LANES - 1:
                q = where_negative(subtract(slots, spread(float(slot))), load(now.planes, target), q)
            store(now.planes, target, q)
