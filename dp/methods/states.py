"""Goals of means alone, which need no budget: sweeps over the model's own states."""

from collections.abc import Iterator

import numpy as np

from dp.limits import Limits
from dp.methods.base import Method, Shares, Sweep, Weights
from dp.methods.neutral import backup, neutral_optimum
from dp.model import Transitions
from dp.numerics.arrays import Floats, Ints, expand
from dp.numerics.jit import kernel
from dp.policy import ChoicePolicy, Policy, StatePolicy
from dp.programme import Programme

_BACKUPS, _MOST_IMPROVEMENTS = 3, 1000
_IMPROVEMENT = 1e-14  # A smaller relative gain is rounding.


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


class StationaryMethod(StateMethod):
    """Policy iteration, for endless discounted models. Each sweep starts from the last one's values."""

    def __init__(self, programme: Programme, limits: Limits) -> None:
        super().__init__(programme, limits)
        from dp.numerics.chains import DiscountedChains  # scipy.sparse is slow to import.

        self.rounding = max(self.rounding, 4e-15 / float(1 - self.model.discount))
        self._states = np.flatnonzero(self.model.reachable & ~self.model.ends)
        self._chains = DiscountedChains(*self._moves(), float(self.model.discount))
        self._start = np.zeros(len(self.model.states))
        self._start[self.model.start_states] = self.model.start_probabilities
        self._values, self._found = np.zeros(len(self.model.states)), dict[Weights, np.ndarray]()

    def _moves(self) -> tuple[tuple[Floats, Ints, Ints, int], Ints]:
        """From each pair to the states that go on, as the parts of a sparse matrix, and each pair's own state."""
        t, place = self.model.transitions, np.full(len(self.model.states), -1)
        place[self._states] = np.arange(len(self._states))
        pair, outcome = expand(t.first_outcome, np.arange(len(t.action)))
        owner = place[self.model.pair_state]
        going = (place[t.next_state[outcome]] >= 0) & (owner[pair] >= 0)
        return (t.probability[going], pair[going], place[t.next_state[going]], len(t.action)), owner

    def _greedy(self, weights: Weights) -> np.ndarray:
        if weights not in self._found:  # A second search might settle a tie the other way.
            self._found[weights] = self._improved(np.array(weights, float) @ self.step_costs)[None]
        return self._found[weights]

    def _improved(self, cost: Floats) -> np.ndarray:
        t, states, values = self.model.transitions._replace(mean_cost=cost), self._states, self._values
        order, gamma = self.model.successors_first[0], float(self.model.discount)
        action, tried = np.zeros(len(values), np.int32), set[bytes]()
        for _ in range(_MOST_IMPROVEMENTS):
            for _ in range(_BACKUPS):  # They carry an improvement further, at little cost.
                backup(t, order, gamma, values, values, action)
            pair = self.model.pair_of[states, action[states]]
            values[states] = self._chains.values(pair, cost[pair], values[states])
            # Each round improves the policy, so only rounding can bring one back: it is tied for the best.
            if _is_greedy(t, states, pair, gamma, values) or pair.tobytes() in tried:
                return action
            tried.add(pair.tobytes())
        raise ArithmeticError("policy iteration did not settle")

    def _occupation(self, actions: np.ndarray) -> Iterator[tuple[np.ndarray, Floats]]:
        mass, states = np.zeros(len(self.model.states)), self._states
        mass[states] = self._chains.visits(self.model.pair_of[states, actions[0, states]], self._start[states])
        yield actions[0], mass


@kernel
def _push(t: Transitions, order: Ints, pair: Ints, gamma: float, mass: Floats, later: Floats) -> None:
    for state in order:
        if mass[state] > 0 and pair[state] >= 0:
            for outcome in range(t.first_outcome[pair[state]], t.first_outcome[pair[state] + 1]):
                later[t.next_state[outcome]] += gamma * mass[state] * t.probability[outcome]


@kernel
def _is_greedy(t: Transitions, states: Ints, played: Ints, gamma: float, values: Floats) -> bool:
    for state, own in zip(states, played):  # noqa: B905
        least, its_size, its_own = np.inf, 0.0, 0.0
        for pair in range(t.first_pair[state], t.first_pair[state + 1]):
            q, size = t.mean_cost[pair], abs(t.mean_cost[pair])
            for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                to_go = gamma * t.probability[outcome] * values[t.next_state[outcome]]
                q, size = q + to_go, size + abs(to_go)
            least = min(least, q)
            if pair == own:
                its_own, its_size = q, size
        if its_own - least > _IMPROVEMENT * its_size + 1e-300:
            return False
    return True
