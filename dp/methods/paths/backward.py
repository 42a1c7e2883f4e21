"""The best choice at each node of a graph, a budget at a time. Cycles take policy iteration."""

from typing import NamedTuple

import numpy as np

from dp.law import TIE
from dp.methods.paths.graph import END, Graph, chain_on
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.chains import SOLVED, TOO_LARGE, always_leaves, solve
from dp.numerics.jit import inlined, kernel, lean_kernel

GAINING = TOO_LARGE + 1  # A policy that never leaves a cycle does better than any that does.
# Floats see a gain only if it shows in one step. A tie on a cycle that is free or slow may hide one.
SURE, FREE_TIE, SLOW_TIE = range(3)
_MARGIN, _WIDEST_MARGIN, _MOST_BACKUPS = 1e-14, 1e-9, 60
_SLOW = 1e7
_u = np.uint64


class Job(NamedTuple):
    """Each column is a total of `costs[column, pair]`. The `first` is minimised, and the `second` decides where two
    actions are within a relative `tie` in that.

    Node `n` at budget `b` has its values in `ring[:, (b * nodes + n) % size]`, where `size` is a power of 2. Budget 0
    is `bottom[:, n]`, and each unit short of that adds the column's slope. No positive value is kept under its `floor`.
    """

    costs: Floats
    ring: Floats
    bottom: Floats
    slopes: Floats
    floors: Floats
    first: int
    second: int
    tie: float


@inlined
def _q(graph: Graph, job: Job, budget: int, column: int, pair: int) -> float:
    nodes, mask, own = len(graph.first_pair) - 1, job.ring.shape[1] - 1, _u(column)
    q = job.costs[own, _u(pair)]
    for outcome in range(_u(graph.first_outcome[_u(pair)]), _u(graph.first_outcome[_u(pair + 1)])):
        cell = budget * nodes + graph.target[outcome]
        if cell >= nodes:
            later = job.ring[own, _u(cell & mask)]
        else:
            later = job.bottom[own, _u(cell % nodes)] + job.slopes[own] * (graph.spending[outcome] - budget)
        q += graph.probability[outcome] * later
    return float(q)


@inlined
def _cell(graph: Graph, job: Job, budget: int, node: int) -> np.uint64:
    return _u((budget * (len(graph.first_pair) - 1) + node) & (job.ring.shape[1] - 1))


@inlined
def _floored(job: Job, column: int, value: float) -> float:
    return max(value, job.floors[_u(column)]) if value > 0 else value


@kernel
def backward(
    graph: Graph, job: Job, budgets: tuple[int, int], at_end: Floats, watched: Ints, seen: Floats, choice: np.ndarray
) -> tuple[int, int, int, int]:
    """Fill in `choice[b]` and `seen[:, b]`, the values of the `watched` nodes, for the budgets in this range.

    `choice[b - 1]` is a policy that ends, to start from. Returns a status, the budget and cycle where it stopped,
    and the doubt.
    """
    nodes, doubt = len(graph.first_pair) - 1, SURE
    options = np.empty(len(graph.leaving))
    for budget in range(*budgets):
        for column in range(len(job.costs)):
            job.ring[column, _cell(graph, job, budget, END)] = at_end[column, budget]
        done = END + 1
        for cycle in range(len(graph.cycles)):
            low, high = graph.cycles[cycle]
            _decide(graph, job, budget, done, low, choice[budget], options)
            chosen, done = np.empty(high - low, np.int64), high
            for node in range(low, high):
                chosen[node - low] = graph.first_pair[node] + choice[budget - 1, node]
            status, own_doubt = _settle(graph, job, budget, cycle, chosen)
            for node in range(low, high):
                choice[budget, node] = chosen[node - low] - graph.first_pair[node]
            doubt = max(doubt, own_doubt)
            if status != SOLVED:
                return status, budget, cycle, doubt
        _decide(graph, job, budget, done, nodes, choice[budget], options)
        for column in range(len(job.costs)):
            for index, node in enumerate(watched):
                seen[column, budget, index] = job.ring[column, _cell(graph, job, budget, node)]
    return SOLVED, budgets[1], 0, doubt


