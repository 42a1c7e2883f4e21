"""A finite decision process, stored as sparse outcomes with every sign turned so that less is better."""

import dataclasses
import hashlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dp.clock import Clock
from dp.errors import InputError
from dp.goals import Goal, Neutral
from dp.law import SUM_TOLERANCE
from dp.model.labels import LabelIndex, heading_key
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.exact import Column, Number, as_text, exact, whole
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


class Outcome(NamedTuple):
    """One row of a model in exact numbers and the user's own signs, with states and actions as indices."""

    state: int
    action: int
    next_state: int
    probability: Fraction
    objective: Fraction
    constraint: Fraction


class Total(NamedTuple):
    """A total that a goal can name: the user's number for each outcome, and 1 if more is worse or -1 if it is better.

    In place of a column that cannot be used stands the reason, which is raised only if a goal names it.
    """

    column: Column | str
    sign: int = 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """Make one with `refcvar.load` or `refcvar.from_outcomes`.

    A sign is 1 for a cost and -1 for a reward; `cost` and `constraint_cost` hold the user's numbers times their sign.
    Those two totals have names, and `other_totals` has the rest. A view is the model `viewing` with other such roles.
    `observations` has a row of real features for each state, where the problem defines them.
    `unused_columns` are the headings of its table that play no part.

    Two kinds of state have no pairs although the episode has not arrived anywhere: the `unexplored`, which lie at the
    horizon of a function's model, and the `dead_ends`, which stay put for free and never reach the target.
    """

    states: tuple[Hashable, ...]
    actions: tuple[Hashable, ...]
    transitions: Transitions
    written_probability: Column
    cost: Column
    constraint_cost: Column
    start: Mapping[int, Fraction]
    discount: Fraction = Fraction(1)
    horizon: int | None = None
    objective_sign: int = 1
    constraint_sign: int = 1
    name: str = "model"
    default_goal: Goal | tuple[Goal, ...] = field(default_factory=Neutral)
    observations: Floats | None = None
    unused_columns: tuple[str, ...] = ()
    unexplored: tuple[int, ...] = ()
    dead_ends: tuple[int, ...] = ()
    objective_name: str = "cost"
    constraint_name: str = "cost"
    other_totals: Mapping[str, Total] = field(default_factory=dict)
    viewing: "Model | None" = None

    def __repr__(self) -> str:
        return f"<Model {self.describe()}>"

    def with_options(
        self, *, start: Start | None = None, horizon: int | None = None, discount: Number | None = None
    ) -> "Model":
        """The same outcomes with another start (a label, or labels with probabilities), horizon or discount."""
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
        if self.discount < 1 or self.horizon is not None:
            return
        remedy = "give a `horizon=` or a `discount=` below 1"
        if self.endless:
            raise InputError(f"the model has a cycle, so episodes need not end; {remedy}")
        if traps := [state for state in self.dead_ends if self.reachable[state]]:
            trap = str(self.states[traps[0]])
            raise InputError(f"state {trap!r} never reaches the target, so episodes need not end; {remedy}")

    def _start_law(self, start: Start) -> dict[int, Fraction]:
        law: dict[int, Fraction] = {}
        for label, p in (start if isinstance(start, Mapping) else {start: 1}).items():
            state = self.state_index(label)
            law[state] = law.get(state, 0) + exact(p, f"the start probability of {label!r}")
        total = sum(law.values(), Fraction(0))
        if abs(total - 1) > SUM_TOLERANCE or min(law.values()) < 0:
            raise InputError(f"the start probabilities sum to {float(total):g}; make them non-negative with a sum of 1")
        return {state: p / total for state, p in sorted(law.items()) if p > 0}

    @property
    def totals(self) -> tuple[str, ...]:
        """The names that a goal can use. `steps` counts 1 a decision, unless the model has its own."""
        usable = (name for name, total in self.other_totals.items() if not isinstance(total.column, str))
        return tuple(dict.fromkeys([self.objective_name, self.constraint_name, *usable, "steps"]))

    def total_name(self, written: str) -> str:
        """As in headings, letter case, spaces and underscores do not matter."""
        names = dict.fromkeys([*self.totals, *self.other_totals])
        alike = [written] if written in names else [name for name in names if heading_key(name) == heading_key(written)]
        if len(alike) != 1:
            raise InputError(f"the model has no total {written!r}; it has {', '.join(map(repr, self.totals))}")
        return alike[0]

    def total_sign(self, name: str) -> int:
        return self._total(name).sign

    def _total(self, name: str) -> Total:
        if self.viewing:
            return self.viewing._total(name)
        if name == self.objective_name:
            return Total(self.cost.times(self.objective_sign), self.objective_sign)
        if name == self.constraint_name:
            return Total(self.constraint_cost.times(self.constraint_sign), self.constraint_sign)
        count = len(self.cost.floats)
        return self.other_totals.get(name) or Total(Column([1], np.zeros(count, np.int64), np.ones(count)))

    def costs(self, name: str, sign: int) -> Column:
        """A total's numbers times `sign`."""
        if (name, sign) == (self.objective_name, self.objective_sign):
            return self.cost
        if (name, sign) == (self.constraint_name, self.constraint_sign):
            return self.constraint_cost
        if isinstance(column := self._total(name).column, str):
            raise InputError(column)
        return column.times(sign)

    def mean_costs(self, name: str, sign: int) -> Floats:
        """The same, averaged over each pair's outcomes."""
        t, column = self.transitions, self.costs(name, sign)
        return (
            t.mean_cost if column is self.cost else np.add.reduceat(t.probability * column.floats, t.first_outcome[:-1])
        )

    def viewed(self, objective: tuple[str, int] | None = None, constraint: tuple[str, int] | None = None) -> "Model":
        """The same process with other totals, each a name and a sign, as its cost and its constraint cost."""
        roles = (self.objective_name, self.objective_sign), (self.constraint_name, self.constraint_sign)
        objective, constraint = objective or roles[0], constraint or roles[1]
        if (objective, constraint) == roles:
            return self
        cost = self.costs(*objective)
        return dataclasses.replace(
            self,
            transitions=self.transitions._replace(cost=cost.floats, mean_cost=self.mean_costs(*objective)),
            cost=cost,
            constraint_cost=cost if constraint == objective else self.costs(*constraint),
            objective_name=objective[0],
            objective_sign=objective[1],
            constraint_name=constraint[0],
            constraint_sign=constraint[1],
            other_totals={name: self._total(name) for name in (*self.totals, *self.other_totals)},
            default_goal=Neutral(),
            viewing=self.viewing or self,
        )

    def state_index(self, label: Hashable) -> int:
        return self._state_indices.find(label)

    def action_index(self, label: Hashable) -> int:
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
    def clocked(self) -> bool:
        """Whether the horizon can cut an episode short, so that the best action can depend on the step."""
        return self.horizon is not None and not 0 <= self.successors_first[1] <= self.horizon

    @property
    def always_ends(self) -> bool:
        """Whether every episode reaches one of the `true_ends`, whatever the policy."""
        return not (self.clocked or self.endless or self.unexplored or self.dead_ends)

    def outcomes(self) -> Iterator[Outcome]:
        """Every outcome exactly, with the probabilities of each pair normalised."""
        t = self.transitions
        written, cost, constraint = (c.fractions() for c in (self.written_probability, self.cost, self.constraint_cost))
        for pair, (first, last) in enumerate(pairwise(t.first_outcome.tolist())):
            total = sum(written[first:last])
            for o in range(first, last):
                labels = int(self.pair_state[pair]), int(t.action[pair]), int(t.next_state[o])
                totals = self.objective_sign * cost[o], self.constraint_sign * constraint[o]
                yield Outcome(*labels, written[o] / total, *totals)

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the labels, outcomes, start, discount and horizon, whatever the order of the rows."""
        (states, state_rank), (actions, action_rank) = _sorted_labels(self.states), _sorted_labels(self.actions)
        start = sorted((str(self.states[state]), share) for state, share in self.start.items())
        heading = states, actions, start, self.discount, self.horizon, self.objective_sign, self.constraint_sign
        t, outcomes = self.transitions, np.diff(self.transitions.first_outcome)
        labels = state_rank[self.pair_state].repeat(outcomes), action_rank[t.action].repeat(outcomes)
        numbers = (column.floats + 0.0 for column in (self.written_probability, self.cost, self.constraint_cost))
        rows = _row_hashes(*labels, state_rank[t.next_state], *numbers)
        return hashlib.sha256(ascii(heading).encode() + np.sort(rows).astype("<u8").tobytes()).hexdigest()[:12]

    @cached_property
    def ordered_fingerprint(self) -> str:
        """The same in the order given, on which the numbering of states and the draws of a seed depend."""
        heading = (self.states, self.actions, dict(self.start), self.discount, self.horizon)
        digest = hashlib.sha256(repr((*heading, self.objective_sign, self.constraint_sign)).encode())
        t = self.transitions
        for column in (t.first_pair, t.action, t.first_outcome, t.next_state):
            digest.update(column.astype("<i8").tobytes())
        for numbers in (self.written_probability, self.cost, self.constraint_cost):
            digest.update(numbers.floats.astype("<f8").tobytes())
        return digest.hexdigest()[:12]

    def describe(self) -> str:
        """How the model was read, in one line."""
        kind = {1: "cost", -1: "reward"}
        start = f"{len(self.start)} start states"
        if len(self.start) == 1:
            start = f"start {str(self.states[self.start_states[0]])!r}"
        length = "endless" if self.endless else f"at most {self.longest_episode} decisions"
        length = "one decision" if self.longest_episode == 1 else length
        constrained = "the same total"
        if self.constraint_cost is not self.cost:
            constrained = f"a separate {kind[self.constraint_sign]}"
        return (
            f"{self.name}: {len(self.states):,} states, {len(self.cost.floats):,} outcomes, {start}, {length}, "
            f"{self._end_states()}, discount {as_text(self.discount)}; "
            f"{'minimise' if self.objective_sign > 0 else 'maximise'} "
            f"{kind[self.objective_sign]}, risk on {constrained}{self._left_out()}"
        )

    def _end_states(self) -> str:
        ends = [self.states[end] for end in np.flatnonzero(self.true_ends).tolist()]
        return f"ends in {_first_few(ends)}" if ends else "no end state"

    def _left_out(self) -> str:
        parts = {"unused columns": self.unused_columns, "cannot reach": self.unreachable_states}
        return "".join(f"; {part} {_first_few(labels)}" for part, labels in parts.items() if labels)


def _first_few(labels: Sequence[Hashable]) -> str:
    more = f" and {len(labels) - 3:,} more" if len(labels) > 3 else ""
    return ", ".join(repr(str(label)) for label in labels[:3]) + more


def _sorted_labels(labels: tuple[Hashable, ...]) -> tuple[list[str], Ints]:
    """The labels as sorted text, and the place of each among them."""
    text = list(map(str, labels))
    order = sorted(range(len(text)), key=text.__getitem__)
    return [text[index] for index in order], np.argsort(order).astype(np.int64)


def _row_hashes(*columns: np.ndarray) -> np.ndarray:
    """Fold columns of 64 bits into one with SplitMix64's mixer, since one column sorts far faster than six."""
    mixed = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.view(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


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
