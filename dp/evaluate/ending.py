"""The chance that an episode reaches an end state, and is not cut by the horizon or left going for ever."""

from collections import deque

import numpy as np

from dp.evaluate import Walk, reached_states, steps_until
from dp.methods.lattice.policy import RoundedPolicy
from dp.model import Model
from dp.numerics.arrays import Bools, Bracket, Floats, Ints, expand
from dp.policy import MemoryPolicy, Policy
from dp.relabel import fitted
from dp.unroll import MAX_TRANSITIONS


def end_probability(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> Bracket | None:
    """None if the model has no end state. The two ends differ only for an endless policy that reads the step."""
    if not model.true_ends.any():
        return None
    if model.always_ends:
        return 1.0, 1.0
    policy = fitted(policy, model)
    if isinstance(policy, RoundedPolicy) and policy.choices.lattice.model is model:
        rest = policy.afterwards
        last = _from_each_state(model, rest, model.successors_first[0]) if rest else model.true_ends.astype(float)
        return (min(policy.choices.expectation(last), 1.0),) * 2
    if model.endless and not (policy.reads_step or policy.reads_spent or isinstance(policy, MemoryPolicy)):
        chance = model.start_probabilities @ _from_each_state(model, policy, model.start_states)[model.start_states]
        return (min(float(chance), 1.0),) * 2
    cut = model.with_options(horizon=steps_until(model, 1e-16)) if model.endless else model
    walk = Walk(cut, policy, spend=policy.reads_spent, limit=limit)
    (last_visit,) = deque(walk, maxlen=1)
    low = walk.end_probability or 0.0
    if not model.endless or last_visit.step + 1 != cut.horizon:
        return low, low
    t = model.transitions
    may_end = _can_reach(np.repeat(model.pair_state, np.diff(t.first_outcome)), t.next_state, model.true_ends)
    return low, min(low + float(last_visit.mass @ may_end[last_visit.situations.state]), 1.0)


def _from_each_state(model: Model, policy: Policy, starts: Ints) -> Floats:
    """For a policy that reads only the state, wherever it can go from `starts`."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    t, (state, probabilities) = model.transitions, reached_states(model, policy, starts)
    node, pair = expand(t.first_pair, state)
    choice, outcome = expand(t.first_outcome, pair)
    p = probabilities[node, t.action[pair]][choice] * t.probability[outcome]
    source, target, p = state[node[choice]][p > 0], t.next_state[outcome][p > 0], p[p > 0]
    stuck = ~_can_reach(source, target, model.true_ends)
    sure = ~_can_reach(source, target, stuck)
    chance, between = sure.astype(float), np.flatnonzero(~sure & ~stuck)
    if len(between):
        moves = sparse.csr_array((p * (source != target), (source, target)), shape=(len(sure),) * 2)[between]
        # Leaving is summed, not taken as 1 less staying, which would lose a small chance.
        leaving = sparse.diags_array(moves.sum(axis=1)) - moves[:, between]
        chance[between] = spsolve(leaving.tocsc(), moves @ chance)
    return chance


def _can_reach(source: Ints, target: Ints, goal: Bools) -> Bools:
    from scipy import sparse
    from scipy.sparse.csgraph import breadth_first_order

    size, goals = len(goal), np.flatnonzero(goal)
    edges = np.r_[target, np.full(len(goals), size)], np.r_[source, goals]
    backwards = sparse.csr_array((np.ones(len(edges[0])), edges), shape=(size + 1, size + 1))
    return np.isin(np.arange(size), breadth_first_order(backwards, size, return_predecessors=False))
