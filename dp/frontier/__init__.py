"""The optimum against one constraint's bound, in the user's units."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.evaluate import evaluate, mean_of
from dp.frontier.curve import ExactCurve, Landmark
from dp.goals import BestChance, BestCVaR, Chance, CVaR, Goal, Goals, Mean, Requirement
from dp.law import TIE
from dp.limits import MAX_SIZE, Limits
from dp.methods.choice import Spaces
from dp.methods.grid.method import GridMethod
from dp.model import Model
from dp.numerics.arrays import Bracket
from dp.numerics.exact import Number, exact, whole
from dp.programme import Programme, checked_goal, describe, listed
from dp.progress import Tell, progress_line
from dp.search.answer import Answer
from dp.search.brackets.chain import Chain
from dp.search.brackets.refinement import Refinement, Resolution
from dp.solution import Solution, Status
from dp.solve import TOLERANCE, checked_tolerance, solve
from dp.terms import PenaltyTerm, Term

EXACT_POINTS, SOLVED_POINTS, MOST_POINTS = 50, 8, 100_000
_CHANCE_TOLERANCE = 0.05


class Point(NamedTuple):
    """`lower` and `upper` enclose the optimum. `mean` is attained; it is the optimum if the status is "optimal"."""

    bound: float
    status: Status
    mean: float | None = None
    lower: float | None = None
    upper: float | None = None
    dual: float | None = None


class Jump(NamedTuple):
    """The optimum is `mean` at `bound`, and tends to `limit` from the stricter side."""

    bound: float
    limit: float
    mean: float
    dual: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TradeOff:
    """`least` is the strictest feasible bound, which lies in `least_bounds`. From `slack` on, the bound costs nothing.

    `goal` is the constraint that moves, and `term` its figure. A point's `mean` is the objective of `programme`.
    `marked` is the point at the goal's own bound. Where the frontier is not `exact`, each point is solved for,
    and `least`, `slack`, `jumps` and the duals are None.
    """

    model: Model
    goal: Requirement
    term: Term
    programme: Programme
    points: list[Point]
    marked: Point | None
    least_bounds: tuple[float, float]
    least: Point | None = None
    slack: Point | None = None
    jumps: list[Jump] | None = None
    stopped_short: bool = False

    @property
    def exact(self) -> bool:
        return self.jumps is not None

    @property
    def risk_sign(self) -> int:
        """1 if a larger bound is looser, else -1."""
        return self.term.side


def frontier(
    model: Model,
    goal: Goals | None = None,
    *,
    vary: int | None = None,
    points: Number | None = None,
    bounds: Iterable[Number] | None = None,
    confidence: Number | None = None,
    threshold: Number | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
    progress: Tell | bool | None = None,
) -> TradeOff:
    """The figures of `refcvar.frontier`, which documents the arguments."""
    goals, marked = _family(model, goal, confidence, threshold)
    requirements = [one for one in goals if isinstance(one, Requirement)]
    index, programme = _moving(len(requirements), vary), Programme.of(model, goals)
    moving, others = requirements[index], list(goals)
    others.remove(moving)
    grid, wanted = _checked_grid(moving, points, bounds), checked_tolerance(tolerance)
    request = _Request(model, moving, programme.constraints[index].term, programme, others, marked, *grid)
    with progress_line("Tracing", progress) as tell:
        return _traced(request, wanted, Limits(whole(max_size, "max_size"), tell))


class _Request(NamedTuple):
    model: Model
    goal: Requirement
    term: Term
    programme: Programme
    others: list[Goal]
    marked: bool
    points: int | None
    bounds: list[Number] | None

    def at(self, bound: Number) -> list[Goal]:
        return [*self.others, dataclasses.replace(self.goal, bound=bound)]

    def frontier(self, **found: Any) -> TradeOff:
        return TradeOff(model=self.model, goal=self.goal, term=self.term, programme=self.programme, **found)


Solver = Callable[[Goals, float], Solution]  # With a tolerance.


def _traced(request: _Request, tolerance: float, limits: Limits) -> TradeOff:
    model, programme = request.model, request.programme

    def solved(goal: Goals, tolerance: float = tolerance) -> Solution:
        limits.tell(describe(model, checked_goal(model, goal)))
        return solve(model, goal, tolerance=tolerance, max_size=limits.max_size, progress=limits.progress)

    is_curve = programme.objective == ((1, programme.mean),) and len(programme.constraints) == 1
    if is_curve and programme.tails and not model.is_discounted_for_ever:
        safe = dataclasses.replace(programme, model=programme.model.safe)
        with contextlib.suppress(TooLargeError):
            for space in Spaces(safe.model, limits).suiting(safe):
                with contextlib.suppress(TooLargeError):
                    return _exact_frontier(request, ExactCurve(space, safe, limits), solved)
    return _solved_frontier(request, solved, tolerance, limits)


def _family(
    model: Model, goal: Goals | None, confidence: Number | None, threshold: Number | None
) -> tuple[list[Goal], bool]:
    """Goals with a constraint, and whether its bound is the user's."""
    if sum(given is not None for given in (goal, confidence, threshold)) > 1:
        raise InputError("a frontier is of one kind; give only one of a goal, a confidence and a threshold")
    goal = checked_goal(model, goal if confidence is None else BestCVaR(confidence=confidence))
    if threshold is not None:
        return [Chance(threshold=threshold, bound=1)], False
    if isinstance(goal, BestCVaR | BestChance):
        return [(CVaR if isinstance(goal, BestCVaR) else Chance)(**goal.given(), bound=1)], False
    return listed(goal), True


