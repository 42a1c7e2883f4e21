"""The exact optimum, whichever way the ties fall.

Floats give the answer where their rounding cannot change it. A tie that could is settled in fractions, and where that
would take too long, the answer is a bracket.
"""

import contextlib
import dataclasses
import math
from fractions import Fraction

import numpy as np

from dp.errors import TooLargeError
from dp.law import CANCELLING, FAINT, SAME
from dp.limits import Limits
from dp.methods.base import Method
from dp.methods.rational import in_fractions
from dp.numerics.arrays import smallest
from dp.search.answer import Answer, Unmet
from dp.search.cutting import Cutting, Mixture, Prices, best_mixture
from dp.search.levels import Search
from dp.search.rows import Rows
from dp.search.safest import exactly_on_the_bound

WORTH_BREAKING = 1e-7  # The relative gain in a tie-break that rounding in the objective cannot explain.


def exact_optimum(method: Method, limits: Limits) -> Answer | Unmet:
    rows = Rows.of(method, method.programme)
    hopeful = Search(rows, rows.hopeful).run()
    if hopeful.best is None:
        return "infeasible"
    lower, steady = hopeful.lower_bound, not _cancels(rows, hopeful.best)
    if steady and (found := _whichever_way(hopeful)):
        return _tie_broken(hopeful, found, lower, limits)
    careful = Search(rows, rows.careful, guess=hopeful.best.prices).run().best
    closed = careful is not None and _is_within_rounding(careful, lower)
    if careful is None and (answer := exactly_on_the_bound(method)) and answer.exact:
        return answer._replace(multipliers=(hopeful.best.prices[1] * float(method.penalties[0].tail),))
    if steady or not closed:
        with contextlib.suppress(TooLargeError):
            return _in_fractions(hopeful, in_fractions(method, limits))
    if careful is None:
        return "undecided"
    answer = _tie_broken(hopeful, careful, lower, limits if closed and not steady else None)
    return answer if closed else answer.guaranteeing(method.programme)


def _is_within_rounding(mixture: Mixture, lower: float) -> bool:
    """Whether a lower bound on the optimum leaves no room for a better policy."""
    size = sum(share * abs(line.rows[0]) for line, share in zip(mixture.lines, mixture.shares, strict=True))
    return bool(mixture.value - lower <= SAME * max(min(size, CANCELLING * abs(mixture.value) or size), abs(lower)))


def _whichever_way(search: Search) -> Mixture | None:
    """The search's best mixture at the true allowances, if one that clearly meets them is as good."""
    rows, best = search.rows, search.best
    assert best is not None
    candidate, careful = best.candidate, rows.careful[:, best.candidate].tolist()
    if 0 in careful[1:] and rows.method.model.transitions.probability.min() <= FAINT:
        return None  # A chance that seems to be 0 may have underflowed.
    for lines in best.lines, search.lines(candidate):
        if (clear := best_mixture(candidate, lines, careful)) and _is_within_rounding(clear, search.lower_bound):
            # Where a constraint costs nothing, no risk is taken for no gain.
            alone = (line for line in lines if line.rows[0] - careful[0] <= clear.value)
            safe = [line for line in alone if np.less_equal(line.rows[1:], careful[1:]).all()]
            found = best_mixture(candidate, safe[-1:] or lines, rows.allowance[:, candidate].tolist())
            return found and found._replace(prices=best.prices)
    return None


def _cancels(rows: Rows, mixture: Mixture) -> bool:
    """Whether the last digit of a probability would move the CVaR of a policy on its bound visibly past it."""
    method, allowances = rows.method, rows.allowance[1:, mixture.candidate]
    for (term, bound), price, allowance in zip(
        method.programme.constraints, mixture.prices[1:], allowances, strict=True
    ):
        distance = allowance / float(term.tail) / CANCELLING if term.has_free_level and price else 0
        if distance > abs(bound) and distance > smallest(method.model.constraint_cost.floats):
            return True
    return False


