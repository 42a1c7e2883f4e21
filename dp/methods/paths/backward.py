"""The best choice at each node of a graph, a budget at a time. Cycles take policy iteration."""

from typing import NamedTuple

import numpy as np

from dp.law import TIE
from dp.methods.paths.graph import END, Graph, chain_on
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.chains import SOLVED, TOO_LARGE, solve, stuck_states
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
    return job.floors[column] if 0 < value < job.floors[column] else value


@kernel
def backward(
    graph: Graph, job: Job, budgets: tuple[int, int], at_end: Floats, watched: Ints, seen: Floats, choice: np.ndarray
) -> tuple[int, int, int, int]:
    """Fill in `choice[b]` and `seen[:, b]`, the values of the `watched` nodes, for the budgets in this range.

    `choice[b - 1]` is a policy that ends, to start from. Returns a status, the budget and cycle where it stopped,
    and the doubt.
    """
    nodes, doubt = len(graph.first_pair) - 1, SURE
    options = np.empty((graph.first_pair[1:] - graph.first_pair[:-1]).max())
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
    """For nodes whose successors all have their values."""
    for node in range(low, high):
        first, last = graph.first_pair[_u(node)], graph.first_pair[_u(node + 1)]
        least, next_least, chosen = np.inf, np.inf, first
        for pair in range(first, last):
            q = options[_u(pair - first)] = _q(graph, job, budget, job.first, pair)
            chosen = pair if q < least else chosen
            least, next_least = min(least, q), min(next_least, max(least, q))
        near = least + job.tie * abs(least)
        if next_least <= near and job.first != job.second:
            least = np.inf
            for pair in range(first, last):
                q = _q(graph, job, budget, job.second, pair) if options[_u(pair - first)] <= near else np.inf
                chosen, least = pair if q < least else chosen, min(least, q)
        cell, choice[_u(node)] = _cell(graph, job, budget, node), chosen - first
        for column in range(len(job.costs)):
            q = options[_u(chosen - first)] if column == job.first else _q(graph, job, budget, column, chosen)
            job.ring[_u(column), cell] = _floored(job, column, q)


@kernel
def _settle(graph: Graph, job: Job, budget: int, cycle: int, chosen: Ints) -> tuple[int, int]:
    """Improve the `chosen` pairs of a cycle until they are the best, and leave their values. Also returns the doubt."""
    low, high = graph.cycles[cycle]
    base, everything = graph.first_pair[low], np.arange(len(job.costs))
    allowed = np.ones(graph.first_pair[high] - base, np.bool_)
    if len(allowed) == len(chosen):
        return _evaluate(graph, job, budget, cycle, chosen, everything)[0], SURE
    status, steps = _iterate(graph, job, budget, cycle, chosen, job.first, allowed)
    if status != SOLVED or not steps < np.inf:
        return status, SURE if status != SOLVED else SLOW_TIE
    doubt, values, may_cancel = SURE, _values(graph, job, budget, cycle, job.first), False
    for pair in range(base, base + len(allowed)):
        may_cancel |= job.costs[job.first, pair] < 0 and _stays(graph, low, pair)
    for node in range(low, high):
        value = values[node - low]
        for pair in range(graph.first_pair[node], graph.first_pair[node + 1]):
            if pair == chosen[node - low]:
                continue
            excess, cost = _q(graph, job, budget, job.first, pair) - value, abs(job.costs[job.first, pair])
            allowed[pair - base] = excess <= job.tie * abs(value)
            if (value or may_cancel) and excess <= TIE * (abs(value) + cost) < np.inf:
                is_free = (may_cancel or _SLOW * cost <= abs(value)) and _stays(graph, low, pair)
                doubt = max(doubt, SLOW_TIE if steps > _SLOW else FREE_TIE if is_free else SURE)
    if job.first != job.second and allowed.sum() > len(chosen):
        untied = chosen.copy()
        status, _ = _iterate(graph, job, budget, cycle, chosen, job.second, allowed)
        if status == SOLVED:
            status, _ = _evaluate(graph, job, budget, cycle, chosen, everything)
        lost = _values(graph, job, budget, cycle, job.first) - values
        if status != SOLVED or (lost <= 100 * job.tie * np.abs(values)).all():
            return status, doubt
        chosen[:], doubt = untied, max(doubt, FREE_TIE)  # Over many steps, the ties were none.
    return (_evaluate(graph, job, budget, cycle, chosen, everything)[0] if len(everything) > 1 else SOLVED), doubt


