"""Probability mass pushed through one budget's layer of a graph."""

import numpy as np

from dp.methods.paths.graph import END, Graph, chain_on
from dp.numerics.arrays import Floats, Ints
from dp.numerics.chains import SOLVED, solve, stuck_states
from dp.numerics.jit import inlined, kernel

_u = np.uint64


@kernel
def forward(graph: Graph, play: Floats, arrival: Ints, mass: Floats, visits: Floats) -> tuple[int, int, float]:
    """Each pair is played with the probability `play`, and outcome `o` takes mass to `mass[arrival[o]]`.

    The nodes come first in `mass`. Returns a status, the cycle that it is about, and the mass that never leaves.
    That comes to nodes whose `visits` are infinite.
    """
    high, lost = len(visits), 0.0
    for cycle in range(len(graph.cycles) - 1, -2, -1):
        for node in range(high - 1, END if cycle < 0 else graph.cycles[cycle, 1] - 1, -1):
            lost += _push(graph, play, arrival, mass, visits, node, node, _rate(graph, play, node) if mass[node] else 1)
        if cycle < 0:
            break
        low, high = graph.cycles[cycle]
        if mass[low:high].any():
            base = graph.first_pair[low]
            rates, share = np.empty(high - low), np.zeros(graph.first_pair[high] - base)
            for node in range(low, high):
                rates[node - low] = _rate(graph, play, node)
                for pair in range(graph.first_pair[node], graph.first_pair[node + (rates[node - low] > 0)]):
                    share[pair - base] = play[pair] * graph.leaving[pair] / rates[node - low]
            chain = chain_on(graph, low, high, share)
            for index in np.flatnonzero(stuck_states(chain)):
                chain.probability[chain.first[index] : chain.first[index + 1]] = 0
                chain.leaving[index], rates[index] = 1, 0
            right = mass[low:high].copy().reshape(-1, 1)
            status = solve(chain, right, True, graph.order[low:high], graph.passes[cycle : cycle + 1])
            if status != SOLVED:
                return status, cycle, lost
            for node in range(low, high):
                mass[node] = right[node - low, 0]
                lost += _push(graph, play, arrival, mass, visits, node, low, rates[node - low])
        high = low
    return SOLVED, 0, lost


@inlined
def _rate(graph: Graph, play: Floats, node: int) -> float:
    """The chance that one visit does not stay put for free."""
    rate = 0.0
    for pair in range(graph.first_pair[node], graph.first_pair[node + 1]):
        rate += play[pair] * graph.leaving[pair]
    return rate


@inlined
def _push(
    graph: Graph, play: Floats, arrival: Ints, mass: Floats, visits: Floats, node: int, low: int, rate: float
) -> float:
    """To the nodes before `low` and to later layers. Returns what is lost."""
    if mass[node] == 0:
        return 0.0
    visits[node] = mass[node] / rate
    if rate == 0:
        return float(mass[node])
    for pair in range(graph.first_pair[node], graph.first_pair[node + 1]):
        flow = visits[node] * play[pair] * graph.leaving[pair]
        for outcome in range(_u(graph.first_outcome[pair]), _u(graph.first_outcome[pair + (flow > 0)])):
            if graph.target[outcome] < low:
                mass[_u(arrival[outcome])] += flow * graph.probability[outcome]
    return 0.0