@lean_kernel
def _decide(graph: Graph, job: Job, budget: int, low: int, high: int, choice: np.ndarray, options: Floats) -> None:
    """For nodes whose successors all have their values. The other columns catch up later, which halves their time."""
    for node in range(low, high):
        first, last = graph.first_pair[_u(node)], graph.first_pair[_u(node + 1)]
        least, next_least, chosen = np.inf, np.inf, first
        for pair in range(first, last):
            q = options[_u(pair - first)] = _q(graph, job, budget, job.first, pair)
            chosen = pair if q < least else chosen
            least, next_least = min(least, q), min(next_least, max(least, q))
        near = least + job.tie * abs(least)
        if next_least <= near and job.first != job.second:
            _follow(graph, job, budget, low, node, choice)
            low, least_second = node, np.inf
            for pair in range(first, last):
                q = _q(graph, job, budget, job.second, pair) if options[_u(pair - first)] <= near else np.inf
                chosen, least_second = pair if q < least_second else chosen, min(least_second, q)
            least = options[_u(chosen - first)]
        choice[_u(node)] = chosen - first
        job.ring[_u(job.first), _cell(graph, job, budget, node)] = _floored(job, job.first, least)
    _follow(graph, job, budget, low, high, choice)


@inlined
def _follow(graph: Graph, job: Job, budget: int, low: int, high: int, choice: np.ndarray) -> None:
    for column in range(len(job.costs)):
        for node in range(low, low if column == job.first else high):
            q = _q(graph, job, budget, column, graph.first_pair[_u(node)] + choice[_u(node)])
            job.ring[_u(column), _cell(graph, job, budget, node)] = _floored(job, column, q)


@kernel
def _settle(graph: Graph, job: Job, budget: int, cycle: int, chosen: Ints) -> tuple[int, int]:
    """Policy iteration from the `chosen` pairs of a cycle: in the first column, and then among its ties in the second.

    A choice changes only for a strict gain. So a policy that ends stays one, unless a cycle gains without limit.
    Returns a status and the doubt.
    """
    low, high = graph.cycles[cycle]
    allowed = np.ones(graph.first_pair[high] - graph.first_pair[low], np.bool_)
    column, margin, doubt, is_last = job.first, _MARGIN, SURE, len(allowed) == len(chosen)
    before, values, untied, least = chosen.copy(), np.full(len(chosen), np.inf), chosen, np.zeros(0)
    while True:
        status, steps = _evaluate(graph, job, budget, cycle, chosen)
        if status == GAINING and margin < _WIDEST_MARGIN:  # It may be rounding that gains.
            _copy(before, chosen)
            margin *= 100
            continue
        if status != SOLVED or is_last or steps == np.inf:
            return status, SLOW_TIE if steps == np.inf else doubt
        values, earlier = _values(graph, job, budget, cycle, column), values
        margin *= (
            1 if _is_anywhere_less(values, earlier, margin, _cancelling(graph, job, budget, cycle, column)) else 10
        )
        _copy(chosen, before)
        if _improve(graph, job, budget, cycle, chosen, column, allowed, margin):
            continue
        if column == job.first:
            doubt = _find_ties(graph, job, budget, low, chosen, values, steps, allowed)
            if job.first == job.second or np.count_nonzero(allowed) == len(chosen):
                return SOLVED, doubt
            column, untied, least = job.second, chosen.copy(), values
            if _improve(graph, job, budget, cycle, chosen, column, allowed, margin):
                values = np.full(len(chosen), np.inf)
                continue
        if not _is_anywhere_less(least, _values(graph, job, budget, cycle, job.first), 100 * job.tie, 0.0):
            return SOLVED, doubt
        _copy(untied, chosen)  # Over many steps, the ties were none.
        doubt, is_last = max(doubt, FREE_TIE), True


@lean_kernel
def _find_ties(
    graph: Graph, job: Job, budget: int, low: int, chosen: Ints, values: Floats, steps: float, allowed: Bools
) -> int:
    """Leave only them `allowed`, and return the doubt that they cast. An episode takes `steps` at most, on average."""
    base, doubt, may_cancel = graph.first_pair[low], SURE, False
    for pair in range(base, base + len(allowed)):
        may_cancel |= job.costs[job.first, pair] < 0 and _stays(graph, low, pair)
    for index, value in enumerate(values):
        for pair in range(graph.first_pair[low + index], graph.first_pair[low + index + 1]):
            if pair == chosen[index]:
                continue
            excess, cost = _q(graph, job, budget, job.first, pair) - value, abs(job.costs[job.first, pair])
            allowed[pair - base] = excess <= job.tie * abs(value)
            if (value or may_cancel) and excess <= TIE * (abs(value) + cost) < np.inf:
                is_free = (may_cancel or _SLOW * cost <= abs(value)) and _stays(graph, low, pair)
                doubt = max(doubt, SLOW_TIE if steps > _SLOW else FREE_TIE if is_free else SURE)
    return doubt


