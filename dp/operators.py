"""The paper's augmented MDP and its Bellman operators (sections 4.1 and 5.2), written to be read, for small models.

The budget starts at `s = nu` (or `t`) and moves as `s' = (s - D) / gamma`. An episode that ends at step `T` takes one
more step, which costs `lam (-s)+ / (1 - alpha)`, or `lam gamma^-T 1{s <= 0}` for chance. Nothing follows it.

    B_theta[V](x, s) = sum over a of mu(a | x, s) (C(x, s, a) + gamma E[V(x', s')])
    B*[V](x, s)      = min over a of               C(x, s, a) + gamma E[V(x', s')]

Budgets, costs and values are all turned so that less is better. Only the goal and `nu` are in the user's units.
"""

from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.evaluate import checked
from dp.goals import Goals
from dp.model import Model, Outcome
from dp.numerics.arrays import Floats
from dp.numerics.exact import Multiples, Number, exact
from dp.policy import Policy
from dp.programme import Programme
from dp.relabel import fitted
from dp.terms import PenaltyTerm
from dp.unroll import check_size

MAX_TRANSITIONS = 200_000


class Node(NamedTuple):
    """An augmented state. `state` is None once the episode has ended."""

    step: int
    state: int | None
    budget: Fraction


class AugmentedMDP:
    """Values are arrays over `nodes`. Policies are arrays `mu[node, action]`, and an end plays action 0."""

    def __init__(self, model: Model, goal: Goals, *, nu: Number | None = None, lam: float = 0.0) -> None:
        if model.endless or model.is_shortest_path:
            raise InputError("an endless model cannot be written out exactly; give it a `horizon=`")
        programme = Programme.of(model, goal)
        self.model, self.lam, self.gamma = programme.model, lam, float(model.discount)
        self.term, self.first_budget = _constrained_term(programme, nu)
        self.nodes: list[Node] = []
        self.index: dict[Node, int] = {}
        starts = [self._reach(0, state, self.first_budget) for state in model.start]
        source, action, target, probability, cost = map(np.array, zip(*self._explore(), strict=True))
        self._pair, self._target, self._probability = (source, action), target, probability
        self.start = np.bincount(starts, model.start_probabilities, len(self.nodes))
        self.legal = self._by_pair(probability) > 0
        self.cost = self._by_pair(probability * cost)
        for row, node in enumerate(self.nodes):
            if node.state is None:
                self.legal[row, 0], self.cost[row, 0] = True, self._last_cost(node)

    def q(self, values: Floats) -> Floats:
        """`C + gamma E[V(x', s')]` for each node and action."""
        return self.cost + self.gamma * self._by_pair(self._probability * values[self._target])

    def policy_operator(self, mu: Floats, values: Floats) -> Floats:
        """`B_theta[V]`."""
        return (mu * self.q(values)).sum(axis=1)

    def optimal_operator(self, values: Floats) -> Floats:
        """`B*[V]`."""
        return np.where(self.legal, self.q(values), np.inf).min(axis=1)

    def critic(self, mu: Floats) -> Floats:
        """`V_theta`, the fixed point of `B_theta`."""
        return self._fixed_point(lambda values: self.policy_operator(mu, values))

    def optimal_values(self) -> Floats:
        """`V*`, the fixed point of `B*`."""
        return self._fixed_point(self.optimal_operator)

    def inflow(self, occupation: Floats) -> Floats:
        """What an occupation measure sends into each node, before discounting."""
        return np.bincount(self._target, occupation[self._pair] * self._probability, len(self.nodes)).astype(float)

    def occupation(self, mu: Floats) -> Floats:
        """`gamma^step P(node, action)`. The paper's measure is this times `1 - gamma`, with the rest in the sink."""
        return mu * self._fixed_point(lambda mass: self.start + self.gamma * self.inflow(mu * mass[:, None]))[:, None]

    def table(self, policy: Policy) -> Floats:
        """A policy of `(step, state, spent)` as `mu[node, action]`."""
        model, mu, policy = self.model, self.legal.astype(float), fitted(policy, self.model)
        for row, (step, state, budget) in enumerate(self.nodes):
            if state is not None:
                spent = model.constraint_sign * (self.first_budget - model.discount**step * budget)
                situation = step, np.array([state]), np.array([float(spent)])
                mu[row] = checked(model, *situation, policy(*situation))[0]
        return mu

    def _fixed_point(self, operator: Callable[[Floats], Floats]) -> Floats:
        """Every transition goes one step on, so each application settles one more step."""
        values = np.zeros(len(self.nodes))
        for _ in range(self.nodes[-1].step + 1):
            values = operator(values)
        return values

    def _last_cost(self, end: Node) -> float:
        if self.term is None:
            return 0.0
        weight = self.model.discount**end.step
        penalty = self.term.penalty(Multiples.of([-weight * end.budget])).fraction(0)
        return self.lam * float(penalty / weight / self.term.tail)

    def _explore(self) -> list[tuple[int, int, int, float, float]]:
        """Every transition, breadth first, as (source, action, target, probability, cost)."""
        model, edges = self.model, []
        outcomes: dict[int | None, list[Outcome]] = defaultdict(list)
        for outcome in model.outcomes():
            outcomes[outcome.state].append(outcome)
        for source, (step, state, budget) in enumerate(self.nodes):  # The list grows as it is read.
            for _, action, next_state, probability, objective, constraint in outcomes[state]:
                target = self._reach(
                    step + 1, next_state, (budget - model.constraint_sign * constraint) / model.discount
                )
                edges.append((source, action, target, float(probability), float(model.objective_sign * objective)))
            check_size(len(edges), MAX_TRANSITIONS, step)
        return edges

    def _reach(self, step: int, state: int, budget: Fraction) -> int:
        node = Node(step, None if self.model.ends[state] or step == self.model.horizon else state, budget)
        if node not in self.index:
            self.index[node] = len(self.nodes)
            self.nodes.append(node)
        return self.index[node]

    def _by_pair(self, amounts: Floats) -> Floats:
        sums = np.zeros((len(self.nodes), len(self.model.actions)))
        np.add.at(sums, self._pair, amounts)
        return sums


def _constrained_term(programme: Programme, nu: Number | None) -> tuple[PenaltyTerm | None, Fraction]:
    """The term, and the first budget."""
    if programme.objective == ((1, programme.mean),):
        match [constraint.term for constraint in programme.constraints]:
            case []:
                return None, Fraction(0)
            case [PenaltyTerm(has_free_level=False) as term]:
                return term, term.fixed_level
            case [PenaltyTerm() as term] if nu is not None:
                return term, term.as_cost(exact(nu, "nu"))
    raise InputError(f"an augmented MDP needs a Neutral goal, a Chance goal, or a CVaR goal with nu, not: {programme}")
