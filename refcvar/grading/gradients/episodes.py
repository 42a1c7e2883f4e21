"""A policy's episodes, listed or drawn on the unrolled model, so that every total is exact before it is rounded."""

from contextlib import suppress
from copy import copy
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints, expand, offsets
from dp.passes import edges, policy_table
from dp.policy import Policy
from dp.unroll import unroll


class Episodes(NamedTuple):
    """The batch that `check_gradient` gives an estimator, in the user's units: `costs` holds rewards if the model does.

    The first eight are arrays `[episode, step]`, and hold 0 after an episode's end.

    Attributes:
        states: Places in `model.states`.
        actions: Places in `model.actions`.
        next_states: Where each step led.
        costs: Each step's undiscounted amount of the total in the objective's mean.
        constraint_costs: The same for the total of the CVaRs and chances.
        spent: That total before the step, discounted.
        probabilities: The policy's row at each step, along a third axis.
        mask: True for the steps taken.
        total_cost: Each episode's discounted sum of `costs`.
        total_constraint: That of `constraint_costs`, summed exactly and then rounded.
        discount: The model's.
        theta: The parameters at which the gradient is wanted.
        nu: The level there, or an array of them.
        lam: The multiplier there, or an array of them.
        amounts: Like `costs`, for each name in `model.totals`.
        totals: Like `total_cost`, for each name in `model.totals`.

    Examples:
        >>> import refcvar
        >>> import numpy as np
        >>> def reinforce(e: refcvar.Episodes):
        ...     score = np.eye(2)[e.actions] * e.mask[..., None] - e.probabilities
        ...     gradient = np.zeros_like(e.theta)
        ...     np.add.at(gradient, e.states, score * e.total_cost[:, None, None])
        ...     return gradient / len(e.total_cost)
        >>> refcvar.check_gradient(refcvar.load("two-arm"), refcvar.Neutral(), reinforce).passed
        True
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
    nu: float | Floats
    lam: float | Floats
    amounts: dict[str, Floats]
    totals: dict[str, Floats]

    def __repr__(self) -> str:
        return "<Episodes: {} of up to {} steps>".format(*self.mask.shape)


class Iterate(NamedTuple):
    theta: Floats
    nu: float | Floats
    lam: float | Floats


class Paths(NamedTuple):
    """The edges of each episode, padded with -1; the node where it ends; and its weight in an expectation."""

    edges: Ints
    end: Ints
    weight: Floats


class EpisodeGraph:
    """The Markov chain that a policy makes of the unrolled model, without the edges that it never takes."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self.model, self.graph = model, unroll(model)
        self.mu = policy_table(self.graph, policy)
        self.spent = np.concatenate([at.spent for at in self.graph.layers])
        columns = {}
        for name in model.totals:
            with suppress(InputError):  # A column that no goal names causes no refusal.
                columns[name] = model.costs(name, 1).floats
        self._names = list(columns)
        self._amounts = np.array([columns[name] for name in (model.objective_name, model.constraint_name, *columns)])
        node, action, outcome, probability = edges(self.graph, self.mu, slice(0, len(self.mu)))
        taken = probability > 0
        self.node, self.outcome, self.action = node[taken], outcome[taken], action[taken]
        self.probability, self.target = probability[taken], self.graph.target[taken].astype(np.int64)
        self.first_edge = offsets(np.bincount(self.node, minlength=len(self.mu)))

    def count(self, most: int) -> int:
        """How many different episodes there are, or some number above `most`."""
        ways = np.r_[np.zeros(len(self.mu)), np.ones(len(self.graph.totals))]
        for step in reversed(range(len(self.graph.layers))):
            taken = slice(*self.first_edge[self.graph.first_node[step : step + 2]])
            np.add.at(ways, self.node[taken], np.minimum(ways[self.target[taken]], most + 1))
        return int(ways[self.graph.start].sum())

    def listed(self) -> Paths:
        """Every episode, weighted by its probability."""
        at, weight = self.graph.start, self.model.start_probabilities
        taken, ended = np.full((len(at), len(self.graph.layers)), -1), []
        for step in range(taken.shape[1] + 1):
            over = at >= len(self.mu)
            ended.append((taken[over], at[over], weight[over]))
            if over.all():
                break
            parent, edge = expand(self.first_edge, at[~over])
            taken, weight, at = taken[~over][parent], weight[~over][parent] * self.probability[edge], self.target[edge]
            taken[:, step] = edge
        return Paths(*map(np.concatenate, zip(*ended, strict=True)))

    def drawn(self, count: int, rng: np.random.Generator) -> Paths:
        """Independent episodes, weighted equally."""
        at = rng.choice(self.graph.start, count, p=self.model.start_probabilities)
        taken, below = np.full((count, len(self.graph.layers)), -1), np.r_[0, np.cumsum(self.probability)]
        for step in range(taken.shape[1]):
            live = np.flatnonzero(at < len(self.mu))
            first, last = self.first_edge[at[live]], self.first_edge[at[live] + 1] - 1
            edge = (np.searchsorted(below, below[first] + rng.random(len(live)), "right") - 1).clip(first, last)
            taken[live, step], at[live] = edge, self.target[edge]
        return Paths(taken, at, np.full(count, 1 / count))

    def episodes(self, paths: Paths, rows: Ints, point: Iterate) -> Episodes:
        """Fresh arrays, which an estimator may overwrite."""
        model, t, edge = self.model, self.model.transitions, paths.edges[rows]
        mask, node, outcome = edge >= 0, self.node[edge], self.outcome[edge]
        amounts, discount = self._amounts[:, outcome] * mask, float(model.discount)
        totals = amounts @ discount ** np.arange(edge.shape[1])
        exact_total = model.constraint_sign * self.graph.totals.floats[paths.end[rows] - len(self.mu)]
        return Episodes(
            states=self.graph.state[node] * mask,
            actions=self.action[edge] * mask,
            next_states=t.next_state[outcome] * mask,
            costs=amounts[0],
            constraint_costs=amounts[1],
            spent=self.spent[node] * mask,
            probabilities=self.mu[node] * mask[..., None],
            mask=mask,
            total_cost=totals[0],
            total_constraint=exact_total,
            discount=discount,
            theta=point.theta.copy(),
            nu=copy(point.nu),
            lam=copy(point.lam),
            amounts=dict(zip(self._names, amounts[2:], strict=True)),
            totals=dict(zip(self._names, totals[2:], strict=True)) | {model.constraint_name: exact_total.copy()},
        )
