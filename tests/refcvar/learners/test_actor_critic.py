import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar.learners.actor_critic import EVALUATION, SPSA, PythonDriver, begin_episode
from refcvar.learners.augmented import act
from refcvar.learners.setup import Rates
from tests.lagrangians import Point
from tests.replay import InPython, agent_for, set_up
from tests.scripted import CHANCE, CVAR, FEATURES, GAMMA, RAW_UNITS, Scripted, boltzmann, score

EPISODE = [(0, 1.0, 2.0), (1, 0.5, 3.0), (2, -1.0, 1.0)]
KNOTS = np.array([-4.0, 0.0, 4.0])
Z1, Z2, Z3, Z4, DELTA = 0.01, 0.02, 0.03, 0.04, 1.0
NU, LAM, THETA_MAX = 2.5, 0.7, 0.45


def phi(x, s, knots):
    hats = np.maximum(1 - np.abs(np.clip(s, -4, 4) - KNOTS) / 4, 0) if knots > 1 else np.ones(1)
    return np.outer(hats, FEATURES[x]).ravel()


def by_the_equations(algorithm, steps, theta, v, knots):
    """`theta` has a row for each action. Returns (theta, v, nu, lam) after the episode."""
    alpha, beta, chance = CVAR.confidence, CVAR.bound, algorithm == "ac-var"
    nu, lam = NU, 0.0 if algorithm == "ac" else LAM
    s, theta_sum, v_sum = CHANCE.threshold if chance else nu, 0, 0
    for k, (x, a, C, D) in enumerate(steps):
        s_next = (s - D) / GAMMA
        if k + 1 < len(steps):
            later = v @ phi(steps[k + 1][0], s_next, knots)
        else:
            later = lam * GAMMA ** -len(steps) * (s_next <= 0) if chance else lam * max(-s_next, 0) / (1 - alpha)
        td = C + GAMMA * later - v @ phi(x, s, knots)
        v_step, theta_step = Z4 * td * phi(x, s, knots), Z2 * GAMMA**k * td * score(theta, phi(x, s, knots), a)
        if algorithm == "ac-cvar-spsa":
            x0 = steps[0][0]
            nu -= Z3 * (lam + v @ (phi(x0, nu + DELTA, knots) - phi(x0, nu - DELTA, knots)) / (2 * DELTA))
        if chance:
            theta_sum, v_sum = theta_sum + theta_step, v_sum + v_step
        else:
            theta, v = (theta - theta_step).clip(-THETA_MAX, THETA_MAX), v + v_step
        s = s_next
    if chance:
        return (theta - theta_sum).clip(-THETA_MAX, THETA_MAX), v + v_sum, None, lam + Z1 * ((s <= 0) - CHANCE.bound)
    if algorithm == "ac":
        return theta, v, None, None
    if algorithm == "ac-cvar":
        nu -= Z3 * lam * (1 - (s <= 0) / (1 - alpha))
    return theta, v, nu, lam + Z1 * (NU - beta + GAMMA ** len(steps) * max(-s, 0) / (1 - alpha))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("algorithm", ["ac", "ac-cvar-spsa", "ac-cvar", "ac-var"])
def test_one_episode_of_updates_follows_the_equations(algorithm, seed):
    simulator, knots, rng = Scripted([EPISODE]), 1 if algorithm == "ac" else 3, np.random.default_rng(seed)
    theta, v = rng.normal(size=(knots, 2, 2)).clip(-THETA_MAX, THETA_MAX), rng.normal(size=(knots, 2))
    run = refcvar.learn(
        simulator, CHANCE if algorithm == "ac-var" else CVAR, algorithm=algorithm, steps=6, seed=seed,
        features=FEATURES, knots=3, policy_knots=3, budget_range=(-4, 4), nu_range=(-9, 9), theta_max=THETA_MAX,
        theta=theta, critic=v, nu=NU, lam=LAM, lam_step=Z1, theta_step=Z2, nu_step=Z3, critic_step=Z4,
        perturbation=DELTA / 4, **RAW_UNITS,
    )  # fmt: skip

    def by_action(weights):
        return weights.transpose(1, 0, 2).reshape(2, -1)

    theta, v, nu, lam = by_the_equations(algorithm, simulator.played[-1], by_action(theta), v.ravel(), knots)
    assert by_action(run.policy.theta) == approx(theta, rel=1e-12)
    assert run.critic.ravel() == approx(v, rel=1e-12)
    assert (run.nu or 0, run.lam or 0) == approx((nu or 0, lam or 0), rel=1e-12)
    s = ((CHANCE.threshold if algorithm == "ac-var" else nu or 0) - 2.0) / GAMMA
    assert run.policy(1, np.array([1]), np.array([2.0]))[0] == approx(boltzmann(theta, phi(1, s, knots)))