@lean_kernel
def _improve(
    graph: Graph, job: Job, budget: int, cycle: int, chosen: Ints, column: int, allowed: Bools, margin: float
) -> bool:
    """Backups in place, which carry an improvement further at little cost. True if a choice changed.

    A `margin` that had to be widened also covers what cancels, since a value of 0 may be all rounding.
    """
    low = graph.cycles[cycle, 0]
    base = graph.first_pair[low]
    noise = margin * _cancelling(graph, job, budget, cycle, column) if margin > _MARGIN else 0.0
    for backup in range(_MOST_BACKUPS):
        changed = False
        for index in range(len(chosen)):
            own, cell = chosen[index], _cell(graph, job, budget, low + index)
            value = _q(graph, job, budget, column, own)
            to_beat = value - margin * (abs(value) + abs(job.costs[column, own])) - noise
            for pair in range(graph.first_pair[low + index], graph.first_pair[low + index + 1]):
                q = _q(graph, job, budget, column, pair) if pair != own and allowed[pair - base] else np.inf
                if q < to_beat:
                    value, to_beat, chosen[index], changed = q, q, pair, True
            if backup or changed:
                job.ring[column, cell] = min(job.ring[column, cell], _floored(job, column, value))
        if not changed:
            return backup > 0
    return True


@kernel
def _evaluate(graph: Graph, job: Job, budget: int, cycle: int, chosen: Ints) -> tuple[int, float]:
    """Leave the policy's values. Returns a status, and the most steps that it takes to leave the cycle, on average."""
    (low, high), columns = graph.cycles[cycle], len(job.costs)
    share, right = np.zeros(graph.first_pair[high] - graph.first_pair[low]), np.ones((high - low, columns + 1))
    for pair in chosen:
        share[pair - graph.first_pair[low]] = 1
    chain = chain_on(graph, low, high, share)
    if not always_leaves(chain):
        return GAINING, 0.0
    for column in range(columns):
        for node in range(low, high):
            job.ring[column, _cell(graph, job, budget, node)] = 0
        for node in range(low, high):
            right[node - low, column] = _q(graph, job, budget, column, chosen[node - low])
    status, steps = solve(chain, right, np.bool_(False), graph.order[low:high], graph.passes[cycle : cycle + 1]), 0.0
    for node in range(low, high):
        for column in range(columns):
            job.ring[column, _cell(graph, job, budget, node)] = _floored(job, column, right[node - low, column])
        steps = max(steps, right[node - low, -1]) if right[node - low, -1] < np.inf else np.inf
    return status, steps


@inlined
def _copy(source: Ints, target: Ints) -> None:
    """A slice's assignment takes seconds to compile."""
    for index, own in enumerate(source):
        target[index] = own


@lean_kernel
def _cancelling(graph: Graph, job: Job, budget: int, cycle: int, column: int) -> float:
    """The size that a cycle's costs and values reach in both signs."""
    low, high, least, most = graph.cycles[cycle, 0], graph.cycles[cycle, 1], 0.0, 0.0
    for node in range(low, high):
        value = job.ring[column, _cell(graph, job, budget, node)]
        for pair in range(graph.first_pair[node], graph.first_pair[node + 1]):
            least, most = min(least, value, job.costs[column, pair]), max(most, value, job.costs[column, pair])
    return min(-least, most)


@inlined
def _is_anywhere_less(values: Floats, others: Floats, margin: float, cancelling: float) -> bool:
    found = False
    for index, value in enumerate(values):
        found |= value + margin * (abs(value) + cancelling) < others[index]
    return found


@kernel
def _values(graph: Graph, job: Job, budget: int, cycle: int, column: int) -> Floats:
    low, high = graph.cycles[cycle]
    values = np.empty(high - low)
    for node in range(low, high):
        values[node - low] = job.ring[column, _cell(graph, job, budget, node)]
    return values


@inlined
def _stays(graph: Graph, low: int, pair: int) -> bool:
    """Whether it all but surely stays on the cycle that begins at `low`."""
    chance = 0.0
    for outcome in range(graph.first_outcome[pair], graph.first_outcome[pair + 1]):
        chance += graph.probability[outcome] * (graph.target[outcome] < low)
    return _SLOW * chance <= 1
