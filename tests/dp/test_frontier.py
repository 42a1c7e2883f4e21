"""The frontier against brute force in exact arithmetic, against `solve`, and against closed forms."""

import dataclasses
from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dp.errors import InputError
from dp.frontier import frontier
from dp.goals import Chance, CVaR, Mean, Neutral
from dp.model.build import from_outcomes
from dp.solve import solve
from proofs_check import brute_force
from refcvar.readers.loading import load
from refcvar.testing.strategies import Case, cases
from tests.strategies import chance_questions, cvar_questions

QUESTIONS = cvar_questions(cases()) | chance_questions(cases())
# Many arms, each with its own tail, make for many jumps.
ARMS = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 40), st.integers(1, 4)), min_size=3, max_size=6)


def close(value):
    return approx(value, rel=0, abs=1e-9)


def envelope(corners, bound):
    """The least mean of two corners mixed so that their risks average `bound` at most."""
    chords = [m + (n - m) * (bound - r) / (s - r) for (r, m), (s, n) in product(corners, repeat=2) if r <= bound < s]
    return min(chords + [mean for risk, mean in corners if risk <= bound])


def true_jumps(curves):
    for start in sorted({curve[0][0] for curve in curves})[1:]:
        limit = brute_force.constrained_optimum([curve for curve in curves if curve[0][0] < start], start)
        if (mean := brute_force.constrained_optimum(curves, start)) < limit:
            yield start, limit, mean


def check_against(curves, found, sign):
    corners, risk_sign = {corner for curve in curves for corner in curve}, found.risk_sign
    assert found.exact
    assert risk_sign * found.least.bound == close(brute_force.least_risk(curves))
    assert (sign * found.slack.mean, risk_sign * found.slack.bound) == close(min((m, r) for r, m in corners))
    jumps = [(risk_sign * jump.bound, sign * jump.limit, sign * jump.mean) for jump in found.jumps]
    assert jumps == [close(jump) for jump in true_jumps(curves)]
    for point in found.points:
        bound = risk_sign * Fraction(point.bound) + Fraction(1, 10**13)  # A float may fall just short of a jump.
        assert sign * point.mean == close(brute_force.constrained_optimum(curves, bound))
        assert sign * point.dual == close(envelope(corners, bound))


@given(QUESTIONS)
def test_landmarks_and_duals_match_brute_force(question):
    case, goal = question.case, question.goal
    if isinstance(goal, Chance):
        curves = [brute_force.chance_frontier(case.problem, case.constraint_sign * goal.threshold)]
    else:
        curves = brute_force.cvar_frontiers(case.problem, goal.confidence)
    found = frontier(case.model, goal, points=6)
    check_against(curves, found, case.sign)
    assert found.marked.mean == (close(case.sign * question.mean) if question.feasible else None)


@given(ARMS, st.sampled_from([1, Fraction(1, 2)]), st.sampled_from([1, -1]))
def test_many_jumps_match_brute_force(arms, discount, sign):
    rows = [brute_force.Row("s", "go", "t", Fraction(1), Fraction(0), Fraction(0))]
    for arm, (usual, rare, twentieths) in enumerate(arms):
        for cost, chance in ((usual, 20 - twentieths), (rare, twentieths)):
            rows.append(brute_force.Row("t", arm, "end", Fraction(chance, 20), Fraction(cost), Fraction(cost)))
    case = Case(brute_force.Problem(tuple(rows), {"s": Fraction(1)}, Fraction(discount), None), sign)
    curves = brute_force.cvar_frontiers(case.problem, Fraction(3, 4))
    check_against(curves, frontier(case.model, confidence=0.75, points=6), sign)


def check_against_solve(found):
    for point in [*found.points, *(found.jumps or ())]:
        best = solve(found.model, dataclasses.replace(found.goal, bound=point.bound))
        assert (best.status, best.upper) == ("optimal", close(point.mean))


@given(QUESTIONS)
def test_solve_agrees_at_every_printed_bound(question):
    check_against_solve(frontier(question.case.model, question.goal, points=4))


@pytest.mark.parametrize("name", ["stopping", "betting", "gridworld"])
def test_solve_agrees_on_the_built_ins(name):
    check_against_solve(frontier(load(name), points=7))


