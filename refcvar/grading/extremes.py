"""What a model says of a total under any policy, and so of the episodes that rollouts missed or cut short."""

import math
from typing import NamedTuple

import numpy as np

from dp.model import Model, Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel

_MOST_BACKUPS, _MOST_CAPS = 100_000_000, 4
_ROUNDING = 1e-13


class Ceiling(NamedTuple):
    """Under any policy, the total is at most `total`, plus an excess whose mean is at most `excess`.

    `from_any_state` stands for `total` in the rest of an episode, before its discount.
    """

    total: float
    from_any_state: float
    excess: float = 0.0


class Extremes:
    """Upper bounds on the total of `costs`, which has one for each outcome. Negate them for lower bounds."""

    def __init__(self, model: Model, costs: Floats, usual_size: float) -> None:
        self.mean = _most(model, costs, averaged=True)[0]
        self.sure = Ceiling(*_most(model, costs, averaged=False))
        self.ceilings = [self.sure]
        # Costs past the usual size are also bounded apart, so that their small probabilities count.
        for cap in _caps(costs, usual_size):
            capped = np.minimum(costs, cap)
            excess = _most(model, costs - capped, averaged=True)[0]
            self.ceilings.append(Ceiling(*_most(model, capped, averaged=False), excess))

    def allowance(self, seen: float, unseen: float, cut_weight: float, tail: float) -> float:
        """The most that the mean of the worst `tail` gains from what the rollouts lack.

        That is a mass of `unseen` beyond the greatest total `seen`, and the steps after a cut, at `cut_weight`.
        """
        return min(
            cut_weight * one.from_any_state + (min(unseen, tail) * max(one.total - seen, 0) + one.excess) / tail
            for one in self.ceilings
        )


def least_rest(model: Model, costs: Floats) -> float:
    """A lower bound on what a shortest path pays from any state on. A gain before the last step may recur."""
    gains_on_the_way = (costs < 0) & ~model.ends[model.transitions.next_state]
    return -math.inf if gains_on_the_way.any() else float(costs.min(initial=0))


def _caps(costs: Floats, usual_size: float) -> list[float]:
    """The greatest usual cost, and the greatest of each of the next orders of magnitude that has any."""
    caps = [float(costs[costs <= usual_size].max(initial=0))]
    while len(caps) < _MOST_CAPS and caps[-1] < costs.max():
        caps.append(float(costs[costs <= 10 * costs[costs > caps[-1]].min()].max()))
    return [cap for cap in caps if cap < costs.max()]


def _most(model: Model, costs: Floats, *, averaged: bool) -> tuple[float, float]:
    """The greatest total, or mean total, from the start and from any state that can be reached (0 at least)."""
    clock, reachable = model.clock, model.successors_first[0]
    steps = min(clock.steps(), _MOST_BACKUPS // len(costs) + 1)
    values = _backups(model.transitions, reachable, costs + _ROUNDING * np.abs(costs), clock.discount, steps, averaged)
    # Steps that were not backed up are taken to cost the most that any step does.
    values += clock.remainder(steps) * costs.max(initial=0)
    at_start = values[model.start_states]
    return float(model.start_probabilities @ at_start if averaged else at_start.max()), float(values.max(initial=0))


@kernel
def _backups(t: Transitions, states: Ints, costs: Floats, gamma: float, steps: int, averaged: bool) -> Floats:
    values = np.zeros(len(t.first_pair) - 1)
    for _ in range(steps):
        later = values.copy()
        for state in states:
            for pair in range(t.first_pair[state], t.first_pair[state + 1]):
                mean, worst = 0.0, -np.inf
                for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                    total = costs[outcome] + gamma * later[t.next_state[outcome]]
                    mean, worst = mean + t.probability[outcome] * total, max(worst, total)
                value = mean if averaged else worst
                values[state] = value if pair == t.first_pair[state] else max(values[state], value)
        if (values == later).all():
            break
    return values
