"""Answers that rest on a tie which floats cannot settle, against brute force in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from proofs_check import brute_force
from refcvar import BestCVaR, Chance, CVaR, TooLargeError, from_outcomes, frontier, solve
from refcvar.testing.strategies import CONFIDENCES, COSTS, WEIGHTS, cases, one_of_the_fractions

ARMS = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
HAIRS = one_of_the_fractions("0 0 1e-13 -1e-13 1e-16 -1e-16 1e-25 -1e-25")
AWKWARD = st.one_of(
    cases(),
    cases(weights=WEIGHTS | one_of_the_fractions("1e-14 1e-19 1.00000000000001 1e-200")),
    cases(costs=COSTS | one_of_the_fractions("-7e12 1e15 1.00000000000001")),
)


@st.composite
def near_corners(draw):
    """A goal whose bound is on a corner of the frontier, or a hair from it: (case, goal, curves, bound as a cost)."""
    case = draw(AWKWARD)
    if chance := draw(st.booleans()):
        threshold = draw(st.sampled_from(brute_force.possible_totals(case.problem)))
        curves = [brute_force.chance_frontier(case.problem, threshold)]
    else:
        confidence = draw(CONFIDENCES)
        curves = brute_force.cvar_frontiers(case.problem, confidence)
    bound = draw(st.sampled_from(sorted({risk for curve in curves for risk, _ in curve}))) * (1 + draw(HAIRS))
    if chance:
        bound = min(bound, 1) if bound > 1e-300 else 0
        return case, Chance(threshold=case.constraint_sign * threshold, bound=bound), curves, bound
    return case, CVaR(confidence=confidence, bound=case.constraint_sign * bound), curves, bound


def close(value, case):
    """A mean is a float sum of terms that may cancel."""
    return approx(float(value), rel=1e-8, abs=1e-14 * float(max(abs(row.cost) for row in case.problem.rows)))


@given(near_corners())
def test_solve_the_frontier_and_the_certificate_agree_with_brute_force(question):
    case, goal, curves, bound = question
    least = brute_force.least_risk(curves)
    status = "optimal" if bound >= least else "infeasible"
    mean = case.sign * brute_force.constrained_optimum(curves, max(bound, least))
    best, marked = solve(case.model, goal), frontier(case.model, goal, points=2).marked
    proved = refcvar.certify(case.model, goal)
    assert (best.exact, best.status, marked.status, proved["status"]) == (True, status, status, status)
    if status == "optimal":
        assert Fraction(proved["optimum"]) == mean
        assert [best.lower, best.upper, marked.mean] == [close(mean, case)] * 3
        assert goal.allows(best.evaluation.law)
    assert best.mean == close(mean, case)


@pytest.mark.parametrize("route", ["auto", "bellman"])
@pytest.mark.parametrize("weight", [0.1, 0.3, 0.7, 1.1])
@pytest.mark.parametrize("bound", [1, 10**9 + 0.3])
def test_a_tie_is_broken_where_the_level_is_the_whole_objective(route, weight, bound):
    model = refcvar.from_outcomes([("s", "dear", "end", 1, 4, {"fuel": 1}), ("s", "cheap", "end", 1, 2, {"fuel": 1})])
    objective = refcvar.WeightedSum(parts=[(weight, BestCVaR(confidence=0.5, of="fuel"))])
    best = solve(model, [objective, refcvar.CVaR(confidence=0.5, bound=bound, of="fuel")], route=route)
    assert (best.upper, best.mean) == approx((weight, 2), rel=1e-12)


@given(AWKWARD, CONFIDENCES)
def test_the_mean_breaks_only_true_ties_in_the_best_cvar(case, confidence):
    curves = brute_force.cvar_frontiers(case.problem, confidence)
    least, best = brute_force.least_risk(curves), solve(case.model, BestCVaR(confidence=confidence))
    assert (best.exact, case.constraint_sign * best.lower) == (True, approx(float(least), rel=1e-9, abs=1e-15))
    assert best.mean == close(case.sign * brute_force.constrained_optimum(curves, least), case)


@pytest.mark.parametrize("route", ["lattice", "bellman"])
@pytest.mark.parametrize(("bound", "mean"), [("4.9999999999999", 1.25), (5 - Fraction(1, 10**40), 1.25), (5, 1)])
def test_a_jump_comes_exactly_at_its_bound(route, bound, mean):
    best = solve(from_outcomes(ARMS), CVaR(confidence=0.8, bound=bound), route=route)
    assert (best.status, best.lower, best.mean) == ("optimal", approx(mean), approx(mean))


@pytest.mark.parametrize("windfall", [10**9, 7 * 10**12, 10**18])
def test_a_windfall_does_not_hide_the_tail(windfall):
    """The lottery's worst thousandth is exactly its 3."""
    lottery = [("s", "lottery", "e", 0.999, windfall), ("s", "lottery", "e", 0.001, 3)]
    model = from_outcomes([("s", "sure", "e", 1, 8), *lottery, ("s", "awful", "e", 1, -1000)], objective="reward")
    goal = CVaR(confidence=0.999, bound=9)
    best, played = solve(model, goal), refcvar.grade(model, goal, {"s": "lottery"})
    assert (best.status, best.best_risk, played.risk, played.feasible) == ("infeasible", 8, 3, False)
    assert frontier(model, goal).least_bounds == approx((8, 8))


