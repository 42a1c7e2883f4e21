"""The safest policy's sweep, on a lattice."""

import numpy as np

from dp.methods.lattice.layout import Rows
from dp.methods.safest import ToGo, decide
from dp.model import Transitions
from dp.numerics.arrays import Ints
from dp.numerics.jit import kernel


@kernel
def on_lattice(
    t: Transitions, odds: Ints, spending: Ints, rows: Rows, step: int,
    flat: bool, row_of: Ints, later: ToGo, now: ToGo, choice: np.ndarray,
) -> None:  # fmt: skip
    """Over one step of a lattice, with excesses in units. `row_of[state]` is of the next step, and then of this."""
    base, next_base = rows.cell[rows.first[step]], rows.cell[rows.first[step + 1]]
    (target, missing, moved), excesses = np.empty((3, len(t.next_state)), np.int64), np.empty(len(t.action))
    for row in range(rows.first[step], rows.first[step + 1]):
        state = rows.state[row]
        first, last = t.first_outcome[t.first_pair[state]], t.first_outcome[t.first_pair[state + 1]]
        going = first < last and step < len(rows.first) - 2
        for outcome in range(first, last if going else first):
            moved[outcome - first] = spending[outcome] + rows.low[row_of[t.next_state[outcome]]]
        for cell in range(rows.cell[row], rows.cell[row + 1]):
            budget, node = rows.low[row] + cell - rows.cell[row], cell - base
            if not going:
                now.excess[node] = now.residue[node] = flat and budget <= 0
                now.mean[node] = now.low[node] = now.high[node] = 0.0
                continue
            for edge in range(last - first):
                after, offset = row_of[t.next_state[first + edge]], budget - moved[edge]
                target[edge] = min(rows.cell[after] + max(offset, 0), rows.cell[after + 1] - 1) - next_base
                missing[edge] = 0 if flat else max(-offset, 0)
            pair = decide(t, odds, state, 1.0, target, missing, later, now, node, cell, excesses)
            choice[cell] = pair - t.first_pair[state]
    for row in range(rows.first[step], rows.first[step + 1]):
        row_of[rows.state[row]] = row
