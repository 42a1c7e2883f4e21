"""The numerical code, held to the symbolic expressions at one point of the instance and every case for `nu`."""

import itertools

import numpy as np
import pytest
import sympy as sp
from pytest import approx

import refcvar
from dp.gradients import lagrangian_gradient
from proofs_check.derivations import augmented, formulas, instance
from proofs_check.derivations.formulas import alpha, beta, delta, gamma, lam, nu, t, theta
from proofs_check.derivations.instance import END, ONWARD, ORDER, C, D
from refcvar.learners import actor_critic
from refcvar.learners.augmented import ActorCritic, Trajectory
from refcvar.learners.basis import FeatureRows
from refcvar.learners.boltzmann import Hats
from refcvar.learners.policy_gradient import add_scores, episode_terms
from refcvar.learners.projections import Bounds
from refcvar.learners.risk import RiskBound
from refcvar.learners.schedules import Schedule, broken_conditions
from refcvar.learners.setup import Rates

SYMBOLS = *C[0], *C[1], *ONWARD, alpha, beta, delta, lam, theta
VALUES = "3", "-1", "0.5", "7", "0.3", "0.8", "0.7", "2.5", "0.1", "1.3", "0.4"
POINT = ORDER | dict(zip(SYMBOLS, map(sp.Rational, VALUES), strict=True))
FEATURE = sp.Rational(3, 2), sp.Integer(-2)  # Of each state, for action 1.

every_case = pytest.mark.parametrize(("kind", "level"), list(itertools.product(("cvar", "chance"), instance.levels())))


def policy(x, s):
    return 1 / (1 + sp.exp(-FEATURE[x] * theta))


def at(expression, level=0):
    return float(sp.sympify(expression).xreplace(POINT | {nu: level, t: level}))


MU = np.array([[1 - at(policy(x, 0)), at(policy(x, 0))] for x in range(END)])
POLICY = refcvar.StatePolicy([*MU, [0, 0]])
MODEL = refcvar.from_outcomes(
    [
        (x, a, after, at(p), at(C[x][a]), at(D[x][a]))
        for state in range(END)
        for x, a, after, _, p in instance.steps_from(policy, state, nu)
    ],
    discount=at(gamma),
)
EPISODES = list(instance.episodes(policy, nu))  # `at` gives `t` the value of `nu`.
LAGRANGIAN = {"cvar": instance.cvar_lagrangian(policy), "chance": instance.chance_lagrangian(policy)}


def goal(kind, level):
    if kind == "cvar":
        return refcvar.CVaR(confidence=at(alpha), bound=at(beta))
    return refcvar.Chance(threshold=float(level), bound=at(delta))


def gradient(kind, level, side=-1):
    """dL in `nu`, from one side, and in `theta` and `lam`."""
    L = LAGRANGIAN[kind]
    in_nu = sp.diff(instance.branch(L, level + sp.Rational(side, 100)), nu)
    return [at(derivative, level) for derivative in (in_nu, sp.diff(L, theta), sp.diff(L, lam))]


def close(expected):
    return approx(expected, rel=1e-12, abs=1e-12)


def test_the_law_has_the_least_h_as_its_cvar_and_attains_it_at_its_var():
    law, pairs = refcvar.evaluate(MODEL, POLICY).law, [(e.J, e.probability) for e in EPISODES]
    for confidence in np.arange(0.05, 1, 0.1).round(2):
        H = {float(z): at(formulas.cvar_bound(pairs, z, confidence)) for z in instance.levels()}
        assert [law.cvar(confidence), H[law.var(confidence)]] == close([min(H.values())] * 2)


@every_case
def test_evaluation_gives_the_lagrangian(kind, level):
    result, z = refcvar.evaluate(MODEL, POLICY), float(level)
    risk = z + result.law.excess(z) / at(1 - alpha) if kind == "cvar" else result.law.tail_probability(z)
    assert result.mean + at(lam) * (risk - goal(kind, level).bound) == close(at(LAGRANGIAN[kind], level))


@every_case
def test_the_exact_gradients_are_the_derivatives(kind, level):
    def score(step, state, spent):
        return (np.array([0, 1]) - MU[state, 1:]) * np.array(FEATURE, float)[state, None]

    exact = lagrangian_gradient(MODEL, goal(kind, level), POLICY, score, nu=float(level), lam=at(lam))
    assert exact.value == close(at(LAGRANGIAN[kind], level))
    assert [exact.nu[0], float(exact.theta), exact.lam] == close(gradient(kind, level))
    assert exact.nu[1] == close(gradient(kind, level, side=1)[0])


