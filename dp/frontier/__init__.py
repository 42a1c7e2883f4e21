"""The optimal mean against the bound, in the user's units."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.brackets.chain import Chain
from dp.errors import InputError, TooLargeError
from dp.frontier.curve import ExactCurve, Landmark
from dp.goals import BestCVaR, Chance, CVaR, Goal, Neutral
from dp.law import TIE
from dp.limits import MAX_SIZE, Limits
from dp.model import Model
from dp.numerics.exact import Number, exact, whole
from dp.programme import checked_goal
from dp.progress import Tell, progress_line
from dp.search.answer import Bracket, Target
from dp.solution import Solution, Status
from dp.solve import TOLERANCE, exact_spaces, solve

EXACT_POINTS, SOLVED_POINTS, MOST_POINTS = 50, 8, 100_000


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Frontier:
    """`least` is the strictest feasible bound, which lies in `least_bounds`. From `slack` on, the bound costs nothing.

    `marked` is the point at the goal's own bound. Where the frontier is not `exact`, each point is a separate solve,
    and `least`, `slack`, `jumps` and the duals are None.
    """

    model: Model
    goal: CVaR | Chance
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
        return _risk_sign(self.model, self.goal)


def frontier(
    model: Model,
    goal: Goal | None = None,
    *,
    points: Number | None = None,
    bounds: Iterable[Number] | None = None,
    confidence: Number | None = None,
    threshold: Number | None = None,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
    progress: Tell | bool | None = None,
) -> Frontier:
    """The optimum at `bounds`, or at evenly spaced `points` from the least feasible bound to the slack one.

    A `confidence` or a `threshold` can stand for the goal. There are 50 points by default, or 8 where the model is
    endless or too large, so that each needs its own `solve`. The limits are those of `solve`.
    """
    family, marked = _family(model, goal, confidence, threshold)
    request = _Request(model, family, marked, *_checked_grid(family, points, bounds))
    if not 0 <= exact(tolerance, "tolerance") < 1:
        raise InputError(f"tolerance is {tolerance}; give a relative width from 0 up to 1, such as 0.001")
    with progress_line("Tracing", progress) as tell:
        return _traced(request, float(exact(tolerance)), Limits(whole(max_size, "max_size"), tell))


def _traced(request: "_Request", tolerance: float, limits: Limits) -> Frontier:
    model, family = request.model, request.goal

    def solved(goal: Goal) -> Solution:
        limits.tell(goal.describe(model.constraint_sign))
        return solve(model, goal, tolerance=tolerance, max_size=limits.max_size, progress=limits.progress)

    with contextlib.suppress(TooLargeError):
        for space in () if model.endless else exact_spaces(model, limits):
            with contextlib.suppress(TooLargeError):
                return _exact_frontier(request, ExactCurve(space, Target.of(model, family), limits), solved)
    return _solved_frontier(request, solved, tolerance, limits)


class _Request(NamedTuple):
    model: Model
    goal: CVaR | Chance
    marked: bool
    points: int | None
    bounds: list[Number] | None


def _family(
    model: Model, goal: Goal | None, confidence: Number | None, threshold: Number | None
) -> tuple[CVaR | Chance, bool]:
    """A goal of the right kind, and whether its bound is the user's."""
    if sum(given is not None for given in (goal, confidence, threshold)) > 1:
        raise InputError("a frontier is of one kind; give only one of a goal, a confidence and a threshold")
    goal = checked_goal(model, goal if confidence is None else BestCVaR(confidence=confidence))
    if threshold is not None:
        return Chance(threshold=threshold, bound=1), False
    if isinstance(goal, Neutral):
        raise InputError("a frontier needs a risk; give `confidence=` for a CVaR, or `threshold=` for a chance")
    return (CVaR(confidence=goal.confidence, bound=0), False) if isinstance(goal, BestCVaR) else (goal, True)


def _checked_grid(
    goal: CVaR | Chance, points: Number | None, bounds: Iterable[Number] | None
) -> tuple[int | None, list[Number] | None]:
    if bounds is None:
        count = None if points is None else whole(points, "points", 2)
        if count and count > MOST_POINTS:
            raise InputError(f"points is {points}; give {MOST_POINTS:,} at most")
        return count, None
    if points is not None or isinstance(bounds, str) or not isinstance(bounds, Iterable):
        raise InputError("give either a number of points, or bounds as a list such as [1.5, 1.8]")
    return None, [dataclasses.replace(goal, bound=bound).bound for bound in bounds]


