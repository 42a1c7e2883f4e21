"""QuantEcon's backward induction in sparse state-action form, under our own multiplier search."""

import warnings
from collections.abc import Callable

import numpy as np
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse

from benchmarks.peers.budgets import Budgeted, budgeted
from dp.goals import Chance
from dp.methods.base import Levels, Method, Shares, Sweep, Weights
from dp.model import Model
from dp.policy import Policy
from dp.programme import Programme
from dp.search.levels import Search
from dp.search.rows import Rows


class InductionMethod(Method):
    """The multiplier enters through the final values alone, so the programmes are built once."""

    def __init__(self, model: Model, goal: Chance) -> None:
        super().__init__(Programme.of(model, goal))
        self.levels = {term: Levels.fixed(term.fixed_level) for term in self.penalties}
        self.mdp, self.horizon = _with_idle_ends(budgeted(model, goal.threshold)), model.horizon
        node, cost, moves, *_ = self.mdp
        action = np.arange(len(node)) - np.searchsorted(node, node)
        with warnings.catch_warnings(action="ignore"):  # It warns that a discount of 1 needs a horizon.
            self.programmes = {on_mean: DiscreteDP(-on_mean * cost, moves, 1, node, action) for on_mean in (0.0, 1.0)}

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        mdp, (on_mean, on_excess) = self.mdp, weights
        programme, mass, mean = self.programmes[on_mean], mdp.start, 0.0
        _, rules = backward_induction(programme, self.horizon, -on_excess * mdp.overrun)
        for rule in rules:  # Only the nodes that the policy reaches are evaluated.
            reached = np.flatnonzero(mass > 0)
            rows, mass = programme.a_indptr[reached] + rule[reached], mass[reached]
            mean, mass = mean + (mass * mdp.cost[rows]).sum(), mass @ mdp.moves[rows]
        return Sweep(weights, 0, np.array([[mean], [(mass * mdp.overrun).sum()]]))

    def policy(self, candidate: int, shares: Shares) -> Policy:
        raise NotImplementedError("the peer is timed up to the optimal value")


def _with_idle_ends(mdp: Budgeted) -> Budgeted:
    """QuantEcon needs an action at every node. It is faster with 32-bit indices."""
    ends = np.setdiff1d(np.arange(len(mdp.start)), mdp.node)
    node, cost = np.concatenate([mdp.node, ends]), np.pad(mdp.cost, (0, len(ends)))
    order = np.argsort(node, kind="stable")
    moves = sparse.vstack([mdp.moves, sparse.eye_array(len(mdp.start), format="csr")[ends]], format="csr")[order]
    moves.indices, moves.indptr = moves.indices.astype(np.int32), moves.indptr.astype(np.int32)
    return mdp._replace(node=node[order], cost=cost[order], moves=moves)


def prepare(model: Model, goal: Chance) -> Callable[[], float]:
    method = InductionMethod(model, goal)
    method.sweep(0, (1.0, 0.0))  # Compiles its kernels.
    rows = Rows.of(method, method.programme)
    return lambda: Search(rows, rows.allowance).run().best.value
