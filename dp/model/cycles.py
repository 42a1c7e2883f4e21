"""Naming cycles and states in messages."""

from collections.abc import Sequence

import numpy as np

from dp.model.process import Process
from dp.numerics.arrays import Ints
from dp.numerics.graphs import components, owners

_NAMED = 4


def cycle_text(model: Process, pairs: Ints | None = None) -> str:
    """The states and actions of a cycle among these pairs: one that they never leave, if there is one."""
    t, pair = model.transitions, owners(model.transitions.first_outcome)
    source = model.pair_state[pair]
    used = model.reachable[source] if pairs is None else np.isin(pair, pairs)
    roots = np.flatnonzero(np.bincount(source[used]))
    component = components(model.state_first_outcome, t.next_state, used, roots)
    inside, size = component[source] == component[t.next_state], len(component)
    is_cycle, is_left = (np.bincount(component[source[used & side]], minlength=size) > 0 for side in (inside, ~inside))
    cycle = (is_cycle * (2 - is_left)).argmax()
    own = np.flatnonzero(np.bincount(pair[used & inside & (component[source] == cycle)]))
    labels = ((model.states[model.pair_state[one]], model.actions[t.action[one]]) for one in own[:_NAMED].tolist())
    return _listed([f"{str(state)!r} by {str(action)!r}" for state, action in labels], len(own))


def states_text(model: Process, states: Sequence[int]) -> str:
    return _listed([repr(str(model.states[state])) for state in states[:_NAMED]], len(states))


def _listed(first: list[str], count: int) -> str:
    return ", ".join(first) + f" and {count - len(first):,} more" * (count > len(first))
