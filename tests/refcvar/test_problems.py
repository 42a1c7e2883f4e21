"""The built-in problems against closed forms, brute force and the LP route."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from pytest import approx

from dp.errors import InputError
from dp.evaluate import evaluate
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.policy import StatePolicy
from dp.solve import solve
from proofs_check import brute_force
from proofs_check.brute_force import Problem, Row
from refcvar.problems import PROBLEMS
from refcvar.problems.gridworld import chance_goal
from refcvar.readers.loading import load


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


def test_the_features_of_ads_determine_the_state():
    model = load("ads")
    assert (model.observations.shape, len(model.actions), len(model.start)) == ((19, 31), 4, 3)
    assert (model.horizon, model.discount, model.objective_sign) == (15, Fraction(49, 50), -1)
    distance = np.linalg.norm(model.observations[:, None] - model.observations, axis=2)
    assert distance[~np.eye(19, dtype=bool)].min() > 0.3


@pytest.mark.parametrize("name", ["ads", "gridworld"])
def test_both_goals_bind_and_can_be_met(name):
    model = load(name)
    neutral = solve(model, Neutral())
    for goal in (model.default_goal, PROBLEMS[name].chance):
        solution = solve(model, goal)
        assert not goal.allows(neutral.evaluation.law)
        assert solution.risk == approx(goal.bound)
        assert model.objective_sign * (solution.mean - neutral.mean) > 0.03 * neutral.mean


@pytest.mark.parametrize(
    ("source", "goal"),
    [
        ("ads:horizon=6", CVaR(confidence=0.9, bound=0.28)),
        ("ads:horizon=7", Chance(threshold=0.5, bound=0.072)),
        ("gridworld:size=4,horizon=12", CVaR(confidence=0.95, bound=18)),
        ("gridworld:size=4,horizon=12", chance_goal(4)),
    ],
)
def test_both_routes_agree_on_a_short_horizon(source, goal):
    bellman, lp = (solve(load(source), goal, route=route) for route in ("bellman", "lp"))
    assert bellman.lam > 0
    assert bellman.mean == approx(lp.mean, rel=1e-7)


def test_the_neutral_ads_mean_matches_a_plain_recursion():
    model = load("ads")
    rows = list(model.outcomes())

    @cache
    def clicks(state, left):
        worth = [0.0] * 4
        for row in rows if left else ():
            if row.state == state:
                worth[row.action] += row.probability * (row.objective + 0.98 * clicks(row.next_state, left - 1))
        return max(worth)

    assert solve(model, Neutral()).mean == approx(sum(p * clicks(state, 15) for state, p in model.start.items()))


@pytest.mark.parametrize(("size", "slip"), [(4, 0.3), (7, 0.1)])
def test_the_gridworld_matches_a_recursion_on_its_rules(size, slip):
    @cache
    def cost(row, column, left):
        if not left or (row, column) == (0, size - 1):
            return 0

        def after(down, right):
            return cost(min(max(row + down, 0), size - 1), min(max(column + right, 0), size - 1), left - 1)

        fall = 4 * size * slip * (column == size // 2 and row < size // 2)
        moves = ((0, 1), (1, 0), (0, -1), (-1, 0))
        return 1 + fall + min((1 - slip) * after(d, r) + slip / 2 * (after(r, d) + after(-r, -d)) for d, r in moves)

    model = load("gridworld", size=size, slip=slip)
    assert model.observations.tolist() == [list(state) for state in model.states]
    assert solve(model, Neutral()).mean == approx(cost(0, 0, 10 * size))


def test_without_slips_the_gridworld_is_a_straight_walk():
    assert solve(load("gridworld:size=9,slip=0")).evaluation.law.values.tolist() == [8]


def round_the_hazard(size):
    row, column = np.divmod(np.arange(size * size), size)
    up, right, down = np.eye(4)[:3, None]
    sideways = np.where(((column <= size // 2) & (row < size // 2))[:, None], down, right)
    return StatePolicy(np.where((column == size - 1)[:, None], up, sideways))


@pytest.mark.parametrize("size", [4, 5, 8, 13])
def test_the_gridworld_goals_refuse_the_short_way_and_allow_the_long_one(size):
    model = load("gridworld", size=size)
    short, long = solve(model, Neutral()).evaluation.law, evaluate(model, round_the_hazard(size)).law
    for goal in (model.default_goal, chance_goal(size)):
        assert goal.allows(long)
        assert not goal.allows(short)


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        ("gridworld:size=12, slip=0.2", "gridworld", {"size": 12, "slip": 0.2}),
        ("ads:horizon=3", "ads", {"horizon": 3}),
        ("stopping:up_probability=1/4,discount=0.5", "stopping", {"up_probability": 0.25, "discount": 0.5}),
        ("stopping-printed:limit_is_floor=false", "stopping-capped", {}),
    ],
)
def test_parameters_can_follow_the_name(text, name, options):
    assert load(text).fingerprint == load(name, **options).fingerprint


def test_an_argument_wins_over_the_text():
    model = load("gridworld:size=5,horizon=9", size=4, horizon=7)
    assert (len(model.states), model.horizon) == (16, 7)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("stoping", {}, "neither a file nor a built-in"),
        ("stopping", {"price": 1}, "no parameter 'price'"),
        ("stopping", {"horizon": 10**6}, "allows 300 at most"),
        ("stopping", {"up_probability": 2}, "up_probability from 0 to 1"),
        ("stopping:limit_is_floor=no", {}, "give true or false"),
        ("stopping:goal=3", {}, "a goal cannot be written"),
        ("ads:name=x", {}, "no parameter 'name'"),
        ("gridworld:size", {}, "cannot read the parameter 'size'"),
        ("gridworld:size=5,size=6", {}, "give each once"),
        ("gridworld:size=big", {}, "size is 'big'"),
        ("gridworld:size=3", {}, "4 or more"),
        ("gridworld:size=1e6", {}, "allows 1000 at most"),
        ("gridworld:slip=2", {}, "from 0 to 1"),
        ("betting", {"horizon": 0}, "horizon is 0"),
        ("betting", {"horizon": 10**6}, "allows 300 at most"),
    ],
)
def test_bad_parameters_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)
