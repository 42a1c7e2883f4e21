"""Searches on a graph whose node `x` has the edges `first[x]:first[x + 1]`, each of which leads to its `target`."""

import numpy as np

from dp.numerics.arrays import Bools, Ints
from dp.numerics.jit import kernel

FAR = 2**62


@kernel
def grouped(key: Ints, keys: int) -> tuple[Ints, Ints]:
    """A stable counting sort: the entries with key `k` are `entry[first[k]:first[k + 1]]`."""
    first, entry = np.zeros(keys + 2, np.int64), np.empty(len(key), np.int64)
    for own in key:
        first[own + 2] += 1
    for own in range(keys):
        first[own + 2] += first[own + 1]
    for index, own in enumerate(key):
        entry[first[own + 1]] = index
        first[own + 1] += 1
    return first[:-1], entry


@kernel
def owners(first: Ints) -> Ints:
    """The row of each entry."""
    row = np.empty(first[-1], np.int64)
    for own in range(len(first) - 1):
        for entry in range(first[own], first[own + 1]):
            row[entry] = own
    return row


@kernel
def distances(first: Ints, target: Ints, used: Bools, goal: Bools) -> Ints:
    """The fewest `used` edges from each node to a goal, or -1."""
    (first_in, edge_in), source = grouped(target, len(goal)), owners(first)
    distance, queue, count = np.full(len(goal), -1), np.empty(len(goal), np.int64), 0
    for node in range(len(goal)):
        if goal[node]:
            distance[node], queue[count], count = 0, node, count + 1
    for done in range(len(goal)):
        if done == count:
            break
        for edge in edge_in[first_in[queue[done]] : first_in[queue[done] + 1]]:
            if used[edge] and distance[source[edge]] < 0:
                distance[source[edge]], queue[count], count = distance[queue[done]] + 1, source[edge], count + 1
    return distance


@kernel
def components(first: Ints, target: Ints, used: Bools, roots: Ints) -> Ints:
    """Tarjan's strongly connected components of the `used` edges, each numbered after all that it leads to.

    A node that the roots do not reach has -1.
    """
    size = len(first) - 1
    component, index, low = np.full(size, -1), np.full(size, -1), np.empty(size, np.int64)
    cursor, path, waiting = first[:-1].copy(), np.empty(size, np.int64), np.empty(size, np.int64)
    opened, found, waits = 0, 0, 0
    for root in roots:
        path[0], top = root, 0 if index[root] < 0 else -1
        while top >= 0:
            node = path[top]
            if index[node] < 0:
                index[node] = low[node] = opened
                waiting[waits], waits, opened = node, waits + 1, opened + 1
            if cursor[node] == first[node + 1]:
                top -= 1
                if low[node] == index[node]:
                    while component[node] < 0:
                        waits -= 1
                        component[waiting[waits]] = found
                    found += 1
                continue
            after = target[cursor[node]]
            if used[cursor[node]] and index[after] < 0:
                top += 1
                path[top] = after
                continue
            if used[cursor[node]] and component[after] < 0:
                low[node] = min(low[node], low[after])
            cursor[node] += 1
    return component


@kernel
def least_totals(first: Ints, target: Ints, length: Ints, used: Bools, goal: Bools) -> tuple[Ints, Ints]:
    """The least length of a way from each node to a goal, by Bellman and Ford, and the edges of a negative cycle.

    If there is such a cycle, the lengths mean nothing. A node with no way has `FAR`.
    """
    size, (first_in, edge_in), source = len(goal), grouped(target, len(goal)), owners(first)
    least, edge_out, queued = np.where(goal, 0, FAR), np.full(size, -1), goal.copy()
    queue, done, count = np.empty(size, np.int64), 0, 0
    for node in range(size):
        if goal[node]:
            queue[count], count = node, count + 1
    while done < count:
        node, done = queue[done % size], done + 1
        queued[node] = False
        for edge in edge_in[first_in[node] : first_in[node + 1]]:
            before = source[edge]
            if used[edge] and length[edge] + least[node] < least[before]:
                least[before], edge_out[before] = length[edge] + least[node], edge
                if not queued[before]:
                    queue[count % size], queued[before], count = before, True, count + 1
        if done % size == 0:
            cycle = _cycle_of(edge_out, target)
            if len(cycle):
                return least, cycle
    return least, np.zeros(0, np.int64)


@kernel
def _cycle_of(edge_out: Ints, target: Ints) -> Ints:
    """The edges of a cycle, where each node has one edge at most."""
    seen_from, way = np.full(len(edge_out), -1), np.empty(len(edge_out), np.int64)
    for root in range(len(edge_out)):
        node, count = root, 0
        while seen_from[node] < 0 and edge_out[node] >= 0:
            seen_from[node], node = root, target[edge_out[node]]
        while seen_from[node] == root:
            seen_from[node], way[count], count = -1, edge_out[node], count + 1
            node = target[edge_out[node]]
        if count:
            return way[:count]
    return way[:0]
