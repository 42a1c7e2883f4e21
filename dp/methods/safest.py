"""The least excess, and then the least mean, where the second depends on exact ties in the first.

Every decision takes the actions whose excess is least to within rounding. Those with one residue are truly tied, and
the mean chooses among them. If the residues differ, floats cannot say which is safest, so the mean becomes a range.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dp.law import FAINT, TIE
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
def decide(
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
        choice[node] = decide(t, odds, state[node], weight[node], edges, nothing, to_go, to_go, node, key, excesses)
