"""Every exact answer has a certificate. `certify` runs the checker, so each of these has been checked too."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from refcvar import BestChance, BestCVaR, BestVaR, Chance, CVaR, Mean, MeanCVaR, Neutral
from refcvar.testing.strategies import COSTS, distributions
from tests.dp.test_lists import counts_every_step, lists
from tests.lagrangians import fewer
from tests.path_lp import PathLP, model_of, random_rows

HAIR = Fraction(1, 10**30)


@given(lists((0, 0, HAIR, -HAIR, Fraction(1, 20), Fraction(-1, 20), 10**9)))
def test_any_list_is_certified_at_the_exact_optimum_of_brute_force(listed):
    certificate, case = refcvar.certify(listed.case.model, listed.goal), listed.case
    assert certificate["status"] == ("optimal" if listed.exact else "infeasible")
    if listed.exact:
        successes = sum(weight for weight, figure in listed.objective if figure.kind == "exceeds")
        assert listed.objective[0][1].side(case) * Fraction(certificate["optimum"]) + successes == listed.exact[0]
        assert "mean" not in certificate or case.sign * Fraction(certificate["mean"]) == listed.exact[1]


def assert_agrees_with_solve(model, goal):
    certificate, solution = refcvar.certify(model, goal), refcvar.solve(model, goal)
    assert certificate["status"] == solution.status
    claims = {"optimum": solution.value} if solution.status == "optimal" else {"best_risk": solution.best_risk}
    if "mean" in certificate:
        claims["mean"] = solution.figure(solution.programme.tie_break)
    assert {name: float(Fraction(certificate[name])) for name in claims} == approx(claims, rel=1e-7, abs=1e-9)
    return certificate


@pytest.mark.parametrize("seed", range(24))
def test_a_shortest_path_is_certified_at_the_optimum_of_the_lp(seed):
    rows, sign = random_rows(np.random.default_rng(seed)), 1 - 2 * (seed % 2)
    start = {0: Fraction(2, 3), 1: Fraction(1, 3)}
    model = model_of(rows, sign, start=start)
    least = Fraction(assert_agrees_with_solve(model, BestCVaR(confidence=0.5))["optimum"]) * sign
    statuses = [
        refcvar.certify(model, CVaR(confidence=0.5, bound=sign * bound))["status"] for bound in (least, least - HAIR)
    ]
    assert statuses == ["optimal", "infeasible"]
    bound = math.floor(least) + 1
    found = refcvar.certify(model, [Neutral(of="fuel"), CVaR(confidence=0.5, bound=sign * bound)])["optimum"]
    expected = PathLP(rows, bound, start).optimum([(1, ("mean", "fuel"))], [(("cvar", 0.5), bound)])
    assert float(Fraction(found)) == approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "goal",
    [
        BestVaR(confidence=0.8),
        BestVaR(confidence=0.8, more_is_better=True),
        BestCVaR(confidence=0.5, more_is_better=True),
        [BestChance(threshold=3, success=True), Mean(of="fuel", bound=5)],
        [MeanCVaR(weight=0.5, confidence=0.5), Chance(threshold=-20, bound=1)],
        [CVaR(confidence=0.5, bound=9), CVaR(confidence=0.25, bound=1, more_is_better=True)],
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_each_kind_of_goal_is_certified_where_episodes_have_no_last_step(seed, goal):
    assert_agrees_with_solve(model_of(random_rows(np.random.default_rng(seed), always_ends=True)), goal)


@fewer(3)
@given(st.data(), st.integers(1, 3), st.sampled_from([0.5, 0.9, Fraction(2, 3)]))
def test_means_are_certified_under_an_endless_discount(data, size, discount):
    draw, rows = data.draw, [(0, "stay", 0, 1, 1, {"fuel": 1})]
    for state, action in np.ndindex(size, 2):
        for p in draw(distributions(2)):
            rows.append((state, action, draw(st.integers(0, size)), p, draw(COSTS), {"fuel": draw(COSTS)}))
    start = {0: Fraction(1, 7), rows[-1][2]: Fraction(6, 7)} if rows[-1][2] else 0
    model = refcvar.from_outcomes(rows, discount=discount, start=start)
    assume(counts_every_step(model, rows))
    least = Fraction(assert_agrees_with_solve(model, Neutral(of="fuel"))["optimum"])
    offset = draw(st.sampled_from([0, -HAIR, Fraction(1, 10)]))
    certificate = assert_agrees_with_solve(model, Mean(of="fuel", bound=least + offset))
    assert certificate["status"] == ("infeasible" if offset < 0 else "optimal")