def test_two_arm():
    found = frontier(load("two-arm"), bounds=[1.9, 3, "4.99999999", 5, 9])
    assert [point.mean for point in found.points] == [None, close(1.75), approx(1.25), 1, 1]
    assert [tuple(jump) for jump in found.jumps] == [close((5, 1.25, 1, 1))]
    assert (found.least.bound, found.slack.bound, found.marked.mean, found.marked.dual) == close((2, 5, 1.5, 4 / 3))


def test_stopping_has_a_gap_at_one_bound_and_none_at_another():
    gap, saddle = frontier(load("stopping"), bounds=[1.5, 1.8]).points
    assert (gap.mean, gap.dual) == (approx(0.846213, abs=5e-7), approx(0.83242, abs=5e-6))
    assert saddle.dual == saddle.mean == approx(0.735261, abs=5e-7)


def test_a_frontier_may_be_one_point():
    found = frontier(load("stopping-capped"))
    assert (found.points, found.jumps, found.least[:3]) == ([found.slack], [], (1, "optimal", 1))


@pytest.mark.parametrize("sign", [1, -1])
def test_an_endless_model_is_bracketed(sign):
    rows = [
        ("s", "safe", "t", 1, 2),
        ("s", "risky", "t", 0.9, 0),
        ("s", "risky", "t", 0.1, 10),
        ("t", "stay", "t", 1, 1),
    ]
    rows = [(*row[:4], sign * row[4]) for row in rows]  # Two-arm, and then 1 more in all.
    model = from_outcomes(rows, discount=0.5, objective="cost" if sign > 0 else "reward")
    found = frontier(model, confidence=0.8, points=4, tolerance=0.01)
    assert (found.exact, found.jumps, found.slack, len(found.points)) == (False, None, None, 4)
    assert found.least_bounds[0] <= 3 * sign <= found.least_bounds[1]
    for point in found.points:
        bound = sign * point.bound - 1
        optimum = sign * (2 if bound >= 5 else 3 - (bound - 2) / 4)
        assert (point.status, point.dual) == ("bounded", None)
        assert point.lower - 1e-12 <= optimum <= point.upper + 1e-12
    assert sign * found.points[-1].mean == approx(2, rel=0.01)


@pytest.mark.parametrize(
    "arguments",
    [
        {"goal": Neutral()},
        {"goal": CVaR(confidence=0.5, bound=1), "threshold": 1},
        {"points": 1},
        {"points": 1e9},
        {"points": 3, "bounds": [4]},
        {"bounds": "45"},
        {"threshold": 10, "bounds": [2]},
        {"confidence": 1},
        {"tolerance": -1},
    ],
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(InputError):
        frontier(load("two-arm"), **arguments)


def test_past_the_size_limit_each_point_is_solved(monkeypatch):
    monkeypatch.setattr("dp.frontier.curve._SWEEPS_EACH", 10**12)
    found = frontier(load("stopping"), points=3)
    assert (found.exact, found.least_bounds, found.marked.mean) == (False, approx((1, 1)), approx(0.846213, abs=5e-7))
    assert (found.points[-1].bound, found.points[-1].mean) == approx((2.148009, 0.714994), rel=2e-3)


RISKY_OR_SAFE = [("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10), ("s", "safe", "end", 1, 2)]


def test_one_bound_moves_while_another_holds():
    """With the risky share `p`, the mean is `2 - p`, and the CVaR is `2 + 4p` until it drops to 5 at `p = 1`."""
    model, goals = from_outcomes(RISKY_OR_SAFE), [Mean(bound=1.9), CVaR(confidence=0.8, bound=4)]
    found = frontier(model, goals, vary=1, points=2)
    assert found.least_bounds == approx((2.4, 2.4))
    assert [(point.bound, point.mean) for point in found.points] == [approx((3.7, 1.575)), approx((5, 1))]
    with pytest.raises(InputError, match="vary"):
        frontier(model, goals)


def test_the_bound_on_a_chance_of_success_loosens_downwards():
    found = frontier(from_outcomes(RISKY_OR_SAFE), Chance(threshold=5, bound=0.95, success=True), points=3)
    assert [(point.bound, point.mean) for point in found.points] == [(1, 2), approx((0.95, 1.5)), approx((0.9, 1))]
