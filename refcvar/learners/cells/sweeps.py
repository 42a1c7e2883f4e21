"""Fitted Q-iteration on an estimate, backwards by step, for every budget and a few prices of excess at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats
from dp.numerics.jit import in_threads, thread_count
from refcvar.learners.cells.budgets import Budgets
from refcvar.learners.cells.estimate import Estimate, Outcomes, Period
from refcvar.learners.cells.kernels import Stage, back_up, choose, mix
from refcvar.learners.cells.smoothing import Smoother
from refcvar.learners.risk import RiskBound, penalties

_THREADED_WORK = 2_000_000
_PROBES = np.array([0.25, 0.5, 0.75])
# In standard errors: how wary a head is of an action when it chooses, and how hopeful an explorer.
_CAUTION, _HOPE = 0.2, 1.0


class Head(NamedTuple):
    """The best `choice[step, cell, bin]` at the price `lam`, with its `mean` and `excess` from each first budget."""

    lam: float
    choice: np.ndarray
    mean: Floats
    excess: Floats


class Fit(NamedTuple):
    """For the mean and the excess, a smoother for each action, and the errors `doubt[2, action, cell]` at weight 1."""

    smoothers: list[list[Smoother | None]]
    doubt: np.ndarray


class Sweeper:
    def __init__(
        self,
        estimate: Estimate,
        periods: list[Period],
        risk: RiskBound,
        budgets: Budgets,
        discount: float,
        forfeit: tuple[float, float],
    ) -> None:
        self.estimate, self.periods, self.risk, self.budgets = estimate, periods, risk, budgets
        self.discount, self.forfeit, self.steps = discount, forfeit, len(budgets.bins)
        self._fits: dict[int, Fit] = {}

    def heads(self, lams: Floats, hopeful: int = 0) -> list[Head]:
        """One for each price. The last `hopeful` ones explore, and their means are no estimates."""
        is_hopeful = np.arange(len(lams)) >= len(lams) - hopeful
        rules = np.array([lams, np.where(is_hopeful, -_HOPE, _CAUTION), -_HOPE * is_hopeful], np.float32)
        actions, cells = self.estimate.legal.shape[1:]
        kind = np.uint8 if actions <= 256 else np.uint16
        choices = [np.zeros((self.steps, cells, self.budgets.bins.max()), kind) for _ in lams]

        def greedy(step: int, q: np.ndarray, period: Period, doubt: np.ndarray, values: np.ndarray) -> None:
            bins = self.budgets.bins[step]
            chosen, score = np.zeros(values.shape[1:], kind), np.empty(values.shape[2], np.float32)
            choose(q, period.allowed, doubt, np.tile(rules, bins), values, chosen, score)
            for head, choice in enumerate(choices):
                choice[step, :, :bins] = chosen[:, head :: len(lams)]

        mean, excess = self._swept(len(lams), greedy)
        return [Head(float(lam), choices[head], mean[:, head], excess[:, head]) for head, lam in enumerate(lams)]

    def mixtures(self, safe: Head, risky: Head, shares: Floats) -> Floats:
        """The excess `[first budget, share]` of following the `risky` head with each share at every step."""

        def mixed(step: int, q: np.ndarray, period: Period, doubt: np.ndarray, values: np.ndarray) -> None:
            mix(q, safe.choice[step], risky.choice[step], shares, values)

        return self._swept(len(shares), mixed)[1]

    def _swept(self, heads: int, decide: Callable[[int, np.ndarray, Period, np.ndarray, np.ndarray], None]) -> Floats:
        """The start's mean and excess, as `[2, first budget, head]`."""
        (actions, cells), budgets = self.estimate.legal.shape[1:], self.budgets
        values, base, fit, fitted = np.zeros((2, cells, heads), np.float32), 0.0, None, (0, -1)
        for step in reversed(range(self.steps)):
            number = self.estimate.period_of(step)
            period, bins, weight = self.periods[number], int(budgets.bins[step]), self.discount**step
            padded, next_lowest = self._padded(values, heads, step, period)
            stage = Stage(
                weight,
                budgets.lowest[step],
                bins,
                budgets.unit,
                next_lowest,
                base,
                step + 1 == self.steps,
                self.forfeit,
            )
            # Single precision holds only what differs between cells.
            level = weight * period.typical_cost
            q = self._backed_up(period.outcomes, padded, stage, heads, level).reshape(2, actions, cells, -1)
            # Values change fastest near the end, so the fit is renewed at doubling distances from it.
            if fit is None or number != fitted[1] or self.steps - step >= 2 * fitted[0]:
                if step not in self._fits:
                    self._fits[step] = self._fit(
                        period, q, self._backed_up(period.singles, padded, stage, heads, level), heads, weight
                    )
                fit, fitted = self._fits[step], (self.steps - step, number)
            for part, smoothers in enumerate(fit.smoothers):
                for action, smoother in enumerate(smoothers):
                    if smoother:
                        smoother.apply(q[part, action])
            values = np.empty((2, cells, bins * heads), np.float32)
            decide(step, q, period, fit.doubt * np.float32(weight), values)
            base += level
        law = self.estimate.starts
        start = (law[:-1] @ values).reshape(2, -1, heads)
        start[0] += (1 - law[-1]) * base
        start[1] += law[-1] * penalties(self.risk, -budgets.at(0), 0.0)[:, None]
        return start

    def _padded(self, values: np.ndarray, heads: int, step: int, period: Period) -> tuple[np.ndarray, float]:
        """The next step's values, carried on past both ends as far as this step's moves can look, and their lowest."""
        budgets, following = self.budgets, min(step + 1, self.steps - 1)
        bins, kept, lowest = int(budgets.bins[step]), values.shape[2] // heads, budgets.lowest[following]
        paid = self.discount**step * period.cost_range * self.risk.has_budget
        highest_shift, lowest_shift = (budgets.lowest[step] - paid - lowest) / budgets.unit
        below = int(np.clip(np.ceil(-lowest_shift), 0, bins))
        above = int(np.clip(np.ceil(highest_shift), 0, kept)) + bins + 1 - kept
        index = np.arange(-below, kept + max(above, 0))
        padded = values.reshape(2, -1, kept, heads).take(index.clip(0, kept - 1), axis=2)
        padded[1, :, :below] -= (self.risk.slope * budgets.unit * index[:below, None]).astype(np.float32)
        return padded.reshape(2, values.shape[1], -1), lowest - below * budgets.unit

    def _backed_up(self, outcomes: Outcomes, padded: np.ndarray, stage: Stage, heads: int, level: float) -> np.ndarray:
        rows = len(outcomes.cost)
        out, outcomes = (
            np.empty((2, rows, stage.bins * heads), np.float32),
            outcomes._replace(cost=outcomes.cost - level / stage.weight),
        )
        parts = thread_count() if len(outcomes.after) * out.shape[2] > _THREADED_WORK else 1
        edges = [0, *np.searchsorted(outcomes.first, np.arange(1, parts) * len(outcomes.after) / parts).tolist(), rows]
        in_threads(back_up, [(outcomes, padded, self.risk, stage, out, (edges[i], edges[i + 1])) for i in range(parts)])
        return out

    @staticmethod
    def _probes(bins: int, heads: int) -> np.ndarray:
        return (_PROBES * bins).astype(np.int64) * heads + (heads - 1) // 2

    def _fit(self, period: Period, q: np.ndarray, singles: np.ndarray, heads: int, weight: float) -> Fit:
        columns = np.unique(self._probes(q.shape[3] // heads, heads))
        averages, (action_of, cell_of) = q[..., columns], np.divmod(period.single_rows, q.shape[2])
        squares = np.square(singles[..., columns].astype(float) - averages[:, action_of, cell_of])
        freedom = 1 - 1 / period.counts[action_of, cell_of]
        fit = Fit([[None] * q.shape[1] for _ in range(1 + self.risk.active)], np.zeros(q.shape[:3], np.float32))
        for part, smoothers in enumerate(fit.smoothers):
            overall = squares[part].sum(axis=0) / max(freedom.sum(), 1)
            for action, regression in enumerate(period.regressions):
                if regression:
                    own = action_of == action
                    variances = (squares[part, own].sum(axis=0) + overall) / (freedom[own].sum() + 1)
                    smoothers[action] = smoother = regression.smoother(averages[part, action], variances)
                    fit.doubt[part, action] = smoother.doubt * np.sqrt(variances.mean()) / weight
        return fit
