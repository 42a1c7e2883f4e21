"""One forward step of a policy where totals fill a lattice: mass lands in place, and nothing is sorted."""

from fractions import Fraction

import numpy as np

from dp.evaluate.moments import Moments
from dp.model import Model, Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Multiples
from dp.numerics.jit import kernel
from dp.policy import Situations

_FAR = 2**60
_MOST_EMPTY = 8  # Cells for each transition, past which sorting is the cheaper way.


def dense_step(
    model: Model, step: int, here: Situations, moments: Moments, probabilities: Floats, *, spend: bool, limit: int
) -> tuple[Situations, Moments, Multiples, Moments] | None:
    """The situations that go on and the totals that end, with their moments. None if the totals are not dense."""
    t = model.transitions
    if 20 * len(here) < len(model.states):  # A step costs as much as a pass over the states.
        return None
    counted = model.constraint_cost.units if spend and model.discount == 1 else None
    if spend and (counted is None or (step + 1) * counted.largest >= 2**53):
        return None
    # All totals of a step are `step * base` plus whole strides, so only strides are counted.
    unit, base, stride, units = counted.strides if counted else (Fraction(1), 0, 1, np.zeros(len(t.cost), np.int64))
    unit *= model.constraint_sign
    levels = here.levels.times(1 / unit)
    spent = (levels.whole() - step * base) // stride
    spent = spent[here.level]
    row = np.full(len(t.cost), len(model.states)) if step + 1 == model.horizon else model.next_state_or_end
    low, first, edges = _hulls(model.state_first_outcome, row, units, here.state, spent, limit)
    if first[-1] > min(_MOST_EMPTY * edges + 4 * len(first), limit):
        return None
    cells = np.zeros((first[-1], 3))
    _push(t, row, units, float(model.discount) ** step, here.state, spent, moments, probabilities, low, first, cells)
    state, spent, arrived = _gather(low, first, cells)
    going = slice(int(np.searchsorted(state, len(model.states))))
    ended = slice(going.stop, None)
    least = int(spent[going].min()) if going.stop else 0
    levels, totals = (
        Multiples(strides * stride + (step + 1) * base, 1).times(unit)
        for strides in (np.arange(least, spent[going].max(initial=least) + 1), spent[ended])
    )
    situations = Situations(state[going], spent[going] - least, levels)
    return situations, Moments(*arrived[:, going]), totals, Moments(*arrived[:, ended].copy())


@kernel
def _hulls(first_outcome: Ints, row: Ints, units: Ints, state: Ints, spent: Ints, limit: int) -> tuple[Ints, Ints, int]:
    """The range of totals that each next state can have, with one more row for the episodes that end."""
    low, high = np.full(len(first_outcome), _FAR), np.full(len(first_outcome), -_FAR)
    edges, least, most = 0, _FAR, -_FAR
    for node in range(len(state)):
        least, most, x = min(least, spent[node]), max(most, spent[node]), state[node]
        edges += first_outcome[x + 1] - first_outcome[x]
        if node + 1 == len(state) or state[node + 1] != x:
            for outcome in range(first_outcome[x], first_outcome[x + 1]):
                low[row[outcome]] = min(low[row[outcome]], least + units[outcome])
                high[row[outcome]] = max(high[row[outcome]], most + units[outcome])
            least, most = _FAR, -_FAR
    first = np.zeros(len(low) + 1, np.int64)
    for y in range(len(low)):
        first[y + 1] = first[y] + min(max(high[y] - low[y] + 1, 0), limit + 1)
        least, most = min(least, low[y]), max(most, high[y])
    first[-1] += (most - least > limit) * limit  # The levels span every state's range.
    return low, first, edges


@kernel
def _push(
    t: Transitions, row: Ints, units: Ints, weight: float, state: Ints, spent: Ints,
    moments: Moments, probabilities: Floats, low: Ints, first: Ints, cells: Floats,
) -> None:  # fmt: skip
    """Cells hold mass, mean and summed squared deviations, merged by Welford's rule."""
    mass, mean, variance = moments
    for node in range(len(state)):
        for pair in range(t.first_pair[state[node]], t.first_pair[state[node] + 1]):
            flow = mass[node] * probabilities[node, np.uint64(t.action[pair])]
            for outcome in range(np.uint64(t.first_outcome[pair]), np.uint64(t.first_outcome[pair + (flow > 0)])):
                y, added = np.uint64(row[outcome]), flow * t.probability[outcome]
                cell = np.uint64(first[y] + spent[node] + units[outcome] - low[y])
                before, total = cells[cell, 0], mean[node] + weight * t.cost[outcome]
                deviation = total - cells[cell, 1]
                # Starting from the heavier part keeps a rare, huge total from swamping the digits of the rest.
                shift = deviation * (min(before, added) / (before + added) if added > 0 else 0.0)
                cells[cell, 0] = before + added
                cells[cell, 1] = total - shift if added > before else cells[cell, 1] + shift
                cells[cell, 2] += added * variance[node] + max(before, added) * shift * deviation


@kernel
def _gather(low: Ints, first: Ints, cells: Floats) -> tuple[Ints, Ints, Floats]:
    state, spent, moments = np.empty(len(cells), np.int64), np.empty(len(cells), np.int64), np.empty((3, len(cells)))
    count = 0
    for y in range(len(low)):
        for cell in range(first[y], first[y + 1]):
            if cells[cell, 0] > 0:
                state[count], spent[count] = y, low[y] + cell - first[y]
                moments[0, count], moments[1, count] = cells[cell, 0], cells[cell, 1]
                moments[2, count] = cells[cell, 2] / cells[cell, 0]
                count += 1
    return state[:count], spent[:count], moments[:, :count]
