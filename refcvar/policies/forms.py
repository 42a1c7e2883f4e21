"""The forms in which users have their policies, each turned into a `Policy`."""

import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dp.errors import InputError
from dp.model import Model
from dp.numerics.exact import exact
from dp.policy import ChoicePolicy, FunctionPolicy, Policy, StatePolicy, as_floats, as_numpy, has_budget
from dp.relabel import OtherTotalPolicy, fitted
from refcvar.gym.wrapping import labelling_model
from refcvar.policies.loading import load_policy
from refcvar.policies.observed import as_observed_on
from refcvar.simulators.base import Simulator

PolicyLike = Policy | Callable[..., Any] | Mapping[Any, Any] | os.PathLike[str] | ArrayLike


def as_policy(model: Model | Simulator, given: PolicyLike) -> Policy:
    """A `Policy`, a batched function, an array, a dict by labels, or the path of a policy file."""
    policy = unfitted(model, given)
    return fitted(policy, model) if isinstance(model, Model) else _for_simulator(model, policy)


def unfitted(model: Model | Simulator, given: PolicyLike) -> Policy:
    """The same, but one that has labels of its own keeps their numbering."""
    if isinstance(given, Policy):
        return as_observed_on(model, given)
    if callable(given):
        return FunctionPolicy(given)
    if isinstance(given, str | os.PathLike):
        return as_observed_on(model, load_policy(model, given))
    if not isinstance(given, Mapping):
        return _from_array(model, given)
    if not isinstance(model, Model):
        raise InputError("a simulator has no labels for a dict to name; give an array or a function")
    return _from_labels(model, given)


def _for_simulator(simulator: Simulator, policy: Policy) -> Policy:
    """A simulator reports one constraint cost, so it cannot play a policy that reads another total."""
    shown, labels = labelling_model(simulator), policy.labels
    policy = fitted(policy, shown) if shown else policy
    if isinstance(policy, OtherTotalPolicy) or (not shown and labels and not labels.default and has_budget(policy)):
        total = policy.view.constraint_name if isinstance(policy, OtherTotalPolicy) else labels and labels.total
        raise InputError(f"the policy tracks the total {total!r}, which a simulator does not report; give the model")
    return policy


def _from_labels(model: Model, choices: Mapping[Any, Any]) -> Policy:
    """`{state: action}` or `{state: {action: probability}}`."""
    table = np.zeros(model.legal.shape)
    for state, choice in choices.items():
        if not isinstance(choice, Mapping | Hashable):
            raise InputError(
                f"the policy has a {type(choice).__name__} for state {state!r}; give an action's label or "
                "{action: probability}, or else one array for all the states"
            )
        for action, share in (choice if isinstance(choice, Mapping) else {choice: 1}).items():
            probability = exact(share, f"the probability of {action!r} in {state!r}")
            table[model.state_index(state), model.action_index(action)] = float(probability)
    return StatePolicy(table)


def _from_array(model: Model | Simulator, given: Any) -> Policy:
    table = _numeric(given)
    states, actions = model.legal.shape if isinstance(model, Model) else (model.states, model.actions)
    if states is None:
        raise InputError("a table needs numbered states; set the simulator's `states`, or give a function")
    has_probabilities = table.ndim <= 3 and table.shape[-2:] == (states, actions)
    has_actions = table.dtype.kind in "iu" and table.ndim <= 2 and table.shape[-1] == states
    if has_probabilities and has_actions:
        raise InputError(
            f"integers of shape {table.shape} may be probabilities [state, action] or actions [step, state]; "
            "give probabilities as floats"
        )
    if not (has_probabilities or has_actions):
        raise InputError(
            f"the policy has shape {table.shape}; give probabilities of shape ({states}, {actions}) or (steps, "
            f"{states}, {actions}), or integer actions of shape ({states},) or (steps, {states}), end states included"
        )
    if table.ndim == (2 if has_actions else 3):
        _check_steps(len(table), model.longest_episode if isinstance(model, Model) else model.horizon)
    return ChoicePolicy(np.atleast_2d(table), actions) if has_actions else StatePolicy(as_floats(table))


def _numeric(given: Any) -> np.ndarray:
    if hasattr(given, "columns"):  # Its rows and columns need not be in the model's order.
        raise InputError("the policy is a data frame; give frame.to_dict('index'), so that its labels are used")
    try:
        table = as_numpy(given)
    except ValueError:
        raise InputError("the policy's rows differ in length; give each state a probability for every action") from None
    if table.dtype.kind not in "biuf" or not table.ndim:
        raise InputError(
            f"the policy is a {type(given).__name__}; give a run's or a solution's .policy, a table of numbers, "
            "a file's path, or a function of (step, state, spent)"
        )
    return table


def _check_steps(steps: int, longest: int | None) -> None:
    if steps != 1 and (longest is None or steps < longest):
        raise InputError(
            f"the policy has {steps} steps, but an episode can take {longest or 'any number'}; "
            "add the others, or wrap probabilities in refcvar.StatePolicy to repeat the last"
        )