def test_a_policy_that_mixes_in_a_windfall_stays_within_its_bound():
    lottery = [("s", "lottery", "e", 0.3, 0, -7e12), ("s", "lottery", "e", 0.7, 0, 3)]
    model = from_outcomes([*lottery, ("s", "gift", "e", 1, 1, -7e12)])
    best = solve(model, CVaR(confidence=0.9, bound=2))
    assert (best.status, best.mean, best.risk <= 2) == ("optimal", approx(6 / 7), True)


@pytest.mark.parametrize("route", ["lattice", "bellman"])
def test_a_chance_too_small_for_a_float_is_not_nothing(route):
    """Only 200 slips in a row, with chance 1e-400, reach the threshold."""
    rows = [("s", "walk", "s", 0.01, 0, 1), ("s", "walk", "end", 0.99, 0, 0), ("s", "pay", "end", 1, 1, 0)]
    model = from_outcomes(
        [*rows[:2], ("start", "enter", "s", 1, 0, 0), ("start", *rows[2][1:])], start="start", horizon=201
    )
    assert solve(model, Chance(threshold=200, bound=0), route=route).mean == 1


def near_twins(steps):
    """The cheap action is riskier than the dear one by 1e-20 a step."""
    hair = Fraction(1, 10**20)
    rows = [("s", a, "s", p, cost, paid) for a, cost, h in (("dear", 2, 0), ("cheap", 1, hair))
            for p, paid in ((Fraction(1, 2) + h, 1), (Fraction(1, 2) - h, 0))]  # fmt: skip
    return from_outcomes(rows, horizon=steps)


def test_a_tie_too_large_for_fractions_is_not_called_exact():
    model, goal = near_twins(30), BestCVaR(confidence=0)
    settled, bracketed = solve(model, goal), solve(model, goal, max_size=1e5)
    assert (settled.exact, settled.mean, settled.lower) == (True, approx(60), approx(15))
    assert (bracketed.status, bracketed.exact) == ("bounded", False)
    assert bracketed.lower <= 15 <= bracketed.upper
    assert bracketed.mean == approx(refcvar.evaluate(model, bracketed.policy).mean)
    with pytest.raises(TooLargeError, match="max_size"):
        solve(model, goal, max_size=1e5, tolerance=0)


def test_a_jump_too_large_for_fractions_is_bracketed_by_a_policy_that_meets_the_bound():
    model, goal = from_outcomes(ARMS), CVaR(confidence=0.8, bound="4.9999999999999")
    best = solve(model, goal, max_size=2000)
    assert (best.status, best.stopped_short, best.lower, best.upper) == ("bounded", True, approx(1), approx(1.25))
    assert best.evaluation.law.cvar(0.8) <= best.risk <= 4.9999999999999


@pytest.mark.parametrize(("bound", "status"), [("0.1", "optimal"), ("0.09999999999999999999", "undecided")])
def test_a_bound_exactly_on_the_least_risk_needs_no_fractions(bound, status):
    assert solve(from_outcomes(ARMS[1:]), Chance(threshold=10, bound=bound), max_size=2000).status == status


@pytest.mark.parametrize(
    ("bound", "status"),
    [("0.1000001", "bounded"), ("0.09999999999999999999", "undecided"), ("0.0999999", "infeasible")],
)
def test_a_rounded_lattice_promises_only_what_is_sure(bound, status):
    model = from_outcomes(
        [(*row[:2], "idle", *row[3:]) for row in ARMS[1:]] + [("idle", "go", "idle", 1, 0.01)], discount=0.5
    )
    assert solve(model, Chance(threshold=9, bound=bound), max_size=1e6).status == status


def test_true_ties_stay_exact_where_fractions_would_be_too_long():
    """Random floats sum to 1 only nearly, so each pair has a denominator of its own. Both actions spend alike."""
    rng = np.random.default_rng(0)
    laws = [
        list(zip(rng.integers(0, 60, 3), rng.dirichlet([1] * 3), rng.integers(0, 5, 3), strict=True)) for _ in range(60)
    ]
    rows = [
        (x, cost, int(y), p, cost, int(paid)) for x, law in enumerate(laws) for cost in (2, 1) for y, p, paid in law
    ]
    best = solve(from_outcomes(rows, horizon=30), BestCVaR(confidence=0.9), max_size=1e6)
    assert (best.exact, best.mean) == (True, approx(30))
