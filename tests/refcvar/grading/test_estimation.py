import math

import numpy as np
import pytest
from pytest import approx
from scipy.stats import binom, norm

import refcvar
from refcvar import Chance, CVaR, FunctionPolicy, InputError, MemoryPolicy, Simulator, StatePolicy, Step, estimate
from refcvar.grading.intervals import tail_mean_interval
from refcvar.learners import ALGORITHMS
from refcvar.problems import PROBLEMS
from refcvar.simulators.from_model import simulator_of

SEEDS = 200
PAPERS_LEARNERS = [name for name, algorithm in ALGORITHMS.items() if algorithm.from_paper]


class Drift(Simulator):
    """Two steps. Action 0 costs 1, action 1 is normal with mean 0, and action 2 is never legal."""

    actions, horizon = 3, 2

    def reset(self, rng):
        self.rng = rng
        return rng.random(2)

    def legal(self):
        return [True, True, False]

    def step(self, action):
        cost = [1.0, self.rng.normal()][action]
        return Step(self.rng.random(2), cost, cost, False)


def always(*row):
    return FunctionPolicy(lambda step, state, spent: np.tile(row, (len(state), 1)))


def assert_covers(intervals, truth):
    """Fails once in 10,000 for intervals that cover 95% of the time."""
    assert sum(one.low <= truth <= one.high for one in intervals) >= binom.ppf(1e-4, len(intervals), 0.95)


@pytest.mark.parametrize("episodes", [40, 4000])
@pytest.mark.parametrize("name", ["two-arm", "betting"])
def test_intervals_cover_the_exact_figures(name, episodes):
    model = refcvar.load(name)
    policy = StatePolicy(model.legal / model.legal.sum(axis=1, keepdims=True).clip(1))
    for goal in model.default_goal, PROBLEMS[name].chance:
        truth = refcvar.evaluate(model, policy)
        estimates = [estimate(model, goal, policy, episodes=episodes, seed=seed) for seed in range(SEEDS // 2)]
        assert_covers([one.mean for one in estimates], truth.mean)
        assert_covers([one.risk for one in estimates], goal.risk(truth.law))


@pytest.mark.parametrize("count", [50, 1000, 20_000])
def test_cvar_intervals_cover_a_closed_form_and_an_atom_at_the_quantile(count):
    rng, unknown = np.random.default_rng(0), (-math.inf, math.inf)
    smooth = [tail_mean_interval(rng.exponential(size=count), 0.05, 0.95, unknown) for _ in range(SEEDS)]
    assert_covers(smooth, 1 - math.log(0.05))
    atoms = (rng.choice([0.0, 9, 10], count, p=[0.9, 0.05, 0.05]) for _ in range(SEEDS))
    assert_covers([tail_mean_interval(sample, 0.1, 0.95, unknown) for sample in atoms], 9.5)


def test_a_simulator_is_renormalised_over_legal_actions_and_the_interval_is_tight():
    got = refcvar.grade(Drift(), CVaR(confidence=0.9, bound=3), always(0, 0.1, 0.9))
    assert got.risk.value == approx(2**0.5 * norm.pdf(norm.ppf(0.9)) / 0.1, abs=0.11)
    assert got.mean.high - got.mean.low == approx(2 * 1.96 * 2**0.5 / 100, rel=0.05)
    assert (got.verdict, got.risk.kind) == ("met", "asymptotic") and "not exact" in str(got)


def test_a_thin_tail_gives_no_false_comfort():
    got = estimate(Drift(), CVaR(confidence=0.99, bound=50), always(0, 1, 0), episodes=200)
    assert (got.risk.high, got.risk.kind, got.verdict) == (math.inf, "finite-sample", "undecided")
    none_seen = estimate(Drift(), Chance(threshold=50, bound=0.01), always(0, 1, 0), episodes=200)
    assert (none_seen.risk.high, none_seen.verdict) == (approx(1 - 0.025 ** (1 / 200)), "undecided")


@pytest.fixture
def rewards(tmp_path):
    rows = "s,safe,s,1,-2\ns,risky,s,0.9,0\ns,risky,s,0.1,-10\n"
    (tmp_path / "rewards.csv").write_text(f"state,action,next_state,probability,reward\n{rows}")
    return refcvar.load(tmp_path / "rewards.csv", horizon=3, discount=0.5)


class Burnt(MemoryPolicy):
    first_memory = 1.0

    def __call__(self, step, state, memory):
        return np.column_stack([memory < 0, memory >= 0]).astype(float)

    def remember(self, step, memory, constraint):
        return memory + constraint


@pytest.mark.parametrize("policy", [Burnt(), FunctionPolicy(lambda step, state, spent: np.c_[spent < -6, spent >= -6])])
@pytest.mark.parametrize("as_problem", [lambda model: model, simulator_of])
def test_memory_and_spending_follow_the_users_sign(rewards, policy, as_problem):
    truth = refcvar.evaluate(rewards, policy)
    for bound, verdict in (-12, "met"), (-2, "broken"):
        goal = CVaR(confidence=0.7, bound=bound)
        got = estimate(as_problem(rewards), goal, policy, episodes=4000, confidence_level=0.9999)
        assert got.mean.low < truth.mean < got.mean.high < got.mean.low + 0.6
        assert got.risk.low < goal.risk(truth.law) < got.risk.high and got.verdict == verdict


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"policy": always(0, 0, 1)}, "legal"),
        ({"policy": always(math.nan, 1, 0)}, "nan"),
        ({"policy": len}, "it is batched"),
        ({"episodes": 0}, "episodes"),
        ({"episodes": 1e12}, "limit"),
        ({"confidence_level": 95}, "confidence_level"),
    ],
)
def test_bad_input_is_named(change, named):
    with pytest.raises(InputError, match=named):
        estimate(Drift(), None, **{"policy": always(1, 0, 0), **change})


