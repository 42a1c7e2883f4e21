"""Goals of means alone, which need no budget: sweeps over the model's own states."""

from collections.abc import Iterator

import numpy as np

from dp.limits import Limits
from dp.methods.base import Method, Shares, Sweep, Weights
from dp.methods.neutral import neutral_optimum
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import ChoicePolicy, Policy, StatePolicy
from dp.programme import Programme


class StateMethod(Method):
    """Backward induction, for episodes that end. Its policies read the step only where the horizon matters."""

    name = "bellman"

    def __init__(self, programme: Programme, limits: Limits) -> None:
        super().__init__(programme)
        self.limits, self.levels, self._sweeps = limits, {}, 0

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        self._sweeps += 1
        self.limits.tell(f"sweep {self._sweeps} of {len(self.model.states):,} states")
        states, figures = np.arange(len(self.model.states)), np.zeros(len(self.terms))
        for action, mass in self._occupation(self._greedy(weights)):
            figures += self.step_costs[:, self.model.pair_of[states, action]] @ (mass * ~self.model.ends)
        return Sweep(weights, 0, figures[:, None])

    def _greedy(self, weights: Weights) -> np.ndarray:
        """`action[step, state]`, with one step where that serves for all."""
        return neutral_optimum(self.model, self.limits, np.array(weights, float) @ self.step_costs).policy.action

    def _occupation(self, actions: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        """Each step's actions, with the discounted probability of each state there."""
        model, states = self.model, np.arange(len(self.model.states))
        mass = np.bincount(model.start_states, model.start_probabilities, len(states)).astype(float)
        for action in actions:
            # Without a cycle, one pass in place meets each state after its predecessors.
            later = np.zeros_like(mass) if model.clocked else mass
            order = model.successors_first[0][::-1]
            _push(model.transitions, order, self.model.pair_of[states, action], float(model.discount), mass, later)
            yield action, mass
            mass = later

    def policy(self, candidate: int, shares: Shares) -> Policy:
        """Where it never goes, it plays as the first of the mixture does."""
        first, states = self._greedy(shares[0][0]), np.arange(len(self.model.states))
        if len(shares) == 1:
            return ChoicePolicy(first, len(self.model.actions))
        self.limits.check(4 * first.size * len(self.model.actions), "the policy's table")
        flow = np.zeros((*first.shape, len(self.model.actions)))
        for weights, share in shares:
            for table, (action, mass) in zip(flow, self._occupation(self._greedy(weights)), strict=True):
                table[states, action] += share * mass
        step, state = np.nonzero(~flow.any(axis=2))
        flow[step, state, first[step, state]] = 1
        return StatePolicy(flow / flow.sum(axis=2, keepdims=True))


@kernel
def _push(t: Transitions, order: Ints, pair: Ints, gamma: float, mass: Floats, later: Floats) -> None:
    for state in order:
        if mass[state] > 0 and pair[state] >= 0:
            for outcome in range(t.first_outcome[pair[state]], t.first_outcome[pair[state] + 1]):
                later[t.next_state[outcome]] += gamma * mass[state] * t.probability[outcome]
