"""Policies: anything that maps `(step, state, spent)` to action probabilities, a batch at a time."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dp.display import frame
from dp.errors import InputError
from dp.numerics.arrays import Bracket, Floats, Ints
from dp.numerics.exact import Multiples, joined

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Situations:
    """A batch at one step: entry `i` is in `state[i]` and has spent exactly `levels[level[i]]`."""

    state: Ints
    level: Ints
    levels: Multiples

    def __len__(self) -> int:
        return len(self.state)

    @property
    def spent(self) -> Floats:
        return self.levels.floats[self.level]

    @cached_property
    def keys(self) -> Ints:
        """One number for each entry, which sorts them by state and then by level."""
        return self.state * len(self.levels) + self.level


class Labels(NamedTuple):
    """What a policy's state numbers and columns stand for, and what its `spent` is.

    That is the total named `total`. If it was its model's `default` constraint, the default of a model that lacks the
    name stands in for it, turned where its `sign` differs. A standard heading, such as cost, is not kept as a name.
    """

    states: Sequence[Hashable]
    actions: tuple[Hashable, ...]
    sign: int
    total: str | None = None
    default: bool = True


class Policy(ABC):
    """Action probabilities for a batch of situations, as `policy(step, state, spent)`. Subclass it, or get one.

    `step` counts decisions from 0. `state` is an array of places in `model.states`. `spent` is an array of the
    discounted constraint total so far, in the user's units and sign. The result has a row for each entry, and its
    columns follow `model.actions`.

    A policy that refcvar made for a model keeps its labels, so it can be graded on a model that lists them in another
    order or has other probabilities. It is refused if it reaches a state that its own model lacks, or plays an action
    that the new one lacks. It also keeps the total that is its `spent`: a policy for `CVaR(of="delay", ...)` is shown
    the delay so far, whatever is measured.

    Attributes:
        reads_step: False promises that the step makes no difference.
        reads_spent: False promises that `spent` makes no difference.

    Examples:
        >>> import refcvar
        >>> import numpy as np
        >>> policy = refcvar.solve(refcvar.load("two-arm")).policy
        >>> policy(0, np.array([0]), np.array([0.0])).round(9).tolist()
        [[0.5, 0.5]]
    """

    reads_step: bool = True
    reads_spent: bool = True
    labels: Labels | None = None
    changes_within: Bracket | None = None  # If it is known: on each side of these, `spent` makes no difference.

    @abstractmethod
    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        """Probabilities of shape `(len(state), actions)`. A row of zeros means that the policy has no answer."""

    def at(self, step: int, situations: Situations) -> Floats:
        """The same for exact totals, which a table can tell apart even where their floats are equal."""
        return self(step, situations.state, situations.spent)

    def recall(self, step: int, state: Ints, memory: Floats) -> Floats:
        """Action probabilities from what the policy keeps of the past. Any policy can be played this way.

        Args:
            step: The decisions so far.
            state: Places in `model.states`.
            memory: `spent`, unless this is a `MemoryPolicy`.

        Returns:
            An array of shape `(len(state), actions)`. A row of zeros means that the policy has no answer.

        Examples:
            >>> import refcvar
            >>> import numpy as np
            >>> refcvar.StatePolicy([[0.25, 0.75]]).recall(0, np.array([0]), np.array([0.0])).tolist()
            [[0.25, 0.75]]
        """
        return self(step, state, memory)

    def labelled(self, labels: Labels | None) -> Self:
        twin = copy.copy(self)
        vars(twin)["labels"] = labels  # A subclass may be frozen.
        return twin

    def __repr__(self) -> str:
        budget = "its own memory" if isinstance(self, MemoryPolicy) else "spent"
        reads = ["step"] * self.reads_step + ["state"] + [budget] * has_budget(self)
        return f"<{type(self).__name__} that reads {', '.join(reads)}>"


class MemoryPolicy(Policy):
    """A policy that is asked with a number of its own, such as a rounded budget, in place of `spent`.

    Subclass it, and write `__call__` and `remember`.

    Attributes:
        first_memory: The memory at the start of an episode.

    Examples:
        >>> import refcvar
        >>> import numpy as np
        >>> class Wary(refcvar.MemoryPolicy):
        ...     def remember(self, step, memory, constraint):
        ...         return np.maximum(memory, constraint)  # The worst step so far.
        ...     def __call__(self, step, state, worst):
        ...         return np.column_stack([worst > 5, worst <= 5]).astype(float)
        >>> refcvar.evaluate(refcvar.load("two-arm"), Wary()).mean
        1.0
    """

    reads_spent = False
    first_memory: float = 0.0

    @abstractmethod
    def remember(self, step: int, memory: Floats, constraint: Floats) -> Floats:
        """Carry a batch of memories over one step.

        Args:
            step: The step just taken.
            memory: The memories before it.
            constraint: Its undiscounted constraint costs, in the user's sign.

        Returns:
            The memories after it.
        """


def has_budget(policy: Policy) -> bool:
    """Whether it depends on what has been spent."""
    return policy.reads_spent or isinstance(policy, MemoryPolicy)


def is_stationary(policy: Policy) -> bool:
    return not (policy.reads_step or has_budget(policy))


class GuaranteedPolicy(MemoryPolicy):
    """One whose guarantee holds only with its own memory, so it refuses to be called with `spent`."""

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        if step:
            raise InputError(
                "this policy keeps a memory of its own in place of spent; pass the policy itself to refcvar, or play "
                "it with policy.recall(step, state, memory), from policy.first_memory and through policy.remember"
            )
        return self.recall(step, state, np.full(np.size(state), self.first_memory))

    @abstractmethod
    def recall(self, step: int, state: Ints, memory: Floats) -> Floats: ...


class FunctionPolicy(Policy):
    """A user's batched function as a `Policy`.

    Args:
        function: It takes `(step, state, spent)` as a `Policy` does, and returns anything that numpy converts, or a
            PyTorch tensor. Rows of float32 or float16 that miss a sum of 1 by rounding are normalised.
        reads_step: False promises that the step is ignored.
        reads_spent: False promises that `spent` is ignored. On a large or endless model, that gives an exact mean and a
            guaranteed bracket in place of estimates.

    Examples:
        >>> import refcvar
        >>> policy = refcvar.FunctionPolicy(lambda step, state, spent: [(0.5, 0.5)] * len(state), reads_spent=False)
        >>> refcvar.evaluate(refcvar.load("two-arm"), policy).mean
        1.5
    """

    def __init__(
        self, function: Callable[[int, Ints, Floats], ArrayLike], *, reads_step: bool = True, reads_spent: bool = True
    ) -> None:
        self.function, self.reads_step, self.reads_spent = function, reads_step, reads_spent

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        try:
            # Copies, since a function that normalises its inputs in place would move the episodes.
            return as_floats(self.function(step, np.array(state), np.array(spent)))
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"at step {step} the policy function raised {error!r}; check that it is batched: it takes (step, "
                "state, spent), the last two as numpy arrays, and returns a row of action probabilities for each"
            ) from error


def as_numpy(array: Any) -> np.ndarray:
    """A PyTorch tensor must first leave its graph and its device."""
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)


def as_floats(probabilities: Any) -> Floats:
    """In double precision. Rows of lower precision that miss a sum of 1 by its rounding are normalised."""
    given = as_numpy(probabilities)
    rows = np.asarray(given, float)
    if given.dtype not in (np.float16, np.float32) or not given.ndim:
        return rows
    total = rows.sum(axis=-1, keepdims=True)
    rounding = np.finfo(given.dtype).eps * (4 + np.sqrt(given.shape[-1]))
    return rows / np.where(np.abs(total - 1) <= rounding, total, 1)


class StatePolicy(Policy):
    """A table of probabilities as a `Policy`.

    Args:
        probabilities: `[state, action]` or `[step, state, action]`, end states included. The last step repeats.

    Examples:
        >>> import refcvar
        >>> refcvar.StatePolicy([[0.5, 0.5], [0, 0]])
        <StatePolicy that reads state>
    """

    reads_spent = False

    def __init__(self, probabilities: ArrayLike) -> None:
        table = as_floats(probabilities)
        self.probabilities = table[None] if table.ndim == 2 else table
        self.reads_step = len(self.probabilities) > 1

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        return self.probabilities[min(step, len(self.probabilities) - 1), state]

    def to_frame(self) -> "DataFrame":
        """The actions that have a probability above 0.

        Returns:
            The columns `state`, `action` and `probability`, after `step` if that matters. States and actions are labels
            if the policy was made for a model, and otherwise numbers.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.StatePolicy([[0.25, 0.75], [0, 0]]).to_frame()
               state  action  probability
            0      0       0         0.25
            1      0       1         0.75
        """
        step, state, action = played = np.nonzero(self.probabilities)
        _, state_count, action_count = self.probabilities.shape
        states, actions = self.labels[:2] if self.labels else (range(state_count), range(action_count))
        columns = {"state": [states[x] for x in state.tolist()], "action": [actions[a] for a in action.tolist()]}
        return frame(
            {**({"step": step} if self.reads_step else {}), **columns, "probability": self.probabilities[played]}
        )


class ChoicePolicy(Policy):
    """The deterministic policy that plays `action[step, state]`. Its last step repeats."""

    reads_spent = False

    def __init__(self, action: NDArray[np.integer], actions: int) -> None:
        self.action, self.actions = action, actions
        self.reads_step = len(action) > 1

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        chosen = self.action[min(step, len(self.action) - 1), state]
        return (np.asarray(chosen)[..., None] == np.arange(self.actions)).astype(float)


@dataclass(frozen=True, eq=False)
class Table:
    """Action probabilities for distinct situations, sorted by state and then by level, with levels increasing."""

    situations: Situations
    probabilities: Floats

    def exactly(self, asked: Situations) -> Floats:
        own = self.situations
        levels, rank = joined([own.levels, asked.levels]).distinct()
        own_level = np.full(len(levels), -1)
        own_level[rank[: len(own.levels)]] = np.arange(len(own.levels))
        level = own_level[rank[len(own.levels) :]][asked.level]
        key = asked.state * len(own.levels) + level
        row = np.searchsorted(own.keys, key).clip(max=len(own) - 1)
        return self.probabilities[row] * ((level >= 0) & (own.keys[row] == key))[:, None]

    def clamped(self, asked: Situations) -> Floats:
        """The row with the state's least level that is not below the one asked for, or else its last."""
        own = self.situations
        levels, rank = joined([own.levels, asked.levels]).distinct()
        keys = own.state * len(levels) + rank[: len(own.levels)][own.level]
        row = np.searchsorted(keys, asked.state * len(levels) + rank[len(own.levels) :][asked.level])
        row = np.minimum(row, np.searchsorted(own.state, asked.state, "right") - 1)
        return self.probabilities[row] * (own.state[row] == asked.state)[:, None]

    def nearest(self, state: Ints, spent: Floats) -> Floats:
        own = self.situations
        key = state * len(own.levels) + np.searchsorted(own.levels.floats, spent)
        rows = (np.searchsorted(own.keys, key) + np.array([[-1], [0]])).clip(0, len(own) - 1)
        distance = np.where(own.state[rows] == state, np.abs(own.levels.floats[own.level[rows]] - spent), np.inf)
        row = np.where(distance[0] <= distance[1], rows[0], rows[1])
        return self.probabilities[row] * (own.state[row] == state)[:, None]


class TablePolicy(Policy):
    """One table for each step, or one for all. Called with floats, it takes the state's nearest `spent`."""

    def __init__(
        self, tables: Sequence[Table | None], actions: int, *, reads_step: bool = True, reads_spent: bool = True
    ) -> None:
        self.tables, self.actions, self.reads_step, self.reads_spent = tables, actions, reads_step, reads_spent

    def _table(self, step: int) -> Table | None:
        index = step if self.reads_step else 0
        return self.tables[index] if index < len(self.tables) else None

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        table, state = self._table(step), np.atleast_1d(state)
        return table.nearest(state, np.asarray(spent, float)) if table else np.zeros((len(state), self.actions))

    def at(self, step: int, situations: Situations) -> Floats:
        if not self.reads_spent:
            return super().at(step, situations)
        table = self._table(step)
        return table.exactly(situations) if table else np.zeros((len(situations), self.actions))
