"""Where the episodes of a finite decision process can go, and for how long."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dp.clock import Clock
from dp.errors import InputError
from dp.law import SUM_TOLERANCE
from dp.model.ending import safe_pairs
from dp.model.labels import LabelIndex
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.exact import Column, Number, exact, whole
from dp.numerics.graphs import distances
from dp.numerics.jit import kernel

Start = Hashable | Mapping[Any, Number]


class Transitions(NamedTuple):
    """The arrays that kernels read. A pair is a state with one of its actions.

    State `x` owns pairs `first_pair[x]:first_pair[x + 1]`, and pair `p` owns outcomes
    `first_outcome[p]:first_outcome[p + 1]`. A state without pairs ends the episode.
    """

    first_pair: Ints
    action: Ints
    mean_cost: Floats
    first_outcome: Ints
    next_state: Ints
    probability: Floats
    cost: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Process:
    """A model, apart from its totals.

    Two kinds of state have no pairs although the episode has not arrived anywhere: the `unexplored`, which lie at the
    horizon of a function's model, and the `dead_ends`, which stay put for free and never reach the target.
    """

    states: Sequence[Hashable]
    actions: tuple[Hashable, ...]
    transitions: Transitions
    written_probability: Column
    start: Mapping[int, Fraction]
    discount: Fraction = Fraction(1)
    horizon: int | None = None
    name: str = "model"
    unexplored: tuple[int, ...] = ()
    dead_ends: tuple[int, ...] = ()

    def with_options(
        self, *, start: Start | None = None, horizon: int | None = None, discount: Number | None = None
    ) -> Self:
        """The same outcomes with another start, horizon or discount. What is left out stays as it is.

        Args:
            start: A state's label, or a dictionary of labels and probabilities.
            horizon: The most decisions in an episode.
            discount: Above 0, and 1 at most.

        Returns:
            A new model.

        Raises:
            InputError: An option is out of range, the start is an end, or nothing can end an undiscounted episode.

        Examples:
            >>> import refcvar
            >>> refcvar.load("two-arm").with_options(horizon=3).horizon
            3
        """
        gamma = self.discount if discount is None else exact(discount, "discount")
        if not 0 < gamma <= 1:
            raise InputError(f"discount is {discount}; give a number above 0 and at most 1")
        model = dataclasses.replace(
            self,
            start=self.start if start is None else self._start_law(start),
            horizon=self.horizon if horizon is None else whole(horizon, "horizon"),
            discount=gamma,
        )
        if self.unexplored and (model.start.keys() - self.start.keys() or (model.horizon or 0) > (self.horizon or 0)):
            raise InputError(f"{self.name} was explored for {self.horizon} steps from its start; explore it again")
        model._check_episodes()
        return model

    def _check_episodes(self) -> None:
        if self.ends[self.start_states].all():
            first = str(self.states[self.start_states[0]])
            raise InputError(f"the start {first!r} ends the episode at once; give a `start=` that has actions")
        if self.is_shortest_path and (stuck := [x for x in self.start if self.safety[1][x] < 0]):
            start, traps = str(self.states[stuck[0]]), np.flatnonzero(self.reachable & ~self.may_end)
            cause = f"the model has a cycle, and no end state can be reached from {start!r}"
            if self.may_end[stuck[0]]:
                trap = str(self.states[traps[0]])
                cause = f"every policy can come from {start!r} to a trap, as {trap!r} never reaches the target"
            raise InputError(f"{cause}; give a `horizon=` or a `discount=` below 1")

    def _start_law(self, start: Start) -> dict[int, Fraction]:
        law: dict[int, Fraction] = {}
        for label, p in (start if isinstance(start, Mapping) else {start: 1}).items():
            state = self.state_index(label)
            law[state] = law.get(state, 0) + exact(p, f"the start probability of {label!r}")
        total = sum(law.values(), Fraction(0))
        if abs(total - 1) > SUM_TOLERANCE or min(law.values()) < 0:
            raise InputError(f"the start probabilities sum to {float(total):g}; make them non-negative with a sum of 1")
        return {state: p / total for state, p in sorted(law.items()) if p > 0}

    def state_index(self, label: Hashable) -> int:
        """The number by which policies and arrays know a state.

        Args:
            label: The state's label, in any spelling of its value.

        Returns:
            Its place in `states`.

        Raises:
            InputError: There is no such state.

        Examples:
            >>> import refcvar
            >>> refcvar.load("two-arm").state_index("end")
            1
        """
        return self._state_indices.find(label)

    def action_index(self, label: Hashable) -> int:
        """The number by which policies and arrays know an action.

        Args:
            label: The action's label, in any spelling of its value.

        Returns:
            Its place in `actions`.

        Raises:
            InputError: There is no such action.

        Examples:
            >>> import refcvar
            >>> refcvar.load("two-arm").action_index("risky")
            1
        """
        return self._action_indices.find(label)

    @cached_property
    def _state_indices(self) -> LabelIndex:
        return LabelIndex(self.states, "state")

    @cached_property
    def _action_indices(self) -> LabelIndex:
        return LabelIndex(self.actions, "action")

    @cached_property
    def start_states(self) -> Ints:
        return np.array(list(self.start), np.int64)

    @cached_property
    def start_probabilities(self) -> Floats:
        return np.array([float(p) for p in self.start.values()])

    @cached_property
    def ends(self) -> Bools:
        """Which states end the episode."""
        return np.diff(self.transitions.first_pair) == 0

    @cached_property
    def true_ends(self) -> Bools:
        """Which states an episode arrives at: the `ends` that are neither `unexplored` nor `dead_ends`."""
        ends = self.ends.copy()
        ends[[*self.unexplored, *self.dead_ends]] = False
        return ends

    @cached_property
    def reachable(self) -> Bools:
        """Which states some policy can reach from the start, given time."""
        return np.bincount(self.successors_first[0], minlength=len(self.states)) > 0

    @property
    def unreachable_states(self) -> tuple[Hashable, ...]:
        """The labels of the others."""
        return tuple(self.states[state] for state in np.flatnonzero(~self.reachable).tolist())

    @cached_property
    def next_state_or_end(self) -> Ints:
        """Each outcome's next state, or the number of states if it ends the episode."""
        return np.where(self.ends[self.transitions.next_state], len(self.states), self.transitions.next_state)

    @cached_property
    def pair_state(self) -> Ints:
        return np.repeat(np.arange(len(self.states)), np.diff(self.transitions.first_pair))

    @cached_property
    def state_first_outcome(self) -> Ints:
        """State `x` owns outcomes `state_first_outcome[x]:state_first_outcome[x + 1]`."""
        return self.transitions.first_outcome[self.transitions.first_pair]

    @cached_property
    def legal(self) -> Bools:
        """`legal[state, action]`."""
        legal = np.zeros((len(self.states), len(self.actions)), np.bool_)
        legal[self.pair_state, self.transitions.action] = True
        return legal

    @cached_property
    def pair_of(self) -> Ints:
        """`pair_of[state, action]`, or -1 where that is not legal."""
        pair = np.full(self.legal.shape, -1)
        pair[self.pair_state, self.transitions.action] = np.arange(len(self.pair_state))
        return pair

    @cached_property
    def successors_first(self) -> tuple[Ints, int]:
        """The reachable states, each after its successors, and the longest episode (-1 if there is a cycle)."""
        return _depth_first(self.state_first_outcome, self.transitions.next_state, self.start_states)

    @property
    def longest_episode(self) -> int | None:
        """The most decisions that an episode can take; None if there is no limit."""
        depth = self.successors_first[1]
        return self.horizon if depth < 0 else min(depth, self.horizon or depth)

    @property
    def clock(self) -> Clock:
        return Clock(float(self.discount), self.longest_episode)

    @property
    def endless(self) -> bool:
        return self.horizon is None and self.longest_episode is None

    @property
    def is_shortest_path(self) -> bool:
        """Whether nothing but the policy makes an episode end, or keeps its totals finite."""
        if self.horizon is not None or self.discount < 1:
            return False
        return self.endless or bool(self.reachable[list(self.dead_ends)].any())

    @property
    def is_discounted_for_ever(self) -> bool:
        return self.endless and self.discount < 1

    @cached_property
    def safety(self) -> tuple[Bools, Ints]:
        """The pairs that leave an episode sure to end under some policy, and how few take each state to an end."""
        t = self.transitions
        return safe_pairs(t.first_pair, t.first_outcome, t.next_state, self.true_ends)

    @cached_property
    def may_end(self) -> Bools:
        """The states from which an end can be reached at all."""
        every = np.ones(len(self.transitions.next_state), np.bool_)
        return distances(self.state_first_outcome, self.transitions.next_state, every, self.true_ends) >= 0

    @property
    def clocked(self) -> bool:
        """Whether the horizon can cut an episode short, so that the best action can depend on the step."""
        return self.horizon is not None and not 0 <= self.successors_first[1] <= self.horizon

    @property
    def always_ends(self) -> bool:
        """Whether every episode reaches one of the `true_ends`, whatever the policy."""
        return not (self.clocked or self.endless or self.unexplored or self.dead_ends)


@kernel
def _depth_first(first: Ints, successor: Ints, roots: Ints) -> tuple[Ints, int]:
    size = len(first) - 1
    cursor = first[:-1].copy()
    depth = np.zeros(size, np.int64)
    opened, closed = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    stack, order = np.empty(size, np.int64), np.empty(size, np.int64)
    count, longest, cyclic = 0, 0, False
    for root in roots:
        top = -1 if opened[root] else 0
        stack[0], opened[root] = root, True
        while top >= 0:
            x = stack[top]
            if cursor[x] == first[x + 1]:
                order[count], closed[x] = x, True
                count, top = count + 1, top - 1
            elif opened[successor[cursor[x]]]:
                cyclic |= not closed[successor[cursor[x]]]
                depth[x] = max(depth[x], depth[successor[cursor[x]]] + 1)
                cursor[x] += 1
            else:
                top += 1
                stack[top] = successor[cursor[x]]
                opened[stack[top]] = True
        longest = max(longest, depth[root])
    return order[:count], -1 if cyclic else longest
