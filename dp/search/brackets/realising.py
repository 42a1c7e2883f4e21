"""From the mixture that a stage favours to a policy that is guaranteed to meet the constraints."""

import contextlib
import dataclasses
import math
from fractions import Fraction

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate.counting import Counting
from dp.evaluate.guarantee import Guarantee, error_size
from dp.law import TIE
from dp.methods.base import Weights
from dp.methods.remainder import still_to_spend
from dp.numerics.arrays import Floats
from dp.runs import RoundedPolicy
from dp.search.answer import Answer
from dp.search.brackets.mixing import Mixer, without_memory
from dp.search.brackets.stage import Stage
from dp.search.cutting import Line, Mixture, best_mixture
from dp.terms import Term

_MARGIN = 18  # Around a window, in standard deviations of the count's error.
_ATTEMPTS, _COARSENINGS = 8, 12
_SAFETY, _ENOUGH = 0.03, 0.12  # What the room left in the constraints is worth, as shares of a bracket's width.
Blend = dict[tuple[int, Weights], float]  # The policies of sweeps, each by its candidate and weights, with its share.


def _blend(mixture: Mixture) -> Blend:
    return {(mixture.candidate, weights): share for weights, share in mixture.policies}


def _blend_of_trials(mixed: Mixture) -> Blend:
    blend: Blend = {}
    for parts, share in mixed.policies:
        for part, own in parts:
            blend[part] = blend.get(part, 0.0) + share * own
    return blend


