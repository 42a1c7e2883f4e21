"""A policy belongs to labels: on a model that numbers them otherwise, it is translated.

It also belongs to the total that it reads as `spent`, and is never shown another.
"""

import contextlib
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.policy import Labels, MemoryPolicy, Policy, Situations, has_budget

_STANDARD_HEADINGS = ("cost", "reward", "constraint_cost")


def labels_of(model: Model) -> Labels:
    base, name = model.viewing or model, model.constraint_name
    default = name == base.constraint_name
    total = None if default and name in _STANDARD_HEADINGS else name
    return Labels(model.states, model.actions, base.constraint_sign, total, default)


def fitted(policy: Policy, model: Model) -> Policy:
    """The policy in the model's numbering. One that was made for no model is taken to be made for this one."""
    view, policy = tracked(policy, model)
    return policy if view is model else OtherTotalPolicy(policy, view)


def tracked(policy: Policy, model: Model) -> tuple[Model, Policy]:
    """The view of the model whose constraint cost is the policy's `spent`, and the policy in its numbering."""
    policy = policy.policy if isinstance(policy, OtherTotalPolicy) else policy
    if (own := policy.labels) is None:
        return model, policy
    base, sign = model.viewing or model, 1
    if has_budget(policy):
        if own.total is not None and (base.has_total(own.total) or not own.default):
            name = _total_name(base, own.total)
        else:
            name, sign = base.constraint_name, own.sign * base.constraint_sign
        model = model if name == model.constraint_name else model.viewed(constraint=(name, base.total_sign(name)))
    if sign > 0 and (own.states, own.actions) == (model.states, model.actions):
        return model, policy
    if isinstance(policy, MemoryPolicy):
        return model, _RelabelledMemory(policy, own, model, sign)
    return model, _Relabelled(policy, own, model, sign)


def _total_name(model: Model, total: str) -> str:
    if not model.has_total(total):
        raise InputError(f"the policy tracks the total {total!r}, which this model lacks; use one made for this model")
    return model.total_name(total)


class OtherTotalPolicy(MemoryPolicy):
    """A `policy` whose `spent` is the constraint cost of another `view` of the model than the one in hand.

    To that one it is a policy with a memory. Only code that unpacks it with `tracked` can keep that memory.
    """

    def __init__(self, policy: Policy, view: Model) -> None:
        self.policy, self.view, self.labels = policy, view, labels_of(view)

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        raise self.refusal()

    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        raise self.refusal()

    def refusal(self) -> InputError:
        name = self.view.constraint_name
        return InputError(
            f"the policy's spent is the total {name!r}, and here it would be another; give a goal on that"
        )


def places(index: Callable[[Hashable], int], labels: Sequence[Hashable]) -> Ints:
    """Where each label is in the model, or -1."""
    found = np.full(len(labels), -1)
    for place, label in enumerate(labels):
        with contextlib.suppress(InputError):
            found[place] = index(label)
    return found


class _Relabelled(Policy):
    """A label that the two do not share is an error once the policy comes to it."""

    def __init__(self, policy: Policy, own: Labels, model: Model, sign: int) -> None:
        self.policy, self.own, self.labels, self.sign = policy, own, labels_of(model), sign
        self.reads_step, self.reads_spent = policy.reads_step, policy.reads_spent
        if within := policy.changes_within:
            self.changes_within = within if sign > 0 else (-within[1], -within[0])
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

    def __init__(self, policy: MemoryPolicy, own: Labels, model: Model, sign: int) -> None:
        super().__init__(policy, own, model, sign)
        self.first_memory = policy.first_memory

    def recall(self, step: int, state: Ints, memory: Floats) -> Floats:
        return self._columns(self.policy.recall(step, self._state(state), memory))

    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        return self.policy.remember(step, memory, self.sign * constraint)
