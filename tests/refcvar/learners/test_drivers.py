"""The compiled drivers draw from the model's law, and do with their draws what the Python drivers do."""

import dataclasses
import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import refcvar
from dp.gradients import softmax_gradient
from refcvar.learners import ALGORITHMS
from refcvar.learners.actor_critic import CompiledDriver, PythonDriver
from refcvar.learners.policy_gradient import CompiledBatch, PythonBatch
from refcvar.learners.setup import Rates
from refcvar.simulators.compiled import draw, episode_key, new_seed, uniform
from refcvar.simulators.from_model import simulator_of
from refcvar.testing.strategies import models
from tests.lagrangians import Point, fewer, points
from tests.replay import InPython, agent_for, set_up, whole_cases


class SameDraws(InPython):
    """A simulator that is also a generator, of the draws that a compiled driver makes from this seed."""

    def __init__(self, model, seed):
        super().__init__(model)
        self.keys = (np.uint64(episode_key(seed, episode)) for episode in itertools.count())

    def reset(self, rng):
        self.key, self.draws = next(self.keys), itertools.count()
        return super().reset(self)

    def random(self):
        return uniform(self.key, next(self.draws))


@st.composite
def points_for(draw, algorithm):
    """Half of the models lose their horizon, so that those with a cycle are endless."""
    point = draw(points(ALGORITHMS[algorithm].goals[0], whole_cases()))
    if draw(st.booleans()):
        return point._replace(model=dataclasses.replace(point.model, horizon=None, discount=Fraction(1, 4)))
    return point


def compiled_run(algorithm, point, seed, dense, **settings):
    rng = np.random.default_rng(seed)
    features = rng.uniform(-1, 1, (len(point.model.states), 2)) if dense else "table"
    return set_up(algorithm, simulator_of(point.model), point, rng, features=features, boost=2, **settings)


@pytest.mark.parametrize("algorithm", ["pg", "pg-cvar", "pg-cc"])
@fewer(5)
@given(data=st.data(), seed=st.integers(0, 2**32), dense=st.booleans(), episodes=st.sampled_from([20, 20, 300]))
def test_a_compiled_batch_is_the_python_batch_on_the_same_draws(algorithm, data, seed, dense, episodes):
    point = data.draw(points_for(algorithm))
    first, second = (compiled_run(algorithm, point, seed, dense, batch=episodes) for _ in range(2))
    second.task.simulator = second.task.rng = SameDraws(point.model, new_seed(second.task.rng))
    for compiled, python in zip(CompiledBatch(first, episodes)(episodes), PythonBatch(second)(episodes), strict=True):
        assert compiled == approx(python, abs=1e-9)
    assert first.task.steps == second.task.steps


@pytest.mark.parametrize("algorithm", ["ac", "ac-cvar", "ac-cvar-spsa", "ac-var"])
@fewer(4)
@given(data=st.data(), seed=st.integers(0, 2**32), dense=st.booleans())
def test_compiled_episodes_move_the_iterates_as_python_ones_do_on_the_same_draws(algorithm, data, seed, dense):
    point = data.draw(points_for(algorithm))
    first, second = (compiled_run(algorithm, point, seed, dense) for _ in range(2))
    agents = [agent_for(algorithm, run) for run in (first, second)]
    compiled, python = CompiledDriver(first), PythonDriver(second)
    second.task.simulator = second.task.rng = SameDraws(point.model, compiled.seed)
    z, episode = Rates(lam=0.001, theta=0.002, nu=0.003, critic=0.02, delta=0.25), 0
    for _ in range(2):
        reached, episode = compiled(agents[0], z, episode, 25), python(agents[1], z, episode, 25)
        assert reached == episode
    for name in ("v", "theta", "multipliers"):
        assert getattr(agents[0], name) == approx(getattr(agents[1], name), rel=1e-9, abs=1e-9)
    assert first.task.steps == second.task.steps


@fewer(2)
@given(model=models())
def test_each_outcome_and_start_takes_its_share_of_the_unit_interval(model):
    spans, outcomes = simulator_of(model).dynamics[:2]
    t, actions = model.transitions, len(model.actions)
    rows = np.append(model.pair_state * actions + t.action, -1)
    shares = np.zeros(len(outcomes))
    for row in rows:
        first, count = spans[row].tolist()
        for slot in range(count):  # A slot is cut in two at `keep`.
            for low, high in itertools.pairwise([0, outcomes["keep"][first + slot], 1]):
                for u in (low + 1e-12, high - 1e-12) if high - low > 1e-11 else ():
                    shares[draw(spans, outcomes, row, (slot + u) / count)] += (high - low) / count / 2
    assert shares == approx(np.append(t.probability, model.start_probabilities), abs=1e-9)


def test_draws_are_uniform_and_independent_within_and_between_episodes_and_seeds():
    keys = [[np.uint64(episode_key(seed, episode)) for episode in range(6000)] for seed in (0, 1)]
    u = np.array([[[uniform(key, number) for number in range(3)] for key in stream] for stream in keys])
    for together in (u[0], u[0, :, 0].reshape(-1, 3), np.column_stack([u[0, :, :2], u[1, :, 0]])):
        counts = np.histogramdd(together, bins=4, range=[(0, 1)] * 3)[0]
        assert stats.chisquare(counts.ravel()).pvalue > 1e-6


# Rewards, ragged actions, a horizon that cuts episodes off, and a start that may be an end.
RAGGED = refcvar.from_outcomes(
    [("a", "stay", "a", 0.7, 1), ("a", "stay", "b", 0.3, -2), ("a", "go", "end", 1, 0.5), ("b", "back", "a", 1, 3)],
    start={"a": 0.5, "b": 0.3, "end": 0.2}, horizon=3, discount=0.9, objective="reward",
)  # fmt: skip
POINT = Point(RAGGED, refcvar.CVaR(confidence=0.5, bound=1), Fraction(-3, 4), 20.0)


def exact_gradient(run):
    """In (nu, theta, lam), as costs."""
    gain = run.basis.gain
    logits = (run.theta[0] * gain).T.reshape(3, *RAGGED.legal.shape)
    result = softmax_gradient(RAGGED, POINT.goal, logits, **POINT.multipliers)
    return np.array([result.nu[0], *(-result.theta.reshape(len(gain), -1).T * gain).ravel(), -result.lam])


def within_error(samples, expected):
    samples = np.array(samples)
    return (np.abs(samples.mean(axis=0) - expected) <= 6 * stats.sem(samples) + 1e-12).all()


def test_compiled_batches_on_several_lanes_average_to_the_exact_gradient():
    run = compiled_run("pg-cvar", POINT, 0, dense=False)
    estimate = CompiledBatch(run, 10_000)
    batches = [np.concatenate([np.ravel(part) for part in estimate(10_000)]) for _ in range(100)]
    assert within_error(batches, exact_gradient(run))


def test_compiled_episodes_move_the_multipliers_along_the_exact_gradient():
    run = set_up("ac-cvar", simulator_of(RAGGED), POINT, np.random.default_rng(0), policy_knots=1)
    agent, driver, episode, steps = agent_for("ac-cvar", run), CompiledDriver(run), 0, []
    for _ in range(100):
        agent.multipliers[:] = run.nu, run.lam
        first, episode = episode, driver(agent, Rates(lam=1e-9, theta=0.0, nu=1e-9), episode, 10_000)
        steps.append((agent.multipliers - [run.nu, run.lam]) * [-1e9, 1e9] / (episode - first))
    assert within_error(steps, exact_gradient(run)[[0, -1]])
