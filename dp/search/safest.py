"""The least value of one penalty term, and then the least mean, which depends on exact ties in the first."""

import contextlib
from fractions import Fraction

from dp.errors import TooLargeError
from dp.law import CANCELLING, FAINT, SAME, TIE
from dp.limits import Limits
from dp.methods.base import Method, Safest
from dp.methods.choice import Space, method_on
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.method import LatticeMethod
from dp.methods.rational import in_fractions
from dp.methods.residues import PRIME, residue
from dp.programme import Programme
from dp.search.answer import Answer
from dp.search.levels import least_risks

_FIRST_CANDIDATES = 64


def safest_optimum(space: Space, programme: Programme, limits: Limits) -> Answer:
    if isinstance(space, Lattice) and programme.tails[0].has_free_level:
        method: Method = _up_to_the_least(space, programme)
    else:
        method = method_on(space, programme, limits)
    lines = safest_lines(method)
    answer = answer_of(method, lines)
    if not answer.exact:
        with contextlib.suppress(TooLargeError):
            return _in_fractions(in_fractions(method, limits), [line.candidate for line in lines])
    return answer


def _up_to_the_least(lattice: Lattice, programme: Programme) -> LatticeMethod:
    """No level above the least CVaR matters, so the lattice grows only until it passes that."""
    (lowest, highest), span = (end * lattice.unit for end in lattice.total_range), _FIRST_CANDIDATES * lattice.unit
    while True:
        method = LatticeMethod(programme, lattice, span=(None, lowest + span))
        above = Fraction(least_risks(method)[0]) - lowest
        if above + lattice.unit <= span or lowest + span >= highest:
            return method
        span = min(4 * span, above + 2 * lattice.unit)


def _risk(method: Method, line: Safest, side: int = 0) -> Fraction:
    """Moved to one side by as much as it may be off."""
    excess = line.excess * (1 + side * TIE) - FAINT / TIE * (side < 0)
    return method.penalties[0].value(method.level(line.candidate)[method.penalties[0]], Fraction(max(excess, 0)))


def _residue(method: Method, line: Safest) -> int:
    term = method.penalties[0]
    return (residue(term.offset(method.level(line.candidate)[term])) + line.residue * residue(1 / term.tail)) % PRIME


def safest_lines(method: Method) -> list[Safest]:
    """Of each candidate that may have the least risk. The first is the best that floats can vouch for."""
    lines = method.safest(least_risks(method)[1])
    surest = min(lines, key=lambda line: _risk(method, line, 1))
    lines = [line for line in lines if _risk(method, line, -1) <= _risk(method, surest, 1)]
    tied = _residue(method, surest)
    return sorted(lines, key=lambda line: (_residue(method, line) != tied, line.high, -line.candidate))


def answer_of(method: Method, lines: list[Safest]) -> Answer:
    """It is exact if the lines leave no doubt of the risk or of the mean."""
    first, tied = lines[0], _residue(method, lines[0])
    rivals = [line for line in lines if _residue(method, line) != tied]
    low, high = min(line.low for line in lines), max(line.high for line in (first, *rivals))
    least, most = (float(min(_risk(method, line, side) for line in lines)) for side in (-1, 1))
    nearest = max(lines[: len(lines) - len(rivals)], key=lambda line: line.candidate)
    risk = float(_risk(method, nearest)) if tied else 0.0
    exact = most - least <= 2 * CANCELLING * TIE * abs(risk) or not (tied or rivals)
    exact &= high - low <= SAME * max(abs(low), abs(high))
    optimum = (risk, risk) if exact else (least, most)
    answer = Answer.at(method, first.candidate, first.policy(), optimum, [first.mean, first.excess])
    return answer._replace(figures=answer.figures | {method.penalties[0]: optimum[1]}, exact=exact)


def exactly_on_the_bound(method: Method) -> Answer | None:
    """Under one constraint whose bound is exactly the least risk, the optimum is the safest policy."""
    if len(method.terms) != 2 or [constraint.term for constraint in method.programme.constraints] != method.penalties:
        return None
    if method.programme.objective != ((1, method.means[0]),) or method.model.endless:
        return None
    lines = safest_lines(method)
    if {_residue(method, line) for line in lines} != {residue(method.programme.constraints[0].bound)}:
        return None
    return answer_of(method, lines)._replace(optimum=(min(line.low for line in lines), lines[0].mean))


def _in_fractions(method: Method, candidates: list[int]) -> Answer:
    term, weights = method.penalties[0], (0, 1)
    figures = {candidate: method.sweep(candidate, weights).figures[:, 0] for candidate in candidates}
    risk, _, at = min((term.value(method.level(one)[term], own[1]), own[0], one) for one, own in figures.items())
    return Answer.at(method, at, method.policy(at, [(weights, Fraction(1))]), (float(risk),) * 2, figures[at].tolist())
