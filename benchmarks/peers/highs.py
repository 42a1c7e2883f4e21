"""HiGHS on the occupation LP, with budgets clamped at the threshold and only the reachable nodes."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from benchmarks.peers.budgets import budgeted
from dp.goals import Chance
from dp.model import Model
from dp.numerics.arrays import Ints


def prepare(model: Model, goal: Chance, method: str) -> Callable[[], float]:
    mdp = budgeted(model, goal.threshold)
    layers = [np.flatnonzero(mdp.start[mdp.node])]
    while len(layers) < model.horizon:
        layers.append(np.flatnonzero(np.isin(mdp.node, mdp.moves[layers[-1]].indices)))
    rows, size = np.concatenate(layers), len(mdp.start)
    step = np.repeat(np.arange(len(layers)), list(map(len, layers)))
    nodes, node = np.unique(step * size + mdp.node[rows], return_inverse=True)
    moves, shape = mdp.moves[rows].tocoo(), ((model.horizon + 1) * size, len(rows))
    into = sparse.csr_array((moves.data, ((step[moves.row] + 1) * size + moves.col, moves.row)), shape=shape)[nodes]
    first_overrun = (mdp.moves @ mdp.overrun) * (1 - mdp.overrun[mdp.node])
    programme = {
        "c": mdp.cost[rows],
        "A_eq": _out_of(node) - into,
        "b_eq": np.where(nodes < size, mdp.start[nodes % size], 0),
        "A_ub": sparse.csr_array(first_overrun[rows][None]),
        "b_ub": [goal.bound],
    }
    return lambda: linprog(**programme, method=method).fun


def _out_of(node: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(node)), (node, np.arange(len(node)))))
