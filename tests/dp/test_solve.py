"""The Bellman route and the LP route, each against brute force in exact arithmetic."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dp.errors import InputError, TooLargeError
from dp.evaluate import evaluate
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.law import TIE
from dp.model.build import from_outcomes
from dp.solve import solve
from dp.unroll import unroll
from proofs_check import brute_force
from refcvar.testing import strategies
from refcvar.testing.strategies import COSTS, cases
from tests.strategies import best_cvar_questions, chance_questions, cvar_questions, questions

ROUTES = pytest.mark.parametrize(("route", "tolerance"), [("bellman", 1e-10), ("lp", 1e-7)])
ARMS = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]


def check(question, route, tolerance):
    """The status and the reported figures are right, and the returned policy attains them."""
    case, goal = question.case, question.goal
    solution = solve(case.model, goal, route=route)
    mean = approx(case.sign * float(question.mean), rel=0, abs=tolerance)
    chance = isinstance(goal, Chance)
    sign, risk_tolerance = (1, 1e-9) if chance else (case.constraint_sign, tolerance)
    least = approx(sign * float(question.least_risk), rel=0, abs=risk_tolerance)
    assert solution.status == ("optimal" if question.feasible else "infeasible")
    assert solution.mean == mean
    if not question.feasible:
        assert (solution.best_risk, solution.risk) == (least, least)
    elif isinstance(goal, BestCVaR):
        assert (solution.lower, solution.upper, solution.risk) == (least, least, least)
    else:
        proved, attained = sorted(case.sign * end for end in (solution.lower, solution.upper))
        assert case.sign * attained == mean
        # The dual bound also covers policies that pass the limit by a tie, which gain `lam` for each unit.
        room = float(question.bound) - (0 if chance else sign * solution.nu)
        assert -tolerance <= question.mean - proved <= tolerance + solution.lam * TIE * room
        assert sign * solution.risk <= question.bound + risk_tolerance
        assert route == "lp" or goal.allows(solution.evaluation.law)


@ROUTES
@given(case=cases())
def test_the_neutral_optimum_is_that_of_brute_force(route, tolerance, case):
    solution = solve(case.model, Neutral(), route=route)
    optimum = case.sign * float(brute_force.neutral_optimum(case.problem))
    assert [solution.lower, solution.mean, solution.upper] == approx([optimum] * 3, rel=0, abs=tolerance)


@ROUTES
@pytest.mark.parametrize("kind", [cvar_questions, chance_questions, best_cvar_questions])
@given(data=st.data())
def test_the_constrained_optimum_is_that_of_brute_force(route, tolerance, kind, data):
    check(data.draw(kind(cases())), route, tolerance)


@pytest.mark.parametrize("unit", [Fraction(1, 10**9), 10**9])
@given(data=st.data())
def test_the_unit_of_cost_does_not_matter(unit, data):
    check(data.draw(questions(cases(COSTS.map(lambda cost: cost * unit)))), "bellman", 1e-10 * float(unit))


@given(st.data())
def test_no_policy_beats_the_optimum_at_its_own_risk(data):
    case, confidence = data.draw(cases()), data.draw(strategies.CONFIDENCES)
    rival = evaluate(case.model, data.draw(strategies.policies(case.model)))
    bound = rival.law.cvar(confidence) + case.constraint_sign * 1e-9
    best = solve(case.model, CVaR(confidence=confidence, bound=bound))
    assert best.status == "optimal"
    assert case.sign * (best.mean - rival.mean) <= 1e-10


@pytest.mark.parametrize("route", ["bellman", "lp"])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_both_routes_mix_two_arms_in_any_unit(route, unit):
    model = from_outcomes([(*row[:4], row[4] * unit) for row in ARMS])
    assert solve(model, CVaR(confidence=0.8, bound=4 * unit), route=route).mean / unit == approx(1.5)
    assert solve(model, CVaR(confidence=0.8, bound=unit), route=route).best_risk / unit == approx(2)


def test_a_far_bound_does_not_blur_the_best_risk():
    solution = solve(from_outcomes(ARMS), CVaR(confidence=0.8, bound=-1e18))
    assert (solution.status, solution.best_risk, solution.mean) == ("infeasible", 2, 2)


def test_a_far_windfall_does_not_blur_the_best_cvar():
    model = from_outcomes([*ARMS, ("s", "lottery", "end", 0.5, -1e18), ("s", "lottery", "end", 0.5, 3)])
    solution = solve(model, BestCVaR(confidence=0.8))
    assert (solution.lower, solution.risk, solution.mean) == (2, 2, 2)


@pytest.mark.parametrize(("bound", "mean"), [(0, 2), (5e-13, 1), (1e-12, 0)])
def test_a_very_rare_loss_counts(bound, mean):
    model = from_outcomes([ARMS[0], ("s", "risky", "end", "0.999999999999", 0), ("s", "risky", "end", 1e-12, 10)])
    assert solve(model, Chance(threshold=10, bound=bound)).mean == approx(mean, abs=1e-10)


def test_decimal_costs_reach_their_threshold():
    model = from_outcomes([("a", "go", "b", 1, 0.7), ("b", "go", "end", 1, 0.1)])
    assert solve(model, Chance(threshold=0.8, bound=0.5)).best_risk == 1


def test_a_problem_past_the_limit_is_refused():
    with pytest.raises(TooLargeError, match="past the limit of 2"):
        unroll(from_outcomes(ARMS), limit=2)


def test_an_unknown_route_is_refused():
    with pytest.raises(InputError, match="route is 'simplex'"):
        solve(from_outcomes(ARMS), route="simplex")


@pytest.mark.parametrize("windfall", [10**13, 10**18])
def test_a_windfall_that_floats_cannot_weigh_is_settled_exactly(windfall):
    lottery = [("s", "lottery", "end", 0.5, -windfall), ("s", "lottery", "end", 0.5, 3)]
    model = from_outcomes([ARMS[0], *lottery])
    assert solve(model, BestCVaR(confidence=0.5)).lower == approx(2)
    assert solve(model, CVaR(confidence=0.5, bound=2.5)).mean == approx(2 + ((3 - windfall) / 2 - 2) / 2)
    assert solve(model, CVaR(confidence=0.25, bound=2.5)).mean == approx((3 - windfall) / 2)
