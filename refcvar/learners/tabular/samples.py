"""Observed transitions, with equal ones counted together."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.numerics.arrays import Bools, Floats, Ints
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator

END = -1
_STATES_A_MB = 200
_MOST_VALUES = 1024


class Samples(NamedTuple):
    """Transitions in costs, sorted by `pair = state * actions + action`. `cost` is the mean over the `seen` times."""

    pair: Ints
    next_state: Ints
    constraint: Floats
    cost: Floats
    seen: Floats

    @classmethod
    def none(cls) -> "Samples":
        return cls(*np.zeros((2, 0), np.int64), *np.zeros((3, 0)))

    def mean_costs(self, pairs: int) -> Floats:
        """For each pair, or 0. The mean of equal costs is that cost, to the last digit."""
        some, tries = np.zeros(pairs), np.maximum(np.bincount(self.pair, self.seen, pairs), 1)
        some[self.pair] = self.cost
        return some + np.bincount(self.pair, self.seen * (self.cost - some[self.pair]), pairs) / tries

    def merged(self) -> "Samples":
        """Count equal transitions together. A pair's constraint costs are binned, to their means, if they are many."""
        counted = self._together(self.constraint)
        pair, crowded = counted.pair, np.bincount(counted.pair)[counted.pair] > _MOST_VALUES
        if not crowded.any():
            return counted
        # Bins go by rank, so that a huge cost widens none. As in a t-digest, they hold less in the tails.
        order = np.lexsort((counted.constraint, pair))
        counted = Samples._make(column[order] for column in counted)
        new_value = np.append(True, (np.diff(counted.constraint) != 0) | (np.diff(pair) != 0))
        value, total = np.cumsum(new_value) - 1, np.bincount(pair, counted.seen)
        mass, owner = np.bincount(value, counted.seen), pair[new_value]
        rank = (np.cumsum(mass) - mass / 2 - (np.cumsum(total) - total)[owner]) / total[owner]
        binned = np.floor(np.arccos(1 - 2 * rank) / np.pi * _MOST_VALUES)
        return counted._together(np.where(np.bincount(owner)[pair] > _MOST_VALUES, binned[value], value))

    def _together(self, key: Floats) -> "Samples":
        """One sample for each pair, next state and `key`. The mean of equal costs is that cost, to the last digit."""
        order = np.lexsort((key, self.next_state, self.pair))
        pair, after, constraint, cost, seen = Samples._make(column[order] for column in self)
        new = np.ones(len(pair), np.bool_)
        new[1:] = (np.diff(pair) != 0) | (np.diff(after) != 0) | (np.diff(key[order]) != 0)
        group = np.cumsum(new) - 1
        count = np.bincount(group, seen).astype(float)
        constraint, cost = (
            paid[new] + np.bincount(group, seen * (paid - paid[new][group])) / count for paid in (constraint, cost)
        )
        return Samples(pair[new], after[new], constraint, cost, count)

    def beside(self, other: "Samples") -> "Samples":
        """Like `plus`, but transitions that differ in `cost` stay apart, so that its spread is kept."""
        rows = np.vstack([np.column_stack(self), np.column_stack(other)])
        distinct, group = np.unique(rows[:, :-1], axis=0, return_inverse=True)
        pair, after, constraint, cost = distinct.T
        seen = np.bincount(group.ravel(), rows[:, -1]).astype(float)
        return Samples(pair.astype(np.int64), after.astype(np.int64), constraint, cost, seen)

    def plus(self, other: "Samples") -> "Samples":
        return Samples._make(np.concatenate(columns) for columns in zip(self, other, strict=True)).merged()


@dataclass(frozen=True)
class Batch:
    """One round's transitions, how often each state (and last, an end) began an episode, and some totals (G, J).

    `further` has the transitions again for each of a compiled simulator's further totals, with that as their `cost`.
    """

    samples: Samples
    starts: Floats
    totals: Floats
    further: dict[str, Samples] = field(default_factory=dict)


@dataclass(eq=False)
class States:
    """Numbers for the observations met so far, with their legal actions.

    Unless the simulator says that it is `stationary`, the same observation at another step is another state.
    """

    table: Bools | None
    by_step: bool
    actions: int
    most: int = 0
    numbers: dict[Hashable, int] = field(default_factory=dict)
    masks: list[Bools] = field(default_factory=list)
    longest: int = 1

    @classmethod
    def of(cls, simulator: Simulator, memory_mb: int) -> "States":
        table = simulator.legal_table if isinstance(simulator, CompiledSimulator) else None
        by_step = simulator.horizon is not None and not simulator.stationary
        return cls(table, by_step, simulator.actions, memory_mb * _STATES_A_MB)

    @property
    def legal(self) -> Bools:
        return np.array(self.masks).reshape(-1, self.actions) if self.table is None else self.table

    def by_number(self) -> "States":
        """The same states, for a policy that is asked with their numbers."""
        return States(self.legal, False, self.actions)

    def _key(self, step: int, observation: Any) -> Hashable:
        plain = tuple(np.ravel(observation).tolist()) if np.ndim(observation) else np.asarray(observation).item()
        return (step, plain) if self.by_step else plain

    def number(self, step: int, observation: Any, legal: Bools) -> int:
        number = self.numbers.setdefault(self._key(step, observation), len(self.numbers))
        if number == len(self.masks):
            self.masks.append(legal.copy())
            if number == self.most:
                raise TooLargeError(
                    f"the simulator has shown over {self.most:,} states; raise the setting memory_mb, "
                    "or choose an `algorithm=` with features"
                )
        return number

    def known(self, step: int, observations: Any) -> Ints:
        """The numbers of a batch, with -1 for an observation that was never met."""
        if self.table is not None:
            return np.atleast_1d(np.asarray(observations, np.int64))
        return np.array([self.numbers.get(self._key(step, one), -1) for one in observations], np.int64)
