"""What a sweep says of the start, at any first budget."""

from typing import NamedTuple

import numpy as np

from dp.methods.grid.layer import DOUBT, OVERRUN, SAFE, VALUE, Layer
from dp.numerics.arrays import Floats, Ints


class Start(NamedTuple):
    """`planes[plane, i]` is at `budgets[i]`. `doubts[i]` is of the cell that ends there, and the last of all after."""

    budgets: Floats
    planes: Floats
    doubts: Floats
    lines: Floats
    slopes: Floats
    jumps: bool
    rounding: float

    @classmethod
    def of(cls, layer: Layer, rows: Ints, probabilities: Floats, rounding: float) -> "Start":
        planes = np.tensordot(probabilities, layer.planes[rows, :, layer.origin - 1 : layer.origin + layer.nodes], 1)
        budgets: Floats = (layer.low + np.arange(layer.nodes, dtype=np.float64)) * layer.spacing
        lines = probabilities @ layer.lines[rows]
        return cls(budgets, planes[:DOUBT, 1:], planes[DOUBT], lines, layer.slopes, layer.jumps, rounding)

    @property
    def spacing(self) -> float:
        return float(self.budgets[1] - self.budgets[0])

    def at(self, plane: int, budgets: Floats) -> Floats:
        """Interpolated, so an estimate."""
        missing = np.maximum(self.budgets[0] - budgets, 0)
        return np.interp(budgets, self.budgets, self.planes[plane]) + self.slopes[plane] * missing

    def bound(self, budgets: Floats) -> Floats:
        """The true value is no less."""
        return self._least(budgets[None], np.zeros((1, 1)))

    def least(self, edges: Floats, slope: float) -> Floats:
        """From each edge to the next, a lower bound on `value + slope * (budget - next edge)`."""
        points = np.union1d(edges, self.budgets[(self.budgets > edges[0]) & (self.budgets < edges[-1])])
        ends, own = np.array([points[:-1], points[1:]]), np.searchsorted(edges, points[1:])
        return np.minimum.reduceat(self._least(ends, slope * (ends - edges[own])), np.searchsorted(points, edges[:-1]))

    def _least(self, ends: Floats, added: Floats) -> Floats:
        """Between ends in one cell, each bound is linear. Later nodes give one, since less budget is never better."""
        value, overrun = self.at(VALUE, ends), self.lines[OVERRUN] - self.slopes[VALUE] * ends
        cell, at_nodes = np.searchsorted(self.budgets, ends[0], "right"), self.planes[VALUE] - self.doubts[1:]
        at_nodes -= 1e-15 * np.abs(self.planes[VALUE])
        surely = np.maximum.accumulate(np.r_[at_nodes, self.lines[SAFE]][::-1])[::-1]
        bounds = [value - self.doubts[cell], surely[cell] + 0 * ends]
        least = (np.array(bounds + [overrun] * (not self.jumps)) + added).min(axis=1).max(axis=0)
        return least - self.rounding - 1e-15 * (np.abs(value) + np.abs(added)).max(axis=0)
