"""A model's states in the order in which their values can be found, with the cycles that must be solved together."""

from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.chains import Chain
from dp.numerics.jit import kernel

END = 0
_FARTHEST = 2**31
_u = np.uint64


class Graph(NamedTuple):
    """Node `END` stands for every end. Node `n` owns pairs, and pairs own outcomes, as in a model's `Transitions`.

    An outcome that leads to node `n` and has a `spending` of `d` has the `target` `n - d * nodes`. Among those that
    spend nothing, each leads to an earlier node, or to one in the same run `cycles[c, 0]:cycles[c, 1]`.

    A pair is repeated until it no longer stays put for free, which it avoids with the chance `leaving`. A discount is a
    chance of ending. `order` and `passes` are what `dp.numerics.chains.solve` keeps for each cycle.
    """

    first_pair: Ints
    first_outcome: Ints
    target: Ints
    probability: Floats
    spending: Floats
    leaving: Floats
    cycles: Ints
    order: Ints
    passes: Ints


@kernel
def folded(
    first_outcome: Ints, after: Ints, probability: Floats, spending: Ints,
    first_pair: Ints, pairs: Ints, discount: float, leak: float,
) -> tuple[Ints, Ints, Floats, Floats, Floats]:  # fmt: skip
    """The graph's arrays for the model's `pairs`, whose outcomes lead to the nodes `after`."""
    nodes, room, count = len(first_pair) - 1, len(after) + len(pairs) * (leak > 0), 0
    first, leaving = np.zeros(len(pairs) + 1, np.int64), np.full(len(pairs), leak)
    target, share, spent = np.empty(room, np.int64), np.empty(room), np.zeros(room)
    for node in range(nodes):
        for pair in range(first_pair[node], first_pair[node + 1]):
            if leak:
                target[count], share[count], count = END, leak, count + 1
            for outcome in range(first_outcome[pairs[pair]], first_outcome[pairs[pair] + 1]):
                if after[outcome] != node or spending[outcome]:
                    target[count] = after[outcome] - min(spending[outcome], _FARTHEST) * nodes
                    share[count], spent[count] = discount * probability[outcome], spending[outcome]
                    leaving[pair], count = leaving[pair] + share[count], count + 1
            for outcome in range(first[pair], count):
                share[outcome] /= leaving[pair]
            first[pair + 1] = count
    return first, target[:count], share[:count], spent[:count], leaving


@kernel
def chain_on(graph: Graph, low: int, high: int, share: Floats) -> Chain:
    """Of the nodes `low:high`, whose pairs are taken with their `share`, counted from the first of them."""
    base, count = graph.first_pair[low], 0
    room = graph.first_outcome[graph.first_pair[high]] - graph.first_outcome[base]
    first, leaving = np.zeros(high - low + 1, np.int64), np.zeros(high - low)
    target, probability = np.empty(room, np.int64), np.empty(room)
    for node in range(low, high):
        for pair in range(graph.first_pair[node], graph.first_pair[node + 1]):
            for outcome in range(graph.first_outcome[pair], graph.first_outcome[pair + (share[pair - base] > 0)]):
                p = share[pair - base] * graph.probability[outcome]
                if graph.target[outcome] < low:
                    leaving[node - low] += p
                else:
                    target[count], probability[count], count = graph.target[outcome] - low, p, count + 1
        first[node - low + 1] = count
    return Chain(first, target[:count], probability[:count], leaving)


@kernel
def first_choices(graph: Graph, distance: Ints) -> Ints:
    """A policy that ends: each node may come nearer to the end, and does so on average as far as it can."""
    nodes = len(distance)
    choice = np.zeros(nodes, np.int64)
    for node in range(nodes):
        least = np.inf
        for pair in range(graph.first_pair[node], graph.first_pair[node + 1]):
            mean, nearer = 0.0, False
            for outcome in range(graph.first_outcome[pair], graph.first_outcome[pair + 1]):
                after = distance[graph.target[outcome]]
                mean, nearer = mean + graph.probability[outcome] * after, nearer or after < distance[node]
            if nearer and mean < least:
                least, choice[node] = mean, pair - graph.first_pair[node]
    return choice


@kernel
def spread(graph: Graph, reached: Bools) -> None:
    """Add the nodes that those `reached` can come to for free."""
    cycle = len(graph.cycles) - 1
    for node in range(len(reached) - 1, END, -1):
        if cycle >= 0 and node == graph.cycles[cycle, 1] - 1:
            reached[graph.cycles[cycle, 0] : node + 1] = reached[graph.cycles[cycle, 0] : node + 1].any()
            cycle -= 1
        first, last = graph.first_pair[node], graph.first_pair[node + reached[node]]
        for outcome in range(_u(graph.first_outcome[first]), _u(graph.first_outcome[last])):
            if graph.target[outcome] > END:
                reached[graph.target[outcome]] = True