def _risk_sign(model: Model, goal: CVaR | Chance) -> int:
    return 1 if isinstance(goal, Chance) else model.constraint_sign


def _spaced(first: float, last: float, count: int) -> list[Number]:
    return list(dict.fromkeys(np.linspace(first, last, count).tolist()))


def _exact_frontier(request: _Request, curve: ExactCurve, solved: Callable[[Goal], Solution]) -> Frontier:
    model, goal = request.model, request.goal
    risk_sign, sign = _risk_sign(model, goal), model.objective_sign

    def written(cost: Fraction) -> float:
        """Rounded to the looser side, so that `solve` finds the same optimum at the printed bound."""
        bound = float(cost) if exact(float(cost)) >= cost else math.nextafter(float(cost), math.inf)
        return risk_sign * (min(bound, 1.0) if curve.chance else bound) + 0.0

    @functools.cache
    def point(bound: Fraction) -> Point:
        optimum = curve.mean(risk_sign * bound)
        if optimum is None:
            found = _point_of(solved(dataclasses.replace(goal, bound=bound)), bound)
        elif optimum == math.inf:
            found = Point(float(bound), "infeasible")
        else:
            found = Point(float(bound), "optimal", *[sign * optimum + 0.0] * 3)
        if found.mean is None:
            return found
        return found._replace(dual=sign * curve.dual(risk_sign * bound, sign * found.mean) + 0.0)

    def located(landmark: Landmark) -> Point:
        found = None if landmark.perhaps is None else point(risk_sign * landmark.perhaps)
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
    return Frontier(
        model=model,
        goal=goal,
        points=[point(exact(bound)) for bound in (grid if request.bounds is None else request.bounds)],
        marked=point(exact(goal.bound)) if request.marked else None,
        least_bounds=(least.bound, least.bound),
        least=least,
        slack=slack,
        jumps=jumps,
    )


def _point_of(best: Solution, bound: Number) -> Point:
    if best.lower is None:
        return Point(float(exact(bound)), best.status)
    return Point(float(exact(bound)), best.status, best.mean, best.lower, best.upper)


def _solved_frontier(
    request: _Request, solver: Callable[[Goal], Solution], tolerance: float, limits: Limits
) -> Frontier:
    model, goal, short = request.model, request.goal, []

    def solved(goal: Goal) -> Solution:
        short.append((best := solver(goal)).stopped_short)
        return best

    def point(bound: Number) -> Point:
        return _point_of(solved(dataclasses.replace(goal, bound=bound)), bound)

    least_bounds, bounds = _least_bounds(goal, solved), request.bounds
    if bounds is None:
        neutral = solved(Neutral())
        if least_bounds[0] == least_bounds[1] and not model.endless:
            neutral_bounds = (goal.risk(neutral.evaluation.law),) * 2
        else:
            neutral_bounds, _ = Chain(model, neutral.policy, tolerance or TOLERANCE, limits).risk(goal)
        bounds = _solved_grid(request, least_bounds, neutral_bounds)
    points, marked = [point(bound) for bound in bounds], point(goal.bound) if request.marked else None
    return Frontier(
        model=model, goal=goal, points=points, marked=marked, least_bounds=least_bounds, stopped_short=any(short)
    )


def _least_bounds(goal: CVaR | Chance, solved: Callable[[Goal], Solution]) -> Bracket:
    if isinstance(goal, Chance):
        return solved(dataclasses.replace(goal, bound=0)).best_risk_bounds or (0.0, 0.0)
    safest = solved(BestCVaR(confidence=goal.confidence))
    assert safest.lower is not None and safest.upper is not None
    return safest.lower, safest.upper


def _solved_grid(request: _Request, least_bounds: Bracket, neutral_bounds: Bracket) -> list[Number]:
    """Up to the risk of a policy with the best mean. The least bound is left out: no bracket need close there."""
    sign = _risk_sign(request.model, request.goal)
    first, last = (max(sign * end for end in bracket) for bracket in (least_bounds, neutral_bounds))
    if min(sign * end for end in neutral_bounds) <= first:  # The brackets cannot tell the two ends apart.
        return [sign * max(first, last) + 0.0]
    last += 3 * TIE * abs(last)  # The optimum may jump there.
    return _spaced(sign * first, sign * last, (request.points or SOLVED_POINTS) + 1)[1:]
