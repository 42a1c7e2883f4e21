"""Grades, losses and gradients for lists of terms, against closed forms and plain evaluation."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp.programme import Programme
from refcvar import BestChance, BestVaR, Chance, CVaR, InputError, Mean, MeanCVaR, estimate, grade
from refcvar.grading.measuring import Effort, Measurement, measure
from refcvar.report.grades import grade_record
from refcvar.simulators.from_model import simulator_of
from refcvar.testing import CORPUS, assert_feasible
from refcvar.testing.strategies import goal_lists, models_with_totals
from tests.lagrangians import RNGS, fewer

ROUTES, ARMS = CORPUS["three-policies"], CORPUS["must-randomise"].model
MIXED = {"start": {"safe": 0.5, "risky": 0.125, "toll": 0.375}, "halfway": "go"}
HALF = refcvar.StatePolicy([[0.5, 0.5], [1, 0]])


def figure(model, policy, term):
    return term.of_law(refcvar.evaluate(model.viewed(constraint=(term.total, term.sign)), policy).law)


def test_each_constraint_has_its_verdict():
    got = grade(ROUTES.model, ROUTES.goal, MIXED)
    assert (*got.risks, got.optimum, got.gap) == approx((1.5, 1.125, 1.5, 1.5))
    assert ([one.met for one in got.constraints], got.feasible) == ([False, True], False)
    assert got.losses.total == approx(0, abs=1e-9)  # The optimum mixes all three routes.
    record = json.loads(json.dumps(grade_record(got.solution, got), allow_nan=False))
    assert record["risks"] == list(got.risks) and [one["met"] for one in record["constraints"]] == [False, True]
    with pytest.raises(AssertionError, match=r"mean\(constraint_cost\) is 0.5 past"):
        assert_feasible(ROUTES.model, ROUTES.goal, MIXED)


@pytest.mark.parametrize(
    ("goal", "value", "optimum"),
    [(MeanCVaR(weight=0.2, confidence=0.8), 2, 1.8), (BestVaR(confidence=0.8), 2, 0),
     (BestChance(threshold=0, success=True), 0.45, 0.9)],
)  # fmt: skip
def test_the_gap_is_about_the_objective(goal, value, optimum):
    got = grade(ARMS, goal, HALF)
    assert (got.objective.value, got.optimum, got.gap) == approx((value, optimum, abs(value - optimum)))
    assert got.losses.places[0].action == "safe"
    for problem in ARMS, simulator_of(ARMS):
        sampled = estimate(problem, goal, HALF, episodes=3000, confidence_level=0.9999).objective
        assert sampled.low <= value <= sampled.high < sampled.low + 1.5


def test_a_conflict_is_named_and_never_passed():
    model = CORPUS["conflict"].model
    goal, policy = (
        [Mean(bound=2), Mean(bound=0.999, of="cost")],
        refcvar.StatePolicy([[0.5, 0.5, 0], [0, 0, 1], [1, 0, 0]]),
    )
    assert "mean(constraint_cost) <= 2 together with mean(cost) <= 0.999" in grade(model, goal, policy).unsolved
    found = [estimate(model, goal, policy, episodes=200, seed=seed, confidence_level=0.01) for seed in range(20)]
    assert "met" not in {one.verdict for one in found}


def test_means_are_exact_on_an_endless_model():
    """A share q of fast has the cost 20 (1 - q), and the constraint cost 10 q. Idling loses 1 a step at lam = 2."""
    rows = [("s", "slow", "s", 1, 2, 0), ("s", "fast", "s", 1, 0, 1), ("s", "idle", "s", 1, 3, 0)]
    got = grade(refcvar.from_outcomes(rows, discount=0.9), Mean(bound=5), [[0.25, 0.5, 0.25]])
    assert (got.method, got.feasible) == ("exact", True)
    assert (got.risk, got.gap, got.losses.total) == approx((5, 2.5, 2.5))


def test_a_simulator_refuses_a_named_total():
    with pytest.raises(InputError, match="'fuel'"):
        estimate(simulator_of(ARMS), MeanCVaR(weight=0.5, confidence=0.5, risk_of="fuel"), HALF)


@fewer(2)
@given(models_with_totals(), st.data(), RNGS)
def test_a_grade_agrees_with_evaluation(model, data, rng):
    goal, policy = data.draw(goal_lists(model)), refcvar.softmax_policy(model, rng.normal(size=model.legal.shape))
    got = grade(model, goal, policy)
    assert got.risks == approx([figure(model, policy, term) for term, _ in got.programme.constraints], abs=1e-9)
    assert not got.feasible or got.gap >= -1e-9
    assert str(got) and Measurement.from_json(json.loads(json.dumps(got.measured.to_json()))).mean == got.measured.mean
    if got.solution.status == "optimal":
        own = grade(model, goal, got.solution.policy, optimum=got.solution)
        assert own.feasible and (own.gap, own.losses.total) == approx((0, 0), abs=1e-7)


@fewer(2)
@given(models_with_totals(), st.data(), RNGS)
def test_the_gradients_are_the_slopes_of_evaluation(model, data, rng):
    goal = data.draw(goal_lists(model).filter(lambda goal: not isinstance(goal[0], BestVaR)))
    programme, (logits, direction) = Programme.of(model, goal), rng.uniform(-1, 1, (2, *model.legal.shape))
    nu, lam = rng.normal(size=sum(t.has_free_level for t in programme.terms)), rng.random(len(goal) - 1) + 0.1

    def value(logits, nu, lam):
        policy, levels, figures = refcvar.softmax_policy(model, logits), iter(nu), []
        for term in programme.terms:
            law = refcvar.evaluate(model.viewed(constraint=(term.total, term.sign)), policy).law
            level = next(levels) if term.has_free_level else None
            figures.append(term.of_law(law) if level is None else level + term.sign * law.excess(level) / term.tail)
        excess = [
            one.excess(x) for one, x in zip(programme.constraints, figures[len(programme.objective) :], strict=True)
        ]
        return programme.value(dict(zip(programme.terms[::-1], figures[::-1], strict=True))) + programme.side * (
            lam @ excess
        )

    got, h, along_nu, along_lam = (
        refcvar.softmax_gradient(model, goal, logits, nu=nu, lam=lam),
        1e-6,
        np.cos(nu),
        np.cos(lam),
    )
    ahead, behind = (value(logits + x * direction, nu + x * along_nu, lam + x * along_lam) for x in (h, -h))
    assert got.value == approx(value(logits, nu, lam), abs=1e-9)
    slope = np.vdot(got.theta, direction) + got.nu[0] @ along_nu + got.lam @ along_lam
    assert slope == approx((ahead - behind) / (2 * h), abs=1e-5)


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_an_estimator_is_checked_for_each_multiplier(method):
    def check(steps):
        def estimator(e):
            return [e.total_constraint.mean() - 1, e.totals["steps"].mean() - steps]

        return refcvar.check_gradient(
            ROUTES.model, ROUTES.goal, estimator, wrt="lam", lam=[1, 2], method=method, calls=2000
        )

    assert check(1.5) and not check(1) and check(1).worst == "lam[1]"


def test_a_measurement_survives_json():
    goals = [CVaR(confidence=0.8, bound=4), Chance(threshold=10, bound=0.1)]
    again = Measurement.from_json(json.loads(json.dumps(measure(ARMS, HALF, goals, Effort()).to_json())))
    assert [again.mean.value, *(again.risk(goal).value for goal in goals)] == approx([1.5, 4, 0.05])
