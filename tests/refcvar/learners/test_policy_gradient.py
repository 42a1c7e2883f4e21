import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar.learners.projections import Bounds, Doubling
from tests.scripted import CHANCE, CVAR, FEATURES, GAMMA, RAW_UNITS, Scripted, boltzmann, score

EPISODES = [[(0, 1.0, 2.0), (1, 0.5, 3.0), (2, -1.0, 1.0)], [(1, 2.0, 0.25)], [(2, 0.5, 1.0), (0, 1.0, 4.0)]]


@pytest.mark.parametrize(("algorithm", "goal"), [("pg", refcvar.Neutral()), ("pg-cvar", CVAR), ("pg-cc", CHANCE)])
def test_one_update_follows_the_equations(algorithm, goal):
    simulator = Scripted(EPISODES)
    theta, nu, lam = np.array([[0.3, -0.2], [0.1, 0.4]]), 2.0, 0.7
    z1, z2, z3 = 0.01, 0.02, 0.03
    run = refcvar.learn(
        simulator, goal, algorithm=algorithm, steps=9, batch=3, features=FEATURES, theta=theta, nu=nu, lam=lam,
        lam_step=z1, theta_step=z2, nu_step=z3, **RAW_UNITS,
    )  # fmt: skip

    batch = simulator.played[1:]  # The survey took the first episode.
    G = np.array([sum(GAMMA**k * cost for k, (_, _, cost, _) in enumerate(steps)) for steps in batch])
    J = np.array([sum(GAMMA**k * cost for k, (_, _, _, cost) in enumerate(steps)) for steps in batch])
    g = np.array([sum(score(theta, FEATURES[x], a) for x, a, _, _ in steps) for steps in batch])
    alpha, beta, t, delta = CVAR.confidence, CVAR.bound, CHANCE.threshold, CHANCE.bound
    weight = {"pg": G, "pg-cvar": G + lam * np.maximum(J - nu, 0) / (1 - alpha), "pg-cc": G + lam * (t <= J)}
    assert run.policy.theta[0] == approx(theta - z2 * (g * weight[algorithm][:, None, None]).mean(axis=0), rel=1e-12)
    if algorithm == "pg-cvar":
        assert run.nu == approx(nu - z3 * lam * (1 - (nu <= J).mean() / (1 - alpha)), rel=1e-12)
        assert run.lam == approx(lam + z1 * (nu - beta + np.maximum(J - nu, 0).mean() / (1 - alpha)), rel=1e-12)
    if algorithm == "pg-cc":
        assert run.lam == approx(lam + z1 * ((t <= J).mean() - delta), rel=1e-12)
    assert run.policy(0, np.array([1]), np.zeros(1))[0] == approx(boltzmann(run.policy.theta[0], FEATURES[1]))


def test_the_risk_neutral_learner_finds_the_better_arm():
    model = refcvar.load("two-arm")
    run = refcvar.learn(model, algorithm="pg", steps=2_000_000, batch=1000)
    assert refcvar.evaluate(model, run.policy).mean == approx(1, abs=0.02)


def test_lam_max_doubles_only_after_lam_has_settled_there():
    doubling = Doubling(Bounds(1, 0, 1, 5.0), patience=4)
    for steps, lam in enumerate([5.0, 0.0, 4.0, 5.0, 5.0, 5.0, 5.0], start=1):
        doubling.watch(lam, steps)
    assert doubling.bounds.lam_max == 5
    doubling.watch(4.0, 8)
    assert doubling.bounds.lam_max == 10


def test_an_infeasible_goal_pushes_lam_past_its_first_ceiling():
    goal = refcvar.Chance(threshold=0, bound=0.5)
    settings = {"batch": 100, "lam_max": 1, "patience": 1000}
    assert refcvar.learn(refcvar.load("two-arm"), goal, algorithm="pg-cc", steps=20_000, **settings).lam > 4
