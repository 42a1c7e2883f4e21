"""The way back from an environment's agent to a policy on the model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Floats, Ints
from dp.policy import FunctionPolicy, Policy, as_numpy
from dp.relabel import labels_of
from refcvar.gym.rules import Rules


def agent_policy(rules: Rules, function: Callable[..., Any], masked: bool) -> Policy:
    probabilities = partial(_probabilities, rules, function, masked)  # Unlike a closure, this can be pickled.
    policy = FunctionPolicy(probabilities, reads_step=rules.observe_step, reads_spent=rules.budget is not None)
    return policy.labelled(labels_of(rules.model))


def _probabilities(
    rules: Rules, function: Callable[..., Any], masked: bool, step: int, state: Ints, spent: Floats
) -> Floats:
    model, state = rules.model, np.array(state, np.int64, ndmin=1)
    cost = model.constraint_sign * np.broadcast_to(spent, len(state))
    total = np.zeros((len(state), len(model.actions)))
    for copy in range(rules.copies):
        seen = rules.observations(step, state.copy(), cost, copy)
        answer = function(seen, model.legal[state]) if masked else function(seen)
        total += _as_played(rules, state, _rows(as_numpy(answer), *total.shape))
    return total / rules.copies


def _as_played(rules: Rules, state: Ints, rows: Floats) -> Floats:
    if rules.illegal == "raise":
        return rows
    played = rows * rules.model.legal[state]
    played[np.arange(len(state)), rules.stand_in[state]] += (rows - played).sum(axis=1)
    return played


def _rows(answer: np.ndarray, count: int, actions: int) -> Floats:
    if answer.shape == (count,) and answer.dtype.kind in "iu":
        answer = answer[:, None] == np.arange(actions)
    # The tolerance is for a softmax in single precision.
    if answer.shape != (count, actions) or not ((answer >= 0).all() and np.allclose(answer.sum(axis=1), 1, 0, 1e-5)):
        raise InputError(
            f"the agent's answer for {count} observations is unusable; return an action from 0 to {actions - 1} "
            f"for each, or a row of {actions} probabilities that sum to 1"
        )
    return answer / answer.sum(axis=1, keepdims=True, dtype=float)
