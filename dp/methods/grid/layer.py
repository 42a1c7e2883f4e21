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

    `lines[row, side, plane]` is a line's height at a budget of 0, and `slopes[plane]` what a missing unit of budget adds
    on the left. A layer `jumps` if a chance has a price.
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
        """Without the nodes at which every row is within `negligible[plane]` of its lines."""
        first, nodes = _trim(self, negligible, leak)
        return Layer(*self[:4], self.origin + first, self.low + first, nodes, self.spacing)

    def coarser(self) -> "Layer":
        """On every second node, with one more on each side. It has yet to be trimmed."""
        low, high = self.low // 2 - 1, (self.low + self.nodes) // 2 + 1
        nodes = high - low + 1
        planes = np.empty((*self.planes.shape[:2], stride(nodes)))
        layer = self._replace(planes=planes, origin=PAD, low=low, nodes=nodes, spacing=2 * self.spacing)
        _coarsen(self, layer)
        return layer


def stride(nodes: int) -> int:
    return nodes + 2 * PAD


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
        for node in range(layer.nodes):
            row[VALUE, PAD + node] = row[DOUBT, PAD + node] = 0.0
        lines[SAFE, VALUE] = lines[OVERRUN, VALUE] = 0.0
        for term in range(len(weights)):
            plane, is_mean = 1 + term, term < means.shape[1]
            mean, kink = (means[index, term], 0) if is_mean else (0.0, kinks[term - means.shape[1]])
            lines[SAFE, plane] = mean
            lines[OVERRUN, plane] = mean if is_mean else kink * layer.spacing if layer.slopes[plane] else 1.0
            for side in range(2):
                lines[side, VALUE] += weights[term] * lines[side, plane]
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
    """Where a layer jumps, the line on the left takes over the doubt of what goes. So that may grow by `leak` at most."""
    last = 1
    for row in range(len(layer.planes)):
        node = layer.nodes - 1
        while node >= last and _is_on_line(layer, row, SAFE, node, negligible):
            node -= 1
        last = min(max(last, node + 1), layer.nodes - 1)
    first = last - 1
    for row in range(len(layer.planes)):
        node, doubt = 0, layer.planes[row, DOUBT]
        while node <= first and _is_on_line(layer, row, OVERRUN, node, negligible):
            if layer.jumps and doubt[layer.origin + max(node - 1, 0)] > doubt[layer.origin] + leak:
                break
            node += 1
        first = max(min(first, node - 1), 0)
    for row in range(len(layer.planes)):
        _extend(layer, row, first, last)
    return first, last - first + 1


@inlined
def _line(layer: Layer, row: int, side: int, plane: int, node: int) -> float:
    return layer.lines[row, side, plane] - side * layer.slopes[plane] * layer.spacing * (layer.low + node)  # type: ignore[no-any-return]


@inlined
def _is_on_line(layer: Layer, row: int, side: int, node: int, negligible: Floats) -> bool:
    for plane in range(len(negligible)):
        away = abs(layer.planes[row, plane, layer.origin + node] - _line(layer, row, side, plane, node))
        if away > negligible[plane] + _SAME * abs(layer.lines[row, side, plane]):
            return False
    return True


@inlined
def _extend(layer: Layer, row: int, first: int, last: int) -> None:
    """The end nodes move onto the lines. Where that raises a value, its doubt rises as much."""
    origin, value, doubt = layer.origin, layer.planes[row, VALUE], layer.planes[row, DOUBT]
    on_the_left = 0.0
    for cell in range(max(first, 1) if layer.jumps else 0):
        for node in range(cell, cell + 2):
            under = _line(layer, row, OVERRUN, VALUE, node) - value[origin + node]
            on_the_left = max(on_the_left, under + doubt[origin + cell])
    for side, node, cell in ((OVERRUN, first, first), (SAFE, last, last - 1)):
        doubt[origin + cell] += max(_line(layer, row, side, VALUE, node) - value[origin + node], 0.0)
    for plane in range(len(layer.slopes)):
        for away in range(PAD + 1):
            layer.planes[row, plane, origin + first - away] = _line(layer, row, OVERRUN, plane, first - away)
            layer.planes[row, plane, origin + last + away] = layer.lines[row, SAFE, plane]
    for away in range(PAD):
        doubt[origin + first - 1 - away], doubt[origin + last + away] = on_the_left, 0.0
    shift_doubts(layer, row, first - PAD, min(first + 1, last - 2))
    shift_doubts(layer, row, last - 2, last + PAD - 1)