@kernel
def _iterate(
    graph: Graph, job: Job, budget: int, cycle: int, chosen: Ints, column: int, allowed: Bools
) -> tuple[int, float]:
    """Policy iteration in one column. Returns a status, and the most steps that the policy takes to leave on average.

    A choice changes only for a strict gain. So a policy that ends stays one, unless a cycle gains without limit.
    """
    margin, only, low = _MARGIN, np.full(1, column), graph.cycles[cycle, 0]
    status, steps = _evaluate(graph, job, budget, cycle, chosen, only)
    while status == SOLVED and steps < np.inf:
        before, values, backups = chosen.copy(), _values(graph, job, budget, cycle, column), 0
        while backups < _MOST_BACKUPS and _improve(graph, job, budget, low, chosen, column, allowed, margin):
            backups += 1
        if not backups:
            break
        status, steps = _evaluate(graph, job, budget, cycle, chosen, only)
        if status == GAINING and margin < _WIDEST_MARGIN:  # It may be rounding that gains.
            chosen[:], margin = before, 100 * margin
            status, steps = _evaluate(graph, job, budget, cycle, chosen, only)
        elif not (_values(graph, job, budget, cycle, column) < values - margin * np.abs(values)).any():
            margin *= 10
    return status, steps


@lean_kernel
def _improve(
    graph: Graph, job: Job, budget: int, low: int, chosen: Ints, column: int, allowed: Bools, margin: float
) -> bool:
    """One backup in place, which carries an improvement further at little cost. True if a choice changed."""
    base, changed = graph.first_pair[low], False
    for index in range(len(chosen)):
        own, cell = chosen[index], _cell(graph, job, budget, low + index)
        value = _q(graph, job, budget, column, own)
        to_beat = value - margin * (abs(value) + abs(job.costs[column, own]))
        for pair in range(graph.first_pair[low + index], graph.first_pair[low + index + 1]):
            q = _q(graph, job, budget, column, pair) if pair != own and allowed[pair - base] else np.inf
            if q < to_beat:
                value, to_beat, chosen[index], changed = q, q, pair, True
        job.ring[column, cell] = min(job.ring[column, cell], _floored(job, column, value))
    return changed


@kernel
def _evaluate(graph: Graph, job: Job, budget: int, cycle: int, chosen: Ints, columns: Ints) -> tuple[int, float]:
    low, high = graph.cycles[cycle]
    share, right = np.zeros(graph.first_pair[high] - graph.first_pair[low]), np.ones((high - low, len(columns) + 1))
    for pair in chosen:
        share[pair - graph.first_pair[low]] = 1
    chain = chain_on(graph, low, high, share)
    if chain.leaving.min() == 0 and stuck_states(chain).any():
        return GAINING, np.inf
    for index, column in enumerate(columns):
        for node in range(low, high):
            job.ring[column, _cell(graph, job, budget, node)] = 0
        for node in range(low, high):
            right[node - low, index] = _q(graph, job, budget, column, chosen[node - low])
    status, steps = solve(chain, right, False, graph.order[low:high], graph.passes[cycle : cycle + 1]), 0.0
    for node in range(low, high):
        for index, column in enumerate(columns):
            job.ring[column, _cell(graph, job, budget, node)] = _floored(job, column, right[node - low, index])
        steps = max(steps, right[node - low, -1]) if right[node - low, -1] < np.inf else np.inf
    return status, steps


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
