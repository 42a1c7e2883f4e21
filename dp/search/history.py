"""What past sweeps say of each candidate, in memory that does not grow with their number."""

import math
from collections import deque

import numpy as np

from dp.methods.base import Sweep, Weights
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import kernel
from dp.search.cutting import Line, Prices
from dp.search.rows import Rows

_RECENT_FIGURES, _RECENT_EACH = 4_000_000, 4


class History:
    """It keeps the latest sweeps, and each candidate's nearest policy on either side of its allowances.

    Under one constraint those two are all that a mixture can use. Each further constraint makes more sweeps useful.
    """

    def __init__(self, rows: Rows, allowance: Floats) -> None:
        self.rows, self._allowance, self._matrix = rows, allowance, np.array(rows.matrix)
        self._shared = rows.method.sweeps_every_level and allowance.shape[1] > 1
        count, terms = allowance.shape[1] * self._shared, len(rows.method.terms)
        most = min(_RECENT_EACH * (len(allowance) - 2), _RECENT_FIGURES // (terms * count)) if count else 0
        self._recent: deque[Sweep] = deque(maxlen=1 + max(most, 0))
        self.asked: list[tuple[Prices, Weights]] = []
        self._distance, self._number = np.full((count, 2), math.inf), np.full((count, 2), -1)
        self._figures = np.empty((count, 2, terms))

    def add(self, prices: Prices, sweep: Sweep) -> None:
        if self._shared:
            kept = self._distance, self._number, self._figures
            _keep_nearest(sweep.figures, self._matrix, self._allowance, len(self.asked), *kept)
        self._recent.append(sweep)
        self.asked.append((prices, sweep.weights))

    def lines(self, candidate: int, since: int) -> list[Line]:
        """From the sweeps numbered `since` or later, in order."""
        if since == len(self.asked):
            return []
        found = {
            number: sweep.figures[:, candidate - sweep.first]
            for number, sweep in enumerate(self._recent, len(self.asked) - len(self._recent))
            if 0 <= candidate - sweep.first < sweep.figures.shape[1]
        }
        if self._shared:
            found.update(zip(self._number[candidate].tolist(), self._figures[candidate], strict=True))
        return [self.rows.line(*self.asked[n], found[n].tolist()) for n in sorted(found) if n >= since]


@kernel
def _keep_nearest(
    figures: Floats, matrix: Floats, allowance: Floats, sweep: int, distance: Floats, number: Ints, kept: Floats
) -> None:
    """Side 0 is the cheapest policy within the allowances, and side 1 the one that passes them least."""
    for candidate in range(figures.shape[1]):
        cost = breach = 0.0
        for row in range(len(matrix)):
            figure = 0.0
            for term in range(len(figures)):
                figure += matrix[row, term] * figures[term, candidate]
            if row == 0:
                cost = figure
            else:
                breach = max(breach, figure - allowance[row, candidate])
        side = int(breach > 0)
        if (breach if side else cost) <= distance[candidate, side]:
            distance[candidate, side], number[candidate, side] = breach if side else cost, sweep
            for term in range(len(figures)):
                kept[candidate, side, term] = figures[term, candidate]
