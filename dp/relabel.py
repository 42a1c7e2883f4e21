"""A policy belongs to labels: on a model that numbers them otherwise, it is translated."""

import contextlib
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.policy import Labels, MemoryPolicy, Policy, Situations


def labels_of(model: Model) -> Labels:
    return Labels(model.states, model.actions, model.constraint_sign)


def fitted(policy: Policy, model: Model) -> Policy:
    """The policy in the model's numbering. One that was made for no model is taken to be in it already."""
    if policy.labels is None or policy.labels == labels_of(model):
        return policy
    if isinstance(policy, MemoryPolicy):
        return _RelabelledMemory(policy, policy.labels, model)
    return _Relabelled(policy, policy.labels, model)


def places(index: Callable[[Hashable], int], labels: Sequence[Hashable]) -> Ints:
    """Where each label is in the model, or -1."""
    found = np.full(len(labels), -1)
    for place, label in enumerate(labels):
        with contextlib.suppress(InputError):
            found[place] = index(label)
    return found


class _Relabelled(Policy):
    """A label that the two do not share is an error once the policy comes to it."""

    def __init__(self, policy: Policy, own: Labels, model: Model) -> None:
        self.policy, self.own, self.labels, self.sign = policy, own, labels_of(model), own.sign * model.constraint_sign
        self.reads_step, self.reads_spent = policy.reads_step, policy.reads_spent
        self.states, self.actions = model.states, len(model.actions)
        self.own_state, self.action = np.full(len(model.states), -1), places(model.action_index, own.actions)
        found = places(model.state_index, own.states)
        self.own_state[found[found >= 0]] = np.flatnonzero(found >= 0)

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        return self._columns(self.policy(step, self._state(state), self.sign * np.asarray(spent)))

    def at(self, step: int, situations: Situations) -> Floats:
        own = Situations(self._state(situations.state), situations.level, situations.levels.times(self.sign))
        return self._columns(self.policy.at(step, own))

    def _state(self, state: Ints) -> Ints:
        own = self.own_state[state]
        if (own < 0).any():
            label = str(self.states[state[own.argmin()]])
            raise InputError(f"the policy's model has no state {label!r}; use a policy made for this model")
        return own

    def _columns(self, own: Floats) -> Floats:
        if (lacking := own.any(axis=0) & (self.action < 0)).any():
            label = str(self.own.actions[lacking.argmax()])
            raise InputError(f"the policy plays {label!r}, which this model lacks; use one made for this model")
        rows = np.zeros((len(own), self.actions))
        rows[:, self.action[self.action >= 0]] = own[:, self.action >= 0]
        return rows


class _RelabelledMemory(_Relabelled, MemoryPolicy):
    policy: MemoryPolicy

    def __init__(self, policy: MemoryPolicy, own: Labels, model: Model) -> None:
        super().__init__(policy, own, model)
        self.first_memory = policy.first_memory

    def recall(self, step: int, state: Ints, memory: Floats) -> Floats:
        return self._columns(self.policy.recall(step, self._state(state), memory))

    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        return self.policy.remember(step, memory, self.sign * constraint)
