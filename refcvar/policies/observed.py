"""A policy on features, as the policy on states that it amounts to on a model."""

from typing import Protocol, runtime_checkable

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.jit import kernel
from dp.policy import MemoryPolicy, Policy, has_budget
from refcvar.simulators.base import Simulator
from refcvar.simulators.observed import ObservedModel, has_jitter

_BATCH = 32_768  # Pairs of a copy and a memory.


@runtime_checkable
class Crossing(Protocol):
    """A policy whose work on an observation can serve many budgets, which makes exact grading far cheaper."""

    def across(self, step: int, observations: Floats, memory: Floats) -> Floats:
        """`recall` for each memory with each observation, as `[memory, observation, action]`."""


class ObservedPolicy(Policy):
    """The mean of the policy `on_features` over `points[state]`, each confined to the `legal` actions as in play.

    The copy is drawn afresh at each visit and changes nothing but the action, so episodes have the same law under both.
    """

    def __init__(self, on_features: Policy, points: Floats, legal: Bools) -> None:
        self.on_features, self.points, self.legal = on_features, points, legal
        self.reads_step, self.reads_spent = on_features.reads_step, on_features.reads_spent
        self.changes_within = on_features.changes_within

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        return self.recall(step, state, spent)

    def recall(self, step: int, state: Ints, memory: Floats) -> Floats:
        state = np.atleast_1d(state)
        memory = np.broadcast_to(np.asarray(memory, float), len(state))
        result, order = np.zeros((len(state), self.legal.shape[1])), np.argsort(state, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(state[order])) + 1):
            if len(rows) and self.legal[state[rows[0]]].any():
                result[rows] = self._in_state(step, int(state[rows[0]]), memory[rows])
        return result

    def _in_state(self, step: int, state: int, memory: Floats) -> Floats:
        distinct, place = np.unique(memory if has_budget(self) else np.zeros(len(memory)), return_inverse=True)
        size = max(1, _BATCH // self.points.shape[1])
        answers = (self._across(step, state, distinct[first : first + size]) for first in range(0, len(distinct), size))
        return np.concatenate([_mean_as_played(one, self.legal[state]) for one in answers])[place]

    def _across(self, step: int, state: int, memory: Floats) -> Floats:
        policy, points = self.on_features, self.points[state]
        if isinstance(policy, Crossing):
            weights = policy.across(step, points, memory)
        else:
            weights = np.asarray(policy.recall(step, np.tile(points, (len(memory), 1)), memory.repeat(len(points))))
        shape = len(memory), len(points), self.legal.shape[1]
        if (
            weights.shape not in (shape, (shape[0] * shape[1], shape[2]))
            or not 0 <= weights.min() <= weights.max() < np.inf
        ):
            raise InputError(
                f"at step {step} the policy's answer is unusable; return {shape[2]} probabilities for each observation"
            )
        return np.ascontiguousarray(weights, float).reshape(shape)


class ObservedMemoryPolicy(ObservedPolicy, MemoryPolicy):
    """The same for a policy with a memory of its own, which follows the costs and so does not depend on the copy."""

    on_features: MemoryPolicy

    def __init__(self, on_features: MemoryPolicy, points: Floats, legal: Bools) -> None:
        super().__init__(on_features, points, legal)
        self.first_memory = on_features.first_memory

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        if step:
            raise InputError("this policy keeps a memory of its own in place of spent; play it with refcvar.Controller")
        return self.recall(step, state, np.full(np.size(state), self.first_memory))

    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        return self.on_features.remember(step, memory, constraint)


def on_states(problem: Model | Simulator, learned: Policy) -> Policy:
    """A policy that was `learned` on the problem's simulator, in the form that the problem grades."""
    return _averaged(problem, learned) if isinstance(problem, ObservedModel) and has_jitter(problem) else learned


def as_observed_on(problem: Model | Simulator, policy: Policy) -> Policy:
    """A policy on features sees those of the problem in hand. On a plain model, it keeps its own."""
    if not isinstance(policy, ObservedPolicy):
        return policy
    if isinstance(problem, Simulator) and problem.states is None:
        # Its labels go along only to say that its `spent` is not the usual total, which a simulator then refuses.
        return policy.on_features.labelled(policy.labels if policy.labels and not policy.labels.default else None)
    if not isinstance(problem, ObservedModel) or policy.points is problem.points:
        return policy
    if (given := problem.points.shape[2]) != (known := policy.points.shape[2]):
        raise InputError(f"the policy was learned on {known} features, and the model shows {given}; give as many")
    labels = policy.labels
    if labels and list(map(str, labels.actions)) != list(map(str, problem.actions)):
        raise InputError(
            "the policy was learned on other actions, or another order of them; use one made for this model"
        )
    labels = labels and labels._replace(states=problem.states, actions=problem.actions)
    return _averaged(problem, policy.on_features).labelled(labels)


def _averaged(model: ObservedModel, policy: Policy) -> Policy:
    if isinstance(policy, MemoryPolicy):
        return ObservedMemoryPolicy(policy, model.points, model.legal)
    return ObservedPolicy(policy, model.points, model.legal)


@kernel
def _mean_as_played(weights: Floats, legal: Bools) -> Floats:
    """Over the copies in `weights[memory, copy, action]`. If one has no legal weight, the policy has no answer."""
    memories, copies, actions = weights.shape
    mean = np.zeros((memories, actions))
    for row in range(memories):
        for copy in range(copies):
            total = 0.0
            for action in range(actions):
                total += weights[row, copy, action] * legal[action]
            if total == 0:
                mean[row] = 0
                break
            for action in range(actions):
                mean[row, action] += weights[row, copy, action] * legal[action] / total
    return mean / copies
