"""When a bracket is narrow enough."""

import math
from typing import NamedTuple

import numpy as np

from dp.law import TIE
from dp.methods.grid.layout import mean_sizes
from dp.model import Model
from dp.numerics.arrays import Bracket
from dp.programme import Programme
from dp.terms import Term

# A bracket around 0 has no relative width. It is closed at this share of a usual cost, or of probability 1.
FLOOR = 1e-9


def largest_step(model: Model, term: Term) -> float:
    return float(np.abs(model.costs(term.total, term.sign).floats).max()) if term.has_unit else 1.0


def _usual_step(model: Model, term: Term) -> float:
    """A median, so that no rare or avoidable catastrophe makes a wide bracket count as one around 0."""
    sizes = mean_sizes(model, model.costs(term.total, term.sign).floats) if term.has_unit else np.ones(1)
    return float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 0.0


class Width(NamedTuple):
    """For brackets in costs. `size` is what a step usually adds, and `zero` the cost shown as 0."""

    tolerance: float
    size: float
    zero: float = 0.0

    @classmethod
    def of(cls, programme: Programme, tolerance: float) -> "Width":
        sizes = [float(weight) * _usual_step(programme.model, term) for weight, term in programme.objective]
        return cls(tolerance, sum(sizes) or 1.0, -programme.side * programme.shown(0.0))

    @property
    def floor(self) -> float:
        return FLOOR * self.size

    def allowed(self, bracket: Bracket, near: float | None = None) -> float:
        """For the bracket, or for one that is yet to close in on a value `near` this."""
        low, high = (end - self.zero for end in bracket)
        largest = max(abs(low), abs(high)) if near is None else abs(near - self.zero)
        around_zero = low <= TIE * self.size and high >= -TIE * self.size
        return max(self.tolerance * largest, FLOOR * (self.size if around_zero else min(self.size, largest)), 1e-300)

    def closes(self, bracket: Bracket) -> bool:
        return math.isfinite(width := bracket[1] - bracket[0]) and width <= self.allowed(bracket)