@every_case
def test_the_estimators_of_algorithm_1_average_to_the_derivatives(kind, level):
    risk, rows = (
        RiskBound.of(goal(kind, level), 1),
        FeatureRows(np.zeros(END, np.int64), np.array(FEATURE, float)[:, None]),
    )
    mean, weights, for_theta = np.zeros(3), np.zeros_like(MU), np.zeros((1, 2, 1))
    for episode in EPISODES:
        terms = at(episode.probability) * np.array(
            episode_terms(risk, float(level), at(lam), at(episode.G), at(episode.J))
        )
        mean += terms
        for step in episode.steps:
            weights[step.state, step.action] += terms[1]
    add_scores(for_theta, weights, rows, MU)
    assert [mean[0], for_theta[0, 1, 0], mean[2]] == close(gradient(kind, level))


def actor_critic_moves(kind, level, episode):
    """What one episode adds to `nu`, `theta` and `lam`, for each unit of step size, under the exact critic."""
    end_cost = formulas.cvar_end_cost if kind == "cvar" else formulas.chance_end_cost
    T, states = len(episode.steps), [step.state for step in episode.steps]
    v = [at(augmented.value(policy, end_cost, x, episode.budgets[k], k), level) for k, x in enumerate(states)]
    actor = FeatureRows(np.zeros(T, np.int64), np.array(FEATURE, float)[states, None])
    path = Trajectory.empty(actor, FeatureRows(np.arange(T), np.ones((T, 1))), np.ones((T, 2), np.bool_), T, at(gamma))
    path.row[:], path.mu[:T] = [*range(T), -1], MU[states]
    for k, (x, action, *_) in enumerate(episode.steps):
        path.action[k], path.cost[k] = action, at(C[x][action])
        path.spent[k + 1] = path.spent[k] + at(gamma**k * D[x][action])
    s0, first = float(level), np.array([float(level), at(lam)])
    variant = actor_critic.SEMI_TRAJECTORY if kind == "cvar" else actor_critic.CHANCE
    agent = ActorCritic(
        np.array(v), np.zeros(2), first.copy(), variant, RiskBound.of(goal(kind, level), 1), Hats(), Hats(),
        size=1, discount=at(gamma), shaped=False,
    )  # fmt: skip
    z, bounds = Rates(0.125, 0.125, 0.125), Bounds(1e3, -1e3, 1e3, 1e3)
    for k in range(T):
        actor_critic.update_after_step(variant, agent, path, k, s0, z, bounds)
    actor_critic.update_after_episode(variant, agent, path, T, s0, z, bounds)
    return np.insert(agent.multipliers - first, 1, agent.theta[1]) / 0.125


@every_case
def test_the_steps_of_algorithm_2_average_to_descent_in_nu_and_theta_and_ascent_in_lam(kind, level):
    mean = sum(at(episode.probability) * actor_critic_moves(kind, level, episode) for episode in EPISODES)
    assert mean * [-1, -1, 1] == close(gradient(kind, level))


def test_a_schedule_follows_its_formula():
    for k in (0, 1, 30, 10**7):
        assert Schedule(0.3, 0.6, 20)(k) == close(formulas.schedule(0.3, 0.6, sp.Integer(20), k))


def test_the_broken_conditions_are_those_derived():
    powers = [sp.Rational(p) for p in ("0", "0.1", "0.5", "0.6", "0.7", "1", "1.1")]
    for fast, slow, perturbation in itertools.product(powers, repeat=3):
        met = {
            "lam_step = o(nu_step)": formulas.is_slower(slow, fast),
            "perturbation -> 0": formulas.is_slower(perturbation, 0),
            "sum of (nu_step / perturbation)^2 < infinity": formulas.spsa_summable(fast, perturbation),
        }
        for name, power in (("nu_step", fast), ("lam_step", slow)):
            met[f"sum of {name} = infinity"] = formulas.sums_to_infinity(power)
            met[f"sum of {name}^2 < infinity"] = formulas.square_summable(power)
        z3, z1, Delta = (Schedule(1, float(power), 1) for power in (fast, slow, perturbation))
        broken = broken_conditions({"nu_step": z3, "lam_step": z1}, Delta)
        assert {text.split(" needs")[0] for text in broken} == {name for name in met if not met[name]}