def _tie_broken(first: Search, mixture: Mixture, lower: float, limits: Limits | None) -> Answer:
    """With the best tie-break among the policies whose objective is the optimum's to within rounding.

    A gain that is bought with that rounding may be no tie at all. Fractions decide, if they are cheap within `limits`.
    """
    method, tie_break = first.method, first.method.programme.tie_break
    optimum = min(lower, mixture.value), mixture.value
    if tie_break is None:
        return Answer.of(method, mixture, optimum)
    clear = best_mixture(
        mixture.candidate, first.lines(mixture.candidate), list(first.rows.careful[:, mixture.candidate])
    )
    rows = first.rows.then(tie_break, Fraction((clear or mixture).value))
    figure, allowance = method.terms.index(tie_break), np.vstack([rows.careful[:-1], rows.hopeful[-1]])
    allowance[-1] += 4 * np.spacing(abs(mixture.value))  # The optimum is rounded, and its levels may leave no room.
    worth = WORTH_BREAKING * abs(mixture.figures[figure])
    search = Search(rows, allowance, gap=0.1 * worth)
    search.lower[first.lower > mixture.value + SAME * abs(mixture.value) + rows.doubt[-1]] = math.inf
    search.seed(mixture.candidate, first.lines(mixture.candidate))
    if (found := search.run().best) and found.value < mixture.figures[figure] - worth:
        # The room left for rounding lets in traces of other policies, which the answer is better without.
        kept = [
            first.rows.line(None, line.weights, line.figures)
            for line, share in zip(found.lines, found.shares, strict=True)
            if share > SAME
        ]
        clean = best_mixture(found.candidate, kept, first.rows.allowance[:, found.candidate].tolist())
        if clean and clean.figures[figure] <= found.value + 0.1 * worth and _is_within_rounding(clean, mixture.value):
            found = clean
        objective = np.dot(first.rows.matrix[0], found.figures) - first.rows.allowance[0, found.candidate]
        if limits and objective - mixture.value > 0.1 * method.rounding * abs(mixture.value):
            with contextlib.suppress(TooLargeError):
                exact = in_fractions(method, dataclasses.replace(limits, max_size=limits.max_size // 10))
                if isinstance(answer := _in_fractions(first, exact), Answer):
                    return answer
        mixture = found._replace(prices=mixture.prices)
    return Answer.of(method, mixture, optimum)


def _in_fractions(search: Search, exact: Method) -> Answer | Unmet:
    best, tie_break = least_in_fractions(search, exact), exact.programme.tie_break
    if best is None:
        return "infeasible"
    if tie_break is None:
        return Answer.of(exact, best)
    rows = search.rows.then(tie_break, best.value)
    broken = least_in_fractions(Search(rows, rows.hopeful).run(), exact) or best
    return Answer.of(exact, broken._replace(prices=best.prices, value=best.value))


def least_in_fractions(search: Search, exact: Method) -> Mixture | None:
    """Solve the most promising candidate exactly, until floats rule out the rest."""
    rows, best, done = dataclasses.replace(search.rows, method=exact), None, []
    while search.best and not (best and search.lower_bound >= best.value - 0.1 * SAME * abs(best.value)):
        done.append(search.best.candidate)
        found = mixture_in_fractions(rows, done[-1], search.best.prices)
        best = min(filter(None, (best, found)), key=lambda mixture: mixture.value, default=None)
        search = Search(search.rows, search.allowance)
        search.lower[done] = math.inf
        search.run()
    return best


def mixture_in_fractions(rows: Rows, candidate: int, guess: Prices) -> Mixture | None:
    """The optimum at one candidate, on a method that works in fractions. None if there is none."""
    prices = 1, *(Fraction(f"{price:.9g}") for price in guess[1:])
    cutting = Cutting(candidate, rows.exact_allowance(candidate), prices, exactly=True)
    while not cutting.settled:
        weights = rows.weights(prices := cutting.next_prices(), exactly=True)
        cutting.add([rows.line(prices, weights, rows.method.sweep(candidate, weights).figures[:, 0].tolist())])
    return cutting.mixture
