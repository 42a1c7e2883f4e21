import json
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import refcvar
from refcvar.cli import main

UNIFORM = refcvar.FunctionPolicy(lambda step, state, spent: np.full((len(state), 3), 1 / 3))
SIGNALS = {
    "discrete": (spaces.Discrete(2, start=-4), lambda bit: bit - 4),
    "tuple": (spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]), lambda bit: (bit, np.ones(2, np.int8))),
    "multi": (spaces.MultiDiscrete([3, 2]), lambda bit: np.array([2, bit])),
    "dict": (spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1)), lambda bit: {"b": np.ones(1), "a": bit}),
    "box": (spaces.Box(0, 1, (1, 2)), lambda bit: np.array([[bit, 0.5]])),
}


class Guess(gymnasium.Env):
    """Action 1 + bit earns 1 at a cost of 2. Action 3 would earn 9, and is masked."""

    def __init__(self, kind="discrete"):
        self.action_space, (self.observation_space, self.show) = spaces.Discrete(3, start=1), SIGNALS[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.show(self.bit), {"action_mask": np.array([1, 1, 0])}

    def step(self, action):
        right = action == 1 + self.bit
        return self.show(0), right + 9 * (action == 3), True, False, {"cost": 2.0 * right}


@pytest.mark.parametrize("kind", SIGNALS)
def test_every_kind_of_observation_is_learned_on(kind):
    env = Guess(kind)
    run = refcvar.learn(env, steps=2000)
    assert run.algorithm == ("fitted-q" if kind in ("dict", "box") else "plug-in")
    assert 0.9 < refcvar.estimate(env, None, run.policy, episodes=200).mean.value <= 1


def test_the_constraint_is_the_cost_unless_told_otherwise():
    goal = refcvar.BestCVaR(confidence=0.9)
    assert refcvar.estimate(Guess(), goal, UNIFORM, episodes=200).risk.value == pytest.approx(2)
    on_reward = refcvar.GymSimulator(Guess(), constraint="reward")
    assert refcvar.estimate(on_reward, goal, UNIFORM, episodes=200).risk.value == 0


def test_the_discount_and_the_time_limit_apply():
    env = gymnasium.make("MountainCar-v0", max_episode_steps=3)
    assert refcvar.estimate(env, None, UNIFORM, episodes=5, discount=0.5).mean.value == pytest.approx(-1.75)


def test_a_model_keeps_its_clock_through_gymnasium():
    env = refcvar.to_gym(refcvar.from_outcomes([(0, 0, 0, 1, 1)], horizon=3, discount=0.5))
    assert refcvar.estimate(env, None, refcvar.learn(env, steps=100).policy, episodes=5).mean.value == -1.75


def test_what_cannot_be_learned_is_refused():
    with pytest.raises(refcvar.InputError, match="Box actions"):
        refcvar.learn(gymnasium.make("Pendulum-v1"))
    with pytest.raises(refcvar.InputError, match="discrete observations"):
        refcvar.learn(Guess("box"), algorithm="plug-in")


@pytest.mark.parametrize(("name", "algorithm"), [("CartPole-v1", "fitted-q"), ("Blackjack-v1", "plug-in")])
def test_the_command_estimates_where_there_is_no_table(name, algorithm, capsys, monkeypatch):
    monkeypatch.setattr("refcvar.cli.options._ESTIMATE_STEPS", 1000)
    assert main(["learn", f"gym:{name}", "--steps", "2000", "--horizon", "10", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["algorithm"], record["method"], record["optimum"]) == (algorithm, "estimated", None)


def test_grading_on_an_environment_estimates():
    mean = refcvar.grade(Guess(), None, UNIFORM).mean
    assert mean.value == pytest.approx(0.5, abs=0.02)  # Four standard errors.


class Fixed(gymnasium.Env):
    """Its one step gives `result`, and its seed must fit 32 bits."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)

    def __init__(self, *result):
        self.result = result

    def reset(self, *, seed=None, options=None):
        np.int32(seed)
        return 0, {}

    def step(self, action):
        return self.result


class Single(refcvar.Simulator):
    actions, states, horizon = 3, 1, 1
    constraint_bounds = 0, np.float32(0.7)

    def reset(self, rng):
        return 0

    def step(self, action):
        return refcvar.Step(0, np.float32(-0.1), np.float32(0.7), True)


@pytest.mark.parametrize(
    "problem",
    [
        Fixed(1, np.float32(-0.1), True, False, {"cost": np.float32(0.7)}),
        Fixed(1, np.float16(-0.1), np.array([0.7], np.float32), True, False, {}),
        Single(),
    ],
)
def test_a_short_float_means_the_decimal_that_it_prints_as(problem):
    found = refcvar.estimate(problem, refcvar.Chance(threshold=0.7, bound=0.5), UNIFORM, episodes=50)
    assert (found.mean.value, found.risk.value) == (pytest.approx(-0.1, rel=1e-12), 1)


@pytest.mark.parametrize(
    ("result", "message"), [((1, 0, True, {}), "gave 4 values"), ((1, 0, np.ones(2), True, False, {}), "one number")]
)
def test_a_step_of_another_shape_is_refused(result, message):
    with pytest.raises(refcvar.InputError, match=message):
        refcvar.estimate(Fixed(*result), None, UNIFORM, episodes=5)


def test_an_agents_policy_can_be_pickled():
    model = refcvar.load("two-arm")
    policy = pickle.loads(pickle.dumps(refcvar.to_gym(model).policy(np.zeros_like)))
    assert refcvar.evaluate(model, policy).mean == 2
