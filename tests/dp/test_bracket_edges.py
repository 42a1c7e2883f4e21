"""Brackets at the edges of valid input, against closed forms and exact routes."""

from fractions import Fraction as F

import numpy as np
import pytest

from dp.errors import TooLargeError
from dp.evaluate import evaluate
from dp.evaluate.counting import Counting
from dp.evaluate.guarantee import Guarantee
from dp.goals import BestChance, BestCVaR, BestVaR, Chance, CVaR
from dp.limits import Limits
from dp.model.build import from_outcomes
from dp.runs import LOWEST, RoundedPolicy, Rounding, Runs
from dp.solve import solve
from dp.terms import CVaRTerm, QuantileTerm


def draws(chances, **options):
    """Each step draws its cost from these."""
    return from_outcomes([(0, "go", 0, chance, cost) for cost, chance in chances.items()], start=0, **options)


def coin(unit=1, **options):
    return draws({0: F(1, 2), unit: F(1, 2)}, **options)


def assert_closes_on(optimum, model, goal, **options):
    found = solve(model, goal, route="rounded", **options)
    assert found.status == "bounded" and not found.stopped_short
    assert found.lower <= optimum <= found.upper
    return found


def one_step_counting(model, unit, low, high):
    runs = Runs(len(model.states), 1, *(np.array([entry]) for entry in (0, LOWEST, 0, 1.0)))
    policy = RoundedPolicy(runs, Rounding(unit, 1.0, 1, np.array([low]), np.array([high])))
    return Counting(model, policy, Limits()), evaluate(model, policy).law


@pytest.mark.parametrize("goal", [BestCVaR(confidence=0.5), CVaR(confidence=0.5, bound=2)])
def test_a_policy_that_does_not_fit_is_refused(goal):
    with pytest.raises(TooLargeError, match="max_size"):
        solve(coin(horizon=1), goal, route="rounded", max_size=10_000)


def test_costs_that_are_all_zero():
    model = from_outcomes([(0, "go", 1, 1, 0)], start=0)
    assert_closes_on(0, model, BestVaR(confidence=0.5))
    assert_closes_on(0, model, BestCVaR(confidence=0.5))


def test_a_cvar_bound_under_every_total_is_infeasible():
    assert solve(coin(discount=0.5), CVaR(confidence=0.5, bound=-7)).status == "infeasible"


def test_a_cvar_bound_beside_a_chance_is_proved_infeasible():
    model = draws({5: 1}, horizon=5, discount=0.95)  # The total is 22.62.
    goal = [CVaR(confidence=0.8, bound=6.24), Chance(threshold=22.64, bound=0)]
    assert solve(model, goal, route="rounded", max_size=10**6).status == "infeasible"


def test_a_first_grid_that_decides_nothing_is_refined():
    # The least total is 5/3, and it has a chance of 0.774.
    model = draws({F(1, 3): 0.95, 7: 0.05}, horizon=5)
    assert_closes_on(F(10, 3), model, Chance(threshold=1.67, bound=0.23))


def test_a_slack_cvar_does_not_stall_the_lower_end():
    goal = [BestCVaR(confidence=0.5), CVaR(confidence=0.9, bound=2.5)]
    assert_closes_on(1.5, coin(discount=0.5), goal, max_size=10**7)  # The total is uniform on [0, 2].


@pytest.mark.parametrize("confidence", ["0.55", "0.7", "0.9"])
def test_a_quantile_above_a_heavy_atom(confidence):
    model = draws({F("0.7"): F(1, 2), 1: F(1, 2)}, horizon=1)
    assert_closes_on(1, model, BestVaR(confidence=F(confidence)))


@pytest.mark.parametrize("rare", [10**6, 10**12, -(10**12)])
def test_a_rare_extreme_sets_neither_the_grid_nor_the_floor(rare):
    model, goal = (
        draws({0: F(1, 2), 1: F(1, 2) - F(1, 10**30), rare: F(1, 10**30)}, horizon=3),
        BestCVaR(confidence=0.5),
    )
    found = assert_closes_on(2.25, model, goal, max_size=10**6)
    assert found.upper - found.lower <= 1e-3 * found.upper


@pytest.mark.parametrize("unit", [1, F(1, 10**20)])
def test_a_discount_that_underflows(unit):
    # The worse half is the one whose first coin costs.
    assert_closes_on(unit * (1 + F(1, 198)), coin(unit, horizon=200, discount=0.01), BestCVaR(confidence=0.5))


def test_a_threshold_far_out_of_reach():
    assert_closes_on(0, coin(F(1, 10**250), horizon=2), BestChance(threshold=1e99))


@pytest.mark.parametrize(("threshold", "success"), [(-1, False), (-1, True), (9, False), (9, True)])
def test_the_bracket_of_a_chance_lies_from_0_to_1(threshold, success):
    found = solve(coin(horizon=2), BestChance(threshold=threshold, success=success), route="rounded")
    assert 0 <= found.lower <= ((threshold < 0) != success) <= found.upper <= 1


def test_a_mean_that_cancels():
    slack = CVaR(confidence=0.5, bound=1e14)
    steps = from_outcomes([(step, "go", step + 1, 1, cost) for step, cost in enumerate([0.3, -0.1, -0.2])], start=0)
    outcomes = draws({-7 * 10**12: F(3, 10), 3 * 10**12 + F(1, 7): F(7, 10)}, horizon=1)
    for model, mean in ((steps, 0), (outcomes, F(1, 10))):
        found = solve(model, slack, route="rounded", max_size=10**6)
        assert found.lower <= mean <= found.upper


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("confidence", ["0.1", "0.9"])
def test_a_quantile_outside_the_window_of_counts(side, confidence):
    counting, law = one_step_counting(draws({-500: F(1, 2), 500: F(1, 2)}, horizon=1), 1.0, -3, 3)
    term = QuantileTerm("cost", 1, F(confidence))
    assert side * (Guarantee(counting, [term], side).figure(term) - term.of_law(law)) >= 0


@pytest.mark.parametrize("share", range(3, 12))
def test_a_lower_bound_on_a_rare_tail(share):
    rare = F(1, share * 10**12)
    counting, law = one_step_counting(draws({2.5: 1 - rare, 10**4: rare}, horizon=1), 32.0, -6, 6)
    term = CVaRTerm("cost", 1, F("0.999999"))
    assert term.of_law(law) - 1e-9 <= Guarantee(counting, [term], -1).figure(term) <= term.of_law(law)
