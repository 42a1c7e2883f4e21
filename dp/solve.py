"""Solving a goal by the best route that fits, and reporting it in the user's units."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from dp.brackets.rounding import bounded_optimum
from dp.errors import InputError, TooLargeError, limited_by
from dp.goals import BestCVaR, Chance, CVaR, Goal, Neutral
from dp.law import tail_mass
from dp.limits import MAX_SIZE, Limits
from dp.methods.lattice.layout import Lattice
from dp.methods.neutral import neutral_optimum
from dp.model import Model
from dp.numerics.arrays import smallest
from dp.numerics.exact import Number, exact, whole
from dp.programme import paper_goal
from dp.progress import Tell, progress_line
from dp.relabel import labels_of
from dp.search.answer import Answer, Target, reference_of
from dp.search.ties import Space, exact_optimum
from dp.solution import Solution
from dp.unroll import Unrolled, unroll

ROUTES = ("auto", "lattice", "bellman", "lp", "rounded")
TOLERANCE = 1e-3
# With costs of a few units, most lattice points are reached. Past that, a sparse problem may be smaller unrolled.
_DENSE_UNITS, _SPARSE_TRIAL = 200, 200_000


def solve(
    model: Model,
    goal: Goal | None = None,
    *,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
    route: str = "auto",
    progress: Tell | bool | None = None,
) -> Solution:
    """The optimum over all randomised, history-dependent policies. With no goal, the model's default one is used.

    The answer is exact where that fits within `max_size`. Otherwise it is bracketed to the relative `tolerance`; a
    tolerance of 0 refuses instead. `progress` is a function that is told of each sweep, or True to show them.
    """
    model, goal = paper_goal(model, goal, "solve")
    size, wanted = whole(max_size, "max_size"), float(exact(tolerance, "tolerance"))
    if not 0 <= wanted < 1:
        raise InputError(f"tolerance is {tolerance}; give a relative width from 0 up to 1, such as 0.001")
    if route not in ROUTES:
        raise InputError(f"route is {route!r}; choose from {', '.join(ROUTES)}")
    with progress_line("Solving", progress) as tell, limited_by("max_size"):
        limits = Limits(size, tell)
        if route == "lp":
            return _vouched(_report(model, goal, _by_lp(unroll(model, limits.unrolled_transitions), goal), size))
        if isinstance(goal, Neutral):
            best = neutral_optimum(model, limits)
            answer = Answer("bellman", best.policy, (best.mean - best.error, best.mean + best.error))
        else:
            answer = _constrained(model, Target.of(model, goal), route, wanted, limits)
    return _report(model, goal, answer, size)


def exact_spaces(model: Model, limits: Limits, route: str = "auto") -> Iterator[Space]:
    """The exact forms of the augmented MDP, the most promising first. Each may still prove too large."""
    lattice = Lattice.exact(model, limits) if route != "bellman" else None
    if route == "lattice" and lattice is None:
        raise InputError("the lattice route needs undiscounted constraint costs with a common unit; leave out `route=`")
    if lattice is not None:
        if route == "auto" and _has_fine_units(lattice):
            with contextlib.suppress(TooLargeError):
                yield unroll(model, min(_SPARSE_TRIAL, limits.unrolled_transitions))
        yield lattice
    if route != "lattice" and (lattice is None or _has_fine_units(lattice)):
        yield unroll(model, limits.unrolled_transitions)


def _has_fine_units(lattice: Lattice) -> bool:
    return bool(np.abs(lattice.spending.cost).max() > _DENSE_UNITS)


def _constrained(model: Model, target: Target, route: str, tolerance: float, limits: Limits) -> Answer:
    may_round = route == "rounded" or (route == "auto" and tolerance > 0)
    if may_round and (route == "rounded" or model.endless):
        return bounded_optimum(model, target, tolerance, limits)
    try:
        for space in exact_spaces(model, limits, route):
            try:
                return _within(exact_optimum(space, target, limits), tolerance)
            except TooLargeError as error:
                refusal = error
    except TooLargeError:
        if not may_round:
            raise
        return bounded_optimum(model, target, tolerance, limits)
    raise refusal  # The unit is coarse already, so rounding would not make the lattice smaller.


def _within(answer: Answer, tolerance: float) -> Answer:
    """An exact route gives a bracket where a tie is too large to settle in fractions."""
    if answer.guaranteed is None:
        return answer
    if not tolerance:
        raise TooLargeError("the answer rests on a tie that is too large to settle in fractions; raise `max_size=`")
    low, high = answer.least_risk or answer.mean
    return answer._replace(stopped_short=high - low > tolerance * max(abs(low), abs(high)))


def _by_lp(graph: Unrolled, goal: Goal) -> Answer:
    from dp.lp import OccupationLP  # scipy.optimize is slow to import.

    lp, least = OccupationLP(graph), None
    if isinstance(goal, Neutral):
        best = lp.minimise(lp.cost)
    elif isinstance(goal, Chance):
        penalty = lp.reaches(reference_of(graph.model, goal))
        best = lp.minimise(lp.cost, penalty, float(exact(goal.bound)))
        best = best or lp.minimise(lp.cost, penalty, least := lp.least_expectation(penalty))
    else:
        tail = tail_mass(goal.confidence)
        best = lp.cvar(tail, reference_of(graph.model, goal)) if isinstance(goal, CVaR) else None
        if best is None:
            beta = lp.least_cvar(tail)
            best, least = lp.cvar(tail, beta), float(beta)
    if best is None:
        raise ArithmeticError("HiGHS found no policy with the least risk that it had computed; use the default route")
    lam, least_risk = None if isinstance(goal, Neutral) else best.lam, None if least is None else (least, least)
    return Answer("lp", lp.policy(best.occupation), (best.value, best.value), best.nu, lam, least_risk)


def _vouched(solution: Solution) -> Solution:
    """The LP's answer, unless its tolerances have let it miss its own goal."""
    model, goal, risk = solution.model, solution.goal, solution.risk
    if risk is None or isinstance(goal, Neutral):
        return solution
    claimed = solution.lower if isinstance(goal, BestCVaR) else solution.best_risk
    if claimed is None and not isinstance(goal, BestCVaR):
        claimed = float(exact(goal.bound))
    side, size = (
        (1, 1e-6) if isinstance(goal, Chance) else (model.constraint_sign, smallest(model.constraint_cost.floats))
    )
    if side * (risk - (claimed or 0.0)) > 1e-6 * max(abs(risk), size):
        raise InputError(f"HiGHS is too coarse for this model: its policy has a risk of {risk:.7g}; leave out `route=`")
    return solution


