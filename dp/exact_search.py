"""The exact optimum of a risk goal, on a lattice or on the unrolled MDP."""

from fractions import Fraction

import numpy as np

from dp.answer import Answer, Target
from dp.bellman import BellmanRoute
from dp.errors import InputError
from dp.lattice import Lattice
from dp.lattice_route import LatticeRoute
from dp.law import TIE
from dp.search import Search, least_risk
from dp.unroll import Unrolled

Space = Lattice | Unrolled
AnyRoute = LatticeRoute | BellmanRoute
FAR = 100  # A reference this many times the size of the answer costs it two digits.
_FIRST_CANDIDATES = 64
_TOO_FAR = 1e10


def route_on(space: Space, reference: Fraction, *, chance: bool, highest_nu: Fraction | None = None) -> AnyRoute:
    if isinstance(space, Lattice):
        return LatticeRoute(space, reference, chance=chance, nu_range=(None, highest_nu))
    return BellmanRoute(space, reference, chance=chance)


def exact_optimum(space: Space, target: Target) -> Answer:
    if target.reference is not None and target.bound is not None:
        route = route_on(space, target.reference, chance=target.chance, highest_nu=target.reference)
        search = Search(route, (target.bound - route.nus) * target.tail).run()
        if search.best is not None:
            return answer_of(route, search, target.tail)
    route, least = (route, least_risk(route, 1.0)[0]) if target.chance else least_cvar(space, target.tail)
    risk = least if target.chance else least + float(route.reference)
    return answer_of(route, safest(route, least, target.tail), target.tail)._replace(least_risk=(risk, risk))


def safest(route: AnyRoute, least: float, tail: float, gap: float = 0.0) -> Search:
    """The best mean among the policies with the `least` risk."""
    return Search(route, (least - route.nus) * tail, slack=4 * float(np.spacing(abs(least))) * tail, gap=gap).run()


def least_cvar(space: Space, tail: float) -> tuple[AnyRoute, float]:
    """A route, and the least CVaR measured from its reference."""
    if isinstance(space, Lattice):
        lowest, highest = (end * space.unit for end in space.total_range)
        span = _FIRST_CANDIDATES * space.unit
    else:
        lowest, highest = space.totals.fraction(0), space.totals.fraction(-1)
        span = highest - lowest
    while True:  # No nu above the least CVaR matters, so the lattice grows only until it passes that.
        route = route_on(space, lowest, chance=False, highest_nu=lowest + span)
        least, candidate = least_risk(route, tail)
        if least <= span or lowest + span >= highest:
            break
        span = min(4 * span, Fraction(least))
    if least > FAR * abs(least + float(lowest)):
        route = route_on(space, route.nu(candidate), chance=False, highest_nu=lowest + span)
        least, candidate = least_risk(route, tail)
    excess = (least - float(route.nus[candidate])) * tail
    _check_precision(route, route.nu(candidate), excess, excess, tail)
    return route, least


def answer_of(route: AnyRoute, search: Search, tail: float) -> Answer:
    best = search.best
    assert best is not None
    nu = None if route.chance else route.nu(best.candidate)
    if nu is not None:
        _check_precision(route, nu, float(search.allowance[best.candidate]), best.safe.excess, tail)
    return Answer(route.name, route.policy(best), (search.lower_bound, best.mean), nu, best.lam * tail)


def _check_precision(route: AnyRoute, nu: Fraction, allowance: float, excess: float, tail: float) -> None:
    """Refuse an answer that rests on a tie at a `nu` so far below the CVaR that the tie hides real differences."""
    if isinstance(route, LatticeRoute):  # Its size limit keeps totals far closer.
        return
    totals = route.graph.totals.floats
    size = max(abs(float(nu) + allowance / tail), abs(totals[-1]), np.abs(totals[totals != 0]).min(initial=np.inf))
    if allowance - excess <= TIE * allowance and allowance / tail > _TOO_FAR * size:
        raise InputError(
            f"a total of size {abs(float(nu)):.3g} is too far from the others for floating point to settle the CVaR; "
            "make it less extreme, or use refcvar.certify, which works in fractions"
        )
