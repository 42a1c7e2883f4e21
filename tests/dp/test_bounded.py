"""Brackets hold the exact optimum, and a bounded policy's true risk is within its guarantee."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp.errors import InputError
from dp.evaluate import evaluate
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.solve import solve
from refcvar.testing.strategies import cases
from tests.strategies import questions

SMALL = {"max_size": 2_000_000}
NOISE = 1e-9


def within(value, bracket, slack=NOISE):
    return bracket[0] - slack <= value <= bracket[1] + slack


@given(questions(cases()), st.sampled_from([0.1, 0.001]))
def test_a_bracket_holds_the_optimum_of_brute_force(question, tolerance):
    case, goal = question.case, question.goal
    answer = solve(case.model, goal, route="rounded", tolerance=tolerance, **SMALL)
    sign = 1 if isinstance(goal, Chance) else case.constraint_sign
    truth = evaluate(case.model, answer.policy)
    assert not answer.exact
    assert truth.mean == approx(answer.mean, abs=NOISE)
    assert sign * goal.risk(truth.law) <= sign * answer.risk + NOISE
    if answer.status == "bounded":
        optimum = sign * question.least_risk if isinstance(goal, BestCVaR) else case.sign * question.mean
        bracket = answer.lower, answer.upper
        assert question.feasible and within(optimum, bracket)
        assert within(answer.risk if isinstance(goal, BestCVaR) else answer.mean, bracket)
        assert isinstance(goal, BestCVaR) or sign * answer.risk <= question.bound + NOISE
        assert answer.stopped_short or np.ptp(bracket) <= max(tolerance * np.abs(bracket).max(), 10 * NOISE)
    else:
        assert within(sign * question.least_risk, answer.best_risk_bounds)
        assert answer.status == "undecided" or not question.feasible
        assert answer.status == "infeasible" or within(sign * question.bound, answer.best_risk_bounds)


def endless_model(seed, objective):
    rng = np.random.default_rng(seed)
    rows = [
        (state, action, int(rng.integers(3)) if outcome else (state + 1) % 2, probability, int(rng.integers(-2, 5)))
        for state in range(2)
        for action in range(2)
        for outcome, probability in enumerate([0.8, 0.2] if action else [1])
    ]
    return refcvar.from_outcomes(rows, discount=Fraction(1, 3), objective=objective)


@given(st.integers(0, 2**32), st.sampled_from(["cost", "reward"]), st.sampled_from([0.3, 0.7]))
def test_an_endless_bracket_agrees_with_a_long_horizon(seed, objective, share):
    """Cutting at step 8 moves every total by `rest` at most."""
    model, rest = endless_model(seed, objective), 4 * 1.5 / 3**8 + NOISE
    cut, sign = model.with_options(horizon=8), model.objective_sign
    safest = solve(cut, BestCVaR(confidence=0.75)).risk
    least = solve(model, BestCVaR(confidence=0.75), **SMALL)
    assert within(safest, (least.lower, least.upper), rest)

    bound = safest + share * (solve(cut).evaluation.law.cvar(0.75) - safest) + sign * 0.02
    answer = solve(model, CVaR(confidence=0.75, bound=bound), **SMALL)
    easier, harder = (
        sign * solve(cut, CVaR(confidence=0.75, bound=bound + side * sign * rest)).mean for side in (1, -1)
    )
    hopeful, attained = sorted((sign * answer.lower, sign * answer.upper))
    assert answer.status == "bounded"
    assert hopeful <= harder + rest and easier - rest <= attained
    truth = evaluate(cut, answer.policy)
    assert truth.mean == approx(answer.mean, abs=rest)
    assert sign * truth.law.cvar(0.75) <= sign * answer.risk + rest <= sign * bound + rest + NOISE


def paying_for_ever(discount):
    """Safe pays 1 for ever. Risky pays nothing, or with probability 0.1 pays 5 for ever."""
    rows = [("s", "safe", "s1", 1, 1), ("s", "risky", "end", 0.9, 0), ("s", "risky", "s5", 0.1, 5)]
    return refcvar.from_outcomes([*rows, ("s1", "on", "s1", 1, 1), ("s5", "on", "s5", 1, 5)], discount=discount)


@pytest.mark.parametrize("discount", [0.5, 0.9, 0.99])
def test_the_endless_form_of_two_arm_has_its_closed_form(discount):
    model, unit = paying_for_ever(discount), 1 / (2 * (1 - discount))
    neutral = solve(model, Neutral())
    assert (neutral.status, neutral.mean, neutral.lower, neutral.upper) == ("optimal", *[approx(unit, rel=1e-11)] * 3)
    for goal in CVaR(confidence=0.8, bound=4 * unit), Chance(threshold=9 * unit, bound=0.05):
        answer = solve(model, goal, tolerance=0.01)
        assert (answer.status, answer.stopped_short) == ("bounded", False)
        assert within(1.5 * unit, (answer.lower, answer.upper))
        assert answer.upper - answer.lower <= 0.01 * answer.upper


def test_a_bracket_that_cannot_close_says_so():
    model = paying_for_ever(0.5)
    at_the_jump = solve(model, CVaR(confidence=0.8, bound=5), **SMALL)
    assert (at_the_jump.status, at_the_jump.stopped_short) == ("bounded", True)
    assert (at_the_jump.lower, at_the_jump.upper) == approx((1, 1.25), abs=0.01)
    assert solve(model, CVaR(confidence=0.8, bound=2), **SMALL).status == "undecided"
    hopeless = solve(model, CVaR(confidence=0.8, bound=1.9))
    assert hopeless.status == "infeasible" and within(2, hopeless.best_risk_bounds)


def test_too_many_distinct_costs_are_rounded_unless_the_tolerance_is_zero():
    costs = np.random.default_rng(0).random(40)
    rows = [("s", action, "s", 1 / 20, cost * (1 + action)) for action in range(2) for cost in costs[action::2]]
    model, goal = refcvar.from_outcomes(rows, horizon=12), BestCVaR(confidence=0)
    answer = solve(model, goal)
    assert (answer.status, answer.route) == ("bounded", "rounded lattice")
    assert within(12 * min(costs[::2].mean(), 2 * costs[1::2].mean()), (answer.lower, answer.upper))
    with pytest.raises(InputError, match="past the limit"):
        solve(model, goal, tolerance=0)
    with pytest.raises(InputError, match="tolerance"):
        solve(model, goal, tolerance=-1)