def test_spsa_episodes_from_a_perturbed_budget_move_only_the_critic():
    def after(episodes):
        return refcvar.learn(Scripted([EPISODE]), CVAR, algorithm="ac-cvar-spsa", steps=3 + 3 * episodes, lam=LAM)

    first, second = after(1), after(2)
    assert (first.nu, first.lam) == (second.nu, second.lam)
    assert np.array_equal(first.policy.theta, second.policy.theta)
    assert not np.array_equal(first.critic, second.critic)


def test_an_episode_longer_than_the_first_buffer_is_learned_whole():
    length = 600
    run = refcvar.learn(
        Scripted([[(0, 1.0, 1.0)] * length]), CHANCE, algorithm="ac-var", steps=2 * length,
        features=np.ones((3, 1)), knots=1, critic_step=0.001, **RAW_UNITS,
    )  # fmt: skip
    # With v = 0 and lam = 0, every TD error is the cost.
    assert run.critic.item() == approx(0.001 * length)


@pytest.mark.parametrize("algorithm", ["ac-cvar", "ac-var"])
def test_the_constraint_acts_on_a_model_that_never_ends(algorithm):
    rows = [("s", "safe", "s", 1, 2), ("s", "risky", "s", 0.9, 0), ("s", "risky", "s", 0.1, 10)]
    model = refcvar.from_outcomes(rows, discount=0.5)
    goal = refcvar.CVaR(confidence=0.9, bound=6) if algorithm == "ac-cvar" else refcvar.Chance(threshold=9, bound=0.02)
    policy = refcvar.learn(model, goal, algorithm=algorithm, steps=4_000_000).policy
    near_enough = model.with_options(horizon=8)
    neutral = goal.risk(refcvar.solve(near_enough).evaluation.law)
    assert goal.risk(refcvar.evaluate(near_enough, policy).law) < (goal.bound + neutral) / 2


def test_overflow_stops_the_run_and_names_the_step_size():
    with pytest.raises(refcvar.InputError, match=r"critic overflowed.*lower critic_step"):
        refcvar.learn(refcvar.load("betting"), algorithm="ac", steps=100_000, critic_step=50)


def agent_and_path(algorithm, actions):
    """At the start of a one-step problem, with a uniform policy over the given ones of four actions."""
    rows = [("s", action, "end", 1, 1) for action in "abcd"]
    model = refcvar.from_outcomes(rows)
    run = set_up(algorithm, InPython(model), Point(model, CVAR, NU, LAM), np.random.default_rng(0))
    run.theta[:] = 0
    agent, driver = agent_for(algorithm, run), PythonDriver(run)
    driver(agent, Rates(0.0, 0.0, 0.0, delta=DELTA), 0, 1)
    driver.path.legal[:] = [action in actions for action in "abcd"]
    return agent, driver.path


def test_spsa_starts_every_other_episode_above_and_below_nu_in_turn():
    agent, _ = agent_and_path("ac-cvar-spsa", "abcd")
    starts = [begin_episode(agent, episode, Rates(0.0, 0.0, 0.0, delta=DELTA)) for episode in range(8)]
    assert starts == [(SPSA, NU), (EVALUATION, NU + DELTA), (SPSA, NU), (EVALUATION, NU - DELTA)] * 2


def test_a_draw_on_the_edge_of_an_interval_never_selects_an_illegal_action():
    agent, path = agent_and_path("ac-cvar", "bc")
    # A draw of 1 stands for one that rounding has left past the sum of the probabilities.
    assert [act(agent, path, 0, NU, u) for u in (0.0, 0.49, 0.5, 1.0)] == [1, 1, 2, 2]
