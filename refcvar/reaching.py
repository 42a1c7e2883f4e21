"""The situations that a policy can reach. One where it has no answer is an error."""

from collections.abc import Iterator

import numpy as np

from dp.arrays import Floats, Ints, expand
from dp.evaluate import Visit, Walk, checked, steps_until
from dp.model import Model
from dp.policy import Policy

_ROUNDING = 1e-16


def steps_that_count(model: Model) -> int:
    """The longest episode, or the step from which an endless model's costs are below rounding."""
    return model.longest_episode or steps_until(model, _ROUNDING)


def visits(model: Model, policy: Policy, *, spend: bool, limit: int) -> Iterator[Visit]:
    finite = model.with_options(horizon=steps_that_count(model)) if model.endless else model
    return iter(Walk(finite, policy, spend=spend, limit=limit))


def reached_states(model: Model, policy: Policy) -> tuple[Ints, Floats]:
    """For a policy that reads only the state: where it can come to decide, and its probabilities there."""
    t, seen = model.transitions, np.zeros(len(model.states), np.bool_)
    arrived, states, answers = model.start_states, [], []
    for step in range(model.horizon or len(seen)):
        state = np.unique(arrived[~seen[arrived] & ~model.ends[arrived]])
        if not len(state):
            break
        seen[state], spent = True, np.zeros(len(state))
        states.append(state)
        answers.append(checked(model, step, state, spent, policy(step, state, spent)))
        node, pair = expand(t.first_pair, state)
        arrived = t.next_state[expand(t.first_outcome, pair[answers[-1][node, t.action[pair]] > 0])[1]]
    return np.concatenate(states), np.concatenate(answers)
