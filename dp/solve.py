"""Solving a goal exactly, and reporting it in the user's units."""

import dataclasses
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.bellman import BellmanRoute
from dp.errors import InputError
from dp.exact import exact
from dp.goals import BestCVaR, Chance, CVaR, Goal, Neutral, RiskGoal
from dp.law import tail_mass
from dp.model import Model
from dp.neutral import neutral_optimum
from dp.policy import Policy
from dp.search import Search, least_risk
from dp.solution import Solution
from dp.unroll import Unrolled, unroll

ROUTES = ("auto", "bellman", "lp")
FAR = 100  # A reference this many times the size of the answer costs it two digits.


class Answer(NamedTuple):
    """A route's result, as costs. `least_risk` is given where the bound cannot be met, or there is none."""

    policy: Policy
    lower: float
    upper: float
    nu: Fraction | None
    lam: float | None
    least_risk: float | None = None


def solve(model: Model, goal: Goal | None = None, *, route: str = "auto") -> Solution:
    """The optimum over all randomised, history-dependent policies. With no goal, the model's default one is used."""
    goal = checked_goal(model, goal)
    if route not in ROUTES:
        raise InputError(f"route is {route!r}; choose from {', '.join(ROUTES)}")
    if route == "lp":
        return _report(model, goal, "lp", _by_lp(unroll(model), goal))
    if isinstance(goal, Neutral):
        value, policy = neutral_optimum(model)
        return _report(model, goal, "bellman", Answer(policy, value, value, None, None))
    return _report(model, goal, "bellman", _by_search(unroll(model), goal))


def checked_goal(model: Model, goal: Goal | None) -> Goal:
    if not isinstance(model, Model):
        raise InputError(f"the model is a {type(model).__name__}; make one with refcvar.load")
    if goal is not None and not isinstance(goal, Goal):
        raise InputError(f"the goal is {goal!r}; give a refcvar.CVaR, Chance, BestCVaR or Neutral")
    return goal or model.default_goal


def reference_of(model: Model, goal: CVaR | Chance) -> Fraction:
    """The total that the goal is about, as a cost: `beta` for CVaR and `t` for chance."""
    return model.constraint_sign * exact(goal.threshold if isinstance(goal, Chance) else goal.bound)


def _by_search(graph: Unrolled, goal: RiskGoal) -> Answer:
    chance = isinstance(goal, Chance)
    tail = 1.0 if isinstance(goal, Chance) else tail_mass(goal.confidence)
    if not isinstance(goal, BestCVaR):
        route = BellmanRoute(graph, reference_of(graph.model, goal), chance=chance)
        bound = float(exact(goal.bound)) if chance else 0.0
        search = Search(route, (bound - route.nus) * tail).run()
        if search.best is not None:
            return _answer(route, search, tail)
    route, least = (route, least_risk(route, tail)[0]) if chance else _least_cvar(graph, tail)
    search = Search(route, (least - route.nus) * tail, slack=4 * float(np.spacing(abs(least))) * tail).run()
    return _answer(route, search, tail)._replace(least_risk=least if chance else least + float(route.reference))


def _least_cvar(graph: Unrolled, tail: float) -> tuple[BellmanRoute, float]:
    """A route, and the least CVaR measured from its reference. A far reference would round that figure away."""
    route = BellmanRoute(graph, graph.totals.fraction(0), chance=False)
    least, candidate = least_risk(route, tail)
    if least > FAR * abs(least + float(route.reference)):
        route = BellmanRoute(graph, route.nu(candidate), chance=False)
        least, _ = least_risk(route, tail)
    return route, least


def _answer(route: BellmanRoute, search: Search, tail: float) -> Answer:
    best = search.best
    assert best is not None
    nu = None if route.chance else route.nu(best.candidate)
    return Answer(route.policy(best), search.lower_bound, best.mean, nu, best.lam * tail)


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
    lam = None if isinstance(goal, Neutral) else best.lam
    return Answer(lp.policy(best.occupation), best.value, best.value, best.nu, lam, least)


def _report(model: Model, goal: Goal, route: str, answer: Answer) -> Solution:
    nu = None if answer.nu is None else float(model.constraint_sign * answer.nu)
    solution = Solution(model=model, goal=goal, status="optimal", route=route, policy=answer.policy, nu=nu)
    if answer.least_risk is None:
        lower, upper = sorted(model.objective_sign * cost + 0.0 for cost in (answer.lower, answer.upper))
        return dataclasses.replace(solution, lower=lower, upper=upper, lam=answer.lam)
    least = answer.least_risk * (1 if isinstance(goal, Chance) else model.constraint_sign) + 0.0
    if isinstance(goal, BestCVaR):
        return dataclasses.replace(solution, lower=least, upper=least)
    return dataclasses.replace(solution, status="infeasible", best_risk=least)