@pytest.mark.parametrize("name", PAPERS_LEARNERS)
def test_each_learner_trains_on_a_python_simulator_and_is_graded_by_rollouts(name):
    learner = ALGORITHMS[name]
    goal = Chance(threshold=3, bound=0.2) if Chance in learner.goals else CVaR(confidence=0.8, bound=4)
    batch = {"batch": 50} if hasattr(learner.settings, "batch") else {}
    run = refcvar.learn(Drift(), goal, algorithm=name, steps=3000, **batch)
    got = estimate(Drift(), goal, run.policy, episodes=500, confidence_level=0.9999)
    # Observations are uniform and only action 0 has a mean cost, so the mean is an integral of the policy.
    points = np.random.default_rng(0).random((20_000, 2))
    first = run.policy(0, points, np.zeros(len(points)))
    safe = (first[:, 0] / first[:, :2].sum(axis=1)).mean()
    spent = np.where(np.arange(len(points)) < safe * len(points), 1, np.random.default_rng(1).normal(size=len(points)))
    second = run.policy(1, points, spent)
    assert got.mean.low < safe + (second[:, 0] / second[:, :2].sum(axis=1)).mean() < got.mean.high
    assert run.policy.theta.any() and got.mean.kind == "asymptotic" and got.verdict is not None


@pytest.mark.parametrize("name", [*PROBLEMS, "a file"])
def test_every_learner_runs_on_every_problem(name, rewards):
    model, goal = (refcvar.load(name), None) if name in PROBLEMS else (rewards, CVaR(confidence=0.8, bound=-6))
    for one in [goal, Chance(threshold=-6, bound=0.1)] if goal else [model.default_goal, PROBLEMS[name].chance]:
        for learner in PAPERS_LEARNERS:
            kinds, settings = ALGORITHMS[learner].goals, ALGORITHMS[learner].settings
            if isinstance(one, kinds) or (kinds == (refcvar.Neutral,) and isinstance(one, CVaR)):
                batch = {"batch": 20} if hasattr(settings, "batch") else {}
                run = refcvar.learn(model, one, algorithm=learner, steps=5000, **batch)
                assert 0 < run.steps <= 5000
                found = estimate(model, one, run.policy, episodes=50)
                assert math.isfinite(found.mean.value) != (model.is_shortest_path and bool(found.measured.unending))
