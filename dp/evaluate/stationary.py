"""A policy that reads only the state, on an endless model: its figures solve linear systems."""

from fractions import Fraction

import numpy as np

from dp.evaluate.moments import Moments
from dp.evaluate.stepping import Moves, reached_moves
from dp.methods.paths.network import Network
from dp.model import Model, Transitions
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.graphs import distances, grouped, owners
from dp.policy import Policy

_ROUNDING = 1e-13


class StateChain:
    """The policy's moves from the states that it can reach from `starts`."""

    def __init__(self, model: Model, policy: Policy, starts: Ints, steps: int | None = None) -> None:
        moves, self.model = reached_moves(model, policy, starts, steps), model
        self._first, order = grouped(moves.source, len(model.states))
        self.moves = Moves(moves.source[order], moves.outcome[order], moves.probability[order])
        self.target = model.transitions.next_state[self.moves.outcome]

    def can_reach(self, goal: Bools) -> Bools:
        return distances(self._first, self.target, np.ones(len(self.target), np.bool_), goal) >= 0

    def expected(self, amounts: Floats) -> Floats:
        """Each state's mean of its moves' `amounts`."""
        return np.bincount(self.moves.source, self.moves.probability * amounts, len(self._first) - 1).astype(float)

    def total(self, amounts: Floats, discount: Fraction, among: Bools | None = None) -> Floats:
        """From each state, until the chain ends or is no longer `among` these states."""
        going = np.diff(self._first) > 0
        if not len(states := np.flatnonzero(going if among is None else going & among)):
            return np.zeros(len(going))
        network = self._network(states, discount)
        return np.asarray(network.least(self.expected(amounts)[None])[0][0, network.node])

    def plays(self) -> Floats:
        """How often an episode plays each of the model's pairs, discounted."""
        model, t = self.model, self.model.transitions
        network = self._network(np.flatnonzero(np.diff(self._first)), model.discount)
        mass = np.bincount(network.node[model.start_states], model.start_probabilities, len(network))
        visits = network.push(mass.astype(float), np.ones(len(network.pair)))[0][network.node[self.moves.source]]
        pair = owners(t.first_outcome)[self.moves.outcome]
        return np.bincount(pair, visits * self.moves.probability, len(t.action)).astype(float)

    def _network(self, states: Ints, discount: Fraction) -> Network:
        one_each, unused = np.arange(len(self._first)), np.zeros(0)
        chain = Transitions(one_each, one_each, unused, self._first, self.target, self.moves.probability, unused)
        return Network(chain, states, discount=discount)

    def chance_of_ending(self) -> Floats:
        stuck = ~self.can_reach(self.model.true_ends)
        sure = ~self.can_reach(stuck)
        return sure + self.total(sure[self.target].astype(float), Fraction(1), ~sure & ~stuck)


def stationary_moments(model: Model, policy: Policy) -> Moments:
    """Of the objective, from each start. With no discount, the policy must end.

    The variance is a total too: of each step's own, at the square of the discount.
    """
    chain = StateChain(model, policy, model.start_states, model.clock.steps() if model.discount < 1 else None)
    costs = model.transitions.cost[chain.moves.outcome]
    mean = chain.total(costs, model.discount)
    returns = costs + float(model.discount) * mean[chain.target]
    deviation = returns - chain.expected(returns)[chain.moves.source]
    deviation[np.abs(deviation) <= _ROUNDING * np.abs(returns)] = 0
    variance = chain.total(deviation**2, model.discount**2)
    return Moments(model.start_probabilities, mean[model.start_states], variance[model.start_states].clip(min=0))
