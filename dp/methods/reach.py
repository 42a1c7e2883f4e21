"""The states that some policy can be in at each step."""

import numpy as np

from dp.limits import TRANSITION_SIZE, Limits
from dp.model import Model
from dp.numerics.arrays import Ints
from dp.numerics.jit import kernel

ROW_SIZE = 20  # What the bookkeeping of a step and state counts for, in triples.


def reachable_rows(model: Model, steps: int, limits: Limits) -> tuple[Ints, Ints]:
    """Step `k`, up to `steps` itself, has the states `state[first[k] : first[k + 1]]`, in order."""
    limits.check(ROW_SIZE * steps, f"a horizon of {steps:,} steps")
    t, most_rows, most_edges = model.transitions, limits.max_size // ROW_SIZE, limits.max_size / TRANSITION_SIZE / 20
    first, state = _reachable(
        model.state_first_outcome, t.next_state, model.start_states, steps, most_rows, int(most_edges)
    )
    if first[-1] < 0:
        size = steps * max(ROW_SIZE * len(model.states), len(t.cost))
        limits.check(max(size, limits.max_size + 1), f"a table of {steps:,} steps")
    return first, state


@kernel
def _reachable(
    first_outcome: Ints, next_state: Ints, start: Ints, steps: int, most_rows: int, most_edges: int
) -> tuple[Ints, Ints]:
    """The states of each step. The last entry of `first` is -1 if there are too many."""
    first, seen_at = np.zeros(steps + 2, np.int64), np.full(len(first_outcome), -1)
    state = np.empty(min(most_rows, len(first_outcome) * (steps + 1)) + len(first_outcome), np.int64)
    state[: len(start)], first[1] = start, len(start)
    count, edges = len(start), 0
    for step in range(steps):
        layer = state[first[step] : first[step + 1]]
        # Once a step has the states of the one before, so have all the rest.
        settled = step > 0 and np.array_equal(layer, state[first[step - 1] : first[step]])
        for x in layer:
            edges += first_outcome[x + 1] - first_outcome[x]
            if settled:
                state[count] = x
                count += 1
                continue
            for outcome in range(first_outcome[x], first_outcome[x + 1]):
                y = next_state[outcome]
                if seen_at[y] != step:
                    seen_at[y], state[count] = step, y
                    count += 1
        if count > most_rows or edges > most_edges:
            first[-1] = -1
            break
        first[step + 2], layer = count, state[first[step + 1] : count]
        if settled:
            continue
        if 16 * len(layer) > len(seen_at):
            layer[:] = np.flatnonzero(seen_at == step)
        else:
            layer.sort()
    return first, state[:count]
