"""The two passes over the unrolled model: a policy's occupation measure forwards, and Q-values backwards.

A policy is a table `mu[node, action]`. What is added up is a list of `PricedTerm`, such as a Lagrangian's.
"""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.evaluate import checked
from dp.limits import Limits
from dp.methods.paths.method import PathMethod
from dp.methods.paths.space import Paths
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand
from dp.numerics.exact import Multiples
from dp.policy import Policy
from dp.programme import Programme
from dp.terms import MeanTerm, PenaltyTerm, Term
from dp.unroll import Unrolled


class PricedTerm(NamedTuple):
    """`price * (term - bound)` in costs, with the term held at its `level`, where it is linear."""

    price: float
    term: Term
    level: Fraction = Fraction(0)
    bound: Fraction = Fraction(0)

    @property
    def constant(self) -> float:
        """The part of `term - bound` that no policy can change."""
        return float(self.term.offset(self.level) - self.bound)

    def past(self, graph: Unrolled) -> Multiples:
        """By how much each of the graph's totals is past the level."""
        return graph.totals.times(self.term.sign * graph.model.constraint_sign).minus(self.level)


def pair_costs(model: Model, terms: Iterable[PricedTerm]) -> Floats:
    """What the means charge for each pair, before discounting."""
    means = (one for one in terms if isinstance(one.term, MeanTerm))
    zeros = np.zeros(len(model.pair_state))
    return sum((one.price * model.mean_costs(one.term.total, one.term.sign) for one in means), zeros)


def end_costs(graph: Unrolled, terms: Iterable[PricedTerm]) -> Floats:
    """What the penalties charge for each of the graph's totals."""
    return penalties(graph.totals.times(graph.model.constraint_sign), terms)


def penalties(totals: Multiples, terms: Iterable[PricedTerm]) -> Floats:
    """The same for any totals, in the user's sign."""
    costs = np.zeros(len(totals))
    for one in terms:
        if isinstance(one.term, PenaltyTerm):
            past = totals.times(one.term.sign).minus(one.level)
            costs += one.price * one.term.penalty(past).floats / float(one.term.tail)
    return costs


def policy_table(graph: Unrolled, policy: Policy) -> Floats:
    layers = enumerate(graph.layers)
    return np.concatenate([checked(graph.model, k, at.state, at.spent, policy.at(k, at)) for k, at in layers])


def edges(graph: Unrolled, mu: Floats, nodes: slice) -> tuple[Ints, Ints, Ints, Floats]:
    """The edges that leave a run of nodes, in order: their node, action and outcome, and their chance under `mu`."""
    t = graph.model.transitions
    node, pair = expand(t.first_pair, graph.state[nodes])
    choice, outcome = expand(t.first_outcome, pair)
    node, action = nodes.start + node[choice], t.action[pair[choice]]
    return node, action, outcome, mu[node, action] * t.probability[outcome]


def occupation(graph: Unrolled, mu: Floats) -> tuple[Floats, Floats]:
    """The undiscounted probability of each `[node, action]`, and that of each total."""
    mass = np.bincount(graph.start, graph.model.start_probabilities, len(mu) + len(graph.totals)).astype(float)
    for step in range(len(graph.layers)):
        nodes, targets = _layer(graph, step)
        node, _, _, probability = edges(graph, mu, nodes)
        np.add.at(mass, targets, mass[node] * probability)
    return mass[: len(mu), None] * mu, mass[len(mu) :]


def q_values(graph: Unrolled, terms: list[PricedTerm], mu: Floats | None = None) -> tuple[Floats, Floats]:
    """`Q[node, action]` and `V[node]` of `mu`, or else the least ones. Both are discounted to step 0.

    They leave out the terms' constants. `V` goes on past the nodes with each total's end cost.
    """
    model, costs = graph.model, pair_costs(graph.model, terms)
    q = np.zeros((len(graph.state), len(model.actions)))
    values = np.r_[np.zeros(len(q)), end_costs(graph, terms)]
    for step in reversed(range(len(graph.layers))):
        (nodes, targets), state = _layer(graph, step), graph.layers[step].state
        q[nodes] = one_step(model, state, costs, float(model.discount) ** step, values[targets])
        values[nodes] = least(model, state, q[nodes]) if mu is None else (mu[nodes] * q[nodes]).sum(axis=1)
    return q, values


def one_step(model: Model, state: Ints, costs: Floats, weight: float, later: Floats) -> Floats:
    """`weight * costs[pair] + E[later]` as `[i, action]`, or 0 if illegal. `later` has every outcome of each state."""
    t, q = model.transitions, np.zeros((len(state), len(model.actions)))
    node, pair = expand(t.first_pair, state)
    choice, outcome = expand(t.first_outcome, pair)
    q[node, t.action[pair]] = weight * costs[pair] + np.bincount(choice, t.probability[outcome] * later)
    return q


def least(model: Model, state: Ints, q: Floats) -> Floats:
    return np.asarray(q.min(axis=1, where=model.legal[state], initial=np.inf))


def _layer(graph: Unrolled, step: int) -> tuple[slice, Ints]:
    """A step's nodes, and where their edges lead."""
    first, last = graph.first_node[step : step + 2]
    return slice(first, last), graph.target[graph.first_edge[first] : graph.first_edge[last]].astype(np.int64)


class PathValues:
    """The least Q-values on a shortest-path problem, where the step plays no part. An unsafe action has infinity."""

    def __init__(self, model: Model, terms: list[PricedTerm]) -> None:
        self.model, priced = model, [one for one in terms if one.price]
        programme = Programme(model.safe, tuple((Fraction(one.price), one.term) for one in priced))
        self._paths = paths = Paths(model.safe, Limits())
        free = [one for one in priced if one.term.has_free_level]
        rises = {one.term: int(paths.facing(one.term) * one.level / paths.ledger.unit) - paths.lowest for one in free}
        method = PathMethod(programme, paths, rises)
        places = [0 if paths.facing(term) < 0 else len(method.levels[term].floats) - 1 for term in method.penalties]
        candidate = method.candidate(places)
        self._costs, self._top = pair_costs(model.safe, terms), method.top(candidate)
        weights = [sum(one.price / float(term.tail) for one in priced if one.term == term) for term in method.terms]
        self._values, self._slope = method.values(candidate, weights)

    def at(self, state: Ints, spent: Floats) -> Floats:
        """`[i, action]`."""
        model, later = self.model.safe, expand(self.model.safe.state_first_outcome, state)
        after, budget = model.transitions.next_state[later[1]], np.zeros(len(later[1]), np.int64)
        if self._top is not None:
            ledger = self._paths.ledger
            count = np.rint(spent * (model.constraint_sign * ledger.way / float(ledger.unit))) + ledger.least[state]
            budget = (self._top - count[later[0]] - ledger.spending[later[1]]).astype(np.int64)
        values = self._values[budget.clip(0, len(self._values) - 1), after] - self._slope * budget.clip(max=0)
        return np.where(model.legal[state], one_step(model, state, self._costs, 1.0, values), np.inf)
