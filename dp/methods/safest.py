"""The least excess, and then the least mean, where the second depends on exact ties in the first.

Every decision takes the actions whose excess is least to within rounding. Those with one residue are truly tied, and
the mean chooses among them. If the residues differ, floats cannot say which is safest, so the mean becomes a range.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dp.law import FAINT, TIE
from dp.methods.lattice.layout import Rows, Spending, shift
from dp.methods.residues import PRIME, multiply, residue, unknown
from dp.model import Model, Transitions
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, kernel


class ToGo(NamedTuple):
    """The figures of `Safest`, for each node of a layer."""

    excess: Floats
    residue: Ints
    mean: Floats
    low: Floats
    high: Floats

    @classmethod
    def zeros(cls, nodes: int) -> "ToGo":
        return cls(np.zeros(nodes), np.zeros(nodes, np.int64), *np.zeros((3, nodes)))

    def at_start(self, model: Model, node: Ints, missing: Ints) -> tuple[float, int, float, float, float]:
        """The figures where start state `i` is at `node[i]`, with `missing[i]` more excess."""
        odds, excess = model.start_probabilities, self.excess[node] + missing
        exactly = zip(map(residue, model.start.values()), (self.residue[node] + missing).tolist(), strict=True)
        return (
            max(float(odds @ excess), FAINT * bool(excess.any())),
            sum(p * own for p, own in exactly) % PRIME,
            float(odds @ self.mean[node]),
            float(odds @ self.low[node]),
            float(odds @ self.high[node]),
        )


@inlined
def _decide(
    t: Transitions, odds: Ints, state: int, weight: float, target: np.ndarray, missing: Ints,
    later: ToGo, now: ToGo, node: int, key: int, excesses: Floats,
) -> int:  # fmt: skip
    """Fill in `now[node]` and return its pair. The state's outcome `i` leads to `target[i]`, `missing[i]` short."""
    first, last = t.first_pair[state], t.first_pair[state + 1]
    base, safest = t.first_outcome[first], first
    for pair in range(first, last):
        excess, possible = 0.0, False
        for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
            arrival = later.excess[target[outcome - base]] + missing[outcome - base]
            excess, possible = excess + t.probability[outcome] * arrival, possible or arrival > 0
        excesses[pair - first] = max(excess, FAINT) if possible else 0.0
        safest = pair if excesses[pair - first] < excesses[safest - first] else safest
    least = excesses[safest - first]
    near = least * (1 + TIE) + FAINT / TIE if least else 0.0
    chosen, own, low, high, rival_high = safest, np.int64(0), math.inf, math.inf, -math.inf
    for turn in range(last - first):
        pair = safest if turn == 0 else first if first + turn == safest else first + turn
        if excesses[pair - first] > near:
            continue
        exactly = np.int64(0)
        mean = its_low = its_high = weight * t.mean_cost[pair]
        for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
            after, p = target[outcome - base], t.probability[outcome]
            mean += p * later.mean[after]
            its_low, its_high = its_low + p * later.low[after], its_high + p * later.high[after]
            if least:
                exactly += multiply(odds[outcome], (later.residue[after] + missing[outcome - base]) % PRIME)
                exactly %= PRIME
        own, low = exactly if turn == 0 else own, min(low, its_low)
        if exactly != own:
            rival_high = max(rival_high, its_high)
        elif its_high < high:
            chosen, high, now.mean[node] = pair, its_high, mean
    now.excess[node], now.low[node], now.high[node] = least, low, max(high, rival_high)
    now.residue[node] = own if rival_high == -math.inf else unknown(key)
    return chosen


@kernel
def on_graph(
    t: Transitions, odds: Ints, state: Ints, weight: Floats, first_edge: Ints, target: NDArray[np.int32],
    to_go: ToGo, first_key: int, choice: Ints,
) -> None:  # fmt: skip
    """Over an unrolled model, whose ends come filled in."""
    nothing, excesses = np.zeros(len(t.next_state), np.int64), np.empty(len(t.action))
    for node in range(len(state) - 1, -1, -1):
        edges, key = target[first_edge[node] : first_edge[node + 1]], first_key + node
        choice[node] = _decide(t, odds, state[node], weight[node], edges, nothing, to_go, to_go, node, key, excesses)


@kernel
def on_lattice(
    t: Transitions, odds: Ints, spending: Spending, rows: Rows, step: int, weight: float, last_mean: Floats,
    flat: bool, row_of: Ints, later: ToGo, now: ToGo, choice: np.ndarray,
) -> None:  # fmt: skip
    """Over one step of a lattice, with excesses in units. `row_of[state]` is of the next step, and then of this."""
    base, next_base = rows.cell[rows.first[step]], rows.cell[rows.first[step + 1]]
    (target, missing, moved), excesses = np.empty((3, len(t.next_state)), np.int64), np.empty(len(t.action))
    for row in range(rows.first[step], rows.first[step + 1]):
        state = rows.state[row]
        first, last = t.first_outcome[t.first_pair[state]], t.first_outcome[t.first_pair[state + 1]]
        going = first < last and step < len(spending.scale)
        for outcome in range(first, last if going else first):
            spent = shift(spending.cost[outcome], spending.scale[step], spending.direction)
            moved[outcome - first] = spent + rows.low[row_of[t.next_state[outcome]]]
        for cell in range(rows.cell[row], rows.cell[row + 1]):
            budget, node = rows.low[row] + cell - rows.cell[row], cell - base
            if not going:
                now.excess[node] = now.residue[node] = flat and budget <= spending.rest * (first < last)
                now.mean[node] = now.low[node] = now.high[node] = last_mean[state]
                continue
            for edge in range(last - first):
                after, offset = row_of[t.next_state[first + edge]], budget - moved[edge]
                target[edge] = min(rows.cell[after] + max(offset, 0), rows.cell[after + 1] - 1) - next_base
                missing[edge] = 0 if flat else max(-offset, 0)
            pair = _decide(t, odds, state, weight, target, missing, later, now, node, cell, excesses)
            choice[cell] = pair - t.first_pair[state]
    for row in range(rows.first[step], rows.first[step + 1]):
        row_of[rows.state[row]] = row
