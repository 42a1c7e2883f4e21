"""Cutting the space of observations into cells, which are small along the directions that matter."""

from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, vector_kernel

_ROUNDS = 4


class Partition(NamedTuple):
    """A tree of hyperplanes. From node `i`, `x` goes to `children[i, normals[i] . (x - centre) > levels[i]]`.

    A child below 0 is the cell `~child`.
    """

    centre: Floats
    normals: Floats
    levels: Floats
    children: Ints

    @classmethod
    def of(cls, points: Floats, centre: Floats, metric: Floats, most: int) -> tuple["Partition", Floats]:
        """At most `most` cells for `points`, which are measured from `centre`, and each cell's mean `metric @ x`."""
        normals, levels, children, means = _bisected(np.ascontiguousarray(points @ metric.T, float), most)
        return cls(centre, normals @ metric, levels, children), means

    def cells(self, observations: Any) -> Ints:
        points = np.asarray(observations, float).reshape(len(observations), -1)
        if points.shape[1] != len(self.centre):
            given, known = points.shape[1], len(self.centre)
            raise InputError(f"an observation has {given} numbers, and the policy was learned on {known}; give as many")
        return _descend(points, *self)

    def cells_of_centred(self, points: np.ndarray) -> Ints:
        return _descend(points, np.zeros(len(self.centre)), *self[1:])


@vector_kernel
def _descend(points: np.ndarray, centre: Floats, normals: Floats, levels: Floats, children: Ints) -> Ints:
    cells = np.empty(len(points), np.int64)
    for i in range(len(points)):
        node = 0
        while node >= 0:
            height = 0.0
            for axis in range(len(centre)):
                height += normals[node, axis] * (points[i, axis] - centre[axis])
            node = children[node, 1 if height > levels[node] else 0]
        cells[i] = ~node
    return cells


@vector_kernel
def _bisected(points: Floats, most: int) -> tuple[Floats, Floats, Ints, Floats]:
    """Split the cell with the greatest sum of squares by 2-means, again and again. It reorders `points`."""
    width = points.shape[1]
    normals, levels, children = np.zeros((most, width)), np.zeros(most), np.full((most, 2), -1)
    first, last, slot = np.zeros(most, np.int64), np.full(most, len(points)), np.full(most, -1)
    means, squares, halves = np.zeros((most, width)), np.zeros(most), np.zeros((2, width))
    squares[0] = _summarise(points, means[0])
    cells, negligible = 1, 1e-18 * squares[0]
    while cells < most:
        cell, node = int(np.argmax(squares)), cells - 1
        if squares[cell] <= negligible:
            break
        own = points[first[cell] : last[cell]]
        levels[node], below = _split(own, means[cell], normals[node], halves)
        if below in (0, len(own)):
            squares[cell] = 0
            continue
        if slot[cell] >= 0:
            children[slot[cell] // 2, slot[cell] % 2] = node
        first[cells], last[cells], last[cell] = first[cell] + below, last[cell], first[cell] + below
        for side, part in enumerate((cell, cells)):
            children[node, side], slot[part] = ~part, 2 * node + side
            squares[part] = _summarise(points[first[part] : last[part]], means[part])
        cells += 1
    nodes = max(cells - 1, 1)
    return normals[:nodes], levels[:nodes], children[:nodes], means[:cells]


@inlined
def _summarise(points: Floats, mean: Floats) -> float:
    """Set the mean, and return the sum of squares about it."""
    squares = 0.0
    for axis in range(len(mean)):
        total = 0.0
        for i in range(len(points)):
            total += points[i, axis] - points[0, axis]
        mean[axis] = points[0, axis] + total / len(points)
        for i in range(len(points)):
            squares += (points[i, axis] - mean[axis]) ** 2
    return squares


@inlined
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for axis in range(len(first)):
        total += first[axis] * second[axis]
    return total


@inlined
def _split(points: Floats, mean: Floats, normal: Floats, halves: Floats) -> tuple[float, int]:
    """Set the `normal`, and move the points below the level to the front. Returns the level and their count."""
    farthest = 0.0
    for i in range(len(points)):
        distance = 0.0
        for axis in range(len(mean)):
            distance += (points[i, axis] - mean[axis]) ** 2
        if distance > farthest:
            farthest = distance
            for axis in range(len(mean)):
                normal[axis] = points[i, axis] - mean[axis]
    level, below = _dot(normal, mean), 0
    for round_number in range(_ROUNDS + 1):
        below = 0
        for i in range(len(points)):
            if _dot(normal, points[i]) <= level:
                for axis in range(len(mean)):
                    points[i, axis], points[below, axis] = points[below, axis], points[i, axis]
                below += 1
        if round_number == _ROUNDS or below == 0 or below == len(points):
            break
        _summarise(points[:below], halves[0])
        _summarise(points[below:], halves[1])
        for axis in range(len(mean)):
            normal[axis] = halves[1, axis] - halves[0, axis]
        level = (_dot(normal, halves[0]) + _dot(normal, halves[1])) / 2
    return level, below
