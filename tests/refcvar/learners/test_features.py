import itertools

import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar.learners import ALGORITHMS

CHANCE = refcvar.Chance(threshold=1.5, bound=0.02)


def policy(name, algorithm, goal=None, **settings):
    return refcvar.learn(refcvar.load(name), goal, algorithm=algorithm, steps=200_000, **settings).policy


@pytest.mark.parametrize(("name", "size"), [("stopping", 1024), ("ads", 4096)])
@pytest.mark.parametrize("algorithm", ["pg", "ac-cvar"])
def test_the_case_studies_have_the_papers_number_of_features(name, size, algorithm):
    assert policy(name, algorithm).theta[:, 0].size == size


def test_fourier_features_are_the_full_product_where_it_fits():
    basis = policy("stopping", "pg", features="fourier:100:2", boost=1).basis
    state = np.arange(6)
    values = basis.rows(np.zeros(6, int), state).values
    # The two first-order terms give the scaled inputs back.
    inputs = np.arccos(values[:, 1:3]) / np.pi
    expected = np.cos(np.pi * inputs @ np.array(list(itertools.product(range(3), repeat=2))).T)
    assert np.sort(values, axis=1) == approx(np.sort(expected, axis=1), abs=1e-7)


@pytest.mark.parametrize("algorithm", ["pg-cvar", "ac-cvar"])
def test_a_table_an_identity_matrix_and_a_one_hot_function_learn_alike(algorithm):
    identity = np.eye(len(refcvar.load("stopping").states))
    choices = "table", identity, lambda step, state: identity[state]
    table, *others = (policy("stopping", algorithm, features=f, raw_steps=True, boost=1).theta for f in choices)
    assert np.abs(table).max() > 0
    for theta in others:
        assert theta == approx(table, abs=1e-9)


@pytest.mark.parametrize("algorithm", [name for name, one in ALGORITHMS.items() if one.from_paper])
def test_the_units_of_the_costs_do_not_change_a_run(algorithm):
    def learned(unit):
        rows = [("s", "safe", "end", 1, 2 * unit), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10 * unit)]
        goal = refcvar.CVaR(confidence=0.8, bound=4 * unit)
        if refcvar.Chance in ALGORITHMS[algorithm].goals:
            goal = refcvar.Chance(threshold=10 * unit, bound=0.05)
        return refcvar.learn(refcvar.from_outcomes(rows), goal, algorithm=algorithm, steps=100_000).policy.theta

    assert learned(1024) == approx(learned(1), abs=1e-9)


@pytest.mark.parametrize("algorithm", [name for name, one in ALGORITHMS.items() if one.from_paper])
def test_the_recorded_settings_repeat_the_run(algorithm):
    model, goal = refcvar.load("stopping"), CHANCE if refcvar.Chance in ALGORITHMS[algorithm].goals else None
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=60_000, seed=3)
    again = refcvar.learn(model, goal, algorithm=algorithm, seed=run.seed, **run.settings)
    assert run.steps <= 60_000
    assert again.policy.theta == approx(run.policy.theta, abs=1e-12)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"features": "wavelet"}, "choose table"),
        ({"features": "radial"}, "no coordinates"),
        ({"features": np.ones((5, 2))}, "a row for each state"),
        ({"features": lambda step, state: np.full((len(state), 2), np.nan)}, "finite row"),
        ({"batch": 0}, "batch"),
        ({"batch": 10**6}, "do not fill one batch"),
        ({"theta_step": "fast"}, "theta_step"),
        ({"theta": np.zeros((7, 7))}, "theta has shape"),
        ({"nu_range": "3,1"}, "lower end"),
        ({"rate": 1}, "no setting 'rate'"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(refcvar.InputError, match=cause):
        policy("two-arm", "pg-cvar", **settings)
