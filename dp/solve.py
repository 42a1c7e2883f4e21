"""Solving a goal by the best route that fits, and reporting it in the user's units."""

import dataclasses
from fractions import Fraction

from dp.errors import InputError, limited_by
from dp.goals import Goal, Goals
from dp.limits import MAX_SIZE, Limits
from dp.model import Model
from dp.numerics.exact import Number, exact, whole
from dp.programme import Programme, checked_goal
from dp.progress import Tell, progress_line
from dp.relabel import labels_of
from dp.search.answer import Answer, Unmet
from dp.search.optimum import Optimiser
from dp.solution import Solution

ROUTES = ("auto", "lattice", "bellman", "lp", "rounded")
TOLERANCE = 1e-3


def solve(
    model: Model,
    goal: Goals | None = None,
    *,
    tolerance: Number = TOLERANCE,
    max_size: Number = MAX_SIZE,
    route: str = "auto",
    progress: Tell | bool | None = None,
) -> Solution:
    """The optimum over all randomised, history-dependent policies.

    The answer is exact where that fits: totals are compared as fractions, and probabilities and means are floats.
    Otherwise it is a guaranteed bracket. A goal that no policy meets is an answer too, with the status "infeasible".

    Args:
        model: The model.
        goal: An objective, a constraint, or a list with one objective at most. With no objective, it is the best mean.
            The terms other than means must share one total. None is the model's own goal, which is risk-neutral except
            for a built-in.
        tolerance: The relative width of a bracket, where an exact answer does not fit. 0 refuses instead.
        max_size: The most `(step, state, budget)` triples, at about two bytes each. What takes more memory or time
            counts as several. The default allows about 700 MB, or ten seconds a sweep.
        route: "auto" takes the first method that suits the goal and fits. "lattice", "bellman" and "rounded" force one.
            "lp" is a cross-check by HiGHS, good to about 1e-7.
        progress: A function that is told of each sweep, or True to show them.

    Returns:
        The optimum, its policy and its multipliers.

    Raises:
        InputError: The goal names no total of the model, or this model cannot take it.
        TooLargeError: The job is past `max_size`.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> refcvar.solve(model, refcvar.CVaR(confidence=0.8, bound=4))
        <Solution optimal by the lattice route: mean 1.5, risk 4>
        >>> refcvar.solve(model, refcvar.CVaR(confidence=0.8, bound=1)).status
        'infeasible'
    """
    goal, size = checked_goal(model, goal), whole(max_size, "max_size")
    programme, wanted = Programme.of(model, goal), checked_tolerance(tolerance)
    if route not in ROUTES:
        raise InputError(f"route is {route!r}; choose from {', '.join(ROUTES)}")
    with progress_line("Solving", progress) as tell, limited_by("max_size"):
        solution = solve_programme(model, goal, programme, wanted, Limits(size, tell), route)
    if route == "lp":
        solution.check(
            InputError("HiGHS is too coarse for this model, so its policy misses the goal; leave out `route=`")
        )
    return solution


def solve_programme(
    model: Model, goal: Goal | tuple[Goal, ...], programme: Programme,
    tolerance: float, limits: Limits, route: str = "auto",
) -> Solution:  # fmt: skip
    """`solve` past its checks. `model` and `goal` only name the answer."""
    optimiser = _optimiser(programme.model, route, tolerance, limits)
    found = optimiser.optimum(programme)
    if isinstance(found, Answer):
        return _solution(model, goal, programme, found, limits.max_size)
    return _nearest(model, goal, programme, found, optimiser)


def checked_tolerance(tolerance: Number) -> float:
    if not 0 <= exact(tolerance, "tolerance") < 1:
        raise InputError(f"tolerance is {tolerance}; give a relative width from 0 up to 1, such as 0.001")
    return float(exact(tolerance))


def _optimiser(model: Model, route: str, tolerance: float, limits: Limits) -> Optimiser:
    if route != "lp":
        return Optimiser(model, route, tolerance, limits)
    from dp.lp import LPOptimiser  # scipy.optimize is slow to import.

    return LPOptimiser(model, "bellman", 0.0, limits)


def _solution(model: Model, goal: Goal | tuple[Goal, ...], programme: Programme, answer: Answer, size: int) -> Solution:
    lower, upper = sorted(map(programme.shown, answer.optimum))
    return Solution(
        model=model,
        goal=goal,
        programme=programme,
        status="optimal" if answer.exact else "bounded",
        exact=answer.exact,
        route=answer.route,
        policy=answer.policy.labelled(labels_of(programme.model)),
        known={term: term.shown(figure) for term, figure in answer.figures.items()},
        lower=lower,
        upper=upper,
        levels=answer.levels,
        multipliers=answer.multipliers,
        stopped_short=answer.stopped_short,
        max_size=size,
    )


def _nearest(
    model: Model, goal: Goal | tuple[Goal, ...], programme: Programme, status: Unmet, optimiser: Optimiser
) -> Solution:
    """The policy that comes nearest to the last of the conflicting constraints, while it meets the others."""
    conflict = optimiser.conflict(programme, status)
    *others, (term, _) = (programme.constraints[index] for index in conflict)
    nearest = dataclasses.replace(
        programme, objective=((Fraction(1), term),), constraints=tuple(others), tie_break=programme.mean, side=term.side
    )
    while not isinstance(answer := optimiser.optimum(nearest), Answer):  # The others are too near a tie themselves.
        nearest = dataclasses.replace(nearest, constraints=nearest.constraints[:-1])
    found = _solution(model, goal, nearest, answer, optimiser.limits.max_size)
    assert found.lower is not None and found.upper is not None
    return dataclasses.replace(
        found,
        programme=programme,
        status=status,
        exact=answer.exact and status == "infeasible" and not (model.is_discounted_for_ever and programme.tails),
        lower=None,
        upper=None,
        multipliers=None,
        conflict=tuple(conflict),
        best_risk_bounds=(found.lower, found.upper),
    )