def _report(model: Model, goal: Goal, answer: Answer, max_size: int) -> Solution:
    risk_sign = 1 if isinstance(goal, Chance) else model.constraint_sign
    guaranteed = answer.guaranteed and (
        model.objective_sign * answer.guaranteed[0] + 0.0,
        risk_sign * answer.guaranteed[1] + 0.0,
    )
    solution = Solution(
        model=model,
        goal=goal,
        status="bounded" if guaranteed else "optimal",
        route=answer.route,
        policy=answer.policy.labelled(labels_of(model)),
        nu=None if answer.nu is None else float(model.constraint_sign * answer.nu),
        guaranteed=guaranteed,
        stopped_short=answer.stopped_short,
        max_size=max_size,
    )
    if answer.least_risk is None:
        lower, upper = sorted(model.objective_sign * cost + 0.0 for cost in answer.mean)
        return dataclasses.replace(solution, lower=lower, upper=upper, lam=answer.lam)
    lower, upper = sorted(risk_sign * risk + 0.0 for risk in answer.least_risk)
    if isinstance(goal, BestCVaR):
        return dataclasses.replace(solution, lower=lower, upper=upper)
    return dataclasses.replace(
        solution,
        status="undecided" if answer.undecided else "infeasible",
        best_risk=upper if risk_sign > 0 else lower,
        best_risk_bounds=(lower, upper),
    )
