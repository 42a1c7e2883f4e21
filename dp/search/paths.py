"""The optimum on an endless model, where a free level has no greatest value.

A CVaR is never under its level. So a level above those tried can do no better than the goal without that term, plus the
level itself. The levels grow until that rules out the rest.
"""

import dataclasses
import functools
import math
from fractions import Fraction

import numpy as np

from dp.law import SAME, TIE
from dp.methods.paths.method import PathMethod
from dp.methods.paths.space import Paths
from dp.programme import Programme
from dp.search.answer import Answer, Unmet
from dp.search.ties import WORTH_BREAKING, exact_optimum
from dp.terms import PenaltyTerm, Term

_FEWEST_LEVELS = 16
# Times the least mean's height above the least total: where levels stop at first, and the farthest bound to go up to.
_FIRST_RISE, _FIRST_BOUND = 1.5, 12


def path_optimum(paths: Paths, programme: Programme) -> Answer | Unmet:
    rises, without = first_rises(paths, programme), functools.cache(lambda term: _without(paths, programme, term))
    most = {term: most_rise(paths, programme, term) if paths.facing(term) > 0 else 0 for term in rises}
    while True:
        found, grown = _within(PathMethod(programme, paths, rises)), dict(rises)
        for term, rise in rises.items():
            if rise < most[term]:
                needed = _needed(paths, programme, term, found, without(term))
                grown[term] = max(rise, int(min(needed, most[term], 3 * rise)))
        if grown == rises:
            return found
        rises = grown


def first_rises(paths: Paths, programme: Programme) -> dict[Term, int]:
    """For each free level, how many units above the least total to try."""
    free = [term for term in dict.fromkeys(programme.tails) if term.has_free_level]
    most, usual = (
        [most_rise(paths, programme, term) for term in free],
        _FEWEST_LEVELS + (paths.mean_rise(1) if free else 0),
    )
    return {
        term: int(rise if rise <= _FIRST_BOUND * usual or paths.facing(term) < 0 else _FIRST_RISE * usual)
        for term, rise in zip(free, most, strict=True)
    }


def most_rise(paths: Paths, programme: Programme, term: Term, confidence: Fraction | None = None) -> float:
    """How many units above the least total the term's level need go. It may be infinite."""
    if paths.facing(term) < 0:  # By Markov's inequality, since the level is passed with this confidence.
        paths.check_bounded(term.total, term.sign)
        share = float(1 - term.tail if confidence is None else confidence)
        rise = paths.mean_rise(-1) * (1 + SAME) / max(share, 1e-100)
        paths.check_size(rise, rise)
        return math.ceil(rise)
    bounds = [bound for own, bound in programme.constraints if own == term]
    return max(math.ceil(min(bounds) / paths.ledger.unit) - paths.lowest, 0) if bounds else math.inf


def _without(paths: Paths, programme: Programme, term: Term) -> Answer | Unmet | None:
    """None if nothing is left of the goal."""
    objective = tuple(summand for summand in programme.objective if summand[1] != term)
    constraints = tuple(constraint for constraint in programme.constraints if constraint.term != term)
    tie_break = programme.tie_break if objective == programme.objective else None
    rest = dataclasses.replace(programme, objective=objective, constraints=constraints, tie_break=tie_break)
    return path_optimum(paths, rest) if objective or constraints else None


def _needed(
    paths: Paths, programme: Programme, term: Term, found: Answer | Unmet, rest: Answer | Unmet | None
) -> float:
    """A rise past which no level of the term does better than what was `found`."""
    if rest == "infeasible":
        return 0
    if not isinstance(found, Answer):
        return math.inf if any(own == term for own, _ in programme.constraints) else 0
    if isinstance(rest, str):
        return math.inf
    gain = found.optimum[1] - (rest.optimum[0] if rest else 0)
    if weight := sum(weight for weight, own in programme.objective if own == term):
        level = (gain + SAME * abs(found.optimum[1])) / float(weight * paths.ledger.unit)
        return math.floor(level + SAME * abs(level)) - paths.lowest
    if rest and programme.tie_break:
        tied, best = found.figures[programme.tie_break], rest.figures[programme.tie_break]
        if tied - best > WORTH_BREAKING * abs(best):
            return math.inf
    return math.inf if gain > 100 * TIE * abs(found.optimum[1]) else 0


def _within(method: PathMethod) -> Answer | Unmet:
    programme = method.programme
    if programme.constraints or len(programme.terms) != 1 or len(method.means) > 1:
        return exact_optimum(method, method.limits)
    ((weight, term),) = programme.objective
    weights = tuple(float(own == term) for own in method.terms)
    figures, candidate = method.sweep(0, weights).figures, 0
    if isinstance(term, PenaltyTerm):  # Of the levels with the least risk, the one with the best mean.
        levels = method.levels[term].floats
        risks = levels - levels[0] + figures[-1] / float(term.tail)
        tied = np.flatnonzero(risks <= risks.min() * (1 + TIE))
        candidate = int(tied[figures[0, tied].argmin()])
    answer = Answer.at(
        method, candidate, method.policy(candidate, [(weights, 1)]), (0, 0), figures[:, candidate].tolist()
    )
    optimum = float(weight) * answer.figures[term]
    return answer._replace(optimum=(optimum, optimum), multipliers=None if method.penalties else ())
