"""A policy's episodes, listed or drawn on the unrolled model, so that every total is exact before it is rounded."""

from typing import NamedTuple

import numpy as np

from dp.evaluate import checked
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints, expand, offsets
from dp.policy import Policy
from dp.unroll import unroll


class Episodes(NamedTuple):
    """A batch, in the user's units and signs: `costs` holds rewards if the model does.

    The first eight arrays are indexed `[episode, step]`, and hold 0 where `mask` is False. `spent` is the discounted
    constraint total before the step, and `probabilities[episode, step]` is the policy's row there. The totals are
    discounted. `theta`, `nu` and `lam` are the point at which the gradient is wanted.
    """

    states: Ints
    actions: Ints
    next_states: Ints
    costs: Floats
    constraint_costs: Floats
    spent: Floats
    probabilities: Floats
    mask: Bools
    total_cost: Floats
    total_constraint: Floats
    discount: float
    theta: Floats
    nu: float
    lam: float


class Point(NamedTuple):
    theta: Floats
    nu: float
    lam: float


class Paths(NamedTuple):
    """The edges of each episode, padded with -1; the node where it ends; and its weight in an expectation."""

    edges: Ints
    end: Ints
    weight: Floats


class Chain:
    """The Markov chain that a policy makes of the unrolled model, without the edges that it never takes."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self.model, self.graph, t = model, unroll(model), model.transitions
        layers = list(enumerate(self.graph.layers))
        self.mu = np.concatenate([checked(model, k, at.state, at.spent, policy.at(k, at)) for k, at in layers])
        self.spent = np.concatenate([at.spent for _, at in layers])
        node, outcome = expand(model.state_first_outcome, self.graph.state)
        action = np.repeat(t.action, np.diff(t.first_outcome))[outcome]
        probability = self.mu[node, action] * t.probability[outcome]
        taken = probability > 0
        self.node, self.outcome, self.action = node[taken], outcome[taken], action[taken]
        self.probability, self.target = probability[taken], self.graph.target[taken].astype(np.int64)
        self.first_edge = offsets(np.bincount(self.node, minlength=len(self.mu)))

    def count(self, most: int) -> int:
        """How many different episodes there are, or some number above `most`."""
        ways = np.r_[np.zeros(len(self.mu)), np.ones(len(self.graph.totals))]
        for step in reversed(range(len(self.graph.layers))):
            edges = slice(*self.first_edge[self.graph.first_node[step : step + 2]])
            np.add.at(ways, self.node[edges], np.minimum(ways[self.target[edges]], most + 1))
        return int(ways[self.graph.start].sum())

    def listed(self) -> Paths:
        """Every episode, weighted by its probability."""
        at, weight = self.graph.start, self.model.start_probabilities
        edges, ended = np.full((len(at), len(self.graph.layers)), -1), []
        for step in range(edges.shape[1] + 1):
            over = at >= len(self.mu)
            ended.append((edges[over], at[over], weight[over]))
            if over.all():
                break
            parent, edge = expand(self.first_edge, at[~over])
            edges, weight, at = edges[~over][parent], weight[~over][parent] * self.probability[edge], self.target[edge]
            edges[:, step] = edge
        return Paths(*map(np.concatenate, zip(*ended, strict=True)))

    def drawn(self, count: int, rng: np.random.Generator) -> Paths:
        """Independent episodes, weighted equally."""
        at = rng.choice(self.graph.start, count, p=self.model.start_probabilities)
        edges, below = np.full((count, len(self.graph.layers)), -1), np.r_[0, np.cumsum(self.probability)]
        for step in range(edges.shape[1]):
            live = np.flatnonzero(at < len(self.mu))
            first, last = self.first_edge[at[live]], self.first_edge[at[live] + 1] - 1
            edge = (np.searchsorted(below, below[first] + rng.random(len(live)), "right") - 1).clip(first, last)
            edges[live, step], at[live] = edge, self.target[edge]
        return Paths(edges, at, np.full(count, 1 / count))

    def episodes(self, paths: Paths, rows: Ints, point: Point) -> Episodes:
        """Fresh arrays, which an estimator may overwrite."""
        model, t, edge = self.model, self.model.transitions, paths.edges[rows]
        mask, node, outcome = edge >= 0, self.node[edge], self.outcome[edge]
        costs, discount = model.objective_sign * t.cost[outcome] * mask, float(model.discount)
        return Episodes(
            states=self.graph.state[node] * mask,
            actions=self.action[edge] * mask,
            next_states=t.next_state[outcome] * mask,
            costs=costs,
            constraint_costs=model.constraint_sign * model.constraint_cost.floats[outcome] * mask,
            spent=self.spent[node] * mask,
            probabilities=self.mu[node] * mask[..., None],
            mask=mask,
            total_cost=costs @ discount ** np.arange(edge.shape[1]),
            total_constraint=model.constraint_sign * self.graph.totals.floats[paths.end[rows] - len(self.mu)],
            discount=discount,
            theta=point.theta.copy(),
            nu=point.nu,
            lam=point.lam,
        )
