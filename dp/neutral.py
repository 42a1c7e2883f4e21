"""The risk-neutral optimum, which needs no budget."""

import numpy as np

from dp.arrays import Floats, Ints
from dp.errors import InputError, TooLargeError
from dp.jit import kernel
from dp.model import Model, Transitions
from dp.policy import ChoicePolicy

MAX_CELLS = 500_000_000


def neutral_optimum(model: Model) -> tuple[float, ChoicePolicy]:
    """The least mean cost, and a deterministic policy that has it."""
    if model.endless:
        raise InputError("an endless model has no exact answer; give a --horizon")
    states, gamma = len(model.states), float(model.discount)
    steps = model.horizon if model.clocked and model.horizon else 1
    if steps * states > MAX_CELLS:
        raise TooLargeError(
            f"{steps:,} steps of {states:,} states are past the limit of {MAX_CELLS:,}; use fewer steps"
        )
    order = model.successors_first[0]
    value = np.zeros(states)
    action = np.zeros((steps, states), np.int32)
    for step in reversed(range(steps)):
        # Without a clock there is no cycle, and one pass in place meets each state after its successors.
        backup(model.transitions, order, gamma, value.copy() if model.clocked else value, value, action[step])
    return float(model.start_probabilities @ value[model.start_states]), ChoicePolicy(action, len(model.actions))


@kernel
def backup(t: Transitions, order: Ints, gamma: float, later: Floats, value: Floats, action: np.ndarray) -> None:
    """`value[x] = min over a of E[C + gamma later[x']]`, for the states in `order`."""
    for state in order:
        for pair in range(t.first_pair[state], t.first_pair[state + 1]):
            to_go = 0.0
            for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                to_go += t.probability[outcome] * later[t.next_state[outcome]]
            q = t.mean_cost[pair] + gamma * to_go
            if pair == t.first_pair[state] or q < value[state]:
                value[state], action[state] = q, t.action[pair]
