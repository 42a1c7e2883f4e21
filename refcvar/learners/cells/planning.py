"""Searching for the price of excess at which an estimate's best policy meets a given bound."""

import math

import numpy as np

from dp.numerics.arrays import Floats
from refcvar.learners.cells.sweeps import Head, Sweeper
from refcvar.learners.tabular.plan import Plan, cheapest_plan

# Prices in units of the spread of the cost over that of the excess.
_LOWEST, _SAFEST, _SAME = 1e-4, 1e4, 0.02
# The search ends once mixing two heads can lose no more than this share of the spread of the cost.
_GAP = 0.002
_SHARES = np.linspace(0, 1, 6)
_MOST_HEADS = 12


class Planner:
    """It keeps the heads that it has swept. `guess` is the latest price that met a bound."""

    def __init__(self, sweeper: Sweeper, cost_scale: float, price_unit: float, guess: float | None) -> None:
        self.sweeper, self.risk, self.cost_scale, self.price_unit = sweeper, sweeper.risk, cost_scale, price_unit
        if not self.risk.active:
            lams = np.zeros(1)
        elif guess is None:
            lams = price_unit * np.append(0, np.logspace(-2, 2, 6))
        else:
            lams = max(guess, _LOWEST * price_unit) * np.array([0.6, 1, 1.6])
        self.guess = float(lams[len(lams) // 2])
        *self.heads, self.explorer = sweeper.heads(np.append(lams, self.guess), hopeful=1)
        self._mixtures: dict[tuple[float, float], Floats] = {}

    def plan(self, bound: float, *, finely: bool, first_bin: int | None = None) -> tuple[Plan, Head, Head]:
        """With its safe and its risky head. It adds heads around the bound, and `finely` also between those two."""
        if not self.risk.active:
            return Plan(0, 0, 0, 0.0, 0.0, True), self.heads[0], self.heads[0]
        plan = self._cheapest(bound, first_bin)
        for _ in range(3 if finely else 1):
            lams = self._wanted(plan, finely)
            lams = lams[~np.isclose(lams[:, None], [head.lam for head in self.heads], rtol=_SAME, atol=0).any(axis=1)]
            if not len(lams):
                break
            near = sorted(self.heads, key=lambda head: abs(math.log((head.lam or 1e-300) / (lams.mean() or 1e-300))))
            kept = [head for rank, head in enumerate(near) if rank < _MOST_HEADS or head.lam in self._lams(plan)]
            self.heads = sorted(kept + self.sweeper.heads(lams), key=lambda head: head.lam)
            plan = self._cheapest(bound, first_bin)
        safe, risky = self.heads[plan.safe], self.heads[plan.risky]
        self.guess = math.sqrt(safe.lam * risky.lam) or safe.lam / 2
        if plan.share and finely:
            plan = plan._replace(share=self._share_at_each_step(plan, safe, risky))
        return plan, safe, risky

    def _lams(self, plan: Plan) -> tuple[float, float]:
        return self.heads[plan.safe].lam, self.heads[plan.risky].lam

    def _cheapest(self, bound: float, first_bin: int | None) -> Plan:
        budgets, risk = self.sweeper.budgets.at(0), self.risk._replace(bound=bound)
        mean, excess = (
            np.column_stack(part) for part in zip(*((one.mean, one.excess) for one in self.heads), strict=True)
        )
        bins = np.arange(len(budgets)) if first_bin is None else np.array([first_bin])
        plan = cheapest_plan(risk, bins, budgets, mean, excess)
        if plan.share:
            return plan
        figures = risk.free_level * budgets + excess[:, plan.safe] / risk.tail
        # A risk-neutral head is the same from any budget, so its risk is the least of them.
        best = plan.bin if self.heads[plan.safe].lam else int(figures.argmin())
        return plan._replace(bin=best, risk=float(figures[best]))

    def _wanted(self, plan: Plan, finely: bool) -> Floats:
        """The prices to try next."""
        lowest, highest, safest = self.heads[0].lam, self.heads[-1].lam, _SAFEST * self.price_unit
        if not plan.feasible:
            return np.append(highest * np.array([1.6, 4, 20]), safest) if highest < safest else np.zeros(0)
        if not plan.share and lowest:
            return lowest * np.array([0, 0.05, 0.25, 0.6])
        safe, risky = self.heads[plan.safe], self.heads[plan.risky]
        gap = abs(safe.lam - risky.lam) * (risky.excess[plan.bin] - safe.excess[plan.bin]) / 4
        if not finely or gap <= _GAP * self.cost_scale:
            return np.zeros(0)
        return np.geomspace(risky.lam or safe.lam / 100, safe.lam or risky.lam / 100, 6)[1:-1]

    def _share_at_each_step(self, plan: Plan, safe: Head, risky: Head) -> float:
        """A plan draws its head once, and a policy at every step. This share gives the policy the plan's excess."""
        if (key := (safe.lam, risky.lam)) not in self._mixtures:
            self._mixtures[key] = self.sweeper.mixtures(safe, risky, _SHARES[1:-1])
        least, most = safe.excess[plan.bin], risky.excess[plan.bin]
        excess = np.maximum.accumulate([least, *self._mixtures[key][plan.bin], most])
        return float(np.interp(least + plan.share * (most - least), excess, _SHARES))
