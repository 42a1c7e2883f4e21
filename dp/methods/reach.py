"""The states that some policy can be in at each step."""

import numpy as np

from dp.limits import TRANSITION_SIZE, Limits
from dp.model import Model
from dp.numerics.arrays import Ints
from dp.numerics.jit import lean_kernel

ROW_SIZE = 20  # What the bookkeeping of a step and state counts for, in triples.


def reachable_rows(model: Model, steps: int, limits: Limits) -> tuple[Ints, Ints]:
    """Step `k`, up to `steps` itself, has the states `state[first[k] : first[k + 1]]`, in order."""
    limits.check(ROW_SIZE * steps, f"a horizon of {steps:,} steps")
    t, most_rows, most_edges = model.transitions, limits.max_size // ROW_SIZE, limits.max_size / TRANSITION_SIZE / 20
    states, start = len(model.states), model.start_states
    first, seen_at = np.zeros(steps + 2, np.int64), np.full(states + 1, -1)
    state = np.empty(min(most_rows, states * (steps + 1)) + states + 1, np.int64)
    state[: len(start)], first[1], seen_at[start] = start, len(start), 0
    last = _reachable(model.state_first_outcome, t.next_state, first, state, seen_at, most_rows, int(most_edges))
    if last < 0:
        size = steps * max(ROW_SIZE * states, len(t.cost))
        limits.check(max(size, limits.max_size + 1), f"a table of {steps:,} steps")
    # Sorting inside the kernel would take seconds to compile.
    by_step = np.repeat(np.arange(last + 1) * states, np.diff(first[: last + 2]))
    state[: len(by_step)] = np.sort(state[: len(by_step)] + by_step) - by_step
    layer = state[first[last] : first[last + 1]]
    first[last + 1 :] = first[last + 1] + len(layer) * np.arange(steps - last + 1)
    state[first[last + 1] : first[-1]].reshape(steps - last, len(layer))[:] = layer
    return first, state[: first[-1]]


@lean_kernel
def _reachable(
    first_outcome: Ints, next_state: Ints, first: Ints, state: Ints, seen_at: Ints, most_rows: int, most_edges: int
) -> int:
    """Fill in the steps until one has the states of the one before, as all the rest then have.

    Returns that step, or else the last, or -1 if the rows or the edges are too many.
    """
    steps, count, edges = len(first) - 2, first[1], 0
    for step in range(steps):
        own_edges, again = 0, 0
        for row in range(first[step], first[step + 1]):
            own_edges += first_outcome[state[row] + 1] - first_outcome[state[row]]
            for outcome in range(first_outcome[state[row]], first_outcome[state[row] + 1]):
                after = next_state[outcome]
                if seen_at[after] != step + 1:
                    again += seen_at[after] == step
                    seen_at[after], state[count] = step + 1, after
                    count += 1
        first[step + 2] = count
        is_settled = again == count - first[step + 1] == first[step + 1] - first[step]
        repeats = steps - step - 1 if is_settled else 0
        edges += own_edges * (1 + repeats)
        if count + repeats * again > most_rows or edges > most_edges:
            return -1
        if is_settled:
            return step + 1
    return steps