class Realiser:
    """Its policies count in `unit`, or in the grid's spacing if finer. `size` is that of following the last."""

    def __init__(self, stage: Stage, unit: float) -> None:
        self.stage, self.method, self.layout, self.size = stage, stage.method, stage.method.grid.layout, 0.0
        largest = max(float(np.abs(edges).max()) for edges in stage.method.edges.values())
        self.unit = max(min(unit, stage.spacing), largest / 2**48)
        self._mixers: dict[object, Mixer] = {}

    def answer(self, width: float) -> Answer | None:
        """In a coarser unit, if this one is past the limit."""
        for _ in range(_COARSENINGS):
            with contextlib.suppress(TooLargeError):
                return self._tried(width)
            if self.size:
                break
            self.unit, self._mixers = 4 * self.unit, {}
        return None

    def _tried(self, width: float) -> Answer | None:
        """Guarantees differ from estimates, so blends are tried until one meets the bounds with little to spare.

        Once the trials lie on both sides of the bounds, the next is a mixture of them. Until then it comes from the
        search, with each bound moved by what the last trial's estimate was off.
        """
        stage, mixture, best, trials = self.stage, self.stage.best, None, list[Line]()
        assert mixture
        prices, blend, misses = np.array(mixture.prices, float), _blend(mixture), np.zeros(len(mixture.prices))
        expected = self._expected(mixture)
        for attempt in range(_ATTEMPTS):
            answer, excess = self._guaranteed(blend)
            trials.append(Line(None, tuple(blend.items()), (), [min(answer.optimum[1], 1e300), *excess[1:].tolist()]))
            # A quantile's own row only steers the search. Its guarantee holds either way.
            if (excess[: 1 + len(stage.statement.given.constraints)] <= 0).all() and (
                best is None or answer.optimum[1] < best.optimum[1]
            ):
                best = answer
            attainable = min(float(prices @ trial.rows) for trial in trials)
            if best and (excess <= 0).all() and best.optimum[1] <= attainable + _ENOUGH * width:
                break
            misses += (excess > 0) * (attempt > 0)
            with np.errstate(divide="ignore"):
                affordable = _SAFETY * width / len(prices) / prices
            off, bounds = excess - expected, np.abs(stage.allowance[:, mixture.candidate])
            safety = np.r_[0, (np.fmin(affordable, np.abs(off) + 1e-9 * bounds) * 2.5**misses)[1:]]
            mixed = best_mixture(0, trials, (-safety).tolist())
            if mixed and (attempt > 1 or mixed.value <= attainable + width / 2):
                if best and mixed.value >= best.optimum[1] - _SAFETY * width:
                    break
                blend, expected = _blend_of_trials(mixed), -safety
            elif moved := self._moved(mixture, np.r_[0, off[1:]] + safety):
                mixture, blend, expected = moved, _blend(moved), self._expected(moved)
                prices = prices if prices[1:].any() else np.array(moved.prices, float)
            else:  # The estimates are no guide, as at an atom. The safest policy may still meet the bounds.
                blend = {(mixture.candidate, stage.rows.weights((0, *map(float, excess[1:] > 0)))): 1.0}
                if best or any(trial.weights == tuple(blend.items()) for trial in trials):
                    break
        return best

    def _expected(self, mixture: Mixture) -> Floats:
        """The estimate of what each row is past its bound."""
        return np.array(self.stage.rows.matrix) @ mixture.figures - self.stage.allowance[:, mixture.candidate]

    def _moved(self, mixture: Mixture, tighter: Floats) -> Mixture | None:
        """At the same levels if it can be, since at others the estimate would be off by another amount."""
        allowance = self.stage.allowance - tighter[:, None]
        return self.stage.searched(allowance, mixture.candidate).best or self.stage.searched(allowance).best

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

    def _policy(self, blend: Blend) -> RoundedPolicy:
        method, parts = self.method, tuple(sorted(blend))
        if parts not in self._mixers:
            has_threshold = any(not term.slope and term != self.stage.statement.quantile for term in method.penalties)
            aims = [method.budgets(candidate)[0] - self._under * self.unit * has_threshold for candidate, _ in parts]
            margin = math.ceil(self._under + _MARGIN * self._error_size)
            self._mixers = {parts: Mixer(self.layout, [method.swept(*part) for part in parts], aims, self.unit, margin)}
        return self._mixers[parts].mixed([blend[part] for part in parts])

    def _guaranteed(self, blend: Blend) -> tuple[Answer, Floats]:
        """The blend's policy with its guarantees, and by how much those pass each row's bound."""
        method, (given, searched, quantile), policy = self.method, self.stage.statement, self._policy(blend)
        aimed = dict(
            zip(method.penalties, np.max([method.budgets(one) for one, _ in blend], axis=0).tolist(), strict=True)
        )
        counting = Counting(method.model, policy, self.layout.limits)
        guarantee, self.size = Guarantee(counting, given.tails), counting.size
        found: dict[Term, float] = {tail: guarantee.figure(tail) for tail in given.tails}
        for term, cost in zip(method.means, method.step_costs, strict=True):
            found[term] = counting.mean(cost, guarantee.played)
        excess = [float((Fraction(found[term]) - bound) * term.tail) for term, bound in given.constraints]
        if quantile:
            level = aimed[quantile] + self._under * self.unit
            chance = guarantee.figure(dataclasses.replace(quantile, threshold=Fraction(level)))
            excess.append(chance - float(searched.constraints[-1].bound))
        optimum = -math.inf, self._at_most(found, counting, guarantee)
        assert self.stage.best
        levels: dict[Term, Fraction] = {term: Fraction(level) for term, level in aimed.items() if term != quantile}
        priced = zip(self.stage.best.prices[1:], given.constraints, strict=False)
        multipliers = None if quantile else tuple(float(price * constraint.term.tail) for price, constraint in priced)
        playable = without_memory(policy, method.model.legal)
        return Answer(method.name, playable, optimum, found, levels, multipliers, exact=False), np.r_[0, excess]

    def _at_most(self, found: dict[Term, float], counting: Counting, guarantee: Guarantee) -> float:
        """The objective, with room for rounding. That of a mean goes with what cancels in it."""
        upper, objective = 0.0, self.stage.statement.given.objective
        sizes: dict[Term, Floats] = dict(zip(self.method.means, self.layout.cost_sizes, strict=True))
        for weight, term in objective:
            size, amounts = abs(found[term]), self.method.model.costs(term.total, term.sign).floats
            if term in sizes and amounts.min() < 0 < amounts.max():
                size = counting.mean(sizes[term], guarantee.played)
            most = found[term] + size * (0.1 * TIE + guarantee.rounding * (term in sizes))
            upper += float(weight) * (most if term.has_unit or len(objective) > 1 else min(most, 1.0))
        return upper
