"""Exact evaluation of a policy: probability mass is pushed forwards, with no sampling."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.evaluate.dense_step import dense_step
from dp.evaluate.moments import Moments
from dp.law import SUM_TOLERANCE, Law
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand
from dp.numerics.exact import Multiples, joined
from dp.numerics.jit import kernel, vector_kernel
from dp.policy import MemoryPolicy, Policy, Situations
from dp.relabel import fitted
from dp.unroll import MAX_TRANSITIONS, Arrivals, advance, check_size, first_arrivals


@dataclass(frozen=True)
class Evaluation:
    """The mean and standard deviation of the objective, and the law of the constraint total, in the user's units.

    `end_probability` is the chance of reaching an end state before the horizon cuts the episode, if there is one.
    """

    mean: float
    std: float
    law: Law
    end_probability: float | None


class Visit(NamedTuple):
    """One step of a policy's episodes: where they are, with what probability, and what the policy does there."""

    step: int
    situations: Situations
    mass: Floats
    probabilities: Floats


def evaluate(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> Evaluation:
    """The policy is called once a step, on the situations that it reaches."""
    walk = Walk(model, policy, limit=limit)
    totals, moments = walk.to_the_end()
    return Evaluation(*overall(model, moments), Law(totals, moments.mass, model.constraint_sign), walk.end_probability)


def mean_and_std(model: Model, policy: Policy, *, limit: int = MAX_TRANSITIONS) -> tuple[float, float]:
    """The objective alone, which is cheap for a policy that does not read `spent`.

    An endless model is followed until the rest is below rounding.
    """
    if model.endless:
        model = model.with_options(horizon=steps_until(model, 1e-16))
    return overall(model, Walk(model, policy, spend=policy.reads_spent, limit=limit).to_the_end()[1])


def steps_until(model: Model, weight: float) -> int:
    """The first step of a discounted model whose costs count for less than `weight`."""
    return math.ceil(math.log(weight) / math.log(model.discount))


def overall(model: Model, moments: Moments) -> tuple[float, float]:
    total = moments.pooled(np.zeros(len(moments.mass), np.int64), 1)
    return model.objective_sign * float(total.mean[0]) + 0.0, math.sqrt(total.variance[0])


class Walk:
    """Iterates over a policy's visits, step by step, and collects the episodes that end."""

    def __init__(self, model: Model, policy: Policy, *, spend: bool = True, limit: int = MAX_TRANSITIONS) -> None:
        if model.endless:
            raise InputError("an endless model has no exact law; give it a `horizon=`")
        self.model, self.policy, self.spend, self.limit = model, fitted(policy, model), spend, limit
        self._arrived = float(model.start_probabilities @ model.true_ends[model.start_states])
        self._totals: list[Multiples] = []
        self._ended: list[Moments] = []

    @property
    def end_probability(self) -> float | None:
        """Once the walk is over."""
        if not self.model.true_ends.any():
            return None
        return 1.0 if self.model.always_ends else min(self._arrived, 1.0)

    @cached_property
    def _ending(self) -> Floats:
        """`[state, action]`: the chance that the episode ends next."""
        model, t = self.model, self.model.transitions
        table = np.zeros(model.legal.shape)
        ending = t.probability * model.true_ends[t.next_state]
        table[model.pair_state, t.action] = np.add.reduceat(ending, t.first_outcome[:-1])
        return table

    def to_the_end(self) -> tuple[Multiples, Moments]:
        for _ in self:
            pass
        return joined(self._totals), Moments(*map(np.concatenate, zip(*self._ended, strict=True)))

    def __iter__(self) -> Iterator[Visit]:
        model, policy, t = self.model, self.policy, self.model.transitions
        zeros, may_be_cut = np.zeros(len(model.start)), model.true_ends.any() and not model.always_ends
        memory = zeros + policy.first_memory if isinstance(policy, MemoryPolicy) else None
        here, moments, memory = self._arrive(
            first_arrivals(model), Moments(model.start_probabilities, zeros, zeros), memory
        )
        for step in itertools.count():
            if not len(here):
                return
            given = policy.at(step, here) if memory is None else policy.recall(step, here.state, memory)
            probabilities = checked(model, step, here.state, here.spent if memory is None else memory, given)
            yield Visit(step, here, moments.mass, probabilities)
            if may_be_cut:
                self._arrived += _mass_that_ends(moments.mass, probabilities, self._ending, here.state)

            if memory is None and (
                dense := dense_step(model, step, here, moments, probabilities, spend=self.spend, limit=self.limit // 4)
            ):
                here, moments, totals, ended = dense
                self._totals.append(totals)
                self._ended.append(ended)
                continue
            node, pair = expand(t.first_pair, here.state)
            played = probabilities[node, t.action[pair]]
            node, pair, played = node[played > 0], pair[played > 0], played[played > 0]
            if self.spend or memory is not None:  # Otherwise a step is no larger than the model.
                check_size(4 * int((t.first_outcome[pair + 1] - t.first_outcome[pair]).sum()), self.limit, step)
            choice, outcome = expand(t.first_outcome, pair)
            source = node[choice]
            paths = Moments(
                moments.mass[source] * played[choice] * t.probability[outcome],
                moments.mean[source] + float(model.discount) ** step * t.cost[outcome],
                moments.variance[source],
            )
            if isinstance(policy, MemoryPolicy) and memory is not None:
                paid = model.constraint_sign * model.constraint_cost.floats[outcome]
                memory = np.asarray(policy.remember(step, memory[source], paid), float)
            arrivals = advance(model, step, here, source, outcome, spend=self.spend)
            here, moments, memory = self._arrive(arrivals, paths, memory)

    def _arrive(
        self, arrivals: Arrivals, paths: Moments, memory: Floats | None
    ) -> tuple[Situations, Moments, Floats | None]:
        going, totals, index = arrivals
        pooled = paths.pooled(index, len(going) + len(totals))
        self._totals.append(totals)
        self._ended.append(Moments(*(column[len(going) :].copy() for column in pooled)))
        if memory is None:
            return going, pooled.take(slice(len(going))), None
        on = np.flatnonzero(index < len(going))
        values, code = np.unique(memory[on], return_inverse=True)
        keys, group = np.unique(index[on] * len(values) + code, return_inverse=True)
        node, code = np.divmod(keys, max(len(values), 1))
        split = Situations(going.state[node], going.level[node], going.levels)
        return split, paths.take(on).pooled(group, len(keys)), values[code]


def reached_states(model: Model, policy: Policy, starts: Ints | None = None) -> tuple[Ints, Floats]:
    """For a policy that reads only the state: where it can come to decide, and its probabilities there."""
    t, seen = model.transitions, np.zeros(len(model.states), np.bool_)
    arrived, states, answers = model.start_states if starts is None else starts, [], []
    for step in range(model.horizon or len(seen)):
        state = np.unique(arrived[~seen[arrived] & ~model.ends[arrived]])
        if not len(state):
            break
        seen[state], spent = True, np.zeros(len(state))
        states.append(state)
        answers.append(checked(model, step, state, spent, policy(step, state, spent)))
        node, pair = expand(t.first_pair, state)
        arrived = t.next_state[expand(t.first_outcome, pair[answers[-1][node, t.action[pair]] > 0])[1]]
    return np.concatenate(states), np.concatenate(answers)


def checked(model: Model, step: int, state: Ints, spent: Floats, given: Floats) -> Floats:
    """A policy's answer, normalised, or an error that names the first situation where it is no distribution."""
    if np.shape(given) != (len(state), len(model.actions)):
        raise InputError(
            f"at step {step} the policy returned shape {np.shape(given)}; return {(len(state), len(model.actions))}: "
            "a row for each state of the batch and a column for each of model.actions"
        )
    probabilities = np.ascontiguousarray(given, float)
    row, worst_sum = _first_fault(probabilities, model.legal, state)
    if row < 0:
        return probabilities if worst_sum < 1e-15 else probabilities / probabilities.sum(axis=1, keepdims=True)
    answer, where = probabilities[row], f"step {step}, state {str(model.states[state[row]])!r}, spent {spent[row]:.12g}"
    illegal = np.flatnonzero((answer > 0) & ~model.legal[state[row]])
    if len(illegal):
        action = str(model.actions[illegal[0]])
        raise InputError(f"at {where} the policy plays {action!r}, which that state lacks; give it probability 0")
    if not answer.any():
        raise InputError(f"the policy reaches {where} but has no action there; add one")
    raise InputError(f"at {where} the policy's probabilities are {answer.tolist()}; make them >= 0 with a sum of 1")


@vector_kernel
def _mass_that_ends(mass: Floats, probabilities: Floats, ending: Floats, state: Ints) -> float:
    total = 0.0
    for row in range(len(state)):
        for action in range(probabilities.shape[1]):
            total += mass[row] * probabilities[row, action] * ending[np.uint64(state[row]), action]
    return total


@kernel
def _first_fault(probabilities: Floats, legal: np.ndarray, state: Ints) -> tuple[int, float]:
    """The first row that is no distribution over legal actions, or -1, and how far from 1 the sums are."""
    worst = 0.0
    for row in range(len(state)):
        total, wrong = 0.0, False
        for action in range(probabilities.shape[1]):
            p = probabilities[row, action]
            total, wrong = total + p, wrong | (p < 0) | ((p > 0) & ~legal[np.uint64(state[row]), action])
        if wrong or not abs(total - 1) <= SUM_TOLERANCE * (1 + 1e-6):
            return row, worst
        worst = max(worst, abs(total - 1))
    return -1, worst
