"""Small problems with answers on paper, for the corners that random ones seldom reach."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from dp import lp
from dp.errors import InputError
from dp.evaluate import Walk, evaluate, mean_and_std
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.model.build import from_outcomes
from dp.policy import FunctionPolicy, StatePolicy
from dp.search.levels import least_risks
from dp.solve import solve
from dp.unroll import unroll
from tests.dp.methods import lattice_method, nus_of

ARMS = [("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10), ("s", "safe", "end", 1, 2)]


def scaled(rows, unit):
    return from_outcomes([(*row[:4], row[4] * unit) for row in rows], objective="cost" if unit > 0 else "reward")


@pytest.mark.parametrize("route", ["bellman", "lattice", "lp"])
@pytest.mark.parametrize("unit", [1, 7, -7])
def test_lam_is_the_slope_of_the_optimum_in_the_bound(route, unit):
    """With a risky share `p` the mean is `2 - p`, CVaR is `2 + 4 p`, and the chance of 10 is `p / 10`."""
    model = scaled(ARMS, unit)
    by_cvar = solve(model, CVaR(confidence=0.8, bound=4 * unit), route=route)
    by_chance = solve(model, Chance(threshold=10 * unit, bound=0.05), route=route)
    assert (by_cvar.mean, by_cvar.nu, by_cvar.lam) == approx((1.5 * unit, 2 * unit, 0.25))
    assert (by_chance.mean, by_chance.lam) == approx((1.5 * unit, 10 * abs(unit)))


def test_with_room_to_spare_nu_is_the_value_at_risk():
    assert solve(from_outcomes(ARMS), CVaR(confidence=0.95, bound=30), route="lattice").nu == 10


def test_no_risk_is_taken_for_no_gain():
    model = from_outcomes([*ARMS[:2], ("s", "safe", "end", 1, 1)])
    assert solve(model, Chance(threshold=10, bound=0.05)).risk == 0


def test_the_best_cvar_is_found_far_up_a_lattice():
    model = from_outcomes([("s", "go", "end", p, cost) for p, cost in ((0.5, 0), (0.1, 10), (0.3, 1000), (0.1, 2000))])
    best = solve(model, BestCVaR(confidence=0.8), route="lattice")
    assert (best.lower, best.upper) == approx((1500, 1500))


def test_a_far_windfall_does_not_blur_a_tiny_best_cvar():
    lottery = [("s", "lottery", "end", 0.5, -(10**18)), ("s", "lottery", "end", 0.5, 3)]
    best = solve(scaled(ARMS + lottery, Fraction(1, 10**18)), BestCVaR(confidence=0.8))
    assert (best.lower, best.mean) == approx((2e-18, 2e-18), abs=0)


def test_a_second_step_is_discounted():
    model = from_outcomes([("a", "go", "b", 1, 1), ("b", "go", "end", 1, 1)], discount=0.5)
    assert solve(model, BestCVaR(confidence=0.5)).lower == 1.5


def test_the_bracket_of_value_iteration_holds_the_rational_optimum():
    model = from_outcomes([("s", "go", "s", 0.5, 10**9), ("s", "go", "end", 0.5, 10**9)], discount=0.9)
    best = solve(model, Neutral())
    assert best.lower <= 10**9 / Fraction(11, 20) <= best.upper


def test_a_penalty_with_no_allowance_is_avoided_altogether():
    programme = lp.OccupationLP(unroll(from_outcomes(ARMS)))
    (chance,) = programme.forms(Chance(threshold=10, bound=0).term("cost", 1)).values()
    assert programme.minimise(programme.cost, [chance.within(Fraction(0))]).value == approx(2)


def test_an_lp_that_is_not_solved_gives_no_figure(monkeypatch):
    monkeypatch.setattr(lp, "linprog", lambda *_, **__: SimpleNamespace(status=4, success=False, message="stuck"))
    with pytest.raises(ArithmeticError, match="stuck"):
        solve(from_outcomes(ARMS), Neutral(), route="lp")


def test_a_policy_that_nearly_sums_to_one_is_scaled_and_a_negative_one_is_refused():
    model = from_outcomes(ARMS)
    assert evaluate(model, FunctionPolicy(lambda *_: [[0.4999999, 0.4999999]])).mean == approx(1.5, 1e-14)
    with pytest.raises(InputError, match=">= 0"):
        evaluate(model, FunctionPolicy(lambda *_: [[1.5, -0.5]]))


def test_a_path_too_rare_for_floats_spoils_nothing():
    rare = Fraction(1, 10**200)
    rows = [("s", "go", "t", rare, 0), ("s", "go", "u", 1 - rare, 0), ("t", "go", "end", rare, 5)]
    model = from_outcomes([*rows, ("t", "go", "end", 1 - rare, 1), ("u", "go", "end", 1, 5)])
    assert evaluate(model, StatePolicy(model.legal)).mean == 5


def bets(odds):
    """Four rounds of stakes from 0 to 2, as rewards. The best stake depends on the winnings so far."""
    rows = [("s", stake, "s", p, won * stake) for stake in range(3) for p, won in ((odds, 1), (1 - odds, -1))]
    return from_outcomes(rows, horizon=4, objective="reward")


@pytest.mark.parametrize("route", ["lattice", "rounded"])
@pytest.mark.parametrize("odds", [Fraction(3, 5), Fraction(4, 5)])
@pytest.mark.parametrize("goal", [Chance(threshold=-0.5, bound=0.02), CVaR(confidence=0.9, bound=-1.3)])
def test_a_lattice_policy_that_reads_its_winnings_attains_the_optimum_of_the_lp(route, odds, goal):
    model = bets(odds)
    played = evaluate(model, solve(model, goal, route=route, tolerance=0.05).policy)
    assert goal.allows(played.law)
    assert played.mean == approx(solve(model, goal, route="lp").mean, 1e-7 if route == "lattice" else 0.05)


def test_a_lattice_policy_has_no_action_where_no_episode_is_going():
    rows = [("a", "go", "b", 0.5, 1), ("a", "go", "end", 0.5, 1), ("b", "go", "c", 1, 1), ("c", "go", "end", 1, 1)]
    model = from_outcomes(rows, start="a")
    policy = solve(model, Chance(threshold=9, bound=1), route="lattice").policy
    states = np.array([model.state_index(name) for name in ("a", "b", "c", "end")])
    assert policy(1, states, np.ones(4)).ravel().tolist() == [0, 1, 0, 0]
    assert policy(0, states, np.zeros(4)).ravel().tolist() == [1, 0, 0, 0]


def test_an_endless_policy_minds_the_constraint_before_it_turns_neutral():
    rows = [*ARMS[:2], ("s", "safe", "idle", 1, 2), ("idle", "safe", "idle", 1, 0.001)]
    model = from_outcomes(rows, start="s", discount=0.5)
    policy = solve(model, Chance(threshold=9, bound=0.05), tolerance=0.1).policy
    assert policy(0, np.array([model.state_index("s")]), np.zeros(1))[0] == approx([0.5, 0.5])


def test_a_tolerance_is_from_zero_up_to_one():
    model, goal = from_outcomes(ARMS), CVaR(confidence=0.8, bound=4)
    assert solve(model, goal, tolerance=0).mean == approx(1.5)
    with pytest.raises(InputError, match="tolerance is 1"):
        solve(model, goal, tolerance=1)


@pytest.mark.parametrize("route", ["lattice", "rounded"])
@pytest.mark.parametrize("goal", [CVaR(confidence=0.5, bound=-1), BestCVaR(confidence=0.5)])
def test_a_reward_of_nothing_is_not_minus_zero(route, goal):
    best = solve(from_outcomes([("s", "go", "end", 1, 0)], objective="reward"), goal, route=route)
    assert not np.signbit([best.lower, best.upper, best.mean, best.risk or 0]).any()


def test_a_candidate_beside_the_reference_keeps_its_tiny_distance():
    model = from_outcomes([("s", "go", "end", Fraction(1, 3), cost) for cost in (0, 0.1, 200)])
    method = lattice_method(model, CVaR(confidence=0.5, bound=100 + Fraction(1, 10**20)))
    assert nus_of(method)[1000] == -1e-20


def test_the_first_action_past_a_byte_can_be_the_best():
    rows = [("s", action, "end", 1, 256 - action, 1) for action in range(257)]
    assert solve(from_outcomes(rows), Chance(threshold=2, bound=0), route="lattice").mean == 0


def test_an_endless_model_has_a_mean_but_no_law():
    model, policy = from_outcomes([("s", "go", "s", 1, 1)], discount=0.5), StatePolicy([[1]])
    assert mean_and_std(model, policy) == approx((2, 0), abs=1e-14)
    with pytest.raises(InputError, match="no exact law"):
        evaluate(model, policy)


def test_a_policy_is_scaled_only_if_its_sum_is_within_a_millionth_of_one():
    model = from_outcomes(ARMS)
    visit = next(iter(Walk(model, FunctionPolicy(lambda *_: [[0.4999999, 0.4999999]]))))
    assert visit.probabilities.tolist() == [[0.5, 0.5]]
    with pytest.raises(InputError, match="sum of 1"):
        evaluate(model, FunctionPolicy(lambda *_: [[0.5, 0.5000015]]))


def test_the_bracket_of_value_iteration_allows_for_a_discount_near_one():
    best = solve(from_outcomes([("s", "go", "s", 1, 1)], discount=0.999), Neutral())
    assert best.lower <= 1000 <= best.upper


def test_the_least_cvar_comes_with_its_nu():
    method = lattice_method(from_outcomes(ARMS), BestCVaR(confidence=0.8))
    least, (candidate,) = least_risks(method)
    assert (least, nus_of(method)[candidate]) == (2, 2)


def test_a_sweep_in_three_shares_gives_the_optimum_of_the_lp(monkeypatch):
    monkeypatch.setattr("dp.methods.lattice.passes._THREADED_WORK", 0)
    monkeypatch.setattr("dp.methods.lattice.passes.thread_count", lambda: 3)
    model, goal = bets(Fraction(7, 10)), CVaR(confidence=0.9, bound=-1.3)
    assert solve(model, goal, route="lattice").lower == approx(solve(model, goal, route="lp").mean)
