"""A policy that reads only the state, on an endless model: its figures solve linear systems."""

import numpy as np

from dp.clock import Clock
from dp.evaluate.moments import Moments
from dp.evaluate.stepping import reached_moves
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints
from dp.policy import Policy

_ROUNDING = 1e-13


def discounted_moments(model: Model, policy: Policy) -> Moments:
    """Of the objective, from each start. The variance is a discounted total too: of each step's own, at discount^2."""
    t, gamma, size = model.transitions, float(model.discount), len(model.states)
    source, outcome, p = reached_moves(model, policy, model.start_states, model.clock.steps())
    target = t.next_state[outcome]

    def expected(amounts: Floats) -> Floats:
        return np.bincount(source, p * amounts, size).astype(float)

    mean = _discounted_total(p, source, target, expected(t.cost[outcome]), gamma)
    returns = t.cost[outcome] + gamma * mean[target]
    deviation = returns - expected(returns)[source]
    deviation[np.abs(deviation) <= _ROUNDING * np.abs(returns)] = 0
    variance = _discounted_total(p, source, target, expected(deviation**2), gamma**2)
    return Moments(model.start_probabilities, mean[model.start_states], variance[model.start_states].clip(min=0))


def _discounted_total(p: Floats, source: Ints, target: Ints, costs: Floats, discount: float) -> Floats:
    from scipy import sparse  # It is slow to import.

    from dp.numerics.chains import DiscountedChains

    size = len(costs)
    moves = sparse.csr_array((discount * p, (source, target)), shape=(size, size))
    every = np.arange(size)
    values = DiscountedChains((p, source, target, size), every, discount).values(every, costs, np.zeros(size))
    # A solve is accurate beside the largest value. Where that swamps a small one, the series is summed instead.
    if (np.abs(costs + moves @ values - values) <= _ROUNDING * (np.abs(costs) + moves @ np.abs(values))).all():
        return values
    values = costs
    for _ in range(Clock(discount, None).steps() if discount else 0):
        values, before = costs + moves @ values, values
        if np.array_equal(values, before):
            break
    return values


def chance_of_ending(model: Model, policy: Policy, starts: Ints) -> Floats:
    """From each state that the policy can reach from `starts`."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    source, outcome, p = reached_moves(model, policy, starts)
    target = model.transitions.next_state[outcome]
    stuck = ~can_reach(source, target, model.true_ends)
    sure = ~can_reach(source, target, stuck)
    chance, between = sure.astype(float), np.flatnonzero(~sure & ~stuck)
    if len(between):
        moves = sparse.csr_array((p * (source != target), (source, target)), shape=(len(sure),) * 2)[between]
        # Leaving is summed, not taken as 1 less staying, which would lose a small chance.
        leaving = sparse.diags_array(moves.sum(axis=1)) - moves[:, between]
        chance[between] = spsolve(leaving.tocsc(), moves @ chance)
    return chance


def can_reach(source: Ints, target: Ints, goal: Bools) -> Bools:
    from scipy import sparse
    from scipy.sparse.csgraph import breadth_first_order

    size, goals = len(goal), np.flatnonzero(goal)
    edges = np.r_[target, np.full(len(goals), size)], np.r_[source, goals]
    backwards = sparse.csr_array((np.ones(len(edges[0])), edges), shape=(size + 1, size + 1))
    return np.isin(np.arange(size), breadth_first_order(backwards, size, return_predecessors=False))
