"""The exact optimum of a risk goal, on a lattice or on the unrolled MDP.

Floats give the answer where their rounding cannot change it. A tie that could is settled in fractions, and where that
would take too long, the answer is a bracket.
"""

import contextlib
from fractions import Fraction

from dp.errors import TooLargeError
from dp.law import FAINT, TIE
from dp.limits import Limits
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.method import LatticeRoute
from dp.methods.rational import Blend, RationalModel
from dp.methods.residues import PRIME, residue
from dp.methods.safest import Safest
from dp.methods.unrolled import BellmanRoute
from dp.numerics.arrays import smallest
from dp.search.answer import Answer, Target
from dp.search.levels import SAME, Search, least_risk, nearly_least_risk, with_margin
from dp.unroll import Unrolled

Space = Lattice | Unrolled
AnyRoute = LatticeRoute | BellmanRoute
FAR = 100  # A reference this many times the size of the answer costs it two digits.
_FIRST_CANDIDATES = 64
CANCELLING = 1e4  # A CVaR whose two terms are this many times its size loses digits that matter.


def route_on(space: Space, reference: Fraction, *, chance: bool, highest_nu: Fraction | None = None) -> AnyRoute:
    if isinstance(space, Lattice):
        return LatticeRoute(space, reference, chance=chance, nu_range=(None, highest_nu))
    return BellmanRoute(space, reference, chance=chance)


def exact_optimum(space: Space, target: Target, limits: Limits) -> Answer:
    if target.reference is None or target.bound is None:
        return _safest(space, target, limits)
    route = route_on(space, target.reference, chance=target.chance, highest_nu=target.reference)
    allowance = target.allowance(route.nus)
    hopeful = Search(route, allowance).run()
    if hopeful.best is None:
        return _safest(space, target, limits)
    steady = not _cancels(route, target, hopeful)
    if steady and hopeful.is_decisive(trust_zero=space.model.transitions.probability.min() > FAINT):
        return answer_of(route, hopeful, target)
    careful = Search(route, with_margin(allowance), lam=hopeful.best.lam).run()
    closed = careful.best is not None and careful.best.is_within_rounding(hopeful.lower_bound)
    if careful.best is None and (line := exactly_on_the_bound(route, target)) and _is_narrow(line.low, line.high):
        return answer_of_line(route, line)._replace(lam=hopeful.best.lam * float(target.tail))
    if steady or not closed:
        with contextlib.suppress(TooLargeError):
            return _in_fractions(route, target, hopeful, limits) or _safest(space, target, limits)
    if careful.best is None:
        return _undecided(_safest(space, target, limits))
    answer = answer_of(route, careful, target)._replace(mean=(hopeful.lower_bound, careful.best.mean))
    return answer if closed else answer._replace(guaranteed=guarantee_of(route, careful, target))


def answer_of(route: AnyRoute, search: Search, target: Target) -> Answer:
    best = search.best
    assert best is not None
    nu = None if route.chance else route.nu(best.candidate)
    return Answer(route.name, route.policy(best), (search.lower_bound, best.mean), nu, best.lam * float(target.tail))


def guarantee_of(route: AnyRoute, search: Search, target: Target) -> tuple[float, float]:
    """The mean of a search's policy, and a risk that it does not pass."""
    best = search.best
    assert best is not None
    return best.mean, float(_risk(route, target, best.candidate, Fraction(best.excess * (1 + TIE))))


def _nu(route: AnyRoute, candidate: int) -> Fraction:
    return Fraction(0) if route.chance else route.nu(candidate)


def _level(route: AnyRoute, candidate: int) -> Fraction:
    return route.reference if route.chance else route.nu(candidate)


def _risk(route: AnyRoute, target: Target, candidate: int, excess: Fraction) -> Fraction:
    return min(excess, Fraction(1)) if route.chance else route.nu(candidate) + excess / target.tail


def _cancels(route: AnyRoute, target: Target, search: Search) -> bool:
    """Whether the last digit of a probability would move the CVaR of a policy on its bound visibly past it."""
    assert search.best is not None
    allowance = search.allowance[search.best.candidate]
    size = max(abs(float(route.reference)), smallest(route.model.constraint_cost.floats))
    on_the_bound = search.best.excess >= allowance * (1 - 2 * TIE)
    return not route.chance and on_the_bound and allowance > CANCELLING * size * float(target.tail)


def _in_fractions(route: AnyRoute, target: Target, search: Search, limits: Limits) -> Answer | None:
    """Solve the most promising candidate exactly, until floats rule out the rest. None if the bound cannot be met."""
    rational, allowance = RationalModel(route.model, chance=route.chance, limits=limits), search.allowance.copy()
    best: Blend | None = None
    while search.best and not (best and search.lower_bound >= best.mean - 0.1 * SAME * abs(best.mean)):
        candidate, guess = search.best.candidate, Fraction(f"{search.best.lam:.9g}")
        blend = rational.optimum(_level(route, candidate), (target.limit - _nu(route, candidate)) * target.tail, guess)
        best = min(filter(None, (best, blend)), key=lambda one: one.mean, default=None)
        allowance[candidate] = -1
        search = Search(route, allowance).run()
    return best and _answer_in_fractions(route, rational, best)._replace(
        lam=float(min(best.lam * target.tail, Fraction(10**300)))
    )


