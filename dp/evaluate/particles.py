"""Where a policy goes, as a weighted sample of its situations, for episodes that have too many to list."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dp.evaluate.stepping import Decisions, checked
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.policy import MemoryPolicy, Policy
from dp.relabel import tracked


class Sample(NamedTuple):
    """At one step, each particle's state and `spent`, and the probability of being there and playing each action."""

    step: int
    state: Ints
    spent: Floats
    flow: Floats


def samples(model: Model, policy: Policy, steps: int, particles: int) -> Iterator[Sample]:
    """Every outcome is followed while there is room. After that, evenly spaced draws keep each one's expected mass."""
    (view, policy), t, draws = tracked(policy, model), model.transitions, np.random.default_rng(0)
    state, mass, spent = model.start_states, model.start_probabilities, np.zeros(len(model.start))
    memory = spent + (policy.first_memory if isinstance(policy, MemoryPolicy) else 0)
    for step in range(steps):
        going = ~model.ends[state]
        state, mass, spent, memory = state[going], mass[going], spent[going], memory[going]
        if not len(state):
            return
        probabilities = checked(model, step, state, memory, policy.recall(step, state, memory))
        yield Sample(step, state, spent, mass[:, None] * probabilities)
        source, outcome, probability = Decisions.of(model, state, probabilities).moves(model)
        mass = mass[source] * probability
        if len(mass) > particles:
            # Shuffled, so that the spacing cannot fall in with the order of the outcomes.
            order, each = draws.permutation(len(mass)), mass.sum() / particles
            drawn = np.searchsorted(mass[order].cumsum(), (draws.random() + np.arange(particles)) * each)
            kept = order[drawn.clip(max=len(order) - 1)]
            source, outcome, mass = source[kept], outcome[kept], np.full(particles, each)
        discount, read = model.clock.discount**step, view.constraint_sign * view.constraint_cost.floats[outcome]
        if isinstance(policy, MemoryPolicy):
            memory = np.asarray(policy.remember(step, memory[source], read), float)
        else:
            memory = memory[source] + discount * read
        state, spent = (
            t.next_state[outcome],
            spent[source] + discount * model.constraint_sign * model.constraint_cost.floats[outcome],
        )