def _moving(count: int, vary: int | None) -> int:
    if not count:
        raise InputError("a frontier needs a risk; give `confidence=` for a CVaR, or `threshold=` for a chance")
    if (vary is None and count > 1) or (index := whole(vary or 0, "vary", 0)) >= count:
        raise InputError(f"choose the constraint that moves with vary, from 0 to {count - 1}")
    return index


def _checked_grid(
    goal: Requirement, points: Number | None, bounds: Iterable[Number] | None
) -> tuple[int | None, list[Number] | None]:
    if bounds is None:
        count = None if points is None else whole(points, "points", 2)
        if count and count > MOST_POINTS:
            raise InputError(f"points is {points}; give {MOST_POINTS:,} at most")
        return count, None
    if points is not None or isinstance(bounds, str) or not isinstance(bounds, Iterable):
        raise InputError("give either a number of points, or bounds as a list such as [1.5, 1.8]")
    return None, [dataclasses.replace(goal, bound=bound).bound for bound in bounds]


def _spaced(first: float, last: float, count: int) -> list[Number]:
    return list(dict.fromkeys(np.linspace(first, last, count).tolist()))


def _exact_frontier(request: _Request, curve: ExactCurve, solved: Callable[[Goals], Solution]) -> TradeOff:
    term, sign = request.term, request.programme.side

    def written(cost: Fraction) -> float:
        """Rounded to the looser side, so that `solve` finds the same optimum at the printed bound."""
        shown = term.shown(min(cost, Fraction(1)) if curve.chance else cost)
        bound = float(shown)
        return (bound if term.side * (exact(bound) - shown) >= 0 else math.nextafter(bound, term.side * math.inf)) + 0.0

    @functools.cache
    def point(bound: Fraction) -> Point:
        optimum = curve.mean(term.as_cost(bound))
        if optimum is None:
            found = _point_of(solved(request.at(bound)), bound)
        elif optimum == math.inf:
            found = Point(float(bound), "infeasible")
        else:
            found = Point(float(bound), "optimal", *[sign * optimum + 0.0] * 3)
        if found.mean is None:
            return found
        return found._replace(dual=sign * curve.dual(term.as_cost(bound), sign * found.mean) + 0.0)

    def located(landmark: Landmark) -> Point:
        found = None if landmark.perhaps is None else point(term.shown(landmark.perhaps))
        if found and found.mean is not None and sign * found.mean <= (landmark.before + landmark.mean) / 2:
            return found
        return point(exact(written(landmark.surely)))

    least, slack = located(curve.least), located(curve.slack)
    grid = _spaced(least.bound, slack.bound, request.points or EXACT_POINTS)
    jumps = [
        Jump(found.bound, sign * jump.before + 0.0, found.mean, found.dual)
        for jump, found in zip(curve.jumps, map(located, curve.jumps), strict=True)
        if found.mean is not None and found.dual is not None
    ]
    return request.frontier(
        points=[point(exact(bound)) for bound in (grid if request.bounds is None else request.bounds)],
        marked=point(exact(request.goal.bound)) if request.marked else None,
        least_bounds=(least.bound, least.bound),
        least=least,
        slack=slack,
        jumps=jumps,
    )


