"""What all the sweeps of a grid share: its steps, their states, how many cells each gets, and what it may spend."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dp.law import EPSILON
from dp.limits import TRANSITION_SIZE, Limits
from dp.methods.reach import reachable_rows
from dp.methods.remainder import Remainder
from dp.model import Model
from dp.numerics.arrays import Bracket, Floats, Ints
from dp.terms import MeanTerm, PenaltyTerm

_NARROWEST = 1e-100  # As a share of the largest amount, so that any budget is a finite number of cells.
_REMAINDER = 40  # Over the square of the cells: the share of a typical total that may lie past the last step.


def mean_sizes(model: Model, amounts: Floats) -> Floats:
    """Each pair's mean of the outcomes' `amounts`, without their signs."""
    return np.add.reduceat(model.transitions.probability * np.abs(amounts), model.transitions.first_outcome[:-1])


class Layout:
    """A window has from `cells` to twice as many. The first budgets, which are the first penalty's, lie in `span`.

    `scales` has each penalty, with an expectation of it that counts as large: a chance, or a CVaR's tail. An endless
    model is cut where the discount is `cut` or less, and `remainder` takes over.
    """

    def __init__(
        self, model: Model, means: Sequence[MeanTerm], scales: dict[PenaltyTerm, float], span: Bracket,
        cells: int, cut: float, remainder: Remainder, limits: Limits,
    ) -> None:  # fmt: skip
        self.model, self.span, self.cells, self.remainder, self.limits = model, span, cells, remainder, limits
        self.slopes, self.scales = np.array([term.slope for term in scales], float), np.array([*scales.values()])
        self.costs, t = np.array([model.mean_costs(term.total, term.sign) for term in means]), model.transitions
        self.cost_sizes = np.array([mean_sizes(model, model.costs(term.total, term.sign).floats) for term in means])
        self._sizes = mean_sizes(model, model.constraint_cost.floats)
        self.step_rounding = 4 * EPSILON * (16 + int(np.diff(t.first_outcome).max()))
        self.steps = model.clock.steps(max(min(cut, self._typical_share() * _REMAINDER / cells**2), 1e-100))
        self.discounts = float(model.discount) ** np.arange(self.steps + 1.0)
        first, state = reachable_rows(model, self.steps, limits)
        going = ~model.ends[state]
        self._first, self._state = np.r_[0, going.cumsum()][first], state[going]
        self.most_rows = int(np.diff(self._first).max()) + 1
        self.has_ends = (np.diff(self._first) < np.diff(first)).tolist()
        self.outcomes = self._by_step(np.add, np.diff(model.state_first_outcome))
        # An overrun's error is in proportion to the discount, and a chance's is not. Several levels keep the window
        # wide. With too few cells, the blur of interpolation would widen it faster than the discount does.
        fewest = min(cells, 32 + 3 * math.isqrt(int(model.clock.remainder()))) if self.slopes.tolist() == [1] else cells
        self.cells_at = np.maximum(cells * np.cbrt(self.discounts[:-1]), fewest).astype(int).tolist()
        self.work = 1.5 * float(self.outcomes @ np.array(self.cells_at, float))
        self.size = max(TRANSITION_SIZE * self.work, 32 * cells * self.most_rows * (len(means) + len(scales) + 3))

    def _typical_share(self) -> float:
        """Of the largest amount."""
        amounts, typical = self.model.constraint_cost.floats, float(self._sizes.mean())
        return (min(typical, float(np.ptp(amounts))) or typical) / float(np.abs(amounts).max()) if typical else 1.0

    def states(self, step: int) -> Ints:
        """Those that can be going then, the last first."""
        return self._state[self._first[step] : self._first[step + 1]][::-1].copy()

    def _by_step(self, combine: np.ufunc, by_state: np.ndarray) -> np.ndarray:
        return combine.reduceat(by_state[self._state[: self._first[-2]]], self._first[:-2])

    def _extremes(self, rarest: float) -> list[Floats]:
        """The least and the most that each step spends, among the outcomes that are not rarer."""
        model, found = self.model, []
        amounts = np.where(model.transitions.probability >= rarest, model.constraint_cost.floats, np.nan)
        for combine in (np.fmin, np.fmax):
            by_state = np.zeros(len(model.states))
            by_state[~model.ends] = combine.reduceat(amounts, model.state_first_outcome[:-1][~model.ends])
            found.append(np.nan_to_num(self._by_step(combine, by_state)) * self.discounts[:-1])
        return found

    @cached_property
    def _likely(self) -> list[Floats]:
        return self._extremes(1 / (self.cells * self.model.clock.remainder()))

    @cached_property
    def last_width(self) -> float:
        """What the last step's window must hold. Earlier steps can only coarsen it, so it errs on the narrow side."""
        (least, most), (_, _, lowest, highest) = self._likely, self.spending[-1]
        largest = np.abs([least, most]).max(axis=0)
        widths = np.r_[most[-1] - least[-1], highest - lowest, largest[largest > 0][-1:], self._sizes.max()]
        narrowest = _NARROWEST * np.abs(self.model.constraint_cost.floats).max()
        return float(max(widths[widths > 0].min(), narrowest)) if widths.any() else 1.0

    @cached_property
    def spending(self) -> list[tuple[float, ...]]:
        """For each step, the least and the most that it spends, and the lowest and the highest likely budget."""
        least, most = self._likely
        budgets = self.span[0] - (most.cumsum() - most), self.span[1] - (least.cumsum() - least)
        return list(zip(*(column.tolist() for column in (*self._extremes(0.0), *budgets)), strict=True))

    def rounding(self, weights: Floats, largest_budgets: Floats) -> float:
        """What floats may lose in a sweep where costs cancel. The doubts have the part that goes with the values."""
        on_means, on_overrun = weights[: len(self.costs)], weights[len(self.costs) :] @ self.slopes
        largest = (on_means @ self.cost_sizes + on_overrun * self._sizes).max()
        to_come = self.discounts.sum() * self.model.clock.remainder() * largest
        return float(self.step_rounding * (to_come + on_overrun * largest_budgets.sum()))
