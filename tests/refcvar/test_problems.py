"""The built-in problems against closed forms, brute force and the LP route."""

from fractions import Fraction

import pytest
from pytest import approx

from dp.errors import InputError
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.solve import solve
from proofs_check import brute_force
from proofs_check.brute_force import Problem, Row
from refcvar.loading import load
from refcvar.problems import PROBLEMS


def six_places(expected):
    return approx(expected, rel=0, abs=5e-7)


@pytest.mark.parametrize("route", ["bellman", "lp"])
@pytest.mark.parametrize("bound", [2, 2.5, 4, 4.99, 5, 7])
def test_two_arm_has_its_closed_form(route, bound):
    # Risky with probability q has mean 2 - q and CVaR min(2 + 4q, 10 - 5q), so the optimum jumps at 5.
    q = 1 if bound >= 5 else (bound - 2) / 4
    solution = solve(load("two-arm"), CVaR(confidence=0.8, bound=bound), route=route)
    assert (solution.mean, solution.risk) == approx((2 - q, min(2 + 4 * q, 10 - 5 * q)))


def test_two_arm_spends_its_whole_chance():
    solution = solve(load("two-arm"), PROBLEMS["two-arm"].chance)
    assert (solution.mean, solution.risk, solution.lam) == approx((1.5, 0.05, 10))


@pytest.mark.parametrize("route", ["bellman", "lp"])
@pytest.mark.parametrize(
    ("goal", "figures"),
    [
        (None, {"mean": 0.846213, "nu": 1.0975, "lam": 0.382080, "risk": 1.5}),
        (CVaR(confidence=0.95, bound=1.8), {"mean": 0.735261, "nu": 1.264908, "lam": 0.261064}),
        (Chance(threshold=1.5, bound=0.02), {"mean": 0.722754, "risk": 0.02}),
        (Neutral(), {"mean": 0.714994}),
    ],
)
def test_both_routes_give_the_same_figures_for_stopping(route, goal, figures):
    solution = solve(load("stopping"), goal, route=route)
    assert {name: getattr(solution, name) for name in figures} == six_places(figures)


def test_the_neutral_stopping_policy_breaks_the_bound():
    assert solve(load("stopping"), Neutral()).evaluation.law.cvar(0.95) == six_places(2.148009)


def test_stopping_as_printed_is_infeasible():
    solution = solve(load("stopping-printed"))
    assert (solution.status, solution.best_risk) == ("infeasible", approx(0.1 + 0.95 * 0.1 + 0.95**2 * 5))
    assert solve(load("stopping-printed"), Neutral()).mean == six_places(4.284153)


def test_capped_stopping_buys_at_once():
    assert solve(load("stopping-capped")).evaluation.law.values.tolist() == [1]


def test_the_stopping_parameters_can_be_changed():
    model = load("stopping", horizon=1, up_probability=0.1, holding_cost=0.2, discount=0.5)
    assert solve(model, Neutral()).mean == approx(0.2 + 0.5 * (0.1 * 2 + 0.9 * 0.5))


def test_one_round_of_betting_stakes_everything():
    assert solve(load("betting", horizon=1), Neutral()).mean == approx(95 - 5 * (0.7 + 0.05 * 10 - 0.25))


def test_three_rounds_of_betting_match_brute_force():
    model, confidence = load("betting", horizon=3), Fraction(1, 2)
    problem = Problem(tuple(Row(*outcome) for outcome in model.outcomes()), model.start)
    corners = brute_force.chance_frontier(problem, Fraction(96))
    expected = brute_force.least_mean_within(corners, Fraction(1, 20))
    assert solve(model, PROBLEMS["betting"].chance).mean == approx(float(expected), rel=1e-12)
    best = BestCVaR(confidence=confidence)
    assert solve(model, best).risk == approx(solve(model, best, route="lp").risk, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("stoping", {}, "neither a file nor a built-in"),
        ("stopping", {"price": 1}, "no parameter 'price'"),
        ("stopping", {"horizon": 10**6}, "allows 300 at most"),
        ("stopping", {"up_probability": 2}, "up_probability from 0 to 1"),
        ("betting", {"horizon": 0}, "horizon is 0"),
        ("betting", {"horizon": 10**6}, "allows 300 at most"),
    ],
)
def test_bad_parameters_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)
