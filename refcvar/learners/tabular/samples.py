"""Observed transitions, with equal ones counted together."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dp.arrays import Bools, Floats, Ints
from dp.errors import TooLargeError
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator

END = -1
MAX_STATES = 200_000
_MOST_VALUES = 1024


class Samples(NamedTuple):
    """Transitions in costs, sorted by `pair = state * actions + action`. `cost` is the mean over the `seen` times."""

    pair: Ints
    next_state: Ints
    constraint: Floats
    cost: Floats
    seen: Floats

    def merged(self) -> "Samples":
        """Count equal transitions together. Constraint costs that take too many values are binned, to their means."""
        values, key = np.unique(self.constraint, return_inverse=True)
        if len(values) > _MOST_VALUES:
            key = np.rint((self.constraint - values[0]) / np.ptp(values) * _MOST_VALUES).astype(np.int64)
            mass = np.maximum(np.bincount(key, self.seen), 1)
            values = np.bincount(key, self.seen * self.constraint) / mass
        states = int(self.next_state.max(initial=0)) + 2
        keys, group = np.unique((self.pair * states + self.next_state + 1) * len(values) + key, return_inverse=True)
        seen = np.bincount(group, self.seen).astype(float)
        pair, next_state = np.divmod(keys // max(len(values), 1), states)
        cost = np.bincount(group, self.seen * self.cost) / seen
        return Samples(pair, next_state - 1, values[keys % max(len(values), 1)], cost, seen)

    def plus(self, other: "Samples") -> "Samples":
        return Samples._make(np.concatenate(columns) for columns in zip(self, other, strict=True)).merged()


@dataclass(frozen=True)
class Batch:
    """One round's transitions, how often each state (and last, an end) began an episode, and some totals (G, J)."""

    samples: Samples
    starts: Floats
    totals: Floats


class States:
    """Numbers for the observations met so far, with their legal actions.

    Unless the simulator says that it is `stationary`, the same observation at another step is another state.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.table = simulator.legal_table if isinstance(simulator, CompiledSimulator) else None
        self.by_step = simulator.horizon is not None and not simulator.stationary
        self.actions, self.longest = simulator.actions, 1
        self._numbers: dict[Hashable, int] = {}
        self._legal: list[Bools] = []

    @property
    def legal(self) -> Bools:
        return np.array(self._legal).reshape(-1, self.actions) if self.table is None else self.table

    def _key(self, step: int, observation: Any) -> Hashable:
        plain = tuple(np.ravel(observation).tolist()) if np.ndim(observation) else np.asarray(observation).item()
        return (step, plain) if self.by_step else plain

    def number(self, step: int, observation: Any, legal: Bools) -> int:
        number = self._numbers.setdefault(self._key(step, observation), len(self._numbers))
        if number == len(self._legal):
            self._legal.append(legal.copy())
            if number == MAX_STATES:
                raise TooLargeError(f"the simulator has shown over {MAX_STATES:,} states; use a learner with features")
        return number

    def known(self, step: int, observations: Any) -> Ints:
        """The numbers of a batch, with -1 for an observation that was never met."""
        if self.table is not None:
            return np.atleast_1d(np.asarray(observations, np.int64))
        return np.array([self._numbers.get(self._key(step, one), -1) for one in observations], np.int64)
