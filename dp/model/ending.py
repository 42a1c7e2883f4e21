"""The actions after which an episode can still be sure to end."""

import numpy as np

from dp.numerics.arrays import Bools, Ints
from dp.numerics.graphs import distances, grouped, owners
from dp.numerics.jit import kernel


@kernel
def safe_pairs(first_pair: Ints, first_outcome: Ints, next_state: Ints, ends: Bools) -> tuple[Bools, Ints]:
    """Which pairs those are, and the fewest of them from each state to one of the `ends`, or -1.

    A state with no way to an end is a trap. So is one whose every way risks a trap, and so on.
    """
    safe, used = np.ones(len(first_outcome) - 1, np.bool_), np.ones(len(next_state), np.bool_)
    distance = distances(first_outcome[first_pair], next_state, used, ends)
    if distance.min() >= 0:
        return safe, distance
    (first_in, outcome_in), pair_of, state_of = (
        grouped(next_state, len(ends)),
        owners(first_outcome),
        owners(first_pair),
    )
    left, is_trap = first_pair[1:] - first_pair[:-1], np.zeros(len(ends), np.bool_)
    traps = [state for state in range(len(ends)) if distance[state] < 0]
    while traps:
        while traps:
            trap = traps.pop()
            is_trap[trap] = True
            for outcome in outcome_in[first_in[trap] : first_in[trap + 1]]:
                pair = pair_of[outcome]
                if safe[pair]:
                    safe[pair], left[state_of[pair]] = False, left[state_of[pair]] - 1
                    used[first_outcome[pair] : first_outcome[pair + 1]] = False
                    if not left[state_of[pair]]:
                        traps.append(state_of[pair])
        distance = distances(first_outcome[first_pair], next_state, used, ends)
        traps = [state for state in range(len(ends)) if distance[state] < 0 and not is_trap[state]]
    return safe, distance
