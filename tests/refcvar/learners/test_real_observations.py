"""Which learner a user's simulator gets, and that it learns within the steps."""

import numpy as np
import pytest

import refcvar

POINTS = np.linspace(-2, 2, 100)[:, None]


class Signs(refcvar.Simulator):
    """An action costs 1 unless it names the sign of the observation. The first observation is a whole number."""

    actions, horizon = 2, 6

    def __init__(self, digits=15):
        self.digits, self.steps = digits, 0

    def reset(self, rng):
        self.rng, self.position = rng, 0
        return [0]

    def step(self, action):
        cost, self.steps = float(action != (self.position > 0)), self.steps + 1
        self.position = round(self.rng.normal(), self.digits)
        return refcvar.Step([self.position], cost, cost, False)


class Arms(refcvar.Simulator):
    """Playing arm 1 with probability p gives a total of 10 with probability p / 10."""

    actions, horizon = 2, 1

    def reset(self, rng):
        self.rng = rng
        return [rng.normal()]

    def step(self, action):
        cost = 10.0 * (self.rng.random() < 0.1) if action else 2.0
        return refcvar.Step([0.0], cost, cost, True)


@pytest.mark.parametrize("algorithm", [None, "pg"])
def test_real_observations_are_read(algorithm):
    simulator = Signs()
    run = refcvar.learn(simulator, algorithm=algorithm, steps=20_000)
    assert (run.algorithm, run.steps) == (algorithm or "fitted-q", simulator.steps)
    assert run.steps <= 20_000
    assert np.abs(run.policy(3, POINTS, np.zeros(100))[:, 1] - (POINTS[:, 0] > 0)).mean() < 0.15


@pytest.mark.parametrize("algorithm", [None, "pg-cc"])
def test_a_learner_backs_off_towards_its_bound(algorithm):
    run = refcvar.learn(Arms(), refcvar.Chance(threshold=10, bound=0.02), algorithm=algorithm, steps=20_000)
    assert run.policy(0, POINTS, np.zeros(100))[:, 1].mean() == pytest.approx(0.2, abs=0.15)


def test_a_runs_settings_repeat_it():
    first = refcvar.learn(Signs(), algorithm="pg", steps=1000)
    again = refcvar.learn(Signs(), algorithm=first.algorithm, **first.settings)
    np.testing.assert_array_equal(again.policy.theta, first.policy.theta)


def test_reals_that_often_stand_still_are_real():
    class Idling(Signs):
        def step(self, action):
            return super().step(action) if action else refcvar.Step([self.position], 0, 0, False)

    assert refcvar.learn(Idling(), steps=2000).algorithm == "fitted-q"


def test_floats_that_come_again_are_discrete():
    assert refcvar.learn(Signs(digits=1), steps=2000).algorithm == "plug-in"


@pytest.mark.parametrize("options", [{"algorithm": "plug-in"}, {"algorithm": "q-learning"}])
def test_a_table_refuses_real_observations_at_once(options):
    simulator = Signs()
    with pytest.raises(refcvar.InputError, match="needs discrete observations"):
        refcvar.learn(simulator, refcvar.Chance(threshold=3, bound=0.1), **options)
    assert simulator.steps <= 1000
