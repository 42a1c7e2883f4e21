import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import refcvar
from benchmarks.rollouts import roll_out
from dp.numerics import jit
from refcvar.simulators.base import CUT_OFF_TOLERANCE, Episode
from refcvar.simulators.compiled import choose, cumulate
from refcvar.simulators.from_model import simulator_of
from refcvar.testing.strategies import models

FALSE_ALARM = 1e-12


def random_table(model, simulator, seed):
    weights = np.random.default_rng(seed).integers(1, 5, (simulator.row_count, len(model.actions)))
    weights = weights * model.legal[simulator.rows()[1]]
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def assert_drawn_from(law, totals):
    """The Dvoretzky-Kiefer-Wolfowitz inequality bounds the distance between the two distribution functions."""
    cuts = law.values + 1e-9
    empirical = np.searchsorted(np.sort(totals), cuts) / len(totals)
    exact = np.array([law.probabilities[law.values < cut].sum() for cut in cuts])
    assert np.abs(empirical - exact).max() <= math.sqrt(math.log(2 / FALSE_ALARM) / (2 * len(totals)))


@given(models(), st.integers(0, 2**32))
def test_compiled_rollouts_agree_with_exact_evaluation(model, seed):
    simulator, episodes = simulator_of(model), 100_000
    table = random_table(model, simulator, seed)
    exact = refcvar.evaluate(model, refcvar.StatePolicy(table.reshape(-1, len(model.states), len(model.actions))))
    totals = roll_out(simulator.dynamics, table, episodes, seed)
    assert_drawn_from(exact.law, model.constraint_sign * totals.constraint)
    # Bernstein's inequality, for totals whose range is at most that of the steps added up.
    spread, log = 2 * model.longest_episode * np.abs(model.cost.floats).max(), math.log(2 / FALSE_ALARM)
    margin = exact.std * math.sqrt(2 * log / episodes) + spread * log / episodes
    assert abs(model.objective_sign * totals.cost.mean() - exact.mean) <= margin + 1e-12


def test_reset_and_step_draw_from_the_model():
    rows = [("a", "go", "a", 0.5, 1), ("a", "go", "a", 0.2, 3), ("a", "go", "end", 0.3, -2)]
    model = refcvar.from_outcomes(rows, horizon=3, discount=0.5, objective="reward")
    simulator, rng, totals = simulator_of(model), np.random.default_rng(0), []
    for _ in range(5000):
        episode = Episode(simulator, rng)
        while not episode.over:
            episode.play(0)
        totals.append(-episode.spent)
    assert_drawn_from(refcvar.evaluate(model, refcvar.StatePolicy(model.legal)).law, totals)


def test_an_action_of_probability_zero_is_never_chosen():
    cumulative = cumulate(np.array([[0, 0.1, 0, 0.7, 0.2, 0]]))
    assert [choose(cumulative, 0, u) for u in (0.0, 0.1 + 1e-9, 1 - 2**-53)] == [1, 3, 4]


def test_an_illegal_action_is_refused():
    simulator = simulator_of(refcvar.load("two-arm"))
    simulator.reset(np.random.default_rng(0))
    with pytest.raises(refcvar.InputError, match="no action 2"):
        simulator.step(2)


def test_an_endless_episode_stops_once_the_rest_cannot_matter():
    simulator = simulator_of(refcvar.from_outcomes([("a", "go", "a", 1, 1)], discount=0.9))
    total = roll_out(simulator.dynamics, np.ones((1, 1)), 1, 0).cost[0]
    assert 10 * (1 - CUT_OFF_TOLERANCE) <= total < 10 * (1 - 0.9 * CUT_OFF_TOLERANCE)


def test_a_run_depends_on_its_seed_and_not_on_the_threads(monkeypatch):
    def theta(seed):
        return refcvar.learn(refcvar.load("stopping"), algorithm="pg-cvar", steps=300_000, seed=seed).policy.theta

    threaded = theta(1)
    monkeypatch.setattr(jit, "thread_count", lambda: 1)
    assert np.array_equal(theta(1), threaded)
    assert not np.array_equal(theta(2), threaded)
