"""What a learner is given of a model that is seen only through features."""

from typing import Any

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints
from dp.policy import FunctionPolicy, Policy
from refcvar.simulators.base import Simulator, Step
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.observed import ObservedModel
from refcvar.simulators.playing import Played, play_compiled


def as_seen(model: Model, compiled: CompiledSimulator) -> Simulator:
    """The model's `compiled` simulator, with no more on show than the model allows."""
    if not isinstance(model, ObservedModel):
        return compiled
    if model.jitter:
        return JitteredSimulator(compiled, model.points)
    compiled.features_only = True
    return compiled


class JitteredSimulator(Simulator):
    """Its observation is one of `points[state]`, drawn afresh at each visit."""

    stationary = features_only = True

    def __init__(self, hidden: CompiledSimulator, points: Floats) -> None:
        self.actions, self.discount, self.horizon = hidden.actions, hidden.discount, hidden.horizon
        self.objective_sign, self.constraint_sign = hidden.objective_sign, hidden.constraint_sign
        self.constraint_bounds = hidden.constraint_bounds
        self._hidden, self._dynamics, self._limit, self._copies = (
            hidden,
            hidden.dynamics,
            hidden.episode_limit,
            points.shape[1],
        )
        self._points = points.view()
        # `reset` cannot report a start that is an end, so any action there ends the episode for nothing.
        self._legal = hidden.legal_table | ~hidden.legal_table.any(axis=1, keepdims=True)
        self._points.flags.writeable = self._legal.flags.writeable = False  # Their rows are handed out uncopied.
        self._slots: dict[int, list[tuple[Any, ...]]] = {}

    @property
    def episode_limit(self) -> int:
        return self._limit

    def reset(self, rng: np.random.Generator) -> Floats:
        self._random, self._steps = rng.random, 0
        return self._arrive(-1).observation

    def step(self, action: int) -> Step:
        if not (0 <= action < self.actions and self._legal[self._state, action]):
            raise InputError(f"action {action} cannot be played here; choose one that legal() allows")
        if self._ended:
            return Step(self._points[self._state, 0], 0.0, 0.0, True)
        self._steps += 1
        return self._arrive(self._state * self.actions + int(action))

    def legal(self) -> Bools:
        return self._legal[self._state]

    def play(self, policy: Policy, episodes: int, rng: np.random.Generator, most_steps: float) -> Played:
        """As `play_simulator` would, but with the episodes side by side."""

        def on_states(step: int, state: Ints, spent: Floats) -> Floats:
            seen: Any = self._points[state, rng.integers(self._copies, size=len(state))]
            return policy(step, seen, spent) * self._legal[state]

        return play_compiled(self._hidden, FunctionPolicy(on_states), episodes, rng, most_steps)

    def _arrive(self, row: int) -> Step:
        """`compiled.draw` on Python's own numbers, since a call to a kernel takes longer than this whole step."""
        slots = self._slots.get(row) or self._unpack(row)
        slot, rest = divmod(self._random() * len(slots), 1.0)
        keep, own, alias = slots[int(slot)]
        self._state, cost, constraint, self._ended = own if rest < keep else alias
        point = self._points[self._state, int(self._random() * self._copies)]
        return Step(point, cost, constraint, self._ended, not self._ended and self._steps >= self._limit)

    def _unpack(self, row: int) -> list[tuple[Any, ...]]:
        first, count = self._dynamics.spans[row].tolist()
        outcomes = self._dynamics.outcomes[first : first + count]
        costs = self.objective_sign * outcomes["cost"], self.constraint_sign * outcomes["constraint"]
        results = list(zip(*(part.tolist() for part in (outcomes["state"], *costs, outcomes["ends"])), strict=True))
        aliases = [results[alias - first] for alias in outcomes["alias"].tolist()]
        self._slots[row] = list(zip(outcomes["keep"].tolist(), results, aliases, strict=True))
        return self._slots[row]
