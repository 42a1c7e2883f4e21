"""One step's values on a grid of budgets, and the window that holds them.

For each state, the value is linear between the nodes, and each cell has a *doubt*: all over the cell, the true value is
at least the value less the doubt. Past the window the value follows two lines. On the right there is no penalty, and
on the left every penalty is certain. docs/brackets.md has the argument.
"""

from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, lean_kernel
from dp.numerics.lanes import LANES

_u = np.uint64
# The planes of a row: the value, each term's figure under the best actions, the doubt of each cell, and the doubt of a
# cell that has been shifted to lie across two.
VALUE, DOUBT, SHIFTED_DOUBT = 0, -2, -1
SAFE, OVERRUN = 0, 1
PAD = LANES + 3  # A row goes on this far past each end, so that a block can be read across the edge.
_SAME = 1e-12


class Layer(NamedTuple):
    """Node `i` is the budget `(low + i) * spacing`, discounted to step 0. It has `planes[row, plane, origin + i]`.

    `lines[row, side]` is a line's height at a budget of 0, and `slopes[plane]` what a missing unit of budget adds on
    the left. A layer `jumps` if a chance has a price.
    """

    planes: Floats
    lines: Floats
    slopes: Floats
    jumps: bool
    origin: int
    low: int
    nodes: int
    spacing: float

    def trimmed(self, negligible: Floats, leak: float) -> "Layer":
        """Without the nodes at which every row is within `negligible[plane]` of how it goes on past the window."""
        first, nodes = _trim(self, negligible, leak)
        return Layer(*self[:4], self.origin + first, self.low + first, nodes, self.spacing)

    def coarser(self) -> "Layer":
        """On every second node, with one more on each side. It has yet to be trimmed."""
        low, high = self.low // 2 - 1, (self.low + self.nodes) // 2 + 1
        planes = np.empty((*self.planes.shape[:2], high - low + 1 + 2 * PAD))
        layer = Layer(planes, *self[1:4], PAD, low, high - low + 1, 2 * self.spacing)
        _coarsen(self, layer)
        return layer


@inlined
def shift_doubts(layer: Layer, row: int, first: int, end: int) -> None:
    """Across a node, a chord lies above the values by a quarter of their second difference at most."""
    value, doubt, shifted = layer.planes[row, VALUE], layer.planes[row, DOUBT], layer.planes[row, SHIFTED_DOUBT]
    for cell in range(_u(layer.origin + first), _u(layer.origin + max(end, first))):
        kink = value[cell] - 2 * value[cell + _u(1)] + value[cell + _u(2)]
        shifted[cell] = max(doubt[cell], doubt[cell + _u(1)]) + max(kink, 0.0) / 4


@lean_kernel
def fill_ends(layer: Layer, first_row: int, means: Floats, kinks: Ints, ramp: int, weights: Floats) -> None:
    """Rows with nothing more to decide, and `means[row, term]` to come. Each penalty is 0 from its kink on.

    A chance rises to 1 over `ramp` cells, which keeps it under the true step.
    """
    for index in range(len(means)):
        row, lines = layer.planes[first_row + index], layer.lines[first_row + index]
        lines[SAFE] = lines[OVERRUN] = 0.0
        for node in range(PAD, PAD + layer.nodes):
            row[VALUE, node] = row[DOUBT, node] = 0.0
        for term in range(len(weights)):
            plane, is_mean = 1 + term, term < means.shape[1]
            mean, kink = (means[index, term], 0) if is_mean else (0.0, kinks[term - means.shape[1]])
            lines[SAFE] += weights[term] * mean
            lines[OVERRUN] += weights[term] * (mean if is_mean else kink * layer.spacing if layer.slopes[plane] else 1)
            for node in range(layer.nodes):
                short = 0 if is_mean else max(kink - layer.low - node, 0)
                row[plane, PAD + node] = mean + (short * layer.spacing if layer.slopes[plane] else min(short / ramp, 1))
                row[VALUE, PAD + node] += weights[term] * row[plane, PAD + node]
        shift_doubts(layer, first_row + index, 0, layer.nodes - 2)


