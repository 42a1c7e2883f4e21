"""From the mixture that a stage favours to a policy that is guaranteed to meet the constraints."""

import dataclasses
import math
from fractions import Fraction

import numpy as np

from dp.evaluate.counting import Counting
from dp.evaluate.guarantee import Guarantee, error_size
from dp.law import TIE
from dp.methods.remainder import still_to_spend
from dp.numerics.arrays import Floats
from dp.runs import RoundedPolicy
from dp.search.answer import Answer
from dp.search.brackets.mixing import Mixer, without_memory
from dp.search.brackets.stage import Stage
from dp.search.cutting import Mixture
from dp.terms import Term

_MARGIN = 18  # Around a window, in standard deviations of the count's error.
_ATTEMPTS = 6
_SAFETY, _ENOUGH = 0.03, 0.12  # What the room left in the constraints is worth, as shares of a bracket's width.


class Realiser:
    """Its policies count in `unit`, which is no coarser than the grid. `size` is that of following the last of them."""

    def __init__(self, stage: Stage, unit: float) -> None:
        self.stage, self.method, self.layout, self.size = stage, stage.method, stage.method.grid.layout, 0.0
        largest = max(float(np.abs(edges).max()) for edges in stage.method.edges.values())
        self.unit = max(min(unit, stage.spacing), largest / 2**48)
        self._mixers: dict[object, Mixer] = {}

    def answer(self, width: float) -> Answer | None:
        """A guarantee is a little worse than its estimate, so the search is run again with the bounds tightened."""
        stage, best, mixture = self.stage, None, self.stage.best
        misses = np.zeros(len(stage.allowance))
        before = misses + math.nan, misses
        for attempt in range(_ATTEMPTS):
            if mixture is None:
                break
            answer, excess = self._guaranteed(mixture)
            prices, allowance = np.array(mixture.prices, float), stage.allowance[:, mixture.candidate]
            # A quantile's own row only steers the search. Its guarantee holds either way.
            if (excess[: 1 + len(stage.statement.given.constraints)] <= 0).all():
                best = answer if best is None or answer.optimum[1] < best.optimum[1] else best
            if (excess <= 0).all() and -prices @ excess <= _ENOUGH * width:
                break
            expected = np.array(stage.rows.matrix) @ mixture.figures - allowance
            with np.errstate(divide="ignore", invalid="ignore"):
                slope, affordable = (
                    (excess - before[0]) / (expected - before[1]),
                    _SAFETY * width / len(prices) / prices,
                )
            before, misses = (excess, expected), misses + (excess > 0) * (attempt > 0)
            safety = np.fmin(affordable, np.abs(excess - expected) + 1e-9 * np.abs(allowance)) * 2.5**misses
            wanted = expected - (excess + safety) / np.where((slope > 0.3) & (slope < 4), slope, 1)
            search = stage.searched(stage.allowance + np.r_[0, wanted[1:]][:, None])
            # At other levels the guarantee would be worse by another amount.
            same, mixture = search.mixture(mixture.candidate), search.best
            mixture = same if same and mixture and same.value <= mixture.value + _ENOUGH * width else mixture
        return best

    @property
    def _error_size(self) -> float:
        return error_size(self.layout.model, self.unit, self.layout.steps)

    @property
    def _under(self) -> float:
        """The units by which a policy aims under a threshold, where it piles up mass.

        The count's error must carry that over less often than the chance itself, and ever less as the unit shrinks.
        """
        layout, size = self.layout, self._error_size
        seldom = layout.scales.min() * min(0.1, 300 * size * self.unit / (self.stage.spacing * layout.cells))
        error = size * math.sqrt(-2 * math.log(seldom)) if seldom else math.inf
        return min(error, layout.steps + 2) + still_to_spend(layout.model, layout.steps)[1] / self.unit

    def _policy(self, mixture: Mixture) -> RoundedPolicy:
        method, (weights, shares) = self.method, zip(*sorted(mixture.policies), strict=True)
        if (key := (mixture.candidate, weights)) not in self._mixers:
            has_threshold = any(not term.slope and term != self.stage.statement.quantile for term in method.penalties)
            aim = method.budgets(mixture.candidate)[0] - self._under * self.unit * has_threshold
            sweeps = [method.swept(mixture.candidate, own) for own in weights]
            margin = math.ceil(self._under + _MARGIN * self._error_size)
            self._mixers = {key: Mixer(self.layout, sweeps, aim, self.unit, margin)}
        return self._mixers[key].mixed(shares)

    def _guaranteed(self, mixture: Mixture) -> tuple[Answer, Floats]:
        """The mixture's policy with its guarantees, and by how much those pass each row's bound."""
        method, (given, searched, quantile), policy = self.method, self.stage.statement, self._policy(mixture)
        counting = Counting(method.model, policy, self.layout.limits)
        guarantee, self.size = Guarantee(counting, given.tails), counting.size
        costs: dict[Term, Floats] = dict(zip(method.means, method.step_costs, strict=True))
        found = {term: counting.mean(cost, guarantee.played) for term, cost in costs.items()}
        levels: dict[Term, Fraction] = {}
        for tail in given.tails:
            found[tail], levels[tail] = guarantee.figure(tail)
        excess = [float((Fraction(found[term]) - bound) * term.tail) for term, bound in given.constraints]
        if quantile:
            level = method.budgets(mixture.candidate)[method.penalties.index(quantile)] + self._under * self.unit
            chance = guarantee.figure(dataclasses.replace(quantile, threshold=Fraction(level)))[0]
            excess.append(chance - float(searched.constraints[-1].bound))
        upper, sizes = 0.0, dict(zip(costs, self.layout.cost_sizes, strict=True))
        for weight, term in given.objective:
            size, amounts = abs(found[term]), method.model.costs(term.total, term.sign).floats
            if term in sizes and amounts.min() < 0 < amounts.max():  # A mean's rounding goes with what cancels in it.
                size = counting.mean(sizes[term], guarantee.played)
            most = found[term] + size * (0.1 * TIE + guarantee.rounding * (term in sizes))
            upper += float(weight) * (most if term.has_unit or len(given.objective) > 1 else min(most, 1.0))
        priced = zip(mixture.prices[1:], given.constraints, strict=False)
        multipliers = None if quantile else tuple(float(price * constraint.term.tail) for price, constraint in priced)
        playable, optimum = without_memory(policy, method.model.legal), (-math.inf, upper)
        return Answer(method.name, playable, optimum, found, levels, multipliers, exact=False), np.r_[0, excess]
