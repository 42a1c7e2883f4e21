"""One step of a policy: what it is asked, where its answer leads, and what it then remembers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.law import SUM_TOLERANCE
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand
from dp.numerics.exact import Multiples
from dp.numerics.jit import kernel
from dp.policy import MemoryPolicy, Policy, Situations
from dp.relabel import tracked
from dp.unroll import advance


class Moves(NamedTuple):
    """From `source[i]`, the model's `outcome[i]` follows with `probability[i]`."""

    source: Ints
    outcome: Ints
    probability: Floats


class Decisions(NamedTuple):
    """Entry `source[i]` of a batch plays the model's `pair[i]` with `probability[i]`, which is not 0."""

    source: Ints
    pair: Ints
    probability: Floats

    @classmethod
    def of(cls, model: Model, state: Ints, probabilities: Floats) -> "Decisions":
        source, pair = expand(model.transitions.first_pair, state)
        share = probabilities[source, model.transitions.action[pair]]
        return cls(source[share > 0], pair[share > 0], share[share > 0])

    def size(self, model: Model) -> int:
        """How many `moves` there are, so that too many can be refused before they are made."""
        first = model.transitions.first_outcome
        return int((first[self.pair + 1] - first[self.pair]).sum())

    def moves(self, model: Model) -> Moves:
        choice, outcome = expand(model.transitions.first_outcome, self.pair)
        return Moves(self.source[choice], outcome, self.probability[choice] * model.transitions.probability[outcome])


class Memory(NamedTuple):
    """Entry `i` of a batch remembers `values[code[i]]`: a number of the policy's own, or an exact total."""

    code: Ints
    values: Floats | Multiples

    def split(self, place: Ints) -> tuple[Ints, "Memory", Ints]:
        """The distinct pairs of a place and a memory, in order, and which of them each entry is."""
        keys, group = np.unique(place * len(self.values) + self.code, return_inverse=True)
        place, code = np.divmod(keys, max(len(self.values), 1))
        return place, Memory(code, self.values), group


class Player:
    """A policy on a model, beside the `view` of that model whose constraint cost the policy reads."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self.view, self.policy = tracked(policy, model)
        # Whether it needs more than the step, the state, and the model's own constraint total.
        self.remembers = self.view is not model or isinstance(self.policy, MemoryPolicy)

    def first_memory(self, size: int) -> Memory:
        own = np.array([self.policy.first_memory], float) if isinstance(self.policy, MemoryPolicy) else np.zeros(1)
        exact = self.policy.reads_spent and not isinstance(self.policy, MemoryPolicy)
        return Memory(np.zeros(size, np.int64), Multiples(np.zeros(1, np.int64), 1) if exact else own)

    def ask(self, step: int, state: Ints, memory: Memory) -> Floats:
        if isinstance(memory.values, Multiples):
            here = Situations(state, memory.code, memory.values)
            return checked(self.view, step, state, here.spent, self.policy.at(step, here))
        kept = memory.values[memory.code]
        return checked(self.view, step, state, kept, self.policy.recall(step, state, kept))

    def after(self, step: int, state: Ints, memory: Memory, source: Ints, outcome: Ints) -> Memory:
        """The memory after each `outcome` from its `source`. It means nothing where the episode is over."""
        if isinstance(memory.values, Multiples):
            here = Situations(state, memory.code, memory.values)
            going, totals, place = advance(self.view, step, here, source, outcome)
            return Memory(np.r_[going.level, np.zeros(len(totals), np.int64)][place], going.levels)
        if not isinstance(self.policy, MemoryPolicy):
            return Memory(memory.code[source], memory.values)
        paid = self.view.constraint_sign * self.view.constraint_cost.floats[outcome]
        kept = np.asarray(self.policy.remember(step, memory.values[memory.code[source]], paid), float)
        values, code = np.unique(kept, return_inverse=True)
        return Memory(code, values)


def first_visits(model: Model, policy: Policy, starts: Ints, steps: int | None) -> Iterator[tuple[Ints, Floats, Moves]]:
    """For a policy that reads only the state: those that it first reaches at each step, its answers, and its moves.

    The source of a move is a state. The policy is asked about no state that it cannot reach.
    """
    state, seen = starts, model.ends.copy()
    for step in range(steps or len(seen)):
        if not len(state := np.unique(state[~seen[state]])):
            return
        seen[state], spent = True, np.zeros(len(state))
        probabilities = checked(model, step, state, spent, policy(step, state, spent))
        moves = Decisions.of(model, state, probabilities).moves(model)
        yield state, probabilities, moves._replace(source=state[moves.source])
        state = model.transitions.next_state[moves.outcome]


def reached_states(model: Model, policy: Policy) -> tuple[Ints, Floats]:
    """The same all together: where it can come to decide, and its probabilities there."""
    states, answers, _ = zip(*first_visits(model, policy, model.start_states, model.horizon), strict=True)
    return np.concatenate(states), np.concatenate(answers)


def reached_moves(model: Model, policy: Policy, starts: Ints, steps: int | None = None) -> Moves:
    layers = (moves for *_, moves in first_visits(model, policy, starts, steps))
    return Moves(*map(np.concatenate, zip(*layers, strict=True)))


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
