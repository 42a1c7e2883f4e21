import re

import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar.learners.basis import FeatureRows
from refcvar.learners.policy_gradient import CompiledBatch, add_scores
from refcvar.learners.projections import Bounds, Doubling
from refcvar.learners.settings import PaperSettings, PolicyGradientSettings
from refcvar.simulators.from_model import simulator_of
from tests.lagrangians import Point
from tests.replay import set_up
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

    batch = simulator.played[1:]  # The warm-up took the first episode.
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


@pytest.mark.parametrize("earlier_spells", [0, 1])
@pytest.mark.parametrize(("mean", "lam_max"), [(3.0, 8), (2.99, 4)])
def test_lam_has_settled_when_its_mean_over_the_spell_is_three_quarters_of_lam_max(earlier_spells, mean, lam_max):
    doubling = Doubling(Bounds(1, 0, 1, 4.0), patience=2)
    for steps, lam in enumerate([0.0, 0.0] * earlier_spells + [mean - 1, mean + 1], start=1):
        doubling.watch(lam, steps)
    assert doubling.bounds.lam_max == lam_max


def test_a_score_is_the_action_less_its_probability_times_the_features():
    gradient, rows = np.zeros((1, 2, 3)), FeatureRows(np.array([1]), np.array([[3.0, 5.0]]))
    add_scores(gradient, np.array([[2.0, 0.0]]), rows, np.array([[0.5, 0.5]]))
    assert gradient[0].tolist() == [[0, 3, 5], [0, -3, -5]]


def test_schedules_count_updates_from_zero():
    """Every episode breaks the constraint, so update `k` adds `(1 - delta) / (1 + k)` to `lam`."""
    goal, simulator = refcvar.Chance(threshold=0, bound=0.25), Scripted([[(0, 1.0, 1.0)]])
    run = refcvar.learn(simulator, goal, algorithm="pg-cc", steps=10, batch=2, lam_step=(1, 1, 1), **RAW_UNITS)
    assert [point.lam for point in run.history[:5]] == approx(0.75 * np.cumsum([0, 1, 1 / 2, 1 / 3, 1 / 4]))


def test_a_run_ends_with_its_last_iterate_even_between_checkpoints():
    goal, simulator = refcvar.Chance(threshold=0, bound=0.25), Scripted([[(0, 1.0, 1.0)] * 3])
    run = refcvar.learn(simulator, goal, algorithm="pg-cc", steps=302, batch=1, lam_step=(1, 1, 1), **RAW_UNITS)
    assert run.history[-1].steps == 302


def test_steps_that_fill_no_batch_are_refused():
    with pytest.raises(refcvar.InputError, match="do not fill one batch of 100"):
        refcvar.learn(refcvar.load("two-arm"), algorithm="pg", steps=50, batch=100)


def test_a_batch_of_several_blocks_stops_within_the_steps_that_are_left():
    model = refcvar.load("two-arm")
    run = set_up("pg", simulator_of(model), Point(model, refcvar.Neutral(), 0, 0.0), np.random.default_rng(0))
    run.settings = run.settings.changed({"batch": 1000})
    run.task.budget = run.task.steps + 600
    assert CompiledBatch(run, 1000)(1000) is None
    assert run.task.left >= 0


def test_a_gradient_that_overflows_stops_the_run_though_the_projection_would_hide_it():
    simulator = Scripted([[(0, 1.0, 0.0)], [(0, 1e308, 0.0)]])
    features, scales = np.full((3, 1), 100.0), {"cost_scale": 1, "constraint_scale": 1}
    with pytest.raises(refcvar.InputError, match="theta overflowed"), np.errstate(over="ignore"):
        refcvar.learn(simulator, algorithm="pg", steps=2, batch=1, features=features, **scales, **RAW_UNITS)


def test_the_defaults_are_those_in_the_manual():
    stated = " ".join((PaperSettings.__doc__ + PolicyGradientSettings.__doc__).split())
    given = dict(re.findall(r'(\w+_step): [^:]*? by default "([^"]+)"', stated))
    counts = re.findall(r"(batch|patience): [^:]*? The default is ([\de,]*\d)", stated)
    given |= {name: int(float(count.replace(",", ""))) for name, count in counts}
    assert set(given) == {"nu_step", "theta_step", "lam_step", "batch", "patience"}
    model = refcvar.load("two-arm")
    assert (
        refcvar.learn(model, algorithm="pg", steps=2e4, **given).settings
        == refcvar.learn(model, algorithm="pg", steps=2e4).settings
    )
