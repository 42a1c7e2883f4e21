"""On two-arm, playing risky with probability q has mean 2 - q, E[J^2] = 4 + 6q and CVaR min(2 + 4q, 10 - 5q)."""

import math

import pytest
from pytest import approx

from refcvar import BestCVaR, Chance, CVaR, InputError, Neutral, StatePolicy, load, solve
from refcvar.grading.grade import grade, graded
from refcvar.grading.measuring import Effort, measure


def risky(q):
    return StatePolicy([[1 - q, q], [0, 0]])


@pytest.fixture(params=[1, -1], ids=["cost", "reward"])
def sign(request):
    return request.param


@pytest.fixture
def model(sign, tmp_path):
    path = tmp_path / "arms.csv"
    path.write_text(
        f"state,action,next_state,probability,{'cost' if sign > 0 else 'reward'}\n"
        f"start,safe,end,1,{2 * sign}\nstart,risky,end,0.9,0\nstart,risky,end,0.1,{10 * sign}\n"
    )
    return load(path)


@pytest.mark.parametrize(("q", "feasible"), [(0.25, True), (0.5, True), (0.500001, False), (0.75, False)])
def test_a_cvar_grade_matches_the_closed_form(model, sign, q, feasible):
    got = grade(model, CVaR(confidence=0.8, bound=4 * sign), risky(q))
    assert (got.mean, got.var, got.risk, got.optimum) == approx([sign * x for x in (2 - q, 2, 2 + 4 * q, 1.5)])
    assert (got.std, got.gap) == approx((math.sqrt(4 + 6 * q - (2 - q) ** 2), 0.5 - q))
    assert got.feasible is feasible
    assert ("breaks the bound" in str(got)) is not feasible


def test_a_chance_grade_has_the_tail_probability(model, sign):
    got = grade(model, Chance(threshold=10 * sign, bound=0.05), risky(0.2))
    assert (got.risk, got.gap, got.var, got.feasible) == (approx(0.02), approx(0.3), None, True)


def test_a_neutral_grade_needs_no_law(model):
    got = grade(model, Neutral(), risky(0.25))
    assert (got.gap, got.law, got.risk, got.feasible) == (approx(0.75), None, None, True)


def test_rounding_is_no_gap():
    model = load("betting")
    best = solve(model, Neutral())
    assert graded(best, measure(model, best.policy, [model.default_goal], Effort())).gap == 0


def test_the_gap_under_best_cvar_is_in_cvar(model, sign):
    got = grade(model, BestCVaR(confidence=0.8), risky(0.25))
    assert (got.optimum, got.gap) == approx((2 * sign, 1))


def test_an_infeasible_goal_has_a_best_risk_and_no_gap(model, sign):
    got = grade(model, CVaR(confidence=0.8, bound=1.9 * sign), risky(0))
    assert (got.optimum, got.gap, got.feasible, got.best_risk) == (None, None, False, approx(2 * sign))
    assert "no policy meets the bound" in str(got)


def test_the_optimum_of_another_problem_is_refused(model):
    for other in solve(model, BestCVaR(confidence=0.5)), solve(load("betting", horizon=1), Neutral()):
        with pytest.raises(InputError, match="another model or goal"):
            grade(model, Neutral(), risky(0), optimum=other)
