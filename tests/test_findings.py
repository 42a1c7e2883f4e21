"""The findings of docs/findings.md, each on its smallest example."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.optimize import minimize_scalar

import refcvar
from dp.evaluate import Walk
from dp.unroll import unroll
from refcvar.learners.policy_gradient import episode_terms
from refcvar.learners.risk import RiskBound
from refcvar.learners.schedules import Schedule, broken_conditions

TWO_ARM = refcvar.load("two-arm")
GOAL = refcvar.CVaR(confidence=0.8, bound=4)
GAMMA, DEADLINE = 0.95, 20


def two_arm_law(q):
    """The law of the cost when the risky arm has probability `q`."""
    return refcvar.evaluate(TWO_ARM, refcvar.StatePolicy([[1 - q, q], [0, 0]])).law


def two_arm_lagrangian(q, nu, lam):
    law = two_arm_law(q)
    return law.mean + lam * (nu + law.excess(nu) / 0.2 - 4)


def stopping_totals(step, limit):
    """What buying at `step` makes the total, for each number of rises so far."""
    return 2 * (1 - GAMMA**step) + GAMMA**step * limit(5, 2.0 ** (2 * np.arange(step + 1) - step))


def least_expected(loss, up, limit):
    """The least `E[loss(total)]` in the stopping problem, by a recursion that shares nothing with the solver."""
    value = loss(stopping_totals(DEADLINE, limit))
    for step in reversed(range(DEADLINE)):
        value = np.minimum(loss(stopping_totals(step, limit)), up * value[..., 1:] + (1 - up) * value[..., :-1])
    return value[..., 0]


def test_1_the_stopping_problem_as_printed_is_infeasible():
    model = refcvar.load("stopping-printed")
    solution = refcvar.solve(model)
    assert unroll(model).totals.floats[0] == approx(2 + 3 * GAMMA**DEADLINE)
    assert 2 + 3 * GAMMA**DEADLINE > 3
    assert (solution.status, solution.best_risk) == ("infeasible", approx(0.1 + 0.1 * GAMMA + 5 * GAMMA**2))
    least_mean = refcvar.solve(model, refcvar.Neutral()).mean
    assert least_mean == approx(least_expected(lambda total: total, 0.65, np.maximum))
    assert least_mean == approx(4.284153, abs=5e-7)


def test_1_with_a_cap_the_optimum_is_to_buy_at_once():
    assert least_expected(lambda total: total, 0.65, np.minimum) == 1
    assert refcvar.solve(refcvar.load("stopping-capped")).evaluation.law.values.tolist() == [1]


@pytest.mark.parametrize("factors", ["", ":up_factor=1.7,down_factor=0.9"])
@pytest.mark.parametrize("deadline", [2, 20])
def test_2_the_stopping_problem_has_quadratically_many_states(deadline, factors):
    model = refcvar.load("stopping-printed" + factors, horizon=deadline)
    assert (~model.ends).sum() == len(unroll(model).state) == (deadline + 1) * (deadline + 2) // 2


def test_3_a_deterministic_optimum_need_not_exist():
    assert [two_arm_law(q).mean for q in (0, 1) if GOAL.allows(two_arm_law(q))] == [2]
    solution = refcvar.solve(TWO_ARM, GOAL)
    assert (solution.mean, solution.risk) == approx((1.5, 4))
    assert solution.policy(0, np.array([0]), np.zeros(1))[0] == approx([0.5, 0.5])


def greatest(concave):
    return -minimize_scalar(lambda lam: -concave(lam), bounds=(0, 10), options={"xatol": 1e-10}).fun


def test_4_two_arm_has_no_global_saddle_point():
    # L is linear in q and between totals, so its least value is at one of these corners.
    dual = greatest(lambda lam: min(two_arm_lagrangian(q, nu, lam) for q in (0, 1) for nu in (0, 2, 10)))
    assert (dual, refcvar.solve(TWO_ARM, GOAL).mean) == approx((4 / 3, 1.5))


@pytest.mark.parametrize(("bound", "dual", "optimum"), [(1.5, 0.83242, 0.846213), (1.8, 0.735261, 0.735261)])
def test_4_stopping_has_a_duality_gap_at_one_bound_and_none_at_another(bound, dual, optimum):
    nu = np.concatenate([stopping_totals(step, np.minimum) for step in range(DEADLINE + 1)])[:, None]

    def least_lagrangian(lam):
        return least_expected(lambda J: J + lam * (nu + np.maximum(J - nu, 0) / 0.05 - bound), 0.35, np.minimum).min()

    assert greatest(least_lagrangian) == approx(dual, abs=5e-6)
    goal = refcvar.CVaR(confidence=0.95, bound=bound)
    assert refcvar.solve(refcvar.load("stopping"), goal).mean == approx(optimum, abs=5e-7)


@pytest.mark.parametrize(("bound", "optimum"), [(5 - 1e-8, 1.25), (5, 1)])
def test_4_the_optimum_can_jump_with_the_bound(bound, optimum):
    assert refcvar.solve(TWO_ARM, refcvar.CVaR(confidence=0.8, bound=bound)).mean == approx(optimum)


def test_5_cvar_is_concave_in_a_mixture_of_policies():
    assert [GOAL.risk(two_arm_law(q)) for q in (0, 0.5, 1)] == approx([2, 4, 5])
    assert GOAL.risk(two_arm_law(2 / 3)) == approx(14 / 3)


@pytest.mark.parametrize("lam", [0, 0.01, 1, 5000, 1e6])
def test_6_an_infeasible_point_is_a_local_minimum_for_every_lam(lam):
    assert GOAL.risk(two_arm_law(0)) < GOAL.bound < GOAL.risk(two_arm_law(1))
    # L is bilinear on each side of nu = 0, so the corners of the two boxes decide.
    corners = [two_arm_lagrangian(q, nu, lam) for q in (0.9, 1) for nu in (-1, 0, 1)]
    assert min(corners) == two_arm_lagrangian(1, 0, lam) == approx(1 + lam)


@pytest.mark.parametrize("seed", range(3))
def test_6_algorithm_1_stays_there_while_lam_max_doubles(seed):
    run = refcvar.learn(
        TWO_ARM, GOAL, algorithm="pg-cvar", steps=500_000, seed=seed, batch=1000, features="table",
        theta=[[-2], [2]], nu=0, lam_max=1, patience=20_000, nu_step=1e-4, theta_step=0.1, lam_step=0.1, raw_steps=True,
    )  # fmt: skip
    assert run.lam > 16
    assert GOAL.risk(refcvar.evaluate(TWO_ARM, run.policy).law) == approx(5, abs=0.01)


def test_7_the_last_iterate_circles_a_randomised_saddle_point():
    """Exact gradients of `L = 2 - q + lam (q / 10 - 0.05)`, so no noise is to blame."""
    solution = refcvar.solve(TWO_ARM, refcvar.Chance(threshold=10, bound=0.05))
    assert (solution.mean, solution.lam) == approx((1.5, 10))
    z2, z1 = Schedule(0.3, 0.6, 2000), Schedule(3, 0.65, 2000)
    assert not broken_conditions({"theta_step": z2, "lam_step": z1})
    logit, lam, played = 0.0, 7.0, []
    for k in range(200_000):
        played.append(q := 1 / (1 + math.exp(-logit)))
        logit, lam = logit - z2(k) * q * (1 - q) * (lam / 10 - 1), max(0, lam + z1(k) * (q / 10 - 0.05))
    assert min(played[-10_000:]) < 0.4 and max(played[-10_000:]) > 0.6
    assert np.mean(played) == approx(0.5, abs=0.005)


def test_7_an_average_across_two_values_of_nu_is_infeasible():
    safe, risky = two_arm_law(0), two_arm_law(1)
    assert (2 + safe.excess(2) / 0.2) / 3 + 2 * (0 + risky.excess(0) / 0.2) / 3 == approx(GOAL.bound)
    assert not GOAL.allows(two_arm_law(2 / 3))


@pytest.mark.parametrize("algorithm", ["pg-cvar", "ac-cvar"])
def test_8_nu_is_frozen_while_lam_is_zero(algorithm):
    slack = refcvar.CVaR(confidence=0.8, bound=30)
    run = refcvar.learn(TWO_ARM, slack, algorithm=algorithm, steps=100_000, nu=7)
    assert {(checkpoint.nu, checkpoint.lam) for checkpoint in run.history} == {(7, 0)}
    assert refcvar.evaluate(TWO_ARM, run.policy).law.var(0.8) <= 2


def test_9_the_semi_trajectory_estimator_omits_the_policys_dependence_on_nu():
    """The policy plays risky with probability `s / 2`. L is then quadratic near `nu = 1`, so SPSA is exact."""
    nu, lam, Delta, law = 1.0, 1.0, 0.25, two_arm_law(0.5)
    semi_trajectory = law.probabilities @ [episode_terms(RiskBound.of(GOAL, 1), nu, lam, J, J)[0] for J in law.values]

    def slope(q):
        above, below = (two_arm_lagrangian(q(s), s, lam) for s in (nu + Delta, nu - Delta))
        return (above - below) / (2 * Delta)

    assert semi_trajectory == approx(slope(lambda s: 0.5)) == -1.75
    assert slope(lambda s: s / 2) == approx(-2.5)


def test_10_td_finds_the_projected_fixed_point_and_not_the_least_residual():
    """Two steps that cost 0 and 1, a discount of 1/2, and one feature with the values 2 and 1."""
    v, gamma = sp.Symbol("v"), sp.S.Half
    first, second = 0 + gamma * v - 2 * v, 1 - v

    def fixed_point_and_least_residual(weight):
        return sp.solve(2 * first + weight * second) + sp.solve(sp.diff(first**2 + weight * second**2))

    assert fixed_point_and_least_residual(gamma) == [Fraction(1, 7), Fraction(2, 11)]
    assert fixed_point_and_least_residual(1) == [Fraction(1, 4), Fraction(4, 13)]
    model = refcvar.from_outcomes([("a", "go", "b", 1, 0), ("b", "go", "end", 1, 1)], discount=0.5)
    run = refcvar.learn(model, algorithm="ac", steps=100_000, features=[[2], [1], [0]], critic_step=0.002)
    assert run.critic.item() == approx(1 / 4, abs=1e-3)


def test_11_the_printed_spsa_condition_does_not_cover_the_step_of_nu():
    powers = {"critic_step": "0.55", "nu_step": "0.6", "theta_step": "0.9", "lam_step": "1"}
    k = sp.Symbol("k", positive=True, integer=True)

    def converges(name):
        return sp.Sum((k ** -sp.Rational(powers[name]) / k ** -sp.Rational("0.2")) ** 2, (k, 1, sp.oo)).is_convergent()

    assert converges("theta_step") and not converges("nu_step")
    schedules = {name: Schedule(1, float(power), 1) for name, power in powers.items()}
    (broken,) = broken_conditions(schedules, Schedule(1, 0.2, 1))
    assert broken.startswith("sum of (nu_step / perturbation)^2")


def test_without_its_factor_the_chance_penalty_sees_a_discounted_probability():
    model = refcvar.load("stopping")
    neutral, buy = refcvar.solve(model, refcvar.Neutral()), model.action_index("buy")
    bad = np.zeros(DEADLINE + 2)  # By the length of the episode.
    for step, here, mass, probabilities in Walk(model, neutral.policy):
        price = np.array([float(model.states[x].price) for x in here.state])
        bad[step + 1] = (mass * probabilities[:, buy]) @ (here.spent + GAMMA**step * np.minimum(5, price) >= 1.5)
    assert bad.sum() == approx(neutral.evaluation.law.tail_probability(1.5))
    discounted = bad @ GAMMA ** np.arange(len(bad))
    assert discounted < 0.02 < bad.sum()
    assert (round(discounted, 4), round(bad.sum(), 3)) == (0.0145, 0.041)

    solution = refcvar.solve(model, refcvar.Chance(threshold=1.5, bound=0.02))
    dual = greatest(lambda lam: least_expected(lambda J: J + lam * ((J >= 1.5) - 0.02), 0.35, np.minimum))
    assert solution.mean == approx(dual)