def _point_of(best: Solution, bound: Number) -> Point:
    if best.lower is None:
        return Point(float(exact(bound)), best.status)
    return Point(float(exact(bound)), best.status, best.value, best.lower, best.upper)


def _solved_frontier(request: _Request, solver: Solver, tolerance: float, limits: Limits) -> TradeOff:
    # The two ends only place the points, and a chance is slow to bracket as closely as a mean.
    of_the_ends = tolerance if request.term.has_unit or not tolerance else max(tolerance, _CHANCE_TOLERANCE)
    safest, bounds, side = _safest(request, solver, of_the_ends), request.bounds, request.term.side
    assert safest.lower is not None and safest.upper is not None
    least_bounds = (safest.value,) * 2 if safest.exact else (safest.lower, safest.upper)
    if bounds is None:
        in_reach = safest.exact and not request.model.is_discounted_for_ever
        slack_bounds = _risk_of(request, solver(request.others, tolerance), in_reach, of_the_ends or TOLERANCE, limits)
        bounds = _solved_grid(request, least_bounds, slack_bounds)
    marked = [request.goal.bound] * request.marked
    shared = Resolution() if safest.route == GridMethod.name and len(set(request.programme.tails)) == 1 else None
    points, short = {}, safest.stopped_short
    for bound in sorted(set(map(exact, [*bounds, *marked])), reverse=side > 0):
        if shared is None:
            best = solver(request.at(bound), tolerance)
            points[bound], short = _point_of(best, bound), short or best.stopped_short
        elif side * bound < min(side * end for end in least_bounds):
            points[bound] = Point(float(bound), "infeasible")
        else:
            points[bound], is_short = _bracketed(request, bound, tolerance, limits, shared)
            short |= is_short
    listed_points, marked_points = ([points[exact(bound)] for bound in each] for each in (bounds, marked))
    return request.frontier(
        points=listed_points, marked=next(iter(marked_points), None), least_bounds=least_bounds, stopped_short=short
    )


def _bracketed(
    request: _Request, bound: Fraction, tolerance: float, limits: Limits, shared: Resolution
) -> tuple[Point, bool]:
    """It starts from the grid and the sweeps of the looser bounds. Also says whether it stopped short."""
    programme = Programme.of(request.model, request.at(bound))
    limits.tell(str(programme))
    found = Refinement(programme, tolerance, limits, shared).answer()
    if not isinstance(found, Answer):
        return Point(float(bound), found), found == "undecided"
    value = programme.value({term: term.shown(figure) for term, figure in found.figures.items()})
    return Point(float(bound), "bounded", value, *sorted(map(programme.shown, found.optimum))), found.stopped_short


def _safest(request: _Request, solved: Solver, tolerance: float) -> Solution:
    goal = request.goal
    if isinstance(goal, Mean):  # Unnamed, a mean as the objective would be of the model's objective instead.
        goal = dataclasses.replace(goal, of=request.term.total)
    safest = solved([goal.as_objective(), *(one for one in request.others if isinstance(one, Requirement))], tolerance)
    if safest.lower is None or safest.upper is None:
        raise InputError(f"the constraints that stay fixed are {safest.status}, so there is no frontier; loosen them")
    return safest


def _risk_of(request: _Request, best: Solution, in_reach: bool, tolerance: float, limits: Limits) -> Bracket:
    """The moving term under a policy that was found without it."""
    model, term = request.programme.model, request.term
    if not isinstance(term, PenaltyTerm):
        return (mean_of(model.viewed((term.total, term.sign)), best.policy),) * 2
    if in_reach:
        return (term.of_law(evaluate(model, best.policy, limit=limits.max_size // 3, tails=[term]).law),) * 2
    if best.policy.reads_spent:
        raise InputError("the bound at which this frontier ends is out of reach; give `bounds=`")
    return Chain(model.safe, best.policy, tolerance, limits).risk(term)[0]


def _solved_grid(request: _Request, least_bounds: Bracket, neutral_bounds: Bracket) -> list[Number]:
    """Up to the risk of a policy with the best objective. The least bound is left out: no bracket need close there."""
    sign = request.term.side
    first, last = (max(sign * end for end in bracket) for bracket in (least_bounds, neutral_bounds))
    if min(sign * end for end in neutral_bounds) <= first:  # The brackets cannot tell the two ends apart.
        return [sign * max(first, last) + 0.0]
    last += 3 * TIE * abs(last)  # The optimum may jump there.
    return _spaced(sign * first, sign * last, (request.points or SOLVED_POINTS) + 1)[1:]
