"""A guaranteed bracket on one policy's risk, where its law is out of reach.

A policy that does not read `spent` turns the model into a Markov chain. That is a model with one action, so its least
risk is the policy's risk, and the rounded lattices enclose it.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.search.rounding import Refinement, least_risk_bracket
from dp.errors import InputError
from dp.evaluate import checked
from dp.goals import Chance, RiskGoal
from dp.law import Law
from dp.limits import Limits
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.arrays import Floats, Ints, expand
from dp.policy import MemoryPolicy, Policy
from dp.relabel import fitted
from dp.numerics.arrays import Bracket
from dp.programme import Programme
from dp.terms import PenaltyTerm

# An outcome of a chain takes as much memory as this many triples of a lattice.
OUTCOME_SIZE = 100
# An endless chain that needs the step is cut where the discount is this share of the tolerance.
_CUT_SHARE, _LEAST_CUT = 1e-3, 1e-12


class Links(NamedTuple):
    """Node `source[i]` goes to `target[i]` by the model's `outcome[i]`, with `probability[i]`."""

    source: Ints
    target: Ints
    outcome: Ints
    probability: Floats


class Chain:
    """A policy's chain, whose totals are within `margin` of the true ones."""

    def __init__(self, model: Model, policy: Policy, tolerance: float, limits: Limits) -> None:
        if policy.reads_spent:
            raise InputError("a policy that reads what it has spent has no finite chain; estimate it by rollouts")
        self.model, self.policy, self.tolerance, self.limits = model, fitted(policy, model), tolerance, limits
        self._steps, self.margin, self._outcomes = model.longest_episode, Fraction(0), 0
        # A memory may be updated by the step, even where the choice of action ignores it.
        layered = policy.reads_step or isinstance(policy, MemoryPolicy)
        if layered and model.endless:
            self._steps = model.clock.steps(max(_CUT_SHARE * tolerance, _LEAST_CUT))
            largest = np.abs(model.constraint_cost.floats).max() / float(1 - model.discount)
            self.margin = Fraction(largest * float(model.discount) ** self._steps * (1 + 1e-6))
        self._chain = self._as_model(self._by_step() if layered else self._by_state())

    def risk(self, term: PenaltyTerm) -> tuple[Bracket, bool]:
        """A bracket in the user's units, and whether it closed to the tolerance."""
        if self._chain.longest_episode == 0:  # The policy stays for ever where nothing is spent.
            return (term.of_law(Law([0], [1])),) * 2, True
        own = dataclasses.replace(term, total=self._chain.constraint_name, sign=term.sign * self.model.constraint_sign)
        refinement = Refinement(Programme.on(self._chain, ((Fraction(1), own),), (), 1), self.tolerance, self.limits)
        bracket, closed, _ = least_risk_bracket(refinement, self.margin)
        low, high = sorted(term.shown(end if term.slope else min(end, 1.0)) for end in bracket)
        return (low, high), closed

    def _moves(self, step: int, state: Ints, memory: Floats) -> tuple[Ints, Ints, Floats]:
        """Every outcome that can follow: the index of its situation, the outcome, and its probability."""
        model, t = self.model, self.model.transitions
        probabilities = checked(model, step, state, memory, self.policy.recall(step, state, memory))
        node, pair = expand(t.first_pair, state)
        played = probabilities[node, t.action[pair]]
        node, pair, played = node[played > 0], pair[played > 0], played[played > 0]
        self._outcomes += int((t.first_outcome[pair + 1] - t.first_outcome[pair]).sum())
        self.limits.check(OUTCOME_SIZE * self._outcomes, "the policy's chain")
        choice, outcome = expand(t.first_outcome, pair)
        return node[choice], outcome, played[choice] * t.probability[outcome]

    def _step_numbers(self) -> Iterator[int]:
        return itertools.islice(itertools.count(), self._steps)

    def _by_state(self) -> Iterator[Links]:
        """The nodes are the states. The policy is asked only about those that it reaches."""
        model, state, seen = self.model, self.model.start_states, self.model.ends.copy()
        for step in self._step_numbers():
            state = np.unique(state[~seen[state]])
            if not len(state):
                return
            seen[state] = True
            source, outcome, probability = self._moves(step, state, np.zeros(len(state)))
            source, state = state[source], model.transitions.next_state[outcome]
            yield Links(source, state, outcome, probability)

    def _by_step(self) -> Iterator[Links]:
        """The nodes of step 0 are the states. Each later step adds one for each state and memory that it reaches."""
        model, policy = self.model, self.policy
        node, state, nodes = model.start_states, model.start_states, len(model.states)
        memory: Floats = np.full(len(state), policy.first_memory if isinstance(policy, MemoryPolicy) else 0.0)
        for step in self._step_numbers():
            going = ~model.ends[state]
            node, state, memory = node[going], state[going], memory[going]
            if not len(state):
                return
            source, outcome, probability = self._moves(step, state, memory)
            values, code = np.unique(self._remembered(step, memory[source], outcome), return_inverse=True)
            keys, target = np.unique(model.transitions.next_state[outcome] * len(values) + code, return_inverse=True)
            yield Links(node[source], nodes + target, outcome, probability)
            state, code = np.divmod(keys, len(values))
            node, memory, nodes = nodes + np.arange(len(keys)), values[code], nodes + len(keys)

    def _remembered(self, step: int, memory: Floats, outcome: Ints) -> Floats:
        if not isinstance(self.policy, MemoryPolicy):
            return memory
        paid = self.model.constraint_sign * self.model.constraint_cost.floats[outcome]
        return np.asarray(self.policy.remember(step, memory, paid), float)

    def _as_model(self, layers: Iterator[Links]) -> Model:
        """Its constraint is a cost, and it has no objective."""
        model = self.model
        source, target, outcome, probability = map(np.concatenate, zip(*layers, strict=True))
        nodes, action = range(max(len(model.states), int(target.max()) + 1)), np.zeros(len(source), np.int64)
        numbers = probability, np.zeros(len(source)), model.constraint_cost.take(outcome)
        chain = from_columns(nodes, ["follow"], source, action, target, *numbers)
        return dataclasses.replace(chain, start=model.start, discount=model.discount, horizon=model.horizon)
