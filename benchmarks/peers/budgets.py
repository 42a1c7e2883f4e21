"""The MDP on `(state, budget)` that QuantEcon and HiGHS are given."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand


class Budgeted(NamedTuple):
    """A node is `state * (threshold + 1) + budget`, and the budget stops at 0. Rows are the actions of each `node`."""

    node: Ints
    cost: Floats
    moves: sparse.csr_array
    start: Floats
    overrun: Floats


def budgeted(model: Model, threshold: int) -> Budgeted:
    t, width = model.transitions, threshold + 1
    state, budget = np.divmod(np.arange(len(model.states) * width), width)
    node, pair = expand(t.first_pair, state)
    row, outcome = expand(t.first_outcome, pair)
    left = (budget[node[row]] - model.constraint_cost.floats[outcome].astype(int)).clip(min=0)
    entries = t.probability[outcome], (row, t.next_state[outcome] * width + left)
    start = np.bincount(model.start_states * width + threshold, model.start_probabilities, len(state))
    moves = sparse.csr_array(entries, shape=(len(pair), len(state)))
    return Budgeted(node, t.mean_cost[pair], moves, start, (budget == 0).astype(float))
