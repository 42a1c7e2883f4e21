"""The risk-neutral optimum, which needs no budget."""

from typing import NamedTuple

import numpy as np

from dp.limits import TRANSITION_SIZE, Limits
from dp.model import Model, Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import ChoicePolicy

_ROUNDING = 4e-16
_BATCH_WORK = 50_000_000  # The transitions of one kernel call, so that Ctrl-C is heard.


class NeutralOptimum(NamedTuple):
    """The least mean cost from the start and from each state, to within `error`, and a policy that has it."""

    mean: float
    values: Floats
    error: float
    policy: ChoicePolicy


def neutral_optimum(model: Model, limits: Limits, cost: Floats | None = None) -> NeutralOptimum:
    """Backward induction, on each pair's `cost` if given. An endless model is iterated until only rounding is left."""
    t = model.transitions if cost is None else model.transitions._replace(mean_cost=cost)
    gamma, order = float(model.discount), model.successors_first[0]
    steps = model.horizon if model.clocked and model.horizon else 1
    rounds = int(np.log(_ROUNDING) / np.log1p(max(float(model.discount - 1), -0.99) or -1e-300)) + 1
    rounds = rounds if model.endless else steps
    work = rounds * (len(t.cost) * TRANSITION_SIZE + 10)
    limits.check(max(2 * steps * len(model.states), work), f"dynamic programming over {rounds:,} steps")
    values, action, change = np.zeros(len(model.states)), np.zeros((steps, len(model.states)), np.int32), 0.0
    batch = 1 + _BATCH_WORK // len(t.cost)
    for done in range(0, rounds, batch) if model.endless else ():
        if not (change := _settle(t, order, gamma, values, action[0], min(batch, rounds - done))):
            break
    for step in () if model.endless else reversed(range(steps)):
        # Without a cycle, one pass in place meets each state after its successors.
        backup(t, order, gamma, values.copy() if model.clocked else values, values, action[step])
    error = (change + _ROUNDING * np.abs(values).max()) / float(1 - model.discount) if model.endless else 0.0
    mean = float(model.start_probabilities @ values[model.start_states])
    return NeutralOptimum(mean, values, float(error), ChoicePolicy(action, len(model.actions)))


@kernel
def backup(t: Transitions, order: Ints, gamma: float, later: Floats, values: Floats, action: np.ndarray) -> float:
    """`values[x] = min over a of E[C + gamma later[x']]`, for the states in `order`. Returns the largest change."""
    change = 0.0
    for state in order:
        least = 0.0
        for pair in range(t.first_pair[state], t.first_pair[state + 1]):
            to_go = 0.0
            for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                to_go += t.probability[outcome] * later[t.next_state[outcome]]
            q = t.mean_cost[pair] + gamma * to_go
            if pair == t.first_pair[state] or q < least:
                least, action[state] = q, t.action[pair]
        change, values[state] = max(change, abs(least - values[state])), least
    return change


@kernel
def _settle(t: Transitions, order: Ints, gamma: float, values: Floats, action: np.ndarray, rounds: int) -> float:
    """Backups in place, until one changes nothing. Returns the last change."""
    change = np.inf
    while change and rounds:
        change, rounds = backup(t, order, gamma, values, values, action), rounds - 1
    return change