def _answer_in_fractions(route: AnyRoute, rational: RationalModel, blend: Blend) -> Answer:
    mean = float(blend.mean)
    return Answer(route.name, rational.policy(blend), (mean, mean), None if route.chance else blend.level)


def safest_lines(route: AnyRoute, target: Target) -> list[Safest]:
    """Of each candidate that may have the least risk. The first is the best that floats can vouch for."""
    lines = route.safest(nearly_least_risk(route, float(target.tail)))
    first = min(lines, key=lambda line: _risk(route, target, line.candidate, Fraction(line.excess * (1 + TIE))))
    tied = risk_residue(route, target, first)
    return sorted(lines, key=lambda line: (risk_residue(route, target, line) != tied, line.high, -line.candidate))


def exactly_on_the_bound(route: AnyRoute, target: Target) -> Safest | None:
    """The safest line, if its risk is exactly the bound and no other may have less."""
    lines = safest_lines(route, target)
    return lines[0] if {risk_residue(route, target, line) for line in lines} == {residue(target.limit)} else None


def answer_of_line(route: AnyRoute, line: Safest) -> Answer:
    return Answer(route.name, line.policy(), (line.low, line.mean), None if route.chance else route.nu(line.candidate))


def _is_narrow(low: float, high: float) -> bool:
    return high - low <= SAME * max(abs(low), abs(high))


def risk_residue(route: AnyRoute, target: Target, line: Safest) -> int:
    return (residue(_nu(route, line.candidate)) + line.residue * residue(1 / target.tail)) % PRIME


def _safest(space: Space, target: Target, limits: Limits) -> Answer:
    """The least risk, and the best mean among the policies that have it."""
    route = (
        route_on(space, target.reference or Fraction(0), chance=True) if target.chance else _near_least(space, target)
    )
    first, *others = lines = safest_lines(route, target)
    tied = risk_residue(route, target, first)
    rivals = [line for line in others if risk_residue(route, target, line) != tied]
    low, high = min(line.low for line in lines), max(line.high for line in (first, *rivals))
    least, most = (
        float(min(_risk(route, target, line.candidate, Fraction(excess(line.excess))) for line in lines))
        for excess in (lambda found: max(found * (1 - TIE) - FAINT / TIE, 0), lambda found: found * (1 + TIE))
    )
    nearest = max(lines[: len(lines) - len(rivals)], key=lambda line: line.candidate)
    risk = float(_risk(route, target, nearest.candidate, Fraction(nearest.excess))) if tied else 0.0
    risk_is_known = most - least <= 2 * CANCELLING * TIE * abs(risk) or not (tied or rivals)
    answer = answer_of_line(route, first)
    if risk_is_known and _is_narrow(low, high):
        return answer._replace(least_risk=(risk, risk))
    with contextlib.suppress(TooLargeError):
        return _safest_in_fractions(route, target, [line.candidate for line in lines], limits)
    return answer._replace(least_risk=(least, most), guaranteed=(first.mean, most))


def _safest_in_fractions(route: AnyRoute, target: Target, candidates: list[int], limits: Limits) -> Answer:
    rational = RationalModel(route.model, chance=route.chance, limits=limits)
    lines = {candidate: rational.sweep(_level(route, candidate), None) for candidate in candidates}
    risk, _, at = min((_risk(route, target, one, line.excess), line.mean, one) for one, line in lines.items())
    answer = _answer_in_fractions(route, rational, Blend.pure(_level(route, at), lines[at]))
    return answer._replace(least_risk=(float(risk), float(risk)))


def _undecided(safest: Answer) -> Answer:
    """The bound is too near the least risk for floats, in a model too large for fractions."""
    assert safest.least_risk is not None
    low, high = (end + side * 4 * TIE * abs(end) for end, side in zip(safest.least_risk, (-1, 1), strict=True))
    return safest._replace(least_risk=(low, high), guaranteed=(safest.mean[1], high), undecided=True)


def _near_least(space: Space, target: Target) -> AnyRoute:
    """A route that holds the `nu` of the least CVaR, with a reference that costs that no digits."""
    if isinstance(space, Lattice):
        lowest, highest = (end * space.unit for end in space.total_range)
        span = _FIRST_CANDIDATES * space.unit
    else:
        lowest, highest = space.totals.fraction(0), space.totals.fraction(-1)
        span = highest - lowest
    while True:  # No nu above the least CVaR matters, so the lattice grows only until it passes that.
        route = route_on(space, lowest, chance=False, highest_nu=lowest + span)
        least, candidate = least_risk(route, float(target.tail))
        if least * (1 + TIE) <= span or lowest + span >= highest:
            break
        span = min(4 * span, Fraction(least * (1 + 2 * TIE)))
    if least > FAR * abs(least + float(lowest)):
        return route_on(space, route.nu(candidate), chance=False, highest_nu=lowest + span)
    return route