@lean_kernel
def _coarsen(fine: Layer, coarse: Layer) -> None:
    first = fine.origin + 2 * coarse.low - fine.low
    for row in range(len(fine.planes)):
        for plane in range(len(fine.slopes)):
            for node in range(coarse.nodes):
                coarse.planes[row, plane, PAD + node] = fine.planes[row, plane, first + 2 * node]
        value, doubt = fine.planes[row, VALUE], fine.planes[row, DOUBT]
        for cell in range(coarse.nodes - 1):
            left = first + 2 * cell
            kink = max(value[left] - 2 * value[left + 1] + value[left + 2], 0.0) / 2
            coarse.planes[row, DOUBT, PAD + cell] = max(doubt[left], doubt[left + 1]) + kink
        shift_doubts(coarse, row, 0, coarse.nodes - 2)


@lean_kernel
def _trim(layer: Layer, negligible: Floats, leak: float) -> tuple[int, int]:
    """Where a layer jumps, the line on the left takes over the doubt of what goes. That may grow by `leak` at most."""
    last = 1
    for row in range(len(layer.planes)):
        node = layer.nodes - 1
        while node >= last and _is_settled(layer, row, SAFE, node, negligible):
            node -= 1
        last = min(max(last, node + 1), layer.nodes - 1)
    first = last - 1
    for row in range(len(layer.planes)):
        node, doubt = 0, layer.planes[row, DOUBT]
        while node <= first and _is_settled(layer, row, OVERRUN, node, negligible):
            if layer.jumps and doubt[layer.origin + max(node - 1, 0)] > doubt[layer.origin] + leak:
                break
            node += 1
        first = max(min(first, node - 1), 0)
    for row in range(len(layer.planes)):
        _extend(layer, row, first, last)
    return first, last - first + 1


@inlined
def line(layer: Layer, row: int, side: int, node: int) -> float:
    return float(layer.lines[row, side] - side * layer.slopes[VALUE] * layer.spacing * (layer.low + node))


@inlined
def _is_settled(layer: Layer, row: int, side: int, node: int, negligible: Floats) -> bool:
    """The value is held to its line, and a figure to the line through its outermost node."""
    outermost = 0 if side == OVERRUN else layer.nodes - 1
    for plane in range(len(negligible)):
        own = layer.planes[row, plane]
        past = own[layer.origin + outermost] - side * layer.slopes[plane] * layer.spacing * node
        past = line(layer, row, side, node) if plane == VALUE else past
        if abs(own[layer.origin + node] - past) > negligible[plane] + _SAME * abs(past):
            return False
    return True


@inlined
def _extend(layer: Layer, row: int, first: int, last: int) -> None:
    """The end nodes' values move onto the lines, and where that raises one, its doubt rises as much.

    The figures go on from their own end nodes, since a policy forgets how far outside the window its budget is.
    """
    left, right = layer.origin + first, layer.origin + last
    value, doubt, on_the_left = layer.planes[row, VALUE], layer.planes[row, DOUBT], 0.0
    for cell in range(max(first, 1) if layer.jumps else 0):
        for node in range(cell, cell + 2):
            under = line(layer, row, OVERRUN, node) - value[layer.origin + node]
            on_the_left = max(on_the_left, under + doubt[layer.origin + cell])
    doubt[left] += max(line(layer, row, OVERRUN, first) - value[left], 0.0)
    doubt[right - 1] += max(line(layer, row, SAFE, last) - value[right], 0.0)
    value[left], value[right] = line(layer, row, OVERRUN, first), line(layer, row, SAFE, last)
    for plane in range(len(layer.slopes)):
        own, rise = layer.planes[row, plane], layer.slopes[plane] * layer.spacing
        at_left, at_right = own[left], own[right]
        for away in range(1, PAD + 1):
            own[_u(left - away)], own[_u(right + away)] = at_left + rise * away, at_right
    for away in range(PAD):
        doubt[_u(left - 1 - away)], doubt[_u(right + away)] = on_the_left, 0.0
    shift_doubts(layer, row, first - PAD, min(first + 1, last - 2))
    shift_doubts(layer, row, last - 2, last + PAD - 1)
