import pickle
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import refcvar

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


class Tabled(gymnasium.Env):
    """State 6 is entered both terminally and not, and twice with different rewards."""

    def __init__(self):
        self.observation_space, self.action_space = Discrete(2, start=5), Discrete(1, start=-1)
        self.initial_state_distrib = [0.75, 0.25]
        self.P = {5: {-1: [(0.5, 6, 1, True), (0.25, 6, 2, False), (0.25, 6, 4, False)]}, 6: {-1: [(1, 6, 8, True)]}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 5 + int(self.np_random.random() < 0.25)
        return self.s, {}

    def step(self, action):
        rows = self.P[self.s][action]
        _, self.s, reward, ends = rows[np.searchsorted(np.cumsum([row[0] for row in rows]), self.draw())]
        return self.s, reward, ends, False, {}

    def draw(self):
        return self.np_random.random()


class Loaded(Tabled):
    def draw(self):
        return super().draw() ** 2


class Generous(Tabled):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


def test_termination_belongs_to_the_transition():
    model = refcvar.from_gym(Tabled())
    assert model.states == (5, 6, "end")
    assert refcvar.solve(model).mean == pytest.approx(0.75 * (0.5 * 1 + 0.25 * 10 + 0.25 * 12) + 0.25 * 8)


@pytest.mark.parametrize(
    ("name", "parameters", "horizon"),
    [("FrozenLake-v1", {}, None), ("CliffWalkingSlippery-v1", {}, 60), (TAXI, {"is_rainy": True}, 25)],
)
def test_exact_evaluation_agrees_with_play_in_gymnasium(name, parameters, horizon):
    model = refcvar.load(f"gym:{name}", horizon=horizon, **parameters)
    best, every = refcvar.solve(model).policy, np.arange(len(model.states))
    table = np.array([best(step, every, 0.0 * every).argmax(axis=1) for step in range(model.horizon)])
    env = gymnasium.make(name, max_episode_steps=horizon, **parameters)

    def total(seed):
        state, rewards, over = env.reset(seed=seed)[0], [], False
        while not over:
            state, reward, terminated, truncated, _ = env.step(table[len(rewards), state])
            rewards.append(reward)
            over = terminated or truncated
        return sum(rewards)

    exact, episodes = refcvar.evaluate(model, best), 600
    assert np.mean([total(seed) for seed in range(episodes)]) == pytest.approx(
        exact.mean, abs=4 * exact.std / episodes**0.5
    )


def test_frozen_lake_keeps_its_numbers_thirds_and_time_limit():
    model = refcvar.load("gym:FrozenLake-v1")
    assert (model.states, model.horizon) == (tuple(range(16)), 100)
    assert set(model.written_probability.fractions()) == {Fraction(1, 3)}


def test_parameters_come_from_text_or_keywords():
    model = refcvar.load("gym:FrozenLake-v1:map_name=8x8,is_slippery=false,max_episode_steps=14")
    assert model.fingerprint == refcvar.load("gym:FrozenLake8x8-v1", is_slippery=False, horizon=14).fingerprint
    assert [refcvar.solve(model.with_options(horizon=steps)).mean for steps in (13, 14)] == [0, 1]


def test_an_environment_without_a_time_limit_is_a_shortest_path():
    model = refcvar.load("gym:CliffWalking-v1")
    assert model.is_shortest_path and refcvar.solve(model).mean == -13  # Up, eleven to the right, and down.
    assert refcvar.grade(model, None, refcvar.learn(model, steps=50_000).policy).gap == 0
    assert refcvar.grade(model, None, np.zeros(len(model.states), int)).feasible is False


def test_a_time_limit_can_be_dropped():
    limited, free = (refcvar.load(f"gym:FrozenLake-v1{text}") for text in ("", ":max_episode_steps=-1"))
    assert (limited.horizon, free.horizon) == (100, None)
    assert refcvar.solve(free).mean == pytest.approx(14 / 17, rel=1e-12)  # The known best chance of crossing.


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (f"{TAXI}:fickle_passenger=true", "fickle"),
        ("CartPole-v1", "no transition table"),
        ("Pendulum-v1", "only Discrete"),
        ("Nothing-v0", "cannot make"),
        ("FrozenLake-v1:colour=red", "colour"),
    ],
)
def test_names_that_are_refused(name, cause):
    with pytest.raises(refcvar.InputError, match=cause):
        refcvar.load(f"gym:{name}")


@pytest.mark.parametrize("env", [Loaded(), Generous(), gymnasium.wrappers.ClipReward(Tabled(), 0, 1)])
def test_a_table_that_does_not_describe_the_step_is_refused(env):
    with pytest.raises(refcvar.InputError, match="its table"):
        refcvar.from_gym(env)


def test_a_false_start_distribution_is_refused():
    env = Tabled()
    env.initial_state_distrib = [0.5, 0.5]
    with pytest.raises(refcvar.InputError, match="does not start"):
        refcvar.from_gym(env)


@pytest.mark.parametrize(("word", "slippery"), [("no", False), ("Off", False), ("'False'", False), ("yes", True)])
def test_a_flag_means_what_it_says(word, slippery):
    meant = refcvar.load("gym:FrozenLake-v1", is_slippery=slippery).fingerprint
    assert refcvar.load(f"gym:FrozenLake-v1:is_slippery={word}").fingerprint == meant
    assert refcvar.load("gym:FrozenLake-v1", is_slippery=word.strip("'")).fingerprint == meant


def test_other_text_is_no_flag():
    with pytest.raises(refcvar.InputError, match="is_slippery is 'flase'"):
        refcvar.load("gym:FrozenLake-v1:is_slippery=flase")


class Widening(Tabled):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, float(reward), *rest


@pytest.mark.parametrize("kind", [Tabled, Widening])
def test_a_table_of_float32_means_its_decimals(kind):
    env = kind()
    env.P[5][-1] = [(np.float32(p), 6, np.float32(p), False) for p in (0.3, 0.7)]
    rows = [(o.probability, o.objective) for o in refcvar.from_gym(env).outcomes()]
    assert rows[:2] == [(Fraction(3, 10),) * 2, (Fraction(7, 10),) * 2]


def test_a_refusal_can_be_pickled():
    with pytest.raises(refcvar.InputError) as refusal:
        refcvar.load("gym:CartPole-v1")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (str(copy), copy.cause) == (
        str(refusal.value),
        "gym:CartPole-v1 has no transition table P over Discrete observations",
    )
