"""Where a policy can go, step by step: probability mass is pushed forwards, with no sampling."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.evaluate.dense_step import dense_step
from dp.evaluate.moments import Moments
from dp.evaluate.remaining import Remaining
from dp.evaluate.stepping import Decisions, Memory, Player
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.exact import Multiples, joined
from dp.numerics.jit import vector_kernel
from dp.policy import Policy, Situations
from dp.relabel import tracked
from dp.unroll import MAX_TRANSITIONS, Arrivals, advance, check_size, first_arrivals

_STEP_WORK = 3000  # What a step takes apart from its transitions, counted in those.


class Visit(NamedTuple):
    """One step of a policy's episodes: where they are, with what probability, and what the policy does there."""

    step: int
    situations: Situations
    mass: Floats
    probabilities: Floats


class Walk:
    """Iterates over a policy's visits, step by step, and collects the episodes that end.

    With `spend`, situations hold the model's constraint total, whichever total the policy reads. A situation comes once
    for each memory that the policy can have there. A shortest path is followed until what is `left` is below the
    rounding of a `share` of the episodes, and that is dropped.
    """

    def __init__(
        self, model: Model, policy: Policy, *, spend: bool = True, limit: int = MAX_TRANSITIONS, share: float = 1.0
    ) -> None:
        if model.is_discounted_for_ever:
            raise InputError("an endless model has no exact law; give it a `horizon=`")
        self.model, self.spend, self.limit, self._player = model, spend, limit, Player(model, policy)
        self._share, self.left = share, 0.0
        self._arrived = float(model.start_probabilities @ model.true_ends[model.start_states])
        self._totals: list[Multiples] = []
        self._ended: list[Moments] = []

    @classmethod
    def sparing(cls, model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> "Walk":
        """The cheapest walk: it keeps no total but the one that the policy reads."""
        view, policy = tracked(policy, cut_short(model))
        return cls(view, policy, spend=policy.reads_spent, limit=limit)

    @property
    def end_probability(self) -> float | None:
        """Once the walk is over."""
        if not self.model.true_ends.any():
            return None
        return 1.0 if self.model.always_ends or self.model.is_shortest_path else min(self._arrived, 1.0)

    @cached_property
    def _ending(self) -> Floats:
        """`[state, action]`: the chance that the episode ends next."""
        return self._entering(self.model.true_ends)

    @cached_property
    def _trapping(self) -> Floats:
        """The same that it can no longer end."""
        return self._entering(~self.model.may_end) * self.model.may_end[:, None]

    def _entering(self, states: Bools) -> Floats:
        model, t = self.model, self.model.transitions
        table = np.zeros(model.legal.shape)
        table[model.pair_state, t.action] = np.add.reduceat(t.probability * states[t.next_state], t.first_outcome[:-1])
        return table

    def _goes_on(self, remaining: Remaining, here: Situations, moments: Moments) -> bool:
        model, remaining.ended = self.model, self._arrived
        self.left = left = float(moments.mass @ model.may_end[here.state])
        if left > remaining.negligible:
            remaining.go_on(left, _STEP_WORK + len(here) * len(model.cost.floats) / len(model.states))
            return True
        remaining.check()
        return False

    def _note_traps(self, remaining: Remaining, state: Ints, mass: Floats, probabilities: Floats) -> None:
        if lost := _mass_that_ends(mass, probabilities, self._trapping, state):
            t, risky = self.model.transitions, (probabilities * self._trapping[state]).any(axis=1)
            after = t.next_state[Decisions.of(self.model, state[risky], probabilities[risky]).moves(self.model).outcome]
            remaining.note(0.0, lost, np.unique(after[~self.model.may_end[after]]))

    def to_the_end(self) -> tuple[Multiples, Moments]:
        for _ in self:
            pass
        return joined(self._totals), Moments(*map(np.concatenate, zip(*self._ended, strict=True)))

    def __iter__(self) -> Iterator[Visit]:
        model, player, t = self.model, self._player, self.model.transitions
        zeros, may_be_cut = np.zeros(len(model.start)), model.true_ends.any() and not model.always_ends
        memory = player.first_memory(len(zeros)) if player.remembers else None
        here, moments, memory = self._arrive(
            first_arrivals(model), Moments(model.start_probabilities, zeros, zeros), memory
        )
        remaining = Remaining(model, self.limit, self._share) if model.is_shortest_path else None
        for step in itertools.count():
            if not (self._goes_on(remaining, here, moments) if remaining else len(here)):
                return
            probabilities = player.ask(step, here.state, memory or Memory(here.level, here.levels))
            yield Visit(step, here, moments.mass, probabilities)
            if may_be_cut:
                self._arrived += _mass_that_ends(moments.mass, probabilities, self._ending, here.state)
            if remaining:
                self._note_traps(remaining, here.state, moments.mass, probabilities)

            if memory is None and (
                dense := dense_step(model, step, here, moments, probabilities, spend=self.spend, limit=self.limit // 4)
            ):
                here, moments, totals, ended = dense
                self._totals.append(totals)
                self._ended.append(ended)
                continue
            decisions = Decisions.of(model, here.state, probabilities)
            if self.spend or memory:  # Otherwise a step is no larger than the model.
                check_size(4 * decisions.size(model), self.limit, step)
            source, outcome, probability = decisions.moves(model)
            paths = Moments(
                moments.mass[source] * probability,
                moments.mean[source] + float(model.discount) ** step * t.cost[outcome],
                moments.variance[source],
            )
            memory = player.after(step, here.state, memory, source, outcome) if memory else None
            arrivals = advance(model, step, here, source, outcome, spend=self.spend)
            here, moments, memory = self._arrive(arrivals, paths, memory)

    def _arrive(
        self, arrivals: Arrivals, paths: Moments, memory: Memory | None
    ) -> tuple[Situations, Moments, Memory | None]:
        going, totals, index = arrivals
        pooled = paths.pooled(index, len(going) + len(totals))
        self._totals.append(totals)
        self._ended.append(Moments(*(column[len(going) :].copy() for column in pooled)))
        if memory is None:
            return going, pooled.take(slice(len(going))), None
        on = np.flatnonzero(index < len(going))
        node, memory, group = Memory(memory.code[on], memory.values).split(index[on])
        split = Situations(going.state[node], going.level[node], going.levels)
        return split, paths.take(on).pooled(group, len(node)), memory


def cut_short(model: Model) -> Model:
    """An endless model with a discount gets a horizon, after which the rest is below rounding."""
    return model.with_options(horizon=model.clock.steps()) if model.is_discounted_for_ever else model


@vector_kernel
def _mass_that_ends(mass: Floats, probabilities: Floats, ending: Floats, state: Ints) -> float:
    total = 0.0
    for row in range(len(state)):
        for action in range(probabilities.shape[1]):
            total += mass[row] * probabilities[row, action] * ending[np.uint64(state[row]), action]
    return total
